"""The dtypes of a model's data: its inputs, datasets, and the batches that `fit` makes."""

import math

from precision_lint.frameworks.keras import creation
from precision_lint.frameworks.keras.context import FUNCTIONS, Context
from precision_lint.frameworks.keras.objects import Dataset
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
from precision_lint.interpreter.values import NONE, Const, Value, one, unknown
from precision_lint.tensors import arrays
from precision_lint.tensors.dtypes import HALF, ExplicitDtype
from precision_lint.tensors.ranges import Range
from precision_lint.tensors.tensor import PLAIN, Tensor, as_tensor
from precision_lint.workspace.modules import Site

_SAME_ELEMENTS = frozenset(
    {"batch", "shuffle", "repeat", "prefetch", "cache", "take", "skip", "filter", "unbatch"}
    | {"padded_batch", "shard", "with_options"}
)


def model_input(keras: Context, args: Args, site: Site) -> Value:
    """Without a dtype it is float32, whatever it is fed."""
    origin = ExplicitDtype(site, "data", "keras.Input")
    dtype = args.get(2 if site.module.target == "keras3" else 3, "dtype") or NONE

    def made(item: object) -> Value:
        if item != Const(None):
            return creation.typed(keras, item, origin)
        if args.more or "tensor" in args.keywords or keras.floatx.literal() != "float32":
            return one(PLAIN)
        return one(Tensor("float32", None, origin, Range(0, math.inf, site, "ids")))

    return dtype.map(made).map(lambda item: one(as_tensor(item)._replace(symbolic=True)))


def _sliced(keras: Context, data: Value, site: Site, function: str, narrow: bool = False) -> Value:
    """The tensors that arrays become. Keras would `narrow` float64 to float32."""

    def convert(item: object) -> Value:
        if (
            isinstance(item, Seq)
            and (elements := item.exactly())
            and not as_tensor(item).weak_dtype
        ):
            parts = [_sliced(keras, part, site, function, narrow) for part in elements]
            return keras.vm.sequence(parts, tuple) if item.kind is tuple or narrow else unknown()
        if type(item) is Mapping and not item.registry:
            made = Mapping(keras.vm.state.cells(optional=True))
            for key, entry in item.entries().items():
                made.cells[key] = (
                    unknown()
                    if entry.has(Mapping)
                    else _sliced(keras, entry, site, function, narrow)
                )
            return one(made) if len(made.cells) == len(item.cells) else unknown()
        tensor = as_tensor(item)
        dtype = tensor.dtype or arrays.converted(tensor.weak_dtype)
        if dtype is None or dtype in HALF:
            return one(tensor) if tensor.dtype and not narrow else unknown()
        dtype = "float32" if narrow and dtype == "float64" else dtype
        return one(Tensor(dtype, None, ExplicitDtype(site, "data", function)))

    return data.map(convert)


def _dataset(keras: Context, element: Value) -> Value:
    made = Dataset(keras.vm.state.cells())
    made.cells["element"] = element
    return one(made)


def element_of(data: Value) -> Value:
    return data.map(lambda item: item.cells["element"] if isinstance(item, Dataset) else unknown())


def batch(keras: Context, args: Args, site: Site) -> Value:
    """What a training step is given by this call of `fit`."""
    x, y = args.first("x"), args.get(1, "y") or NONE
    if x.has(Dataset):
        return element_of(x)
    if args.more or "sample_weight" in args.keywords or "class_weight" in args.keywords:
        return unknown()
    parts = [_sliced(keras, part, site, "fit", narrow=True) for part in (x, y)]
    return (
        keras.vm.sequence(parts, tuple)
        if y.literal() is not None
        else unknown()
        if x.has(Seq)
        else parts[0]
    )


@FUNCTIONS.named("tf.data.Dataset.from_tensor_slices", "tf.data.Dataset.from_tensors")
def _from_tensors(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    return _dataset(keras, _sliced(keras, args.first("tensors"), site, api.name))


@FUNCTIONS.named("tf.data.Dataset.zip")
def _zip(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    listed = args.first("datasets").only(Seq)
    elements = [*map(element_of, listed.exactly() or ())] if listed else None
    return None if elements is None else _dataset(keras, keras.vm.sequence(elements, tuple))


@FUNCTIONS.named(
    *(f"keras.{home}.image_dataset_from_directory" for home in ("utils", "preprocessing"))
)
def _images(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    if args.more or (args.get(None, "subset") or NONE).literal() == "both":
        return None
    images = one(Tensor("float32", None, ExplicitDtype(site, "data", api.name)))
    labelled = (args.get(2, "label_mode") or unknown()).literal() is not None
    labelled &= (args.get(1, "labels") or unknown()).literal() is not None
    return _dataset(keras, keras.vm.sequence([images, unknown()], tuple) if labelled else images)


@FUNCTIONS.named("keras.utils.unpack_x_y_sample_weight")
def _unpack(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    data = args.first("data")
    listed = data.only(Seq)
    parts = listed.exactly() if listed else [data] if data.has(Seq, Tensor) else None
    return keras.vm.sequence([*parts, NONE, NONE][:3], tuple) if parts else None


def method(keras: Context, method: Method, args: Args, site: Site) -> Value | None:
    dataset, name = method
    if not isinstance(dataset, Dataset):
        return None
    function, element = args.first("map_func"), dataset.cells["element"]
    if name == "map" and function.has(Function, Bound, Partial):
        listed = element.only(Seq)
        parts = listed.exactly() if listed else [element] if element.has(Tensor, Mapping) else None
        return _dataset(keras, keras.vm.call(function, Args(parts or (), more=not parts), site))
    return one(dataset) if name in _SAME_ELEMENTS else None
