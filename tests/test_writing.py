"""Nothing is lost when writing goes wrong. Signals and limits are real, in a child process."""

from __future__ import annotations

import errno
import json
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import pytest
from scratch import WITHOUT_OVERRIDE, execute, project

from precision_lint.source import journal, writing
from precision_lint.source.document import Change
from precision_lint.source.loading import load

BEFORE = {"a.py": b"Policy(name, 128)\n", "b.py": b"optimizer\n"}
AFTER = {"a.py": b"Policy(name)\n" + b"#" * 5000, "b.py": b"LossScaleOptimizer(optimizer, 128)\n"}

CHILD = """
import os, resource, sys
from pathlib import Path
sys.path.insert(0, {tests!r})
from test_writing import changes, writing

def before_renaming(name, number):
    def hook(event, arguments):
        if event == "os.rename" and Path(arguments[1]).name == name:
            os.kill(os.getpid(), number)
    sys.addaudithook(hook)

{setup}
writing.write(changes(Path.cwd()), Path.cwd())
"""


def changes(root: Path) -> list[Change]:
    return [Change(load(root / n, BEFORE[n]), load(root / n, AFTER[n])) for n in BEFORE]


def contents(root: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in root.iterdir() if path.suffix != ".toml"}


def in_child(root: Path, setup: str, prefix: Sequence[str] = ()) -> tuple[int, str]:
    script = CHILD.format(tests=str(Path(__file__).parent), setup=setup)
    result = execute([*prefix, sys.executable, "-B", "-c", script], root)
    return result.returncode, result.stderr


@pytest.fixture
def root(tmp_path: Path) -> Path:
    return project(tmp_path, BEFORE)


def test_writing_keeps_modes_and_leaves_nothing_behind(root: Path) -> None:
    (root / "a.py").chmod(0o776)
    writing.write(changes(root), root)
    assert contents(root) == AFTER
    assert (root / "a.py").stat().st_mode & 0o777 == 0o776


def test_one_read_only_file_stops_its_whole_batch(root: Path) -> None:
    (root / "a.py").chmod(0o444)
    status, errors = in_child(root, "", WITHOUT_OVERRIDE)
    assert status == 1 and "a.py: not fixed, because the file is read-only" in errors
    assert contents(root) == BEFORE


def test_a_file_edited_meanwhile_is_not_overwritten(root: Path) -> None:
    (root / "a.py").write_bytes(b"mine\n")
    with pytest.raises(writing.WriteError, match=r"a\.py.*edited during the run"):
        writing.write(changes(root), root)
    assert contents(root) == {**BEFORE, "a.py": b"mine\n"}


def test_a_failed_rename_undoes_the_others(root: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    def replace(source: Path, target: Path) -> None:
        if target.name == "a.py":
            raise OSError(errno.EBUSY, "Device or resource busy")
        os.rename(source, target)

    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(writing.WriteError, match="busy"):
        writing.write(changes(root), root)
    assert contents(root) == BEFORE


def test_running_out_of_room_changes_nothing(root: Path) -> None:
    _, errors = in_child(root, "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))")
    assert "a.py: not fixed: File too large" in errors
    assert contents(root) == BEFORE


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_waits_for_the_batch(root: Path, number: int) -> None:
    # A job started in the background inherits an ignored SIGINT.
    listen = f"import signal; signal.signal({int(number)}, signal.SIG_DFL)"
    status, _ = in_child(root, f"{listen}; before_renaming('a.py', {int(number)})")
    assert status == -number
    assert contents(root) == AFTER


def test_a_kill_keeps_the_scale_and_the_next_run_completes_the_fix(root: Path) -> None:
    assert in_child(root, "before_renaming('a.py', 9)")[0] == -9
    assert [(root / name).read_bytes() for name in BEFORE] == [BEFORE["a.py"], AFTER["b.py"]]
    assert journal.unfinished(root)
    assert writing.recover(root) == [root / "a.py"]
    assert contents(root) == AFTER


def test_a_kill_before_any_rename_is_forgotten(root: Path) -> None:
    assert in_child(root, "before_renaming('b.py', 9)")[0] == -9
    assert writing.recover(root) == []
    assert contents(root) == BEFORE


def test_recovery_never_overwrites_later_work(root: Path) -> None:
    in_child(root, "before_renaming('a.py', 9)")
    (root / "a.py").write_bytes(b"mine\n")
    with pytest.raises(writing.WriteError, match=r"a\.py has changed since"):
        writing.recover(root)
    assert (root / "a.py").read_bytes() == b"mine\n"


def test_a_second_fix_must_wait(root: Path) -> None:
    def refuse() -> None:
        raise RuntimeError("locked")

    with writing.locked(root, refuse), pytest.raises(RuntimeError), writing.locked(root, refuse):
        pass
    with writing.locked(root, refuse):
        pass


def killed_with_journal(root: Path, convert: Callable[[dict], object]) -> None:
    in_child(root, "before_renaming('a.py', 9)")
    path = root / journal.NAME
    path.write_text(json.dumps(convert(json.loads(path.read_text()))))


def test_a_journal_of_version_1_is_completed(root: Path) -> None:
    killed_with_journal(root, lambda stored: stored["files"])
    assert writing.recover(root) == [root / "a.py"]
    assert contents(root) == AFTER


def test_a_journal_of_a_later_version_is_left_alone(root: Path) -> None:
    killed_with_journal(root, lambda stored: {**stored, "version": 99})
    with pytest.raises(writing.WriteError, match="version 99, needs a newer"):
        writing.recover(root)
    assert journal.unfinished(root)
