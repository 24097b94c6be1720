"""An object escapes where the analysis cannot follow it, and nowhere else."""

import ast

import pytest
from scratch import project

from precision_lint.config.settings import Settings
from precision_lint.engine.analysis import Analysis
from precision_lint.frameworks.keras.escapes import with_models
from precision_lint.interpreter.reasons import Why

PROGRAM = """\
import tensorflow as tf, library, broken
policy = tf.keras.mixed_precision.Policy("mixed_float16")
tf.keras.mixed_precision.set_global_policy(policy)
optimizer = tf.keras.optimizers.SGD()
head = tf.keras.layers.Dense(3, activation="softmax")
model = tf.keras.Sequential([head])
with tf.GradientTape() as tape:
    output = model(library.data)
gradient = tape.gradient(library.loss, library.weights)
optimizer.apply_gradients(zip(gradient, library.weights))
def same(thing):
    return thing
def everything(thing):
    return str(locals())
"""
MADE_AT = {"policy": 2, "optimizer": 4, "output": 5, "model": 6, "gradient": 9}


def uses(root, thing, ending=""):
    project(root, {"main.py": PROGRAM + ending.format(thing), "broken.py": "def keep(:\n"})
    path = root / "main.py"
    analysis = Analysis(Settings(root, target="keras2", cache=False, jobs=1))
    analysis.workspace.refresh([path], {})
    ((view,),) = analysis.explore([path])
    module = analysis.workspace.module(path)
    calls = (node for node in ast.walk(module.tree) if isinstance(node, ast.Call))
    made = next(node for node in calls if node.lineno == MADE_AT[thing])
    return with_models(analysis.facts(view), module.sites[made])


@pytest.mark.parametrize("thing", MADE_AT)
def test_every_use_is_known(tmp_path, thing):
    assert uses(tmp_path.resolve(), thing, "kept = same([{{'a': {}}}])\n") == []


@pytest.mark.parametrize("thing", MADE_AT)
@pytest.mark.parametrize(
    ("ending", "why", "row"),
    [
        ("library.keep(same([{}]))\n", Why.OUTSIDE, 15),
        ("everything({})\n", Why.REFLECTION, 14),
        ("table = dict(a={})\ntable[library.key()] = 1\n", Why.CONTAINER, 16),
        ("broken.keep({})\n", Why.UNREADABLE, 15),
    ],
    ids=["unfollowed call", "locals", "unknown key", "unreadable file"],
)
def test_where_sight_is_lost(tmp_path, thing, ending, why, row):
    lost = uses(tmp_path.resolve(), thing, ending)
    assert {(escape.reason.why, escape.site.position[0]) for escape, _ in lost} == {(why, row)}
