"""Right migrations pass, on real TensorFlow. PRECISION_LINT_SEEDS sets the number of seeds."""

import os

import pytest
from verify.verify_support import FIXTURES, assert_equivalent, shared_verifier, tf23_python

from precision_lint.runtime import cases
from precision_lint.runtime.runner import Options

pytestmark = pytest.mark.tensorflow

RIGHT = {case.name: case for case in cases.discover(FIXTURES / "right")}
CHANGED = {case.original.args[0]: case for case in cases.discover(FIXTURES / "changed_by_keras")}
SEEDS = range(int(os.environ.get("PRECISION_LINT_SEEDS", "1")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", RIGHT)
def test_right_migration_is_equivalent_on_both_targets(name, seed):
    results = shared_verifier().verify(RIGHT[name], Options(seed=seed))
    assert_equivalent(results)
    assert [result.target for result in results] == ["keras2", "keras3"]
    for result in results:
        assert result.original["keras"].startswith("2.8")
        assert result.migrated["keras"][0] == result.target[-1]
        assert not [note for note in result.notes if note.name == "data-replaced"]
        if name == "inference":
            assert [(note.level, note.name) for note in result.notes] == [
                ("intended", "float32-output")
            ]
            assert set(result.largest_errors()) == {"outputs"}
            continue
        compared = {"outputs", "loss", "gradients", "gradient norm", "updates"}
        assert set(result.largest_errors()) == compared
        assert any(step.injected for step in result.steps)
        if name == "custom_loop graph":  # grows after two steps, halves at the third, recovers
            assert [step.scale[1] for step in result.steps] == [1024, 1024, 2048, 1024, 1024]
            assert [step.skipped[1] for step in result.steps] == [False, False, True, False, False]
        if name == "two_optimizers":
            assert [step.scale[1] for step in result.steps] == [256, 64] * 5
            assert not any(step.skipped[1] for step in result.steps)


@pytest.mark.parametrize(
    ("name", "warning"),
    [("rmsprop", "rmsprop-epsilon"), ("nadam", "nadam-schedule"), ("sparse", "sparse-update")],
)
def test_a_change_in_keras_is_a_warning_under_its_name(name, warning):
    case = CHANGED[name]
    case = case._replace(migrated={"keras3": case.migrated["keras3"]})
    (result,) = shared_verifier().verify(case, Options())
    assert_equivalent([result])
    warnings = {note.name for note in result.notes if note.level == "warning"}
    assert warnings == {warning, "keras3-step-count"}


@pytest.mark.parametrize("name", ["fit/fixed dense", "custom_loop graph"])
def test_the_original_runs_on_tensorflow_2_3(name):
    case = RIGHT[name]._replace(migrated={"keras2": RIGHT[name].migrated["keras2"]})
    (result,) = shared_verifier().verify(case, Options(legacy_pythons=(tf23_python(),)))
    assert_equivalent([result])
    assert result.original["framework"].startswith("TensorFlow 2.3")
    assert len(result.steps) == 5


@pytest.mark.parametrize(("backend", "framework"), [("jax", "JAX"), ("torch", "PyTorch")])
@pytest.mark.parametrize("name", ["fit/dynamic dense", "fit/fixed dense"])
def test_keras_3_on_another_back_end_matches_tensorflow_2_8(name, backend, framework):
    case = RIGHT[name]._replace(migrated={"keras3": RIGHT[name].migrated["keras3"]})
    (result,) = shared_verifier().verify(case, Options(backend=backend))
    assert_equivalent([result])
    assert result.migrated["framework"].startswith(framework)
    assert "aliased" in [note.name for note in result.notes]
    assert {"loss", "gradients", "updates"} <= set(result.largest_errors())
