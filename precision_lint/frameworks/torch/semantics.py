"""PyTorch, as the interpreter sees it."""

import ast
import math
from collections.abc import Callable, Hashable, Sequence
from typing import TypeGuard, TypeVar, cast

from precision_lint.frameworks import guesses as shared_guesses
from precision_lint.frameworks.torch import (
    anonymity,
    autograd,
    conversions,
    dtype_errors,
    events,
    functions,
    guesses,
    introspection,
    model_inputs,
    modules,
    promotion,
    regions,
    sharding,
    symbols,
    trainers,
    training,
    weights,
)
from precision_lint.frameworks.torch.context import FUNCTIONS, Context
from precision_lint.frameworks.torch.objects import (
    UNSURE,
    WEIGHT,
    Autocast,
    Module,
    Optimizer,
    Parameters,
    Part,
    Scaler,
    ShardingPolicy,
    State,
    Trainer,
    cast_name,
)
from precision_lint.interpreter.events import Event, Observation
from precision_lint.interpreter.machine import NeedsContext
from precision_lint.interpreter.modes import FLOAT32
from precision_lint.interpreter.objects import Api, Args, Class, Function, Instance, Method, Seq
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.semantics import Keywords, Operands, Origins
from precision_lint.interpreter.values import (
    EMPTY,
    NONE,
    Const,
    Unknown,
    Value,
    const,
    either,
    join,
    one,
    unknown,
)
from precision_lint.tensors.dtypes import HALF, INTEGERS, ExplicitDtype, PolicyRef
from precision_lint.tensors.tensor import (
    PLAIN,
    Tensor,
    as_tensor,
    for_a_key,
    tensors_in,
)
from precision_lint.training.events import (
    Delegated,
    Forward,
    GradientRead,
    HalfWork,
    Recast,
    Region,
    autocast_name,
)
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_KEEP_THE_DTYPE = ("einops.rearrange", "einops.repeat", "apex.normalization.fused_layer_norm.fused")
_FLOAT32 = one(Tensor("float32", None, WEIGHT))
_ASSUMED = {dtype: cast_name(dtype) for dtype in HALF}
_ASSUMED |= {f"mixed_{dtype}": autocast_name("cuda", dtype) for dtype in HALF}
_TO_NUMPY = ("numpy.array", "numpy.asarray")
_Found = TypeVar("_Found")


class TorchSemantics(Context):
    watched = frozenset({"grad", "requires_grad", "data"})

    def start(self, assumed: Sequence[Hashable]) -> None:
        start = {"grad": const(True), "inside": const(False), "function": NONE, "autocast": NONE}
        self.vm.settings.update({"floats": _FLOAT32, "weights": _FLOAT32, **start}.items())
        self.scalers, self.cleared, self.trainer = set(), set(), None
        if assumed:
            self.assume(assumed)
        self.vm.settings["inputs_follow"] = const(bool(assumed))

    def assume(self, modes: Sequence[Hashable]) -> None:
        regions, weights = zip(*map(_mode, modes), strict=True)
        choice, self.vm.settings["inputs_follow"] = Unknown(), const(False)
        for key, values in (("autocast", regions), ("weights", weights)):
            chosen = join([either(values, choice), EMPTY])
            self.vm.settings[key] = values[0] if len(set(chosen.items)) == 1 else chosen

    def modes(self) -> tuple[str, ...]:
        around = self.vm.settings["autocast"].given(self.vm.state.path).live
        names = [item.policy.name for item in around if type(item) is Region and item.dtype]
        names += [policy.name for policy in self.casts]
        return tuple(dict.fromkeys(names)) or (() if UNSURE in around else ("float32",))

    def own_modes(self, arguments: Sequence[Value]) -> Sequence[Value]:
        return [module.cells[Module.WEIGHTS] for value in arguments for module in value.of(Module)]

    def forget_defaults(self) -> None:
        is_assumed = any(cast.site is None for cast in self.casts)
        if not self.autocast.has(Region) and not is_assumed:
            self.vm.set("autocast", one(UNSURE))

    def half_policies(self) -> tuple[PolicyRef, ...]:
        return tuple(dict.fromkeys([*(region.policy for region in self.regions), *self.casts]))

    def is_float32_only(self, event: Event) -> bool:
        acts = isinstance(event, HalfWork | Delegated) or getattr(event, "scaler", None)
        return not event.live or not acts

    def exports(self, api: Api) -> bool:
        return api.name in symbols.DEPRECATED or api.name in (symbols.AUTOCAST, symbols.SCALER)

    def owns(self, item: object) -> bool:
        return isinstance(item, Api) and item.name.startswith("torch.")

    def is_relevant(self, item: object) -> bool:
        if isinstance(item, Api):
            return modules.kind_of(item) is not None or introspection.dtype_name(item) in HALF
        if isinstance(item, Tensor):
            return super().is_relevant(item)
        if type(item) is Const:
            return item.value in (*HALF, "fp16", "bf16")
        if type(item) is Unknown:
            return item.cells is not None and Module.WEIGHTS in item.cells
        return isinstance(item, Module | Parameters) or self.is_set_up_object(item)

    def is_set_up_object(self, item: object) -> bool:
        is_flowing = type(item) is Tensor and item.scaling is not None
        return is_flowing or isinstance(item, Optimizer | Scaler | Autocast | State | Trainer)

    def comparable(self, item: object) -> object:
        if type(item) is Api and modules.kind_of(item):
            return Const(item.name)
        name = introspection.dtype_name(item)
        return item if name is None else Const(f"torch.{name}")

    def typed(self, dtype: Const) -> Value:
        name = str(dtype.value).removeprefix("torch.")
        return one(Tensor(name) if name in ("float32", "float64", *INTEGERS) else PLAIN)

    def mode_name(self, setting: object) -> str:
        if type(setting) is Region:
            return f"{setting.device} {setting.dtype}"
        if setting is Part.SWITCHED_OFF or setting == Const(None):
            return FLOAT32
        return super().mode_name(setting)

    def summary_key(self, item: object) -> Hashable:
        item = anonymity.anonymous(item)
        if type(item) is not Tensor or item.scaling:
            return self.summary_result(item)
        is_dull = isinstance(item.origin, ExplicitDtype) and not promotion.is_promoted(item)
        return for_a_key(item._replace(origin=None) if is_dull else item)

    def summary_result(self, item: object) -> Hashable:
        if isinstance(item, State | ShardingPolicy):
            raise NeedsContext
        return super().summary_result(item)

    def origins_for(self, args: Args) -> Origins:
        return anonymity.origins(self, args)

    def placed(self, found: _Found, origins: Origins) -> _Found:
        is_named = isinstance(found, Observation | Region | Tensor)
        return cast("_Found", anonymity.placed(found, origins)) if is_named else found

    def attribute(self, item: object, name: str, site: Site) -> Value | None:
        if isinstance(item, Api):
            if name == "__name__" and (kind := modules.kind_of(item)):
                return const(kind)
            if item.name == "torch" and name in ("pi", "e", "inf"):
                return const(getattr(math, name))
            is_version = name == "__version__" and item.name in ("torch", "torch.version")
            return const(symbols.ANALYSED, versioned=True) if is_version else None
        return modules.attribute(self, item, name) or introspection.attribute(self, item, name)

    def accessed(self, receiver: Value, name: str, site: Site, stored: Value | None) -> None:
        vm = self.vm
        if name == "grad" and stored is None and not self.inside:
            vm.record(GradientRead(), site)
        if name == "data":
            if stored and not vm.is_in_layer and vm.recording.kind == "entry":
                vm.record(Recast(), site)
            return
        loop = (
            next((n for n in site.ancestors() if isinstance(n, ast.For)), None) if stored else None
        )
        if name == "requires_grad" and stored and loop:
            held = getattr(getattr(loop.iter, "func", None), "value", None)
            frame = vm.globals_of(site.module.path) if site.scope is site.module.tree else vm.frame
            if held and frame and syntax.dotted(held):
                weights.freeze(self, vm.evaluate(held, frame), stored)

    def has(self, item: object, name: str, site: Site) -> Value | None:
        if not isinstance(item, Api):
            return None
        inner, versioned = symbols.spelling(f"{item.path}.{name}")
        there = versioned or inner in ("torch.amp", *symbols.OLD_MODULES)
        return const(True, versioned=True) if there else None

    def instance_of(self, item: object, kind: Api) -> bool | None:
        if isinstance(item, Api) and modules.kind_of(item):
            return kind.name == "builtins.type"
        is_tensor = isinstance(item, Tensor) and bool(item.dtype)
        if (is_tensor and kind.name == "torch.Tensor") or (
            isinstance(item, Module) and modules.kind_of(kind) in ("Module", item.kind)
        ):
            return True
        if is_tensor or isinstance(item, Module):
            return False if kind.name.startswith("builtins.") else None
        return False if isinstance(item, Const | Seq) and self.owns(kind) else None

    def element(self, item: object, key: object) -> Value | None:
        if item is Part.SHAPE or item is Part.SOME_AXES:
            return introspection.extent(key, item)
        if isinstance(item, Tensor):  # An index that is taken from a list of them has no axes.
            picked = item.dtype in INTEGERS[1:] and type(key) not in (Seq, Tensor)
            found = promotion.indexed(item._replace(scalar=key is None and item.scalar), key)
            return one(found._replace(scalar=True) if picked else found)
        return modules.element(self, item, key)

    def indexed(self, receiver: Value, key: Value, stored: Value | None, site: Site) -> None:
        if stored is not None:
            modules.store(self, receiver, key, stored, site)
        if receiver.has(Tensor):
            dtype_errors.note_index(self, key, site)
            if stored is not None:
                dtype_errors.note_store(self, receiver, key, stored, site)

    def operator(self, name: str, operands: Operands, site: Site) -> Value | None:
        items = [item for _, value in operands for item, _ in value.options]
        if not any(type(item) is Tensor for item in items):
            if name != "matmul" or self.vm.recording.kind == "import" or not self.regions:
                return None
        elif not all(type(i) in (Tensor, Unknown) or as_tensor(i).weak_dtype for i in items) and (
            name == "equal" or not any(as_tensor(item).dtype for item in items)
        ):
            return None
        return functions.operator(self, name, operands, site)

    def call(self, callee: object, args: Args, site: Site) -> Value | None:
        if isinstance(callee, Api):
            return self._function(callee, args, site)
        if isinstance(callee, Module):
            return modules.apply(self, callee, args, site)
        held = callee
        if isinstance(callee, Unknown) and callee.parent and isinstance(callee.label, str):
            callee = Method(callee.parent, callee.label)
        if isinstance(callee, Method):
            for package in (trainers, training, modules, regions, autograd):
                found: Value | None = package.method(self, callee, args, site)
                if found is not None:
                    return found
            receiver, name = callee
            may_be_a_tensor = type(receiver) is Tensor or type(receiver) is Unknown
            if may_be_a_tensor and (found := functions.method(self, receiver, name, args, site)):
                return found
            if name == "from_pretrained" and (found := weights.loaded(self, args, site)):
                return found
            if name == "autocast":
                return unknown(Reason(Why.OUTSIDE, site, name))
            if guesses.SCALED.fits(name) and guesses.LOSS.fits_part_of(site.node):
                return training.MANUAL
        unseen = not isinstance(callee, Method) or isinstance(callee.receiver, Unknown)
        if unseen and not weights.is_frozen(held):
            self.note_work(site)
        model_inputs.note_opaque_call(self, held, args, site)
        return None

    def _function(self, api: Api, args: Args, site: Site) -> Value | None:
        name = api.name
        if name in symbols.DEPRECATED:
            self.vm.observe(events.Named(site, name))
        if handler := FUNCTIONS.get(name):
            return handler(self, api, args, site)
        if name.startswith(_KEEP_THE_DTYPE) and args.first().has(Tensor):
            return args.first()
        if name == "copy.deepcopy":
            unseen = args.first().map(
                lambda item: one(weights.alike(self, item) if type(item) is Unknown else item)
            )
            return weights.copied(self, unseen, {}) if unseen.has(Module) else unseen
        if name.endswith(".from_pretrained"):
            return weights.loaded(self, args, site)
        if name in _TO_NUMPY:
            written = getattr(site.node, "args", ())[:1]
            conversions.to_numpy(
                self, [(site.at(w), args.first()) for w in written] or [(None, NONE)], name, site
            )
        found = training.call(self, api, args, site) or trainers.call(self, api, args, site)
        if found or not name.startswith("torch."):
            return found
        if name.startswith("torch.distributed.") and (
            found := sharding.call(self, api, args, site)
        ):
            return found
        if name.startswith("torch.set_default_") and "type" in name:
            if not self.vm.recording.in_layer:  # A layer sets it only while it makes its parts.
                self.vm.needs_context()
            chosen = args.first().map(lambda item: one(_default(item, site)))
            for setting in ("floats", "weights"):
                self.vm.set(setting, chosen)
        return (
            modules.call(self, api, args, site)
            or introspection.call(self, api, args)
            or functions.call(self, name.removeprefix("torch."), args, site)
        )

    def decorated(self, decorator: Api, function: object, keywords: Keywords) -> bool:
        return symbols.current(decorator.name) in regions.MANAGERS

    def unseen(self, args: Args, result: Value) -> Value:
        values = args.values()
        if self.vm.recording.kind != "import":
            training.note_unseen(self, values, self.vm.run.module.top)
            callees = (str(item.reason.detail) for item in result.of(Unknown))
            if not self.vm.is_in_layer and not guesses.ONLY_READS.fits(*callees):
                weights.hand_over(self, values)
        if (self.vm.watched or self.inside) and any(value.has(Tensor) for value in values):
            for item in result.of(Unknown):
                item.reason = item.reason._replace(of_tensors=True)
        scaled = any(
            t.scaling and t.scaling.power for v in values for t in tensors_in(v).of(Tensor)
        )
        return training.MANUAL if scaled else result

    def enter(self, manager: Value) -> tuple[Value, Callable[[], None]] | None:
        if manager.options == training.MANUAL.options:  # Apex's `scale_loss`
            return manager, lambda: None
        return regions.enter(self, manager)

    def allocate(self, cls: Class, site: Site) -> Instance | None:
        kinds = [
            kind for base in cls.order if type(base) is Api and (kind := modules.kind_of(base))
        ]
        kinds.sort(key="Module".__eq__)
        return modules.allocate(self, kinds[0], cls) if kinds else None

    def stand_in(self, cls: Class, args: Args, site: Site) -> Instance | None:
        """What an optimizer of the project computes does not matter."""
        derived = any(type(base) is Api and training.is_optimizer(base) for base in cls.order)
        plain = derived and args.first("params").has(Parameters)
        return training.optimizer(self, args, site) if plain else None

    def is_layer(self, item: object) -> TypeGuard[Instance]:
        return type(item) is Module

    def made_under(self, layer: Instance, args: Args) -> tuple[tuple[str, Value], ...]:
        return ("floats", self.vm.settings["floats"]), ("constructing", const(True))

    def importing(self) -> None:
        """What a module makes at its top is the same whoever imports it."""
        self.vm.settings.update(floats=_FLOAT32, weights=_FLOAT32)

    def completing(self, layer: Instance) -> None:
        """Its parts take the dtype that it has been cast to since it was made."""
        self.vm.settings["weights"] = layer.cells[Module.WEIGHTS]

    def is_worth_checking(self, cls: Class | None, function: Function) -> bool:
        """An object that is called may be a pipeline, which holds models."""
        bases = cls.order if cls else ()
        is_module = any(type(base) is Api and modules.kind_of(base) for base in bases)
        if is_module and function.name in self.vm.vocabulary.hooks:
            return True
        if not self.vm.workspace.settings.assume_policy:
            return is_module or cls is None
        is_named = is_module or cls is None
        return (
            function.name == "__call__"
            or bool(self.activations(function))
            or (is_named and shared_guesses.activation_of(function.node) is not None)
        )

    def call_hook(self, instance: Instance, name: str) -> bool:
        self.vm.settings["inputs_follow"] = const(False)  # A method makes its tensors for real.
        if not isinstance(instance, Module) or name != "forward" or instance.cls is None:
            return False
        forward = (instance.cls.find("forward") or NONE).only(Function)
        half = self.activations(forward) if forward else {}
        result = modules.apply(self, instance, Args((), half, more=True), instance.cls.site)
        if forward:
            self.returned(forward, result)
        return True

    def returned(self, function: Function, result: Value) -> None:
        model_inputs.note_returned(self, function, result)

    def arguments(self, function: Function) -> Args:
        return Args((), self.activations(function), more=True)

    def noted(self, note: object, site: Site) -> None:
        vm = self.vm
        if model_inputs.noted(self, note):
            return
        if isinstance(note, tuple):
            vm.record(Forward(*note[1:]), note[0])
            return
        assert isinstance(note, Value)
        if vm.settings.get("_idle", NONE).literal():
            return
        last = (vm.dry_run or vm.run).events[-1:]
        for named, condition in note.given(vm.state.path).cases(Region):
            region = next((r for r in self.regions if r.policy == named.policy), named)
            path = vm.state.path | condition
            seen = [(e.region, e.condition, e.iterations) for e in last if type(e) is HalfWork]
            if region.dtype and (region, path, vm.iterations) not in seen:
                vm.record(HalfWork(region), site).condition = path


def _default(dtype: object, site: Site) -> Tensor:
    """What floats and weights are made as, once this is the default dtype."""
    named = conversions.typed(dtype, site, "torch.set_default_dtype")
    is_followed = named.is_half or named.dtype == "float32"
    return Tensor(named.dtype, named.policy, WEIGHT) if is_followed else Tensor(None, None, WEIGHT)


def _mode(given: Hashable) -> tuple[Value, Value]:
    """The region and the weights of a mode of the project, or of `--assume-policy`."""
    policy = given if isinstance(given, PolicyRef) else PolicyRef(_ASSUMED[str(given)])
    if region := Region.named(policy):
        return one(region), _FLOAT32
    dtype = next(each for each in HALF if cast_name(each) == policy.name)
    return NONE, one(Tensor(dtype, policy, WEIGHT))
