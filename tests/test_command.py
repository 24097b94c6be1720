"""The command from end to end."""

from __future__ import annotations

import codecs
import json
import os
import pty
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from scratch import (
    GOVERNED,
    LEGACY,
    MIGRATED,
    SPLIT,
    WITHOUT_OVERRIDE,
    environment,
    execute,
    findings,
    lint,
    notebook,
    project,
)

from precision_lint import __version__
from precision_lint.engine import registry


def test_check_then_diff_then_fix(tmp_path: Path) -> None:
    file = project(tmp_path, {"a b.py": LEGACY}, 'target = "keras2"') / "a b.py"
    checked = lint(tmp_path)
    assert checked.returncode == 1 and checked.stdout.startswith("a b.py:3:1: PRC102 [*] ")
    assert "Target keras2, because pyproject.toml says so." in checked.stderr
    assert "1 fixable with --fix" in checked.stderr
    assert lint(tmp_path, "--exit-zero").returncode == 0
    assert lint(tmp_path, "--statistics").stdout == "1  PRC102  [*] legacy-policy-function\n"

    shown = lint(tmp_path, "--diff")
    assert shown.returncode == 1 and f"+{MIGRATED.splitlines()[-1]}\n" in shown.stdout
    assert file.read_text() == LEGACY

    fixed = lint(tmp_path, "--fix", "--output-format=json")
    assert (fixed.returncode, fixed.stdout, file.read_text()) == (0, "[]\n", MIGRATED)
    assert "needs TensorFlow 2.4 to 2.15" in fixed.stderr
    assert lint(tmp_path, "--diff").returncode == 0


def test_ordinary_files_are_fixed_and_keep_their_bytes(tmp_path: Path) -> None:
    def spellings(text: str) -> dict[str, bytes]:
        return {
            "bom.py": codecs.BOM_UTF8 + text.encode(),
            "crlf.py": text.replace("\n", "\r\n").encode(),
            "mixed.py": text.replace("\n", "\r\n", 1).encode(),
            "latin.py": f"# coding: latin-1\n# café\n{text}".encode("latin-1"),
            "tabs.py": text.replace("\ntf.", "\f\nif True:\n\ttf.").encode(),
            "unended.py": text.rstrip().encode(),
            "名前.py": text.replace("\ntf.", "\n名前 = 'é'; tf.").encode(),
            "newer.py": f'type Pair[T] = list[T]\nx = f"{{a["b"]}}"\n{text}'.encode(),
            "book.ipynb": notebook("%%bash\nls", "!pip list", *text.split("\n\n")),
            "script": f"#!/usr/bin/env python\n{text}".encode(),
            "empty.py": b"",
        }

    project(tmp_path, spellings(LEGACY))
    (tmp_path / "link").symlink_to("script")
    found = json.loads(lint(tmp_path, ".", "link", "--output-format=json").stdout)
    places = {Path(f["filename"]).name: (f["cell"], *f["location"].values()) for f in found}
    assert len(found) == len(places) == 10
    assert (places["名前.py"], places["book.ipynb"]) == ((None, 3, 11), (4, 1, 1))
    assert lint(tmp_path, ".", "link", "--fix").returncode == 0
    assert {n: (tmp_path / n).read_bytes() for n in spellings("")} == spellings(MIGRATED)
    assert (tmp_path / "link").is_symlink()


def test_bad_files_are_named_and_the_run_goes_on(tmp_path: Path) -> None:
    bad: dict[str, str | bytes] = {
        "two.py": LEGACY + "print 'done'\n",
        "bytes.py": LEGACY.encode() + b"# \xff\n",
        "deep.py": LEGACY + "x = " + "[" * 9999 + "]" * 9999,
        "cut.ipynb": notebook(LEGACY)[:-30],
        "cell.ipynb": notebook("def broken(:", LEGACY),
    }
    project(tmp_path, {**bad, "good.py": LEGACY, "locked.py": LEGACY})
    (tmp_path / "locked.py").chmod(0o444)
    command = [*WITHOUT_OVERRIDE, sys.executable, "-m", "precision_lint"]
    result = execute([*command, ".", "missing.py", "--fix", "--output-format=concise"], tmp_path)
    assert result.returncode == 2
    assert "error: missing.py: No such file" in result.stderr
    assert "error: locked.py: not fixed, because the file is read-only" in result.stderr
    lines = {line.split(":")[0]: line for line in result.stdout.splitlines()}
    assert "Python 2" in lines["two.py"] and "not valid utf-8" in lines["bytes.py"]
    assert "too deeply" in lines["deep.py"] and "not valid JSON" in lines["cut.ipynb"]
    assert "cell 1:1:" in lines["cell.ipynb"] and "PRC102" in lines["locked.py"]
    assert (tmp_path / "good.py").read_text() == MIGRATED
    assert (tmp_path / "cell.ipynb").read_bytes() == notebook("def broken(:", MIGRATED)


def test_a_saved_config_is_read_only_when_named(tmp_path: Path) -> None:
    config = {"class_name": "PolicyV1", "config": {"name": "mixed_float16", "loss_scale": 128}}
    project(tmp_path, {"model.json": json.dumps(config)})
    assert findings(tmp_path) == []
    result = lint(tmp_path, "model.json", "--output-format=concise")
    assert result.stdout.startswith("model.json:1:16: PRC114") and "128" in result.stdout


def test_standard_input(tmp_path: Path) -> None:
    project(tmp_path, {**GOVERNED, "network.py": ""}, 'exclude = ["old"]')
    unsaved = lint(tmp_path, "-", "--stdin-filename=network.py", stdin=GOVERNED["network.py"])
    assert unsaved.stdout.startswith("network.py:5:") and "PRC201" in unsaved.stdout
    assert lint(tmp_path, "-", "--fix", stdin=LEGACY).stdout == MIGRATED
    assert lint(tmp_path, "--stdin-filename=old/a.py", "--fix", stdin=LEGACY).stdout == LEGACY
    assert (tmp_path / "network.py").read_text() == ""


def test_a_suppression_blocks_the_whole_fix_and_an_idle_one_is_reported(tmp_path: Path) -> None:
    kept = LEGACY.replace('("mixed_float16")', '(\n    "mixed_float16",\n)  # noqa: PRC102')
    project(tmp_path, {"a.py": kept, "b.py": "x = 1  # precision-lint: ignore[PRC102]\n"})
    assert findings(tmp_path, "--fix") == []
    assert (tmp_path / "a.py").read_text() == kept
    assert findings(tmp_path, "--extend-select=unused-suppression") == [("b.py", 1, "PRC002")]


def test_a_baseline_survives_moves_and_shows_what_is_new(tmp_path: Path) -> None:
    project(tmp_path, {"src/a.py": LEGACY, "src/b.py": LEGACY}, 'baseline = "known.json"')
    assert "create it with --write-baseline" in lint(tmp_path).stderr
    assert lint(tmp_path, "--write-baseline").returncode == 0
    assert lint(tmp_path, "--write-baseline", "src/a.py").returncode == 0
    project(tmp_path, {"src/a.py": LEGACY.replace("\ntf.", "\n\nif True:\n    tf.")}, None)
    assert findings(tmp_path / "src", "--baseline=../known.json") == []
    (tmp_path / "src/b.py").write_text(LEGACY + LEGACY)
    assert findings(tmp_path, "--baseline=known.json") == [("b.py", 6, "PRC102")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("{", "not valid JSON"), ("[]", "not a"), ('{"version": 9}', "version 9")],
)
def test_a_bad_baseline_is_neither_used_nor_overwritten(
    tmp_path: Path, content: str, cause: str
) -> None:
    project(tmp_path, {"a.py": LEGACY, "known.json": content})
    result = lint(tmp_path, "--fix", "--baseline=known.json", "--write-baseline")
    assert result.returncode == 2 and cause in result.stderr
    assert [(tmp_path / name).read_text() for name in ("a.py", "known.json")] == [LEGACY, content]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--select=legacy-polcy"], "did you mean `legacy-policy`"),
        (["--target=keras4"], "keras4"),
        (["--write-baseline"], "needs --baseline"),
        (["-", "a.py"], "standard input"),
        (["--diff", "--output-format=json"], "--diff prints a patch"),
        (["rule", "PRC1O1"], "did you mean `PRC1"),
    ],
)
def test_misuse_exits_with_2(tmp_path: Path, arguments: list[str], message: str) -> None:
    result = lint(project(tmp_path, {"a.py": ""}), *arguments)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def test_rule_version_and_verify(tmp_path: Path) -> None:
    listed = [line.split()[0] for line in lint(tmp_path, "rule").stdout.splitlines()]
    assert listed == list(registry.rules())
    page = lint(tmp_path, "rule", "half-precision-output").stdout
    rule = registry.rules()["PRC201"]
    assert all(
        part in page
        for part in (rule.why, rule.fix, [*rule.examples.values()][-1].good.splitlines()[-1])
    )
    assert lint(tmp_path, "--version").stdout == f"precision-lint {__version__}\n"
    assert "precision-lint verify" in lint(tmp_path, "verify", "--help").stdout


def test_a_fix_that_needs_another_file_names_it_and_waits(tmp_path: Path) -> None:
    result = lint(project(tmp_path, SPLIT), "precision.py", "--fix")
    assert result.returncode == 1 and "train.py" in result.stdout
    assert "loss_scale=128" in (tmp_path / "precision.py").read_text()
    assert (tmp_path / "train.py").read_text() == SPLIT["train.py"]


def test_parallel_fixes_give_the_result_of_one(tmp_path: Path) -> None:
    alone, shared = project(tmp_path / "alone", SPLIT), project(tmp_path / "shared", SPLIT)
    assert lint(alone, "--fix").returncode == 0
    with ThreadPoolExecutor(3) as pool:
        assert [run.returncode for run in pool.map(lint, [shared] * 3, ["--fix"] * 3)] == [0] * 3
    assert all((alone / name).read_text() == (shared / name).read_text() for name in SPLIT)
    assert "128" in (shared / "train.py").read_text()


def on_terminal(folder: Path, **extra: str) -> str:
    """Everything that a run writes to a terminal, with the progress bar due at once."""
    script = "from precision_lint.cli import main, terminal; terminal.PROGRESS_DELAY = 0; main()"
    reader, writer = pty.openpty()
    env = environment(TERM="xterm", **extra)
    output = b""
    with subprocess.Popen(
        [sys.executable, "-c", script, "--no-cache"],
        cwd=folder,
        stdout=writer,
        stderr=writer,
        env=env,
    ):
        os.close(writer)
        with suppress(OSError):
            while chunk := os.read(reader, 4096):
                output += chunk
    os.close(reader)
    return output.decode()


def test_colour_and_progress_are_for_terminals(tmp_path: Path) -> None:
    project(tmp_path, {"a.py": LEGACY})
    output = on_terminal(tmp_path)
    assert "\x1b[1;31mPRC102" in output and "Checking" in output
    assert "a.py:3:1: PRC102" in on_terminal(tmp_path, NO_COLOR="1")
    piped = lint(tmp_path)
    assert "\x1b" not in piped.stdout + piped.stderr


def test_an_unrelated_file_imports_nothing_heavy(tmp_path: Path) -> None:
    project(tmp_path, {"a.py": "print(1)\n", ".gitignore": "build/\n"})
    result = execute([sys.executable, "-X", "importtime", "-m", "precision_lint", "a.py"], tmp_path)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "precision_lint.engine.linting" in imported
    assert imported.isdisjoint({"libcst", "rich", "packaging", "yaml"})


def test_a_folders_suffixes_count_in_either_case(tmp_path: Path) -> None:
    project(tmp_path, {"A.PY": LEGACY, "B.IPYNB": notebook(LEGACY)})
    assert "Fixed 2 findings in 2 files" in lint(tmp_path, "--fix").stderr
