"""What happens to the parameters of a module and of those that it holds."""

import math
from collections.abc import Iterable, Iterator

from precision_lint.frameworks.torch import conversions, libraries, signatures
from precision_lint.frameworks.torch.context import Context
from precision_lint.frameworks.torch.objects import LENT_WEIGHT, WEIGHT, Module, Parameters
from precision_lint.interpreter.constants import combine
from precision_lint.interpreter.objects import (
    Args,
    Mapping,
    Parts,
    Seq,
    within,
)
from precision_lint.interpreter.values import NONE, Const, Unknown, Value, const, one, unknown
from precision_lint.tensors.dtypes import FLOATS, HALF
from precision_lint.tensors.ranges import Range
from precision_lint.tensors.tensor import PLAIN, Tensor, as_tensor
from precision_lint.training.events import HalfWeights
from precision_lint.workspace.modules import Site


def submodules(module: Unknown) -> list[Unknown]:
    """A module, and those that it is known to hold."""
    return [
        module,
        *(i for i in within([one(module)]) if isinstance(i, Module) and i is not module),
    ]


def as_weight(item: object) -> Value:
    tensor = as_tensor(item)
    if type(item) is Const:
        return one(item)
    return one(tensor._replace(origin=WEIGHT) if tensor.dtype in FLOATS else tensor)


def registered(torch: Context, value: Value, buffer: Site | None = None) -> Value:
    """A parameter or a buffer, in the dtype that its module is cast to, if it is."""

    def cast(item: object, weight: object) -> Value:
        tensor = as_tensor(item)
        if buffer and tensor.dtype == "float32" and not tensor.range:
            item = tensor = tensor._replace(range=Range(-math.inf, math.inf, buffer, "buffer"))
        is_cast = tensor.dtype in FLOATS and as_tensor(weight).is_half
        return one(_rounded(tensor, as_tensor(weight))) if is_cast else as_weight(item)

    return combine([value, torch.vm.settings["weights"] if torch.casts else NONE], cast)


def own(item: object) -> Value:
    """The weights of a module. One of a library is unknown, but may have been given a dtype."""
    if type(item) is Tensor:  # An unknown module that has been cast looks like one.
        return as_weight(item.bare()) if item.is_half else one(PLAIN)
    cells = item.cells if isinstance(item, Unknown) else None
    return (cells and cells.get(Module.WEIGHTS)) or one(PLAIN)


def of(torch: Context, module: object) -> Value:
    """Any one of the weights of a module and of those that it holds."""
    found = own(module)
    if torch.vm.is_in_layer or not isinstance(module, Unknown):
        return found
    dtypes = {frozenset(t.dtype for t in own(each).of(Tensor)) for each in submodules(module)}
    if len(dtypes) > 1:
        return one(PLAIN)
    if not is_mastered(module):
        return found
    return found.map(
        lambda t: one(as_tensor(t)._replace(origin=LENT_WEIGHT) if as_tensor(t).is_half else t)
    )


def alike(torch: Context, module: Unknown) -> Unknown:
    """A copy of what is not known, but for the dtype of its weights."""
    made = Unknown()
    if module.cells and Module.WEIGHTS in module.cells:
        torch.vm.cells_of(made)[Module.WEIGHTS] = own(module)
    return made


def listed(torch: Context, module: object, name: str) -> Value | None:
    """`state_dict` or `named_parameters`, of a module that may be half."""
    vm, found = torch.vm, of(torch, module)
    if not any(tensor.is_half for tensor in found.of(Tensor)):
        return None
    if name == "named_parameters":
        return vm.sequence([vm.sequence([unknown(), found], tuple)], exact=False)
    made = Mapping(vm.state.cells(optional=True))
    made.cells[Mapping.REST] = found
    return one(made)


def trained(torch: Context, parameters: Value) -> list[HalfWeights]:
    """The casts that may have made all of these half."""
    groups = []
    for item in _leaves(parameters):
        if isinstance(item, Parameters):
            groups += [of(torch, module) for module in item.cells["module"].live]
        else:
            groups.append(item)
    every = [
        [as_tensor(item) for item in group.given(torch.vm.state.path).live] for group in groups
    ]
    return [
        HalfWeights(dtype, policy.site, all(t.dtype == dtype for group in every for t in group))
        for dtype, policy, origin, *_ in (every[0] if every else ())
        if dtype in HALF and policy and policy.site and origin == WEIGHT
        if all(any(other.dtype == dtype for other in group) for group in every)
    ]


def _leaves(parameters: Value, depth: int = 3) -> Iterator[Parameters | Value]:
    """What an optimizer is given, without the lists and the groups around it."""
    item = parameters.only(object)
    if isinstance(item, Parameters):
        yield item
    elif isinstance(item, Mapping) and depth:
        yield from _leaves(item.cells.get(Const("params")) or unknown(), depth - 1)
    elif isinstance(item, Seq) and depth:
        for part in item.contents():
            yield from _leaves(part, depth - 1)
    else:
        yield parameters


def hand_over(torch: Context, values: Iterable[Value]) -> None:
    """Code out of sight may keep float32 copies of the modules that it gets, or cast them back."""
    for value in values:
        inner = [part for listing in value.of(Seq) for part in listing.contents()]
        for module in (item for each in (value, *inner) for item in each.of(Unknown)):
            if any(tensor.is_half for tensor in own(module).of(Tensor)):
                torch.vm.state.write(torch.vm.cells_of(module), Module.MASTERED, const(True))


def is_mastered(module: Unknown) -> bool:
    return bool(module.cells and module.cells.get(Module.MASTERED, NONE).literal())


def convert(torch: Context, module: Unknown, target: Value) -> None:
    vm = torch.vm

    def retyped(old: object, new: object) -> Value:
        if type(old) is not Tensor or old.origin != WEIGHT:
            return one(old)
        return one(_rounded(old, as_tensor(new).bare()._replace(origin=WEIGHT)))

    for each in submodules(module):
        cells = vm.cells_of(each)
        if Module.WEIGHTS not in cells:
            vm.state.write(cells, Module.WEIGHTS, one(Tensor(None, None, WEIGHT)))
        for key, value in list(cells.items()):
            if any(tensor.origin == WEIGHT for tensor in value.of(Tensor)):
                vm.state.write(cells, key, combine([value, target], retyped))


def _rounded(old: Tensor, new: Tensor) -> Tensor:
    """A buffer that was computed in float32 keeps the mark of a cast to half precision."""
    span = old.range if old.range and old.range.kind in ("buffer", "rounded") else None
    return new._replace(range=span._replace(kind="rounded") if span and new.is_half else span)


def loaded(torch: Context, args: Args, site: Site) -> Value | None:
    """What a library's `from_pretrained` gives, if it may be asked for a half dtype."""
    given = args.get(None, *libraries.LOADER_KEYWORDS) or NONE

    def weight(item: object) -> Value:
        named = torch.vm.vocabulary.api(f"torch.{item.value}") if type(item) is Const else item
        return one(conversions.typed(named, site, "from_pretrained")._replace(origin=WEIGHT))

    found = given.map(weight)
    if "quantization_config" in args.keywords or not any(t.is_half for t in found.of(Tensor)):
        return None
    made = Unknown()
    torch.vm.cells_of(made)[Module.WEIGHTS] = found
    return one(made)


def copied(torch: Context, value: Value, copies: dict[object, Unknown]) -> Value:
    """A deep copy of the modules in a value, so that converting one leaves the other alone."""

    def copy(item: object) -> Value:
        if type(item) is Parts:
            return one(item._replace(values=tuple(copied(torch, v, copies) for v in item.values)))
        if not isinstance(item, Module | Seq | Mapping):
            return one(item)
        if item not in copies:
            made = copies[item] = object.__new__(type(item))
            vars(made).update({name: getattr(item, name) for name in item.described_by or ()})
            made.cells = cells = torch.vm.state.cells(optional=item.cells.optional)
            cells.update({key: copied(torch, held, copies) for key, held in item.cells.items()})
        return one(copies[item])

    return value.map(copy)


def freeze(torch: Context, modules: Value, trains: Value) -> None:
    for module in modules.of(Unknown):
        for each in submodules(module):
            frozen = const(trains.literal() is False)
            torch.vm.state.write(torch.vm.cells_of(each), Module.FROZEN, frozen)


def is_frozen(item: object) -> bool:
    cells = item.cells if isinstance(item, Unknown) else None
    return bool(cells) and cells is not None and Const(True) in cells.get(Module.FROZEN, NONE).live


def has_own_weights(item: object) -> bool:
    """Whether it is one of PyTorch's own modules, of a kind that has parameters."""
    if not isinstance(item, Module) or Module.WEIGHTLESS in item.cells:
        return False
    signature = signatures.of(f"nn.{item.kind}")
    return bool(signature and signature.weighted)
