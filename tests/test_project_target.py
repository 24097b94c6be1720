"""A project's target follows edits: in one process, through the cache, and in workers."""

import sys
from concurrent import futures

import pytest
from scratch import lint as command
from scratch import project

from precision_lint.config.settings import Settings
from precision_lint.engine import pool
from precision_lint.engine.analysis import Analysis
from precision_lint.engine.linting import lint

# Only Keras 3 refuses these arguments.
TRAIN = """\
import tensorflow as tf

optimizer = tf.keras.optimizers.SGD()
optimizer = tf.keras.mixed_precision.LossScaleOptimizer(optimizer, dynamic=False, initial_scale=8)
"""
OPS = "from keras import ops\n"


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "nowhere"))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    return project(tmp_path.resolve(), {"a.py": TRAIN, "b.py": TRAIN, "other.py": ""})


def target(analysis, root, **options):
    outcome = lint(analysis, [root / "a.py", root / "b.py"], **options)
    [choice] = outcome.targets
    expected = ["PRC124"] * 2 if choice.target == "keras3" else []
    assert ([found.code for found in outcome.diagnostics], outcome.errors) == (expected, [])
    return choice.target


@pytest.mark.parametrize("lasting", [True, False])
def test_edits_elsewhere_change_the_target(root, lasting):
    analysis = Analysis(Settings(root, jobs=1))
    for name, text, expected in [
        ("other.py", "", "keras2"),
        ("other.py", OPS, "keras3"),
        ("requirements.txt", "keras==2.15.0", "keras2"),
        ("requirements.txt", "keras==3.10.0", "keras3"),
        ("run.sh", "export TF_USE_LEGACY_KERAS=1", "keras2"),
        ("run.sh", "export TF_USE_LEGACY_KERAS=0", "keras3"),
        ("other.py", "import os\nos.environ['TF_USE_LEGACY_KERAS'] = '1'", "keras2"),
    ]:
        (root / name).write_text(text)
        analysis = analysis if lasting else Analysis(analysis.settings)
        assert target(analysis, root) == expected, (name, text)


def test_an_unsaved_buffer_counts(root):
    analysis = Analysis(Settings(root, jobs=1))
    assert target(analysis, root, contents={root / "other.py": OPS.encode()}) == "keras3"
    assert target(analysis, root) == "keras2"


@pytest.mark.parametrize("method", ["fork", "spawn"] if sys.platform == "linux" else ["spawn"])
def test_workers_have_the_same_target(root, method, monkeypatch):
    monkeypatch.setattr(pool, "start_method", lambda: method)
    monkeypatch.setattr(futures.Future, "cancel", lambda self: False)
    analysis = Analysis(Settings(root, jobs=2, cache=False))
    assert target(analysis, root, contents={root / "other.py": OPS.encode()}) == "keras3"


def test_the_summary_names_the_sibling_and_what_the_fix_needs(root):
    (root / "other.py").write_text(OPS)
    summary = command(root, "--fix", "--unsafe-fixes", "a.py").stderr
    assert "Target keras3, because other.py uses keras.ops." in summary
    assert "The fixed code needs Keras 3" in summary
