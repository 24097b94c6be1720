import ast
from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events, queries, vocabulary
from precision_lint.frameworks.keras.objects import Optimizer
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.scaling import Call


@rule("PRC130", "legacy-optimizer-subclass")
def check(facts: Facts) -> Iterator[Finding[Call]]:
    """An optimizer in mixed-precision code overrides methods that its base class no longer calls.

    TensorFlow 2.11 replaced the classes in `keras.optimizers`. The new ones never call
    `_resource_apply_dense` and its like, so a subclass either raises, or silently loses what it
    added, such as its weight decay.

    Bad:
        class Decaying(keras.optimizers.SGD):
            def _resource_apply_dense(self, grad, var, apply_state=None):
                return super()._resource_apply_dense(grad + 0.01 * var, var, apply_state)

        optimizer = keras.mixed_precision.LossScaleOptimizer(Decaying())

    Good:
        optimizer = keras.optimizers.SGD(weight_decay=0.01)
        optimizer = keras.mixed_precision.LossScaleOptimizer(optimizer)

    Fix: Safe for `keras2`, where the base comes from `optimizers.legacy` on the versions that
    have it, and unsafe if the program tests for the old base. None for `keras3`.
    """
    for call in facts.events(events.OwnOptimizerMade):
        base, cls = call.api, call.result.of(Optimizer)[0].cls
        assert base is not None and cls is not None
        hook = next(
            (name for name in vocabulary.LEGACY_OPTIMIZER_HOOKS if name in cls.method_names), None
        )
        if (
            hook is None
            or "update_step" in cls.method_names
            or not queries.sets_up_precision(facts, call)
        ):
            continue
        heir = next(c for c in cls.lineage if base in c.bases)
        home, _, name = base.name.rpartition(".")
        replaced = home == "keras.optimizers" and queries.family(call) == "keras"
        keras3 = heir.site.module.target == "keras3"
        wrong = replaced or (keras3 and queries.family(call) == "legacy")
        if wrong and name in vocabulary.LEGACY_OPTIMIZERS and heir.has_fixed_bases:
            assert isinstance(heir.site.node, ast.ClassDef)
            yield Finding(
                heir.site.at(heir.site.node.bases[heir.bases.index(base)]),
                f"the current `{name}` never calls `{hook}`",
                "override `update_step`" if keras3 else f"derive from `optimizers.legacy.{name}`",
                call,
                [(call.site, "mixed-precision code makes the optimizer here")],
            )
