"""What the client has told the server: its open files, its folders and their settings."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlparse

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from precision_lint.server.jobs.view import View
from precision_lint.server.text import Text
from precision_lint.source import saved_model
from precision_lint.source.document import CONFIG_SUFFIXES

NAME = "precision-lint"
PATIENCE = 5
"""Seconds to wait for the client's settings."""

_NOT_PLAIN_PYTHON = (".ipynb", *CONFIG_SUFFIXES, *saved_model.SUFFIXES)
_INSTALLED = frozenset({"site-packages", "dist-packages"})


class Buffer(NamedTuple):
    uri: str
    version: int | None
    text: str


class Editor:
    """Files are known by their resolved paths, as in the engine."""

    def __init__(self, server: LanguageServer) -> None:
        self.server = server
        self.buffers: dict[Path, Buffer] = {}
        self.revision = 0
        """Grows with every change to the open files."""
        self.epoch = 0
        self.initial: object = None
        self.pushed: object = None
        self._options: dict[Path | None, Mapping[str, object]] = {None: {}}

    def supports(self, capability: str) -> Any:
        with suppress(AttributeError):
            return attrgetter(capability)(self.server.client_capabilities)
        return None

    def view(self) -> View:
        texts = {path: buffer.text for path, buffer in self.buffers.items()}
        return View(texts, self._options, self.epoch)

    def path(self, uri: str) -> Path | None:
        """The path of an open file that the server checks."""
        return next((path for path, buffer in self.buffers.items() if buffer.uri == uri), None)

    def uri(self, path: Path) -> str:
        """A path as the client spells it, which may be through a link."""
        if path in self.buffers:
            return self.buffers[path].uri
        for folder, uri in self._folders().items():
            if path.is_relative_to(folder):
                return uri.rstrip("/") + path.as_uri()[len(folder.as_uri().rstrip("/")) :]
        return path.as_uri()

    def text(self, path: Path, on_disk: str = "") -> Text:
        text = self.buffers[path].text if path in self.buffers else on_disk
        return Text(text, self.server.workspace.position_codec)

    def update(self, uri: str) -> None:
        document = self.server.workspace.get_text_document(uri)
        path = self.path(uri) or self._place(uri)
        if path and _is_checked(path, document.language_id):
            self.buffers[path] = Buffer(uri, document.version, document.source)
            self.revision += 1

    def close(self, uri: str) -> None:
        if path := self.path(uri):
            del self.buffers[path]
            self.revision += 1

    async def read_settings(self) -> None:
        """What the client answers or has pushed overrides its initialization options."""
        scopes: dict[Path | None, str | None] = {None: None}
        scopes.update(self._folders().items())
        answers: Sequence[object] = ()
        if self.supports("workspace.configuration"):
            items = [types.ConfigurationItem(uri, NAME) for uri in scopes.values()]
            request = self.server.workspace_configuration_async(types.ConfigurationParams(items))
            with suppress(JsonRpcException, asyncio.TimeoutError):
                answers = await asyncio.wait_for(request, PATIENCE) or ()
        answered = dict(zip(scopes, answers, strict=False))
        self._options = {
            folder: _table(self.initial) | (_table(answered.get(folder)) or _table(self.pushed))
            for folder in scopes
        }

    def _folders(self) -> dict[Path, str]:
        workspace = self.server.workspace
        uris = [folder.uri for folder in workspace.folders.values()] or [workspace.root_uri]
        return {Path(name).resolve(): uri for uri in uris if uri and (name := _file_name(uri))}

    def _place(self, uri: str) -> Path | None:
        """A file that has no name yet counts as one in the first folder."""
        if name := _file_name(uri):
            return Path(name).resolve()
        if (parts := urlparse(uri)).scheme in ("untitled", "file"):
            folder = next(iter(self._folders()), Path.cwd())
            return folder / f"<{quote(parts.path, safe='')}>.py"
        return None


def _file_name(uri: str) -> str | None:
    """pygls would take `localhost` for another machine."""
    return to_fs_path(uri.replace("file://localhost/", "file:///", 1))


def _is_checked(path: Path, language: str | None) -> bool:
    if path.suffix.lower() in _NOT_PLAIN_PYTHON or not _INSTALLED.isdisjoint(path.parts):
        return False
    is_named_so = path.suffix.lower() == ".py" and path.name[0] != "<"
    return (language or "").lower() == "python" or is_named_so


def _table(settings: object) -> dict[str, object]:
    """Settings may come bare, or under the server's name. Null leaves one unset."""
    inner = settings.get(NAME, settings) if isinstance(settings, dict) else None
    return {k: v for k, v in inner.items() if v is not None} if isinstance(inner, dict) else {}
