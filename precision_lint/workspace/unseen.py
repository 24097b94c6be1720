"""Finds the files that could run a module in ways that the analysis has not followed."""

import ast
import os
import re
from collections.abc import Iterator, Set
from pathlib import Path
from typing import NamedTuple

from precision_lint.config.discovery import every_file
from precision_lint.source.document import SourceError
from precision_lint.source.loading import load
from precision_lint.workspace import syntax
from precision_lint.workspace.outline import IMPORTERS
from precision_lint.workspace.workspace import Workspace, closure

_RUNNERS = IMPORTERS | {"exec", "run_path", "run_module", "spec_from_file_location", "load_source"}
_MAX_SCRIPT = 2**20


class User(NamedTuple):
    path: Path
    advice: str
    """What would let the analysis see it."""


def users(workspace: Workspace, home: Path) -> Iterator[User]:
    """The files that may import or run a module, or one that imports it."""
    workspace.looked_around = True
    seen, settings = closure([home], workspace.importers), workspace.settings
    files = sorted(
        {file for top in settings.members or [settings.root] for file in every_file(top)}
    )
    names = {_name(path) for path in seen}
    links = {_name(f) for f in files if f.is_symlink() and f.resolve() in seen} - names
    for file in files:
        path = file.resolve()
        known = path in workspace.digests
        if path in seen or path.suffix not in (".py", ".pyw", ".ipynb", ""):
            continue
        try:
            if not path.suffix and path.stat().st_size > _MAX_SCRIPT:
                continue
            data = workspace.unsaved.get(path) or path.read_bytes()
        except OSError as error:
            if path.suffix and os.path.lexists(path):
                yield User(file, f"make it readable ({error.strerror})")
            continue
        every = names | links
        mentioned = any(name.encode() in data for name in every)
        if advice := mentioned and _advice(path, data, every, links if known else every):
            yield User(file, advice)


def _name(path: Path) -> str:
    return path.parent.name if path.stem == "__init__" else path.stem


def _advice(path: Path, data: bytes, names: Set[str], unresolved: Set[str]) -> str | None:
    """An import of one of the `unresolved` names counts, and any other way to run one of all."""
    try:
        document = load(path, data)
        tree = document.parse()
    except SourceError:
        is_python = path.suffix or re.match(rb"#!.*python", data)
        mentions = _mentions(data.decode(errors="replace"), "import|run|exec", names)
        return "correct its syntax" if is_python and mentions else None
    cells = document.sources()
    if any(_mentions(cells[p.location.cell], "import|run|exec", names) for p in document.problems):
        return "correct its syntax"
    nodes = list(ast.walk(tree))
    calls = [node for node in nodes if syntax.called_name(node) in _RUNNERS]
    strings = [n.value for call in calls for n in ast.walk(call) if isinstance(n, ast.Constant)]
    magics = _mentions("\n".join(cells.values()), r"(?m:^\s*%?run\b)", names)
    if (magics and path.suffix == ".ipynb") or _mentions(" ".join(map(str, strings)), "", names):
        return "have it use an `import` statement"
    imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    if unresolved.isdisjoint(syntax.words(*imports)):
        return None
    return "name it too" if unresolved == names else "have it import the module by its own name"


def _mentions(text: str, verb: str, names: Set[str]) -> bool:
    lines = (line for line in text.splitlines() if re.search(verb, line))
    return any(not names.isdisjoint(re.findall(r"\w+", line)) for line in lines)
