"""Makes and calls `nn.Module`s."""

from functools import partial

from precision_lint.frameworks.torch import (
    conversions,
    functions,
    introspection,
    model_inputs,
    signatures,
    weights,
)
from precision_lint.frameworks.torch.context import Context
from precision_lint.frameworks.torch.objects import WEIGHT, Module, Parameters
from precision_lint.interpreter import containers
from precision_lint.interpreter.constants import combine
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import (
    Api,
    Args,
    Class,
    Mapping,
    Method,
    Parts,
    Seq,
    within,
)
from precision_lint.interpreter.values import NONE, Const, Unknown, Value, const, one, unknown
from precision_lint.tensors.dtypes import FLOATS
from precision_lint.tensors.tensor import PLAIN, Tensor, as_tensor, tensors_in
from precision_lint.training.events import HalfWork, Region
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_WRAPPERS = (
    "DataParallel",
    "torch.compile",
    "jit.script",
    "_batchnorm",
    "weight_norm",
    "spectral_norm",
)
"""These give something that computes as their argument does."""
_TRAINED = (".LightningModule", ".PreTrainedModel", ".ModelMixin")
"""Classes of other libraries that are plain modules as far as dtypes go."""
_CONTAINERS = ("Sequential", "ModuleList", "ModuleDict")
_SELF = frozenset({"cuda", "cpu", "eval", "train", "apply", "requires_grad_", "to_empty"})
_OF_TRAINING = Module.MASTERED, Module.FROZEN, Module.WEIGHTS, Module.REGION, Module.SHARDED
_REGISTERING = ("register_buffer", "register_parameter")


def kind_of(api: Api) -> str | None:
    home, _, kind = api.name.rpartition(".")
    if home == "torch.nn" and kind[:1].isupper() and not kind.startswith(("Parameter", "Buffer")):
        return kind
    return "Module" if api.name.endswith(_TRAINED) else None


def allocate(torch: Context, kind: str, cls: Class | None = None) -> Module:
    made = Module(torch.vm.state.cells(), kind, cls)
    made.cells[Module.WEIGHTS] = torch.vm.settings["weights"]
    if kind in _CONTAINERS:
        made.cells[Module.PARTS] = torch.vm.sequence([])
    return made


def call(torch: Context, api: Api, args: Args, site: Site) -> Value | None:
    vm, name = torch.vm, api.name
    if name.endswith(_WRAPPERS):
        return args.get(0, "module", "model")
    if name in ("torch.nn.Parameter", "torch.nn.Buffer"):
        return weights.registered(torch, args.first("data"))
    if name == "torch.utils.checkpoint.checkpoint" and args.positional:
        return vm.call(args.positional[0], Args(args.positional[1:], more=args.more), site)
    if name in ("torch.nn.ModuleList", "torch.nn.ParameterList"):
        given = args.get(0, "modules")
        return containers.concatenate(vm, vm.sequence([]), given or vm.sequence([]))
    if name in ("torch.nn.ModuleDict", "torch.nn.ParameterDict"):
        return containers.dictionary(vm, Args(args.positional))
    if name.startswith("torch.nn.") and name.endswith(".__init__") and args.positional:
        return method(torch, Method(args.first().only(object), "__init__"), args.rest(), site)
    if (kind := kind_of(api)) is None:
        return None
    made = allocate(torch, kind)
    _initialise(torch, made, args, site)
    return one(made)


def _initialise(torch: Context, module: Module, args: Args, site: Site) -> None:
    vm = torch.vm
    if (dtype := args.get(None, "dtype")) is not None:
        given = dtype.map(
            lambda item: weights.as_weight(conversions.typed(item, site, module.kind))
        )
        chosen = given if dtype.literal() is not None else module.cells[Module.WEIGHTS]
        vm.state.write(
            module.cells, Module.WEIGHTS, combine([chosen, vm.settings["weights"]], _asked)
        )
    affine = args.get(None, "elementwise_affine")
    if affine is not None and affine.literal() is not True:  # It may have no weights at all.
        vm.state.write(module.cells, Module.WEIGHTLESS, const(True))
    if args.values() and module.kind.endswith("Loss"):
        vm.state.write(module.cells, Module.PARTS, NONE)
    if module.kind not in _CONTAINERS:
        return
    parts = vm.sequence(args.positional)
    if named := args.first().only(Mapping):
        parts = vm.sequence(named.contents())
        for key, value in named.entries().items():
            vm.state.write(module.cells, getattr(key, "value", key), value)
    elif module.kind == "ModuleList":
        parts = args.get(0, "modules") or parts
    for more in args.unpacked or ([unknown()] if args.more else ()):
        parts = containers.concatenate(vm, parts, more)
    vm.state.write(module.cells, Module.PARTS, parts)


def _asked(asked: object, mode: object) -> Value:
    """Weights that are made in float32 inside a half model may be cast with it, or kept so."""
    is_open = as_tensor(mode).is_half and as_tensor(asked).dtype == "float32"
    return one(Tensor(None, None, WEIGHT) if is_open else asked)


def attribute(torch: Context, item: object, name: str) -> Value | None:
    if name == "dtype" and isinstance(item, Unknown) and (found := _dtype(torch, item)):
        return found
    if not isinstance(item, Module):
        return None
    if name == "module":  # of a wrapper, which stands for what it wraps
        return one(item)
    statistics = ("running_mean", "running_var") if "BatchNorm" in item.kind else ()
    has_weights = item.kind != "Module" and name in ("weight", "bias", *statistics)
    return item.cells[Module.WEIGHTS] if has_weights else None


def _dtype(torch: Context, item: Unknown) -> Value | None:
    """That of a model's weights. A model that is only named like one follows the mode."""
    found = weights.own(item)
    if type(item) is Unknown and not item.cells and torch.casts and model_inputs.is_a_model(item):
        found = torch.vm.settings["weights"]
    if not any(tensor.is_half for tensor in found.of(Tensor)):
        return None
    return found.map(lambda weight: introspection.attribute(torch, weight, "dtype") or unknown())


def element(torch: Context, item: object, key: object) -> Value | None:
    if isinstance(item, Parameters):
        return item.cells["module"].map(partial(weights.of, torch))
    if isinstance(item, Module):
        torch.vm.complete(item)
    if not isinstance(item, Module) or not (parts := item.cells.get(Module.PARTS, NONE)).has(Seq):
        return None
    return (
        containers.item(torch.vm, parts, one(key))
        if key
        else containers.element_of(torch.vm, parts)
    )


def method(torch: Context, method: Method, args: Args, site: Site) -> Value | None:
    vm, (module, name) = torch.vm, method
    if name == "parameters" and isinstance(module, Unknown | Tensor):
        found = Parameters(vm.state.cells())
        found.cells["module"] = one(module)
        return one(found)
    if name == "modules" and isinstance(module, Unknown) and not vm.is_in_layer:
        part = allocate(torch, "")
        part.cells[Module.WEIGHTS] = weights.of(torch, module)
        is_half = any(tensor.is_half for tensor in part.cells[Module.WEIGHTS].of(Tensor))
        return vm.sequence([one(part)], exact=False) if is_half else None
    if name in ("state_dict", "named_parameters") and isinstance(module, Unknown | Tensor):
        return weights.listed(torch, module, name) or (
            unknown() if type(module) is Module else None
        )
    converts = name in ("to", "type", "half", "bfloat16", "float", "double")
    target = conversions.wanted(torch, name, args, site) if converts else None
    if target and type(module) is Unknown and site.is_statement:
        weights.convert(torch, module, target)  # No tensor is cast in place.
    if name == "requires_grad_" and isinstance(module, Unknown):
        weights.freeze(torch, one(module), args.get(0, "requires_grad") or const(True))
    if not isinstance(module, Module):
        return None
    if converts:
        if target:
            weights.convert(torch, module, target)
    elif name == "__init__":
        _initialise(torch, module, args, site)
    elif name in ("forward", "_conv_forward"):
        return _built_in(
            torch, module, Args(args.positional[: 1 if name[0] == "_" else None]), site
        )
    elif name == "__call__":
        return apply(torch, module, args, site)
    elif name in (*_REGISTERING, "add_module"):
        value = args.get(1, "tensor", "param", "module") or unknown()
        buffer = site if name == "register_buffer" else None
        if isinstance(label := args.first("name").literal(), str):
            vm.state.write(
                module.cells,
                label,
                weights.registered(torch, value, buffer) if name in _REGISTERING else value,
            )
        if name == "add_module":
            _append(torch, module, "append", value, site)
    elif name in ("values", "items", "children") and module.kind in _CONTAINERS:
        parts = module.cells[Module.PARTS]
        if name != "items":
            return parts
        pair = vm.sequence([unknown(), containers.element_of(vm, parts)], tuple)
        return vm.sequence([pair], exact=False)
    elif name in ("append", "extend") and args.positional:
        _append(torch, module, name, args.positional[0], site)
    elif name not in _SELF:
        return unknown() if name == "load_state_dict" else None
    return one(module)


def _append(torch: Context, module: Module, how: str, value: Value, site: Site) -> None:
    for parts in module.cells.get(Module.PARTS, NONE).of(Seq):
        containers.method(torch.vm, parts, how, Args([value]), site)


def store(torch: Context, receiver: Value, key: Value, value: Value, site: Site) -> None:
    """A part of a container is replaced."""
    for module in receiver.of(Module):
        if (parts := module.cells.get(Module.PARTS, NONE)).has(Seq):
            containers.store_item(torch.vm, parts, key, value, site)


def apply(torch: Context, module: Module, args: Args, site: Site) -> Value:
    """Call a module, through whatever a library has wrapped it in."""
    vm = torch.vm
    if sharded := module.cells.get(Module.SHARDED):
        inputs = [value.map(partial(_as_sharded, sharded)) for value in args.positional]
        args = Args(inputs, args.keywords, args.more)
        for region, condition in sharded.cases(Region) if torch.has_gradients else ():
            vm.record(HalfWork(region), site).condition = vm.state.path | condition
    if not (wrapped := module.cells.get(Module.REGION)):
        return _apply(torch, module, args, site)
    with torch.having(
        autocast=wrapped.map(lambda i: torch.autocast if i == Const(None) else one(i))
    ):
        result = _apply(torch, module, args, site)
    return result.map(_in_float32)


def _in_float32(output: object) -> Value:
    """A library casts up what a model returns, however deep it is held."""
    if type(output) is Tensor:
        return one(Tensor("float32") if output.is_half else output)
    is_half = any(type(item) is Tensor and item.is_half for item in within([one(output)]))
    return unknown() if is_half else one(output)


def _as_sharded(regions: Value, item: object) -> Value:
    if as_tensor(item).dtype not in FLOATS:
        return one(item)
    return regions.map(lambda region: one(region.half if type(region) is Region else PLAIN))


def _apply(torch: Context, module: Module, args: Args, site: Site) -> Value:
    if torch.is_before_the_cast:
        return unknown()
    torch.note_forward(site, is_loss=module.kind.endswith("Loss"))
    grad = const(False) if weights.is_frozen(module) else torch.vm.settings["grad"]
    own = module.cells[Module.WEIGHTS].given(torch.vm.state.path)
    with torch.having(inside=const(True), grad=grad, weights=own):
        torch.note_work(site)
        if module.cls is None:
            return _built_in(torch, module, args, site)
        if not torch.vm.checks_dtypes:
            return unknown()
        return model_inputs.through_a_module(torch, partial(_own, torch, module, site), args, site)


def _own(torch: Context, module: Module, site: Site, args: Args) -> Value:
    """Call a module of the project, through its summary if it has not been constructed yet."""
    if not module.pending or module.cls is None:
        return _forward(torch, module, args, site)
    given, home = args.after(one(_plain(torch, module))), module.cls.site.module
    with torch.as_if_with_gradients():
        result = torch.vm.summarised(_called, given, site, home, True)
    return result or _called(torch.vm, args.after(one(module)))


def _plain(torch: Context, module: Module) -> Module:
    """A copy of a pending module, without what concerns only its training."""
    made = allocate(torch, module.kind, module.cls)
    made.pending = module.pending
    for key, value in module.cells.items():
        if key not in _OF_TRAINING:
            made.cells[key] = value
    return made


def _called(vm: Machine, args: Args) -> Value:
    module = args.positional[0].of(Module)[0]
    assert module.cls is not None and isinstance(vm.framework, Context)
    vm.complete(module)
    if module.pending:  # The script has used up its allowance.
        return unknown()
    return _forward(vm.framework, module, args.rest(), module.cls.site)


def _forward(torch: Context, module: Module, args: Args, site: Site) -> Value:
    if module.cls is not None and module.cls.find("forward"):
        return torch.vm.call_method(module, "forward", args, site)
    return _built_in(torch, module, args, site)


def _built_in(torch: Context, module: Module, args: Args, site: Site) -> Value:
    if module.kind == "Identity":
        return args.first("input")
    if module.kind == "Sequential":
        variants = module.cells[Module.PARTS].map(lambda i: i.parts if type(i) is Seq else NONE)
        with torch.having(_sequential=one(site)):
            return torch.vm.each(variants, lambda parts: _in_turn(torch, parts, args.first(), site))
    signature = signatures.of(f"nn.{module.kind}")
    if signature is None:
        return unknown()
    written = [syntax.argument(site.node, index) for index in range(len(args.positional))]
    operands = [
        (site.at(node) if node else None, value)
        for index, (node, value) in enumerate(zip(written, args.positional, strict=True))
        if index in signature.operands
    ]
    if signature.operands and not operands:
        operands = [(None, args.first("input", "query", "src"))]
    if signature.weighted:
        has_weights = Module.WEIGHTLESS not in module.cells
        operands[1:] = [(None, module.cells[Module.WEIGHTS])] if has_weights else []
    if Module.PARTS in module.cells:  # A loss that was given arguments.
        signature = signature._replace(weighted=True)
    return functions.apply(torch, signature, module.kind.lower(), operands, site)


def _in_turn(torch: Context, parts: object, value: Value, site: Site) -> Value:
    """Parts of unknown number get a second turn, if the first changes the dtype."""
    if not isinstance(parts, Parts):
        return unknown()
    for _ in range(1 if parts.exact else 2):
        before = {tensor.dtype for tensor in tensors_in(value).of(Tensor)}
        for part in parts.values:
            value = torch.vm.call(part, Args([value]), site)
        if before == {tensor.dtype for tensor in tensors_in(value).of(Tensor)}:
            break
    return value
