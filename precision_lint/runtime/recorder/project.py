"""Tells the user's own code from the libraries that it calls."""

from __future__ import annotations

import os
import sys

from .protection.image import is_within
from .schema import Job

_RECORDER = os.path.dirname(os.path.abspath(__file__))


class Project:
    """Its code lies under its root, or in a folder that the script itself adds to `sys.path`."""

    def __init__(self, job: Job) -> None:
        self._image, self._root = job["image"], job["root"]
        self._search_path = [os.path.realpath(entry) for entry in sys.path]
        prefixes = map(os.path.realpath, (sys.prefix, sys.base_prefix))
        self._libraries = [_RECORDER, *(p for p in prefixes if not is_within(self._root, p))]
        self._known: dict[str, str] = {}

    def real_path(self, path: str) -> str:
        """The real path of one of the project's files, as it is running. Empty for any other."""
        if path not in self._known:
            real = self._real(path)
            self._known[path] = real if os.path.isfile(path) and self._owns(real) else ""
        return self._known[path]

    def search_path(self, script: str) -> list[str]:
        """An editable install or PYTHONPATH must lead to this run's version of the project."""
        entries = [self._image * self._holds(entry) + entry for entry in self._search_path]
        root = self._image + self._root
        return [os.path.dirname(script), *entries, root, os.path.join(root, "src")]

    def _real(self, path: str) -> str:
        path = os.path.abspath(path)
        return path[len(self._image) :] if is_within(path, self._image) else path

    def _holds(self, path: str) -> bool:
        return is_within(path, self._root) and not self._is_installed(path)

    def _owns(self, path: str) -> bool:
        if self._is_installed(path):
            return False
        if is_within(path, self._root):
            return True
        added = {self._real(str(entry)) for entry in sys.path}.difference(self._search_path)
        downloaded = any(part.startswith(".") for part in path.split(os.sep))  # as by `torch.hub`
        return not downloaded and any(is_within(path, entry) for entry in added)

    def _is_installed(self, path: str) -> bool:
        in_packages = {"site-packages", "dist-packages"} & set(path.split(os.sep))
        return bool(in_packages) or any(is_within(path, folder) for folder in self._libraries)
