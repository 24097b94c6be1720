"""The corners of the protocol: ranges, URIs, capabilities, and the server's end."""

import asyncio
import json
import signal
import sys

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidRequest
from scratch import GOVERNED, LEGACY, project
from server_support import PATIENCE

pytestmark = pytest.mark.asyncio


async def test_a_selected_line_offers_no_fix_for_the_next(start, tmp_path):
    editor = await start(project(tmp_path, {"a.py": LEGACY}))
    editor.open("a.py")
    await editor.shows("a.py", "PRC102")
    for row, count in ((1, 0), (2, 2)):
        span = types.Range(types.Position(row, 0), types.Position(row + 1, 0))
        context = types.CodeActionContext([], only=["quickfix"])
        params = types.CodeActionParams(editor.document("a.py"), span, context)
        assert len(await editor.client.text_document_code_action_async(params)) == count


async def test_a_file_on_localhost_keeps_its_project(start, tmp_path):
    editor = await start(project(tmp_path, GOVERNED))
    uri = f"file://localhost{tmp_path}/network.py"
    editor.open(uri, GOVERNED["network.py"])
    await editor.shows(uri, "PRC201")


async def test_a_client_that_takes_only_commands_is_offered_no_action(start, tmp_path):
    editor = await start(project(tmp_path, {"a.py": LEGACY}), like=None, takes_actions=False)
    editor.open("a.py")
    await editor.shows("a.py", "PRC102")
    assert await editor.actions("a.py", "|tf.keras") == []


async def test_a_request_after_shutdown_is_refused(start, tmp_path):
    editor = await start(project(tmp_path, {"a.py": LEGACY}))
    editor.open("a.py")
    await editor.client.shutdown_async(None)
    with pytest.raises(JsonRpcInvalidRequest):
        await asyncio.wait_for(editor.hover("a.py", "|tf.keras"), PATIENCE)
    editor.client.exit(None)
    assert await editor.process.wait() == 0


async def test_a_server_that_is_terminated_leaks_nothing(tmp_path):
    project(tmp_path, {})
    item = {"uri": (tmp_path / "a.py").as_uri(), "languageId": "python", "version": 1}
    messages = [
        {"id": 1, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "initialized", "params": {}},
        {"method": "textDocument/didOpen", "params": {"textDocument": {**item, "text": LEGACY}}},
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    command = sys.executable, "-m", "precision_lint", "server"
    server = await asyncio.create_subprocess_exec(*command, **pipes)
    for body in (json.dumps({"jsonrpc": "2.0", **message}) for message in messages):
        server.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
    await asyncio.wait_for(server.stdout.readuntil(b"PRC102"), PATIENCE)
    server.terminate()
    assert await asyncio.wait_for(server.stderr.read(), PATIENCE) == b""
    server.stdin.close()
    await server.communicate()
    assert server.returncode == -signal.SIGTERM
