"""What every format is given, and how it keeps names and source text inert."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from precision_lint.source.diagnostics import Diagnostic, Location
from precision_lint.source.document import Document

BOLD, RED, GREEN, BLUE, CYAN = "1", "1;31", "32", "1;34", "36"

# Control characters, line separators, bidirectional overrides and undecodable file names.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Report(NamedTuple):
    """The findings of a run, in order. Paths below `folder` are shown relative to it."""

    diagnostics: Sequence[Diagnostic]
    documents: Mapping[Path, Document]
    folder: Path
    errors: Sequence[str] = ()
    colour: bool = False

    def name(self, path: Path) -> str:
        """A path as the user would type it."""
        return str(path.relative_to(self.folder) if path.is_relative_to(self.folder) else path)

    def place(self, path: Path, location: Location) -> str:
        """`path:row:column`, with the cell in a notebook."""
        name = self.name(path)
        if name.lstrip().startswith("::"):  # GitHub Actions would run the line as a command.
            name = f"./{name}"
        cell = "" if location.cell is None else f":cell {location.cell}"
        return printable(f"{name}{cell}:{location.row}:{location.column}")

    def file_row(self, path: Path, location: Location) -> int:
        """The row that a viewer of the stored file should show."""
        document = self.documents.get(path)
        return document.file_row(location) if document else location.row

    def paint(self, text: str, style: str) -> str:
        """Colour text, if colour is on."""
        return f"\x1b[{style}m{text}\x1b[0m" if self.colour and text else text


def printable(text: str) -> str:
    """Spell out the characters that could end a line or drive a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    """`1 file`, `2 files`."""
    return f"{count} {noun}{'' if count == 1 else 's'}"
