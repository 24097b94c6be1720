"""Worker processes change no finding and no fix, however the work is split among them."""

import sys
from concurrent import futures

import pytest
from fixture_support import TARGETS, lint_folder
from scratch import LEGACY, MIGRATED, SPLIT, fixture_cases, project

from precision_lint.engine import pool
from precision_lint.interpreter.entries import Explorer

CASES = fixture_cases()

# One group with four roots. The second round of its fix runs on text that is not on disk.
ONE_GROUP = {
    **SPLIT,
    "loop.py": """\
import tensorflow as tf
from tensorflow.keras.mixed_precision import experimental as mp

from precision import configure

configure()
model = tf.keras.Sequential([tf.keras.layers.Dense(3, activation="softmax")])
optimizer = mp.LossScaleOptimizer(tf.keras.optimizers.SGD(lr=0.1), "dynamic")
with tf.GradientTape() as tape:
    loss = optimizer.get_scaled_loss(tf.cast(model(x), "float32"))
gradients = optimizer.get_unscaled_gradients(tape.gradient(loss, model.trainable_variables))
optimizer.apply_gradients(zip(gradients, model.trainable_variables))
""",
    "plain.py": f"import precision\n{LEGACY}",
    "broken.py": "print 'done'\n",
}


@pytest.fixture
def root(tmp_path):
    return tmp_path.resolve()


@pytest.fixture
def ran_here(monkeypatch):
    """The entry points that the parent ran. It leaves every job that it can to the workers."""
    names = []
    real = Explorer.explore
    monkeypatch.setattr(Explorer, "explore", lambda e: names.append(e.entry.path.name) or real(e))
    monkeypatch.setattr(futures.Future, "cancel", lambda self: False)
    return names


def test_groups_side_by_side(root):
    project(root, {f"{case}/{name}": data for case in CASES for name, data in CASES[case].items()})
    alone = [lint_folder(root, target="keras2", fix=fix) for fix in (False, True)]
    assert [lint_folder(root, target="keras2", fix=fix, jobs=2) for fix in (False, True)] == alone
    assert alone[0].files != alone[1].files


@pytest.mark.parametrize("method", ["fork", "spawn"] if sys.platform == "linux" else ["spawn"])
@pytest.mark.parametrize("target", TARGETS)
def test_the_entry_points_of_one_group(target, method, root, ran_here, monkeypatch):
    monkeypatch.setattr(pool, "start_method", lambda: method)
    project(root, ONE_GROUP)
    alone = [lint_folder(root, target=target, fix=fix) for fix in (False, True)]
    assert {"PRC001", "PRC104", "PRC201"} <= alone[0].codes and alone[1].codes == {"PRC001"}
    ran_here.clear()
    assert lint_folder(root, target=target, jobs=3) == alone[0]
    assert ran_here == []
    assert lint_folder(root, target=target, jobs=3, fix=True) == alone[1]


def test_a_crash_in_a_worker_costs_one_file(root, ran_here, monkeypatch):
    real = Explorer.explore

    def fragile(explorer):
        real(explorer)
        if explorer.entry.path.name == "b.py":
            raise KeyError("unforeseen")

    monkeypatch.setattr(pool, "start_method", lambda: "fork")
    monkeypatch.setattr(Explorer, "explore", fragile)
    project(root, {"a.py": f"import b\n{LEGACY}", "b.py": LEGACY})
    result = lint_folder(root, target="keras2", jobs=2, fix=True)
    (error,) = result.errors
    assert error.startswith(str(root / "b.py")) and "unforeseen" in error
    assert result.files == {"a.py": f"import b\n{MIGRATED}".encode(), "b.py": LEGACY.encode()}
