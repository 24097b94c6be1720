"""Calling layers on tensors."""

from functools import partial

from precision_lint.frameworks.keras import events, signatures, vocabulary
from precision_lint.frameworks.keras.context import NO_POLICY, Context, computed
from precision_lint.frameworks.keras.objects import Layer, Policy, Shape
from precision_lint.interpreter import containers
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import Api, Args, Function, Mapping, Parts, Seq
from precision_lint.interpreter.values import (
    NONE,
    Const,
    Unknown,
    Value,
    const,
    one,
    possible,
    unknown,
)
from precision_lint.tensors import arrays, hazards, observations, ranges
from precision_lint.tensors.dtypes import ASSUMED, FLOATS, INTEGERS, ExplicitDtype
from precision_lint.tensors.tensor import Producer, Tensor, as_tensor, tensors_in
from precision_lint.workspace.modules import Site

HIDDEN_DTYPE = "a dtype may already arrive through `**`; set it to float32 there"


def _autocast(vm: Machine, layer: Layer, value: Value, site: Site, *, assume: bool) -> Value:
    """Cast floating-point tensors to the compute dtype. A layer's input is assumed to be one."""

    def cast(item: object) -> Value:
        elements = item.exactly() if isinstance(item, Seq) else None
        if isinstance(item, Seq) and elements and len(elements) <= 8:
            every = [_autocast(vm, layer, element, site, assume=False) for element in elements]
            return vm.sequence(
                every, item.kind, written=all(p.written for p in item.parts.of(Parts))
            )
        if (
            type(item) is Mapping
            and not item.registry
            and item.cells
            and tensors_in(one(item)).options
        ):
            made = Mapping(vm.state.cells(optional=True))
            for key, entry in item.cells.items():
                made.cells[key] = (
                    entry if entry.has(Mapping) else _autocast(vm, layer, entry, site, assume=False)
                )
            return one(made)
        old = as_tensor(item)
        array = old.weak_dtype not in ("int", "float", "bool") and (
            assume or site.module.target == "keras3"
        )
        if array and (dtype := arrays.converted(old.weak_dtype)):
            item = old = Tensor(dtype)
        guessed = assume and old.dtype is None and type(item) in (Unknown, Tensor)
        if old.dtype in FLOATS or guessed:
            _note_fed(vm, old)
            span = old.range if old.counts_to is None else None
            origin = ASSUMED if guessed or old.origin == ASSUMED else None
            kept = Tensor(None, None, origin, span, old.scaling, old.softmax_outputs, old.follows)
            return layer.policy.map(lambda policy: one(computed(policy, kept)))
        return one(item)

    return value.map(cast).given(vm.state.path)


def _note_fed(vm: Machine, tensor: Tensor) -> None:
    for producer in tensor.producers:
        if producer.layer:
            vm.observe(observations.Feeds(producer.site, producer))


def apply(keras: Context, layer: Layer, args: Args, site: Site | None) -> Value:
    """Call a layer. Without a site, it is Keras that calls it."""
    keras.note_half_work(site or layer.site)
    symbolic = any(as_tensor(item).symbolic for item in tensors_in(args.first("inputs")).items)
    outermost = layer.is_model and not keras.inside and not symbolic
    if layer.cls is not None or layer.is_model:
        layer.applied = True
        layer.nested |= not outermost
    if outermost and site is not None:
        layer.used = True
        keras.record(events.ModelRun(args), site).receiver = one(layer)
    with keras.within_a_layer():
        result = _result(keras, layer, args, site or layer.site)
    if outermost:
        note_outputs(keras, layer, result, called=site is not None)

    def mark(item: object) -> Value:
        if outermost and isinstance(item, Tensor) and item.producers and not item.softmax_outputs:
            item = item._replace(follows=item.producers[-1:])  # Its uses matter, as a softmax's do.
        if type(item) in (Unknown, Tensor) and as_tensor(item).symbolic != symbolic:
            return one(as_tensor(item)._replace(symbolic=symbolic))
        if type(item) is Mapping and layer.outputs is not None and not symbolic:
            made = Mapping(keras.vm.state.cells(optional=True))
            made.cells.update({key: entry.map(_computed) for key, entry in item.cells.items()})
            return one(made)
        if type(item) is Seq and layer.outputs is not None and not symbolic:
            parts = [part.map(_computed) for part in item.contents()]
            return keras.vm.sequence(parts, item.kind, exact=item.exactly() is not None)
        return one(item)

    return result.map(mark)


def _computed(output: object) -> Value:
    """One of several outputs of a functional model, which is called on real tensors."""
    return one(output._replace(symbolic=False) if type(output) is Tensor else output)


def note_outputs(keras: Context, model: Layer, result: Value, called: bool = False) -> None:
    for tensor, condition in tensors_in(result).cases(Tensor):
        if possible(keras.vm.state.path, condition) and (model.used or not model.nested):
            for head in tensor.softmax_outputs:
                keras.vm.observe(events.Output(head.site, head, head.policy, model.used))
            for last in tensor.softmax_outputs or tensor.producers[-1:]:
                keras.vm.observe(events.EndsIn(model.site, last.site, last.policy, called))


def _result(keras: Context, layer: Layer, args: Args, site: Site) -> Value:
    vm, inputs = keras.vm, args.first("inputs")
    if layer.cls is not None and (layer.pending or layer.cls.find("call")):
        if not keras.may_be_half(layer):
            return unknown(NO_POLICY)
        if not layer.pending:
            return _built_and_called(keras, layer, args, site)
        for tensor in tensors_in(inputs).of(Tensor) if layer.cls.find("call") else ():
            if tensor.dtype in FLOATS:
                _note_fed(vm, tensor)
        with keras.casting_for(layer):
            cast = _cast_arguments(vm, layer, args, site) if layer.cls.find("call") else args
            given = cast.after(one(_unplaced(layer)))
            result = vm.summarised(
                _constructed_and_called, given, site, layer.cls.site.module, True
            )
        return result or _constructed_and_called(vm, args.after(one(layer)))
    if layer.outputs is not None:
        return layer.outputs
    if layer.kind != "Sequential" or "layers" not in layer.cells:
        return builtin(keras, layer, inputs, site)
    members = layer.cells["layers"].only(Seq)
    if members is None or vm.stack.count(layer.site) > 3:
        return unknown()
    vm.stack.append(layer.site)
    result = vm.each(members.parts, partial(_through, vm, inputs, site))
    vm.stack.pop()
    return result


def _cast_arguments(vm: Machine, layer: Layer, args: Args, site: Site) -> Args:
    positional, keywords = list(args.positional), dict(args.keywords)
    if layer.autocast:
        everything = site.module.target == "keras3"
        for index, value in enumerate(positional if everything else positional[:1]):
            positional[index] = _autocast(vm, layer, value, site, assume=index == 0)
        calls = ((layer.cls and layer.cls.find("call")) or NONE).of(Function)
        first = [p.arg for call in calls for p in call.node.args.args[1:2] if not positional]
        for name, value in keywords.items():
            if everything or name in first:
                keywords[name] = _autocast(vm, layer, value, site, assume=name in first)
    keywords.setdefault("training", unknown())
    return Args(positional, keywords, args.more)


def _unplaced(layer: Layer) -> Layer:
    """A copy of a pending layer that does not say where it was made, unless its output will."""
    assert layer.cls is not None
    is_own = layer.kind in ("Layer", "Model")
    made = Layer(
        layer.cells, layer.kind, layer.cls.site.module.top if is_own else layer.site, layer.policy
    )
    made.cls, made.pending, made.applied, made.nested = layer.cls, layer.pending, True, True
    return made


def _constructed_and_called(vm: Machine, args: Args) -> Value:
    layer = args.positional[0].of(Layer)[0]
    assert layer.cls is not None and isinstance(vm.framework, Context)
    vm.complete(layer)
    if layer.pending:  # The script has used up its allowance.
        return unknown()
    return _result(vm.framework, layer, args.rest(), layer.cls.site)


def _built_and_called(keras: Context, layer: Layer, args: Args, site: Site) -> Value:
    assert layer.cls is not None
    vm, build, call = keras.vm, layer.cls.find("build"), layer.cls.find("call")
    args = _cast_arguments(vm, layer, args, site)
    if build is not None and not layer.built:
        layer.built = True
        with keras.casting_for(layer, building=True):
            vm.call(build, Args([one(layer), _shapes(args.first())]), layer.cls.site)
    with keras.casting_for(layer):
        return vm.call(call, args.after(one(layer)), layer.cls.site) if call else unknown()


def _shapes(inputs: Value) -> Value:
    return (
        one(Shape())
        if all(as_tensor(i).dtype and as_tensor(i).origin != ASSUMED for i in inputs.items)
        else unknown()
    )


def _through(vm: Machine, inputs: Value, site: Site, parts: object) -> Value:
    if not isinstance(parts, Parts):
        return unknown()
    for member in parts.values:
        if not member.has(Tensor):
            inputs = vm.call(member, Args([inputs]), site)
    return inputs if parts.exact or len(parts.values) > 1 else unknown()


def activation_name(item: object) -> str | None:
    if isinstance(item, Const):
        return "linear" if item.value is None else str(item.value)
    if isinstance(item, Api) and item.name.startswith(("tf.", "keras.")):
        return item.name.rpartition(".")[2]
    if isinstance(item, Layer) and item.kind == "Softmax":
        return "softmax"
    return None


def _recurrent(keras: Context, layer: Layer, inputs: Value, site: Site) -> Value:
    """One step of a cell, whose states begin in its compute dtype."""
    vm = keras.vm
    state = layer.policy.map(lambda policy: one(computed(policy, Tensor(origin=ASSUMED))))
    given = _autocast(vm, layer, inputs, site, assume=True)
    result = vm.call(layer.inner, Args([given, vm.sequence([state], exact=False)]), site)
    output = containers.item(vm, result, const(0))
    return unknown() if layer.width else output


def _beside_half(keras: Context) -> bool:
    """Whether the policy in force, or that of the layer which is being called, can only be half."""
    casting = keras.vm.settings["casting"].given(keras.vm.state.path).of(Tensor)
    return all([t.is_half for t in casting] or [p.is_half for p in keras.policy.of(Policy)])


def builtin(keras: Context, layer: Layer, inputs: Value, site: Site) -> Value:
    """The output of one of Keras's own layers."""
    vm, kind = keras.vm, layer.kind
    if kind == "TimeDistributed":
        return vm.call(layer.inner, Args([inputs]), site)
    if kind == "Lambda" and not layer.inner.has(Api):
        given = Args([_autocast(vm, layer, inputs, site, assume=True)], more=bool(layer.width))
        with keras.casting_for(layer):
            return vm.call(layer.inner, given, site)
    signature = signatures.of(f"keras.layers.{kind}", site.module.target)
    if signature and signature.result in INTEGERS:
        return one(Tensor(signature.result))
    if kind in vocabulary.INTEGER_LAYERS or kind in ("Layer", "Model", "InputLayer"):
        return unknown()
    if kind == "RNN" and layer.inner.has(Layer):
        return _recurrent(keras, layer, inputs, site)
    if kind == "Embedding" and isinstance(layer.width, int | float):
        hazards.ids(vm, inputs, layer.width, site)
    incoming = tensors_in(inputs).given(vm.state.path).of(Tensor)
    softmax_outputs = tuple(
        dict.fromkeys(head for tensor in incoming for head in tensor.softmax_outputs)
    )
    reshapes = kind in vocabulary.RESHAPING_LAYERS
    if reshapes and incoming and all(tensor.dtype in INTEGERS for tensor in incoming):
        return one(incoming[0].bare())
    guessed = reshapes and not any(t.dtype in FLOATS and t.origin != ASSUMED for t in incoming)
    fixed = not any(policy.is_half for policy in layer.policy.of(Policy)) and _beside_half(keras)
    chosen_by = ASSUMED if guessed else ExplicitDtype(layer.site, "layer", kind) if fixed else None
    for tensor in incoming if not reshapes else ():
        _note_fed(vm, tensor)
    for head in softmax_outputs if kind in ("Multiply", "Dot") else ():
        vm.observe(observations.Weighs(site, head))

    def output(policy: object, chosen: object) -> Value:
        name = activation_name(chosen)
        holds = softmax_outputs if reshapes or (kind == "Activation" and name == "linear") else ()
        if isinstance(policy, Policy) and policy.is_half:
            origin = policy.anonymous
            holds += (
                Producer(layer.site, name, origin, kind, "", layer.width, False, layer.obstacle),
            )
        span = ranges.mapped(name or "", None, site)
        return one(computed(policy, Tensor(origin=chosen_by, range=span, producers=holds)))

    found = layer.policy.map(lambda policy: layer.activation.map(partial(output, policy)))
    return found.given(vm.state.path) if found.options else unknown()


def run(keras: Context, layer: Layer) -> Value:
    """Call a layer as Keras would, on something unknown."""
    return apply(keras, layer, Args([unknown()], more=True), None)
