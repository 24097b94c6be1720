from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events, queries
from precision_lint.frameworks.keras.objects import Layer, Policy
from precision_lint.interpreter.facts import Facts


@rule("PRC401", "policy-set-too-late")
def check(facts: Facts) -> Iterator[Finding[None]]:
    """The policy is set after the model's layers exist.

    A layer takes the policy that is in force when it is constructed, so the whole model stays in
    float32.

    Bad:
        model = keras.Sequential([keras.layers.Dense(8)])
        keras.mixed_precision.set_global_policy("mixed_float16")
        model.compile("adam", loss_of)

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(8)])
        model.compile("adam", loss_of)

    Fix: None: moving it changes what the program computes, and may uncover other faults.
    """
    for use in facts.events(events.Compiled, events.Fitted, events.ModelRun):
        model = use.receiver.only(Layer)
        layers = [layer for layer in queries.layers_of(use.run) if layer.computes]
        for policy, _ in queries.live_policies(use.policy, use.condition) if model else ():
            setter = policy.set_by
            if setter is None or not policy.is_mixed or model is None:
                continue
            governs = any(p.set_by is setter for layer in layers for p in layer.policy.of(Policy))
            earlier = [layer for layer in layers if layer.order < setter.order]
            unset = any(_was_not_set(p) for layer in earlier for p in layer.policy.of(Policy))
            older = all(p.set_by is not setter for p in model.policy.of(Policy))
            if unset and not governs and (older or model.outputs is not None):
                yield Finding(
                    setter.site,
                    f"`{policy.name}` is set after the model's layers were made, and affects none",
                    "set the policy before the first layer is constructed",
                    None,
                    [
                        (earlier[0].site, "this layer already exists"),
                        (use.site, "the model is used here"),
                    ],
                )


def _was_not_set(policy: Policy) -> bool:
    return policy.default or (policy.inherited and policy.set_by is None)
