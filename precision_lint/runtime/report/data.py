"""The JSON report."""

import dataclasses
import json
import math
from collections.abc import Sequence

from precision_lint.runtime.results import Result


def render(results: Sequence[Result]) -> str:
    """A list with one object for each case and target."""
    names = [field.name for field in dataclasses.fields(Result) if field.repr]
    entries = [
        {"verdict": result.verdict} | {name: _plain(getattr(result, name)) for name in names}
        for result in results
    ]
    return json.dumps(entries, indent=2, allow_nan=False)


def _plain(value: object) -> object:
    if hasattr(value, "_asdict"):
        return {key: _plain(item) for key, item in value._asdict().items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no number for these
    return value
