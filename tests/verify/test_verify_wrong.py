"""Each wrong migration is a right one with one edit, and is reported for its true cause."""

from typing import NamedTuple

import pytest
from verify.verify_support import FIXTURES, shared_verifier

from precision_lint.runtime import cases
from precision_lint.runtime.report import text
from precision_lint.runtime.runner import Options

pytestmark = pytest.mark.tensorflow

CASES = {
    case.name: case
    for folder in ("right", "changed_by_keras")
    for case in cases.discover(FIXTURES / folder)
}


class Wrong(NamedTuple):
    case: str
    target: str
    old: str
    new: str
    cause: str
    step: int | None
    values: tuple[str, str] | None = None
    backend: str = "tensorflow"


DYNAMIC, FIXED, UNSCALED = "fit/dynamic dense", "fit/fixed dense", "fit/unscaled dense"
EAGER, GRAPH = "custom_loop eager", "custom_loop graph"
ADAM = "keras.optimizers.Adam(0.001)"
POLICY = 'mixed_precision.set_global_policy("mixed_float16")'
UNSCALE = "gradients = optimizer.get_unscaled_gradients(gradients)"
CLIP = "gradients, _ = tf.clip_by_global_norm(gradients, 0.5)"
APPLY = "self.optimizer.apply_gradients("

# fmt: off
WRONG = {
    "scale dropped": Wrong(
        FIXED, "keras3", ", loss_scale_factor=128", "",
        "scaling-dropped", 1, ("fixed at 128", "none")),
    "wrong fixed scale": Wrong(
        FIXED, "keras2", "initial_scale=128", "initial_scale=256",
        "loss-scale", 1, ("fixed at 128", "fixed at 256")),
    "wrong initial scale": Wrong(
        EAGER, "keras3", "initial_scale=1024", "initial_scale=2048",
        "loss-scale", 1, ("dynamic, at 1024", "dynamic, at 2048")),
    "wrong growth period": Wrong(
        DYNAMIC, "keras2", ADAM,
        f"mixed_precision.LossScaleOptimizer({ADAM}, dynamic_growth_steps=1000)",
        "growth-period", 1, ("2000", "1000")),
    "fixed turned dynamic": Wrong(
        FIXED, "keras2", "dynamic=False, ", "",
        "scaling-kind", 1, ("fixed at 128", "dynamic, at 128")),
    "fixed scale discarded by compile": Wrong(
        FIXED, "keras3", ", auto_scale_loss=False", "",
        "scaling-kind", 1, ("fixed at 128", "dynamic, at 32768")),
    "scaling where there was none": Wrong(
        UNSCALED, "keras3", ", auto_scale_loss=False", "",
        "scaling-added", 1, ("none", "dynamic, at 32768")),
    "unscaled twice": Wrong(
        "train_step", "keras3", APPLY,
        "gradients = [g / self.optimizer.scale_loss(1.0) for g in gradients]; " + APPLY,
        "unscaled-twice", 1),
    "never unscaled under Adam": Wrong(
        "train_step", "keras2", "self.optimizer.get_unscaled_gradients(gradients)", "gradients",
        "not-unscaled", 1),
    "no scale_loss": Wrong(
        "train_step", "keras3", "self.optimizer.scale_loss(loss)", "loss",
        "loss-not-scaled", 1, ("32768", "1")),
    "clipped before unscaling": Wrong(
        EAGER, "keras2", f"{UNSCALE}\n    {CLIP}", f"{CLIP}\n    {UNSCALE}",
        "clipped-while-scaled", 1),
    "clipped without unscaling": Wrong(
        EAGER, "keras3", "scale = optimizer.scale_loss(1.0)", "scale = 1.0",
        "clipped-while-scaled", 1),
    "scale frozen when the graph was traced": Wrong(
        GRAPH, "keras3", "optimizer.scale_loss(loss)", "loss * optimizer.initial_scale",
        "applied-scale", 3, ("2048", "1024")),
    "other clipping threshold": Wrong(EAGER, "keras2", "0.5)", "0.45)", "gradients", 1),
    "summed over replicas twice": Wrong(
        "all_reduce", "keras3", " / strategy.num_replicas_in_sync", "", "aggregation", 1),
    "policy lost": Wrong(DYNAMIC, "keras2", POLICY, "", "compute-dtype", 1, ("float16", "float32")),
    "policy lost to clear_session": Wrong(
        "inference", "keras3", POLICY, POLICY + "; keras.backend.clear_session()",
        "compute-dtype", None, ("float16", "float32")),
    "float16 variables": Wrong(
        UNSCALED, "keras3", '"mixed_float16"', '"float16"',
        "variable-dtype", 1, ("float32", "float16")),
    "learning rate changed": Wrong(
        EAGER, "keras3", "Adam(0.001)", "Adam(0.0011)", "learning-rate", 1, ("0.001", "0.0011")),
    "hyperparameter changed where Keras changed too": Wrong(
        "changed_by_keras rmsprop", "keras2", "rho=0.9", "rho=0.95",
        "hyperparameter", 1, ("0.9", "0.95")),
    "other loss": Wrong(UNSCALED, "keras2", '"categorical_crossentropy"', '"mse"', "loss", 1),
    "other activation": Wrong("inference", "keras2", '"softmax"', '"sigmoid"', "outputs", None),
    "crashes only in a graph": Wrong(
        GRAPH, "keras3", "optimizer.scale_loss(1.0)", "optimizer.scale_loss(1.0).numpy()",
        "crash", 1),
    "scale dropped on JAX": Wrong(
        FIXED, "keras3", ", loss_scale_factor=128", "",
        "scaling-dropped", 1, ("fixed at 128", "none"), "jax"),
    "scale dropped on PyTorch": Wrong(
        FIXED, "keras3", ", loss_scale_factor=128", "",
        "scaling-dropped", 1, ("fixed at 128", "none"), "torch"),
}
# fmt: on


@pytest.mark.parametrize("name", WRONG)
def test_wrong_migration_is_reported_for_its_cause(name):
    wrong = WRONG[name]
    right = CASES[wrong.case].migrated[wrong.target]
    source = right.script.read_text()
    assert source.count(wrong.old) == 1
    edited = right._replace(
        changes=((right.script, source.replace(wrong.old, wrong.new).encode()),)
    )
    case = CASES[wrong.case]._replace(migrated={wrong.target: edited})

    (result,) = shared_verifier().verify(case, Options(backend=wrong.backend))

    assert result.verdict == "different", text.single(result)
    first = result.differences[0]
    assert (first.cause, first.step) == (wrong.cause, wrong.step), text.single(result)
    assert first.where.startswith(f"{wrong.target}.py:") or first.where.startswith("toy.py:")
    if wrong.values:
        assert (first.original, first.migrated) == wrong.values
