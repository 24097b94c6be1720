"""A Jupyter notebook as one Python text, with edits mapped back into its JSON."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from precision_lint.source import located_json, parsing
from precision_lint.source.diagnostics import Location
from precision_lint.source.document import Document
from precision_lint.source.encoding import data_encoding
from precision_lint.source.errors import SourceError
from precision_lint.source.lines import Edit, narrowed, normalised, ordered, spliced
from precision_lint.source.magics import Code, python_of

_SURROGATE = re.compile("[\ud800-\udfff]")
_NO_CODE = ("markdown", "raw", "heading")
_INDENTED = re.compile(r"(?:[ \t]*(?:#[^\n]*)?\n)*[ \t]+[^\s#]")


class _Cell(NamedTuple):
    """A cell that may hold code: its source, and the spans of the JSON strings that spell it."""

    source: str
    strings: tuple[tuple[int, int], ...]
    is_list: bool
    kind: str


class _Part(NamedTuple):
    """The Python of one cell, which lies at `start` in the notebook's text."""

    start: int
    number: int
    code: Code


class Notebook(Document):
    """The Python cells in order, with a blank line after each. Cells of all kinds count from 1."""

    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        self.data = data
        self.is_python = True
        self.encoding = data_encoding(data)
        self._cells = dict(_code_cells(self.encoding.decode(data)))
        self._parts: list[_Part] = []
        self.text = ""
        for number, source in self.sources().items():
            assert number is not None
            try:
                self._append(number, source)
            except SourceError as error:
                self.problems += (SourceError(error.message, error.location._replace(cell=number)),)
            except RecursionError:
                self.problems += (SourceError(parsing.TOO_DEEP, Location(1, 1, number)),)

    def _append(self, number: int, source: str) -> None:
        if (kind := self._cells[number].kind) != "code":
            raise SourceError(f"this cell has the unknown type {kind!r}, so it is not checked")
        code = python_of(source)
        if code is None or not code.text.strip():
            return
        opening = "if True:\n" if _INDENTED.match(code.text) else ""  # IPython dedents a cell
        try:
            parsing.parse(opening + code.text)
        except SourceError as error:
            row = error.location.row + source.count("\n", 0, code.skipped) - bool(opening)
            raise SourceError(error.message, Location(max(row, 1), error.location.column)) from None
        self._parts.append(_Part(len(self.text) + len(opening), number, code))
        self.text += f"{opening}{code.text}\n"

    def _part_at(self, offset: int) -> _Part:
        return self._parts[max(bisect_right(self._parts, offset, key=lambda p: p.start) - 1, 0)]

    def locate(self, offset: int) -> Location:
        if not self._parts:
            return Location(1, 1)
        start, number, code = self._part_at(offset)
        offset = code.skipped + min(max(offset - start, 0), len(code.text))
        before = normalised(self._cells[number].source)[:offset]
        return Location(before.count("\n") + 1, offset - before.rfind("\n"), number)

    def sources(self) -> dict[int | None, str]:
        return {
            number: _SURROGATE.sub("\ufffd", normalised(cell.source))
            for number, cell in self._cells.items()
        }

    def file_row(self, location: Location) -> int:
        cell = self._cells.get(location.cell or 0)
        if cell is None:
            return location.row
        start, _ = cell.strings[min(location.row, len(cell.strings)) - 1]
        return self.encoding.decode(self.data).count("\n", 0, start) + 1

    def edited(self, edits: Sequence[Edit]) -> Document:
        by_cell: dict[int, list[Edit]] = {}
        for edit in ordered(edits, len(self.text)):
            number, local = self._placed(edit)
            by_cell.setdefault(number, []).append(local)
        raw = self.encoding.decode(self.data)
        for number in sorted(by_cell, reverse=True):
            cell = self._cells[number]
            raw = _rewritten(raw, cell, spliced(cell.source, by_cell[number]))
        result = Notebook(self.path, self.encoding.encode(raw))
        for problem in result.problems:
            if problem.location.cell in by_cell:
                raise SourceError(f"the fix would break a cell: {problem}", problem.location)
        return result

    def _placed(self, edit: Edit) -> tuple[int, Edit]:
        """The cell that an edit lies in, and the edit in terms of that cell's source."""
        if not self._parts:
            raise SourceError("the notebook has no Python cell to edit")
        origin, number, code = self._part_at(edit.start)
        where = self.locate(edit.start)
        length = len(code.text)
        start, end = min(edit.start - origin, length), min(edit.end - origin, length)
        if start < 0 or self.text[origin + length : edit.end].strip():
            raise SourceError("the fix would span several cells", where)
        start, end, content = narrowed(Edit(start, end, edit.content), code.text)
        if any(start < last and first < end for first, last in code.hidden):
            raise SourceError("the fix would rewrite a magic or a shell command", where)
        return number, Edit(code.skipped + start, code.skipped + end, content)


def _code_cells(raw: str) -> Iterator[tuple[int, _Cell]]:
    if not raw.strip():
        return
    notebook = located_json.loads(raw)
    cells = _get(notebook, "cells")
    if isinstance(sheets := _get(notebook, "worksheets"), list) and sheets:  # format 3
        cells = _get(sheets[0], "cells")
    if not isinstance(cells, list):
        raise SourceError("the file is not a notebook: its JSON has no list of cells")
    language = _get(notebook, "metadata", "kernelspec", "language") or _get(
        notebook, "metadata", "language_info", "name"
    )
    if not _is_python(language):
        return
    for number, cell in enumerate(cells, 1):
        if not isinstance(_get(cell, "cell_type"), str):
            raise SourceError(f"the notebook is malformed: cell {number} has no cell_type")
        language = _get(cell, "metadata", "vscode", "languageId")
        source = cell.get("source", cell.get("input"))
        if cell["cell_type"] in _NO_CODE or not _is_python(language) or not source:
            continue
        strings = source if isinstance(source, list) else [source]
        if not all(isinstance(string, located_json.Located) for string in strings):
            raise SourceError(f"the notebook is malformed: the source of cell {number} is not text")
        spans = tuple((string.start, string.end) for string in strings)
        yield (
            number,
            _Cell("".join(strings), spans, isinstance(source, list), str(cell["cell_type"])),
        )


def _get(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _is_python(language: object) -> bool:
    return not language or "python" in str(language).lower()


def _rewritten(raw: str, cell: _Cell, source: str) -> str:
    """Respell a cell's source in the layout that it has. Unchanged lines keep their escapes."""
    start, end = cell.strings[0][0], cell.strings[-1][1]
    old = [raw[first:last] for first, last in cell.strings]
    spellings = {json.loads(string, strict=False): string for string in old}
    escaped = raw[start:end].isascii()
    lines = re.findall(r"[^\n]*\n|[^\n]+", source) if cell.is_list else [source]
    if len(cell.strings) > 1:
        separator = raw[cell.strings[0][1] : cell.strings[1][0]]
    else:
        separator = "," + raw[raw.rfind("[", 0, start) + 1 : start] if cell.is_list else ""
    new = (spellings.get(line) or json.dumps(line, ensure_ascii=escaped) for line in lines)
    return raw[:start] + separator.join(new) + raw[end:]
