"""`precision-lint diagnose`, as a user runs it."""

import json

import pytest
from diagnose.diagnose_support import MIXED
from scratch import lint, project
from verify.verify_support import current_python

from precision_lint.runtime import environments

LAYER = 'keras.layers.Dense(1, kernel_initializer="ones", name="<b>wide")'
OVERFLOWS = f"{MIXED}layer = {LAYER}\nlayer(tf.fill((1, 100), 1000.0))\n"


def diagnose(root, *arguments, python=None):
    return lint(
        root, "diagnose", "train.py", "--python", str(python or current_python()), *arguments
    )


@pytest.mark.tensorflow
def test_findings_have_the_linters_fields_and_the_page_keeps_text_as_text(tmp_path):
    project(tmp_path, {"train.py": OVERFLOWS + "open('log.txt', 'w').close()\n"})
    done = diagnose(tmp_path, "--output-format", "json", "--html", "page.html")
    [found] = json.loads(done.stdout)
    assert (done.returncode, found["code"], found["location"]["row"]) == (1, "PRC501", 5)
    assert found["fix"]["applicability"] == "unsafe"
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;wide" in page and "<b>wide" not in page and 'class="infinite"' in page
    assert not (tmp_path / "log.txt").exists()

    (tmp_path / "old.py").write_text(MIXED.replace("set_global", "experimental.set"))
    [linted] = json.loads(lint(tmp_path, "old.py", "--output-format", "json").stdout)
    assert found.keys() == linted.keys()


@pytest.mark.tensorflow
def test_a_fix_keeps_the_files_line_ends_and_leaves_nothing_to_find(tmp_path):
    project(tmp_path, {"train.py": OVERFLOWS.replace("\n", "\r\n")})
    done = diagnose(tmp_path, "--fix")
    assert done.returncode == 0 and "Fixed train.py:5: PRC501" in done.stderr
    expected = OVERFLOWS.replace('wide")', 'wide", dtype="float32")').replace("\n", "\r\n")
    assert (tmp_path / "train.py").read_bytes() == expected.encode()


@pytest.mark.tensorflow
def test_a_suppressed_finding_is_neither_shown_nor_fixed(tmp_path):
    source = OVERFLOWS.replace(LAYER, f"{LAYER}  # noqa: PRC501")
    project(tmp_path, {"train.py": source})
    done = diagnose(tmp_path, "--fix")
    assert (done.returncode, done.stdout) == (0, "")
    assert (tmp_path / "train.py").read_text() == source
    assert lint(tmp_path, "--select", "ALL").returncode == 0  # which cannot call it unused


@pytest.mark.tensorflow
def test_a_fault_of_loss_scaling_that_no_step_shows_is_a_note(tmp_path):
    loop = """
model = keras.Sequential([keras.layers.Dense(4), keras.layers.Dense(1, dtype="float32")])
optimizer = keras.optimizers.SGD()
with tf.GradientTape() as tape:
    loss = tf.reduce_mean(model(tf.ones((2, 3))))
optimizer.apply_gradients(zip(tape.gradient(loss, model.weights), model.weights))
"""
    done = diagnose(project(tmp_path, {"train.py": MIXED + loop}))
    assert done.returncode == 0 and "the linter also finds PRC301 at train.py:" in done.stderr


@pytest.mark.tensorflow
def test_a_script_gets_its_arguments_and_its_own_error_is_exit_2(tmp_path):
    project(tmp_path, {"train.py": f"{MIXED}import sys\n__import__(sys.argv[1])\n"})
    done = diagnose(tmp_path, "--", "no_such_package")
    assert done.returncode == 2 and "no_such_package" in done.stderr and "--python" in done.stderr


@pytest.mark.tensorflow
def test_the_back_end_of_an_environment_without_tensorflow(tmp_path):
    source = OVERFLOWS.replace("import tensorflow as tf\nfrom tensorflow ", "")
    choice = 'import os\nos.environ["KERAS_BACKEND"] = "jax"\n'
    project(tmp_path, {"train.py": choice + source.replace("tf.fill", "np.full")})
    done = diagnose(tmp_path, python=environments.interpreter(environments.JAX))
    assert done.returncode == 1 and "PRC501" in done.stdout and "on JAX" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.py"], "absent.py"),
        (["."], "not a Python script"),
        (["train.py", "--python", "no-such-python"], "no-such-python is not an executable"),
        (["train.py", "--html", "absent/page.html"], "absent"),
        (["train.py", "--select", "PRC999"], "PRC999"),
    ],
)
def test_bad_input_is_named(tmp_path, arguments, words):
    done = lint(project(tmp_path, {"train.py": OVERFLOWS}), "diagnose", *arguments)
    assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr
