"""How Keras behaves, as the analysis sees it: the one door from `analysis` into this package."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from precision_lint.analysis.facts import Access, Call
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Api, Args, Class, Generator, Instance, Method
from precision_lint.analysis.values import (
    ALWAYS,
    EMPTY,
    Const,
    Unknown,
    Value,
    const,
    join,
    one,
    unknown,
)
from precision_lint.keras import (
    applying,
    arithmetic,
    gradients,
    layers,
    models,
    optimizers,
    policies,
    symbols,
    tensors,
    vocabulary,
)
from precision_lint.keras.objects import (
    DType,
    Layer,
    LossScale,
    Optimizer,
    Policy,
    Tape,
    Tensor,
    traits_of,
)
from precision_lint.keras.operands import dtype_name, extreme_of

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

_TRACKED = (Optimizer, Policy, LossScale, Tape)


class Keras:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._cells = run.state.cells()
        self._cells.born = -1
        assumed = run.project.settings.assume_policy
        start = Policy(run.state.cells(), assumed or "float32")
        start.default = assumed is None
        self._cells["policy"] = one(start)
        self._latest = EMPTY, ALWAYS, EMPTY
        """The policy as stored, a path, and what was left of the one given the other."""
        self.tapes: list[Tape] = []
        self.calling: list[Layer] = []
        """The layers whose `call` or `build` is running."""
        self.unfinished: list[Layer] = []

    @property
    def policy(self) -> Value:
        stored, path = self._cells["policy"], self.run.state.path
        if stored is not self._latest[0] or path is not self._latest[1]:
            self._latest = stored, path, stored.given(path)
        return self._latest[2]

    @policy.setter
    def policy(self, value: Value) -> None:
        self.run.state.write(self._cells, "policy", value)

    def is_half(self) -> bool:
        return any(policy.is_half for policy in self.policy.of(Policy))

    def active_policies(self) -> tuple[object, ...]:
        """Stands for the policies in force under which there is something to find."""
        found = self.policy.of(Policy)
        return tuple([(p.name, p.site) for p in found if p.is_half or p.scale or p.cells])

    def concerns(self, args: Args) -> bool:
        """Whether a call is handed something whose path must not be lost."""
        for value in args.values():
            for item, _ in value.options:
                if isinstance(item, Tensor):
                    flow = item.traits.flow
                    if flow and (flow.power or flow.taken):
                        return True
                elif isinstance(item, _TRACKED) or (isinstance(item, Api) and item.symbol):
                    return True
        return False

    def forget_default(self) -> None:
        """A function with no known caller may run under any policy, unless its module set one."""
        if all(policy.default for policy in self.policy.of(Policy)):
            self.policy = one(Policy(self.run.state.cells(), None))

    @contextmanager
    def top_level(self, policy: Value) -> Iterator[list[Value]]:
        """Run a module under a policy. The list receives the policy that it leaves."""
        saved = self._cells["policy"], self.tapes, self.calling
        self._cells["policy"], self.tapes, self.calling = policy, [], []
        after: list[Value] = []
        yield after
        after.append(self._cells["policy"])
        self._cells["policy"], self.tapes, self.calling = saved

    def finish(self, rehearsed: Instance | None = None) -> None:
        models.finish(self.run, rehearsed)

    def rehearse(self, instance: Instance, method: str) -> bool:
        """Call a method as Keras would, if Keras is what calls it."""
        return isinstance(instance, Layer) and models.rehearse(self.run, instance, method)

    def knows(self, item: object) -> bool:
        return isinstance(item, Instance | Tensor)

    def is_tensor(self, item: object) -> bool:
        return isinstance(item, Tensor)

    def comparable(self, item: object) -> object:
        """Dtypes compare equal to their names."""
        if isinstance(item, Api | DType):
            name = dtype_name(item)
            return item if name is None else Const(name)
        return item

    def constant(self, api: Api, site: Site) -> Value | None:
        if api.name in vocabulary.VERSION_NAMES:
            return const(symbols.VERSIONS[site.module.target][api.name.partition(".")[0]], True)
        if api.name in vocabulary.FLOAT32_LIMITS:
            return const(vocabulary.FLOAT32_LIMITS[api.name])
        return None

    def has(self, item: object, name: str, site: Site) -> Value | None:
        """`hasattr`, where the target decides it."""
        target = site.module.target
        if isinstance(item, Api):
            inner = Api(f"{item.path}.{name}")
            if inner.symbol is not None:
                return const(target in inner.symbol.targets, versioned=True)
            if inner.name in ("keras.ops", "keras.version", "keras.optimizers.legacy"):
                return const((target == "keras3") != (name == "legacy"), versioned=True)
        elif isinstance(item, Policy) and name == "loss_scale":
            return const(item.legacy or name in item.cells)
        elif name in ("get_scaled_loss", "get_unscaled_gradients", "scale_loss") or (
            name == "loss_scale" and isinstance(item, Optimizer) and item.is_wrapper
        ):
            return optimizers.has_method(self.run, item, name, site)
        return None

    def is_a(self, item: object, kind: str) -> bool | None:
        if isinstance(item, Const) and kind.startswith(("mp.", "tf.", "keras.")):
            return False
        if isinstance(item, Optimizer) and kind == f"mp.{symbols.WRAPPER}":
            return item.is_wrapper
        if isinstance(item, LossScale) and kind.startswith("mp."):
            return kind in (f"mp.{item.kind}", "mp.LossScale")
        if isinstance(item, Policy) and kind == f"mp.{symbols.POLICY}":
            return True
        ours = isinstance(item, Policy | Optimizer | LossScale | Layer)
        return False if ours and kind.startswith("builtins.") else None

    def note_check(self, subject: Value, kinds: list[object], args: Args, site: Site) -> None:
        if any(isinstance(kind, Api) and kind.name == f"mp.{symbols.WRAPPER}" for kind in kinds):
            call = self.run.record(Call("isinstance", args), site)
            call.scalers = optimizers.scalers(self.run, subject)

    def note_access(self, receiver: Value, name: str, site: Site, *, stored: bool) -> None:
        """One of the `WATCHED_ATTRIBUTES` is read or stored."""
        cells = [self.run.cells_of(item) for item in receiver.of(Unknown)]
        own = not stored and any(found is not None and name in found for found in cells)
        own = own or any(item.cls and item.cls.find(name) for item in receiver.of(Instance))
        if not own or receiver.of(Policy):
            scalers = optimizers.scalers(self.run, receiver)
            self.run.record(Access(name, receiver, scalers, stored), site)

    def allocate(self, cls: Class, site: Site) -> Instance | None:
        """Make an instance of a class of the project, if it derives from one of Keras."""
        for base in cls.order:
            if isinstance(base, Api):
                for package in (layers, optimizers, policies):
                    made: Instance | None = package.allocate(self.run, base, site, cls)
                    if made is not None:
                        return made
        return None

    def call(self, api: Api, args: Args, site: Site) -> Value | None:
        if not api.name.startswith(("mp.", "tf.", "keras.")):
            return tensors.foreign(self.run, api, args, site)
        if api.name.endswith(".__init__") and args.positional:
            rest = Args(args.positional[1:], args.keywords, args.more)
            return self.method(Method(args.first().only(object), "__init__"), rest, site)
        for package in (policies, optimizers, gradients, layers, tensors):
            result: Value | None = package.call(self.run, api, args, site)
            if result is not None:
                return result
        return None

    def call_object(self, callee: object, args: Args, site: Site) -> Value | None:
        if isinstance(callee, Layer):
            return applying.apply(self.run, callee, args, site)
        if isinstance(callee, LossScale):
            callee.read = True
            return gradients.the_scale()
        if traits_of(callee).flow is not None:
            return one(callee)
        if isinstance(callee, Unknown) and callee.parent and isinstance(callee.label, str):
            return self.method(Method(callee.parent, callee.label), args, site)
        return None

    def method(self, method: Method, args: Args, site: Site) -> Value | None:
        for package in (gradients, models, optimizers, policies, tensors):
            result: Value | None = package.method(self.run, method, args, site)
            if result is not None:
                return result
        return None

    def attribute(self, item: object, name: str, site: Site) -> Value:
        found = None
        if isinstance(item, Policy):
            found = policies.attribute(self.run, item, name)
        elif isinstance(item, Layer):
            found = layers.attribute(self.run, item, name)
        elif isinstance(item, Tensor | DType):
            found = tensors.attribute(item, name)
        return found or optimizers.attribute(item, name) or self.run.derived(item, name)

    def arithmetic(
        self, name: str, operands: Sequence[tuple[ast.expr, Value]], site: Site
    ) -> Value | None:
        items = [item for _, value in operands for item, _ in value.options]
        kinds = set(map(type, items))
        masks = name == "multiply" and Unknown in kinds
        if Tensor in kinds or (masks and any(extreme_of(item, site) for item in items)):
            return arithmetic.elementwise(self.run, name, operands, site)
        return None

    def element(self, item: object) -> Value:
        """A part of something that is not a known container."""
        return one(item) if isinstance(item, Tensor) else unknown()

    def number(self, item: object) -> Value | None:
        """`float(item)`."""
        return gradients.carried([one(item)]) if traits_of(item).flow else None

    def out_of_sight(self, callee: object, args: Args, site: Site) -> Value:
        values = args.values()
        self.note_half_work()
        for value in values:
            for item, _ in value.options:
                if not isinstance(item, Instance):
                    continue
                if isinstance(item, Policy):
                    item.source.used = True
                elif isinstance(item, Optimizer | Tape) and self.tapes:
                    self.tapes[-1].murky = True
                if isinstance(item, Optimizer) or (isinstance(item, Layer) and item.is_model):
                    self.run.record(Call("escape", args), site).receiver = one(item)
        return gradients.carried(values, manual=True) or unknown()

    def note_half_work(self) -> None:
        """Something runs that may compute in half precision."""
        for tape in self.tapes:
            tape.saw_half = True

    def enter(self, manager: Value) -> tuple[Value, Callable[[], None]]:
        """Enter a `with` block. Returns what `as` binds, and what to do on leaving."""
        tape = manager.only(Tape)
        if tape is not None:
            tape.closed = False
            self.tapes.append(tape)
            return manager, lambda: self._close(tape)
        scopes = manager.cases(Generator)
        if not scopes:
            return manager if manager.of(Instance) else unknown(), lambda: None
        after = self.policy
        inside = join([scope.policy.when(condition) for scope, condition in scopes])
        self.policy = inside if inside.options else after
        entered = join([scope.value for scope, _ in scopes] or [EMPTY])
        return entered, lambda: setattr(self, "policy", after)

    def _close(self, tape: Tape) -> None:
        tape.closed = True
        if tape in self.tapes:
            self.tapes.remove(tape)
