"""Control flow inside a graph, and whatever else holds a tensor to a declared dtype."""

import ast
from typing import NamedTuple

from precision_lint.frameworks.keras import creation
from precision_lint.frameworks.keras.context import FUNCTIONS, Context
from precision_lint.frameworks.keras.objects import Spec, TensorArray
from precision_lint.interpreter import containers, relevance, stdlib
from precision_lint.interpreter.objects import (
    Api,
    Args,
    Bound,
    Function,
    Mapping,
    Method,
    Partial,
    Seq,
)
from precision_lint.interpreter.values import ABSENT, NONE, Value, const, either, one, unknown
from precision_lint.tensors import agreement
from precision_lint.tensors.dtypes import ExplicitDtype
from precision_lint.tensors.tensor import Tensor, as_tensor
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_Leaves = list[tuple[Site | None, Value]]


class Contract(NamedTuple):
    """An `input_signature`. A method's `self` comes before what it describes."""

    tensors: tuple[Tensor, ...]
    skipped: int


def _returned(function: Value) -> Site | None:
    """The one expression that a function returns."""
    item = function.only(object)
    item = item.function if isinstance(item, Bound) else item
    if not isinstance(item, Function):
        return None
    site, node = item.site, item.node
    if isinstance(node, ast.Lambda):
        return site.at(node.body)
    returns = [
        n.value for n in ast.walk(node) if isinstance(n, ast.Return) and site.at(n).scope is node
    ]
    return site.at(returns[0]) if len(returns) == 1 and returns[0] else None


def _leaves(place: Site | None, value: Value) -> _Leaves:
    listed = value.only(Seq)
    elements = listed.exactly() if listed else None
    if not elements:
        return [(place, value)]
    nodes = syntax.elements(place and place.node)
    places = (
        [place.at(n) for n in nodes]
        if place and len(nodes) == len(elements)
        else [None] * len(elements)
    )
    return [leaf for pair in zip(places, elements, strict=True) for leaf in _leaves(*pair)]


def _expect(keras: Context, consumer: str, got: _Leaves, due: _Leaves, site: Site) -> None:
    for leaf, (_, wanted) in zip(got, due, strict=True) if len(got) == len(due) else ():
        agreement.expect(keras, consumer, [leaf], wanted, site)


def _as_tensors(keras: Context, value: Value, site: Site, function: str) -> Value:
    listed = value.only(Seq)
    if listed is not None and (elements := listed.exactly()):
        parts = [_as_tensors(keras, element, site, function) for element in elements]
        return keras.vm.sequence(parts, listed.kind)
    return value.map(
        lambda i: creation.converted(i, site, function) if as_tensor(i).weak_dtype else one(i)
    )


def _declared(keras: Context, value: Value, site: Site, function: str) -> Value:
    """Tensors as a structure of dtypes or specifications describes them."""
    listed = value.only(Seq)
    if listed is not None:
        parts = [_declared(keras, part, site, function) for part in listed.exactly() or ()]
        return keras.vm.sequence(parts, listed.kind) if parts else unknown()
    origin = ExplicitDtype(site, "argument", function)
    return value.map(
        lambda i: one(i.tensor) if isinstance(i, Spec) else creation.typed(keras, i, origin)
    )


def _is_code(value: Value | None) -> bool:
    return value is not None and value.has(Function, Bound, Partial, Method, Api)


def _cond(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    arms = [args.get(1, "true_fn"), args.get(2, "false_fn")]
    if not all(map(_is_code, arms)):
        return None
    results = [keras.read(keras.vm.call(arm or NONE, Args(), site)) for arm in arms]
    first, second = (
        _leaves(_returned(arm or NONE), r) for arm, r in zip(arms, results, strict=True)
    )
    for pair in zip(first, second, strict=True) if len(first) == len(second) else ():
        half, other = sorted(pair, key=lambda leaf: not any(t.is_half for t in leaf[1].of(Tensor)))
        agreement.expect(keras, api.name, [other], half[1], site)
    known = [r for r in results if all(as_tensor(item).dtype for item in r.items)]
    return known[0] if len(known) == 1 else either(results)


def _while_loop(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    body, given = args.get(1, "body"), args.get(2, "loop_vars")
    state = _as_tensors(keras, given or unknown(), site, api.name)
    elements = containers.exact_elements(keras.vm, state)
    if body is None or not _is_code(body) or not elements:
        return None
    keras.vm.call(args.first("cond"), Args(elements), site)
    after = keras.vm.call(body, Args(elements), site)
    _expect(keras, api.name, _leaves(_returned(body), after), _leaves(None, state), site)
    return state


def _map(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    function, elements = args.first("fn", "f", "function"), args.get(1, "elems", "xs", "elements")
    if elements is None or not _is_code(function):
        return None
    result = keras.vm.call(function, Args([elements]), site)
    if api.name != "tf.map_fn" or args.more:
        return result
    declared = args.get(2, "dtype", "fn_output_signature")
    due = (
        _declared(keras, declared, site, api.name)
        if declared and declared.literal() is not None
        else elements
    )
    _expect(keras, api.name, _leaves(_returned(function), result), _leaves(None, due), site)
    return due if due is not elements and all(as_tensor(i).dtype for i in due.items) else result


def _map_structure(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    vm = keras.vm
    if len(args.positional) != 2:
        return None
    function, structure = args.positional

    def apply(item: object) -> Value:
        if type(item) is Tensor and (item.dtype or item.weak_dtype):
            return vm.call(function, Args([one(item)]), site)
        if type(item) is not Mapping or item.registry or Mapping.REST in item.cells:
            return stdlib.mapped(vm, Args([function, one(item)]), site) or unknown()
        made = Mapping(vm.state.cells(optional=True))
        for key, entry in item.cells.items():
            made.cells[key] = (
                unknown()
                if entry.has(Mapping)
                else vm.each(entry, lambda i: one(i) if i is ABSENT else apply(i))
            )
        return one(made)

    return vm.each(structure, apply)


def _flatten(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    leaves = [value for _, value in _leaves(None, args.first("structure"))]
    flat = all(as_tensor(item).dtype for leaf in leaves for item in leaf.items)
    return keras.vm.sequence(leaves) if flat else None


def _scan(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    function, elements = args.first("fn"), args.get(1, "elems") or unknown()
    given = args.get(2, "initializer")
    state = (
        _as_tensors(keras, given, site, api.name)
        if given and given.literal() is not None
        else elements
    )
    after = keras.vm.call(function, Args([state, elements]), site)
    _expect(keras, api.name, _leaves(_returned(function), after), _leaves(None, state), site)
    return state


_CALLS = {
    **dict.fromkeys(
        ("tf.nest.map_structure", "keras.tree.map_structure", "tree.map_structure"), _map_structure
    ),
    **dict.fromkeys(("tf.nest.flatten", "keras.tree.flatten", "tree.flatten"), _flatten),
    **dict.fromkeys(("tf.scan", "tf.foldl", "tf.foldr"), _scan),
    **dict.fromkeys(("tf.cond", "keras.ops.cond"), _cond),
    **dict.fromkeys(("tf.while_loop", "keras.ops.while_loop"), _while_loop),
    **dict.fromkeys(
        ("tf.map_fn", "tf.vectorized_map", "keras.ops.map", "keras.ops.vectorized_map"), _map
    ),
}


@FUNCTIONS.named("tf.TensorArray")
def _tensor_array(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    made = TensorArray(keras.vm.state.cells())
    made.cells["element"] = _declared(keras, args.first("dtype"), site, api.name)
    return one(made)


@FUNCTIONS.named("tf.TensorSpec", "tf.RaggedTensorSpec")
def _spec(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    dtype = args.get(1, "dtype") or (unknown() if args.more else const("float32"))
    return _declared(keras, dtype, site, api.name).map(lambda item: one(Spec(as_tensor(item))))


def method(keras: Context, method: Method, args: Args, site: Site) -> Value | None:
    array, name = method
    if not isinstance(array, TensorArray):
        return None
    if name in ("write", "scatter", "unstack"):
        position = int(name != "unstack")
        node, value = syntax.argument(site.node, position, "value"), args.get(position, "value")
        operand = [(site.at(node) if node else None, keras.read(value or unknown()))]
        agreement.expect(keras, f"TensorArray.{name}", operand, array.cells["element"], site)
        return one(array)
    return array.cells["element"] if name in ("read", "stack", "concat", "gather") else None


def sign(function: Function, signature: Value, is_method: bool) -> None:
    listed = signature.only(Seq)
    specs = [part.only(Spec) for part in (listed.exactly() or ())] if listed else []
    if specs and function.home is None:
        function.contract = Contract(tuple(s.tensor if s else Tensor() for s in specs), is_method)


def check(keras: Context, contract: Contract, args: Args, site: Site) -> None:
    given = args.positional[contract.skipped :]
    for position, (value, due) in enumerate(zip(given, contract.tensors, strict=False)):
        node = syntax.argument(site.node, position)
        agreement.expect(
            keras, "input_signature", [(site.at(node) if node else None, value)], one(due), site
        )


@FUNCTIONS.named(*_CALLS)
def _higher_order(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    handler = _CALLS[api.name]
    telling = keras.inside or keras.vm.watched or handler in (_map_structure, _flatten)
    worth = telling or any(relevance.matters(keras.vm, i) for v in args.values() for i in v.items)
    return handler(keras, api, args, site) if worth else None
