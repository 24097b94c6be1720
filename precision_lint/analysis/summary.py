"""What a file's bytes tell without parsing it. This is plain data, and is cached."""

from __future__ import annotations

import re
from typing import NamedTuple

from precision_lint.keras import words

_FROM = re.compile(rb"from[ \t]+(\.*)[ \t]*([\w.]*)[ \t]+$")
_NAMES = re.compile(rb"\s*\([^)]*\)|(?:\\\r?\n|[^\r\n;#])*")
_NAME = re.compile(rb"#[^\r\n]*|\bas\s+\w+|([\w.]+|\*)")


class Summary(NamedTuple):
    imports: list[tuple[str, int, list[str]]]
    """For each import, the module, how many dots lead it, and the names taken from it."""
    precision: bool
    legacy: bool
    framework: bool
    scaled_policy: bool
    compiles: bool
    dynamic: bool


def summarize(data: bytes) -> Summary:
    precision = any(word in data for word in words.PRECISION)
    return Summary(
        read_imports(data),
        precision,
        precision and re.search(words.LEGACY, data) is not None,
        any(word in data for word in words.FRAMEWORK),
        precision and re.search(words.SCALED_POLICY, data) is not None,
        data.count(words.COMPILE) > data.count(b"re" + words.COMPILE),
        b"import_module" in data,
    )


def read_imports(data: bytes) -> list[tuple[str, int, list[str]]]:
    """Anything that looks like an import. Too many only costs time, and names come from trees."""
    found: list[tuple[str, int, list[str]]] = []
    at = data.find(b"import")
    while at != -1:
        end = at + len(b"import")
        before = data[
            max(data.rfind(b"\n", 0, at), data.rfind(b"\r", max(at - 200, 0), at)) + 1 : at
        ]
        if data[end : end + 1] in b" \t(\\*":
            source = _FROM.search(before) if b"from" in before else None
            if source or before.rstrip()[-1:] in (b"", b":", b";", b"\xbf"):
                listed = _NAMES.match(data, end)
                names = [n.decode() for n in _NAME.findall(listed[0] if listed else b"") if n]
                if source:
                    found.append((source[2].decode(), len(source[1]), names))
                else:
                    found += [(name, 0, []) for name in names]
        at = data.find(b"import", end)
    return found
