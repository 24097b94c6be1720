"""Calling layers on tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from precision_lint.analysis.facts import Call, Output
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import (
    Api,
    Args,
    Function,
    Mapping,
    Parts,
    Seq,
    sequence,
)
from precision_lint.analysis.values import NONE, Const, Unknown, Value, const, one, unknown
from precision_lint.keras import vocabulary
from precision_lint.keras.gradients import tensors_in
from precision_lint.keras.objects import (
    Head,
    Layer,
    Policy,
    Tensor,
    Traits,
    traits_of,
)

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run


MAX_NESTING = 12


def _computed(policy: object, traits: Traits) -> Traits:
    """The traits with the compute dtype of a policy."""
    if isinstance(policy, Policy) and policy.compute_dtype is not None:
        return traits._replace(dtype=policy.compute_dtype, policy=policy, float32=None)
    return traits._replace(dtype=None, policy=None, float32=None)


def _autocast(run: Run, layer: Layer, value: Value, *, assume: bool) -> Value:
    """Cast floating-point tensors to the compute dtype. A layer's input is assumed to be one."""

    def cast(item: object) -> Value:
        elements = item.exactly() if isinstance(item, Seq) else None
        if isinstance(item, Seq) and elements and len(elements) <= 8:
            cast_all = [_autocast(run, layer, element, assume=False) for element in elements]
            return sequence(run, cast_all, item.kind)
        traits = traits_of(item)
        floating = traits.dtype in vocabulary.FLOATS
        if floating or (assume and traits.dtype is None and type(item) in (Unknown, Tensor)):
            traits = traits._replace(symbolic=False, counts_to=None)
            return layer.policy.map(lambda policy: one(Tensor(_computed(policy, traits))))
        return one(item)

    return value.map(cast).given(run.state.path)


def apply(run: Run, layer: Layer, args: Args, site: Site | None) -> Value:
    """Call a layer. Without a site, it is Keras that calls it."""
    keras = run.keras
    keras.note_half_work()
    inputs = args.first("inputs")
    symbolic = any(tensor.traits.symbolic for tensor in tensors_in(inputs).of(Tensor))
    if keras.calling.count(layer) or len(keras.calling) > MAX_NESTING:
        return unknown()
    outermost = not keras.calling and not symbolic
    layer.called = True
    layer.nested |= not outermost
    if outermost and site is not None and layer.is_model:
        layer.used = True
        run.record(Call("run model", args), site).receiver = one(layer)
    keras.calling.append(layer)
    result = _result(run, layer, args, site or layer.site)
    keras.calling.pop()
    if outermost and layer.is_model and layer.outputs is None:
        run.record(Output(layer, tensors_in(result)), layer.site)
    return _marked(run, result, symbolic)


def _marked(run: Run, result: Value, symbolic: bool) -> Value:
    def mark(item: object) -> Value:
        if type(item) in (Unknown, Tensor) and traits_of(item).symbolic != symbolic:
            return one(Tensor(traits_of(item)._replace(symbolic=symbolic)))
        return one(item)

    return result.map(mark)


def _result(run: Run, layer: Layer, args: Args, site: Site) -> Value:
    inputs = args.first("inputs")
    if layer.cls is not None and layer.cls.find("call"):
        return _user_call(run, layer, args, site)
    if layer.outputs is not None:
        return layer.outputs
    if layer.kind == "Sequential" and "layers" in layer.cells:
        return _through_members(run, layer, inputs, site)
    return builtin(run, layer, inputs, site)


def _user_call(run: Run, layer: Layer, args: Args, site: Site) -> Value:
    assert layer.cls is not None
    if not layer.built and layer.cls.find("build"):
        layer.built = True
        run.call(run.attribute(one(layer), "build", site), Args([unknown()]), site)
    positional, keywords = list(args.positional), dict(args.keywords)
    opted_out = (layer.args.get(None, "autocast") or const(True)).literal() is not True
    if not opted_out and "_autocast" not in layer.cells and "autocast" not in layer.cells:
        everything = site.module.target == "keras3"
        for index, value in enumerate(positional if everything else positional[:1]):
            positional[index] = _autocast(run, layer, value, assume=index == 0)
        for name, value in keywords.items() if everything else ():
            keywords[name] = _autocast(run, layer, value, assume=False)
    keywords.setdefault("training", unknown())
    method = run.attribute(one(layer), "call", site)
    return run.call(method, Args(positional, keywords, args.more), site)


def _through_members(run: Run, model: Layer, inputs: Value, site: Site) -> Value:
    def through(parts: object) -> Value:
        if not isinstance(parts, Parts):
            return unknown()
        result = inputs
        for member in parts.values:
            if not member.of(Tensor):
                result = run.call(member, Args([result]), site)
        return result if parts.exact or len(parts.values) > 1 else unknown()

    members = model.cells["layers"].only(Seq)
    return unknown() if members is None else run.each(members.parts, through)


def activation_name(item: object) -> str | None:
    if isinstance(item, Const):
        return "linear" if item.value is None else str(item.value)
    if isinstance(item, Api) and item.name.startswith(("tf.", "keras.")):
        return item.name.rpartition(".")[2]
    if isinstance(item, Layer) and item.kind == "Softmax":
        return "softmax"
    return None


def activation_of(layer: Layer) -> Value:
    if layer.kind == "Softmax":
        return const("softmax")
    if layer.kind == "application":
        top = (layer.args.get(None, "include_top") or const(True)).literal() is True
        positional = layer.args.positional or layer.args.more
        chosen = layer.args.get(None, "classifier_activation") or const("softmax")
        return chosen if top and not positional else unknown()
    if layer.kind == "Lambda":
        return layer.args.first("function")
    recurrent = any(part in layer.kind for part in ("LSTM", "GRU", "RNN"))
    position = vocabulary.ACTIVATION_POSITIONS.get(layer.kind)
    return layer.args.get(position, "activation") or (const("tanh") if recurrent else NONE)


def builtin(run: Run, layer: Layer, inputs: Value, site: Site) -> Value:
    """The output of one of Keras's own layers."""
    if layer.kind == "TimeDistributed":
        return run.call(layer.args.first("layer"), Args([inputs]), site)
    activation = activation_of(layer)
    if layer.kind == "Lambda" and not activation.of(Api):
        extra = (layer.args.get(None, "arguments") or NONE).of(Mapping)
        given = Args([_autocast(run, layer, inputs, assume=True)], more=bool(extra))
        return run.call(activation, given, site) if activation.of(Function) else unknown()
    if layer.kind in vocabulary.INTEGER_LAYERS or layer.kind in ("Layer", "Model", "InputLayer"):
        return unknown()
    incoming = tensors_in(inputs).given(run.state.path)
    heads = tuple(dict.fromkeys(h for t in incoming.of(Tensor) for h in t.traits.heads))
    for tensor in incoming.of(Tensor) if layer.kind not in vocabulary.RESHAPING_LAYERS else ():
        if tensor.traits.layer is not None:
            tensor.traits.layer.feeds = True
    if layer.kind in ("Multiply", "Dot"):
        for head in heads:
            head.weighs = True

    def output(policy: object, chosen: object) -> Value:
        name = activation_name(chosen)
        traits = _computed(policy, Traits(layer=layer))
        passes = layer.kind in vocabulary.RESHAPING_LAYERS
        if passes or (layer.kind == "Activation" and name == "linear"):
            return one(Tensor(traits._replace(heads=heads)))
        if name in vocabulary.SQUASHING and traits.is_half and traits.policy is not None:
            head = Head(name, layer.site, traits.policy, layer)
            traits = traits._replace(heads=(head,), bounded=name == "softmax")
        return one(Tensor(traits))

    found = layer.policy.map(lambda policy: activation.map(lambda item: output(policy, item)))
    return found.given(run.state.path) if found.options else unknown()
