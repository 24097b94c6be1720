from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import queries, training, vocabulary
from precision_lint.interpreter.facts import Facts, by_site
from precision_lint.tensors.scaling import GradientsApplied


@rule("PRC128", "aggregate-gradients", targets=("keras3",))
def check(facts: Facts) -> Iterator[Finding[list[GradientsApplied]]]:
    """Keras 3's `apply_gradients` always sums gradients across replicas.

    `experimental_aggregate_gradients` raises. If it is just deleted, gradients that were already
    summed are summed again, and grow by the number of replicas.

    Bad:
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())
        optimizer.apply_gradients(summed, experimental_aggregate_gradients=False)

    Good:
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())
        optimizer.apply_gradients(per_replica)

    Fix: Safe if the argument only asks for the sum. Otherwise each replica passes on its share of
    the sum, which is unsafe unless the all-reduce is found and the optimizer does not clip.
    """
    for site, calls in by_site(facts.events(GradientsApplied)).items():
        name = next((n for n in vocabulary.AGGREGATION if n in calls[0].args.keywords), None)
        scaled = any(
            s.scales or s.flow.scaled for c in calls for s in training.steps(c, disabled=True)
        )
        if name and (scaled or queries.sets_up_precision(facts, calls[0])):
            advice = "pass per-replica gradients, or divide summed ones by the number of replicas"
            yield Finding(site, f"Keras 3's `apply_gradients` has no `{name}`", advice, calls)
