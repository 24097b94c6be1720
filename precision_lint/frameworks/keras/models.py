"""The methods of layers and models: `add`, `compile`, `fit` and what they set in motion."""

from collections.abc import Sequence

from precision_lint.frameworks.keras import (
    applying,
    batches,
    events,
    layers,
    losses,
    numpy_calls,
    optimizers,
    policies,
    variables,
)
from precision_lint.frameworks.keras.context import Context, computed
from precision_lint.frameworks.keras.objects import Layer, Optimizer, Policy
from precision_lint.interpreter.objects import (
    Api,
    Args,
    Class,
    Function,
    Instance,
    Method,
    Seq,
    held_by,
)
from precision_lint.interpreter.values import (
    NONE,
    Const,
    Unknown,
    Value,
    const,
    either,
    one,
    possible,
    unknown,
)
from precision_lint.tensors.observations import Refused
from precision_lint.tensors.ranges import SHARES
from precision_lint.tensors.scaling import Call
from precision_lint.tensors.tensor import Tensor
from precision_lint.workspace.modules import Site

TRAINING = ("fit", "fit_generator", "train_on_batch")
RUNNING = ("evaluate", "predict", "predict_on_batch", "test_on_batch", "save", "export")


def method(keras: Context, method: Method, args: Args, site: Site) -> Value | None:
    vm, (receiver, name) = keras.vm, method
    if name == "compile" and (isinstance(receiver, Layer) or _looks_like_compile(receiver, args)):
        return _compile(keras, receiver, args, site)
    if not isinstance(receiver, Layer):
        if name in TRAINING and isinstance(receiver, Unknown):
            keras.record(events.Fitted(args), site).receiver = one(receiver)
            _call_back(keras, receiver, args, site)
        return None
    if name == "__init__":
        layers.initialize(keras, receiver, args, site)
    elif name == "add" and "layers" in receiver.cells:
        append = vm.attribute(receiver.cells["layers"], "append", site)
        vm.call(append, Args([args.first("layer")]), site)
        receiver.applied = False
    elif name == "get_layer" and receiver.kind == "application":
        return layers.part_of(keras, receiver, site)
    elif name == "add_weight":
        return variables.weight(keras, receiver, args, site)
    elif name == "call":
        return receiver.outputs or applying.builtin(keras, receiver, args.first("inputs"), site)
    elif name == "_masked_softmax":  # of `MultiHeadAttention`, which many libraries extend
        return receiver.policy.map(lambda policy: one(computed(policy, Tensor(range=SHARES))))
    elif name == "__call__":
        return applying.apply(keras, receiver, args, site)
    elif name in TRAINING or name in RUNNING:
        receiver.used = True
        event = events.Fitted(args) if name in TRAINING else events.ModelRun(args)
        keras.record(event, site).receiver = one(receiver)
        vm.recording.made.append(receiver)
        if name == "save":
            layers.note_saving(keras, args, site)
        if name.startswith("predict") and keras.may_be_half(receiver):
            own_step(keras, receiver, "predict_step", batches.batch(keras, args, site), site)
            return _predicted(applying.run(keras, receiver))
        if name in ("evaluate", "test_on_batch") or args.get(
            None, "validation_data", "validation_split"
        ):
            own_step(keras, receiver, "test_step", batches.batch(keras, args, site), site)
        if name in TRAINING:
            _train(keras, receiver, batches.batch(keras, args, site), site)
            _call_back(keras, receiver, args, site)
    else:
        return None
    return unknown()


def _predicted(outputs: Value) -> Value:
    return outputs.map(
        lambda item: one(numpy_calls.as_array(item)) if type(item) is Tensor else unknown()
    )


def convert(keras: Context, api: Api, args: Args, site: Site) -> None:
    """TFLite has no half kernels, unless it may use TensorFlow's."""
    if (
        api.name == "tf.lite.TFLiteConverter.from_keras_model"
        and "SELECT_TF_OPS" not in site.module.attributes
    ):
        for model in args.first("model").given(keras.vm.state.path).of(Layer):
            for policy, condition in model.policy.cases(Policy):
                if policy.is_half and possible(keras.vm.state.path, condition):
                    about = api.name, policy.compute_dtype or "", policy.origin
                    keras.vm.observe(Refused(site, *about, gives="" if model.cls else "copy"))


def _looks_like_compile(receiver: object, args: Args) -> bool:
    if not isinstance(receiver, Unknown) or (isinstance(receiver, Instance) and receiver.cls):
        return False
    return bool({"optimizer", "loss"} & args.keywords.keys() or args.first().of(Optimizer))


def _compile(keras: Context, model: object, args: Args, site: Site) -> Value:
    vm, call = keras.vm, keras.record(events.Compiled(args), site)
    given = args.get(0, "optimizer") or (unknown() if args.more else const("rmsprop"))
    resolved = optimizers.resolve(keras, given, site)
    call.receiver = one(model)
    call.scalers = optimizers.scalers(keras, resolved)
    call.policies = (model.policy if isinstance(model, Layer) else call.policy).given(vm.state.path)
    third = (args.get(2) or NONE).only(Seq)
    listed = third.element().items if third and third.exactly() else []
    call.third_is_metrics = any(
        not isinstance(e, Const) or isinstance(e.value, str) for e in listed
    )
    automatic = (args.get(None, "auto_scale_loss") or const(True)).literal() is True
    call.result = _auto_wrapped(keras, resolved, call.policies, call) if automatic else resolved
    if isinstance(model, Unknown):
        vm.state.write(vm.cells_of(model), "optimizer", call.result)
    if isinstance(model, Layer):
        model.used = True
        vm.recording.made.append(model)
        losses.give_loss(keras, model, args.get(1, "loss") or NONE, site)
        losses.give_metrics(keras, model, args.get(2, "metrics") or NONE, site)
    return NONE


def _auto_wrapped(keras: Context, optimizer: Value, policy: Value, call: Call | None) -> Value:
    def under(item: object, scale: object) -> Value:
        scaling = optimizers.kind_of(scale)
        if scaling == "none" or isinstance(item, Const):
            return one(item)
        if isinstance(item, Optimizer) and item.is_wrapper:
            return one(item)
        return one(optimizers.wrap(keras, one(item), scaling, call))

    def perhaps(item: object) -> Value:
        if isinstance(item, Const) or (isinstance(item, Optimizer) and item.is_wrapper):
            return one(item)
        made = optimizers.wrap(keras, one(item), "dynamic", call)
        made.assumed = True
        return either([one(made), unknown()])

    def governed(item: object) -> Value:
        if not isinstance(item, Policy):
            return unknown()
        if item.name is None and item.scale is None and "loss_scale" not in item.cells:
            return optimizer.map(perhaps) if item.set_by else unknown()
        return policies.loss_scale(item).map(lambda s: optimizer.map(lambda o: under(o, s)))

    found = policy.map(governed)
    return found if found.options else unknown()


def _train(keras: Context, model: Layer, data: Value, site: Site) -> None:
    vm, model.trained = keras.vm, True
    own = model.cls.find if model.cls else lambda name: None
    step = (own("train_step") or NONE).only(Function)
    if step or "train_step" in model.cells or own("train_step"):
        vm.call_method(model, "train_step", _step_arguments(step, data), site)
    elif own("compute_loss") and keras.may_be_half(model) and (pair := data.only(Seq)):
        x, y, *_ = *(pair.exactly() or ()), unknown(), unknown()
        predicted = applying.apply(keras, model, Args([x]), None)
        vm.call_method(model, "compute_loss", Args([x, y, predicted], more=True), site)


def own_step(keras: Context, model: Layer, name: str, data: Value, site: Site) -> None:
    """Run a `test_step` or a `predict_step` of the project's."""
    step = ((model.cls and model.cls.find(name)) or NONE).only(Function)
    if step and keras.may_be_half(model):
        keras.vm.call_method(model, name, _step_arguments(step, data), site)


def _step_arguments(step: Function | None, data: Value) -> Args:
    stateless = step is not None and len(step.node.args.args) == 3  # as on JAX
    return Args([*[unknown()] * stateless, data])


def _call_back(keras: Context, model: Unknown, args: Args, site: Site) -> None:
    """Run the hooks of the project's own callbacks, which reach the optimizer by `self.model`."""
    vm, listed = keras.vm, (args.get(5, "callbacks") or NONE).of(Seq)
    given = [item for seq in listed for value in seq.contents() for item in value.of(Instance)]
    for callback in dict.fromkeys(given):
        classes = callback.cls.lineage if callback.cls else []
        hooks = [str(name) for cls in classes for name in cls.cells if str(name).startswith("on_")]
        with vm.state.undone():
            vm.state.write(callback.cells, "model", one(model))
            for hook in dict.fromkeys(hooks):
                vm.call_method(callback, hook, Args(more=True), site)


def call_hook(keras: Context, layer: Layer, name: str) -> bool:
    if name == "build" and layer.built:
        return True
    if name == "call" and (layer.pending or not layer.applied) and keras.may_be_half(layer):
        applying.run(keras, layer)
        return True
    uncompiled = name == "train_step" and "optimizer" not in layer.cells
    if uncompiled and not keras.vm.workspace.has_word(layer.site.module.path, "auto_scale_loss"):
        wrapped = _auto_wrapped(keras, unknown(), layer.policy, None)
        keras.vm.state.write(layer.cells, "optimizer", wrapped)
    return False


def finish(keras: Context, made: Sequence[Layer]) -> None:
    """Run what was built and never called, models first, as Keras would later."""
    vm = keras.vm
    for layer in made:
        for part in (part for value in held_by(layer) for part in value.of(Layer)):
            part.nested |= part is not layer and (part.is_model or part.cls is not None)
    for layer in sorted(dict.fromkeys(made), key=lambda layer: (layer.nested, not layer.is_model)):
        with vm.state.undone(layer.condition):
            if layer.is_model and not layer.nested and layer.cls and not layer.cls.find("call"):
                vm.complete(layer)  # Its constructor gives Keras its outputs.
            if layer.outputs is not None:
                applying.note_outputs(keras, layer, layer.outputs)
            elif (not layer.applied or (layer.used and layer.nested)) and keras.may_be_half(layer):
                built, _ = layer.built, applying.run(keras, layer)
                layer.built = built
            if "optimizer" in vars(layer).get("cells", ()) and not layer.trained:
                _train(keras, layer, unknown(), layer.site)


def reload(keras: Context, cls: Class, policy: Value) -> None:
    """A saved layer gets its own policy back. Its parts get the global one, unless it says."""
    with keras.vm.state.undone(), keras.within_a_layer():
        for layer in keras.vm.call(one(cls), Args((), {"dtype": policy}, True), cls.site).of(Layer):
            applying.run(keras, layer)
