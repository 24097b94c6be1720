"""A verdict says what it rests on, and is "could not tell" where that is nothing."""

import textwrap
import zipfile

import pytest
from scratch import project
from verify.verify_support import assert_equivalent, current_python, shared_verifier

from precision_lint.runtime import environments, packages, programs, statements
from precision_lint.runtime.cases import Case
from precision_lint.runtime.compare.tolerance import Tolerance
from precision_lint.runtime.progress import Progress
from precision_lint.runtime.recorder import patching
from precision_lint.runtime.report import text
from precision_lint.runtime.runner import Options, Runner
from precision_lint.runtime.verifier import Verifier

OLD = 'keras.mixed_precision.experimental.set_policy("mixed_float16")'
NEW = 'keras.mixed_precision.set_global_policy("mixed_float16")'
SCRIPT = """\
import sys
import numpy as np
import tensorflow as tf
from tensorflow import keras
{policy}
{setup}
layers = [keras.layers.Dense(4), {middle}keras.layers.Dense(1, dtype="float32")]
model = keras.Sequential(layers)
model.compile("sgd", "mse")
x = {size} * np.random.rand(128, 4)
model.fit(x, x[:, 0] / {size}, batch_size=8, verbose=0, {fit})
"""


def script(policy, setup="", middle="", size=1, fit=""):
    return SCRIPT.format(
        policy=policy, setup=textwrap.dedent(setup), middle=middle, size=size, fit=fit
    )


def verify(folder, before, after, target="keras3", verifier=None, **options):
    project(folder, {"before.py": before, "after.py": after})
    old, new = (programs.in_folder(folder / name) for name in ("before.py", "after.py"))
    case = Case("case", old, {target: new})
    (result,) = (verifier or shared_verifier()).verify(case, Options(**options))
    return result


@pytest.mark.tensorflow
def test_without_a_target_code_that_needs_keras_3_stays_on_it(tmp_path):
    source = """import keras, numpy as np
model = keras.Sequential([keras.Input((4,)), keras.layers.RMSNormalization()])
model.compile("sgd", "mse")
model.fit(np.ones((32, 4)), np.zeros((32, 4)), batch_size=4, verbose=0)
"""
    program = programs.in_folder(project(tmp_path, {"train.py": source}) / "train.py")
    case = Case("case", program, {"keras2": program}, has_default_target=True)
    (result,) = shared_verifier().verify(case, Options())
    assert (result.target, result.verdict) == ("keras3", "equivalent")


@pytest.mark.tensorflow
@pytest.mark.parametrize("target", ["keras2", "keras3"])
def test_later_epochs_validation_and_tensorboard_are_reached(tmp_path, target):
    setup = """
        def ended(epoch, logs):
            assert "val_loss" in logs
            assert epoch < {}
    """
    callbacks = "keras.callbacks.LambdaCallback(on_epoch_end=ended), keras.callbacks.TensorBoard()"
    fit = f"epochs=9, validation_split=0.5, callbacks=[{callbacks}]"
    before, fine, broken = (
        script(policy, setup.format(last), fit=fit)
        for policy, last in ((OLD, 9), (NEW, 9), (NEW, 2))
    )
    result = verify(tmp_path / "fine", before, fine, target)
    assert_equivalent([result])
    assert result.evidence.policies[1] == {"mixed_float16": 1, "float32": 1}
    assert "ran 5 batches, in 3 of 9 epochs" in text.single(result)
    (crash,) = verify(tmp_path / "broken", before, broken, target).differences
    assert (crash.cause, crash.where) == ("crash", "after.py:9")


@pytest.mark.tensorflow
def test_a_set_up_that_never_ran_proves_nothing(tmp_path):
    source = script(f'if "--amp" in sys.argv:\n    {OLD}')
    result = verify(tmp_path, source, source, list_findings=True)
    assert result.verdict == "inconclusive"
    assert "the set-up at after.py:6 was not tested" in result.reason
    assert [finding.partition(" the")[0][:18] for finding in result.findings] == [
        "after.py:6: PRC102"
    ]


@pytest.mark.tensorflow
@pytest.mark.parametrize(("used", "verdict"), [("Twice(), ", "equivalent"), ("", "inconclusive")])
def test_a_change_counts_only_if_it_ran_even_through_autograph(tmp_path, used, verdict):
    setup = """
        class Twice(keras.layers.Layer):
            def call(self, x):
                if tf.size(x) > 0:
                    x = {}
                return x
    """
    sides = (script(NEW, setup.format(code), used) for code in ("x + x", "2 * x"))
    result = verify(tmp_path, *sides, "keras2")
    assert result.verdict == verdict
    assert result.evidence[1:3] == (1, [] if used else ["after.py:10"])


@pytest.mark.tensorflow
@pytest.mark.parametrize("added", ["", "edited = True"])
def test_comparing_a_program_with_itself_is_pointed_out(tmp_path, added):
    python = current_python()
    sides = script(NEW), script(NEW, added)
    result = verify(tmp_path, *sides, "keras2", legacy_pythons=(python,), python=python)
    assert result.verdict == "equivalent"
    assert ("same-code" in [note.name for note in result.notes]) == (not added)


@pytest.mark.tensorflow
def test_a_loss_that_is_never_finite_names_its_layer(tmp_path):
    middle = 'keras.layers.Lambda(lambda x: x * x, name="culprit"), '
    result = verify(tmp_path, script(OLD, "", middle, 5000), script(NEW, "", middle, 5000))
    assert result.verdict == "inconclusive"
    assert "never finite on either side" in result.reason
    assert "`culprit` (made at after.py:7)" in result.reason


@pytest.mark.tensorflow
def test_float32_is_compared_with_mixed_precision_on_one_keras_only(tmp_path):
    before, after = (script(f"import keras\n{policy}") for policy in ("", NEW))
    same = {"legacy_pythons": (current_python(),)}
    result = verify(tmp_path / "same", before, after, **same)
    assert_equivalent([result])
    assert result.original["keras"].startswith("3")
    assert {"outputs", "loss", "gradients"} <= set(result.largest_errors())
    wrong = verify(tmp_path / "wrong", before, after.replace('"mse"', '"mae"'), **same)
    assert wrong.differences[0].cause == "loss"
    first = verify(tmp_path / "other", script(""), script(NEW)).differences[0]
    assert (first.cause, first.where) == ("compute-dtype", "after.py:7")
    assert "policy" in first.repair


@pytest.mark.tensorflow
def test_no_control_runs_once_the_verdict_is_settled(tmp_path, capsys):
    after = script(NEW).replace("Dense(4)", 'Dense(4, "tanh")') + "raise KeyError\n"
    with Verifier(Progress()) as verifier:
        result = verify(tmp_path, script(OLD), after, verifier=verifier)
    assert [difference.cause for difference in result.differences][:2] == ["crash", "outputs"]
    stages = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Running")]
    assert [line.partition(" on ")[0] for line in stages] == [
        "Running the original",
        "Running the new code",
    ]


@pytest.mark.tensorflow
def test_a_requirement_of_the_project_is_installed_when_it_is_missed(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "tiny_helper-1-py3-none-any.whl", "w") as wheel:
        info = "tiny_helper-1.dist-info"
        wheel.writestr("tiny_helper.py", "")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tiny-helper\nVersion: 1\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    original = {"legacy_pythons": (current_python(),), "backend": "jax"}
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("PRECISION_LINT_ENVIRONMENTS", str(tmp_path / "environments"))
    monkeypatch.delenv(environments.JAX.variable, raising=False)
    project(tmp_path / "code", {"requirements.txt": "tiny-helper==1\nnever-imported\n"})
    before = script(NEW).replace("import tensorflow as tf", "import keras")
    with Verifier() as verifier:
        after = f"import tiny_helper\n{before}"
        result = verify(tmp_path / "code", before, after, verifier=verifier, **original)
    assert_equivalent([result])


@pytest.mark.tensorflow
def test_for_an_accelerator_only_the_process_of_a_run_imports_the_framework(tmp_path):
    source = "import os\nassert b'jaxlib' not in open(f'/proc/{os.getppid()}/maps', 'rb').read()\n"
    program = programs.in_folder(project(tmp_path, {"main.py": source}) / "main.py")
    runner, python = Runner(), environments.interpreter(environments.JAX)
    try:
        endings = [
            runner.run(runner.worker(python, "jax", device), program, Options()).trace["ending"]
            for device in ("any", "cpu")
        ]
    finally:
        runner.close()
    assert [ending["how"] for ending in endings] == ["finished", "crashed"]


def test_only_imported_requirements_are_tried_with_their_pins_and_then_without(tmp_path):
    files = {
        "requirements.txt": "tensorflow==2.3\nnumpy<1.19\nopencv-python==4.1\npandas\ntorch\n",
        "main.py": "import cv2, os\nimport numpy\nfrom pandas import read_csv\n",
    }
    program = programs.in_folder(project(tmp_path, files) / "main.py")
    assert list(packages.declared(program, "cv2")) == [
        ("opencv-python==4.1", "pandas"),
        ("opencv-python", "pandas"),
    ]
    assert list(packages.declared(program, "scipy")) == []


@pytest.mark.parametrize(
    ("after", "lines"),
    [
        ("import a\n# a comment\nif a:\n    f( 1 )\n    g()\n", []),
        ("import b\nif a:\n    f(2)\n    g()\n", [3]),
        ("import b\nif a:\n    f(1)\n    g()\n", [1]),
        ("import a\nif a:\n    g()\n", [3]),
        ("import a\nif a:\n    f(1)\ng()\n", [4]),
    ],
)
def test_changed_statements(tmp_path, after, lines):
    project(tmp_path, {"old.py": "import a\nif a:\n    f(1)\n    g()\n", "new.py": after})
    sides = (programs.in_folder(tmp_path / name) for name in ("old.py", "new.py"))
    assert [statement.first for statement in statements.changed(*sides)] == lines


def test_a_tolerance_that_a_gradient_of_zero_would_pass_is_of_no_use():
    assert Tolerance(0.03, 0.03, 0.03, 0.5).is_useful()
    assert not Tolerance(0.03, 0.03, 0.03, 1.0).is_useful()


def test_a_hook_that_has_no_place_is_an_error():
    with pytest.raises(patching.Unable, match="no `apply or update` to hook"):
        patching.wrap_any([object], ["apply", "update"], print)


@pytest.mark.tensorflow
@pytest.mark.parametrize("original", ["2", "3"])
def test_repeated_rows_of_an_embedding_are_a_warning_only_across_versions(tmp_path, original):
    source = textwrap.dedent("""
        import numpy as np
        from tensorflow import keras
        {}
        words, last = keras.layers.Embedding(3, 4), keras.layers.Dense(1, dtype="float32")
        model = keras.Sequential([keras.Input((5,)), words, keras.layers.Flatten(), last])
        model.compile("adam", "mse")
        model.fit(np.random.randint(3, size=(64, 5)), np.zeros(64), batch_size=8, verbose=0)
    """)
    before = source.format(OLD if original == "2" else f"{NEW}; keras.ops.ones(1)")
    result = verify(tmp_path, before, source.format(NEW))
    assert_equivalent([result])
    assert result.original["keras"][0] == original
    assert ("repeated-rows" in [note.name for note in result.notes]) == (original == "2")
