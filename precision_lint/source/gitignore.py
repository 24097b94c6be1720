"""Applies the `.gitignore` files that govern a folder."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Ignores(NamedTuple):
    """Ignore files from the outermost inwards, each with the length of its folder's path."""

    layers: tuple[tuple[int, GitIgnoreSpec], ...] = ()

    def extended(self, folder: str, name: str = ".gitignore") -> Ignores:
        """Add an ignore file of `folder`, if it can be read."""
        try:
            text = Path(folder, name).read_text("utf-8-sig", "surrogateescape")
        except OSError:
            return self
        lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
        if not lines:
            return self

        from pathspec import GitIgnoreSpec

        try:
            spec = GitIgnoreSpec.from_lines(lines)
        except ValueError:  # Git skips a malformed pattern and keeps the rest.
            valid = []
            for line in lines:
                with suppress(ValueError):
                    GitIgnoreSpec.from_lines([line])
                    valid.append(line)
            spec = GitIgnoreSpec.from_lines(valid)
        return Ignores((*self.layers, (len(os.path.join(folder, "")), spec)))

    def ignores(self, path: str, is_folder: bool) -> bool:
        """Whether Git would ignore a path. The innermost file with an opinion decides."""
        for prefix, spec in reversed(self.layers):
            verdict = spec.check_file(path[prefix:] + "/" * is_folder).include
            if verdict is not None:
                return verdict
        return False


def inherited(folder: Path) -> Ignores:
    """The ignore files above `folder` in its repository, but for any that ignores it whole."""
    chain = [folder, *folder.parents]
    top = next((index for index, above in enumerate(chain) if os.path.exists(above / ".git")), None)
    if top is None:
        return Ignores()
    ignores = Ignores().extended(str(chain[top]), ".git/info/exclude")
    for above in reversed(chain[1 : top + 1]):
        ignores = ignores.extended(str(above))
    return Ignores(
        tuple(
            layer
            for layer in ignores.layers
            if top == 0 or not Ignores((layer,)).ignores(str(folder), is_folder=True)
        )
    )
