"""Making layers, and reading their attributes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from precision_lint.analysis.facts import Call, Output
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import (
    Api,
    Args,
    Class,
    Seq,
    sequence,
)
from precision_lint.analysis.values import NONE, Const, Value, one, unknown
from precision_lint.keras import applying, policies, symbols, vocabulary
from precision_lint.keras.gradients import tensors_in
from precision_lint.keras.objects import (
    DType,
    Layer,
    Policy,
    RegressionLoss,
    Tensor,
    Traits,
)
from precision_lint.keras.operands import dtype_name

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

_LAYER_HOMES = ("keras.layers.", "keras.models.", "keras.engine.", "keras.applications.")
_MERGES = frozenset({"concatenate", "add", "multiply", "average", "subtract", "maximum", "dot"})


def _kind(name: str) -> str | None:
    last = name.rpartition(".")[2]
    if name.startswith("keras.applications."):
        return "application" if last[0].isupper() else None
    if name.startswith(_LAYER_HOMES) or name in ("keras.Model", "keras.Sequential", "keras.Layer"):
        return last if last[0].isupper() and last not in ("Input", "InputSpec") else None
    return None


def allocate(run: Run, base: Api, site: Site, cls: Class | None = None) -> Layer | None:
    kind = _kind(base.name)
    if kind is None:
        return None
    made = Layer(run.state.cells(), kind, site, cls)
    made.policy, made.condition = run.keras.policy, run.state.path
    made.order = run.order
    made.nested = bool(run.keras.calling)
    run.episode.layers.append(made)
    run.keras.unfinished.append(made)
    owner = cls.site.module if cls else site.module
    run.facts.layer_roots[owner.path].add(symbols.keras_root(base.path) or "")
    return made


def initialize(run: Run, layer: Layer, args: Args, site: Site) -> None:
    """What the Keras base class does with its arguments."""
    layer.args = args
    dtype = args.get(None, "dtype")
    if dtype is not None:
        run.record(Call("layer dtype", args), site).receiver = one(layer)
        layer.policy = policies.as_policy(run, dtype)
    if layer.kind == "Sequential":
        given = args.get(0, "layers") or NONE
        layer.cells["layers"] = sequence(run, [])
        if given.literal() is not None:
            run.call(run.attribute(layer.cells["layers"], "extend", site), Args([given]), site)
    elif layer.kind in vocabulary.MODELS:
        layer.outputs = args.get(1, "outputs")
        if layer.outputs is not None:
            run.record(Output(layer, tensors_in(layer.outputs)), site)


def call(run: Run, api: Api, args: Args, site: Site) -> Value | None:
    home, _, last = api.name.rpartition(".")
    if last == "Input" and home.startswith("keras"):
        return one(Tensor(Traits(symbolic=True)))
    if home == "keras.layers" and last in _MERGES:
        merge = allocate(run, Api(f"{api.path.removesuffix(last)}{last.title()}"), site)
        assert merge is not None
        initialize(run, merge, Args((), args.keywords), site)
        return applying.apply(run, merge, Args([args.first("inputs")]), site)
    if home == "keras.losses" and last[0].isupper() and vocabulary.is_regression_loss(last):
        return one(RegressionLoss(run.state.cells()))
    if api.name == "keras.activations.get":
        return args.first("identifier")
    if api.name in ("keras.models.load_model", "keras.saving.load_model"):
        run.record(Call("load_model", args, api), site)
        return unknown()
    made = allocate(run, api, site)
    if made is None:
        return None
    initialize(run, made, args, site)
    return one(made)


def attribute(run: Run, layer: Layer, name: str) -> Value | None:
    if name in ("dtype_policy", "_dtype_policy"):
        return layer.policy
    if name in ("compute_dtype", "_compute_dtype", "dtype", "variable_dtype"):
        wanted = "compute_dtype" if "compute" in name else "variable_dtype"
        if wanted == "variable_dtype":
            return None
        return layer.policy.map(lambda policy: _dtype(policy) or run.derived(layer, wanted))
    if name in ("output", "outputs"):
        return layer.outputs or applying.apply(
            run, layer, Args([one(Tensor(Traits(symbolic=True)))]), None
        )
    if name == "activation" and layer.cls is not None:
        return layer.args.get(None, "activation")
    return None


def _dtype(policy: object) -> Value | None:
    if isinstance(policy, Policy) and policy.compute_dtype is not None:
        return one(DType(policy.compute_dtype, policy))
    return None


def weight(layer: Layer, args: Args) -> Value:
    """`add_weight`. Keras casts a weight inside `call`, so it goes with any activation."""
    dtype = dtype_name((args.get(None, "dtype") or NONE).only(object))
    counter = dtype in vocabulary.INTEGERS and not (args.get(None, "shape") or NONE).only(Const)
    shape = (args.get(None, "shape") or NONE).only(Seq)
    scalar = counter and shape is not None and shape.exactly() == ()
    return one(Tensor(Traits(dtype, counts_to=float("inf")) if scalar else Traits()))
