"""Takes the place where a mode was set out of a summary's key, and puts it back into the results.

So one summary serves every `with autocast()` of a project, and each finding still names its own.
"""

from dataclasses import replace

from precision_lint.frameworks.torch.context import Context
from precision_lint.interpreter.events import Observation, Requested
from precision_lint.interpreter.objects import Args
from precision_lint.interpreter.semantics import Origins
from precision_lint.tensors.dtypes import PolicyRef, attributed
from precision_lint.tensors.tensor import Tensor, tensors_in
from precision_lint.training.events import Region


def anonymous(item: object) -> object:
    if type(item) is Region:
        return Region(item.device, item.dtype, PolicyRef(item.policy.name))
    if type(item) is Tensor and item.policy and item.policy != PolicyRef(item.policy.name):
        return item._replace(policy=PolicyRef(item.policy.name))
    return item


def origins(torch: Context, args: Args) -> Origins:
    tensors = (tensor for value in args.values() for tensor in tensors_in(value).of(Tensor))
    regions = torch.vm.settings["autocast"].given(torch.vm.state.path).of(Region)
    policies = [*(t.policy for t in tensors), *(region.policy for region in regions), *torch.casts]
    return tuple({p.name: p for p in policies if p and (p.site or p.project_wide)}.values())


def placed(found: object, origins: Origins) -> object:
    by_name = {each.name: each for each in origins if isinstance(each, PolicyRef)}
    if type(found) is Requested:
        inner = {each.name: each for each in found.settings if isinstance(each, PolicyRef)}
        return replace(found, settings=tuple((by_name | inner).values()))
    if isinstance(found, Observation):
        return attributed(found, by_name)
    if isinstance(found, Region | Tensor) and found.policy:
        return found._replace(policy=found.policy.among(by_name))
    return found
