"""Puts faults in their files, under the code that the linter gives the same fault."""

import ast
import difflib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from precision_lint.config import discovery
from precision_lint.config.selection import Selection
from precision_lint.config.settings import Settings
from precision_lint.config.suppression import Suppressions
from precision_lint.editing.draft import Draft
from precision_lint.engine import linting, registry
from precision_lint.engine.analysis import Analysis
from precision_lint.interpreter.facts import Facts
from precision_lint.runtime import recognising
from precision_lint.runtime.diagnosis import faults, rounding, scaler_misuse
from precision_lint.runtime.diagnosis.faults import Fault
from precision_lint.runtime.programs import Program
from precision_lint.runtime.recorder.schema import Trace
from precision_lint.runtime.recorder.symptoms import Place
from precision_lint.source.diagnostics import Diagnostic, Location, Related
from precision_lint.source.document import Change, Document
from precision_lint.workspace.modules import Module, Site, Span

_OUT_OF_RANGE = "PRC202", "PRC203", "PRC206", "PRC208", "PRC213", "PRC214", "PRC215"
# For each code of a run, the linter's rules that can name the same fault from its source.
_SAME_FAULT = {
    faults.NON_FINITE: _OUT_OF_RANGE,
    faults.FLUSH: ("PRC301", "PRC302"),
    faults.JUMP: ("PRC207", *_OUT_OF_RANGE),  # An overflow may end as a wrong, finite number.
    faults.IDS: (faults.IDS,),
    **dict.fromkeys(faults.DTYPE_ERRORS, (*faults.DTYPE_ERRORS, "PRC218", "PRC219")),
    **{code: (code,) for code in (*scaler_misuse.CODES, rounding.STATE, rounding.BUFFER)},
}


class Placed(NamedTuple):
    fault: Fault
    diagnostic: Diagnostic
    twin: Diagnostic | None
    """The linter's finding of the same fault."""
    wanted: bool
    """It is neither switched off nor suppressed."""


class Sources:
    """The files of a program as it was run."""

    def __init__(self, program: Program, settings: Settings, trace: Trace) -> None:
        self._framework = recognising.framework_of(trace)
        self._program, self._settings = program, settings
        self._selection = Selection(settings, registry.CATALOGUE)
        self._modules: dict[Path, Module] = {}
        self._paths = [program.script, *(program.root / name for name in trace["sources"])]
        # Only the files that ran are read, however large the project around them is.
        members = tuple(self._paths)
        self._analysis = Analysis(
            settings._replace(select=("PRC2", "PRC3"), ignore=(), cache=False, members=members)
        )

    def draft(self) -> Draft:
        """Its facts are only enough to spell a name with a file's imports."""
        facts = Facts(self._analysis.workspace, self._framework.vocabulary, ())
        return Draft(facts, self._framework.syntax)

    @property
    def documents(self) -> dict[Path, Document]:
        return {path: module.document for path, module in self._modules.items()}

    def module(self, path: Path) -> Module:
        if path not in self._modules:
            document = Document(path, self._program.read(path))
            self._modules[path] = Module(document, self._settings.target or "keras3")
        return self._modules[path]

    def site(self, place: Place | None) -> Site | None:
        """The expression at a place, unless that is only a line."""
        if place is None:
            return None
        module = self.module(Path(place["path"]))
        kinds = ("Call", "BinOp", "Compare", "AugAssign")
        row, column, end_row, end_column = place["span"]
        nodes = (module.nodes.get((row, column, end_row, end_column, kind)) for kind in kinds)
        return next((module.sites[node] for node in nodes if node), None)

    def placed(self, found: list[Fault]) -> list[Placed]:
        return [self._placed(fault) for fault in found]

    @cached_property
    def _linted(self) -> list[Diagnostic]:
        contents = self._program.contents
        return linting.lint(self._analysis, self._paths, contents=contents).diagnostics

    def unshown(self, placed: list[Placed]) -> list[Diagnostic]:
        """The linter's faults of loss scaling that the run did not show, as a few steps may not."""
        return [
            found
            for found in self._linted
            if found.code.startswith("PRC3")
            and self._selection.enabled(found.code, found.path)
            and all(found != each.twin for each in placed)
        ]

    def _placed(self, fault: Fault) -> Placed:
        place = fault.place or {"path": str(self._program.script), "span": [1, -1, 1, -1]}
        path, start, end = self._located(place)
        twin = self._twin(fault, place)
        enabled = twin is not None and self._selection.enabled(twin.code, path)
        rule = registry.rules()[twin.code if twin and enabled else fault.code]
        others = {self._located(at): why for at, why in reversed(fault.related) if at}
        if twin and fault.code == faults.JUMP:
            others[twin.path, twin.start, twin.end] = twin.message
        others.pop((path, start, end), None)
        related = tuple(Related(*at, why) for at, why in reversed(others.items()))
        advice = twin.help if twin else fault.help
        diagnostic = Diagnostic(
            rule.code, rule.name, fault.message, path, start, end, advice, None, related[:8]
        )
        suppressions = Suppressions(self.module(path).document)
        spellings = (registry.rules()[code] for code in {rule.code, fault.code})
        wanted = not discovery.is_excluded(path, self._settings) and (
            self._selection.enabled(rule.code, path)
            and not any(
                suppressions.suppresses(r.code, r.name, *self._span(place)) for r in spellings
            )
        )
        return Placed(fault, diagnostic, twin, wanted)

    def _twin(self, fault: Fault, place: Place) -> Diagnostic | None:
        site, (first, _, last, _) = self.site(place), place["span"]
        if site and not hasattr(statement := site.statement, "body"):
            first, last = statement.lineno, statement.end_lineno or last
        twins = [
            found
            for found in self._linted
            if found.code in _SAME_FAULT.get(fault.code, ())
            # The linter may report a fault at its source, and name this place beside it.
            if fault.code == faults.FLUSH
            or (fault.code == faults.JUMP and self._is_in_the_layer(found, fault))
            or any(
                str(path) == place["path"] and first <= start.row <= last
                for path, start in ((found.path, found.start), *(r[:2] for r in found.related))
            )
        ]
        return min(twins, key=lambda twin: twin.code != fault.code, default=None)

    def _is_in_the_layer(self, found: Diagnostic, fault: Fault) -> bool:
        kind = fault.scene and fault.scene["op"]
        classes = (n for n in self.module(found.path).parents if isinstance(n, ast.ClassDef))
        rows = (range(n.lineno, (n.end_lineno or 0) + 1) for n in classes if n.name == kind)
        return any(found.start.row in each for each in rows)

    def _span(self, place: Place) -> Span:
        if site := self.site(place):
            return site.span
        module, row = self.module(Path(place["path"])), place["span"][0]
        text = module.document.line(Location(row, 1))
        columns = len(text) - len(text.lstrip()), len(text.rstrip().encode())
        return module.span(
            ast.Pass(lineno=row, end_lineno=row, col_offset=columns[0], end_col_offset=columns[1])
        )

    def _located(self, place: Place) -> tuple[Path, Location, Location]:
        document = self.module(Path(place["path"])).document
        start, end = map(document.locate, self._span(place))
        return document.path, start, end


def successors(old: Sequence[str], new: Sequence[str], row: int) -> range | None:
    """The rows that a line is now: its own, or those that took its place. None past the end."""
    matcher = difflib.SequenceMatcher(None, old, new, False)
    for kind, first, last, start, end in matcher.get_opcodes():
        if first < row <= last:
            moved = row + start - first
            return range(moved, moved + 1) if kind == "equal" else range(start + 1, end + 1)
    return None


def new_rows(change: Change) -> list[int]:
    """A line that is only indented further is not new. The line after a deletion stands for it."""
    old, new = ([line.strip() for line in each.text.split("\n")] for each in change)
    opcodes = difflib.SequenceMatcher(None, old, new, False).get_opcodes()
    spans = [
        range(start, max(end, start + 1)) for kind, _, _, start, end in opcodes if kind != "equal"
    ]
    return [index + 1 for span in spans for index in span if index < len(new) and new[index]]
