"""Reads JSON so that each string value remembers where it was written."""

import json
import json.scanner
from typing import Any

from precision_lint.source.diagnostics import Location
from precision_lint.source.errors import SourceError


class Located(str):
    """A string that `text[start:end]` spells, quotes included."""

    start: int
    end: int


def located(value: str, start: int, end: int) -> Located:
    """Attach a span to a string."""
    string = Located(value)
    string.start, string.end = start, end
    return string


def loads(text: str) -> Any:
    """Like `json.loads`, with `Located` string values. Raises `SourceError`."""
    decoder: Any = json.JSONDecoder(strict=False)
    scan = decoder.parse_string

    def parse_string(source: str, start: int, strict: bool) -> tuple[Located, int]:
        value, end = scan(source, start, strict)
        return located(value, start - 1, end), end

    # Only the pure Python scanner calls this hook; strings themselves are still scanned in C.
    decoder.parse_string = parse_string
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        if text.startswith("<<<<<<<", error.pos):
            cause = "it holds an unresolved merge conflict"
        elif text.startswith("version https://git-lfs"):
            cause = "it is a Git LFS pointer; run `git lfs pull`"
        location = Location(error.lineno, error.colno)
        raise SourceError(f"the file is not valid JSON: {cause}", location) from None
    except RecursionError:
        raise SourceError("the JSON is nested too deeply to read") from None
    except ValueError as error:
        raise SourceError(f"the file is not valid JSON: {error}") from None
