"""The note that a fix of several files leaves in the project's root while it renames them."""

import os
from pathlib import Path

NAME = ".precision-lint-journal.json"


def unfinished(root: Path) -> str | None:
    """Say so if a fix of this project was cut short."""
    if not os.path.exists(root / NAME):
        return None
    return f"{root / NAME}: a fix of several files is unfinished; run --fix to complete it"
