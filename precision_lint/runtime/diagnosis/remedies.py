"""The edits that might repair a fault, from the smallest region in float32 to the largest."""

import ast
import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from precision_lint.editing import applying, style
from precision_lint.editing.draft import Draft
from precision_lint.findings import NoFix
from precision_lint.runtime.compare.grounds import HALF
from precision_lint.runtime.diagnosis import faults
from precision_lint.runtime.diagnosis.examination import Examination
from precision_lint.runtime.diagnosis.placing import Placed, Sources
from precision_lint.runtime.recognising import running_of
from precision_lint.runtime.recorder.symptoms import RECEIVER, LayerLog, Operand, OpRecord
from precision_lint.source.diagnostics import Replacement, Suggestion
from precision_lint.source.document import Document, Edit
from precision_lint.source.lines import line_starts
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_Plan = tuple[str, Callable[[Draft], None]]


class Remedy(NamedTuple):
    summary: str
    edits: tuple[Replacement, ...]

    def applied(self, sources: Sources) -> dict[Path, Document]:
        edited = {}
        for path in dict.fromkeys(edit.path for edit in self.edits):
            document = sources.module(path).document
            starts = line_starts(document.text)
            edited[path] = document.edited(
                [
                    Edit(
                        starts[a.row - 1] + a.column - 1, starts[b.row - 1] + b.column - 1, content
                    )
                    for where, a, b, content in self.edits
                    if where == path
                ]
            )
        return edited

    def suggestion(self) -> Suggestion:
        message = f"{self.summary}; `diagnose --fix` keeps this only if a run shows the fault gone"
        return Suggestion("unsafe", message, self.edits)


def remedies(finding: Placed, examination: Examination, growing: bool = False) -> Iterator[Remedy]:
    """A region that is `growing` holds values that would overflow again if they were cast down."""
    if (
        finding.twin
        and finding.twin.fix
        and not (growing and finding.fault.code in faults.DTYPE_ERRORS)
    ):
        yield Remedy(finding.twin.help, finding.twin.fix.edits)
    plans = _of_operations if running_of(examination.trace).casts_operations else _of_layers
    for summary, write in plans(finding, examination, growing):
        draft = examination.sources.draft()
        with contextlib.suppress(NoFix):
            write(draft)
            if edits := applying.replacements(draft.steps):
                yield Remedy(summary, edits)


def _of_operations(finding: Placed, examination: Examination, growing: bool) -> Iterator[_Plan]:
    """Casts come first, and then a line without mixed precision."""
    scene, code = finding.fault.scene, finding.fault.code
    if not (scene and scene["in_code"] and (site := examination.sources.site(scene["place"]))):
        return
    written = list(_written(site, scene))
    named = [at for at, _ in written if syntax.dotted(at.node)]
    if isinstance(site.node, ast.AugAssign) or scene["op"].endswith("_"):
        # A cast of the target would be a copy, and the write would be lost.
        if named and named[0] is written[0][0] and code in faults.DTYPE_ERRORS:
            yield "cast to the dtype of the target", partial(_cast_to_target, written)
        return

    def in_float32(draft: Draft, *, alone: bool = False) -> None:
        for operand in (at for at, known in written if known["dtype"] in HALF):
            draft.syntax.cast_up(operand)
        if alone:
            draft.syntax.float32_block(site, named[0])

    yield "compute this in float32", in_float32
    if named:
        yield "compute this line in float32, without autocast", partial(in_float32, alone=True)


def _cast_to_target(written: list[tuple[Site, Operand]], draft: Draft) -> None:
    (target, wanted), *others = written
    for operand, known in others:
        if "float" in known["dtype"] and known["dtype"] != wanted["dtype"]:
            draft.syntax.cast(operand, f"{target.text}.dtype")


def _of_layers(finding: Placed, examination: Examination, growing: bool) -> Iterator[_Plan]:
    scene, sources = finding.fault.scene, examination.sources
    if scene is None:
        return
    layers = [examination.probe["layers"][number] for number in scene["layers"]]
    everyone = examination.probe["layers"]
    halves = faults.half_outputs(scene, examination.probe)
    outputs = list(_pins([x for x in halves if not is_shared(x, everyone)], sources))
    is_dtype_error = finding.fault.code in faults.DTYPE_ERRORS
    if not is_dtype_error:  # One keyword puts a whole loss in float32.
        yield from outputs
    if scene["in_code"] and (site := sources.site(scene["place"])):
        mismatch = finding.fault.code in (faults.STRAY_FLOAT32, faults.MISMATCH)
        down = "cast to the dtype of the activations", partial(_cast_down, site, scene)
        in_half_layer = bool(layers) and layers[0]["compute_dtype"] in HALF
        if mismatch and in_half_layer and not growing:
            yield down
        yield "compute this in float32", partial(_cast_up, site, scene)
        if mismatch and (growing or not in_half_layer):
            yield down
    # What goes in may already have been spoilt, as a probability that was rounded to zero is.
    before = [operand["half_from"] for operand in scene["operands"] if operand["half_from"]]
    layers += [x for x in everyone if x["made"] in before and x not in layers]
    yield from _pins(layers, sources)
    unused = [x for x in everyone if x["direct"] and not x["compute_dtype"]]
    if any(x["made"] == scene["receiver"] for x in unused) and (
        made := sources.site(scene["receiver"])
    ):
        yield f"give the layer a float32 dtype, for its `{scene['op']}`", partial(pin, made)
    if is_dtype_error:
        yield from outputs


def is_shared(output: LayerLog, layers: list[LayerLog]) -> bool:
    """Whether the code that makes a model's last layer also makes one that is used within."""
    inner = (x for x in layers if x["activations"] and not x["is_output"])
    return any(x["direct"] and x["made"] == output["made"] for x in inner)


def _pins(layers: list[LayerLog], sources: Sources) -> Iterator[_Plan]:
    for layer in layers:
        if (
            layer["direct"]
            and layer["compute_dtype"] in HALF
            and (site := sources.site(layer["made"]))
        ):
            yield f"give the layer `{layer['name']}` a float32 dtype", partial(pin, site)


def _written(site: Site, scene: OpRecord) -> Iterator[tuple[Site, Operand]]:
    """The tensors that stand in the expression."""
    node = site.node
    slots: dict[int | str | None, ast.AST] = {}
    if isinstance(node, ast.Call):
        slots.update(enumerate(takewhile(lambda a: not isinstance(a, ast.Starred), node.args)))
        slots.update((each.arg, each.value) for each in node.keywords if each.arg)
        if site.receiver:
            slots[RECEIVER] = site.receiver.node
    else:
        slots.update(enumerate(x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)))
    for operand in scene["arguments"]:
        if operand["slot"] in slots:
            yield site.at(slots[operand["slot"]]), operand


def _cast_up(site: Site, scene: OpRecord, draft: Draft) -> None:
    for operand, known in _written(site, scene):
        if known["dtype"] in (*HALF, "float64"):
            draft.syntax.cast_up(operand)


def _cast_down(site: Site, scene: OpRecord, draft: Draft) -> None:
    written = list(_written(site, scene))
    halves = [at for at, known in written if known["dtype"] in HALF]
    leads = [f"{at.text}.dtype" for at in halves if style.is_simple(at.node)]
    if halves and scene["layers"] and (own := draft.syntax.layer_dtype(site)):
        leads.append(own)
    floats = [(at, known) for at, known in written if known["dtype"] in ("float32", "float64")]
    for operand, known in (floats or written) if leads else ():
        if known["dtype"] not in HALF:
            draft.syntax.cast(operand, leads[0])


def pin(site: Site, draft: Draft) -> None:
    draft.syntax.pin_layer(site)
