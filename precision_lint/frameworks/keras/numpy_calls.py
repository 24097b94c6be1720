"""NumPy, as far as its arrays become tensors, and the libraries that take no half arrays."""

from precision_lint.frameworks.keras import creation, meanings, signatures, vocabulary
from precision_lint.frameworks.keras.context import Context
from precision_lint.frameworks.keras.objects import Shape
from precision_lint.interpreter.constants import combine
from precision_lint.interpreter.objects import Api, Args, Instance, Method
from precision_lint.interpreter.values import Const, Unknown, Value, const, one, unknown
from precision_lint.tensors import arrays, observations, operations
from precision_lint.tensors.dtypes import FLOAT16_MAX, FLOAT32_MAX, FLOATS, HALF, ExplicitDtype
from precision_lint.tensors.tensor import DType, Tensor, as_tensor, carried
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_OF_SCALARS = frozenset(f"builtins.{name}" for name in ("float", "int", "abs", "max", "min"))
_DRAWS = frozenset(
    {"random", "rand", "randn", "normal", "uniform", "standard_normal", "random_sample"}
)
_SAME_ARRAY = frozenset({"reshape", "transpose", "copy", "flatten", "ravel", "squeeze", "repeat"})
_ANY_ARRAY = one(Tensor(weak_dtype="array"))


class Generator(Instance):
    """One of NumPy's random generators."""


def _array(dtype: object) -> Value:
    plain = {"builtins.float": "float64", "builtins.int": "int64", "builtins.bool": "bool"}
    name = plain.get(getattr(dtype, "name", "")) or vocabulary.dtype_name(dtype)
    return one(
        Tensor(
            policy=dtype.policy if isinstance(dtype, DType) else None, weak_dtype=name or "array"
        )
    )


def as_array(item: object) -> Tensor:
    tensor = as_tensor(item)
    return Tensor(policy=tensor.policy, weak_dtype=tensor.weak_dtype or tensor.dtype or "array")


def call(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    home, _, last = api.name.rpartition(".")
    if api.name in _OF_SCALARS:
        first = args.first()
        return carried([first]) or (first if last == "abs" and first.has(Tensor) else None)
    if api.name == "builtins.sum" and (operands := signatures.members(site, None, args.first())):
        return operands[0][1] if len(args.values()) == 1 and operands[0][1].has(Tensor) else None
    if api.name.startswith(meanings.NO_HALF_ARRAYS) and api.name not in meanings.HALF_ARRAYS_PASS:
        _note_refusal(keras, api, args, site)
    if api.name in ("numpy.finfo", "ml_dtypes.finfo"):
        return args.first().map(lambda dtype: _limits(keras, dtype))
    if last in ("default_rng", "RandomState") and home == "numpy.random":
        return one(Generator(keras.vm.state.cells()))
    if home == "numpy.random":
        return _drawn(last, args)
    return (
        _function(api, last, args, site) if home == "numpy" and not carried(args.values()) else None
    )


def _limits(keras: Context, dtype: object) -> Value:
    if isinstance(dtype, DType):
        return one(dtype)
    largest = {"float32": FLOAT32_MAX, "float16": FLOAT16_MAX}.get(
        vocabulary.dtype_name(dtype) or ""
    )
    if largest is None:
        return unknown()
    limits = Instance(keras.vm.state.cells())
    limits.cells.update({"max": const(largest), "min": const(-largest)})
    return one(limits)


def _drawn(name: str, args: Args) -> Value | None:
    return (args.get(None, "dtype") or const("float64")).map(_array) if name in _DRAWS else None


def _function(api: Api, name: str, args: Args, site: Site) -> Value | None:
    """Keras's operations copy NumPy's, with float64 and int64 where they have 32 bits."""
    if vocabulary.dtype_name(api):
        return _array(api) if args.first().only(Const) is None else args.first()
    signature = signatures.of(f"keras.ops.numpy.{'array' if name == 'asarray' else name}", "keras3")
    if signature is None or signature.result not in ("same", "float32"):
        return None
    span = creation.counted(args, site) if name == "arange" else None
    operands = signature.operands(
        args, site, (*signature.lead, *signature.agree, *signature.promote)
    )

    def computed(*items: object) -> Value:
        every = [as_array(item) for item in items]
        inexact = signature.integers in FLOATS or name == "linspace" or not every
        weak_dtype = arrays.computed(
            "divide" if inexact else name, {each.weak_dtype for each in every}
        )
        policy = next((each.policy for each in every if each.weak_dtype == weak_dtype), None)
        return one(
            Tensor(
                policy=policy,
                weak_dtype={"int": "int64", "float": "float64"}.get(weak_dtype, weak_dtype),
            )
        )

    if dtype := signature.given(args, "dtype"):
        result = dtype.map(_array)
    else:
        result = (
            _ANY_ARRAY if args.more else combine([value for _, value in operands[:4]], computed)
        )
    return result.map(lambda item: one(as_tensor(item)._replace(range=span))) if span else result


def _note_refusal(keras: Context, api: Api, args: Args, site: Site) -> None:
    for position, value in enumerate(args.positional):
        node = syntax.argument(site.node, position)
        for array in map(as_array, value.given(keras.vm.state.path).live):
            if array.policy and array.weak_dtype in HALF:
                places = (site.at(node),) if node else ()
                about = api.name, array.weak_dtype, array.policy, False, places
                keras.vm.observe(observations.Refused(site, *about))


def method(keras: Context, method: Method, args: Args, site: Site) -> Value | None:
    receiver, name = method
    if isinstance(receiver, Generator):
        return _drawn(name, args)
    tensor = receiver if type(receiver) is Tensor else None
    if name == "astype" and (tensor or type(receiver) is Unknown):
        if tensor and tensor.dtype:
            origin = ExplicitDtype(site, "cast", "astype")
            wanted = args.first("dtype").map(lambda item: creation.typed(keras, item, origin))
            return operations.converting(keras, [(None, one(tensor))], wanted, site, "astype")
        span = tensor and tensor.range
        made = args.first("dtype").map(_array).map(lambda a: one(as_tensor(a)._replace(range=span)))
        return carried([one(receiver)]) or made
    if tensor is None:
        return None
    if name == "numpy":
        return one(
            as_array(tensor)._replace(
                scaling=tensor.scaling and tensor.scaling._replace(touched=True)
            )
        )
    if name == "get_shape":
        return one(Shape())
    return one(tensor) if name in _SAME_ARRAY or name in ("read_value", "value") else None
