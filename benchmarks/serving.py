"""Edits a file in the language server, and compares its findings with a cold run's."""

from __future__ import annotations

import ast
import asyncio
import json
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import measuring
from lsprotocol import types
from pygls.lsp.client import LanguageClient
from pygls.uris import to_fs_path

PATIENCE = 1800
# The last edit holds this, so that a server which stops looking cannot pass.
PLANTED = "import tensorflow as tf; tf.keras.mixed_precision.experimental.global_policy()"

Finding = tuple[str, int, int, str, str]


class Session(NamedTuple):
    latencies: list[float]
    """Seconds from each edit to its diagnostics."""
    memory: tuple[int, int]
    """Bytes resident in all the server's processes, before the first edit and after the last."""
    served: list[Finding]
    cold: list[Finding]
    errors: list[str]


def edited(text: str, number: int, planted: bool) -> str:
    """A new statement before the last of one function. The functions take turns."""
    lines = text.split("\n")
    ends = [
        node.body[-1]
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.FunctionDef) and not hasattr(node.body[-1], "decorator_list")
    ]
    ends = [end for end in ends if not lines[end.lineno - 1][: end.col_offset].strip()]
    end = ends[number % len(ends)]
    statement = f"revision = {number}; {PLANTED}" if planted else f"revision = {number}"
    lines.insert(end.lineno - 1, lines[end.lineno - 1][: end.col_offset] + statement)
    return "\n".join(lines)


def run(command: Path, root: Path, path: Path, edits: int, *, compare: bool = True) -> Session:
    """To `compare`, the last edit is saved and every file of the project is opened."""
    return asyncio.run(_session(command, root.resolve(), path.resolve(), edits, compare))


async def _session(command: Path, root: Path, path: Path, edits: int, compare: bool) -> Session:
    client, news = LanguageClient("benchmark", "1"), asyncio.Event()
    published: dict[str, types.PublishDiagnosticsParams] = {}
    errors: list[str] = []

    @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def receive(params: types.PublishDiagnosticsParams) -> None:
        published[params.uri] = params
        news.set()

    @client.feature(types.WINDOW_SHOW_MESSAGE)
    def complain(params: types.ShowMessageParams) -> None:
        errors.append(params.message)

    async def until(file: Path, version: int) -> None:
        while getattr(published.get(file.as_uri()), "version", None) != version:
            news.clear()
            await asyncio.wait_for(news.wait(), PATIENCE)

    def open_file(file: Path) -> None:
        item = types.TextDocumentItem(file.as_uri(), "python", 0, file.read_text("utf-8-sig"))
        client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    async def edit(version: int, text: str) -> float:
        document = types.VersionedTextDocumentIdentifier(version, path.as_uri())
        change = types.TextDocumentContentChangeWholeDocument(text)
        start = time.perf_counter()
        client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        await until(path, version)
        return time.perf_counter() - start

    await client.start_io(str(command), "server")
    general = types.GeneralClientCapabilities(position_encodings=["utf-32"])
    capabilities = types.ClientCapabilities(general=general)
    await client.initialize_async(types.InitializeParams(capabilities, root_uri=root.as_uri()))
    client.initialized(types.InitializedParams())
    open_file(path)
    await until(path, 0)

    original, before, latencies = path.read_text("utf-8-sig"), measuring.resident(), []
    for number in range(1, edits + 1):
        latencies.append(await edit(number, edited(original, number, planted=False)))
    memory = before, measuring.resident()

    if compare:
        path.write_text(last := edited(original, 0, planted=True), "utf-8")
        others = [file for file in root.rglob("*.py") if file != path]
        for file in others:
            open_file(file)
        await edit(edits + 1, last)
        for file in others:
            await until(file, 0)
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    served = [
        (to_fs_path(uri), at.line + 1, at.character + 1, found.code, found.message.split("\n")[0])
        for uri, params in published.items()
        for found in params.diagnostics
        for at in [found.range.start]
    ]
    return Session(
        latencies, memory, sorted(served), _cold(command, root) if compare else [], errors
    )


def _cold(command: Path, root: Path) -> list[Finding]:
    arguments = [command, "--no-cache", "--exit-zero", "--output-format=json"]
    output = subprocess.run(arguments, cwd=root, capture_output=True, check=True).stdout
    return sorted(
        (found["filename"], *found["location"].values(), found["code"], found["message"])
        for found in json.loads(output)
        if found["filename"].endswith(".py")
    )
