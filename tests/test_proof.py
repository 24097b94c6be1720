"""A fix is safe only if every use of what it depends on is known."""

import json
import os
from textwrap import dedent

import pytest
from fixture_support import lint_files, lint_folder
from scratch import project

HALF = """
import tensorflow as tf
from tensorflow import keras
import vendor

keras.mixed_precision.set_global_policy("mixed_float16")
model = keras.Sequential([keras.layers.Dense(3, activation="softmax")])
other = keras.layers.Dense(3)
x = tf.ones((2, 3))
"""

SAFE_USES = {
    "fit": 'model.compile("sgd", keras.losses.KLDivergence(), metrics=["mae"]); model.fit(x, x)',
    "predict and save": 'model.predict(x); model.save("m.keras"); keras.utils.plot_model(model)',
    "own loss": 'model.compile("sgd", lambda y, p: tf.abs(tf.cast(y, p.dtype) - p))',
    "argmax": "tf.argmax(model(x), -1)",
    "cast up first": "vendor.score(tf.cast(model(x), tf.float32))",
    "into a layer": "other(model(x))",
}
UNSAFE_USES = {
    "outside code": ("vendor.score(model(x))", "`vendor.score`, which is outside the project"),
    "the model goes out": ("vendor.serve(model)", "its model goes to `vendor.serve`"),
    "half tensor": ("tf.where(x > 0, model(x), other(x))", "meets a tensor in half precision"),
    "unknown tensor": ("model(x) - vendor.load()", "meets a tensor of unknown dtype"),
    "arm of cond": ("tf.cond(x, lambda: model(x), lambda: other(x))", "`tf.cond`"),
    "loop variable": ("s = other(x)\nfor _ in tf.range(3):\n    s = model(s)", "half precision"),
    "loss from outside": ('model.compile("sgd", vendor.Dice())', "`vendor.Dice`"),
    "signature": (
        "top = tf.function(lambda p: p, input_signature=[tf.TensorSpec(None, tf.float16)])\n"
        "top(model(x))",
        "`input_signature`",
    ),
    "loss class": (
        "class Own(keras.losses.Loss):\n"
        "    def call(self, y, p):\n"
        "        return tf.cast(y, model.compute_dtype) - p\n"
        'model.compile("sgd", Own())',
        "half precision",
    ),
}


def fix_of(text, code, target="keras2"):
    found = [d for d in lint_files({"a.py": dedent(text)}, target).diagnostics if d.code == code]
    return found[0].fix


@pytest.mark.parametrize("use", SAFE_USES)
def test_an_output_moves_safely_when_its_uses_take_float32(use):
    assert fix_of(HALF + SAFE_USES[use], "PRC201").applicability == "safe"


@pytest.mark.parametrize("use", UNSAFE_USES)
def test_an_unsafe_fix_names_the_place_where_sight_was_lost(use):
    text, reason = UNSAFE_USES[use]
    fix = fix_of(HALF + text, "PRC201")
    assert fix.applicability == "unsafe" and reason in fix.message and "at a.py:" in fix.message


def test_the_uses_of_a_regression_output_count_too():
    text = HALF.replace(', activation="softmax"', "") + 'model.compile("sgd", "mse")\n'
    assert fix_of(text, "PRC205").applicability == "safe"
    assert fix_of(text + "model(x) * other(x)", "PRC205").applicability == "unsafe"


def test_a_cast_is_unsafe_where_numpy_promotion_made_the_code_work():
    text = HALF + "y = other(x)\ny + tf.ones(3)\n"
    assert fix_of(text, "PRC204").applicability == "safe"
    promoting = text + "tf.experimental.numpy.experimental_enable_numpy_behavior()"
    assert fix_of(promoting, "PRC204").applicability == "unsafe"


WRAPPED = """
import tensorflow as tf
import vendor
optimizer = tf.keras.mixed_precision.experimental.LossScaleOptimizer(tf.keras.optimizers.SGD(), 8)
model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
"""


@pytest.mark.parametrize(
    ("use", "risk"),
    [
        ('model.compile(optimizer, "mse"); model.save_weights("w.h5")', None),
        ('model.compile(optimizer, "mse"); model.save("m.keras")', "needs the class"),
        ("vendor.train(model, optimizer)", "`vendor.train`"),
    ],
)
def test_a_fixed_scale_on_keras3(use, risk):
    fix = fix_of(WRAPPED + use, "PRC103", "keras3")
    assert (fix.applicability == "safe") if risk is None else (risk in fix.message)
    assert fix_of(WRAPPED + use, "PRC103").applicability == "safe"


def test_clear_session_is_left_alone_in_code_that_may_run_on_keras3():
    text = """
        from tensorflow import keras
        keras.mixed_precision.set_global_policy("mixed_float16")
        keras.backend.clear_session()
        layer = keras.layers.Dense(3)
    """
    assert fix_of(text, "PRC123", "keras3").applicability == "unsafe"
    raising = f"{text}    keras.optimizers.SGD(lr=1)"
    assert fix_of(raising, "PRC123", "keras3").applicability == "safe"


SETUP = """
from tensorflow.keras.mixed_precision import experimental as mp
def setup():
    mp.set_policy(mp.Policy("mixed_float16", loss_scale=128))
"""
TRAIN = """
import prec, tensorflow as tf
prec.setup()
tf.keras.Sequential([tf.keras.layers.Dense(1, dtype="float32")]).compile("sgd", "mse")
"""


def notebook(*sources):
    return json.dumps({"cells": [{"cell_type": "code", "source": text} for text in sources]})


NEED_IT = {
    "notebook": {"try.ipynb": notebook(TRAIN)},
    "notebook that runs it": {"try.ipynb": notebook("%run ../prec.py", "setup()")},
    "notebook with a broken cell": {"try.ipynb": notebook("import prec\nprint 1")},
    "ignored": {".gitignore": "local/\n", "local/b.py": TRAIN},
    "no suffix": {"bin/train": f"#!/usr/bin/env python{TRAIN}"},
    "unparsable": {"b.py": f"{TRAIN}print 'done'\n"},
    "through an importer": {"try.ipynb": notebook("from a import *")},
    "run by path": {"b.py": "import runpy\nrunpy.run_path('prec.py')['setup']()\n"},
}
DO_NOT = {
    "other notebook": {"try.ipynb": notebook("import numpy  # not prec", "!python prec.py")},
    "build output": {".gitignore": "build/\n", "build/lib/a.py": TRAIN},
    "installed": {"env/pyvenv.cfg": "", "env/lib/a.py": TRAIN},
    "text": {"NOTES": "Then import prec, and call it.\n"},
    "comment": {"b.py": "# import prec\n"},
}


def scale_is_moved(root):
    result = lint_folder(root, ["prec.py", "a.py"], fix=True, target="keras2")
    return b"loss_scale=128" not in result.files["prec.py"], result


@pytest.mark.parametrize("kind", [*NEED_IT, *DO_NOT])
def test_no_scale_is_deleted_while_an_unseen_file_may_need_it(tmp_path, kind):
    others = {**NEED_IT, **DO_NOT}[kind]
    root = project(tmp_path.resolve(), {"prec.py": SETUP, "a.py": TRAIN, **others})
    moved, result = scale_is_moved(root)
    assert moved == (kind in DO_NOT)
    for found in (d for d in result.diagnostics if d.code == "PRC104"):
        assert f"{list(others)[-1]} may need this scale" in found.help


def test_a_link_can_lead_to_the_scale(tmp_path):
    files = {"prec.py": SETUP, "a.py": TRAIN, "b.py": TRAIN.replace("prec", "alias")}
    root = project(tmp_path.resolve(), files)
    assert scale_is_moved(root)[0]
    os.symlink("prec.py", root / "alias.py")
    assert not scale_is_moved(root)[0]


def test_a_cached_fix_is_withdrawn_when_a_notebook_appears(tmp_path):
    root = project(tmp_path.resolve(), {"prec.py": SETUP, "a.py": TRAIN})

    def has_fix():
        result = lint_folder(root, ["prec.py", "a.py"], target="keras2", cache=True)
        return next(d.fix for d in result.diagnostics if d.code == "PRC104") is not None

    assert has_fix()
    (root / "try.ipynb").write_text(notebook(TRAIN))
    assert not has_fix()
