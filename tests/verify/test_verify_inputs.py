"""Bad input, case layouts, git revisions and trace files. No TensorFlow runs here."""

import json
import subprocess
import sys
import zipfile

import pytest
from verify.verify_support import FIXTURES, run_command

from precision_lint.runtime import cases, programs, protecting, traces
from precision_lint.runtime.results import VerifyError

STORED = FIXTURES / "stored/version1.trace"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.py", "absent.py: no such file or folder"),
        ("book.ipynb", "book.ipynb: not a Python script"),
        ("empty", "empty: found no script to verify"),
        ("train.py --before nowhere", "nowhere: no such file or folder, and not a git revision"),
        ("train.py --before empty", "empty: this folder has no other train.py"),
        ("train.py --against book.ipynb", "book.ipynb: not a precision-lint trace"),
        ("train.py --against absent", "absent: No such file or directory"),
        ("train.py --record a --against b", "--record and --against exclude each other"),
        ("train.py --record train.py", "train.py: this would overwrite"),
        ("train.py --html absent/page.html", "absent/page.html: its folder does not exist"),
        ("train.py --python absent", "--python: absent is not an executable"),
        ("train.py --backend jax --target keras2", "--backend jax needs --target keras3"),
        ("train.py --device tpu", "--device tpu needs --tpu NAME"),
    ],
)
def test_bad_input_is_exit_2_with_file_and_cause(tmp_path, arguments, message):
    write(tmp_path, {"train.py": "", "book.ipynb": "{}", "empty/readme": ""})
    done = run_command(*arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f"error: {message}")


def test_an_interpreter_without_tensorflow_is_named(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    write(tmp_path, {"train.py": ""})
    done = run_command("train.py", "--python", "bare", "--legacy-python", "bare", cwd=tmp_path)
    assert done.returncode == 2
    assert "bare/bin/python cannot import TensorFlow: ModuleNotFoundError" in done.stdout


def test_a_stored_trace_opens_and_holds_only_json_and_plain_arrays():
    trace = traces.load(STORED)
    assert [step["scale"] for step in trace["steps"]] == [32768, 32768, 32768, 16384, 16384]
    with zipfile.ZipFile(STORED) as archive:
        for name in set(archive.namelist()) - {"trace.json", "control.json"}:
            assert archive.read(name)[10:].startswith(b"{'descr': '<f"), name


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 99}, "format version 99.*record it again"), ({"steps": None}, "lacks `steps`")],
)
def test_a_trace_that_cannot_be_read_says_why(tmp_path, change, message):
    manifest = {key: v for key, v in (traces.load(STORED) | change).items() if v is not None}
    with zipfile.ZipFile(tmp_path / "other.trace", "w") as archive:
        archive.writestr("trace.json", json.dumps(manifest))
    with pytest.raises(VerifyError, match=message):
        traces.load(tmp_path / "other.trace")


def test_a_trace_knows_whether_the_script_has_changed_since():
    before, after = (programs.in_folder(STORED.with_name(f)) for f in ("before.py", "keras3.py"))
    assert traces.records(traces.load(STORED), before)
    assert not traces.records(traces.load(STORED), after)


def test_a_folder_holds_fixtures_projects_and_plain_scripts(tmp_path):
    empty = ["rule/file/before.py", "rule/file/keras2.py", "rule/file/keras3.py", "helper.py"]
    empty += ["rule/tree/before/main.py", "rule/tree/keras3/main.py", "app/main.py", "app/util.py"]
    write(tmp_path, dict.fromkeys(empty, ""))
    write(tmp_path, {"plain.py": "import helper", "app/args.txt": "--name 'a b'\n\n"})
    write(tmp_path, {"pyproject.toml": '[tool.precision-lint]\ntarget = "keras3"\n'})

    def summary(found):
        return {
            case.name: {
                t: p and p.script.relative_to(tmp_path).as_posix() for t, p in case.migrated.items()
            }
            for case in found
        }

    assert summary(cases.discover(tmp_path)) == {
        "plain.py": {"keras3": None},
        "app --name 'a b'": {"keras3": None},
        "app": {"keras3": None},
        "rule/file": {"keras2": "rule/file/keras2.py", "keras3": "rule/file/keras3.py"},
        "rule/tree": {"keras3": "rule/tree/keras3/main.py"},
    }
    assert list(summary(cases.discover(tmp_path / "rule", ["keras2"]))) == ["file"]


def test_a_git_revision_restores_tracked_files_and_keeps_the_data(tmp_path):
    project = tmp_path / "project"
    write(project, {"train.py": "old", "lib/gone.py": "gone"})

    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *identity, *arguments], cwd=project, check=True, capture_output=True)

    git("init")
    git("add", ".")
    git("commit", "--no-gpg-sign", "-m", "Start")
    git("rm", "lib/gone.py")
    write(project, {"train.py": "new", "added.py": "added", "data.csv": "data"})
    git("add", "added.py")

    protecting.build(
        programs.earlier(programs.in_folder(project / "train.py"), "HEAD"), tmp_path / "m"
    )

    image = tmp_path / "m" / project.relative_to("/")
    found = {p.name: p.read_text() for p in (*image.glob("*.*[yv]"), *image.glob("lib/*"))}
    assert found == {"train.py": "old", "gone.py": "gone", "data.csv": "data"}
    assert (project / "train.py").read_text() == "new"
    assert not (project / "lib").exists()
    with pytest.raises(VerifyError, match=r"added\.py does not exist at HEAD"):
        programs.earlier(programs.in_folder(project / "added.py"), "HEAD")


def test_a_copy_of_the_project_gives_the_script_at_the_same_place(tmp_path):
    write(tmp_path, {"new/src/train.py": "", "old/src/train.py": ""})
    migrated = programs.Program(tmp_path / "new", tmp_path / "new/src/train.py", tmp_path / "new")
    original = programs.earlier(migrated, str(tmp_path / "old"))
    assert (original.script, original.cwd) == (tmp_path / "old/src/train.py", tmp_path / "old")
