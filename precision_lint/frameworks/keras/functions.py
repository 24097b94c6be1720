"""Applies a call of one of TensorFlow's functions or Keras's operations, by its signature."""

from precision_lint.frameworks.keras import (
    creation,
    gradients,
    introspection,
    meanings,
    signatures,
    symbols,
)
from precision_lint.frameworks.keras.context import Context
from precision_lint.frameworks.keras.objects import Activation, Draws
from precision_lint.frameworks.keras.signatures import Signature
from precision_lint.interpreter.objects import Api, Args, Bound, Function, Method, Seq
from precision_lint.interpreter.semantics import Operands
from precision_lint.interpreter.values import (
    NONE,
    Const,
    Unknown,
    Value,
    const,
    one,
    unknown,
)
from precision_lint.tensors import agreement, hazards, observations, operations
from precision_lint.tensors.dtypes import HALF, INTEGERS, ExplicitDtype
from precision_lint.tensors.operations import Operation
from precision_lint.tensors.ranges import SHARES
from precision_lint.tensors.semantics import halves
from precision_lint.tensors.tensor import Tensor, Variable, as_tensor, carried
from precision_lint.workspace.modules import Site

_SETTINGS = ("keras.backend", "keras.config", "keras.backend.config")


def call(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    home, _, last = api.name.rpartition(".")
    if last in ("floatx", "epsilon") and home in _SETTINGS:
        return keras.floatx if last == "floatx" else const(1e-7)
    if home == "tf.random.Generator" or api.name == "tf.random.get_global_generator":
        return one(Draws(keras.vm.state.cells()))
    if last == "backend" and home in _SETTINGS:
        return one(_backend(keras))
    if api.name == "keras.version":
        return const(symbols.VERSIONS[site.module.target]["keras"], versioned=True)
    if api.name == "keras.activations.get":
        return args.first("identifier").map(lambda item: activation(keras, item))
    if last == "result_type" and home.startswith("keras.backend"):
        return creation.result_type(keras, args)
    signature = signatures.of(api.name, site.module.target) if last[:1].islower() else None
    if signature is None:
        return None
    if (found := introspection.about(keras, last, signature, args)) is not None:
        return found
    if last in gradients.MEASURES and (found := gradients.measured(keras, api, args, site)):
        return keras.vm.sequence([found, found], tuple) if last == "clip_by_global_norm" else found
    if any(value.has(Function, Bound) for value in args.values()):
        return None
    if (
        home == "keras.losses"
    ):  # Keras's losses take any dtype, so an output is not followed further.
        result = _apply(keras, api, signature, args, site) if signature.result else unknown()
        return result.map(lambda item: one(as_tensor(item).bare()))
    if not signature.result and "dtype" not in signature.params:
        return carried(args.values()) if last != "cond" else None
    return _apply(keras, api, signature, args, site)


def method(keras: Context, method: Method, args: Args, site: Site) -> Value | None:
    """A `tf.random.Generator` draws as the functions of `tf.random` do."""
    if not isinstance(method.receiver, Draws):
        return None
    return call(keras, keras.vm.vocabulary.api(f"tensorflow.random.{method.name}"), args, site)


def activation(keras: Context, item: object) -> Value:
    if isinstance(item, Const):
        return one(keras.vm.vocabulary.api(f"keras.activations.{item.value or 'linear'}"))
    return one(Activation()) if type(item) is Unknown else one(item)


def operator(keras: Context, name: str, operands: Operands, site: Site) -> Value:
    """Keras 3's variables and symbolic tensors promote, as its operations do."""
    promotes = any(
        v.promotes for _, value in operands for v in value.of(Variable)
    ) or _is_elsewhere(keras)
    if site.module.target == "keras3":
        promotes |= any(t.symbolic for _, value in operands for t in value.of(Tensor))
    whole = ("float32" if promotes else "float64") if name == "divide" else ""
    gives = "bool" if name in ("compare", "equal") else ""
    op = Operation(
        name,
        "",
        promotes,
        gives,
        whole,
        "" if name in ("bitwise", "equal") or promotes else "refused",
    )
    return _combine(keras, op, [(place, keras.read(value)) for place, value in operands], site)


def _backend(keras: Context) -> Unknown:
    return keras.vm.question(keras.vm.vocabulary.api("keras.config.backend"))


def _is_elsewhere(keras: Context) -> bool:
    """Whether this path is taken only on another back end than TensorFlow."""
    asked = [(q.label, answer) for q, answer in keras.vm.state.path if q.parent is _backend(keras)]
    return any(
        type(label) is Const and (label.value == "tensorflow") != answer for label, answer in asked
    )


def _combine(keras: Context, op: Operation, operands: Operands, site: Site) -> Value:
    if not all(value.options for _, value in operands):
        return unknown()
    if keras.tapes and any(any(halves(keras.vm, value, *HALF)) for _, value in operands):
        keras.note_half_work(site)
    if not op.promotes and any(t.dtype in INTEGERS for _, v in operands for t in v.of(Tensor)):
        refused = [kind for kind in ("integers", "booleans") if getattr(op, kind) == "refused"]
        agreement.note_kinds(keras, op.function or op.name, operands, refused, site)
    if len(operands) > 1 and op.keeps:
        agreement.note(keras, op.name, operands, site, op.promotes)
    if len(operands) == 1 or op.keeps:
        return operations.mapping(keras, op, operands[:1], site)
    return operations.combining(keras, op, operands, site)


def _apply(keras: Context, api: Api, signature: Signature, args: Args, site: Site) -> Value:
    last = api.name.rpartition(".")[2]
    name = meanings.ALIASES.get(last, last)

    def read(names: tuple[str, ...]) -> Operands:
        return [(at, keras.read(value)) for at, value in signature.operands(args, site, names)]

    leading = signature.lead or (*signature.agree, *signature.promote)
    operands = read(tuple(sorted(leading, key=lambda p: signature.position(p) or 0)))
    for names, wanted in ((signature.whole, "int32"), (signature.truths, "bool")):
        agreement.expect_kind(keras, api.name, read(names), wanted, site)
    for operand in read(signature.full):
        agreement.expect(keras, api.name, [operand], one(Tensor("float32")), site)
    if name == "one_hot":
        creation.note_ids(keras, signature, args, site)
    if made := creation.created(keras, api, name, signature, operands, args, site):
        _note_refusal(keras, api, signature, [] if leading else [(None, made)], site)
        return made
    if signature.lead and len(agreeing := read(signature.agree)) > 1:
        agreement.note(keras, name, agreeing, site, False)
    if name == "where" and not operands:
        return unknown() if args.more or api.name[0] != "t" else one(Tensor("int64"))
    if not operands and "same" in signature.result:
        return unknown()
    _note_refusal(keras, api, signature, operands, site)
    if name in meanings.WIDE_REDUCTIONS and api.name not in meanings.UPCASTING:
        _note_reduction(keras, last, signature, operands[0][1], args, site)
    result = signature.result
    if name == "resize" and (method := signature.given(args, "method")):
        result = _resized(method, result)
    promotes = bool(signature.promote) or len(signature.lead) > 1
    promotes |= not signature.agree and ".ops." in signature.name and len(operands) > 1

    def part(gives: str, chosen: Operands) -> Value:
        if not chosen:
            return one(Tensor(gives, None, ExplicitDtype(site, "result", api.name)))
        keeps, fixed = name in meanings.KEEPING, "" if gives == "same" else gives
        op = Operation(
            name, api.name, promotes, fixed, signature.integers, signature.booleans, keeps
        )
        return _combine(keras, op, chosen, site)

    if result[0] == "[":
        if name in ("meshgrid", "identity_n", "tuple") and len(operands) > 1:
            if name == "meshgrid":
                agreement.note(keras, name, operands, site, False)
            return keras.vm.sequence([part(result[1:-1], [each]) for each in operands])
        return keras.vm.sequence([part(result[1:-1], operands)], exact=False)
    parts = [part(gives, operands) for gives in result.split(",")]
    return parts[0] if len(parts) == 1 else keras.vm.sequence(parts, tuple)


def _resized(method: Value, usual: str) -> str:
    """Only the nearest neighbour keeps the dtype."""
    item = method.only(object)
    name = item.name if isinstance(item, Api) else item.value if isinstance(item, Const) else None
    return "unknown" if name is None else "same" if "nearest" in str(name).lower() else usual


def _note_refusal(
    keras: Context, api: Api, signature: Signature, operands: Operands, site: Site
) -> None:
    refused = {"float16": signature.no_float16, "bfloat16": signature.no_bfloat16}
    for _, value in operands if any(refused.values()) else ():
        for tensor, _ in halves(keras.vm, value, *filter(refused.__getitem__, refused)):
            floats = [
                at for at, each in operands if not all(as_tensor(i).weak_dtype for i in each.items)
            ]
            places = tuple(at for at in floats if at) if all(floats) else ()
            assert tensor.dtype and tensor.policy
            dtype_expr = keras.dtype_expr_at(tensor.dtype, site, *places)
            about = (
                tensor.policy,
                refused[tensor.dtype] == "cpu",
                places,
                signature.result,
                dtype_expr,
            )
            keras.vm.observe(observations.Refused(site, api.name, tensor.dtype, *about))


def _note_reduction(
    keras: Context, name: str, signature: Signature, operand: Value, args: Args, site: Site
) -> None:
    vm, half = keras.vm, list(halves(keras.vm, operand, "float16"))
    if name == "l2_normalize" and not signature.given(args, "epsilon"):
        hazards.conversions(keras, name, [(None, const(meanings.L2_EPSILON))], half, site)
    axis = signature.given(args, "axis") or signature.given(args, "axes") or NONE
    several = (listed := axis.only(Seq)) is not None and len(listed.exactly() or ()) > 1
    for tensor, _ in half if not args.more and (several or axis.literal() is None) else ():
        if tensor.policy is not None and tensor.range != SHARES:
            vm.observe(observations.WideReduction(site, name, several, tensor.policy))
