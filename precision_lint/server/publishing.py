"""Checks the open files after each change. Changes that arrive meanwhile share the next round."""

import asyncio
import logging
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from lsprotocol import types

from precision_lint.report.base import printable
from precision_lint.server import findings
from precision_lint.server.editor import NAME, Editor
from precision_lint.server.jobs import checking
from precision_lint.server.text import Text
from precision_lint.server.workers import Worker

POLL_SECONDS = 1.0
"""How often to look at the files that hold settings, since not every client watches files."""


class Publisher:
    def __init__(self, editor: Editor, worker: Worker) -> None:
        self.configured = asyncio.Event()
        self._editor, self._worker = editor, worker
        self._due = asyncio.Event()
        self._stale_settings = True
        self._stamps: checking.Stamps = {}
        self._published: dict[str, types.PublishDiagnosticsParams] = {}
        self._shown: set[str] = set()
        self._epoch = editor.epoch

    def edited(self) -> None:
        self._due.set()

    def disk_changed(self) -> None:
        self._editor.epoch += 1
        self._due.set()

    def settings_changed(self) -> None:
        self._stale_settings = True
        self.configured.clear()
        self.disk_changed()

    def closed(self, uri: str) -> None:
        if self._published.pop(uri, None):
            cleared = types.PublishDiagnosticsParams(uri, [])
            self._editor.server.text_document_publish_diagnostics(cleared)
        self._due.set()

    async def run(self) -> None:
        while True:
            self._due.clear()
            try:
                await self._round()
            except Exception as error:
                logging.exception("The check failed")
                self._show([f"the check crashed ({error!r}); please report this"])
            await self._due.wait()

    async def poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if (now := checking.stamped(self._stamps)) != self._stamps:
                self._stamps = now
                self.disk_changed()

    async def _round(self) -> None:
        editor = self._editor
        while self._stale_settings:
            self._stale_settings = False
            await editor.read_settings()
        self.configured.set()
        epoch = editor.epoch
        answer = await self._worker.ask(checking.check)
        if answer is None or self._stale_settings:
            return
        earlier, (checked, self._stamps) = self._stamps, answer
        if any(earlier.get(path, now) != now for path, now in self._stamps.items()):
            self.disk_changed()  # The poll has not seen this, so the answer may be a stored one.
        self._publish(checked)
        self._show(checked.errors)
        # A client asks again by itself only for the file that was edited.
        from_afar = epoch != self._epoch or len(editor.buffers) > 1
        self._epoch = epoch
        if from_afar and editor.supports("workspace.inlay_hint.refresh_support"):
            editor.server.workspace_inlay_hint_refresh(None)

    def _publish(self, checked: checking.Checked) -> None:
        editor = self._editor

        @cache
        def text(path: Path) -> Text:
            return editor.text(path, checked.texts.get(path, ""))

        for path, buffer in editor.buffers.items():
            ours = (found for found in checked.diagnostics if found.path == path)
            shown = [findings.converted(found, editor, text) for found in ours]
            message = types.PublishDiagnosticsParams(buffer.uri, shown, buffer.version)
            if message != self._published.get(buffer.uri):
                self._published[buffer.uri] = message
                editor.server.text_document_publish_diagnostics(message)

    def _show(self, errors: Iterable[str]) -> None:
        """Each error is shown once, until it has gone."""
        before, self._shown = self._shown, set(errors)
        for error in sorted(self._shown - before):
            message = printable(f"{NAME}: {error}").replace("](", "] (")  # VS Code makes links.
            shown = types.ShowMessageParams(types.MessageType.Error, message)
            self._editor.server.window_show_message(shown)
