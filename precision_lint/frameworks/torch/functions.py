"""Applies PyTorch's functions, the methods of a tensor and its operators, by their signatures."""

import ast
from collections.abc import Callable, Sequence
from functools import partial

from precision_lint.frameworks.torch import (
    conversions,
    dtype_errors,
    introspection,
    numerics,
    promotion,
    results,
    signatures,
)
from precision_lint.frameworks.torch.context import Context
from precision_lint.frameworks.torch.objects import WEIGHT
from precision_lint.frameworks.torch.signatures import Signature
from precision_lint.interpreter.objects import Args, Seq
from precision_lint.interpreter.semantics import Operands
from precision_lint.interpreter.values import NONE, Const, Unknown, Value, one, unknown
from precision_lint.tensors import hazards, observations, operations, taints
from precision_lint.tensors.dtypes import FLOATS, INTEGERS, is_extreme
from precision_lint.tensors.operations import Operation
from precision_lint.tensors.ranges import SHARES
from precision_lint.tensors.semantics import halves
from precision_lint.tensors.tensor import Tensor, as_tensor
from precision_lint.training.events import Region
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

OPERATORS = {
    **{name: name for name in ("add", "subtract", "multiply", "divide", "matmul", "pow")},
    "floordiv": "floor_divide",
    "mod": "remainder",
    "bitwise": "bitwise_and",
    "compare": "lt",
    "equal": "eq",
}
_MEANINGS = {"sub": "subtract", "mul": "multiply", "div": "divide", "cat": "concat"}
_MEANINGS |= {"clamp": "clip", "clamp_min": "maximum", "clamp_max": "minimum"}
_MEANINGS |= dict.fromkeys(("masked_fill", "index_fill", "fill"), "where")
_MEANINGS |= dict.fromkeys(("mm", "bmm", "einsum", "outer", "linear"), "matmul")
"""The names under which `tensors` knows what an operation computes."""
_CONVERT_NUMBERS = frozenset({"add", "subtract", "multiply", "where", "clip", "maximum", "minimum"})
_UNCHANGED = frozenset(
    {"cuda", "cpu", "detach", "requires_grad_", "pin_memory", "copy_", "zero_", "share_memory_"}
    | {"normal_", "uniform_", "bernoulli_", "view_as", "expand_as", "reshape_as"}
)
_NOTHING = Const(None)
_NOT_OPERANDS = ("dim", "out", "dtype", "p", "attn_mask", "mask", "eps")


def call(torch: Context, name: str, args: Args, site: Site) -> Value | None:
    """The name is written without `torch.`."""
    if (made := conversions.created(torch, name, args, site)) is not None:
        return made
    places = site.arguments
    return _by_name(torch, name, args, places, site)


def method(torch: Context, receiver: object, name: str, args: Args, site: Site) -> Value | None:
    """The receiver is a tensor, or something unknown that may be one."""
    holder = getattr(getattr(site.node, "func", None), "value", None)
    operand = holder and site.at(holder), one(receiver)
    if name in conversions.CASTS or name in ("to", "type_as") or (name == "type" and args.values()):
        return conversions.cast(torch, [operand], name, args, site)
    if name in _UNCHANGED:
        return one(receiver)
    if name == "numpy":
        conversions.to_numpy(torch, [operand], "Tensor.numpy", site)
        return unknown()
    if (answer := introspection.method(receiver, name, args)) is not None:
        return answer
    given = args.after(one(receiver))
    if name.startswith("new_"):
        return conversions.created(torch, name, given, site)
    if name == "where" and len(given.positional) == 3:
        return None
    places = [operand[0], *site.arguments]
    result = _by_name(torch, name.removesuffix("_"), given, places, site)
    if result and type(receiver) is Unknown and not any(t.dtype for t in result.of(Tensor)):
        return None
    return result


def _by_name(
    torch: Context, name: str, args: Args, places: Sequence[Site | None], site: Site
) -> Value | None:
    if name in ("max", "min") and (args.get(1, "other") or NONE).has(Tensor):
        name += "imum"
    elif name in ("max", "min", "median") and len(args.values()) == 1:
        name = "amax"
    elif name == "where" and len(args.values()) == 1:
        return torch.vm.sequence([one(Tensor("int64"))], tuple, exact=False)
    signature = signatures.of(name) or signatures.of(f"nn.functional.{name}")
    if signature is None or (name in ("nonzero", "unique") and args.keywords):
        return None
    last = name.rpartition(".")[2]
    if name == "einsum" and _sums_nothing(args.first().literal()):
        signature = signature._replace(plain=dict.fromkeys(signature.plain) | {"ff": "float32"})
    if _has_a_fast_length(name, args):
        signature = signature._replace(no_cpu=["bfloat16"])
    meaning = _MEANINGS.get(last, last)
    if len(places) != len(args.positional) or args.more:
        places = [*places[:1], *[None] * len(args.positional)]
    written = {k.arg: site.at(k.value) for k in site.keywords}
    given: list[tuple[int | str, Site | None, Value]] = [
        (position, places[position], value) for position, value in enumerate(args.positional)
    ]
    given += [(0, None, value) for value in args.unpacked if name == "meshgrid"]
    given += [(k, written.get(k), v) for k, v in args.keywords.items() if k not in _NOT_OPERANDS]
    operands = [
        each for key, at, value in given for each in _operands(signature, meaning, key, at, value)
    ]
    if not operands:
        fixed = signature.plain["ff"]
        return one(Tensor(fixed)) if fixed in ("int64", "bool") and not signature.operands else None
    if last == "where" and all(as_tensor(i).weak_dtype for _, v in operands for i in v.items):
        return conversions.of_numbers(torch, name, [value for _, value in operands], site)
    if (out := args.get(None, "out")) and out.has(Tensor):  # Autocast leaves such a call alone.
        return out.map(lambda item: one(as_tensor(item).bare()))
    if last.endswith("loss") or "entropy" in last:
        torch.note_forward(site, is_loss=True)
    named = [v for v in args.positional[1:] if all(map(introspection.dtype_name, v.items))]
    if (
        dtype := args.get(None, "dtype") or next(iter(named), None)
    ) and dtype.literal() is not None:
        return dtype.map(lambda item: one(conversions.typed(item, site, f"torch.{name}")))
    result = apply(torch, signature, meaning, operands, site)
    numerics.note_call(torch, last, args, result, site)
    if last in ("sin", "cos"):
        return promotion.on_purpose(result)
    if last in promotion.ADDS_AXES:
        return result.map(lambda item: one(promotion.with_axes(as_tensor(item))))
    if not signature.reduces or len(args.values()) > 1:
        return result
    for tensor, _ in halves(torch.vm, result, "float16") if last in ("sum", "norm") else ():
        if tensor.policy and all(t.range != SHARES for t in operands[0][1].of(Tensor)):
            torch.vm.observe(observations.WideReduction(site, last, False, tensor.policy))
    return result.map(lambda item: one(as_tensor(item)._replace(scalar=True)))


def _sums_nothing(equation: object) -> bool:
    """Such an `einsum` only multiplies, and so takes any two dtypes."""
    given, arrow, kept = str(equation).partition("->")
    return bool(arrow) and {letter for letter in given if letter.isalpha()} <= set(kept)


def _has_a_fast_length(name: str, args: Args) -> bool:
    """Whether a Fourier transform is told a length that is a power of two."""
    is_told = name in ("stft", "fft.fft", "fft.rfft") and args.get(1, "n_fft", "n")
    length = is_told and is_told.literal()
    return isinstance(length, int) and length.bit_count() == 1


def _operands(
    signature: Signature, meaning: str, key: int | str, place: Site | None, value: Value
) -> Operands:
    """What an argument adds to the operands. A list adds its elements."""
    expected = key in signature.operands or key == "input" or (signature.name == "einsum" and key)
    if expected and value.has(Seq):
        if (listed := value.only(Seq)) is None:
            return [(None, value.map(lambda i: i.element() if type(i) is Seq else one(i)))]
        nodes = syntax.elements(place and place.node)
        parts = listed.contents()
        known = place and len(nodes) == len(parts)
        return [(place.at(nodes[i]) if known and place else None, p) for i, p in enumerate(parts)]
    if value.has(Const):
        value = Value(tuple([option for option in value.options if option[0] != _NOTHING]))
    if not value.options:
        return []
    numbers = all(as_tensor(item).weak_dtype and type(item) is not Seq for item in value.items)
    if numbers:
        is_index = signature.name == "index_fill" and key == 1
        converted = meaning in (*_CONVERT_NUMBERS, "pow", "divide") and not is_index
        return [(place, value)] if converted else []
    return [(place, value)] if expected or any(t.dtype in FLOATS for t in value.of(Tensor)) else []


def operator(torch: Context, name: str, operands: Operands, site: Site) -> Value | None:
    signature = signatures.of(OPERATORS.get(name, ""))
    has_integers = any(t.dtype in INTEGERS for _, value in operands for t in value.of(Tensor))
    if torch.inside and name != "matmul" and not has_integers:
        operands = [(at, _as_setting(value) if _is_own(at) else value) for at, value in operands]
    return None if signature is None else apply(torch, signature, name, operands, site)


def _is_own(place: Site | None) -> bool:
    return place is not None and syntax.dotted(place.node)[:1] == ("self",)


def _as_setting(value: Value) -> Value:
    """A module's parameters and buffers are known to be tensors, so the rest are numbers."""
    return value.map(
        lambda item: one(Tensor(weak_dtype="float") if type(item) is Unknown else item)
    )


def apply(
    torch: Context, signature: Signature, meaning: str, operands: Operands, site: Site
) -> Value:
    in_place = isinstance(site.node, ast.AugAssign) or (
        getattr(getattr(site.node, "func", None), "attr", "").endswith("_")
    )
    numerics.note_operation(torch, meaning, operands, site)
    floor = torch.vm.workspace.targets.torch
    if floor and floor.release <= signatures.NOT_AUTOCAST_UP_TO.get(signature.name, ()):
        signature = signature._replace(cuda={})
    if in_place and all(type(i) is Tensor and not i.weak_dtype for i in operands[0][1].items):
        return _under(torch, signature, meaning, operands, site, None, in_place=True)
    if not signature.cpu and not signature.cuda:
        return _under(torch, signature, meaning, operands, site, None)
    if "half" in str(signature.cuda.get("ff")):
        torch.note_work(site)
    return torch.vm.each(torch.autocast, partial(_under, torch, signature, meaning, operands, site))


def _under(
    torch: Context,
    signature: Signature,
    meaning: str,
    operands: Operands,
    site: Site,
    setting: object,
    *,
    in_place: bool = False,
) -> Value:
    """Autocast leaves alone what is done in place."""
    vm, region = torch.vm, setting if isinstance(setting, Region) else None
    operands = [(place, value.given(vm.state.path)) for place, value in operands]
    dtype_errors.note(torch, signature, setting, operands, site)
    # A small number does no harm as a factor, which is not converted first, or beside a weight.
    if meaning == "multiply" or (meaning == "add" and any(map(_is_weight, operands))):
        operands = _with_numbers(operands, _unless_small)
    elif meaning not in (*_CONVERT_NUMBERS, "pow") or _may_be_wider(operands):
        operands = _with_numbers(operands, _without_range)
    return _part(torch, signature, meaning, operands, site, region, in_place, ())


def _part(
    torch: Context,
    signature: Signature,
    meaning: str,
    operands: Operands,
    site: Site,
    region: Region | None,
    in_place: bool,
    path: results.Path,
) -> Value:
    """The result or, if that is a tuple, the part of it that the path leads to."""
    vm, shape = torch.vm, results.part(signature.plain["ff"], path)
    if isinstance(shape, list):
        alike = len(shape) > 1 and all(each == shape[0] for each in shape)
        inner = partial(_part, torch, signature, meaning, operands, site, region, in_place)
        parts = [inner((*path, index)) for index in range(1 if alike else len(shape))]
        return vm.sequence(parts, tuple, exact=not alike)
    decides = partial(results.decide, signature.name, region, path, site if vm.watched else None)
    keeps = signature.keeps and shape == "float32" and meaning != "where" and len(operands) == 1
    op = Operation(meaning, signature.name, keeps=keeps, decides=_first if in_place else decides)
    if len(operands) == 1:
        return _plain(operations.mapping(torch, op, operands, site))
    result = _plain(operations.combining(torch, op, operands, site))
    if region is None and not in_place and signature.plain.get("hf") == "float32":
        result = promotion.followed(torch, operands, result, site)
    for _, value in operands if meaning in ("matmul", "multiply") else ():
        if taint := hazards.positions(vm, value, result, site):
            return taints.begun(torch, taint, meaning, operands, result)
    return result


def _first(operands: Sequence[Tensor]) -> Tensor:
    return operands[0].bare()._replace(scalar=operands[0].scalar)


def _is_weight(operand: tuple[Site | None, Value]) -> bool:
    """Whether it is one of the module's weights, or is computed from those alone."""
    place, value = operand
    if place is None or not all(as_tensor(item).origin == WEIGHT for item in value.items):
        return False
    if not isinstance(place.node, ast.Name):
        return _is_own(place)
    target = (place.node.id,)
    assignments = (node for node in syntax.walk(place.scope) if type(node) is ast.Assign)
    sources = [node.value for node in assignments if syntax.dotted(node.targets[0]) == target]
    names = {n.id for source in sources for n in syntax.walk(source) if type(n) is ast.Name}
    return "self" in names and names <= {"self", "torch", *target}


def _may_be_wider(operands: Operands) -> bool:
    """Whether a third operand may make the result float32, in which any number fits."""
    tensors = [v for _, v in operands if not all(as_tensor(item).weak_dtype for item in v.items)]
    return len(tensors) > 1 and not all(any(t.is_half for t in v.of(Tensor)) for v in tensors)


def _with_numbers(operands: Operands, change: Callable[[object], Value]) -> Operands:
    return [(at, value.map(change) if value.has(Const) else value) for at, value in operands]


def _without_range(item: object) -> Value:
    extreme = type(item) is Const and is_extreme(item.value)
    return one(Tensor(weak_dtype=as_tensor(item).weak_dtype) if extreme else item)


def _unless_small(item: object) -> Value:
    small = type(item) is Const and isinstance(item.value, float) and abs(item.value) < 1
    return _without_range(item) if small else one(item)


def _plain(result: Value) -> Value:
    """A range says nothing of a tensor that may be float32, or of a mask of booleans."""

    def plain(item: object) -> Value:
        tensor = as_tensor(item)
        if tensor.dtype == "bool":
            return one(tensor.bare()._replace(scalar=tensor.scalar))
        return one(tensor._replace(range=None) if tensor.range and not tensor.dtype else tensor)

    for item, _ in result.options:
        if type(item) is not Tensor or item.dtype == "bool" or (item.range and not item.dtype):
            return result.map(plain)
    return result
