"""What one run of the engine is asked to do."""

from pathlib import Path
from typing import Literal, NamedTuple

Target = Literal["keras2", "keras3"]


class Settings(NamedTuple):
    """The flags and configuration of one project. Rules are named by code, prefix or name."""

    root: Path
    target: Target | None = None
    target_origin: str = ""
    select: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    per_file_ignores: tuple[tuple[str, tuple[str, ...]], ...] = ()
    assume_policy: str | None = None
    torch_version: str | None = None
    unsafe_fixes: bool = False
    cache: bool = True
    jobs: int | None = None
    members: tuple[Path, ...] = ()
    """Where no file marks a root, the paths given, which are then the whole project."""
    used_classes: tuple[str, ...] | None = None
    """If a run has shown which classes the program makes, no other is checked without a caller."""
