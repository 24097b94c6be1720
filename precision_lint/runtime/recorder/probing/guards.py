"""Runs the project's guarded expressions. One that raises for a dtype is noted, and repaired."""

from __future__ import annotations

import builtins
import functools
import operator
import re
import sys
from typing import Any, Callable

import numpy as np

from ..bridge import HALF
from ..patching import FRAMEWORKS, context, find, inside
from ..symptoms import RECEIVER
from . import rewriting
from .flow import Flow
from .stage import CallSite, Frame, Maker, ProbeState, dtype_of, is_tensor, leaves, symptom

_HOSTS = ("numpy", "scipy", "cv2", "sklearn", "skimage", "PIL", "matplotlib")
_ANSI = re.compile(r"\x1b\[\d+m")
_DETAILS = r": <tf\.| ; | \[Op:| name:"
_END_OF_RECOMPUTATION = "_StopRecomputationError"  # which PyTorch's `checkpoint` catches
_NOT_NUMBERS = (str, bytes, list, tuple, dict, set)


class Guards:
    def __init__(self, stage: ProbeState, flow: Flow, importer: rewriting.Importer) -> None:
        self._stage, self._flow = stage, flow
        self._places, self._names = importer.places, importer.names

    def install(self) -> None:
        def call(number: int, callee: Any) -> Any:
            package = _package(callee)
            return (
                _unconverted(functools.partial(self._call, number, callee)) if package else callee
            )

        def left(number: int, operand: Any) -> Any:
            return _Left(self, number, operand)

        setattr(builtins, rewriting.CALL, _unconverted(call))
        setattr(builtins, rewriting.LEFT, _unconverted(left))

    def _call(self, number: int, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        name = self._names[number] or type(callee).__name__
        if _package(callee) in _HOSTS:
            self._flow.matters(args, f"`{name}`")
        result = self.run(number, name, callee, args, kwargs)
        if not is_tensor(result) and self._stage.made.get(result) is None:
            self._stage.made.set(result, Maker(self._places[number]))
        if name in ("set_global_policy", "set_policy", "set_dtype_policy"):
            self._stage.probe["policy"] = self._places[number]
        return result

    def run(self, number: int, op: str, callee: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        spot = CallSite(self._places[number], True, self._stage.frame.spot.layers)
        return self.attempt(spot, op, callee, args, kwargs)

    def attempt(
        self, spot: CallSite, op: str, callee: Any, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        stage = self._stage
        given: tuple[tuple[int | str, Any], ...] = (*enumerate(args), *kwargs.items())
        if self._is_method(callee):
            given = ((RECEIVER, callee.__self__), *given)
        if not spot.layers:
            stage.consume([value for _, value in given if is_tensor(value)])
        stage.probe["failure"] = None
        with stage.entered(Frame(spot, callee, given)):
            try:
                result = callee(*args, **kwargs)
            except Exception as error:
                if stage.probe["failure"] is not None:  # It comes from further in.
                    raise
                if type(error).__name__ == _END_OF_RECOMPUTATION:
                    raise
                result = self._repaired(error, op, callee, args, kwargs)
            if not context.recording:
                self._flow.finished(op, result)
            return result

    def _is_method(self, callee: Any) -> bool:
        """On PyTorch, the tensor whose method is called is one of the operands."""
        bridge = self._stage.bridge
        return not bridge.keras and bridge.is_tensor(getattr(callee, "__self__", None))

    def _repaired(self, error: Exception, op: str, callee: Any, args: Any, kwargs: Any) -> Any:
        """Try it in float32, then in half precision. If either runs, the dtypes were at fault."""
        stage, scene = self._stage, self._stage.scene(op)
        dtypes = [operand["dtype"] for operand in scene["operands"]]
        layers = [stage.probe["layers"][index]["compute_dtype"] for index in scene["layers"]]
        named = re.findall("b?float16", str(error).replace("half", "float16"))
        half = next((dtype for dtype in (*dtypes, *named) if dtype in HALF), None)
        for target, casts in _attempts(half):
            if not any(map(casts, dtypes)):
                continue
            cast = functools.partial(self._cast, casts, target)
            try:
                with inside("recording"):
                    retried = callee
                    if self._is_method(callee):
                        retried = getattr(cast(callee.__self__), callee.__name__)
                    result = retried(*cast(args), **cast(kwargs))
                    # As a person's repair would, hand on what the code around it expects.
                    if half in layers[:1] or set(dtypes) == {half}:
                        result = self._cast("float32".__eq__, half, result)
            except Exception:
                continue
            stage.probe["failure"] = None
            stage.report(symptom("dtype", scene, str(half), _first_words(error)))
            return result
        stage.probe["failure"] = scene
        raise error

    def _cast(self, casts: Callable[[str], bool], dtype: Any, value: Any) -> Any:
        bridge, cast = self._stage.bridge, functools.partial(self._cast, casts, dtype)
        if type(value) in (list, tuple):
            return type(value)(map(cast, value))
        if type(value) is dict:
            return {key: cast(item) for key, item in value.items()}
        if not is_tensor(value) or not casts(dtype_of(value)):
            return value
        if isinstance(value, (np.ndarray, np.generic)):
            return value.astype(dtype) if dtype == "float32" else value
        if not bridge.keras:
            return value.to(getattr(sys.modules["torch"], dtype))
        return (find(bridge.keras, "ops.cast") or [bridge.tf.cast])[0](value, dtype)


def _attempts(half: str | None) -> list[tuple[str, Callable[[str], bool]]]:
    """Each dtype to try, and which dtypes are cast to it. Integers may be indices, so come last."""
    if half is None:
        return []
    return [
        ("float32", lambda dtype: dtype in (*HALF, "float64")),
        (half, lambda dtype: "float" in dtype and dtype != half),
        (half, lambda dtype: dtype == "bool" or "int" in dtype),
    ]


class _Left:
    """Stands for the left operand, so that the operator comes here with both."""

    autograph_info__ = None
    __slots__ = ("_guards", "_number", "_operand")

    def __init__(self, guards: Guards, number: int, operand: Any) -> None:
        self._guards, self._number, self._operand = guards, number, operand


def _operator(name: str) -> Any:
    function = getattr(operator, name)
    op = name[1:] if name.startswith("i") else name

    def method(self: _Left, right: Any) -> Any:
        left = self._operand
        if isinstance(left, _NOT_NUMBERS) or not leaves((left, right)):
            return function(left, right)
        return self._guards.run(self._number, op, function, (left, right), {})

    return _unconverted(method)


def _unconverted(function: Any) -> Any:
    function.autograph_info__ = None  # AutoGraph leaves it alone
    return function


for _name, _ in rewriting.OPERATORS.values():
    setattr(_Left, f"__{_name}__", _operator(_name))
    setattr(_Left, f"__i{_name}__", _operator(f"i{_name}"))
for _name in rewriting.COMPARISONS.values():
    setattr(_Left, f"__{_name}__", _operator(_name))


def _package(callee: Any) -> str:
    """The numerical library that a callable, or a base of its class, comes from.

    Anything else is called as it is, since it may look at its caller's frame.
    """
    if type(callee).__name__ in ("function", "method", "builtin_function_or_method"):
        bound = getattr(callee, "__self__", None)
        modules = [callee.__module__ or ("cv2" if bound is None else type(bound).__module__)]
    else:
        modules = [
            c.__module__ for c in (callee if isinstance(callee, type) else type(callee)).__mro__
        ]
    packages = (str(module).partition(".")[0] for module in modules)
    return next((package for package in packages if package in (*FRAMEWORKS, *_HOSTS)), "")


def _first_words(error: Exception) -> str:
    """The sentence that speaks of a dtype, without the framework's wrapping."""
    text = re.sub(r"\{\{.*?\}\}(?: =)?", "", _ANSI.sub("", str(error)))
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()] or [""]
    line = next((line for line in lines if re.search("(?i)float|half|type", line)), lines[0])
    return f"{type(error).__name__}: {re.split(_DETAILS, line)[0][:200]}"
