"""Version numbers, as the usual parsers compare them."""

import re
from functools import total_ordering

PARSERS = frozenset(
    {"Version", "LooseVersion", "StrictVersion", "parse_version", "VersionInfo", "parse"}
)
_RELEASE = re.compile(r"v?(\d+(?:\.\d+)*)")


@total_ordering
class Version:
    def __init__(self, text: object) -> None:
        match = _RELEASE.match(str(text))
        if match is None:
            raise ValueError(text)
        self.release = tuple(int(part) for part in match[1].split("."))
        self._key = (*self.release, 0, 0, 0)[:4]

    def __repr__(self) -> str:
        return f"Version({self.release})"

    def part(self, name: str) -> object:
        numbers = dict(zip(("major", "minor", "micro"), self._key, strict=False))
        others = {"release": self.release, "version": list(self.release), "base_version": str(self)}
        return {**numbers, **others}[name]

    def __eq__(self, other: object) -> bool:
        is_version = isinstance(other, str | Version) and _RELEASE.match(str(other)) is not None
        return is_version and self._key == Version(other)._key

    def __lt__(self, other: object) -> bool:
        return self._key < Version(other)._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        return ".".join(map(str, self.release))
