import ast
from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.frameworks.findings import Finding
from precision_lint.frameworks.keras import events, queries, vocabulary
from precision_lint.frameworks.keras.events import Access
from precision_lint.frameworks.keras.objects import Optimizer
from precision_lint.interpreter.facts import Facts, by_site


@rule("PRC125", "wrapper-attribute")
def check(facts: Facts) -> Iterator[Finding[list[Access]]]:
    """An attribute of a `LossScaleOptimizer` is gone, or no longer reaches the inner optimizer.

    Keras 3 has no `loss_scale`, `dynamic`, `_optimizer` or `lr`, and silently ignores
    `lr = x`, on the inner optimizer too. With a fixed scale it has no `inner_optimizer` either. On
    both targets, `wrapper.momentum = x` and `wrapper.clipnorm = x` are silently ignored.

    Bad:
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())
        optimizer.momentum = 0.5

    Good:
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())
        optimizer.inner_optimizer.momentum = 0.5

    Fix: Safe where there is an equivalent. Unsafe for hyperparameters, which only TensorFlow 2.4
    to 2.9 passed on.
    """
    for site, visits in by_site(facts.events(Access)).items():
        name = visits[0].name
        if not isinstance(site.node, ast.Attribute):
            continue
        if not queries.is_wrapper(facts, visits):
            if name == "lr" and site.module.target == "keras3" and _is_wrapped(visits):
                verb = "ignore" if visits[0].stored else "have no"
                yield Finding(site, f"Keras 3's optimizers {verb} `lr`", _ADVICE[name], visits)
            continue
        fixed = any(o.may_be_fixed for visit in visits for o in visit.scalers.of(Optimizer))
        as_object = site.call or getattr(site.parent, "attr", None) in vocabulary.LOSS_SCALE_MEMBERS
        if name in vocabulary.HYPERPARAMETERS and visits[0].stored:
            message = f"the wrapper does not pass `{name}` on to the optimizer"
            yield Finding(site, message, f"set `inner_optimizer.{name}`", visits)
        elif site.module.target != "keras3" or (name == "loss_scale" and as_object):
            continue
        elif name in vocabulary.WRAPPER_ONLY_ON_KERAS2:
            verb = "ignores" if visits[0].stored else "has no"
            yield Finding(
                site, f"Keras 3's wrapper {verb} `{name}`", _ADVICE.get(name, _SLOTS), visits
            )
        elif name in ("inner_optimizer", "initial_scale") and fixed:
            message = f"a fixed scale has no wrapper on Keras 3, and so no `{name}`"
            yield Finding(site, message, "use the optimizer itself", visits)


def _is_wrapped(visits: list[Access]) -> bool:
    """Whether the optimizer is one that a wrapper holds."""
    for visit in visits:
        calls = visit.run.history(events.WrapperMade, events.Compiled)
        wrappers = [optimizer for call in calls for optimizer in call.result.of(Optimizer)]
        if any(o in visit.receiver.items for w in wrappers for o in w.inner.of(Optimizer)):
            return True
    return False


_SLOTS = "read the inner optimizer's `variables`, or use a `GradientTape`"
_ADVICE = {
    "loss_scale": "the current scale is `optimizer.scale_loss(1.0)`",
    "lr": "use `learning_rate`",
    "_optimizer": "use `inner_optimizer`",
    "dynamic": "every wrapper is dynamic, and a fixed scale has none",
    "dynamic_counter": "use `step_counter`, which exists once the optimizer is built",
}
