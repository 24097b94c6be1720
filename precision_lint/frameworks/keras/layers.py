"""Making layers, and reading their attributes."""

from precision_lint.frameworks.keras import (
    applying,
    batches,
    events,
    functions,
    policies,
    signatures,
    symbols,
    variables,
    vocabulary,
)
from precision_lint.frameworks.keras.context import HALF_LAYER, Context
from precision_lint.frameworks.keras.objects import Layer, Loss, Policy
from precision_lint.interpreter.objects import Api, Args, Class
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.values import (
    NONE,
    Unknown,
    Value,
    const,
    either,
    one,
    unknown,
)
from precision_lint.tensors.dtypes import ExplicitDtype
from precision_lint.tensors.tensor import DType, Tensor, as_tensor
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_LAYER_HOMES = (
    "keras.layers.",
    "keras.models.",
    "keras.engine.",
    "keras.applications.",
    "keras.__internal__.layers.",
)
_MERGES = frozenset({"concatenate", "add", "multiply", "average", "subtract", "maximum", "dot"})
_INPUT = Tensor(origin=Reason(Why.UNMODELLED, None, "a model's input"), symbolic=True)
_SET_BY_CONSTRUCTOR = frozenset(
    {"dtype", "dtype_policy", "compute_dtype", "variable_dtype", "output", "outputs"}
    | {"_dtype", "_dtype_policy", "_compute_dtype", "_compute_dtype_object"}
)
LOADERS = ("keras.models.load_model", "keras.saving.load_model")


def _kind(name: str) -> str | None:
    last = name.rpartition(".")[2]
    if name.startswith("keras.applications."):
        return "application" if last[0].isupper() else None
    if name.startswith(_LAYER_HOMES) or name in ("keras.Model", "keras.Sequential", "keras.Layer"):
        return last if last[0].isupper() and last not in ("Input", "InputSpec") else None
    return None


def allocate(keras: Context, base: Api, site: Site, cls: Class | None = None) -> Layer | None:
    kind, vm = _kind(base.name), keras.vm
    if kind is None:
        return None
    made = Layer(vm.state.cells(), kind, site, keras.policy)
    made.cls, made.condition = cls, vm.state.path
    if cls is not None or made.is_model:
        made.nested = keras.inside
        vm.recording.made.append(made)
    governed = any(policy.name and not policy.default for policy in made.policy.of(Policy))
    vm.observe(events.LayersMade(site.module.top, symbols.keras_root(base.path) or "", governed))
    return made


def made_under(keras: Context, layer: Layer, args: Args) -> tuple[tuple[str, Value], ...]:
    """Until its constructor has run, a layer is taken to hand its `dtype` on to Keras."""
    layer.policy = policies.as_policy(keras, args.get(None, "dtype") or NONE)
    return ("policy", keras.policy), ("floatx", keras.floatx)


def initialize(keras: Context, layer: Layer, args: Args, site: Site) -> None:
    """What the Keras base class does with its arguments."""
    vm, dtype = keras.vm, args.get(None, "dtype")
    if dtype is not None:
        policies.note_name(keras, dtype, site, syntax.BY_KEYWORD, "dtype")
    layer.policy = policies.as_policy(keras, dtype or NONE)
    layer.autocast = (args.get(None, "autocast") or const(True)).literal() is True
    layer.activation = _activation(layer.kind, args, site)
    if layer.activation is not NONE:
        layer.width = args.first("units", "filters").literal()
    if layer.kind == "Embedding":
        count = as_tensor(args.first("input_dim").only(object), site).range
        layer.width = count and count.high
    if layer.cls is not None:
        layer.obstacle = "the layer is of the project's own class; set its dtype there"
    elif args.more or dtype is not None:
        layer.obstacle = applying.HIDDEN_DTYPE
    if layer.kind in ("Wrapper", "RNN", "Bidirectional"):
        layer.inner = args.first("layer", "cell")
        layer.width = (
            args.more or (args.get(2, "return_state") or const(False)).literal() is not False
        )
    elif layer.kind in ("Lambda", "TimeDistributed"):
        extra = args.get(None, "arguments")
        layer.inner = args.first("function", "layer")
        layer.width = extra is not None
    elif layer.kind == "Sequential":
        given = args.get(0, "layers") or NONE
        layer.cells["layers"] = vm.sequence([])
        if given.literal() is not None:
            vm.call(vm.attribute(layer.cells["layers"], "extend", site), Args([given]), site)
    elif layer.kind in vocabulary.MODELS:
        layer.outputs = args.get(1, "outputs")
    if layer.cls is None:
        announce(keras, layer)


def announce(keras: Context, layer: Layer) -> None:
    """Let the run know of a new layer."""
    vm, found = keras.vm, layer.policy.of(Policy)
    origins, computes = (
        tuple([p.anonymous for p in found]),
        layer.kind not in vocabulary.MODELS or (layer.cls is not None and not layer.cells),
    )
    vm.note(
        (origins, computes, *(p.default for p in found)),
        (layer.site, layer.policy, computes),
        layer.site,
    )
    if layer.is_model:
        vm.observe(events.ModelMade(layer.site, origins))
    if any(policy.is_half for policy in found):
        if not any(policy.is_half for policy in keras.policy.of(Policy)):
            vm.note(HALF_LAYER, HALF_LAYER, layer.site)
        if layer.cls is not None and not layer.cls.is_local and layer.cls.find("call"):
            vm.note((layer.cls, origins), (layer.cls, layer.policy), layer.site)


def _activation(kind: str, args: Args, site: Site) -> Value:
    if kind == "Softmax":
        return const("softmax")
    if kind == "application":
        top = (args.get(None, "include_top") or const(True)).literal() is True
        chosen = args.get(None, "classifier_activation") or const("softmax")
        return chosen if top and not args.positional and not args.more else unknown()
    if kind == "Lambda":
        return args.first("function")
    recurrent = "LSTM" in kind or "GRU" in kind or "RNN" in kind
    signature = signatures.of(f"keras.layers.{kind}", site.module.target)
    given = args.get(signature.position("activation") if signature else None, "activation")
    if given is not None and len(set(given.items)) > 4:  # a table of them all, as in `get(name)`
        return unknown()
    return given or (const("tanh") if recurrent else NONE)


def call(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    home, _, last = api.name.rpartition(".")
    if last == "Input" and home.startswith("keras"):
        return batches.model_input(keras, args, site)
    if home == "keras.layers" and last in _MERGES:
        path = f"{api.path.removesuffix(last)}{last.title()}"
        merge = call(keras, keras.vm.vocabulary.api(path), Args((), args.keywords), site)
        return merge and keras.vm.call(merge, Args([args.first("inputs")]), site)
    if home == "keras.losses" and last[0].isupper() and signatures.of(api.name, site.module.target):
        loss = Loss(keras.vm.state.cells())
        loss.regression = vocabulary.is_regression_loss(last)
        loss.logits = (
            "rossentropy" in last and (args.get(None, "from_logits") or NONE).literal() is True
        )
        return one(loss) if loss.regression or loss.logits else None
    if api.name in LOADERS:
        keras.record(events.ModelLoaded(args, api), site)
        return unknown(Reason(Why.OUTSIDE, site, api.name))
    if last in ("save_model", "ModelCheckpoint") and home.startswith("keras."):
        note_saving(keras, args, site)
    made = allocate(keras, api, site)
    if made is None:
        return None
    initialize(keras, made, args, site)
    return one(made)


def note_saving(keras: Context, args: Args, site: Site) -> None:
    bare = (args.get(None, "include_optimizer") or NONE).literal() is False
    if not bare and (args.get(None, "save_weights_only") or NONE).literal() is not True:
        keras.vm.observe(events.Saved(site))


def attribute(keras: Context, layer: Layer, name: str, site: Site) -> Value | None:
    if name in ("get_layer", "layers", "submodules") and layer.is_model:
        keras.vm.observe(events.LayersTaken(site, layer.site))
    if name in _SET_BY_CONSTRUCTOR or layer.kind not in ("Layer", "Model"):
        keras.vm.complete(layer)
    if name in ("dtype_policy", "_dtype_policy"):
        return layer.policy
    if name in ("compute_dtype", "_compute_dtype", "_compute_dtype_object"):
        return layer.policy.map(lambda p: _dtype(p) or keras.vm.derived(layer, "compute_dtype"))
    if name in ("variable_dtype", "dtype", "_dtype"):
        return layer.policy.map(lambda policy: _variable_dtype(policy, site))
    if made := _inherited(keras, layer, name, site):
        return made
    if name in ("trainable_variables", "trainable_weights") and keras.inside:
        return keras.vm.sequence([variables.weight(keras, layer, Args(), site)], exact=False)
    if name == "layers" and layer.kind == "application":
        return keras.vm.sequence([part_of(keras, layer, site)], exact=False)
    if name in ("output", "outputs"):
        return layer.outputs or applying.apply(keras, layer, Args([one(_INPUT)]), None)
    if name == "activation" and layer.cls is not None and layer.kind != "Layer":
        return layer.activation.map(lambda item: functions.activation(keras, item))
    return None


def _inherited(keras: Context, layer: Layer, name: str, site: Site) -> Value | None:
    """A weight or a part that one of Keras's own classes makes."""
    signature = signatures.of(f"keras.layers.{layer.kind}", site.module.target)
    if (
        name in (signature.weights if signature and signature.result else ("kernel", "bias"))
        and layer.kind != "Layer"
        and not layer.is_model
    ):
        made = variables.weight(keras, layer, Args(), site)
        return either([made, NONE]) if name in ("bias", "beta", "gamma") else made
    kinds = dict(part.split(":") for part in signature.parts) if signature else {}
    if name in kinds:
        part = Layer(keras.vm.state.cells(), kinds[name], site, layer.policy)
        part.obstacle, part.activation = "Keras's own class makes this layer", unknown()
        return one(part)
    return layer.inner if name in ("layer", "cell") and layer.inner is not NONE else None


def weight_of_wrapped(keras: Context, item: Unknown, site: Site) -> Value | None:
    """A wrapper that is checked without a caller is given a layer with the policy in force."""
    if item.parent or item.reason.why is not Why.ARGUMENT or item.reason.detail != "layer":
        return None
    layer = Layer(keras.vm.state.cells(), "part", site, keras.policy)
    return variables.weight(keras, layer, Args(), site)


def part_of(keras: Context, model: Layer, site: Site) -> Value:
    """Any layer of one of Keras's applications. They all have its policy."""
    part = Layer(keras.vm.state.cells(), "part", site, model.policy)
    part.obstacle, part.activation = "it is a part of a pretrained model", unknown()
    return one(part)


def _variable_dtype(policy: object, site: Site) -> Value:
    if isinstance(policy, Policy) and policy.is_mixed:
        return one(DType("float32", None, origin=ExplicitDtype(site, "argument", "dtype")))
    return _dtype(policy) or unknown()


def _dtype(policy: object) -> Value | None:
    if isinstance(policy, Policy) and policy.compute_dtype is not None:
        return one(DType(policy.compute_dtype, policy.anonymous))
    return None
