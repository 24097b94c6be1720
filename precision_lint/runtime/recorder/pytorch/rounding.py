"""Measures what half precision does to buffers and to running state, by repeating ops in float32.

Both watchers are called before an operation of the forward pass, and give what to call after it.
"""

from __future__ import annotations

import collections
from functools import partial
from typing import Any, Callable, NamedTuple, Optional

from ..bridge import HALF, dtype_name
from ..patching import wrap
from ..probing.stage import ProbeState
from ..probing.values import Marks
from ..symptoms import Place, RoundedBuffer, StalledState
from .bridge import PyTorchBridge
from .stepping import hook_steps

FOLLOWED_OPS = 100  # for each buffer
LARGE_ERROR = 0.05  # of a result's largest magnitude
MASKED = -1e4  # No softmax tells the numbers below this apart.
RECENT_UPDATES = 8
LOST_SHARE = 0.5
_ACCUMULATING = ("add_", "sub_", "addcmul_", "addcdiv_", "lerp_")

After = Optional[Callable[[Any], None]]


def _in_float32(
    bridge: PyTorchBridge,
    op: Any,
    args: Any,
    kwargs: dict[str, Any],
    replaced: Callable[[Any], Any] = lambda tensor: tensor,
) -> list[Any]:
    """The results of an operation that changes none of its arguments. Empty if it raises."""
    torch = bridge.torch

    def widened(value: Any, copy: bool = False) -> Any:
        if isinstance(value, (list, tuple)):
            return [widened(item, copy) for item in value]
        if bridge.has_numbers(value):
            tensor = replaced(value).detach()
            tensor = tensor.float() if dtype_name(tensor.dtype) in HALF else tensor
            return tensor.clone() if copy else tensor
        return torch.float32 if value is torch.float16 or value is torch.bfloat16 else value

    given = [widened(args[0], op._schema.is_mutable), *map(widened, args[1:])]
    try:
        result = op(*given, **{key: widened(value) for key, value in kwargs.items()})
    except (RuntimeError, IndexError):
        return []
    return bridge.tensors(given[0] if result is None else result)


def _here(stage: ProbeState) -> Place | None:
    spot = stage.frame.spot
    return spot.place if spot.in_code else stage.line()


class _Buffer:
    def __init__(self, record: RoundedBuffer) -> None:
        self.record, self.ops_left = record, FOLLOWED_OPS


class _Versions(NamedTuple):
    """A tensor as float32 computes it, from a buffer's values before and after its cast."""

    buffer: _Buffer
    exact: Any
    rounded: Any


class Buffers:
    """Follows each buffer that a cast changed, until it meets a parameter."""

    def __init__(self, stage: ProbeState, bridge: PyTorchBridge) -> None:
        self._stage, self._bridge = stage, bridge
        self._registered: Marks[dict[str, Place | None]] = Marks()
        self._versions: Marks[_Versions] = Marks()

    def install(self) -> None:
        module = self._bridge.torch.nn.Module
        wrap(module, "register_buffer", self._register)
        wrap(module, "_apply", self._cast)

    def _register(self, original: Any, module: Any, /, name: str, *a: Any, **k: Any) -> Any:
        self._registered.set(module, {name: self._stage.line(), **self._places(module)})
        return original(module, name, *a, **k)

    def _places(self, module: Any) -> dict[str, Place | None]:
        return self._registered.get(module) or {}

    def _cast(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        before = dict(module._buffers)
        result = original(module, *args, **kwargs)
        with self._bridge.unseen():
            for name, old in before.items():
                if self._was_rounded(old, new := module._buffers.get(name)):
                    record: RoundedBuffer = {
                        "name": name,
                        "module": type(module).__name__,
                        "dtype": dtype_name(new.dtype),
                        "cast": _here(self._stage),
                        "registered": self._places(module).get(name),
                        "op": "",
                        "used": None,
                        "error": 0.0,
                    }
                    exact = old.detach().to(new.device, self._bridge.torch.float32, copy=True)
                    self._versions.set(new, _Versions(_Buffer(record), exact, new.detach().float()))
        return result

    def _was_rounded(self, old: Any, new: Any) -> bool:
        if not (self._bridge.has_numbers(old) and self._bridge.has_numbers(new)):
            return False
        if dtype_name(new.dtype) not in HALF or dtype_name(old.dtype) not in ("float32", "float64"):
            return False
        return bool(((new.to(old) != old) & (old > MASKED)).any())

    def before(self, op: Any, name: str, args: Any, kwargs: dict[str, Any]) -> After:
        inputs = self._bridge.tensors([args, kwargs])
        found = next(filter(None, map(self._versions.get, inputs)), None)
        if found is None:
            return None
        buffer = found.buffer
        if not (args and buffer.ops_left and self._can_follow(op, name, inputs)):
            return partial(self._forget, op)
        buffer.ops_left -= 1

        def version(field: str, tensor: Any) -> Any:
            known = self._versions.get(tensor)
            return getattr(known, field) if known and known.buffer is buffer else tensor

        exact, rounded = (
            _in_float32(self._bridge, op, args, kwargs, partial(version, field))
            for field in ("exact", "rounded")
        )

        def after(result: Any) -> None:
            self._forget(op, result)
            for output, *pair in zip(self._bridge.tensors(result), exact, rounded):
                if output.is_floating_point() and pair[0].shape == pair[1].shape:
                    self._versions.set(output, _Versions(buffer, *pair))
                    if not op.is_view:
                        self._compare(buffer, name, *pair)

        return after

    def _can_follow(self, op: Any, name: str, inputs: list[Any]) -> bool:
        """Running it again must change nothing. Batch normalisation writes to its statistics."""
        torch = self._bridge.torch
        writes_elsewhere = "batch_norm" in name or any(
            each.alias_info and each.alias_info.is_write for each in op._schema.arguments[1:]
        )
        bases = (each if each._base is None else each._base for each in inputs)
        return not (
            writes_elsewhere
            or torch.Tag.nondeterministic_seeded in op.tags
            or name.startswith(("empty", "new_empty", "resize", "set_"))
            or any(isinstance(each, torch.nn.Parameter) for each in bases)
        )

    def _forget(self, op: Any, result: Any) -> None:
        for output in self._bridge.tensors(result) if op._schema.is_mutable else ():
            self._versions.discard(output)

    def _compare(self, buffer: _Buffer, name: str, exact: Any, rounded: Any) -> None:
        comparable = exact.isfinite() & rounded.isfinite()
        exact, rounded = exact[comparable], rounded[comparable]
        if not exact.any():
            return
        error = float((exact - rounded).abs().max() / exact.abs().max())
        if error > LARGE_ERROR:
            buffer.ops_left, record = 0, buffer.record
            record["op"], record["used"], record["error"] = name, _here(self._stage), error
            self._stage.probe["rounded_buffers"].append(record)


class RunningState:
    """Watches the half tensors that one line adds to again and again, in place."""

    def __init__(self, stage: ProbeState, bridge: PyTorchBridge) -> None:
        self._stage, self._bridge = stage, bridge
        # By storage, since `.data` is a new tensor each time: the sizes of what was added and lost.
        self._updates: Marks[dict[str, collections.deque[tuple[float, float]]]] = Marks()
        self._stepping = False

    def install(self) -> None:
        hook_steps(self._bridge.torch, self._step)

    def _step(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """An optimizer's updates are measured as a whole. With a closure, its ops come here too."""
        outer, self._stepping = self._stepping, True
        try:
            return original(*args, **kwargs)
        finally:
            self._stepping = outer

    def before(self, op: Any, name: str, args: Any, kwargs: dict[str, Any]) -> After:
        kind = name.replace("_foreach_", "")
        if self._stepping or kind not in _ACCUMULATING:
            return None
        targets = self._bridge.tensors(args[0])
        halves = [each for each in targets if dtype_name(each.dtype) in HALF]
        if not halves or (kind == "lerp_" and self._keeps_up(halves[0], args[2])):
            return None
        place = _here(self._stage)
        histories = [self._history(target, place) for target in targets]
        if all(history is None for history in histories):
            return None
        olds = [target.detach().clone() for target in targets]
        wanted = _in_float32(self._bridge, op, args, kwargs)

        def after(_: Any) -> None:
            for target, history, old, new in zip(targets, histories, olds, wanted):
                added = (new - old).abs()
                if history is not None and 0 < (total := float(added.sum())) < float("inf"):
                    history.append((total, float(added[target == old].sum())))
                    self._judge(history, target, place)

        return after

    def _keeps_up(self, target: Any, weight: Any) -> bool:
        """With a large weight, an average rests only while it is close to what it follows."""
        epsilon = self._bridge.torch.finfo(target.dtype).eps
        weights = self._bridge.flatten(weight)
        return any(bool(self._bridge.torch.as_tensor(w).ge(epsilon).any()) for w in weights)

    def _history(
        self, target: Any, place: Place | None
    ) -> collections.deque[tuple[float, float]] | None:
        """None the first time, which is the only time for most activations."""
        if dtype_name(target.dtype) not in HALF:
            return None
        storage, key = target.untyped_storage(), repr((target.storage_offset(), place))
        known = self._updates.get(storage) or {}
        if key in known:
            return known[key]
        known[key] = collections.deque(maxlen=RECENT_UPDATES)
        self._updates.set(storage, known)
        return None

    def _judge(
        self, history: collections.deque[tuple[float, float]], target: Any, place: Place | None
    ) -> None:
        added, lost = map(sum, zip(*history))
        stalled = self._stage.probe["stalled"]
        is_new = all(other["place"] != place for other in stalled)
        if is_new and len(history) > 1 and lost > LOST_SHARE * added:
            record: StalledState = {
                "place": place,
                "dtype": dtype_name(target.dtype),
                "updates": len(history),
                "share": lost / added,
                "largest": float(target.detach().abs().max()),
            }
            stalled.append(record)
