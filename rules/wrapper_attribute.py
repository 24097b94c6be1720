import ast
from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events, queries, vocabulary
from precision_lint.frameworks.keras.events import Access
from precision_lint.frameworks.keras.objects import Optimizer
from precision_lint.interpreter.facts import Facts, by_site
from precision_lint.workspace import syntax


@rule("PRC125", "wrapper-attribute")
def check(facts: Facts) -> Iterator[Finding[list[Access]]]:
    """An attribute of a `LossScaleOptimizer` is gone, or no longer reaches the inner optimizer.

    Keras 3 has no `loss_scale`, `dynamic`, `_optimizer` or `lr`, and silently ignores
    `lr = x`, on the inner optimizer too. On both targets, `wrapper.momentum = x` and its like are
    silently ignored, unless the optimizer is a `legacy` one, and `_decayed_lr` raises.

    Bad:
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())
        optimizer.momentum = 0.5

    Good:
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())
        optimizer.inner_optimizer.momentum = 0.5

    Fix: Safe where there is an equivalent. Unsafe for hyperparameters, which then take effect,
    and for `get_weights`, whose list has another order.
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
        as_object = site.call or syntax.attribute_name(site.parent) in vocabulary.LOSS_SCALE_MEMBERS
        if name in vocabulary.HYPERPARAMETERS and visits[0].stored:
            if site.module.target == "keras3" or not _keras2_passes_on(name, visits):
                message = f"the wrapper does not pass `{name}` on to the optimizer"
                yield Finding(site, message, f"set `inner_optimizer.{name}`", visits)
        elif name in vocabulary.NOT_PASSED_ON:
            message = f"this optimizer is a `LossScaleOptimizer`, which has no `{name}`"
            yield Finding(site, message, f"use `inner_optimizer.{name}`", visits)
        elif site.module.target != "keras3" or (name == "loss_scale" and as_object):
            continue
        elif name in vocabulary.WRAPPER_ONLY_ON_KERAS2:
            verb = "ignores" if visits[0].stored else "has no"
            verb = "keeps the optimizer out of" if name == "set_weights" else verb
            yield Finding(
                site, f"Keras 3's wrapper {verb} `{name}`", _ADVICE.get(name, _SLOTS), visits
            )


def _keras2_passes_on(name: str, visits: list[Access]) -> bool:
    inner = [i for visit in visits for o in visit.scalers.of(Optimizer) for i in o.inner.items]
    families = {queries.family(i.made) if isinstance(i, Optimizer) else "" for i in inner}
    return name in vocabulary.PASSED_ON_BY_KERAS2 or families == {"legacy"}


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
    "dynamic": "every wrapper of Keras 3 is dynamic",
    "set_weights": "use `inner_optimizer.set_weights`",
    "dynamic_counter": "use `step_counter`, which exists once the optimizer is built",
}
