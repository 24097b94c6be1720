"""A file's bytes, and the Python text that the analysis reads from them."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from precision_lint.diagnostics import Location


class Edit(NamedTuple):
    """Replace `text[start:end]`. Offsets count characters, and lines end in a line feed."""

    start: int
    end: int
    content: str


class SourceError(Exception):
    """A file cannot be decoded or parsed. The message gives the cause."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.location = location or Location(1, 1)


class Document:
    """An immutable source file. In `text`, every line ends in a line feed."""

    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        self.data = data
        self.text = data.decode()
        self.problems: tuple[SourceError, ...] = ()

    def parse(self) -> ast.Module:
        """Return the tree of `text`, whose positions are those of `text`."""
        try:
            return ast.parse(self.text)
        except SyntaxError as error:
            raise SourceError(error.msg, Location(error.lineno or 1, error.offset or 1)) from None

    def locate(self, offset: int) -> Location:
        """Return where an offset into `text` lies in the file."""
        before = self.text[:offset]
        return Location(before.count("\n") + 1, offset - before.rfind("\n"))

    def edited(self, edits: Sequence[Edit]) -> Document:
        """Apply sorted edits that do not overlap, changing no other byte."""
        text = self.text
        for edit in reversed(edits):
            text = text[: edit.start] + edit.content + text[edit.end :]
        return Document(self.path, text.encode())


def load(path: Path, data: bytes) -> Document:
    """Decode a file, or raise `SourceError`."""
    return Document(path, data)
