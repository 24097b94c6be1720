"""The methods of layers and models: `add`, `compile`, `fit` and what they set in motion."""

from __future__ import annotations

from typing import TYPE_CHECKING

from precision_lint.analysis.facts import Call
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Args, Bound, Function, Instance, Method, Seq
from precision_lint.analysis.values import NONE, Const, Unknown, Value, const, either, one, unknown
from precision_lint.keras import applying, layers, optimizers, policies
from precision_lint.keras.gradients import tensors_in
from precision_lint.keras.objects import Layer, Optimizer, Policy, Tensor, Traits

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

TRAINING = ("fit", "fit_generator", "train_on_batch")
RUNNING = ("evaluate", "predict", "predict_on_batch", "test_on_batch", "save", "export")


def method(run: Run, method: Method, args: Args, site: Site) -> Value | None:
    receiver, name = method
    if name == "compile" and (isinstance(receiver, Layer) or _looks_like_compile(receiver, args)):
        return _compile(run, receiver, args, site)
    if not isinstance(receiver, Layer):
        if name in TRAINING and isinstance(receiver, Unknown):
            run.record(Call("fit", args), site).receiver = one(receiver)
            _call_back(run, receiver, args, site)
        return None
    if name == "__init__":
        layers.initialize(run, receiver, args, site)
    elif name == "add" and "layers" in receiver.cells:
        append = run.attribute(receiver.cells["layers"], "append", site)
        run.call(append, Args([args.first("layer")]), site)
    elif name == "add_weight":
        run.record(Call(name, args), site)
        return layers.weight(receiver, args)
    elif name == "call":
        return applying.builtin(run, receiver, args.first("inputs"), site)
    elif name == "__call__":
        return applying.apply(run, receiver, args, site)
    elif name in TRAINING or name in RUNNING:
        receiver.used = True
        run.record(Call("fit" if name in TRAINING else "run model", args), site).receiver = one(
            receiver
        )
        if name in TRAINING:
            _train(run, receiver, site)
            _call_back(run, receiver, args, site)
    else:
        return None
    return unknown()


def _looks_like_compile(receiver: object, args: Args) -> bool:
    if not isinstance(receiver, Unknown) or (isinstance(receiver, Instance) and receiver.cls):
        return False
    return bool({"optimizer", "loss"} & args.keywords.keys() or args.first().of(Optimizer))


def _compile(run: Run, model: object, args: Args, site: Site) -> Value:
    """Record the call, whose `result` is the optimizer that the model ends up with."""
    call = run.record(Call("compile", args), site)
    given = args.get(0, "optimizer") or (unknown() if args.more else const("rmsprop"))
    resolved = optimizers.resolve(run, given)
    call.receiver = one(model)
    call.scalers = optimizers.scalers(run, resolved)
    call.policies = (model.policy if isinstance(model, Layer) else call.policy).given(
        run.state.path
    )
    automatic = (args.get(None, "auto_scale_loss") or const(True)).literal() is True
    call.result = _auto_wrapped(run, resolved, call.policies, call) if automatic else resolved
    if isinstance(model, Unknown):
        cells = run.cells_of(model, create=True)
        assert cells is not None
        run.state.write(cells, "optimizer", call.result)
    if isinstance(model, Layer):
        model.used = True
        _call_loss(run, model, args.get(1, "loss") or NONE, site)
    return NONE


def _auto_wrapped(run: Run, optimizer: Value, policy: Value, call: Call | None) -> Value:
    def under(item: object, scale: object) -> Value:
        scaling = optimizers.scaling_of(scale)
        if scaling == "none" or isinstance(item, Const):
            return one(item)
        if isinstance(item, Optimizer) and item.is_wrapper:
            return one(item)
        return one(optimizers.wrap(run, one(item), scaling, call))

    def perhaps(item: object) -> Value:
        if isinstance(item, Const) or (isinstance(item, Optimizer) and item.is_wrapper):
            return one(item)
        made = optimizers.wrap(run, one(item), "dynamic", call)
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


def _may_be_half(run: Run, layer: Layer) -> bool:
    """A model also counts if some layer was given a half policy of its own."""
    candidates = [layer]
    if layer.is_model:
        candidates += [part for part in run.episode.layers if "dtype" in part.args.keywords]
    return any(policy.is_half for part in candidates for policy in part.policy.of(Policy))


def _call_loss(run: Run, model: Layer, loss: Value, site: Site) -> None:
    """Keras 2 hands a loss its arguments in the output's dtype, and Keras 3 in float32."""
    if loss.has(Function, Bound) and _may_be_half(run, model):
        predicted = tensors_in(applying.apply(run, model, Args([unknown()], more=True), None))
        if site.module.target == "keras2" and predicted.of(Tensor):
            # The labels take the output's dtype, whatever that becomes.
            heads = tuple(head for tensor in predicted.of(Tensor) for head in tensor.traits.heads)
            run.call(loss, Args([one(Tensor(Traits(after=heads))), predicted]), site)


def _train(run: Run, model: Layer, site: Site) -> None:
    model.trained = True
    if "train_step" in model.cells or (model.cls is not None and model.cls.find("train_step")):
        run.call(run.attribute(one(model), "train_step", site), Args([unknown()]), site)


def _call_back(run: Run, model: Unknown, args: Args, site: Site) -> None:
    """Run the hooks of the project's own callbacks, which reach the optimizer by `self.model`."""
    listed = (args.get(5, "callbacks") or NONE).of(Seq)
    given = [item for seq in listed for value in seq.contents() for item in value.of(Instance)]
    for callback in dict.fromkeys(given):
        classes = callback.cls.lineage if callback.cls else []
        hooks = [str(name) for cls in classes for name in cls.cells if str(name).startswith("on_")]
        with run.state.undone():
            run.state.write(callback.cells, "model", one(model))
            for hook in dict.fromkeys(hooks):
                run.call(run.attribute(one(callback), hook, site), Args(more=True), site)


def rehearse(run: Run, layer: Layer, name: str) -> bool:
    if name == "build" and layer.built:
        return True
    if name == "call" and not layer.called:
        applying.apply(run, layer, Args([unknown()], more=True), None)
        return True
    uncompiled = name == "train_step" and "optimizer" not in layer.cells
    if uncompiled and "auto_scale_loss" not in layer.site.module.text:
        wrapped = _auto_wrapped(run, unknown(), layer.policy, None)
        run.state.write(layer.cells, "optimizer", wrapped)
    return False


def finish(run: Run, rehearsed: Instance | None) -> None:
    """Run what the episode built and never called, models first, as Keras would later."""
    run.episode.final_policy = run.keras.policy
    while run.keras.unfinished:
        waiting, run.keras.unfinished = run.keras.unfinished, []
        for layer in waiting:
            for value in layer.cells.values():
                for part in value.of(Layer):
                    part.nested = part.nested or part is not layer
        for layer in sorted(waiting, key=lambda layer: (layer.nested, not layer.is_model)):
            ours = layer.cls is not None or layer.is_model
            if ours and not layer.called and _may_be_half(run, layer) and layer.outputs is None:
                with run.state.undone(layer.condition):
                    applying.apply(run, layer, Args([unknown()], more=True), None)
                    layer.built = False
            if "optimizer" in layer.cells and not layer.trained and layer is not rehearsed:
                with run.state.undone(layer.condition):
                    _train(run, layer, layer.site)
