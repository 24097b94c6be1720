"""Keras, as the interpreter sees it."""

import ast
from collections.abc import Callable, Hashable, Sequence
from typing import TypeGuard

from precision_lint.frameworks import guesses
from precision_lint.frameworks.keras import (
    accesses,
    applying,
    batches,
    control,
    creation,
    escapes,
    events,
    functions,
    gradients,
    introspection,
    layers,
    meanings,
    models,
    numpy_calls,
    optimizers,
    policies,
    symbols,
    variables,
    vocabulary,
    words,
)
from precision_lint.frameworks.keras.context import (
    FUNCTIONS,
    HALF_LAYER,
    HALF_WORK,
    Context,
    computed,
)
from precision_lint.frameworks.keras.objects import (
    Activation,
    Dataset,
    Layer,
    LossScale,
    Optimizer,
    Policy,
    PolicyScope,
    Shape,
    Tape,
)
from precision_lint.interpreter import stdlib
from precision_lint.interpreter.events import Event
from precision_lint.interpreter.machine import Machine, NeedsContext
from precision_lint.interpreter.objects import Api, Args, Class, Function, Instance, Method
from precision_lint.interpreter.semantics import Keywords, Operands
from precision_lint.interpreter.values import NONE, Const, Unknown, Value, const, either, one
from precision_lint.tensors.dtypes import ASSUMED, HALF, ExplicitDtype, PolicyRef, is_extreme
from precision_lint.tensors.observations import MeetsHalf
from precision_lint.tensors.tensor import (
    DType,
    Tensor,
    Variable,
    as_tensor,
    carried,
    for_a_key,
    tensors_in,
)
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_BUILDING = (
    "mp.",
    "keras.layers",
    "keras.Layer",
    "keras.Model",
    "keras.models",
    "keras.Sequential",
    "keras.optimizers",
    "keras.activations",
    "keras.callbacks",
    "keras.losses",
)
_SCALING = events.WrapperMade, events.ScaleMade, events.RewriteEnabled, events.RewriteOption
_WITH_METHODS = gradients, models, optimizers, policies, control, batches, functions, numpy_calls
_OURS = ("mp.", "tf.", "keras.")


class KerasSemantics(Context):
    watched = vocabulary.WATCHED_ATTRIBUTES

    def __init__(self, vm: Machine) -> None:
        super().__init__(vm)
        self._made: dict[Class, Value] = {}
        """The project's classes of layer that were made in half precision, and their policy."""

    def start(self, assumed: Sequence[Hashable]) -> None:
        start = {"floatx": const("float32"), "inside": const(False), "half": const(False)}
        self.vm.settings.update({"_tape": NONE, "casting": NONE, **start}.items())
        self._made = {}
        self.assume(assumed or ["float32"])
        for policy in self.policy.of(Policy):
            policy.default = not assumed

    def assume(self, modes: Sequence[Hashable]) -> None:
        made = []
        for given in modes:
            origin = given if isinstance(given, PolicyRef) else PolicyRef(str(given))
            made.append(Policy(self.vm.state.cells(), origin.name))
            made[-1].origin, made[-1].inherited = origin, True
        self.vm.settings.update(policy=either([*map(one, made)]), half=const(False))
        self.origins = {policy.origin.name: policy.origin for policy in made}

    def modes(self) -> tuple[str, ...]:
        settings = self.vm.settings
        own = [t.policy.name for t in settings["casting"].of(Tensor) if t.policy]
        names = own or [p.name for p in settings["policy"].live if type(p) is Policy and p.name]
        return tuple(dict.fromkeys(names))

    def own_modes(self, arguments: Sequence[Value]) -> Sequence[Value]:
        return [layer.policy for value in arguments for layer in value.of(Layer)]

    def forget_defaults(self) -> None:
        if all(policy.default for policy in self.policy.of(Policy)):
            callers = Policy(self.vm.state.cells(), None)
            callers.inherited, self.policy = True, one(callers)

    def end_run(self) -> None:
        self.attribute_policies()
        if self.vm.run.events:
            self.record(events.RunEnded(Args()), self.vm.run.module.top)

    def half_policies(self) -> tuple[PolicyRef, ...]:
        return tuple(
            dict.fromkeys(
                p.anonymous for p in self.policy.live if isinstance(p, Policy) and p.is_half
            )
        )

    def is_float32_only(self, event: Event) -> bool:
        if isinstance(event, events.LayerMade):
            return all(policy.name != "bfloat16" for policy in event.policy.of(Policy))
        made = [p for p in getattr(event, "result", NONE).live if isinstance(p, Policy)]
        plain = all(policy.name == "float32" and not policy.scale for policy in made)
        return not event.live or (plain and not isinstance(event, _SCALING))

    def exists(self, api: Api, site: Site) -> bool:
        symbol = symbols.of(api)
        return symbol is None or site.module.target in symbol.targets

    def is_stale(self, api: Api, site: Site) -> bool:
        symbol = symbols.of(api)
        return symbol is not None and symbol.is_stale(site.module.target)

    def exports(self, api: Api) -> bool:
        return vocabulary.is_exported(api.name, symbols.of(api))

    def owns(self, item: object) -> bool:
        return isinstance(item, Api) and item.name.startswith(_OURS)

    def is_relevant(self, item: object) -> bool:
        if type(item) is Const:
            return item.value in words.TELLING_STRINGS
        if isinstance(item, Api):
            return item.name.startswith(_BUILDING) or vocabulary.dtype_name(item) in HALF
        if isinstance(item, Tensor):
            return item.policy is not None or item.scaling is not None or item.symbolic
        return isinstance(item, Layer | Optimizer | Policy | LossScale | Tape | DType)

    def is_set_up_object(self, item: object) -> bool:
        is_flowing = type(item) is Tensor and item.scaling is not None
        return is_flowing or isinstance(item, Optimizer | Policy | LossScale | Tape)

    def comparable(self, item: object) -> object:
        name = vocabulary.dtype_name(item) if isinstance(item, Api | DType) else None
        return item if name is None else Const(name)

    def typed(self, dtype: Const) -> Value:
        return creation.typed(self, dtype, None)

    def fixpoint_key(self, item: object) -> Hashable:
        if isinstance(item, Tensor):
            scaling = item.scaling and item.scaling.kind != "loss" and item.scaling[:2]
            return (item.dtype, scaling) if item.dtype or scaling else None
        if isinstance(item, Policy):
            return item.origin, bool(item.cleared_by)
        return item.scaling if isinstance(item, Optimizer) else None

    def mode_name(self, setting: object) -> str:
        if isinstance(setting, Policy):
            return setting.name or ""
        return super().mode_name(setting)

    def repeat_key(self, item: object) -> Hashable:
        if type(item) is Tensor:
            return item.dtype, item.weak_dtype, item.scaling, item.softmax_outputs, item.follows
        if type(item) is Tape or type(item) is Policy:
            return (item.name, item.set_by, item.made) if type(item) is Policy else None
        is_plain = self.inside and type(item) is Layer and item.cls is None and not item.is_model
        return (item.kind, *item.activation.items) if is_plain and type(item) is Layer else item

    def summary_key(self, item: object) -> Hashable:
        if type(item) is not Tensor:
            return self.summary_result(item)
        if item.scaling:
            raise NeedsContext
        is_dull = isinstance(item.origin, ExplicitDtype) and not item.float32
        origin = None if is_dull else item.origin
        holds = item.softmax_outputs if self.inside else item.producers
        return for_a_key(item._replace(origin=origin, producers=holds))

    def summary_result(self, item: object) -> Hashable:
        if isinstance(item, PolicyScope):
            raise NeedsContext
        return super().summary_result(item)

    def made_at(self, item: object) -> Sequence[Site]:
        if isinstance(item, Policy):
            self.vm.needs_context()
        return escapes.made_at(item)

    def describe(self, value: Value) -> Sequence[Tensor]:
        read = value.map(lambda i: one(Tensor("int32") if type(i) is Shape and i.is_tensor else i))
        found = super().describe(read)
        return [t._replace(policy=t.policy and t.policy.among(self.origins)) for t in found]

    def attribute(self, item: object, name: str, site: Site) -> Value | None:
        if isinstance(item, Api):
            full = f"{item.name}.{name}"
            if full in vocabulary.VERSION_NAMES:
                return const(symbols.VERSIONS[site.module.target][full.partition(".")[0]], True)
            return const(vocabulary.LIMITS[full]) if full in vocabulary.LIMITS else None
        if name == "shape" and type(item) in (Tensor, Unknown, Variable):
            return one(Shape())
        if name in ("kernel", "embeddings") and type(item) is Unknown and self.inside:
            return layers.weight_of_wrapped(self, item, site)
        if name == "grad" and type(item) is Unknown:
            return gradients.last_backward(self)
        if isinstance(item, Variable) and name in ("dtype", "value") and item.promotes:
            read = self.read(one(item))
            return read.map(lambda t: introspection.attribute(as_tensor(t), name) or one(t))
        if isinstance(item, Tensor | DType | Variable):
            return introspection.attribute(
                item if isinstance(item, DType) else as_tensor(item), name
            )
        if isinstance(item, Layer):
            return layers.attribute(self, item, name, site)
        if isinstance(item, Policy):
            return policies.attribute(item, name)
        return optimizers.attribute(item, name, site) if isinstance(item, Optimizer) else None

    def accessed(self, receiver: Value, name: str, site: Site, stored: Value | None) -> None:
        accesses.note(self, receiver, name, site, stored)

    def has(self, item: object, name: str, site: Site) -> Value | None:
        target = site.module.target
        if isinstance(item, Api):
            inner, symbol = symbols.identify(f"{item.path}.{name}")
            if symbol is not None:
                return const(target in symbol.targets, versioned=True)
            if inner in ("keras.ops", "keras.version", "keras.optimizers.legacy"):
                return const((target == "keras3") != (name == "legacy"), versioned=True)
        elif isinstance(item, Policy) and name == "loss_scale":
            self.vm.needs_context()
            return const(item.legacy or name in item.cells)
        elif name in ("get_scaled_loss", "get_unscaled_gradients", "scale_loss") or (
            name == "loss_scale" and isinstance(item, Optimizer) and item.is_wrapper
        ):
            return optimizers.has_method(self, item, name, site)
        return None

    def is_a(self, subject: Value, kinds: Sequence[object], site: Site) -> None:
        if any(isinstance(kind, Api) and kind.name == f"mp.{symbols.WRAPPER}" for kind in kinds):
            self.record(events.WrapperTest(Args()), site).scalers = optimizers.scalers(
                self, subject
            )

    def instance_of(self, item: object, kind: Api) -> bool | None:
        name = kind.name
        if isinstance(item, Const) and name.startswith(_OURS):
            return False
        if isinstance(item, Tensor) and name == "tf.Tensor":
            return True if item.dtype and not item.symbolic else None
        if isinstance(item, Optimizer) and name == f"mp.{symbols.WRAPPER}":
            return item.is_wrapper
        if isinstance(item, LossScale) and name.startswith("mp."):
            return name in (f"mp.{item.kind}", "mp.LossScale")
        if isinstance(item, Policy) and name == f"mp.{symbols.POLICY}":
            return True
        ours = isinstance(item, Policy | Optimizer | LossScale | Layer | Variable)
        ours |= isinstance(item, Tensor) and bool(item.dtype) and item.origin != ASSUMED
        return False if ours and name.startswith("builtins.") else None

    def element(self, item: object, key: object) -> Value | None:
        if isinstance(item, Shape):
            return introspection.extent(item, key)
        if isinstance(item, Dataset):
            return item.cells["element"]
        if isinstance(item, Api) and item.name in ("keras.optimizers", "keras.optimizers.legacy"):
            return one(self.vm.vocabulary.api(f"{item.path}.Optimizer"))
        return self.read(one(item)) if isinstance(item, Tensor | Variable) else None

    def operator(self, name: str, operands: Operands, site: Site) -> Value | None:
        items = [item for _, value in operands for item, _ in value.options]
        kinds = set(map(type, items))
        masks = name == "multiply" and Unknown in kinds
        numbers = (
            all(
                as_tensor(item).weak_dtype or type(item) in (Tensor, Unknown, Variable)
                for item in items
            )
            if Tensor in kinds
            else True
        )
        if not numbers and (name == "equal" or not any(as_tensor(item).dtype for item in items)):
            return None
        if (
            Tensor in kinds
            or Variable in kinds
            or (masks and (self.tapes or any(is_extreme(getattr(i, "value", None)) for i in items)))
        ):
            return functions.operator(self, name, operands, site)
        return None

    def call(self, callee: object, args: Args, site: Site) -> Value | None:
        if isinstance(callee, Api):
            return self._function(callee, args, site)
        if isinstance(callee, Layer):
            return applying.apply(self, callee, args, site)
        if isinstance(callee, LossScale):
            callee.read = True
            return optimizers.THE_SCALE
        if isinstance(callee, Tensor):
            return one(callee) if callee.scaling else None
        if isinstance(callee, control.Contract):
            control.check(self, callee, args, site)
            return NONE
        if isinstance(callee, Activation):
            return args.first().map(lambda item: one(as_tensor(item).bare()))
        if isinstance(callee, Unknown) and callee.parent and isinstance(callee.label, str):
            callee = Method(callee.parent, callee.label)
        if isinstance(callee, Method):
            if callee.name == "get" and as_tensor(callee.receiver).origin == ASSUMED:
                return one(callee.receiver)  # A dictionary of inputs, whose floats Keras has cast.
            variables.method(self, callee, args, site)
        for package in _WITH_METHODS if isinstance(callee, Method) else ():
            result: Value | None = package.method(self, callee, args, site)
            if result is not None:
                return result
        return None

    def _function(self, api: Api, args: Args, site: Site) -> Value | None:
        handler = FUNCTIONS.get(api.name)
        if handler and (found := handler(self, api, args, site)) is not None:
            return found
        if not api.name.startswith((*_OURS, "tree.")):
            return numpy_calls.call(self, api, args, site)
        if api.name.endswith(".__init__") and args.positional:
            return self.call(Method(args.first().only(object), "__init__"), args.rest(), site)
        home, _, last = api.name.rpartition(".")
        if home == "tf.experimental.numpy" and last in meanings.KEEPING - {"split", "unstack"}:
            return self.read(args.first()).map(lambda item: one(as_tensor(item)))
        if api.name == "tf.train.Checkpoint":
            return stdlib.namespace(self.vm, args, site)
        if api.name.endswith(".DynamicBackend"):  # Keras's preprocessing layers compute through it.
            return one(self.vm.vocabulary.api("keras.backend"))
        models.convert(self, api, args, site)
        if (
            api.name in layers.LOADERS
            and not self.half_policies()
            and self.vm.recording.kind == "entry"
        ):
            saved = any(type(seen) is events.Saved for seen in self.vm.recording.observations)
            for cls, policy in list(self._made.items()) if saved else ():
                models.reload(self, cls, policy)
        for family in (functions.call, layers.call, optimizers.construct):
            if (found := family(self, api, args, site)) is not None:
                return found
        return None

    def decorated(self, decorator: Api, function: object, keywords: Keywords) -> bool:
        if decorator.name == "tf.function" and isinstance(function, Function):
            signature = keywords["input_signature"]() if "input_signature" in keywords else None
            is_method = isinstance(function.site.parent, ast.ClassDef) if signature else False
            gradients.traced(self, function, signature, is_method)
        return False

    def arguments(self, function: Function) -> Args:
        """Under an assumed policy, a loss or metric gets a model's output as Keras gives it."""
        names = [p.arg for p in function.node.args.args if p.arg not in ("self", "cls")]
        if not all(p.inherited and p.is_half for p in self.policy.of(Policy)):
            return Args(more=True)
        gets_half = function.site.module.target == "keras2" or function.name == "update_state"
        takes_data = function.name == "call" or function.name.endswith("_step")
        first = guesses.activation_of(function.node)
        half = [first] if first and not takes_data else []
        if self.vm.workspace.settings.assume_policy and not takes_data:
            half += [parameter.arg for parameter in guesses.activations_of(function.node)]
        bases = function.owner.order if function.owner and function.name == "call" else ()
        if any(type(base) is Api and base.name == "keras.losses.Loss" for base in bases):
            half = names[1:2] if gets_half else []
        if "y_pred" in names:
            half = ["y_pred"] if gets_half else []
        output = self.policy.map(lambda policy: one(computed(policy, Tensor(origin=ASSUMED))))
        return Args((), dict.fromkeys(half, output), more=True)

    def rebound(self, old: Value, new: Value, loop: Site) -> None:
        """In a graph, a loop's variable must keep its dtype."""
        outputs = {
            output
            for tensor in new.of(Tensor)
            for output in tensor.softmax_outputs + tensor.follows
        }
        for was in old.of(Tensor) if outputs else ():
            for output in outputs - {*was.producers, *was.follows} if was.is_half else ():
                self.vm.observe(MeetsHalf(loop, output))

    def unseen(self, args: Args, result: Value) -> Value:
        values, tapes = args.values(), self.tapes
        for tape in tapes:
            tape.saw_half = True
        if tapes and any(value.has(Optimizer, Tape) for value in values):
            tapes[0].incomplete = True
        if (self.vm.watched or self.inside) and any(tensors_in(v).options for v in values):
            for item in result.of(Unknown):
                item.reason = item.reason._replace(of_tensors=True)
        return carried(values, manual=True) or result

    def enter(self, manager: Value) -> tuple[Value, Callable[[], None]] | None:
        if tape := next(iter(manager.of(Tape)), None):
            outer = self.vm.setting("_tape")
            tape.outer = outer.only(Tape)
            self.vm.set("_tape", one(tape))
            return manager, lambda: self.vm.set("_tape", outer)
        if not manager.has(PolicyScope):
            return None
        after = self.policy
        self.policy = manager.map(lambda i: i.policy if isinstance(i, PolicyScope) else after)
        return NONE, lambda: self.vm.set("policy", after)

    def allocate(self, cls: Class, site: Site) -> Instance | None:
        for base in (base for base in cls.order if isinstance(base, Api)):
            for package in (layers, optimizers, policies):
                made: Instance | None = package.allocate(self, base, site, cls)
                if made is not None:
                    return made
        return None

    def is_layer(self, item: object) -> TypeGuard[Instance]:
        return type(item) is Layer

    def made_under(self, layer: Instance, args: Args) -> tuple[tuple[str, Value], ...]:
        assert isinstance(layer, Layer)
        return layers.made_under(self, layer, args)

    def is_worth_checking(self, cls: Class | None, function: Function) -> bool:
        builds = not syntax.words(function.node).isdisjoint(("Model", "Sequential", "Input"))
        bases = [base.name for base in cls.order if isinstance(base, Api)] if cls else []
        is_ours = cls is None or any(name.startswith(("keras.", "tf.metrics.")) for name in bases)
        if builds or not self.vm.workspace.settings.assume_policy:
            return builds or is_ours
        is_hook = function.name in self.vm.vocabulary.hooks
        return (is_ours and is_hook) or bool(self.arguments(function).keywords)

    def constructed(self, made: Value, site: Site) -> None:
        for item in made.of(Layer):
            item.condition = self.vm.state.path
            layers.announce(self, item)
        for other in made.of(Instance):
            optimizers.constructed(self, other, site)

    def call_hook(self, instance: Instance, name: str) -> bool:
        return isinstance(instance, Layer) and models.call_hook(self, instance, name)

    def noted(self, note: object, site: Site) -> None:
        match note:
            case (Class() as cls, Value() as policy):
                self._made.setdefault(cls, policy)
            case (Site() as made, Value() as policy, bool(computes)):
                self.vm.record(events.LayerMade(policy, computes), made)
                self.origins |= {
                    p.origin.name: p.origin for p in policy.of(Policy) if p.origin.site
                }
            case _ if note == HALF_LAYER:
                self.vm.settings["half"] = const(True)
            case _ if note == HALF_WORK:
                for tape in self.tapes:
                    tape.saw_half = True

    def finish(self, made: Sequence[Instance]) -> None:
        models.finish(self, [layer for layer in made if isinstance(layer, Layer)])
