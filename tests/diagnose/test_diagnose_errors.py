"""A script that raised, or that hardly trained, never reads as clean."""

import re
import textwrap

import pytest
from diagnose_support import IMPORTS, MIXED, examine, findings
from scratch import lint, project

from precision_lint.runtime import environments

pytestmark = pytest.mark.tensorflow

FIT = """
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(8), keras.layers.Dense(1)])
model.compile("adam", "mse")
x, y = np.random.rand(64, 4), np.random.rand(64, 1) / 10
saving = keras.callbacks.ModelCheckpoint("epoch-{epoch}.weights.h5", save_weights_only=True)
result = model.fit(x, y, batch_size=4, epochs=50, callbacks=[saving], verbose=0)
"""
SAMPLING = """
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
x = np.random.randn(64, 4).astype("float32")
model.fit(x, np.random.randint(0, 3, 64), batch_size=4, verbose=0)
for logits in model.predict(x[:32], verbose=0):
    np.random.choice(3, p=np.float32(keras.ops.softmax(logits)))
"""
TORCH = """
import torch
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu", init_scale={scale})
for x in torch.randn({steps}, 4, 8):
    optimizer.zero_grad()
    with torch.autocast("cpu", torch.float16):
        output = model(x)
    loss = output.float().square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
"""


def run(folder, command, source, *arguments, recipe=environments.CURRENT):
    project(folder, {"train.py": source})
    python = str(environments.interpreter(recipe))
    return lint(folder, command, "train.py", "--python", python, *arguments)


@pytest.mark.parametrize(
    "ending",
    [
        "assert model.evaluate(x, y) < 1e-9",
        "loss = model.evaluate(x, y)\nif loss > 1e-9:\n    raise RuntimeError('poor')",
        "np.testing.assert_allclose(model.predict(x), y, atol=1e-9)",
        "losses = result.history['loss']\nprint(losses[49])",
        "def plot(values):\n    return np.arange(50) + values\nplot(result.history['loss'])",
        "assert len(result.history['loss']) == 50",
        "np.column_stack([np.arange(50), result.history['loss']])",
        "loss = model.evaluate(x, y)\nraise SystemExit(0 if loss < 1e-9 else 1)",
        "model.load_weights('epoch-50.weights.h5')",
    ],
)
def test_an_error_that_short_training_explains_is_a_warning(tmp_path, ending):
    seen = examine(tmp_path, FIT + ending)
    assert findings(seen) == []
    assert "Its training was cut short" in seen.warning


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ("model.save_weights('weights.bin')", "ValueError"),
        ("result.history['acc']", "KeyError"),
        ("x[100]", "IndexError"),
        ("np.load('test-set.npy')", "FileNotFoundError"),
        ("assert model.predict(x).shape == (64, 2)", "AssertionError"),
        ("assert np.allclose(model.predict(x), 2 * model.predict(x))", "AssertionError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("result.history['loss'][50]", "IndexError"),
        ("top = 3; assert top < 2", "AssertionError"),
        (
            "import threading as t; w = t.Timer(0, lambda: x[99]); w.start(); w.join()",
            "IndexError",
        ),
    ],
)
def test_any_other_error_of_both_precisions_is_a_failure(tmp_path, ending, error):
    seen = examine(tmp_path, FIT + ending)
    assert seen.error.startswith(f"the script fails with {error} at train.py:11")
    assert (seen.findings, seen.warning) == ([], "")


def test_an_error_that_float32_does_not_raise_is_a_finding_with_a_repair(tmp_path):
    done = run(tmp_path, "diagnose", MIXED + SAMPLING)
    assert done.returncode == 1, done.stderr
    assert "train.py:11:5: PRC506" in done.stdout
    assert "robabilities do not sum to 1" in done.stdout
    assert run(tmp_path, "diagnose", MIXED + SAMPLING, "--fix").returncode == 0
    assert 'Dense(3, dtype="float32")' in (tmp_path / "train.py").read_text()


def test_the_same_holds_on_pytorch(tmp_path):
    check = "assert output.element_size() == 4"
    seen = examine(tmp_path, TORCH.format(scale=8.0, steps=3) + check, "pytorch", head="")
    assert findings(seen) == [("PRC506", check)]


def test_enable_refuses_an_original_that_always_fails(tmp_path):
    done = run(tmp_path, "enable", IMPORTS + FIT + "model.save_weights('weights.bin')")
    assert done.returncode == 2
    assert "the script fails with ValueError at train.py:10" in done.stderr
    assert "\\x1b" not in done.stderr


@pytest.mark.parametrize(("command", "head"), [("diagnose", MIXED), ("enable", IMPORTS)])
def test_a_warning_keeps_the_summary_from_reading_as_clean(tmp_path, command, head):
    done = run(tmp_path, command, head + FIT + "assert model.evaluate(x, y) < 1e-9")
    assert done.returncode == 0, done.stderr
    assert "the script raised AssertionError" in done.stderr
    assert "It runs" not in done.stderr
    assert "No findings" not in done.stderr


def test_enable_shows_the_steps_that_were_skipped(tmp_path):
    source = IMPORTS + textwrap.dedent(FIT).replace(
        "np.random.rand(64, 1) / 10", "np.full(64, 20.0)"
    )
    done = run(tmp_path, "enable", source)
    assert done.returncode == 0, done.stderr
    assert re.search(r"loss scale: it skips \d+ steps at the start, as it falls to", done.stderr)


@pytest.mark.parametrize(
    ("steps", "status", "words"),
    [(5, 2, "so no weight was updated"), (30, 0, "Nearly all steps were skipped")],
)
def test_a_run_that_skipped_nearly_all_its_steps_is_not_clean(tmp_path, steps, status, words):
    source = TORCH.format(scale=2.0**28, steps=steps)
    done = run(tmp_path, "diagnose", source, recipe=environments.TORCH)
    assert done.returncode == status, done.stderr
    assert words in done.stderr
    assert "No findings" not in done.stderr
