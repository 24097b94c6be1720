"""Weights and variables: the dtype that they are made in, and what is assigned to them."""

import ast
import math

from precision_lint.frameworks.keras import creation, events, signatures
from precision_lint.frameworks.keras.context import FUNCTIONS, Context
from precision_lint.frameworks.keras.objects import Layer, Policy
from precision_lint.interpreter.objects import Api, Args, Method, Seq
from precision_lint.interpreter.values import NONE, Const, Value, const, one
from precision_lint.tensors import agreement
from precision_lint.tensors.dtypes import FLOATS, INTEGERS, ExplicitDtype
from precision_lint.tensors.ranges import Range
from precision_lint.tensors.tensor import PLAIN, Tensor, Variable, as_tensor
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site


def _stored(tensors: Value, site: Site, function: str) -> Tensor:
    """A variable has one dtype, so it is known only if every path gives the same."""
    found = {Tensor(t.dtype, t.policy) for t in map(as_tensor, tensors.live)}
    tensor = found.pop() if len(found) == 1 else PLAIN
    if len({each.dtype for each in (tensor, *found)}) > 1 or tensor.dtype is None:
        return PLAIN
    return (
        tensor
        if tensor.is_half
        else Tensor(tensor.dtype, None, ExplicitDtype(site, "variable", function))
    )


def _asked(keras: Context, dtype: Value, default: Value, site: Site, function: str) -> Tensor:
    chosen = dtype.map(lambda i: default if i == Const(None) else creation.typed(keras, i, None))
    return _stored(
        chosen.map(lambda i: one(i if as_tensor(i).is_half else Tensor(as_tensor(i).dtype))),
        site,
        function,
    )


def _own_dtype(policy: object) -> Value:
    if not isinstance(policy, Policy):
        return one(PLAIN)
    return one(Tensor("float32" if policy.is_mixed else policy.compute_dtype, policy.anonymous))


def weight(keras: Context, layer: Layer, args: Args, site: Site) -> Value:
    """`add_weight`."""
    if "experimental_autocast" in args.keywords:
        keras.vm.observe(events.ExperimentalAutocast(site))
    keras3 = site.module.target == "keras3"
    dtype = args.get(2, "dtype") or NONE
    tensor = _asked(keras, dtype, layer.policy.map(_own_dtype), site, "add_weight")
    shape = (args.get(None, "shape") or NONE).only(Seq)
    if tensor.dtype in INTEGERS and shape is not None and shape.exactly() == ():
        tensor = tensor._replace(range=Range(0, math.inf, site, "positions"))
    asked = (args.get(None, "autocast", "experimental_autocast") or const(True)).literal()
    mixed = keras3 or any(policy.is_mixed for policy in layer.policy.of(Policy))
    if asked is ... or (args.more and not args.keywords.keys() >= {"dtype"}):
        tensor = PLAIN
    autocast = asked is True and mixed and tensor.dtype in FLOATS
    return one(Variable(keras.vm.state.cells(), tensor, autocast, keras3))


@FUNCTIONS.named(
    "tf.Variable", "keras.Variable", "keras.backend.Variable", "keras.backend.variable"
)
def _variable(keras: Context, api: Api, args: Args, site: Site) -> Value:
    native = api.name.startswith("keras.") and api.name.endswith("Variable")
    initial = args.first("initial_value", "initializer", "value")
    usual = initial.map(lambda item: creation.converted(item, site, api.name))
    usual = one(Tensor("float32")) if api.name.endswith("variable") else usual
    tensor = _asked(keras, args.get(None, "dtype") or NONE, usual, site, api.name)
    if args.more or len(args.positional) > 1:
        tensor = PLAIN
    if initial.literal() in (0, 1) and not isinstance(initial.literal(), float):
        tensor = tensor._replace(range=Range(0, math.inf, site, "positions"))
    autocast = native and (args.get(None, "autocast") or const(True)).literal() is True
    return one(
        Variable(keras.vm.state.cells(), tensor, autocast and tensor.dtype in FLOATS, native)
    )


def method(keras: Context, method: Method, args: Args, site: Site) -> None:
    variable, name = method
    if isinstance(variable, Variable) and name.startswith("assign") and not variable.promotes:
        names = "value", "delta"
        given = signatures.members(site, syntax.argument(site.node, 0, *names), args.first(*names))
        function = getattr(site.node, "func", None)
        owner = syntax.dotted(function.value) if isinstance(function, ast.Attribute) else ()
        dtype_expr = ".".join((*owner, "dtype")) if owner else ""
        operands = [(place, keras.read(value)) for place, value in given]
        agreement.expect(keras, name, operands, one(variable.tensor), site, dtype_expr)
