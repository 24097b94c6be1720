"""A file with the dtypes of its tensors."""

import json
from collections.abc import Iterator

from precision_lint.engine.inferred_dtypes import Inspection, Possibility
from precision_lint.report.base import counted, printable


def described(found: Possibility) -> str:
    notes = [found.range and f"values {found.range}", found.scaled and "scaled"]
    return (
        ", ".join([found.dtype or "unknown", *(n for n in notes if isinstance(n, str))])
        + f", from {found.origin}"
    )


def text(inspection: Inspection) -> str:
    """Each line of the source, and below it a line for each dtype that a tensor there may have."""
    below: dict[tuple[int | None, int], list[str]] = {}
    for name, start, _, possibilities in inspection.tensors:
        label = " ".join(name.split())
        said = [f"{label}: {described(found)}" for found in possibilities]
        below.setdefault((start.cell, start.row), []).extend(said)
    lines = []
    for cell, source in inspection.document.sources().items():
        lines += [f"cell {cell}"] if cell else []
        for row, line in enumerate(source.expandtabs(4).removesuffix("\n").split("\n"), 1):
            indent = " " * (len(line) - len(line.lstrip()))
            lines.append(f"{row:>4} | {line}".rstrip())
            lines += [f"     : {indent}{said}" for said in below.get((cell, row), ())]
    return "".join(f"{printable(line)}\n" for line in lines)


def data(inspection: Inspection) -> str:
    entries = [
        {
            "name": name,
            "cell": start.cell,
            "location": {"row": start.row, "column": start.column},
            "end_location": {"row": end.row, "column": end.column},
            "dtypes": [found._asdict() for found in possibilities],
        }
        for name, start, end, possibilities in inspection.tensors
    ]
    return json.dumps(entries, indent=2) + "\n"


def summary(inspection: Inspection) -> Iterator[str]:
    known = sum(all(p.dtype for p in each.possibilities) for each in inspection.tensors)
    yield f"{counted(len(inspection.tensors), 'tensor')}, {known} with a known dtype."
    yield from (f"The analysis stopped short at {limit}." for limit in inspection.limits)
