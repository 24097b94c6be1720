"""Tells what is ignored: by Git's word in a checkout, and elsewhere by `.gitignore` files."""

from __future__ import annotations

import os
import re
import sys
import unicodedata
from collections.abc import Iterable, Set
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from precision_lint.source import git

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Ignores(NamedTuple):
    """What is known of the paths below a folder."""

    layers: tuple[tuple[int, GitIgnoreSpec], ...] = ()
    """Ignore files from the outermost inwards, each with the length of its folder's path."""
    listed: Set[str] = frozenset()
    """The files that Git lists, and their folders."""
    only_listed: bool = False

    def extended(self, folder: str, name: str = ".gitignore") -> Ignores:
        """Add an ignore file of `folder`, if it matters and can be read."""
        if self.only_listed:
            return self
        try:
            text = Path(folder, name).read_text("utf-8-sig", "surrogateescape")
        except OSError:
            return self
        lines = [_exact(line) for line in text.splitlines() if line.strip("!/ ") and line[0] != "#"]
        if not lines:
            return self

        from pathspec import GitIgnoreSpec

        patterns: list[Any] = []
        for line in lines:
            with suppress(ValueError, re.error):  # Git skips a malformed pattern.
                patterns += GitIgnoreSpec.from_lines([line]).patterns
        layer = len(os.path.join(folder, "")), GitIgnoreSpec(patterns)
        return self._replace(layers=(*self.layers, layer))

    def ignores(self, path: str, is_folder: bool) -> bool:
        """Whether a path in a folder that is not ignored is. The innermost opinion decides."""
        if _folded(path) in self.listed:
            return False
        for prefix, spec in reversed(self.layers):
            verdict = spec.check_file(f"{path[prefix:]}/\0{'d' if is_folder else 'f'}").include
            if verdict is not None:
                return verdict
        return self.only_listed


def _exact(line: str) -> str:
    """Make a pattern match an entry and nothing in it, as in Git, by ending both in a mark.

    Otherwise `out/**` would match `out` itself, and `!src/` every file in `src`.
    """
    sign = "!" * line.startswith("!")
    line = re.sub(r"(?<!\\) +$", "", line.removeprefix(sign))
    body = line.removesuffix("/")
    body = body + "/*" * body.endswith("/**") if "/" in body else f"**/{body}"
    return f"{sign}{body}/\0{'d' if line.endswith('/') else '?'}"


def _folded(path: str) -> str:
    """Where the file system ignores case, Git's index may spell a name otherwise than the disk."""
    if sys.platform in ("darwin", "win32"):
        return unicodedata.normalize("NFC", os.path.normcase(path)).lower()
    return path


def inherited(folder: Path, skipped: Iterable[str] = ()) -> Ignores:
    """What the repository around `folder` ignores in it. A folder ignored whole is searched."""
    chain = [folder, *folder.parents]
    depth = next((n for n, above in enumerate(chain) if os.path.exists(above / ".git")), None)
    if depth is None:
        return Ignores()
    top, listed = chain[depth], set()
    names = git.listed(top, folder, skipped)
    base = os.path.join(top, "")
    for name in names or ():
        name = name.removesuffix("/")
        while name and (key := _folded(base + name)) not in listed:
            listed.add(key)
            name = name.rpartition("/")[0]
    if names is not None and not git.is_ignored(top, folder):
        return Ignores((), listed, only_listed=True)

    ignores = Ignores().extended(str(top), ".git/info/exclude")
    for above in reversed(chain[1 : depth + 1]):
        ignores = ignores.extended(str(above))
    way = [str(step) for step in chain[:depth]]
    layers = [
        layer
        for layer in ignores.layers
        if not any(Ignores((layer,)).ignores(step, True) for step in way if len(step) > layer[0])
    ]
    return Ignores(tuple(layers), listed)
