"""Connects the protocol's messages to the parts of the server."""

import asyncio
import os
import signal
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidRequest
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol
from pygls.protocol.json_rpc import RPCMessage, RPCRequest

from precision_lint import __version__
from precision_lint.config import discovery, launchers
from precision_lint.server import findings, hints, workers
from precision_lint.server.editor import NAME, Editor
from precision_lint.server.publishing import Publisher

_WATCHED = (
    f"**/*{{{','.join((*discovery.LINTED_SUFFIXES, *launchers.SUFFIXES))}}}",
    f"**/{{{','.join(('.gitignore', *launchers.PREFIXES))}}}*",
)


class _Protocol(LanguageServerProtocol):
    def handle_message(self, message: RPCMessage) -> None:
        """pygls leaves a request that follows `shutdown` without its answer."""
        if _shut_down.is_set() and isinstance(message, RPCRequest):
            error = JsonRpcInvalidRequest("the server has shut down").to_response_error()
            self._send_response(message.id, error=error)
        else:
            super().handle_message(message)


# Whole texts are sent, because pygls misplaces an edit that follows a form feed or U+2028.
server = LanguageServer(NAME, __version__, types.TextDocumentSyncKind.Full, protocol_cls=_Protocol)
editor = Editor(server)
linter = workers.Worker(editor, cache=True)
inspector = workers.Worker(editor, cache=False)
publisher = Publisher(editor, linter)
_tasks: list[asyncio.Task[None]] = []
_shut_down = asyncio.Event()


def serve() -> int:
    """Run until the client leaves, and give the exit status that the protocol asks for."""
    # On Windows, a worker cannot start while a read is pending on the standard input it inherits.
    messages = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGTERM, _terminate)
    try:
        server.start_io(messages)
    finally:
        workers.stop(linter, inspector)
    return 0 if _shut_down.is_set() else 1


def _terminate(number: int, frame: object) -> None:
    """An ordinary exit would wait for the thread that reads the next message."""
    workers.stop(linter, inspector)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


@server.feature(types.INITIALIZE)
def initialize(params: types.InitializeParams) -> None:
    editor.initial = params.initialization_options


@server.feature(types.INITIALIZED)
def initialized(params: types.InitializedParams) -> None:
    _tasks.extend(map(asyncio.create_task, [publisher.run(), publisher.poll()]))
    watchers = [{"globPattern": pattern} for pattern in _WATCHED]
    for capability, method, options in (
        ("watched_files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, {"watchers": watchers}),
        ("configuration", types.WORKSPACE_DID_CHANGE_CONFIGURATION, {"section": NAME}),
    ):
        if editor.supports(f"workspace.did_change_{capability}.dynamic_registration"):
            registration = types.Registration(method, method, options)
            server.client_register_capability(types.RegistrationParams([registration]))


@server.feature(types.SHUTDOWN)
def shutdown(params: None) -> None:
    _shut_down.set()
    for task in _tasks:
        task.cancel()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def edited(params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams) -> None:
    editor.update(params.text_document.uri)
    publisher.edited()


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def closed(params: types.DidCloseTextDocumentParams) -> None:
    editor.close(params.text_document.uri)
    publisher.closed(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
@server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def disk_changed(
    params: types.DidSaveTextDocumentParams | types.DidChangeWatchedFilesParams,
) -> None:
    publisher.disk_changed()


@server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
def settings_changed(params: types.DidChangeConfigurationParams) -> None:
    editor.pushed = params.settings.get(NAME) if isinstance(params.settings, dict) else None
    publisher.settings_changed()


@server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
def folders_changed(params: types.DidChangeWorkspaceFoldersParams) -> None:
    publisher.settings_changed()


@server.feature(
    types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([findings.QUICK_FIX, findings.FIX_ALL])
)
async def code_action(params: types.CodeActionParams) -> list[types.CodeAction]:
    path = await _path(params.text_document)
    # Without this, a client takes only commands, and the server has none.
    is_understood = editor.supports("text_document.code_action.code_action_literal_support")
    return await findings.offered(editor, linter, path, params) if path and is_understood else []


@server.feature(types.TEXT_DOCUMENT_HOVER)
async def hover(params: types.HoverParams) -> types.Hover | None:
    path = await _path(params.text_document)
    return await hints.hover(editor, inspector, path, params.position) if path else None


@server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
async def inlay_hint(params: types.InlayHintParams) -> list[types.InlayHint]:
    path = await _path(params.text_document)
    return await hints.inlay_hints(editor, inspector, path, params.range) if path else []


async def _path(document: types.TextDocumentIdentifier) -> Path | None:
    await publisher.configured.wait()
    return editor.path(document.uri)
