"""What a user's own script meets: its files, its failures, its time limit, Ctrl-C."""

import json
import textwrap
from pathlib import Path

import pytest
from verify.verify_support import (
    FIXTURES,
    assert_equivalent,
    current_python,
    run_command,
    shared_verifier,
    tf28_python,
)

from precision_lint.runtime import programs, traces
from precision_lint.runtime.cases import Case
from precision_lint.runtime.recorder.protection.image import SMALL_FILE
from precision_lint.runtime.results import exit_status
from precision_lint.runtime.runner import Options, Run

pytestmark = pytest.mark.tensorflow

PREAMBLE = """\
import numpy as np
from tensorflow import keras
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
x = np.ones((4, 2), "float32")
"""


def verify(folder, before, after=None, **options):
    """Verify two scripts, each of which starts with PREAMBLE."""
    sides = []
    for name, source in (("before.py", before), ("after.py", after or before)):
        (folder / name).write_text(PREAMBLE + textwrap.dedent(source))
        sides.append(programs.in_folder(folder / name))
    case = Case("case", sides[0], {"keras2": sides[1]})
    (result,) = shared_verifier().verify(case, Options(legacy_pythons=(tf28_python(),), **options))
    return result


@pytest.mark.parametrize(
    ("before", "after", "status", "words"),
    [
        (
            "model(x); 1 / 0",
            "model(x)",
            2,
            "original crashes on TensorFlow 2.8.4: ZeroDivisionError",
        ),
        ("print(x)", None, 2, "never trains or predicts"),
        ("import some_absent_package", None, 2, "add `--with some-absent-package`"),
        ("model(x)", "import sklearn", 2, "lacks `sklearn`; add `--with scikit-learn`"),
        ("model(x)", "model(x); 1 / 0", 1, "ZeroDivisionError at after.py:5"),
        ("model(x)", "raise SystemExit(3)", 1, "SystemExit"),
        ("model(x)", "print(x)", 1, "no call"),
    ],
)
def test_failures_have_their_status_and_reason(tmp_path, before, after, status, words):
    result = verify(tmp_path, before, after)
    assert exit_status([result]) == status
    assert words in (result.reason or result.differences[0].migrated)


@pytest.mark.parametrize(
    ("ending", "verdict"), [('history["loss"][50]', "equivalent"), ("history()", "inconclusive")]
)
def test_only_an_error_that_the_early_stop_explains_is_excused(tmp_path, ending, verdict):
    source = f"""
        model.compile("sgd", "mse")
        history = model.fit(x, x[:, :1], epochs=10**6, verbose=0).history
        {ending}
    """
    result = verify(tmp_path, source)
    assert result.verdict == verdict
    assert ("stopped-by-error" in [note.name for note in result.notes]) == (verdict == "equivalent")


def test_a_loop_inside_a_graph_is_observed_and_stopped(tmp_path):
    source = """
        import tensorflow as tf
        lazy = keras.Sequential([keras.layers.Dense(3), keras.layers.Dense(1)])
        lazy(x)
        optimizer = keras.optimizers.Adagrad(0.01)

        @tf.function
        def train():
            for batch in tf.data.Dataset.from_tensors(x).repeat():
                with tf.GradientTape() as tape:
                    loss = tf.reduce_mean(lazy(batch + tf.random.normal((4, 2))) ** 2)
                optimizer.apply_gradients(zip(tape.gradient(loss, lazy.weights), lazy.weights))

        train()
    """
    result = verify(tmp_path, source)
    assert_equivalent([result])
    assert len(result.steps) == 5
    assert [note.name for note in result.notes if note.name != "xla"] == ["stopped"]


def test_a_model_that_amplifies_rounding_is_not_called_different(tmp_path):
    source = """
        import tensorflow as tf
        keras.mixed_precision.set_global_policy("mixed_float16")
        wide = keras.initializers.RandomNormal(stddev=1.0)
        layers = [keras.layers.Dense(32, "tanh", kernel_initializer=wide) for _ in range(16)]
        deep = keras.Sequential(layers)
        deep(np.random.rand(16, 32).astype("float32"))
    """
    result = verify(
        tmp_path, source, source.replace('"tanh"', "lambda h: 2 * tf.sigmoid(2 * h) - 1")
    )
    assert result.verdict == "inconclusive"
    assert "the values cannot be compared" in result.reason


def test_reads_resolve_and_writes_stay_in_scratch(tmp_path):
    project = tmp_path / "project"
    large = b"0" * (SMALL_FILE + 1)
    files = {"project/data/train.csv": b"1,2\n3,4\n", "outside/notes.txt": b"mine"}
    files.update({f"project/{name}": large for name in ("log", "old.h5", "native", "gone/big")})
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    source = f"""
        import os, shutil
        import tensorflow as tf
        assert open("../outside/notes.txt").read() == "mine"
        model(np.loadtxt("data/train.csv", delimiter=",", dtype="float32"))
        with open("log", "a") as file:
            file.write("1")
        assert os.path.getsize("log") == {len(large) + 1}
        model.save_weights("old.h5")
        model.save_weights("../outside/checkpoint")
        with tf.io.gfile.GFile("native", "w") as file:
            file.write("changed")
        np.save("data/new.npy", x)
        open("../outside/notes.txt", "w").close()
        os.remove("data/train.csv")
        shutil.rmtree("gone")
    """
    assert_equivalent([verify(project, source)])
    found = {
        path.relative_to(tmp_path).as_posix(): path.read_bytes()
        for path in tmp_path.rglob("*")
        if path.is_file() and path.suffix != ".py"
    }
    assert found == files


def test_data_that_cannot_be_replayed_is_not_blamed_on_the_migration(tmp_path):
    source = """
        import os
        import tensorflow as tf
        optimizer, entropy = keras.optimizers.SGD(0.01), np.random.RandomState(list(os.urandom(4)))
        for _ in range(3):
            x = entropy.normal(size=(8, 2)).astype("float32")
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((model(x) - x[:, :1]) ** 2)
            optimizer.apply_gradients(zip(tape.gradient(loss, model.weights), model.weights))
    """
    result = verify(tmp_path, source)
    assert result.verdict == "inconclusive"
    assert "seed that data" in result.reason


def test_record_then_against_needs_no_legacy_environment(tmp_path, monkeypatch):
    trace, page = tmp_path / "run.trace", tmp_path / "report.html"
    done = run_command(FIXTURES / "right/fit/fixed/before.py", "--record", trace, "--", "dense")
    assert done.returncode == 0, done.stderr
    for version in ("23", "28"):
        monkeypatch.setenv(f"PRECISION_LINT_TF{version}_PYTHON", "no-such-python")
    options = ["--target", "keras3", "--output-format", "json", "--html", page]
    done = run_command(FIXTURES / "wrong_scale.py", "--against", trace, *options, "--", "dense")
    assert done.returncode == 1, done.stderr
    (report,) = json.loads(done.stdout)
    assert report["differences"][0]["migrated"] == "dynamic, at 32768"
    assert "scaling-kind" in page.read_text()


def replay_stored(script: Path, version=1, **options):
    path, program = FIXTURES / f"stored/version{version}.trace", programs.in_folder(script)
    case = Case("stored", program, {"keras3": program})
    return shared_verifier().replay(
        case, "keras3", Run(traces.load(path), path), Options(**options)
    )


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_trace_still_replays(version):
    result = replay_stored(FIXTURES / "stored/keras3.py", version)
    assert_equivalent([result])
    assert {"outputs", "gradients", "updates"} <= set(result.largest_errors())


def test_a_missing_gpu_is_never_replaced_by_the_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    result = replay_stored(FIXTURES / "stored/keras3.py", device="gpu", python=current_python())
    assert result.verdict == "inconclusive"
    assert result.reason.endswith("sees no GPU")


def test_jax_cannot_judge_a_script_that_needs_tensorflow(tmp_path):
    (tmp_path / "loop.py").write_text("import tensorflow as tf\ntf.GradientTape()\n")
    result = replay_stored(tmp_path / "loop.py", backend="jax")
    assert result.verdict == "inconclusive"
    assert "uses `tf.GradientTape`" in result.reason


def test_a_temporary_copy_is_migrated_and_what_remains_is_shown(tmp_path):
    source = (FIXTURES / "stored/before.py").read_text()
    stuck = "import tensorflow as tf\nfrom somewhere import scale, optimizer\n"
    stuck += "scale = tf.mixed_precision.experimental.DynamicLossScale(multiplier=4)\n"
    stuck += "tf.keras.mixed_precision.experimental.LossScaleOptimizer(optimizer, scale)\n"
    (tmp_path / "main.py").write_text(source)
    (tmp_path / "unused.py").write_text(stuck)
    case = Case("case", programs.in_folder(tmp_path / "main.py"), {"keras3": None})
    (result,) = shared_verifier().verify(case, Options())
    assert_equivalent([result])
    assert any(finding.startswith("unused.py:4: PRC1") for finding in result.findings)
    assert (tmp_path / "main.py").read_text() == source
