"""After an edit, only what depended on it is run again, in one process or through the cache."""

import ast
import gc
import weakref

import pytest
from scratch import GOVERNED, project

from precision_lint.config.settings import Settings
from precision_lint.engine import entry_points
from precision_lint.engine.analysis import Analysis
from precision_lint.engine.linting import lint
from precision_lint.interpreter import calls

SHARED = """\
import tensorflow as tf


def body():
    first = tf.keras.layers.Dense(8)
    return tf.keras.Sequential([first, tf.keras.layers.Dense(8)])
"""
FILES = {
    "shared.py": SHARED,
    "network.py": GOVERNED["network.py"],
    "main.py": GOVERNED["main.py"] + "import shared\nshared.body()\n",
    "other.py": """\
import tensorflow as tf
import shared

tf.keras.mixed_precision.set_global_policy("mixed_float16")
for _ in range(3):
    shared.body()
shared.body()
""",
}
SETTER = "shared.tf.keras.mixed_precision.set_global_policy('mixed_float16')"
SCRIPT = """\
import tensorflow as tf
from block import Block


def main():
    tf.keras.mixed_precision.set_global_policy("mixed_float16")
    x = tf.keras.layers.Dense(8)(tf.keras.Input((4,)))
    for width in (8, 16):
        x = Block(width)(x)


main()
"""
LAYERED = {
    "ops.py": "import tensorflow as tf\ndef scaled(x):\n    doubled = x + x\n    return doubled\n",
    "block.py": """\
import tensorflow as tf
from ops import scaled


class Block(tf.keras.layers.Layer):
    def __init__(self, width):
        super().__init__()
        self.dense = tf.keras.layers.Dense(width)

    def call(self, x):
        y = self.dense(x)
        return y + scaled(y)
""",
    "first.py": SCRIPT,
    "second.py": SCRIPT.replace("(8, 16)", "(32, 64)"),
}


@pytest.fixture
def root(tmp_path):
    return project(tmp_path.resolve(), FILES)


@pytest.fixture
def entered(monkeypatch):
    names = []
    real = calls.enter
    monkeypatch.setattr(calls, "enter", lambda vm, f, *a: names.append(f.name) or real(vm, f, *a))
    return names


def analysis_of(root, cache=False):
    return Analysis(Settings(root, target="keras2", cache=cache, jobs=1))


def codes(analysis, root, **options):
    outcome = lint(analysis, sorted(root.glob("*.py")), **options)
    assert outcome.errors == []
    return [found.code for found in outcome.diagnostics]


def test_a_layer_is_walked_once_for_all_calls_and_scripts(tmp_path, entered):
    root = project(tmp_path.resolve(), LAYERED)
    assert codes(analysis_of(root), root) == []
    assert entered.count("scaled") == 1


@pytest.mark.parametrize("lasting", [True, False], ids=["in one process", "through the cache"])
@pytest.mark.parametrize(
    ("result", "expected", "scripts_run"),
    [("doubled * 3", [], 0), ("tf.cast(doubled, tf.float32)", ["PRC204"], 2)],
    ids=["same summary", "other summary"],
)
def test_an_edit_goes_only_as_far_as_summaries_change(
    tmp_path, entered, lasting, result, expected, scripts_run
):
    root = project(tmp_path.resolve(), LAYERED)
    analysis = analysis_of(root, cache=True)
    assert codes(analysis, root) == []
    (root / "ops.py").write_text(LAYERED["ops.py"].replace("return doubled", f"return {result}"))
    entered.clear()
    assert codes(analysis if lasting else analysis_of(root, cache=True), root) == expected
    assert "scaled" in entered
    assert entered.count("main") == scripts_run


TWO_LAYERS = """\
import tensorflow as tf


class Other(tf.keras.layers.Layer):
    def call(self, x):
{}        return x


class Block(tf.keras.layers.Layer):
    def __init__(self, width):
        super().__init__()

    def call(self, x):
        return self.noisy(x)

    def noisy(self, x):
        return x + tf.random.normal(tf.shape(x))
"""


@pytest.mark.parametrize("lasting", [True, False], ids=["in one process", "through the cache"])
def test_a_summary_outlasts_an_edit_above_it_and_its_findings_move(tmp_path, entered, lasting):
    root = project(tmp_path.resolve(), {"main.py": SCRIPT, "block.py": TWO_LAYERS.format("")})
    analysis, walks = analysis_of(root, cache=True), []
    for added in (0, 3, 1):
        (root / "block.py").write_text(TWO_LAYERS.format("        x = x + x\n" * added))
        entered.clear()
        outcome = lint(analysis if lasting else analysis_of(root, cache=True), [root / "block.py"])
        assert [(f.code, f.start.row) for f in outcome.diagnostics] == [("PRC204", 17 + added)]
        assert "no caller was found" not in outcome.diagnostics[0].message
        walks.append(entered.count("noisy"))
    assert walks[0] > walks[1] == walks[2]


def test_trees_are_released_without_changing_the_findings(tmp_path, monkeypatch):
    files = generated(20)
    files["ops.py"] = files["ops.py"].replace("x + x", "x + tf.random.normal(tf.shape(x))")
    root = project(tmp_path.resolve(), files)
    paths = sorted(root.rglob("*.py"))
    whole = lint(analysis_of(root), paths)
    monkeypatch.setattr(entry_points, "MAX_PARSED_BYTES", 1000)
    released = lint(analysis_of(root), paths)
    assert released.errors == []
    assert released.diagnostics == whole.diagnostics != []


def test_no_summary_keeps_an_old_version_of_a_file(tmp_path):
    script = """import tensorflow as tf
from helper import doubled

tf.keras.mixed_precision.set_global_policy("mixed_float16")
doubled(tf.keras.layers.Dense({}, activation="softmax")(tf.keras.Input((4,))))
"""
    root = project(
        tmp_path, {"main.py": "", "helper.py": "def doubled(x):\n    y = x + x\n    return y\n"}
    )
    analysis, versions = analysis_of(root), []
    for width in range(2, 8):
        codes(analysis, root, contents={root / "main.py": script.format(width).encode()})
        versions.append(weakref.ref(analysis.workspace.module(root / "main.py")))
    gc.collect()
    assert [version() for version in versions[:-1]] == [None] * 5


@pytest.mark.parametrize("lasting", [True, False])
def test_a_series_of_edits_gives_what_a_fresh_run_gives(root, lasting):
    edits = [
        ("shared.py", SHARED.replace("Dense(8)])", 'Dense(8, activation="sigmoid")])')),
        ("network.py", "def build(:\n"),
        ("network.py", "from extra import build\n"),
        ("extra.py", GOVERNED["network.py"]),
        ("main.py", FILES["main.py"].replace("mixed_float16", "float32")),
        ("other.py", None),
        ("setup.py", "import shared\n\n\ndef main():\n    shared.body()\n"),
        ("setup.py", f"import shared\n\n\ndef main():\n    {SETTER}\n    shared.body()\n"),
        ("main.py", FILES["main.py"]),
    ]
    analysis, seen = analysis_of(root, cache=True), set()
    for name, text in [("main.py", FILES["main.py"]), *edits]:
        (root / name).write_text(text) if text else (root / name).unlink()
        found = codes(analysis if lasting else analysis_of(root, cache=True), root)
        assert found == codes(analysis_of(root), root), (name, text)
        seen.add(tuple(found))
    assert len(seen) >= 4


def generated(size):
    """Each of `size` scripts runs a model of its own, and each model runs all the shared layers."""
    files = {"layers/l0.py": LAYERED["block.py"], "ops.py": LAYERED["ops.py"]}
    for n in range(1, size):
        inner = f"from layers.l{n // 2} import Block as Inner, tf\nfrom ops import scaled\n"
        body = LAYERED["block.py"].partition("\n\n\n")[2].replace("tf.keras.layers.Dense", "Inner")
        files[f"layers/l{n}.py"] = inner + body
    imports = "".join(f"import layers.l{n}\n" for n in range(size))
    blocks = ", ".join(f"layers.l{n}.Block(width)" for n in range(size))
    files["block.py"] = f"""import tensorflow as tf\n{imports}
class Block(tf.keras.layers.Layer):
    def __init__(self, width):
        super().__init__()
        self.parts = [{blocks}]
    def call(self, x):
        return {" + ".join(f"self.parts[{n}](x)" for n in range(size))}
"""
    return files | {f"train{n}.py": SCRIPT.replace("(8, 16)", f"({n}, 9)") for n in range(size)}


@pytest.mark.parametrize("size", [6, 60])
def test_the_work_follows_the_size_of_the_code_and_not_the_ways_into_it(tmp_path, size):
    files = generated(size)
    root = project(tmp_path.resolve(), files)
    analysis = analysis_of(root)
    outcome = lint(analysis, sorted(root.rglob("*.py")))
    trees = map(ast.parse, files.values())
    nodes = sum(isinstance(node, ast.expr) for tree in trees for node in ast.walk(tree))
    assert (outcome.errors, outcome.coverage.checked) == ([], size + 1)
    assert nodes / 2 < analysis.evaluations < 3 * nodes


@pytest.mark.parametrize(
    "line", ["torch.set_default_dtype(torch.float32)", "Base.reset = lambda self: None"]
)
def test_a_layer_that_changes_a_default_while_it_is_made_is_still_walked_once(tmp_path, line):
    """Each model holds the one before it, so a summary that is given up repeats all of those."""

    def evaluations(line, folder):
        source = f"""import contextlib
import torch
@contextlib.contextmanager
def prepared():
    {line}
    yield
class Base(torch.nn.Module):
    def reset(self):
        pass
class Model0(Base):
    def __init__(self):
        super().__init__()
        with prepared():
            self.inner = torch.nn.Linear(4, 4)
    def forward(self, x):
        return self.inner(x)
"""
        for n in range(1, 9):
            source += f"""class Model{n}(Base):
    def __init__(self):
        super().__init__()
        self.inner = Model{n - 1}()
    def forward(self, x):
        return self.inner(x * 2)
"""
        script = "import torch\nwith torch.autocast('cuda'):\n    run()\n"
        root = project(tmp_path.resolve() / folder, {"models.py": source, "train.py": script})
        analysis = analysis_of(root)
        assert lint(analysis, sorted(root.rglob("*.py"))).coverage.checked == 9
        return analysis.evaluations

    assert evaluations(line, "changing") < 1.2 * evaluations("pass", "plain")
