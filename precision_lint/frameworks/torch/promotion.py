"""Follows a float32 tensor from where it is made to where it harms a model that is cast.

    noise = torch.randn(x.shape)      float32, since no dtype is given: the source
    x = x + noise                     the promotion: `x` was half, and is now float32
    self.linear(x)                    raises. So would whatever is given `x` after a `return`

A tensor without axes promotes nothing. One that was cast up is float32 on purpose.
"""

import ast
from collections.abc import Sequence

from precision_lint.frameworks.torch.context import Context
from precision_lint.frameworks.torch.objects import GIVEN, WEIGHT
from precision_lint.interpreter.objects import Seq
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.semantics import Operands
from precision_lint.interpreter.values import Const, Value, one, possible
from precision_lint.tensors import observations
from precision_lint.tensors.dtypes import HALF, ExplicitDtype, How, is_autocast
from precision_lint.tensors.semantics import halves
from precision_lint.tensors.tensor import PLAIN, Origin, Tensor, as_tensor
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site

ADDS_AXES = frozenset({"unsqueeze", "flatten", "view", "reshape", "expand", "repeat"})
_SOURCES: tuple[How, ...] = "default", "argument"
_ONE_AXIS = "torch.linspace", "torch.logspace", "torch.tensor"
"""These make the schedules that a step looks one number up in."""
_CAST = Reason(Why.UNMODELLED, None, "a cast of integers, or of what is not known")


def is_followed(origin: object) -> bool:
    """Whether a float32 result keeps this origin of an operand."""
    hows = (*_SOURCES, "element", "promotion")
    return origin == GIVEN or (type(origin) is ExplicitDtype and origin.how in hows)


def kept(origin: Origin) -> Origin:
    """As much of an operand's origin as can matter to a result. Less leaves fewer possibilities."""
    if type(origin) is ExplicitDtype and origin.how == "cast":
        return _CAST
    return origin if is_followed(origin) else None


def settled(result: Tensor) -> Tensor:
    return result._replace(origin=None) if result.origin == _CAST else result


def leading(operands: Sequence[Tensor]) -> Tensor:
    """Of some float32 operands, the one whose origin the result has."""

    def rank(tensor: Tensor) -> int:
        how = tensor.float32.how if tensor.float32 else None
        if how == "cast" or tensor.origin == _CAST:
            return 4
        if not is_followed(tensor.origin):  # It may have been cast up on purpose.
            return 0
        return 1 if how in (None, "promotion") else 3 if how == "element" else 2

    return min(operands, key=rank)


def is_promoted(tensor: Tensor) -> bool:
    return tensor.float32 is not None and tensor.float32.how == "promotion"


def _relabelled(tensor: Tensor, old: tuple[How, ...], new: How) -> Tensor:
    source = tensor.float32
    is_old = source is not None and source.how in old
    return tensor._replace(origin=source._replace(how=new)) if source and is_old else tensor


def indexed(tensor: Tensor, key: object) -> Tensor:
    """One index may leave no axes. Of what has none, None or a tuple can only add some."""
    source = tensor.float32
    if type(key) is Seq or (key == Const(None) and source and source.how == "element"):
        return with_axes(tensor)
    is_tensor = type(key) is Tensor and key.dtype and not key.scalar
    is_flat = source is not None and source.function in _ONE_AXIS and key != Const(None)
    if is_tensor or not source or (key is None and not is_flat):
        return tensor
    return _relabelled(tensor, _SOURCES, "element")._replace(scalar=is_flat)


def with_axes(tensor: Tensor) -> Tensor:
    return _relabelled(tensor, ("element",), "default")._replace(scalar=False)


def on_purpose(result: Value) -> Value:
    """An angle needs float32, so it was right to promote what went into it."""
    return result.map(
        lambda t: one(t._replace(origin=None) if type(t) is Tensor and is_promoted(t) else t)
    )


def followed(torch: Context, operands: Operands, result: Value, site: Site) -> Value:
    """The result of an operation outside autocast, marked if that is a promotion."""
    vm = torch.vm
    sources = [
        (place, tensor, condition)
        for place, value in operands
        for tensor, condition in value.cases(Tensor)
        if tensor.float32 and tensor.float32.how in _SOURCES and not tensor.scalar
        if not any(other.is_half for other in value.of(Tensor))
    ]
    for place, full, condition in sources:
        for other, value in operands:
            for half, when in halves(vm, value, *HALF):
                is_activation = half.origin != WEIGHT and not half.scalar
                if is_activation and not is_autocast(half.policy) and possible(condition, when):
                    assert full.float32 and half.dtype and half.policy
                    dtype_expr = torch.dtype_expr_at(half.dtype, site, other)
                    fits = not full.range or not (full.range.extreme or full.counts_to)
                    about = full.float32.site, half.dtype, dtype_expr, half.policy, fits
                    vm.observe(observations.Promotion(site, place, *about))
                    return with_origin(result, ExplicitDtype(site, "promotion", ""))
    if any(tensor.is_half for _, value in operands for tensor in value.of(Tensor)):
        return result.map(lambda item: one(PLAIN if _is_an_element(item) else item))
    return result


def _is_an_element(item: object) -> bool:
    source = as_tensor(item).float32
    return source is not None and source.how == "element"


def after_cast(torch: Context, operand: Value, result: Value, site: Site) -> Value:
    """In `x = x.float(); f(x).type_as(x)`, the cast back comes too late to find the old dtype."""
    name, *rest = syntax.dotted(syntax.argument(site.node, 0, "dtype")) or [""]
    is_idle = all(as_tensor(item).dtype == "float32" for item in (*operand.live, *result.live))
    if not (name and rest in ([], ["dtype"]) and is_idle and site.receiver and torch.casts):
        return result
    variable = variables.lookup(site, name)
    assigned = (target.at(target.statement) for target in variable.targets)
    source = next((each for each in assigned if _casts_up(each.node, name)), None)
    if not (source and variable.is_parameter and name in syntax.identifiers(site.receiver.node)):
        return result
    for policy in torch.casts:
        torch.vm.observe(observations.IdleCast(site, source, policy))
    return with_origin(result, ExplicitDtype(site, "promotion", ""))


def _casts_up(statement: ast.AST, name: str) -> bool:
    match statement:
        case ast.Assign(value=ast.Call(func=ast.Attribute(value=ast.Name(id=cast))) as call):
            return cast == name and not syntax.words(call).isdisjoint(("float", "float32"))
    return False


def with_origin(value: Value, origin: Origin, only: Origin = None) -> Value:
    """Give its float32 tensors an origin, or just those that have the origin `only`."""

    def mark(item: object) -> Value:
        if type(item) is Tensor and item.dtype == "float32" and only in (None, item.origin):
            return one(item._replace(origin=origin))
        return one(item)

    return value.map(mark) if any(t.dtype == "float32" for t in value.of(Tensor)) else value
