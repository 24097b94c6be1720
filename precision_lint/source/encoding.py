"""Turns bytes into text the way Python does, and back again."""

import codecs
import re
import tokenize
from typing import NamedTuple

from precision_lint.source.diagnostics import Location
from precision_lint.source.errors import SourceError

_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


class Encoding(NamedTuple):
    """A codec, and the byte order mark that the file starts with."""

    name: str
    bom: bytes = b""

    def decode(self, data: bytes) -> str:
        """Return the text without its byte order mark."""
        body = data[len(self.bom) :]
        try:
            return body.decode(self.name)
        except UnicodeDecodeError as error:
            lines = re.split(r"\r\n|\r|\n", body[: error.start].decode(self.name, "replace"))
            raise SourceError(
                f"byte 0x{body[error.start]:02x} is not valid {self.name}; save the file as UTF-8",
                Location(len(lines), len(lines[-1]) + 1),
            ) from None
        except (LookupError, ValueError):
            raise SourceError(f"the coding line names an unknown encoding, {self.name}") from None

    def encode(self, text: str) -> bytes:
        """Return the bytes of a file that holds `text`."""
        try:
            return self.bom + text.encode(self.name)
        except UnicodeEncodeError as error:
            raise SourceError(
                f"the file's encoding, {self.name}, cannot hold {text[error.start]!r}"
            ) from None


def data_encoding(data: bytes) -> Encoding:
    """The encoding of a JSON or YAML file."""
    for bom, name in _BOMS:
        if data.startswith(bom):
            return Encoding(name, bom)
    return Encoding("utf-8")


def lenient_text(data: bytes) -> str:
    """The text of a file that is only searched, whatever is wrong with its bytes."""
    encoding = data_encoding(data)
    return data[len(encoding.bom) :].decode(encoding.name, "replace").replace("\r\n", "\n")


def python_encoding(data: bytes) -> Encoding:
    """The encoding of a Python file: its byte order mark, its coding line, or else UTF-8."""
    marked = data_encoding(data)
    if marked.name != "utf-8":
        raise SourceError(
            f"the file is {marked.name[:6].upper()}, which Python cannot run; save it as UTF-8"
        )
    # Python lets a comment above the coding line be in that encoding, and `tokenize` does not.
    lines = (line.decode("ascii", "ignore").encode() for line in data[:4096].splitlines(True))
    try:
        return marked if marked.bom else Encoding(tokenize.detect_encoding(lines.__next__)[0])
    except SyntaxError as error:
        name = error.msg.rpartition(" ")[2]
        raise SourceError(f"the coding line names an unknown encoding, {name}") from None
