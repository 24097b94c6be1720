"""`precision-lint dtypes`, and what a run's summary says of the gaps in the analysis."""

import json

import pytest
from scratch import GOVERNED, lint, notebook, project

LAYER = """\
import tensorflow as tf
import library


class Block(tf.keras.layers.Layer):
    def call(self, x):
        wide = tf.cast(x, tf.float32)
        weights = tf.nn.softmax(wide)
        other = library.attend(x)
        return tf.cast(weights, x.dtype)
"""
MAIN = """\
import tensorflow as tf
from block import Block

tf.keras.mixed_precision.set_global_policy("mixed_float16")
Block()(tf.zeros(3))
"""


def test_each_tensor_with_its_origin_or_why_it_is_unknown(tmp_path):
    result = lint(project(tmp_path, {"block.py": LAYER, "main.py": MAIN}), "dtypes", "block.py")
    assert result.returncode == 0
    assert result.stdout.splitlines()[5:] == [
        "   6 |     def call(self, x):",
        "     :     x: float16, from `mixed_float16` (set at main.py:4)",
        "   7 |         wide = tf.cast(x, tf.float32)",
        "     :         wide: float32, from `tf.cast` (block.py:7)",
        "   8 |         weights = tf.nn.softmax(wide)",
        "     :         weights: float32, values 0 to 1, from `tf.cast` (block.py:7)",
        "   9 |         other = library.attend(x)",
        "     :         other: unknown, from `library.attend`, which is outside the project"
        " (block.py:9)",
        "  10 |         return tf.cast(weights, x.dtype)",
        "     :         return: float16, values 0 to 1, from `mixed_float16` (set at main.py:4)",
    ]
    assert result.stderr == "5 tensors, 4 with a known dtype.\n"


def test_json_under_an_assumed_policy(tmp_path):
    flags = "--assume-policy=mixed_bfloat16", "--output-format=json"
    result = lint(project(tmp_path, {"block.py": LAYER}), "dtypes", "block.py", *flags)
    first = json.loads(result.stdout)[0]
    assert (first["name"], first["location"]) == ("x", {"row": 6, "column": 20})
    assert first["dtypes"] == [
        {"dtype": "bfloat16", "origin": "`mixed_bfloat16` (assumed)", "range": None, "scaled": None}
    ]


def test_keras_takes_int_for_int64(tmp_path):
    layer = "import keras\n" + LAYER.replace("tf.cast(x, tf.float32)", 'keras.ops.cast(x, "int")')
    flags = "--assume-policy=mixed_float16", "--target=keras3"
    assert (
        "wide: int64"
        in lint(project(tmp_path, {"block.py": layer}), "dtypes", "block.py", *flags).stdout
    )


def test_a_scaled_loss_in_a_notebook(tmp_path):
    cells = "import tensorflow as tf", "md:# Step", "loss = optimizer.get_scaled_loss(tf.ones(1))"
    result = lint(project(tmp_path, {"a.ipynb": notebook(*cells)}), "dtypes", "a.ipynb")
    assert result.stdout.splitlines()[-3::2] == [
        "cell 3",
        "     : loss: float32, scaled, from the default of `tf.ones` (a.ipynb:cell 3:1)",
    ]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("broken.py", "broken.py:2"), ("absent.py", "absent.py"), (".", "one Python file")],
)
def test_a_file_that_cannot_be_shown(tmp_path, name, cause):
    result = lint(project(tmp_path, {"broken.py": "x = 1\ndef f(:\n"}), "dtypes", name)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr and "Traceback" not in result.stderr


def test_the_summary_counts_the_limits_that_were_reached(tmp_path):
    ending = "def grow(part):\n    return grow(tf.keras.Sequential([part]))\ngrow(model)\n"
    project(tmp_path, {**GOVERNED, "main.py": GOVERNED["main.py"] + ending})
    said = "The analysis stopped short in 1 place, the first at a recursive call (main.py:9)."
    assert said in lint(tmp_path).stderr
    assert "stopped short" not in lint(project(tmp_path, GOVERNED)).stderr


def test_a_tensor_that_is_cast_unless_it_is_none_keeps_no_other_dtype(tmp_path):
    choices = ["None", "given", "torch.ones(2)", "None", "given"]
    arms = "el".join(f"if kind == {n}:\n    mask = {each}\n" for n, each in enumerate(choices))
    source = (
        f"import torch\nfrom options import given, kind\n{arms}else:\n    mask = torch.zeros(2)\n"
        "if mask is not None:\n    mask = mask.half()\nused = mask\n"
    )
    shown = lint(project(tmp_path, {"masks.py": source}), "dtypes", "masks.py").stdout
    assert "used: float16" in shown
    assert "used: float32" not in shown


def test_a_comparison_and_an_open_range_are_put_in_words(tmp_path):
    source = (
        "from keras import ops\nfrom data import x\n"
        "steps = ops.arange(0, ops.shape(x)[-1], 1)\nlater = steps[:, None] >= steps\n"
    )
    shown = lint(project(tmp_path, {"a.py": source}), "dtypes", "a.py", "--target", "keras3").stdout
    assert "steps: int32, values from 0 upwards, from" in shown
    assert "later: bool, from a comparison (a.py:4)" in shown
