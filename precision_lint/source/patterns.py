"""Matches paths against the globs of `exclude` and `per-file-ignores`."""

import glob
import re
from fnmatch import translate
from functools import cache
from pathlib import Path


def anchored(pattern: str, folder: Path) -> str:
    """Make a pattern that holds a slash relative to `folder`. A bare name matches anywhere."""
    if pattern.startswith("!"):
        return "!" + anchored(pattern[1:], folder)
    pattern = pattern.rstrip("/")
    if "/" not in pattern:
        return pattern
    base = glob.escape(folder.as_posix()).rstrip("/")
    if pattern.startswith(base + "/"):
        return pattern
    return f"{base}/{pattern.removeprefix('./').lstrip('/')}"


def matches(pattern: str, path: Path, root: Path) -> bool:
    """Whether a pattern names `path`, or one of its folders."""
    if pattern.startswith("!"):
        return not matches(pattern[1:], path, root)
    pattern = pattern.rstrip("/")
    if "/" not in pattern:
        parts = path.relative_to(root).parts if path.is_relative_to(root) else (path.name,)
        return any(map(_compiled(pattern).match, parts))
    name = path.as_posix()
    candidates = [name, name.removeprefix(root.as_posix().rstrip("/") + "/")]
    return any(_compiled(pattern).match(candidate) for candidate in candidates)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    spellings = {pattern, pattern.replace("/**/", "/").removeprefix("**/")}
    spellings |= {f"{spelling}/*" for spelling in spellings}
    return re.compile("|".join(translate(spelling) for spelling in sorted(spellings)))
