"""Worker processes change no finding and no fix, however the work is split among them."""

import ast
import sys
from concurrent import futures

import pytest
from fixture_support import TARGETS, lint_files, lint_folder
from scratch import LEGACY, MIGRATED, SPLIT, fixture_cases, project

from precision_lint.analysis import episodes, transfer
from precision_lint.engine import checking, pool, sharing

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
def received(monkeypatch):
    """The name of each root whose facts came from a worker. The parent waits for them all."""
    names = []
    real = transfer.unpack

    def spy(*arguments):
        facts = real(*arguments)
        names.append(facts.episodes[0].module.path.name)
        return facts

    monkeypatch.setattr(transfer, "unpack", spy)
    monkeypatch.setattr(futures.Future, "cancel", lambda self: False)
    return names


def test_groups_side_by_side(root, monkeypatch):
    project(root, {f"{case}/{name}": data for case in CASES for name, data in CASES[case].items()})
    alone = [lint_folder(root, target="keras2", fix=fix) for fix in (False, True)]
    ran_here = []
    monkeypatch.setattr(checking, "explore", spying(episodes.explore, ran_here))
    assert [lint_folder(root, target="keras2", fix=fix, jobs=2) for fix in (False, True)] == alone
    assert alone[0].files != alone[1].files and ran_here == []


def spying(function, calls):
    return lambda *arguments: calls.append(arguments) or function(*arguments)


@pytest.mark.parametrize("method", ["fork", "spawn"] if sys.platform == "linux" else ["spawn"])
@pytest.mark.parametrize("target", TARGETS)
def test_the_roots_of_one_group(target, method, root, received, monkeypatch):
    monkeypatch.setattr(pool, "start_method", lambda: method)
    project(root, ONE_GROUP)
    alone = [lint_folder(root, target=target, fix=fix) for fix in (False, True)]
    assert {"PRC001", "PRC104", "PRC201"} <= alone[0].codes and alone[1].codes == {"PRC001"}
    assert lint_folder(root, target=target, jobs=3) == alone[0]
    assert sorted(received) == ["loop.py", "plain.py", "precision.py", "train.py"]
    assert lint_folder(root, target=target, jobs=3, fix=True) == alone[1]
    assert received.count("loop.py") > 2


@pytest.mark.parametrize("target", TARGETS)
def test_facts_survive_the_journey(target, monkeypatch):
    def results():
        return {
            (name, fix): (found.report(), found.files)
            for name, files in CASES.items()
            for fix in (False, True)
            for found in [lint_files(files, target, fix=fix)]
        }

    direct = results()
    real = checking.Checker._run

    def carried(checker, path):
        return transfer.unpack(checker.project, transfer.pack(real(checker, path)))

    monkeypatch.setattr(checking.Checker, "_run", carried)
    assert results() == direct


def test_every_node_has_a_route():
    source = '''\
@decorate(
    first)
class A:
    def f(self, x=lambda: 1):
        return f"""{x}
        {x.y!r:>{width}} {x}"""
'''
    tree = ast.parse(source)
    module = type("Parsed", (), {"tree": tree})
    for node in ast.walk(tree):
        assert transfer._node(module, transfer._route(tree, node)) is node


def test_a_root_that_fails_in_a_worker_is_run_by_the_parent(root, received, monkeypatch):
    def fragile(facts, module):
        episodes.explore(facts, module)
        if module.path.name == "b.py":
            raise KeyError("unforeseen")

    monkeypatch.setattr(pool, "start_method", lambda: "fork")
    monkeypatch.setattr(sharing, "explore", fragile)
    monkeypatch.setattr(checking, "explore", fragile)
    project(root, {"a.py": f"import b\n{LEGACY}", "b.py": LEGACY})
    result = lint_folder(root, target="keras2", jobs=2, fix=True)
    (error,) = result.errors
    assert error.startswith(str(root / "b.py")) and "unforeseen" in error
    assert result.files == {"a.py": f"import b\n{MIGRATED}".encode(), "b.py": LEGACY.encode()}
    assert set(received) == {"a.py"}


def test_the_caller_takes_from_the_back_what_no_worker_has_begun():
    jobs = [futures.Future() for _ in range(4)]
    for job in jobs[:2]:
        job.set_running_or_notify_cancel()
    jobs[0].set_result("first")
    turns = pool.shared(jobs)
    assert [next(turns) for _ in range(3)] == [(0, "first"), (3, None), (2, None)]
    jobs[1].set_result("second")
    assert list(turns) == [(1, "second")]
