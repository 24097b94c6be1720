"""Casts, and the functions that make a tensor out of nothing."""

import ast
import math

from precision_lint.frameworks.guesses import is_a_length, is_a_position
from precision_lint.frameworks.torch import guesses, introspection, promotion, signatures
from precision_lint.frameworks.torch.context import Context
from precision_lint.frameworks.torch.objects import WEIGHT, cast_name
from precision_lint.interpreter.constants import combine
from precision_lint.interpreter.events import Guessed
from precision_lint.interpreter.objects import Api, Args, Seq
from precision_lint.interpreter.semantics import Operands
from precision_lint.interpreter.values import Const, Number, Prefixed, Unknown, Value, one
from precision_lint.tensors import hazards, observations, operations, taints
from precision_lint.tensors.dtypes import HALF, ExplicitDtype, PolicyRef
from precision_lint.tensors.ranges import Range
from precision_lint.tensors.semantics import halves
from precision_lint.tensors.tensor import PLAIN, DType, Tensor, as_tensor
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

CASTS = {
    "half": "float16",
    "bfloat16": "bfloat16",
    "float": "float32",
    "double": "float64",
    "long": "int64",
    "int": "int32",
    "bool": "bool",
    "byte": "uint8",
}
_FROM_DATA = {"tensor": 0, "as_tensor": 0, "asarray": 0, "full": 1, "scalar_tensor": 0}
"""For each, the position of the argument whose type decides the dtype."""
_FILLS = {**_FROM_DATA, "full_like": 1, "new_full": 2, "new_tensor": 1}
_UNSAMPLED = {"rand": "", "randperm": "int64", "hann_window": "", "Tensor": "", "FloatTensor": ""}
_UNSAMPLED |= {"LongTensor": "int64", "BoolTensor": "bool", "randint": "int64"}
_SIZED = frozenset({"full", "zeros", "ones", "empty", "rand", "randn"})
_NUMBERS = {"bool": "bool", "int": "int64", "float": ""}


def typed(item: object, site: Site, function: str) -> Tensor:
    """A tensor of the dtype that an argument names."""
    name = introspection.dtype_name(item)
    if type(item) is DType and item.policy:
        return Tensor(name, item.policy)
    if type(item) is DType and name == "float32":  # It follows another tensor.
        return Tensor(name)
    if name in HALF:
        return Tensor(name, PolicyRef(cast_name(name), site))
    return (
        Tensor(name, None, ExplicitDtype(site, "argument", function)) if name else as_tensor(item)
    )


def wanted(torch: Context, name: str, args: Args, site: Site) -> Value | None:
    """The tensors whose dtype a method converts to. Nothing, if it only moves them."""
    if name in CASTS:
        return one(typed(torch.vm.vocabulary.api(f"torch.{CASTS[name]}"), site, name))
    given = args.get(None, "dtype")
    for position, value in enumerate(args.positional[:2]) if given is None else ():
        written = syntax.argument(site.node, position)
        if not all(_is_a_device(item, written) for item in value.items):
            given = value
        elif value.has(Unknown):
            torch.vm.observe(Guessed(site, "this names a device"))
    if given is None:
        return one(PLAIN) if _may_hide_keywords(args, site) else None
    return given.map(
        lambda item: one(item.bare() if type(item) is Tensor else typed(item, site, name))
    )


def _is_a_device(item: object, written: ast.expr | None) -> bool:
    if isinstance(item, Const | Number | Prefixed):
        return not isinstance(item, Const) or "Tensor" not in str(item.value)
    if isinstance(item, Tensor | DType | Api):
        return False
    names = [*(syntax.identifiers(written) if written else ())]
    names += [str(item.label)] if isinstance(item, Unknown) else []
    return guesses.DEVICE.fits(*names) and not guesses.DTYPE.fits(*names)


def _may_hide_keywords(args: Args, site: Site) -> bool:
    return args.more and any(k.arg is None for k in site.keywords)


def cast(torch: Context, operand: Operands, name: str, args: Args, site: Site) -> Value:
    """`to`, `type`, `type_as`, `float` and the like."""
    target = wanted(torch, name, args, site)
    if target is None:
        return operand[0][1]
    if torch.is_before_the_cast and any(t.origin == WEIGHT for t in target.of(Tensor)):
        return one(PLAIN)
    if is_a_position(operand[0][0]):
        operand = operations.as_positions(operand)
    result = operations.converting(torch, operand, target, site, name)
    return promotion.after_cast(torch, operand[0][1], result, site)


def to_numpy(torch: Context, operand: Operands, function: str, site: Site) -> None:
    place, value = operand[0]
    for tensor, _ in halves(torch.vm, value, "bfloat16"):
        assert tensor.policy
        places = (place,) if place else ()
        torch.vm.observe(
            observations.Refused(site, function, "bfloat16", tensor.policy, False, places)
        )


def created(torch: Context, name: str, args: Args, site: Site) -> Value | None:
    """The result of a function whose dtype no operand decides, or of a `_like` or `new_` one."""
    signature = signatures.of(name)
    follows = name.endswith("_like") or name.startswith("new_")
    makes_floats = signature and not signature.operands and signature.plain["ff"] == "float32"
    if not (follows or makes_floats or name in (*_FROM_DATA, *_UNSAMPLED, "arange")):
        return None
    function = f"torch.{name}"
    fill = args.get(_FILLS[name], "fill_value", "data") if name in _FILLS else None

    def default(item: object) -> Value:
        if item != Const(None):
            return one(typed(item, site, function))
        if _may_hide_keywords(args, site):
            return one(PLAIN)
        if follows:
            return args.first("input").map(lambda like: one(as_tensor(like).bare()))
        deciding = args.positional if name == "arange" else [fill] if fill else []
        return combine(deciding, lambda *items: _inferred(torch, name, items, site))

    made = (args.get(None, "dtype") or one(Const(None))).map(default)
    if name in ("arange", "randint"):
        return _positions(torch, name, made, args, site)
    size = syntax.argument(site.node, 0, "size")
    if name in _SIZED and getattr(size, "elts", None) == []:
        made = made.map(lambda item: one(as_tensor(item)._replace(scalar=True)))
    if fill is None:
        return made
    written = syntax.argument(site.node, _FILLS[name] - name.startswith("new_"), "fill_value")
    operand = [(site.at(written) if written else None, fill)]
    hazards.conversions(torch, "fill", operand, list(halves(torch.vm, made, "float16")), site)
    number = fill.only(Const) and as_tensor(fill.only(Const), operand[0][0] or site)
    if not number or not number.weak_dtype:
        return made
    extras = {"range": number.range} | ({} if "full" in name else {"scalar": True})
    return made.map(lambda t: one(t if as_tensor(t).is_half else as_tensor(t)._replace(**extras)))  # type: ignore[arg-type]


def of_numbers(torch: Context, name: str, numbers: list[Value], site: Site) -> Value:
    """A tensor that is made of Python's numbers alone."""

    def made(*items: object) -> Value:
        widest = min(items, key=lambda item: as_tensor(item).weak_dtype != "float")
        return _inferred(torch, name, (widest,), site)

    return combine(numbers, made)


def _inferred(torch: Context, name: str, items: tuple[object, ...], site: Site) -> Value:
    given = [as_tensor(item) for item in items]
    if given and given[0].dtype and name != "arange":
        return one(given[0].bare())
    kinds = {tensor.weak_dtype for tensor in given}
    if name == "arange":  # Its bounds are nearly always whole.
        kinds = {"float" if "float" in kinds else "int"}
    dtype = _NUMBERS.get(kinds.pop()) if kinds else _UNSAMPLED.get(name, "")
    if dtype is None:
        return one(PLAIN)
    origin = ExplicitDtype(site, "default", f"torch.{name}")
    if dtype:
        return one(Tensor(dtype, None, origin))
    follows = not torch.vm.is_in_layer and torch.vm.settings["inputs_follow"].literal()
    if follows and any(not cast.site for cast in torch.casts):
        return one(
            PLAIN
        )  # Where the cast of a script's model is assumed, so is that of its inputs.

    def made(default: object) -> Value:
        like = as_tensor(default)
        if like.is_half:
            return one(Tensor(like.dtype, like.policy))
        return one(Tensor("float32", None, origin) if like.dtype else PLAIN)

    return torch.vm.settings["floats"].map(made)


def _positions(torch: Context, name: str, made: Value, args: Args, site: Site) -> Value:
    """A count of 0 stands for one that is not known. With a step, they number frequencies."""
    bounds = [value for value in args.positional[:2] if not value.has(Seq)]
    bounds += filter(None, [args.get(None, "end", "high")])
    spans = [as_tensor(item, site).range for value in bounds for item in value.live]
    count = max((span.high for span in spans if span), default=0)
    written = syntax.argument(site.node, max(min(1, len(args.positional) - 1), 0), "end")
    if not count and written and not any(value.has(Const) for value in bounds[-1:]):
        count = math.inf if is_a_length(written) else 0
    if name == "arange" and (args.get(2, "step") or one(Const(1))).literal() not in (1, -1):
        count = 0
    is_early = torch.is_before_the_cast and any(t.is_half for t in made.of(Tensor))
    if is_early or (not count and name == "randint"):
        return made
    span = Range(0, count, site, "positions")
    taint = hazards.positions(torch.vm, one(Tensor(range=span)), made, site)
    counted = made.map(
        lambda t: one(t if as_tensor(t).is_half else as_tensor(t)._replace(range=span))
    )
    return taints.begun(torch, taint, "arange", [], counted)
