"""What an operation needs to know of where it runs, and how to look at its operands."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.semantics import Semantics
from precision_lint.interpreter.values import Condition, Const, Unknown, Value, one, possible
from precision_lint.tensors.tensor import Tensor, has_known_dtype, is_vague, most_telling
from precision_lint.workspace.modules import Site


class TensorSemantics(Semantics):
    """A framework whose values are this package's tensors."""

    def __init__(self, vm: Machine) -> None:
        self.vm = vm

    @property
    def inside(self) -> bool:
        """Whether a layer is being called."""
        return self.vm.settings["inside"].literal() is True

    @property
    def is_recording(self) -> bool:
        """Whether a loss is followed to its gradients here."""
        return False

    @abstractmethod
    def spelt(self, dtype: str, site: Site, *near: Site | None) -> str:
        """An expression that holds at a site for a dtype that a policy chose, or nothing.

        The tensors that are written `near` have it, and are preferred.
        """

    def inside_layer(self) -> bool:
        return self.inside

    def is_vague(self, item: object) -> bool:
        return is_vague(item)

    def most_telling(self, alike: Sequence[object]) -> Sequence[object]:
        return most_telling(alike)

    def has_known_dtype(self, value: Value) -> bool | None:
        return has_known_dtype(value)


def halves(vm: Machine, value: Value, *dtypes: str) -> Iterator[tuple[Tensor, Condition]]:
    """The tensors of these dtypes that a policy can bring here."""
    for item, condition in value.options:
        if (
            type(item) is Tensor
            and item.policy
            and item.dtype in dtypes
            and possible(vm.state.path, condition)
        ):
            yield item, condition


def holds(vm: Machine, value: Value, dtype: str) -> bool:
    """Whether a variable is a tensor whose dtype a policy chose, and which no fix changes."""
    items = value.given(vm.state.path).live
    tensors = [item for item in items if type(item) is Tensor and not item.host and not item.trail]
    return len(tensors) == len(items) and any(t.is_half and t.dtype == dtype for t in tensors)


def narrowed(vm: Machine, value: Value) -> Value:
    """An unknown whose dtype has been tested has that dtype on this path."""

    def narrow(item: object) -> Value:
        tested = item.derived.get("dtype") if isinstance(item, Unknown) and item.derived else None
        for question, answer in vm.state.path if tested else ():
            if answer and question.parent is tested and isinstance(question.label, Const):
                return vm.framework.typed(question.label)
        return one(item)

    return value.map(narrow) if vm.state.path and value.has(Unknown) else value
