from __future__ import annotations

from collections.abc import Iterator

from precision_lint.analysis.facts import Facts
from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.keras import queries
from precision_lint.keras.objects import Layer, Policy


@rule("PRC401", "policy-set-too-late")
def check(facts: Facts) -> Iterator[Finding]:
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
    for use in facts.calls("compile", "fit", "run model"):
        model = use.receiver.only(Layer)
        layers = [
            layer
            for layer in use.episode.layers
            if not layer.is_model or layer.kind == "application"
        ]
        for policy, _ in queries.live_policies(use.policy, use.condition) if model else ():
            setter = policy.set_by
            if setter is None or not policy.is_mixed or model is None:
                continue
            governs = any(p.set_by is setter for layer in layers for p in layer.policy.of(Policy))
            earlier = [layer for layer in layers if layer.order < setter.order]
            unset = any(p.default for layer in earlier for p in layer.policy.of(Policy))
            if unset and not governs and (model.order < setter.order or model.outputs is not None):
                yield Finding(
                    setter.site,
                    f"`{policy.name}` is set after the model's layers were made, and affects none",
                    "set the policy before the first layer is constructed",
                    because=[
                        (earlier[0].site, "this layer already exists"),
                        (use.site, "the model is used here"),
                    ],
                )
