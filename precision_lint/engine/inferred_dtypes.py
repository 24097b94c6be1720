"""What the analysis takes the dtype of each tensor in a file to be."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from precision_lint.engine.analysis import Analysis
from precision_lint.engine.entry_points import Explorers
from precision_lint.engine.tuning import tuned
from precision_lint.interpreter.events import Assigned, Limit
from precision_lint.interpreter.reasons import UNMODELLED
from precision_lint.source.diagnostics import Location
from precision_lint.source.document import Document, SourceError
from precision_lint.tensors.dtypes import ASSUMED, ExplicitDtype
from precision_lint.tensors.tensor import Tensor
from precision_lint.workspace.modules import Site


class Possibility(NamedTuple):
    """`origin` says where the dtype comes from or, if that is None, why it is not known."""

    dtype: str | None
    origin: str
    range: str | None
    scaled: bool | None


class Inferred(NamedTuple):
    """A parameter, a target of assignment, or a `return`."""

    name: str
    start: Location
    end: Location
    possibilities: list[Possibility]


class Inspection(NamedTuple):
    document: Document
    tensors: list[Inferred]
    limits: list[str]
    errors: list[str]


def inspect(
    analysis: Analysis, path: Path, contents: Mapping[Path, bytes] | None = None
) -> Inspection:
    """Raises `SourceError` if the file cannot be read. `contents` stands in for what is on disk.

    The analysis can be kept for further inspections, but not for linting.
    """
    workspace = analysis.workspace
    if analysis.explorers.watched not in (None, path):  # Its summaries skip what this file assigns.
        groups, analysis.explorers = analysis.explorers.groups, Explorers(workspace)
        analysis.explorers.groups = groups
    with tuned():
        workspace.refresh([path], contents or {})
        outline = workspace.outline(path)
        if not outline.parses:
            raise SourceError(*(outline.problems or [(workspace.unreadable[path], None)])[0])
        view = analysis.watch(path)
        facts = analysis.facts(view)
        workspace.cache.save()
    real: dict[Site, list[Tensor]] = {}
    guessed: dict[Site, list[Tensor]] = {}
    reached = {each.site for each, run in facts.observed_in(Assigned) if run.function is None}
    for assigned, run in facts.observed_in(Assigned):
        assert isinstance(assigned.description, Tensor)
        if run.function and assigned.site in reached and not assigned.description.dtype:
            continue  # A script shows what a function without callers leaves open.
        made_up = run.module.path == path and run.function is not None
        (guessed if made_up else real).setdefault(assigned.site, []).append(assigned.description)
    found = [_inferred(site, tensors) for site, tensors in (guessed | real).items()]
    limits = {str(o.reason) for o in facts.observed(Limit) if o.site.module.path == path}
    return Inspection(
        workspace.module(path).document,
        sorted(found, key=lambda each: (each.start.cell or 0, *each.start[:2])),
        sorted(limits),
        [f"{path}:cell {at.cell}:{at.row}: {why}" for why, at in outline.problems]
        + analysis.errors(view),
    )


def _inferred(site: Site, tensors: list[Tensor]) -> Inferred:
    locate, kind = site.module.document.locate, site.position[-1]
    name = "return" if kind == "Return" else vars(site.node).get("arg") or site.text
    possibilities = sorted(set(map(_possibility, tensors)), key=lambda p: (not p.dtype, str(p)))
    return Inferred(name, locate(site.span.start), locate(site.span.end), possibilities)


def _possibility(tensor: Tensor) -> Possibility:
    origin = tensor.origin
    if tensor.dtype is None:
        gradient = tensor.scaling is not None and tensor.scaling.kind == "gradient"
        source = (
            "a gradient, whose dtype is its variable's" if gradient else str(origin or UNMODELLED)
        )
    elif isinstance(origin, ExplicitDtype):
        default = "the default of " if origin.how == "default" else ""
        operator = "a comparison" if tensor.dtype == "bool" else "an operator"
        maker = f"`{origin.function}`" if origin.function else operator
        source = f"{default}{maker} ({origin.site})"
    elif tensor.policy is not None:
        unset = tensor.policy.site is None and tensor.dtype == "float32"
        source = "a float32 policy" if unset else str(tensor.policy)
    else:
        source = str(origin) if origin and origin != ASSUMED else "the operation"
    scaled = tensor.scaling and tensor.scaling.power > 0
    return Possibility(tensor.dtype, source, str(tensor.range or "") or None, scaled)
