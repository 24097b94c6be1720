"""Finds the file that an import names, as Python would from the usual places."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

_INIT = os.sep + "__init__.py"


class Resolver:
    """Works on the list of the project's files, and never touches the disk."""

    def __init__(self, root: Path, files: Iterable[Path], packages: Collection[str]) -> None:
        self._packages = packages
        self._root = str(root)
        self._files = {str(path): path for path in files}
        self._folders: set[str] = set()
        for folder in {os.path.dirname(name) for name in self._files}:
            while folder not in self._folders:
                self._folders.add(folder)
                folder = os.path.dirname(folder)
        self._top_packages: dict[str, list[str]] = {}
        for folder in sorted(self._folders):
            parent, name = os.path.split(folder)
            if folder + _INIT in self._files and parent + _INIT not in self._files:
                self._top_packages.setdefault(name, []).append(parent)
        self._found: dict[tuple[str, str, int], list[Path]] = {}

    def resolve(self, importer: Path, name: str, level: int) -> list[Path]:
        """The packages on the way to a module and then the module, or nothing if it is outside."""
        key = os.path.dirname(importer), name, level
        if key not in self._found:
            self._found[key] = self._search(*key)
        return self._found[key]

    def submodule(self, package: Path, name: str) -> Path | None:
        folder = str(package).removesuffix(_INIT)
        return self._entry(folder + os.sep + name) if folder in self._folders else None

    def modules_in(self, package: Path) -> list[str]:
        folder = str(package).removesuffix(_INIT)
        found = (path.stem for name, path in self._files.items() if os.path.dirname(name) == folder)
        return sorted(stem for stem in found if stem != "__init__")

    def _entry(self, base: str) -> Path | None:
        found = self._files.get(base + _INIT) or self._files.get(base + ".py")
        return found or (Path(base) if base in self._folders else None)

    def _walk(self, start: str, parts: list[str]) -> list[Path]:
        chain = []
        for part in parts:
            start += os.sep + part
            entry = self._entry(start)
            if entry is None:
                return []
            chain.append(entry)
        return chain

    def _search(self, folder: str, name: str, level: int) -> list[Path]:
        parts = name.split(".") if name else []
        if level:
            for _ in range(level - 1):
                folder = os.path.dirname(folder)
            package = self._files.get(folder + _INIT) or Path(folder)
            inner = self._walk(folder, parts)
            return [package, *inner] if inner or not parts else []
        if not parts:
            return []
        if parts[0] in self._packages:
            shadow = self._files.get(f"{folder}{os.sep}{name}.py")
            return [shadow] if shadow and folder + _INIT not in self._files else []
        for start in self._search_path(folder, parts[0]):
            chain = self._walk(start, parts)
            if chain:
                return chain
        return []

    def _search_path(self, folder: str, top: str) -> list[str]:
        """Folders that are not packages first: inside a package, a neighbour is a last resort."""
        above = [folder]
        while above[-1] != self._root and above[-1] != os.path.dirname(above[-1]):
            above.append(os.path.dirname(above[-1]))
        plain = [start for start in above if start + _INIT not in self._files]
        sources = [start + os.sep + "src" for start in plain]
        owners = self._top_packages.get(top, [])
        elsewhere = owners if len(owners) == 1 else []
        named_root = [os.path.dirname(self._root)] if os.path.basename(self._root) == top else []
        return [*plain, *sources, *elsewhere, *named_root, *above]
