"""NumPy's arrays and Python's numbers, which have a dtype only once they are made into tensors."""

from collections.abc import Collection

from precision_lint.tensors.dtypes import FLOATS, INTEGERS, promoted

NUMBERS = {"bool": "bool", "int": "int32", "float": "float32"}
"""What each type of Python number is converted to."""


def converted(weak_dtype: str) -> str | None:
    return NUMBERS.get(weak_dtype) or (
        weak_dtype if weak_dtype in FLOATS or weak_dtype in INTEGERS else None
    )


def computed(name: str, hosts: Collection[str]) -> str:
    """What NumPy or Python makes of these. A number goes along with an array of its kind."""
    arrays = set(hosts) - {"int", "float"}
    inexact = "float" in hosts or name == "divide"
    if not arrays:
        return "float" if inexact else "int"
    if "array" in arrays or name in ("compare", "equal"):
        return "array"
    dtype = promoted(arrays)
    mixed = dtype in FLOATS and not arrays.isdisjoint(("int32", "int64"))
    return "float64" if mixed or (inexact and dtype not in FLOATS) else dtype
