"""The engine's shortcuts change no finding, and a failure costs no more than it must."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from fixture_support import TARGETS, Linted, lint_files, lint_folder
from scratch import GOVERNED, LEGACY, MIGRATED, SPLIT, fixture_cases, lint, project

from precision_lint.config.settings import Target
from precision_lint.editing.draft import Draft
from precision_lint.engine import registry
from precision_lint.engine.entry_points import Explorers, Job
from precision_lint.findings import Finding
from precision_lint.interpreter import relevance, summaries
from precision_lint.interpreter.entries import Explorer
from precision_lint.interpreter.facts import Facts
from precision_lint.workspace import cache, workspace

CASES = fixture_cases()

# Only `compat.py` and `main.py` hold a word that has to do with precision or with Keras.
INDIRECT = {
    "compat.py": """\
import tensorflow as tf
from tensorflow.keras.mixed_precision.experimental import set_policy as choose

Net, Top, KIND = tf.keras.Sequential, tf.keras.layers.Dense, "softmax"
""",
    "network.py": """\
from compat import KIND, Net, Top


def build():
    return Net([Top(3, KIND)])
""",
    "main.py": """\
import compat
from network import build

compat.choose("mixed_float16")
build()
""",
    "unrelated.py": "import os\n\nprint(os.sep)\n",
    "broken.py": "print 'done'\n",
}


@pytest.fixture
def root(tmp_path: Path) -> Path:
    return tmp_path.resolve() / "project"


@pytest.fixture(autouse=True)
def store(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The cache's folder. Timestamps are trusted at once, as they are for files of some age."""
    monkeypatch.setenv("PRECISION_LINT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(workspace, "SETTLED_NS", 0)
    version = cache._tool_version()
    monkeypatch.setattr(cache, "_tool_version", lambda: version)
    return tmp_path / "cache"


@pytest.fixture
def analysed(monkeypatch: pytest.MonkeyPatch) -> list[object]:
    """Gains an entry for each script that this process runs."""
    entries: list[object] = []
    real = Explorers.explore

    def spy(explorers: Explorers, job: Job) -> Any:
        entries.extend([job] if job.entry.functions is not None else [])
        return real(explorers, job)

    monkeypatch.setattr(Explorers, "explore", spy)
    return entries


def check(root: Path, *names: str, **settings: Any) -> Linted:
    return lint_folder(root, names, **{"target": "keras2", **settings})


def places(result: Linted) -> list[tuple[str, str]]:
    return [(result.name(found.path), found.code) for found in result.diagnostics]


def all_fixtures(root: Path) -> Path:
    files = {f"{case}/{name}": data for case in CASES for name, data in CASES[case].items()}
    return project(root, files)


def read_everything(monkeypatch: pytest.MonkeyPatch) -> None:
    """Follow every call, each in its place, and take no quick look first."""
    monkeypatch.setattr(relevance, "is_related", lambda vm, function: True)
    monkeypatch.setattr(Explorer, "_is_routine", lambda *_: False)
    monkeypatch.setattr(Explorer, "_is_worth_running", lambda *_: True)
    monkeypatch.setattr(summaries.Summaries, "result", lambda *_: None)


def test_a_warm_cache_gives_the_same_findings_without_analysing(
    root: Path, analysed: list[object]
) -> None:
    plain = check(all_fixtures(root), target="keras3")
    assert len(plain.codes) > 40
    assert check(root, target="keras3", cache=True) == plain
    analysed.clear()
    assert check(root, target="keras3", cache=True) == plain
    assert analysed == []


@pytest.mark.parametrize("target", TARGETS)
def test_summaries_and_skipped_calls_change_no_finding(
    target: Target, monkeypatch: pytest.MonkeyPatch
) -> None:
    projects = {**CASES, "indirect": INDIRECT, "governed": GOVERNED, "split": SPLIT}
    filtered = {name: lint_files(files, target).report() for name, files in projects.items()}
    read_everything(monkeypatch)
    assert filtered == {
        name: lint_files(files, target).report() for name, files in projects.items()
    }


@pytest.mark.parametrize(
    ("name", "codes"),
    [("network.py", ["PRC201"]), ("unrelated.py", []), ("broken.py", ["PRC001"])],
)
def test_a_file_without_telling_words_is_judged_rightly_on_its_own(
    root: Path, name: str, codes: list[str]
) -> None:
    assert places(check(project(root, INDIRECT), name)) == [(name, code) for code in codes]


def edit_the_policy(root: Path) -> None:
    """The new name is as long as the old, and the file keeps its time of modification."""
    path = root / "main.py"
    status = path.stat()
    path.write_text(GOVERNED["main.py"].replace('"mixed_float16"', '"float32"      '))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def rename_the_model(root: Path) -> None:
    (root / "network.py").rename(root / "net.py")


def rename_the_model_and_its_import(root: Path) -> None:
    rename_the_model(root)
    (root / "main.py").write_text(GOVERNED["main.py"].replace("from network", "from net"))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (edit_the_policy, []),
        (lambda root: (root / "main.py").unlink(), []),
        (rename_the_model, [("net.py", "PRC201")]),
        (rename_the_model_and_its_import, [("net.py", "PRC201")]),
        (lambda root: (root / "main.py").rename(root / "run.py"), [("network.py", "PRC201")]),
    ],
    ids=["policy edited", "script deleted", "model renamed", "both renamed", "script renamed"],
)
def test_a_change_in_one_file_reaches_the_files_that_it_governs(
    root: Path,
    monkeypatch: pytest.MonkeyPatch,
    change: Callable[[Path], object],
    expected: list[tuple[str, str]],
) -> None:
    project(root, {**GOVERNED, "other.py": LEGACY.replace("mixed_float16", "float32")})
    for names in ((), ("network.py",)):
        assert ("network.py", "PRC201") in places(check(root, *names, cache=True))
    change(root)
    plain = check(root)
    assert places(plain) == [*expected, ("other.py", "PRC102")]
    model = next(root.glob("net*.py")).name
    assert places(check(root, model, cache=True)) == expected
    assert check(root, cache=True) == plain
    assert check(root, jobs=2) == plain
    read_everything(monkeypatch)
    assert check(root) == plain


def test_the_cache_keeps_settings_apart(root: Path) -> None:
    project(root, {"network.py": GOVERNED["network.py"]})
    assert check(root, cache=True).codes == set()
    assert check(root, cache=True, assume_policy="mixed_float16").codes == {"PRC201"}
    assert check(root, cache=True, assume_policy="mixed_float16", ignore=("PRC2",)).codes == set()


def test_cached_findings_are_still_fixed(root: Path) -> None:
    assert check(project(root, {"a.py": LEGACY}), cache=True).codes == {"PRC102"}
    assert check(root, cache=True, fix=True).files == {"a.py": MIGRATED.encode()}


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: b"\xff\xfe\0" + data,
        lambda data: data.replace(b"PRC201", b"PRC205"),
    ],
    ids=["empty", "cut short", "not text", "altered"],
)
def test_a_corrupt_cache_is_a_miss_and_is_replaced(
    root: Path, store: Path, analysed: list[object], damage: Callable[[bytes], bytes]
) -> None:
    expected = check(project(root, GOVERNED), cache=True)
    (file,) = store.rglob("*.cache")
    file.write_bytes(damage(file.read_bytes()))
    assert check(root, cache=True) == check(root, cache=True) == expected
    assert len(analysed) == 2


def test_the_cache_of_another_version_is_a_miss(
    root: Path, monkeypatch: pytest.MonkeyPatch, analysed: list[object]
) -> None:
    expected = check(project(root, GOVERNED), cache=True)
    monkeypatch.setattr(cache, "_tool_version", lambda: "newer")
    assert check(root, cache=True) == expected
    assert len(analysed) == 2


def test_a_cache_that_cannot_be_written_is_a_miss(
    root: Path, store: Path, analysed: list[object]
) -> None:
    store.write_text("A file stands where the folder should be, which stops even root.")
    expected = check(project(root, GOVERNED))
    assert check(root, cache=True) == check(root, cache=True) == expected
    assert len(analysed) == 3


def break_the_rule(monkeypatch: pytest.MonkeyPatch) -> None:
    rule = registry.rules()["PRC102"]

    def fragile(facts: Facts) -> Iterator[Finding]:
        for finding in rule.check(facts):
            if finding.site.module.path.name == "b.py":
                raise KeyError("unforeseen")
            yield finding

    monkeypatch.setitem(registry.rules(), rule.code, rule._replace(check=fragile))


def break_the_codemod(monkeypatch: pytest.MonkeyPatch) -> None:
    codemod = registry.codemod_for("PRC102", "keras")

    def fragile(finding: Finding, draft: Draft) -> None:
        codemod(finding, draft)
        if finding.site.module.path.name == "b.py":
            raise KeyError("unforeseen")

    monkeypatch.setitem(registry._CODEMODS, ("PRC102", "keras"), fragile)


@pytest.mark.parametrize("sabotage", [break_the_rule, break_the_codemod])
def test_a_crash_leaves_one_file_as_it_was_and_the_rest_is_fixed(
    root: Path, monkeypatch: pytest.MonkeyPatch, sabotage: Callable[[pytest.MonkeyPatch], None]
) -> None:
    another = "print(tf.keras.mixed_precision.experimental.get_layer_policy(layer))\n"
    files = {"a.py": f"import b\n{LEGACY}", "b.py": LEGACY + another, "c.py": LEGACY}
    sabotage(monkeypatch)
    for _ in ("cold cache", "warm cache"):
        result = check(project(root, files), fix=True, cache=True)
        (error,) = result.errors
        assert error.startswith(str(root / "b.py")) and "PRC102" in error and "unforeseen" in error
        assert {name: data.decode() for name, data in result.files.items()} == {
            "a.py": f"import b\n{MIGRATED}",
            "b.py": files["b.py"],
            "c.py": MIGRATED,
        }


def test_a_fix_that_needs_a_file_outside_the_paths_edits_nothing_and_names_it(root: Path) -> None:
    result = check(project(root, SPLIT), "precision.py", fix=True)
    assert b'mp.Policy("mixed_float16", loss_scale=128)' in result.files["precision.py"]
    assert result.files["train.py"].decode() == SPLIT["train.py"]
    (left,) = [found for found in result.diagnostics if found.code == "PRC104"]
    assert left.fix is None and "train.py" in left.message + left.help
    assert b"initial_scale=128" in check(root, fix=True).files["train.py"]


def test_the_code_of_the_project_is_never_run(root: Path) -> None:
    trap = f"open({str(root / 'ran')!r}, 'w').close()\n"
    files = {
        "setup.py": trap,
        "tensorflow/__init__.py": trap,
        "app/__init__.py": trap,
        "app/settings.py": f"NAME = 'mixed_float16'\n{trap}",
        "app/main.py": f"""\
import importlib

from keras.mixed_precision import experimental as mp

from .settings import NAME

importlib.import_module("app.settings")
mp.set_policy(NAME)
mp.set_policy(eval({trap!r}))
""",
    }
    result = lint(project(root, files), "--fix", "--unsafe-fixes", "--target=keras3")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "mp.set_global_policy(NAME)" in (root / "app/main.py").read_text()
    assert not (root / "ran").exists()


def test_an_unsafe_fix_that_needs_another_file_holds_back_no_safe_one(root: Path) -> None:
    train = SPLIT["train.py"].replace("model.compile", "library.train(model)\nmodel.compile")
    train = f"import library\n{train}library.train(tf.keras.Sequential())\n"
    project(root, {**SPLIT, "train.py": train})
    (scale,) = [found for found in check(root).diagnostics if found.code == "PRC104"]
    assert scale.fix is not None and scale.fix.applicability == "unsafe"
    whole = check(root, fix=True, select=("PRC1",))
    assert b"set_global_policy" in whole.files["precision.py"]
    assert check(root, "precision.py", fix=True).files == whole.files
    bold = check(root, "precision.py", fix=True, unsafe_fixes=True)
    assert bold.files["precision.py"].decode() == SPLIT["precision.py"]
    assert all(found.fix is None for found in bold.diagnostics)
