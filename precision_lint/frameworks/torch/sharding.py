"""What FSDP does with the dtypes of a model."""

from precision_lint.frameworks.torch import conversions, events, libraries, weights
from precision_lint.frameworks.torch.context import Context
from precision_lint.frameworks.torch.objects import Module, ShardingPolicy
from precision_lint.interpreter.objects import Api, Args
from precision_lint.interpreter.values import NONE, Unknown, Value, one
from precision_lint.tensors.tensor import Tensor, as_tensor
from precision_lint.training.events import Region
from precision_lint.workspace.modules import Site

_PARTITIONING = frozenset({"auto_wrap_policy", "ignored_modules", "ignored_states"})
"""With one of these, the weights are not all flattened into one tensor."""


def call(torch: Context, api: Api, args: Args, site: Site) -> Value | None:
    name = api.name.rpartition(".")[2]
    if name in libraries.SHARDING_POLICIES:
        torch.vm.needs_context()
        return one(ShardingPolicy(args.get(0, "param_dtype") or NONE, site))
    if name not in ("FullyShardedDataParallel", "fully_shard"):
        return None
    model, given = args.first("module"), args.get(None, "mixed_precision", "mp_policy") or NONE
    for module in model.of(Module):
        if name != "fully_shard" and not args.more and _PARTITIONING.isdisjoint(args.keywords):
            _note_dtypes(torch, module, site)
        if given.has(ShardingPolicy):
            _compute_in(torch, module, given.map(_computed))
    return model.map(lambda item: one(item if isinstance(item, Unknown) else Unknown()))


def _computed(policy: object) -> Value:
    if not isinstance(policy, ShardingPolicy):
        return NONE
    typed = policy.dtype.map(lambda dtype: one(conversions.typed(dtype, policy.site, "FSDP")))
    return typed.map(lambda tensor: one(tensor) if as_tensor(tensor).is_half else NONE)


def _compute_in(torch: Context, module: Module, computed: Value) -> None:
    """The optimizer goes on updating the weights in the dtype that they had."""

    def region(tensor: object) -> Value:
        if type(tensor) is Tensor and tensor.policy:
            return one(Region("cuda", tensor.dtype, tensor.policy))
        return NONE

    weights.convert(torch, module, computed.map(lambda item: one(as_tensor(item))))
    weights.hand_over(torch, [one(module)])
    torch.vm.state.write(module.cells, Module.SHARDED, computed.map(region))


def _note_dtypes(torch: Context, model: Module, site: Site) -> None:
    parts = [part for part in weights.submodules(model) if isinstance(part, Module)]
    if any(Module.SHARDED in part.cells for part in parts):
        return
    torch.vm.state.write(model.cells, Module.SHARDED, NONE)
    if not any(tensor.is_half for part in parts for tensor in weights.own(part).of(Tensor)):
        return
    for part in parts:
        torch.vm.complete(part)
    held = (part for part in weights.submodules(model) if weights.has_own_weights(part))
    dtypes = {t.dtype: t.policy for part in held if (t := weights.own(part).only(Tensor))}
    for dtype, policy in dtypes.items():
        if dtype and policy and "float32" in dtypes:
            torch.vm.observe(events.FlattenedTogether(site, dtype, policy))
