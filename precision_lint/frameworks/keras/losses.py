"""What a model's losses and metrics are given."""

from collections.abc import Sequence

from precision_lint.frameworks.keras import (
    applying,
    events,
    vocabulary,
)
from precision_lint.frameworks.keras.context import Context
from precision_lint.frameworks.keras.objects import Layer, Loss
from precision_lint.interpreter.objects import (
    Api,
    Args,
    Bound,
    Function,
    Instance,
    Mapping,
    Partial,
    Seq,
)
from precision_lint.interpreter.reasons import Why
from precision_lint.interpreter.values import (
    NONE,
    Const,
    Unknown,
    Value,
    one,
    possible,
)
from precision_lint.tensors.tensor import Tensor, tensors_in
from precision_lint.workspace.modules import Site

_NO_CODE = ("keras.", "tf.", "builtins.", "json.", "yaml.", "os.", "sys.", "absl.")


def _is_regression(loss: Value) -> bool:
    def names_one(item: object) -> bool:
        if isinstance(item, Mapping | Seq):
            return bool(item.contents()) and all(map(_is_regression, item.contents()))
        name = item.name if isinstance(item, Api) else item.value if isinstance(item, Const) else ""
        return (isinstance(item, Loss) and item.regression) or vocabulary.is_regression_loss(
            str(name)
        )

    return bool(loss.live) and all(map(names_one, loss.live))


def give_loss(keras: Context, model: Layer, loss: Value, site: Site) -> None:
    """Keras 2 hands a loss its arguments in the output's dtype, and Keras 3 in float32."""
    vm, own, regression = keras.vm, _own_code(loss), _is_regression(loss)
    logits = site.module.target == "keras2" and any(item.logits for item in loss.of(Loss))
    if not (own or regression or logits) or not keras.may_be_half(model):
        return
    predicted = tensors_in(applying.run(keras, model))
    for tensor, condition in predicted.cases(Tensor) if regression or logits else ():
        if (
            tensor.is_half
            and tensor.producers
            and not tensor.softmax_outputs
            and possible(vm.state.path, condition)
        ):
            kind = events.RegressionOutput if regression else events.LogitsOutput
            calls = ((model.cls and model.cls.find("call")) or NONE).of(Function)
            last = tensor.producers[-1]
            vm.observe(kind(site, last, last.policy, calls[0].site if calls else None))
    if site.module.target == "keras2":
        _score(keras, own, predicted, site)


def give_metrics(keras: Context, model: Layer, metrics: Value, site: Site) -> None:
    if (own := _own_code(metrics)) and keras.may_be_half(model):
        keras2 = site.module.target == "keras2"  # Keras 3 casts for a function.
        wanted = [item for item in own if keras2 or isinstance(item, Instance)]
        _score(keras, wanted, tensors_in(applying.run(keras, model)), site)


def _own_code(given: Value) -> list[object]:
    """The losses or metrics that are not Keras's. An unknown that may be a name is left out."""
    found: list[object] = []
    for item in given.live:
        if isinstance(item, Mapping | Seq):
            found += [inner for part in item.contents() for inner in _own_code(part)]
        elif isinstance(item, Function | Bound | Partial) or getattr(item, "cls", None):
            found.append(item)
        elif isinstance(item, Api) or (type(item) is Unknown and item.reason.why is Why.OUTSIDE):
            name = item.name if isinstance(item, Api) else str(item.reason.detail)
            found += [] if name.startswith(_NO_CODE) else [item]
    return found


def _score(keras: Context, own: Sequence[object], predicted: Value, site: Site) -> None:
    """The labels take the output's dtype, whatever that becomes."""
    vm, tensors = keras.vm, predicted.of(Tensor)
    outputs = tuple(
        output for tensor in tensors for output in tensor.softmax_outputs + tensor.follows
    )
    args = Args([one(Tensor(follows=outputs)), predicted])
    for item in own if tensors else ():
        cls = item.cls if isinstance(item, Instance) else None
        hook = next((name for name in ("call", "update_state") if cls and cls.find(name)), None)
        vm.call(vm.attribute(one(item), hook, site) if hook else one(item), args, site)
