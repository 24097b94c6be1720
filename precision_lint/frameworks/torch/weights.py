"""What happens to the parameters of a module and of those that it holds."""

from precision_lint.frameworks.torch.context import Context
from precision_lint.frameworks.torch.objects import WEIGHT, Module, Parameters
from precision_lint.interpreter.constants import combine
from precision_lint.interpreter.objects import (
    Api,
    Args,
    Mapping,
    Parts,
    Seq,
    within,
)
from precision_lint.interpreter.values import NONE, Const, Unknown, Value, const, one
from precision_lint.tensors.dtypes import FLOATS
from precision_lint.tensors.tensor import PLAIN, Tensor, as_tensor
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


def registered(torch: Context, value: Value) -> Value:
    """A parameter or a buffer, in the dtype that its module is cast to, if it is."""

    def cast(item: object, weight: object) -> Value:
        is_float = as_tensor(item).dtype in FLOATS and as_tensor(weight).is_half
        return one(weight) if is_float else as_weight(item)

    return (
        combine([value, torch.vm.settings["weights"]], cast)
        if torch.casts
        else value.map(as_weight)
    )


def of(parameters: Parameters) -> Value:
    def weights(item: object) -> Value:
        return item.cells[Module.WEIGHTS] if isinstance(item, Module) else one(PLAIN)

    return parameters.cells["module"].map(weights)


def convert(torch: Context, module: Unknown, target: Value, site: Site) -> None:
    vm = torch.vm
    halved = target.map(lambda item: one(site) if as_tensor(item).dtype == "float16" else NONE)

    def retyped(old: object, new: object) -> Value:
        is_weight = type(old) is Tensor and old.origin == WEIGHT
        return one(as_tensor(new).bare()._replace(origin=WEIGHT) if is_weight else old)

    for each in submodules(module):
        cells = vm.cells_of(each)
        vm.state.write(cells, Module.HALVED, halved)
        for key, value in list(cells.items()):
            if any(tensor.origin == WEIGHT for tensor in value.of(Tensor)):
                vm.state.write(cells, key, combine([value, target], retyped))


def loaded(torch: Context, args: Args, site: Site) -> Value | None:
    """What a library's `from_pretrained` gives, if it is asked for float16."""
    dtype = (args.get(None, "torch_dtype", "dtype") or NONE).only(Api)
    if dtype is None or dtype.name != "torch.float16":
        return None
    made = Unknown()
    torch.vm.cells_of(made)[Module.HALVED] = one(site)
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
