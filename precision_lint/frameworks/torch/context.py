"""What PyTorch has in force while a program runs."""

from collections.abc import Iterator
from contextlib import contextmanager

from precision_lint.frameworks import guesses
from precision_lint.frameworks.torch.objects import Trainer
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import Function
from precision_lint.interpreter.semantics import Functions
from precision_lint.interpreter.values import NONE, Const, Unknown, Value, const, one, unknown
from precision_lint.tensors.dtypes import ASSUMED, PolicyRef
from precision_lint.tensors.semantics import TensorSemantics
from precision_lint.tensors.tensor import DType, Tensor, as_tensor
from precision_lint.training.events import Region
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site


class Context(TensorSemantics):
    """No loss is followed to its gradients: the order of events shows how they are scaled."""

    def __init__(self, vm: Machine) -> None:
        super().__init__(vm)
        self.scalers: set[Unknown] = set()
        """The unknown objects that have been used as only a scaler is."""
        self.cleared: set[Unknown] = set()
        """Those whose `zero_grad` was called. One that also has `step` is an optimizer."""
        self.trainer: Trainer | None = None
        """The library that has run a backward pass, and so steps the optimizers."""

    @property
    def autocast(self) -> Value:
        """Each possibility is a `Region`, or else says that there is none."""
        return self.vm.setting("autocast")

    @property
    def regions(self) -> list[Region]:
        """Those that may be in force, and whose dtype is known."""
        return [item for item in self.autocast.live if isinstance(item, Region) and item.dtype]

    @property
    def casts(self) -> list[PolicyRef]:
        """The casts that may have made the weights half, of the module that is being called."""
        weights = self.vm.settings["weights"].given(self.vm.state.path).live
        return [t.policy for t in weights if type(t) is Tensor and t.policy and t.is_half]

    def activations(self, function: Function) -> dict[str, Value]:
        """Where weights are cast, so are the activations of a function without a caller."""
        names = {guesses.activation_of(function.node)}
        if self.vm.workspace.settings.assume_policy:
            more = filter(guesses.is_annotated_tensor, guesses.activations_of(function.node))
            names.update(parameter.arg for parameter in more)
        if not self.casts or (any(names) and _is_only_given_float32(self.vm, function)):
            return {}

        def like(weight: object) -> Value:
            tensor = as_tensor(weight)
            return (
                one(Tensor(tensor.dtype, tensor.policy, ASSUMED)) if tensor.is_half else unknown()
            )

        half = self.vm.settings["weights"].map(like)
        given = dict.fromkeys(sorted(filter(None, names)), half)
        parameters = (*function.node.args.args, *function.node.args.kwonlyargs)
        is_told = self.vm.workspace.settings.assume_policy and len(half.options) == 1
        has_dtype = any(each.arg == "dtype" for each in parameters)
        if is_told and has_dtype and "arange" in syntax.words(function.node):
            given["dtype"] = one(DType.of(half.of(Tensor)[0])._replace(origin=None))
        return given

    @property
    def is_before_the_cast(self) -> bool:
        """A constructor runs before its model is cast, though its weights are held as after."""
        return bool((self.vm.building or "constructing" in self.vm.settings) and self.casts)

    @property
    def has_gradients(self) -> bool:
        return Const(False) not in self.vm.setting("grad").live

    @contextmanager
    def having(self, **values: Value) -> Iterator[None]:
        settings = self.vm.settings
        outer = {key: settings.get(key, NONE) for key in values}
        settings.update(values.items())
        try:
            yield
        finally:
            settings.update(outer.items())

    @contextmanager
    def as_if_with_gradients(self) -> Iterator[None]:
        """Let one summary serve with and without gradients. Without, its work does not count."""
        if self.has_gradients:
            yield
            return
        notes = dict(self.vm.recording.notes)
        with self.having(grad=const(True), _idle=const(True)):
            yield
        self.vm.recording.notes = notes

    def note_work(self, site: Site) -> None:
        """Something runs that may compute in half precision."""
        regions = self.regions if self.vm.recording.kind != "import" else ()
        if regions and self.has_gradients:
            self.vm.note(tuple(regions), self.autocast, site)

    def note_forward(self, site: Site, *, is_loss: bool) -> None:
        if not self.inside and self.vm.recording.kind != "import":
            self.vm.note(site, (site, is_loss, next(iter(self.regions), None)), site)


def _is_only_given_float32(vm: Machine, function: Function) -> bool:
    """Whether it is private to its module, and each use there is like `_transform(x.float())`."""
    if function.owner is not None or not function.name.startswith("_"):
        return False
    vm.recording.ran.add(function.site.module.top)  # An edit to any caller may change the answer.
    uses = function.site.module.names.get(function.name, ())
    given = [syntax.argument(call, 0) if (call := function.site.at(n).call) else None for n in uses]
    return bool(given) and all(syntax.called_name(each) == "float" for each in given)


FUNCTIONS = Functions[Context]()
