"""Reports the engine's findings through pylint: `--load-plugins=precision_lint.pylint_plugin`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pylint.checkers import BaseChecker

from precision_lint.config import baseline, discovery, projects, selection, table
from precision_lint.config.settings import Settings
from precision_lint.engine import linting, registry
from precision_lint.report.base import Report, printable
from precision_lint.source.diagnostics import Diagnostic
from precision_lint.source.document import Document

if TYPE_CHECKING:
    from astroid.nodes import Module  # type: ignore[import-untyped]
    from pylint.lint import PyLinter
    from pylint.typing import MessageDefinitionTuple

FAILURE = "precision-lint-error"

_FAMILIES = {"1": (8600, 39), "2": (8640, 18), "3": (8660, 18), "4": (8680, 18)}
_SECOND_BLOCK, _ROOM = 8700, 25


def message_id(code: str) -> str:
    """PRC101 is W8601, PRC201 W8641, PRC301 W8661 and PRC401 W8681. PRC0xx take the gaps.

    A family that has filled its share goes on in the second block: PRC140 is W8700.
    """
    family, number = code[3], int(code[4:])
    if family == "0" and 1 <= number <= len(_FAMILIES):
        return f"W{_FAMILIES[str(number)][0]}"
    if family in _FAMILIES and 1 <= number <= _FAMILIES[family][1]:
        return f"W{_FAMILIES[family][0] + number}"
    if family in _FAMILIES and 1 <= (beyond := number - _FAMILIES[family][1]) <= _ROOM:
        return f"W{_SECOND_BLOCK + (int(family) - 1) * _ROOM + beyond - 1}"
    raise ValueError(f"{code} has no place among pylint's ids")


def _messages(block: str) -> dict[str, MessageDefinitionTuple]:
    messages: dict[str, MessageDefinitionTuple] = {
        message_id(code): ("%s", rule.name, f"{code}: {rule.summary} {rule.why}")
        for code, rule in registry.rules().items()
        if code != selection.SYNTAX_ERROR  # Pylint has its own, and never visits such a file.
        if not rule.needs_a_run
    }
    messages["F8699"] = ("%s", FAILURE, "precision-lint could not do its job.")
    return {name: message for name, message in messages.items() if name[1:3] == block}


class _Enabler:
    """Stands in for a linter's `enable`, since pylint forgets by which name a message came on."""

    def __init__(self, linter: PyLinter) -> None:
        self._linter = linter
        self.names: set[str] = set()

    def __call__(self, msgid: str, *args: Any, **kwargs: Any) -> None:
        self.names.add(msgid.lower())
        type(self._linter).enable(self._linter, msgid, *args, **kwargs)


class PrecisionChecker(BaseChecker):
    """Lints a whole project when pylint reaches its first file, and hands out the findings."""

    name = "precision-lint"
    msgs = _messages("86")

    def __init__(self, linter: PyLinter) -> None:
        super().__init__(linter)
        self._enabler: _Enabler = vars(linter).setdefault("enable", _Enabler(linter))
        self._findings: dict[Path, list[Diagnostic]] = {}
        self._errors: dict[Path, list[str]] = {}
        self._visited: Module | None = None

    def visit_module(self, node: Module) -> None:
        """Messages sent from here, unlike from `close`, obey inline disables and `-j`."""
        if not node.file or node is self._visited:
            return
        self._visited = node
        path = Path(node.file).resolve()
        if self.linter.config.from_stdin:
            with node.stream() as stream:
                self._lint(path, [path], {path: stream.read()})
        elif path not in self._findings:
            self._lint(path, _neighbours(path), {})

        for error in self._errors.pop(path, ()):
            self.add_message(FAILURE, node=node, line=1, args=printable(error))
        for found in self._findings[path]:
            self.add_message(
                found.name,
                node=node,
                args=_text(found),
                line=found.start.row,
                col_offset=found.start.column - 1,
                end_lineno=found.end.row,
                end_col_offset=found.end.column - 1,
            )

    def _lint(self, path: Path, named: list[Path], contents: dict[Path, bytes]) -> None:
        errors: list[str] = []
        files = [file for file in named if file not in self._findings and file != path] + [path]
        self._findings |= {file: [] for file in files}
        flags = table.Flags(jobs=None if self.linter.config.jobs == 1 else 1)
        for settings, included, known in projects.grouped(
            files, named, flags, registry.CATALOGUE, errors
        ):
            outcome = linting.run(included, self._with_enabled(settings), contents=contents)
            errors += outcome.errors
            diagnostics = outcome.diagnostics
            try:
                if known:
                    diagnostics = baseline.new_findings(known, diagnostics, outcome.documents)
            except table.ConfigError as error:
                errors.append(str(error))
            for found in diagnostics:
                if found.code != selection.SYNTAX_ERROR:
                    placed = _in_bytes(found, outcome.documents[found.path])
                    self._findings.setdefault(found.path, []).append(placed)
        for message in errors:  # An error about another file waits until pylint asks for that one.
            about = next((file for file in files if message.startswith(f"{file}: ")), path)
            self._errors.setdefault(about, []).append(message)

    def _with_enabled(self, settings: Settings) -> Settings:
        """Add the rules that are off by default and that the user named to pylint."""
        extra = [
            code
            for code, rule in registry.rules().items()
            if not rule.default
            and self._enabler.names & {"all", rule.name, message_id(code).lower()}
            and self.linter.is_message_enabled(message_id(code))
        ]
        if not extra:
            return settings
        base = registry.CATALOGUE.resolve(settings.select, settings.ignore)
        codes = base | registry.CATALOGUE.resolve(None, settings.ignore, base=extra)
        return settings._replace(select=tuple(sorted(codes)), ignore=())


class SecondBlock(BaseChecker):
    """Pylint wants each checker's ids in one block. This holds the others."""

    name = "precision-lint"
    msgs = _messages("87")

    def visit_module(self, node: Module) -> None:
        """Pylint skips the first checker if all its own messages are off."""
        first = next(c for c in self.linter.get_checkers() if isinstance(c, PrecisionChecker))
        first.visit_module(node)


def _in_bytes(found: Diagnostic, document: Document) -> Diagnostic:
    """pylint's columns are those of `ast`, which counts UTF-8 bytes."""
    start, end = (
        at._replace(column=len(document.line(at)[: at.column - 1].encode()) + 1)
        for at in (found.start, found.end)
    )
    return found._replace(start=start, end=end)


def _neighbours(path: Path) -> list[Path]:
    """The modules of a file's project or, outside any, those of its package or folder."""
    root = discovery.marked_root(path.parent)
    if root is not None:
        files = discovery.project_files(Settings(root))
        folders = {file.parent for file in files}
        own = {folder for folder in folders if discovery.marked_root(folder) == root}
        return [file for file in files if file.parent in own]
    root = discovery.loose_root([path])
    if root == path.parent:
        return [file.resolve() for file in root.glob("*.py") if file.is_file()]
    return list(discovery.walk(root / path.relative_to(root).parts[0], (".py",)))


def _text(found: Diagnostic) -> str:
    report = Report((), {}, Path.cwd())
    notes = [
        f"{report.place(other.path, other.start)}: {other.message}"
        for other in found.related
        if f"set at {other.path.name}:{other.start.row})" not in found.message
    ]
    parts = (part.removesuffix(".") for part in (found.message, *notes, found.help) if part)
    return printable("; ".join(parts))


def register(linter: PyLinter) -> None:
    """Pylint calls this again in each worker of `-j`, where the checker is already present."""
    if not any(checker.name == PrecisionChecker.name for checker in linter.get_checkers()):
        linter.register_checker(SecondBlock(linter))
        linter.register_checker(PrecisionChecker(linter))
