"""Which tensors leave a model."""

from __future__ import annotations

from collections.abc import Iterator

from precision_lint.analysis.facts import Call, Facts, Output
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Api, Mapping, Seq
from precision_lint.analysis.values import Const, Value, possible
from precision_lint.keras import applying, vocabulary
from precision_lint.keras.objects import Head, Layer, Policy, RegressionLoss, Tensor, Traits


def _leaving(output: Output) -> Iterator[Traits]:
    for tensor, condition in output.tensors.cases(Tensor):
        if possible(output.condition, condition):
            yield tensor.traits


def heads(facts: Facts) -> dict[Site, list[Head]]:
    """The half-precision softmaxes and sigmoids that end a model, as opposed to a part of one."""
    found: dict[Site, list[Head]] = {}
    for output in facts.events(Output):
        model = output.model
        if model.used or not (model.nested or facts.is_guess(output)):
            for head in (head for traits in _leaving(output) for head in traits.heads):
                if not head.weighs:
                    found.setdefault(head.site, []).append(head)
    return found


def is_regression_loss(loss: Value) -> bool:
    def names_one(item: object) -> bool:
        if isinstance(item, Mapping):
            return bool(item.cells) and all(map(is_regression_loss, item.cells.values()))
        if isinstance(item, Seq):
            return is_regression_loss(item.element())
        name = item.name if isinstance(item, Api) else item.value if isinstance(item, Const) else ""
        return isinstance(item, RegressionLoss) or vocabulary.is_regression_loss(str(name))

    return bool(loss.live) and all(map(names_one, loss.live))


def last_layers(facts: Facts, compiled: Call) -> Iterator[tuple[Layer, Policy]]:
    """The half-precision layers, without an activation, in which a compiled model ends."""
    models = compiled.receiver.of(Layer)
    for output in facts.events(Output):
        for traits in _leaving(output) if output.model in models else ():
            layer = traits.layer
            if layer is not None and traits.is_half and traits.policy and not traits.heads:
                names = {
                    applying.activation_name(item) for item in applying.activation_of(layer).live
                }
                if names <= {"linear", "relu", "softplus", "exponential"}:
                    yield layer, traits.policy
