"""The base for a framework's semantics, which knows tensors, and how to look at operands."""

import ast
from collections.abc import Hashable, Iterable, Iterator, Sequence

from precision_lint.interpreter.machine import Machine, NeedsContext
from precision_lint.interpreter.objects import Api
from precision_lint.interpreter.semantics import Semantics
from precision_lint.interpreter.values import (
    NONE,
    Condition,
    Const,
    Unknown,
    Value,
    const,
    one,
    possible,
)
from precision_lint.tensors.dtypes import Untraced
from precision_lint.tensors.scaling import Scaling
from precision_lint.tensors.tensor import (
    PLAIN,
    Tensor,
    as_tensor,
    for_a_key,
    has_known_dtype,
    is_unknown_tensor,
    representatives,
    tensors_in,
    without_reason,
)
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

    def dtype_expr_at(self, dtype: str, site: Site, *near: Site | None) -> str:
        """An expression that holds at a site for a dtype that a policy chose, or nothing.

        The tensors that are written `near` have it, and are preferred.
        """
        frame, places = self.vm.frame, list(filter(None, near))
        if frame is None or frame.function is None or frame.function.node is not site.scope:
            return next((f"{p.text}.dtype" for p in places if isinstance(p.node, ast.Name)), "")

        def first_of(names: Iterable[str]) -> str:
            found = (n for n in names if holds(self.vm, frame.cells.get(n, NONE), dtype))
            return next((f"{name}.dtype" for name in found), "")

        written = (n.id for p in places for n in ast.walk(p.node) if isinstance(n, ast.Name))
        return first_of(written) or self.layer_dtype(dtype) or first_of(map(str, frame.cells))

    def layer_dtype(self, dtype: str) -> str:
        """An expression for the running layer's compute dtype, if it is this one."""
        return ""

    def start(self, assumed: Sequence[Hashable]) -> None:
        self.vm.settings["inside"] = const(False)

    def is_relevant(self, item: object) -> bool:
        return isinstance(item, Tensor) and (item.policy is not None or item.scaling is not None)

    def owns(self, item: object) -> bool:
        return isinstance(item, Api) and item.path.partition(".")[0] in self.vm.vocabulary.packages

    def typed(self, dtype: Const) -> Value:
        return one(PLAIN)

    def fixpoint_key(self, item: object) -> Hashable:
        return item.dtype if isinstance(item, Tensor) else None

    def mode_name(self, setting: object) -> str:
        return str(setting.value if type(setting) is Const else as_tensor(setting).dtype)

    def repeat_key(self, item: object) -> Hashable:
        return (item.dtype, item.weak_dtype, item.scaling) if type(item) is Tensor else item

    def summary_key(self, item: object) -> Hashable:
        item = self.summary_result(item)
        return for_a_key(item) if type(item) is Tensor else item

    def summary_result(self, item: object) -> Hashable:
        if isinstance(item, Tensor) and item.scaling:
            raise NeedsContext
        return without_reason(item) if type(item) is Tensor and not self.vm.watched else item

    def describe(self, value: Value) -> Sequence[Tensor]:
        found = [
            as_tensor(item) for item in tensors_in(value).live if not as_tensor(item).weak_dtype
        ]
        unknowns = [item for item in value.live if type(item) is Unknown]
        found += [as_tensor(item) for item in unknowns if found or item.reason.of_tensors]
        return [
            Tensor(
                t.dtype,
                t.policy,
                t.origin.reason if isinstance(t.origin, Untraced) else t.origin,
                t.range,
                t.scaling and Scaling(t.scaling.kind, t.scaling.power),
            )
            for t in found
        ]

    def inside_layer(self) -> bool:
        return self.inside

    def is_unknown_tensor(self, item: object) -> bool:
        return is_unknown_tensor(item)

    def representatives(self, alike: Sequence[object]) -> Sequence[object]:
        return representatives(alike)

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
    tensors = [
        item for item in items if type(item) is Tensor and not item.weak_dtype and not item.taint
    ]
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
