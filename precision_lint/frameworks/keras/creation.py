"""Operations that choose their result's dtype: casts, and those that make a tensor."""

import math

from precision_lint.frameworks import guesses
from precision_lint.frameworks.keras import meanings, vocabulary
from precision_lint.frameworks.keras.context import Context
from precision_lint.frameworks.keras.objects import Policy
from precision_lint.frameworks.keras.signatures import Signature
from precision_lint.interpreter.constants import combine
from precision_lint.interpreter.objects import Api, Args, Seq
from precision_lint.interpreter.semantics import Operands
from precision_lint.interpreter.values import NONE, Const, Unknown, Value, one, unknown
from precision_lint.tensors import agreement, arrays, hazards, operations, ranges, taints
from precision_lint.tensors.dtypes import ASSUMED, HALF, ExplicitDtype, promoted
from precision_lint.tensors.ranges import Range
from precision_lint.tensors.semantics import halves
from precision_lint.tensors.tensor import PLAIN, DType, Tensor, as_tensor, carried
from precision_lint.workspace.modules import Site


def typed(keras: Context, dtype: object, origin: ExplicitDtype | None) -> Value:
    """Tensors of a dtype that the program asked for."""
    name = vocabulary.dtype_name(dtype)
    if isinstance(dtype, Api) and dtype.name.startswith("builtins."):
        name = arrays.NUMBERS.get(dtype.name.removeprefix("builtins."))
    if isinstance(dtype, DType):
        chosen = dtype.origin if not dtype.sure else origin if dtype.origin else None
        return one(Tensor(name, dtype.policy, chosen, follows=dtype.follows))
    if name not in HALF:
        return one(Tensor(name, None, origin if name else as_tensor(dtype).origin))

    def under(policy: object) -> Value:
        half = policy.anonymous if isinstance(policy, Policy) and policy.is_half else None
        return one(Tensor(name, half, origin))

    return keras.policy.map(under)


def result_type(keras: Context, args: Args) -> Value:
    def widest(*items: object) -> Value:
        floats = Api("builtins.float", "builtins.float") in items
        named = {
            vocabulary.dtype_name(i): i for i in items if getattr(i, "name", "") != "builtins.float"
        }
        if None in named or not named:
            return unknown()
        dtype = promoted([*map(str, named)])
        dtype = "float32" if floats and "float" not in dtype else dtype
        return one(named.get(dtype, Const(dtype)))

    return combine(args.positional, widest) if args.positional else unknown()


def counted(args: Args, site: Site) -> Range | None:
    """An end that is not a constant counts as far only if it is the length of a leading axis,
    or is named like the length of a sequence.

    With a step, the numbers are indices of frequencies or the like.
    """
    if (args.get(2, "delta", "step") or NONE).literal() not in (None, 1):
        return None
    limit = args.get(1, "limit", "stop") or args.first("start")
    ends = [as_tensor(item, site).range for item in limit.items]
    count = max((end.high for end in ends if end), default=0)
    is_open = any(value.has(Unknown) for value in args.positional[:2])
    if is_open and any(guesses.is_a_length(each.node) for each in site.arguments[:2]):
        count = math.inf
    return Range(0, count, site, "positions")


def converted(item: object, site: Site, function: str) -> Value:
    """What becomes of something that is made into a tensor, with no dtype asked for."""
    old = as_tensor(item, site)
    if not old.weak_dtype:
        return one(old) if old.dtype or type(item) is Tensor else carried([one(item)]) or one(old)
    dtype, span = arrays.converted(old.weak_dtype), old.range
    if dtype is None or dtype in HALF:
        return one(Tensor(dtype, old.policy) if dtype else PLAIN)
    kept = span if span and (span.kind != "values" or span.extreme or span.is_lowest) else None
    return one(Tensor(dtype, None, ExplicitDtype(site, "default", function), kept))


def note_ids(keras: Context, signature: Signature, args: Args, site: Site) -> None:
    """Only a depth says that there are many classes."""
    depth = signature.given(args, "depth") or signature.given(args, "num_classes")
    span = as_tensor(depth.only(object), site).range if depth else None
    if span is not None:
        hazards.ids(keras.vm, args.first(signature.params[0]), span.high, site)


def created(
    keras: Context,
    api: Api,
    name: str,
    signature: Signature,
    operands: Operands,
    args: Args,
    site: Site,
) -> Value | None:
    """The result, if a function is given a dtype, or makes a tensor of what is none yet."""
    parameter = next((p for p in meanings.DTYPE_PARAMETERS if p in signature.params), None)
    dtype = parameter and signature.given(args, parameter)
    if name in meanings.CASTS:
        dtype = keras.floatx if name == "cast_to_floatx" else dtype or unknown()
        wanted = dtype.map(lambda item: typed(keras, item, ExplicitDtype(site, "cast", api.name)))
        value = keras.read(args.first(signature.params[0]))
        operand = [(operands[0][0] if len(operands) == 1 else None, value)]
        if guesses.is_a_position(operand[0][0]):
            operand = [*operations.as_positions(operand)]
        return operations.converting(keras, operand, wanted, site, api.name)
    makes = name in meanings.CONVERSIONS or name == "arange" or (parameter and not operands)
    if not dtype and not makes:
        return unknown() if parameter and args.more else None
    if name in meanings.CONVERSIONS and operands:
        whole = signature.given(args, (signature.lead or signature.agree)[0]) or unknown()
        operands = [(operands[0][0] if len(operands) == 1 else None, keras.read(whole))]

    def made_as(wanted: object) -> Value:
        if wanted != Const(None):
            return typed(keras, wanted, ExplicitDtype(site, "argument", api.name))
        return (
            unknown()
            if parameter and args.more
            else _default(keras, api, name, signature, operands, site)
        )

    result = (dtype or NONE).map(made_as).given(keras.vm.state.path)
    strict = [p for p in signature.typed if not (signature.given(args, p) or NONE).has(Seq)]
    for place, given in signature.operands(args, site, strict):  # A list is cast as it is packed.
        agreement.expect(keras, api.name, [(place, keras.read(given))], result, site)
    if name in meanings.CONVERSIONS and dtype and any(value.has(Tensor) for _, value in operands):
        return operations.converting(keras, operands, result, site, api.name)
    return _filled(keras, name, operands, result, args, site)


def _default(
    keras: Context, api: Api, name: str, signature: Signature, operands: Operands, site: Site
) -> Value:
    here = ExplicitDtype(site, "default", api.name)
    if name == "arange":
        every = [as_tensor(item, site) for _, value in operands for item in value.items]
        dtypes = [t.dtype or arrays.converted(t.weak_dtype) for t in every]
        dtype = promoted([each or "int32" for each in dtypes] or ["int32"])
        lead = next((t for t in every if t.dtype == dtype and t.is_half), None)
        sure = dtype != "int32" or None not in dtypes
        return one(lead.bare() if lead else Tensor(dtype, None, here if sure else ASSUMED))
    if "same" in signature.result and operands and api.name != "keras.backend.constant":
        return operands[0][1].map(lambda item: converted(item, site, api.name))
    usual = signature.result.replace("same", "float32")
    if usual == "float32" and api.name[0] != "t" and keras.floatx.literal() != "float32":
        return one(PLAIN)
    return one(Tensor(usual, None, here) if vocabulary.dtype_name(Const(usual)) else PLAIN)


def _filled(
    keras: Context, name: str, operands: Operands, result: Value, args: Args, site: Site
) -> Value:
    """Give a new tensor the range of its contents, and note those that its dtype cannot hold."""
    vm, taint = keras.vm, None
    span = ranges.mapped(name, None, site)
    if name == "arange" and (span := counted(args, site)):
        taint = hazards.positions(vm, one(Tensor(range=span)), result, site)
    elif name in meanings.CONVERSIONS and len(operands) == 1:
        hazards.conversions(keras, "create", operands, list(halves(vm, result, "float16")), site)
        span = as_tensor(operands[0][1].only(object), site).range
        span = ranges.LOWEST if span and span.is_lowest else span if span and span.extreme else None

    def fill(item: object) -> Value:
        tensor = as_tensor(item)
        fits = span in (ranges.LOWEST, ranges.SHARES) or not tensor.is_half
        return one(tensor._replace(range=span) if span and fits else item)

    return taints.begun(keras, taint, name, [], result.map(fill))
