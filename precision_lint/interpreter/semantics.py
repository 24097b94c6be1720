"""What the interpreter asks a framework.

A framework overrides the hooks that it needs. One that returns None has no opinion, and the
interpreter goes on by Python's rules. For `y = lib.relu(x)` it is asked:

    attribute(Api("lib"), "relu")    None, so this stays the outside name `lib.relu`
    call(Api("lib.relu"), [x])       a tensor like `x`. With None, `y` would be unknown.
"""

# ruff: noqa: B027, since a hook that does nothing by default is meant to be empty

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeGuard, TypeVar

from precision_lint.interpreter.events import Event
from precision_lint.interpreter.objects import Api, Args, Class, Function, Instance
from precision_lint.interpreter.values import Const, Value
from precision_lint.workspace.modules import Site

_Found = TypeVar("_Found")
_Context = TypeVar("_Context")

Origins = tuple[Hashable, ...]
Operands = Sequence[tuple[Site | None, Value]]
"""The arguments of an operation, each with the place where it is written, if it is."""
Keywords = Mapping[str | None, Callable[[], Value]]
"""The keyword arguments of a decorator, which are evaluated only if they are asked for."""


def _as_written(path: str) -> tuple[str, bool]:
    return path, False


class Vocabulary(NamedTuple):
    """What can be asked of a framework before anything is run."""

    name: str
    packages: frozenset[str]
    usual_names: frozenset[str] = frozenset()
    """The names under which programs import those."""
    words: frozenset[str] = frozenset()
    """A function with one of these has to do with precision."""
    casts: frozenset[str] = frozenset()
    """One with one of these may make a half tensor without any policy."""
    modes: frozenset[str] = frozenset()
    """A module with one of these may set a mode for whole models."""
    setters: frozenset[str] = frozenset()
    """One with one of these sets precision up, so that its callers matter too."""
    is_global: bool = False
    """Whether what a setter sets stays in force after it has returned."""
    follows_uses: bool = False
    """Whether `Framework.made_at` knows anything."""
    steps: frozenset[str] = frozenset()
    """One with one of these makes or uses an optimizer."""
    builders: frozenset[str] = frozenset()
    """A function with none of these that is given nothing of the framework's only computes."""
    layers: frozenset[str] = frozenset()
    """One that leads to one of these makes layers."""
    parts: frozenset[str] = frozenset()
    """One with one of these may give a layer a sublayer or a weight."""
    implied: tuple[tuple[str, str], ...] = ()
    """If a project has the first word of a pair anywhere, the second counts among `words`."""
    models: frozenset[str] = frozenset()
    """A function with one of these builds a model out of layers."""
    bases: frozenset[str] = frozenset()
    """A class that derives from one of these is a layer."""
    hooks: tuple[str, ...] = ("__call__",)
    """The methods through which the framework calls a layer, a model or a loss. The first makes a
    class a layer.
    """
    activations: frozenset[str] = frozenset()
    """A function or method with a parameter of such a name is checked without a caller too."""
    assumed_activations: frozenset[str] = frozenset()
    """The same for any function, if the user assumes a mode."""
    sources: frozenset[str] = frozenset()
    """Then one is checked too that makes its own tensors with these, itself or through a helper."""
    converted_arguments: tuple[tuple[str, int], ...] = ()
    """The methods that it calls, each with how many of the first arguments it makes tensors."""
    takes_functions: frozenset[str] = frozenset()
    """These call a function that they are given with tensors, in the dtype of the policy."""
    identify: Callable[[str], tuple[str, bool]] = _as_written
    """The name that all spellings of a path share, and whether it differs between versions."""
    main_modes: Callable[[Sequence[str]], Sequence[str]] = list
    """Those of a project's modes under which its layers without a caller are checked."""

    def api(self, path: str, origin: Site | None = None, holder: Site | None = None) -> Api:
        name, versioned = self.identify(path)
        return Api(path, name, origin, holder) if versioned else Api(path, name)


Handler = Callable[[_Context, Api, Args, Site], Value | None]


class Functions(dict[str, Handler[_Context]]):
    """What each of a framework's functions does, by the name that all its spellings share."""

    def named(self, *names: str) -> Callable[[Handler[_Context]], Handler[_Context]]:
        def register(handler: Handler[_Context]) -> Handler[_Context]:
            assert self.keys().isdisjoint(names), f"one of {names} has two handlers"
            self.update(dict.fromkeys(names, handler))
            return handler

        return register


class Semantics(ABC):
    """It keeps what is in force, such as a policy, in `Machine.settings`."""

    watched: frozenset[str] = frozenset()
    """The attributes of which it is told through `accessed`."""

    @abstractmethod
    def start(self, assumed: Sequence[Hashable]) -> None:
        """Begin a program, with the settings that `half_policies` gave elsewhere, or by name."""

    def forget_defaults(self) -> None:
        """A function with no caller in sight is next, so what nobody set is not known."""

    def assume(self, modes: Sequence[Hashable]) -> None:
        """Put these modes in force, for code that has no caller in sight."""

    def modes(self) -> tuple[str, ...]:
        """The names of the ways in which code runs here, float32 among them, as far as known."""
        return ()

    def own_modes(self, arguments: Sequence[Value]) -> Sequence[Value]:
        """The modes that the layers among these have of their own."""
        return ()

    def end_run(self) -> None:
        """A script, or a function without a caller, has been run."""

    def half_policies(self) -> tuple[Hashable, ...]:
        """The settings in force under which there is something to find, as plain data."""
        return ()

    def is_float32_only(self, event: Event) -> bool:
        """Whether an event leaves the program in full precision, and with nothing to migrate."""
        return True

    def exists(self, api: Api, site: Site) -> bool:
        """Whether the target has a name that differs between versions."""
        return True

    def is_stale(self, api: Api, site: Site) -> bool:
        """Whether code that uses such a name needs migrating."""
        return False

    def exports(self, api: Api) -> bool:
        """Whether a star import of its module brings a name in."""
        return False

    @abstractmethod
    def owns(self, item: object) -> bool:
        """Whether this is one of its objects or names, and so neither None nor a plain literal."""

    @abstractmethod
    def is_relevant(self, item: object) -> bool:
        """Whether code that is given this may do something that matters with it."""

    def is_set_up_object(self, item: object) -> bool:
        """Whether this is a policy, a region, an optimizer, a scaler, a loss or a gradient."""
        return False

    @abstractmethod
    def inside_layer(self) -> bool:
        """Whether a layer is being called."""

    def comparable(self, item: object) -> object:
        """The literal that an item equals, as a dtype equals its name, or else the item."""
        return item

    @abstractmethod
    def typed(self, dtype: Const) -> Value:
        """Tensors whose dtype is known to equal this."""

    @abstractmethod
    def fixpoint_key(self, item: object) -> Hashable:
        """What about an item could make another turn of a loop go differently, if anything."""

    @abstractmethod
    def is_unknown_tensor(self, item: object) -> bool:
        """Whether an item is a tensor of which nothing is known."""

    @abstractmethod
    def representatives(self, alike: Sequence[object]) -> Sequence[object]:
        """Of some items with the same `fixpoint_key`, those that stand for all."""

    @abstractmethod
    def mode_name(self, setting: object) -> str:
        """Tells the possibilities of a setting apart, as far as a layer can."""

    @abstractmethod
    def repeat_key(self, item: object) -> Hashable:
        """What tells an item from one for which a method need not be walked again."""

    @abstractmethod
    def summary_key(self, item: object) -> Hashable:
        """As much of one of its values as can change what a call does. Raises `NeedsContext`."""

    @abstractmethod
    def summary_result(self, item: object) -> Hashable:
        """As much of one of its values as the caller needs to know. Raises `NeedsContext`."""

    def origins_for(self, args: Args) -> Origins:
        """Where the modes were set that the key of this call leaves anonymous."""
        return ()

    def placed(self, found: _Found, origins: Origins) -> _Found:
        """An observation or a value from a summary, saying where its mode was set."""
        return found

    @abstractmethod
    def has_known_dtype(self, value: Value) -> bool | None:
        """None unless the value is a tensor."""

    def made_at(self, item: object) -> Sequence[Site]:
        """Where an item was made, if it is of a kind whose every use must be known."""
        return ()

    @abstractmethod
    def describe(self, value: Value) -> Sequence[Hashable]:
        """What to show a user who asks about a value."""

    def attribute(self, item: object, name: str, site: Site) -> Value | None:
        """An attribute that the project does not define."""
        return None

    def accessed(self, receiver: Value, name: str, site: Site, stored: Value | None) -> None:
        """An attribute among its `watched` is read or stored."""

    def has(self, item: object, name: str, site: Site) -> Value | None:
        """`hasattr` is asked."""
        return None

    def is_a(self, subject: Value, kinds: Sequence[object], site: Site) -> None:
        """`isinstance` is asked."""

    def instance_of(self, item: object, kind: Api) -> bool | None:
        """The answer to `isinstance`, for a class from outside the project."""
        return None

    def element(self, item: object, key: object) -> Value | None:
        """A subscript, or with `key` None a slice or an element."""
        return None

    def indexed(self, receiver: Value, key: Value, stored: Value | None, site: Site) -> None:
        """A subscript is read, or assigned to."""

    def operator(self, name: str, operands: Operands, site: Site) -> Value | None:
        """Arithmetic, `equal`, or an ordering as `compare`."""
        return None

    @abstractmethod
    def call(self, callee: object, args: Args, site: Site) -> Value | None:
        """Something that the project does not define is called."""

    def decorated(self, decorator: Api, function: object, keywords: Keywords) -> bool:
        """A decorator from outside is applied. Returns whether each call runs inside it, as in a
        `with` block. Otherwise it is taken to change nothing.
        """
        return False

    def rebound(self, old: Value, new: Value, loop: Site) -> None:
        """A variable has one value before a turn of a loop, and another after it."""

    def unseen(self, args: Args, result: Value) -> Value:
        """Code out of sight gets these arguments, and gives that unknown."""
        return result

    def enter(self, manager: Value) -> tuple[Value, Callable[[], None]] | None:
        """Enter a `with` block. Gives what `as` binds, and what to do on leaving."""
        return None

    def allocate(self, cls: Class, site: Site) -> Instance | None:
        """An instance of a class of the project, if that derives from one of its own."""
        return None

    def stand_in(self, cls: Class, args: Args, site: Site) -> Instance | None:
        """An instance whose constructor need never run."""
        return None

    def is_layer(self, item: object) -> TypeGuard[Instance]:
        """Whether this is a layer or a model, whose constructor may be put off."""
        return False

    def made_under(self, layer: Instance, args: Args) -> tuple[tuple[str, Value], ...]:
        """The settings that a layer's constructor depends on."""
        return ()

    def importing(self) -> None:
        """A module's top level or a postponed definition is about to run, with its own settings."""

    def completing(self, layer: Instance) -> None:
        """A pending constructor is about to run, under settings of its own."""

    def is_worth_checking(self, cls: Class | None, function: Function) -> bool:
        """Whether a function is to be run under the modes of the project, if nothing calls it."""
        return True

    def constructed(self, made: Value, site: Site) -> None:
        """The instance is complete, and this call made it."""

    def call_hook(self, instance: Instance, name: str) -> bool:
        """Call a method as the framework would, if it is the framework that calls it."""
        return False

    def arguments(self, function: Function) -> Args | None:
        """What a function with no caller in sight is taken to be given, if it is worth running."""
        return Args(more=True)

    def returned(self, function: Function, result: Value) -> None:
        """A function with no caller in sight has been checked, and gave this."""

    def noted(self, note: object, site: Site) -> None:
        """One of its `Machine.note` has reached the run."""

    def finish(self, made: Sequence[Instance]) -> None:
        """Nothing more is done with these objects: do what the framework would do later."""
