"""Notes which of the project's lines make up a training step, so that `enable` can edit them.

Each tensor is marked with the actions that it comes from. Those behind a loss that is
differentiated are part of training, and an evaluation's are not.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from ..measurements import Action, ActionKind, RunningLine
from ..patching import context, wrap, wrap_any
from ..probing.values import Marks
from ..session import Session
from .functions import Functions
from .modules import PRODUCTS
from .stepping import hook_steps


class Actions:
    def __init__(self, session: Session, functions: Functions) -> None:
        self._session, self._functions, self._torch = session, functions, functions.torch
        self._actions: list[Action] = []
        self._numbers: dict[object, int] = {}
        self._sources: Marks[frozenset[int]] = Marks()
        self._model: frozenset[int] | None = None  # the sources of the call that is under way
        self._trained: set[int] = set()

    def install(self) -> None:
        torch = self._torch
        wrap(torch.nn.Module, "__call__", self._call)
        self._functions.hook_all(self._compute)
        self._functions.hook(["grad"], self._read)
        wrap(torch.autograd, "backward", self._backward)
        wrap(torch.autograd, "grad", self._noting("grad"))
        hook_steps(torch, self._noting("step"))
        homes = torch.nn.utils, sys.modules["torch.nn.utils.clip_grad"]
        wrap_any(homes, ["clip_grad_norm_", "clip_grad_value_"], self._noting("reading"))
        self._session.at_end.append(self._report)

    def _report(self) -> None:
        """A script that never trains has only its calls of models to put in regions."""
        trains = any(action["kind"] == "backward" for action in self._actions)
        self._session.trace["survey"]["actions"] = [
            action
            for number, action in enumerate(self._actions)
            if number in self._trained or (not trains and action["kind"] in ("model", "banned"))
        ]

    def _noting(self, kind: ActionKind) -> Any:
        def hook(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            if self._model is None and not context.step:
                self._trained.add(self._note(kind))
            return original(*args, **kwargs)

        return hook

    def _backward(self, original: Any, /, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if not context.step:
            self._trained.update(self._behind(tensors), [self._note("backward")])
        return original(tensors, *args, **kwargs)

    def _read(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._functions.read_by_project() and isinstance(args[0], self._torch.nn.Parameter):
            self._trained.add(self._note("reading"))
        return original(*args, **kwargs)

    def _call(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_idle = context.quiet or context.recording or context.step
        if is_idle or self._model is not None or next(module.parameters(), None) is None:
            return original(module, *args, **kwargs)
        self._model = self._behind([args, kwargs]) | {self._note("model")}
        try:
            return original(module, *args, **kwargs)
        finally:
            self._model = None

    def _compute(self, original: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if context.quiet or context.step or name == "backward":
            return result
        sources = self._model
        if sources is None:
            given = self._functions.bridge.flatten([args, kwargs])
            sources = self._behind(given)
            if name in PRODUCTS and any(isinstance(x, self._torch.nn.Parameter) for x in given):
                sources |= {self._note("model")}
            elif sources:
                sources |= {self._note("banned" if name == "binary_cross_entropy" else "loss")}
        made = args[0] if name == "__setitem__" else result
        for tensor in self._functions.bridge.flatten(made) if sources else ():
            if type(tensor) is self._torch.Tensor:
                self._sources.set(tensor, sources)
        return result

    def _behind(self, values: Any) -> frozenset[int]:
        found = map(self._sources.get, self._functions.bridge.flatten(values))
        return frozenset().union(*filter(None, found))

    def _note(self, kind: ActionKind) -> int:
        frames = self._session.lines.frames()
        key = kind, *((frame.f_code, frame.f_lineno) for frame in frames)
        if key not in self._numbers:
            self._numbers[key] = len(self._actions)
            stack = [self._line(frame, kind) for frame in frames]
            self._actions.append({"kind": kind, "stack": stack})
        return self._numbers[key]

    def _line(self, frame: FrameType, kind: ActionKind) -> RunningLine:
        torch, variables = self._torch, frame.f_locals
        with self._functions.bridge.unseen():
            tensors = [
                name
                for name, value in (variables.items() if kind == "banned" else ())
                if isinstance(value, torch.Tensor) and value.is_floating_point()
            ]
        return {
            "path": self._session.lines.real_path(frame.f_code.co_filename),
            "line": frame.f_lineno,
            "in_model": isinstance(variables.get("self"), torch.nn.Module),
            "tensors": tensors,
        }
