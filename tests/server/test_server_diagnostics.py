"""What the server publishes, as files, settings and folders change."""

import asyncio
import os
import signal
import sys
from pathlib import Path

import pytest
from lsprotocol import types
from scratch import GOVERNED, LEGACY, MIGRATED, execute, lint, project
from server_support import until

pytestmark = pytest.mark.asyncio

FLOAT32 = GOVERNED["main.py"].replace("mixed_float16", "float32")
CUSTOM_LOOP = """\
import tensorflow as tf

optimizer = tf.keras.mixed_precision.LossScaleOptimizer(tf.keras.optimizers.SGD())
scaled = optimizer.get_scaled_loss(tf.ones(1))
"""


async def test_buffers_count_and_the_disk_does_not(start, tmp_path):
    editor = await start(project(tmp_path, {"a.py": MIGRATED}))
    editor.open("a.py", LEGACY)
    [found] = await editor.shows("a.py", "PRC102")
    assert editor.within("a.py", found.range).startswith("tf.keras.mixed_precision.experimental")
    assert (found.source, found.severity) == ("precision-lint", types.DiagnosticSeverity.Warning)
    for name in ("never/saved.py", "untitled:Untitled-1", "script"):
        editor.open(name, LEGACY)
        await editor.shows(name, "PRC102")
    editor.close("a.py")
    await editor.shows("a.py")
    assert (tmp_path / "a.py").read_text() == MIGRATED


async def test_an_edit_reaches_the_other_open_files(start, tmp_path):
    editor = await start(project(tmp_path, GOVERNED))
    editor.open("network.py")
    [found] = await editor.shows("network.py", "PRC201")
    place = found.related_information[0].location
    assert place.uri == editor.uri("main.py")
    assert "mixed_float16" in editor.within("main.py", place.range)
    editor.open("main.py", FLOAT32)
    await editor.shows("network.py")
    editor.close("main.py")
    await editor.shows("network.py", "PRC201")


async def test_a_burst_of_edits_is_published_once_and_for_its_last_version(start, tmp_path):
    editor = await start(project(tmp_path, {}))
    editor.open("a.py", LEGACY)
    for length in range(len(MIGRATED) + 1):
        editor.type("a.py", MIGRATED[:length])
    await editor.shows("a.py")
    assert [each.version for each in editor.published] == [editor.versions["a.py"]]


async def test_half_typed_code(start, tmp_path):
    editor = await start(project(tmp_path, GOVERNED))
    editor.open("network.py")
    whole, codes = GOVERNED["network.py"], set()
    broken = [
        "\0",
        "x = '\ud83d'\n(",
        "# coding: nonsense\n",
        "# coding: hex\n",
        "(" * 500,
        "\ufeff",
    ]
    for text in [*(whole[:length] for length in range(0, len(whole), 5)), *broken]:
        editor.type("network.py", text)
        codes.update(found.code for found in await editor.diagnostics("network.py"))
        assert await editor.hover("network.py", "|") is None
        await editor.hinted("network.py")
        await editor.actions("network.py")
    assert "PRC001" in codes and not editor.client.messages
    editor.type("network.py", whole)
    await editor.shows("network.py", "PRC201")


async def test_files_that_are_not_checked(start, tmp_path):
    editor = await start(project(tmp_path, {}, 'exclude = ["old"]'))
    others = ".venv/lib/site-packages/a.py", "a.ipynb", "git:/a.py"
    for name in (*others, "old/a.py", "a.py"):
        editor.open(name, LEGACY)
    editor.open("notes.md", LEGACY, "markdown")
    await editor.shows("a.py", "PRC102")
    assert {each.uri for each in editor.published if each.diagnostics} == {editor.uri("a.py")}
    assert await editor.actions("old/a.py", "|tf.keras") == []


async def test_a_check_that_comes_before_the_poll_does_not_hide_a_change(start, tmp_path):
    files = {"a.py": CUSTOM_LOOP, "requirements.txt": "tensorflow==2.15.0\n"}
    editor = await start(project(tmp_path, files, 'select = ["PRC1"]'))
    editor.open("a.py")
    await editor.shows("a.py")
    for requirement, is_stale in [(">=2.16", True), ("==2.15.0", False)] * 2:
        (tmp_path / "requirements.txt").write_text(f"tensorflow{requirement}\n")
        editor.type("a.py", CUSTOM_LOOP)
        await editor.diagnostics("a.py")
        await until(lambda is_stale=is_stale: bool(editor.latest("a.py")) == is_stale)
    assert editor.latest("a.py") == []


async def test_it_follows_the_settings_on_disk_without_being_told(start, tmp_path):
    editor = await start(project(tmp_path, {"a.py": CUSTOM_LOOP}, 'select = ["PRC1"]'))
    (tmp_path / "requirements.txt").write_text("tensorflow==2.15.0\n")
    editor.open("a.py")
    await editor.shows("a.py")
    (tmp_path / "requirements.txt").write_text("tensorflow>=2.16\n")
    await until(lambda: editor.latest("a.py"))
    codes = [found.code for found in editor.latest("a.py")]

    project(tmp_path, {}, 'select = ["PRC1"]\nbaseline = "ci/known"')
    await until(lambda: editor.client.messages)
    assert "no such baseline" in editor.client.messages[0].message
    await editor.shows("a.py", *codes)
    (tmp_path / "ci").mkdir()
    assert lint(tmp_path, "--write-baseline").returncode == 0
    await editor.shows("a.py")
    (tmp_path / "ci/known").write_text('{"version": 1, "findings": []}')
    await editor.shows("a.py", *codes)


async def test_a_mistake_in_the_settings_is_shown_once_and_as_text(start, tmp_path):
    editor = await start(project(tmp_path, {}, '"[a](command:b)" = 1'))
    editor.open("a.py", LEGACY)
    await editor.shows("a.py")
    editor.type("a.py", LEGACY + "\n")
    await editor.shows("a.py")
    project(tmp_path, {}, "")
    await editor.shows("a.py", "PRC102")
    [shown] = editor.client.messages
    assert "unknown key `[a] (command:b)`" in shown.message


async def test_a_closed_file_changes_for_a_client_that_watches(start, tmp_path):
    editor = await start(project(tmp_path, GOVERNED), like="visual-studio-code")
    editor.open("network.py")
    await editor.shows("network.py", "PRC201")
    assert types.WORKSPACE_DID_CHANGE_WATCHED_FILES in [each.method for each in editor.registered]
    (tmp_path / "main.py").write_text(FLOAT32)
    event = types.FileEvent(editor.uri("main.py"), types.FileChangeType.Changed)
    editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))
    await editor.shows("network.py")


async def test_the_clients_settings_override_the_projects(start, tmp_path):
    project(tmp_path, {"a.py": LEGACY}, 'ignore = ["PRC102"]')
    editor = await start(tmp_path, options={"select": ["PRC1"]})
    editor.open("a.py")
    await editor.shows("a.py", "PRC102")
    editor.configure({"select": ["PRC2"], "target": None})
    await editor.shows("a.py")
    editor.configure({"target": "keras4"})
    await until(lambda: editor.client.messages)
    assert "the editor's settings: `target` cannot be" in editor.client.messages[0].message
    editor.configure({})
    await editor.shows("a.py", "PRC102")


async def test_a_client_that_can_only_push_its_settings(start, tmp_path):
    editor = await start(project(tmp_path, {"a.py": LEGACY}), like=None)
    editor.open("a.py")
    await editor.shows("a.py", "PRC102")
    settings = {"precision-lint": {"ignore": ["PRC102"]}, "python": {}}
    editor.client.workspace_did_change_configuration(types.DidChangeConfigurationParams(settings))
    await editor.shows("a.py")


async def test_each_project_and_folder_has_its_own_settings(start, tmp_path):
    project(tmp_path / "one", {"a.py": LEGACY})
    project(tmp_path / "one/inner", {"a.py": LEGACY}, 'ignore = ["PRC102"]')
    project(tmp_path / "two", GOVERNED)
    (tmp_path / "two/pyproject.toml").unlink()
    editor = await start(tmp_path / "one")
    editor.root = tmp_path
    for name in ("one/a.py", "one/inner/a.py", "two/network.py"):
        editor.open(name)
    await editor.shows("one/a.py", "PRC102")
    await editor.shows("one/inner/a.py")
    await editor.shows("two/network.py")
    added = types.WorkspaceFoldersChangeEvent([types.WorkspaceFolder(editor.uri("two"), "")], [])
    editor.client.workspace_did_change_workspace_folders(
        types.DidChangeWorkspaceFoldersParams(added)
    )
    await editor.shows("two/network.py", "PRC201")
    editor.configure({"select": ["PRC3"]}, "two")
    await editor.shows("two/network.py")
    await editor.shows("one/a.py", "PRC102")


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for each in lists for child in each.read_text().split()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
async def test_a_worker_is_replaced_and_none_outlives_the_server(start, tmp_path):
    editor = await start(project(tmp_path, {}))
    editor.open("a.py", LEGACY)
    await editor.shows("a.py", "PRC102")
    [worker] = [
        pid
        for pid in children(editor.process.pid)
        if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]
    os.kill(worker, signal.SIGKILL)
    editor.type("a.py", MIGRATED)
    await editor.shows("a.py")
    started = children(editor.process.pid)
    editor.process.kill()
    await asyncio.wait_for(editor.process.wait(), 30)
    await until(lambda: not any(map(is_running, started)))


async def test_without_pygls_only_the_server_is_refused(tmp_path):
    project(tmp_path, {"a.py": LEGACY})
    hidden = "import sys; sys.modules['pygls'] = sys.modules['lsprotocol'] = None"
    command = [sys.executable, "-c", f"{hidden}; from precision_lint.cli import main; main()"]
    refused = execute([*command, "server"], tmp_path)
    assert refused.returncode == 2 and "`server` extra" in refused.stderr
    assert "PRC102" in execute(command, tmp_path).stdout
