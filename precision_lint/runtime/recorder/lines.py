"""Knows which of the project's lines is running, and which of the watched ones have run."""

from __future__ import annotations

import os
import sys
import threading
import traceback
from types import FrameType
from typing import Any

from .patching import wrap
from .project import Project
from .schema import Job


class Lines:
    """Tracing slows Python down, so it is on only while a loaded file has a watched line to run."""

    def __init__(self, job: Job, project: Project, ran: dict[str, list[int]]) -> None:
        self.real_path, self._root, self._ran = project.real_path, job["root"], ran
        self._unloaded = {job["image"] + path: spans for path, spans in job["watched"].items()}
        self._waiting: dict[tuple[str, int], list[int]] = {}
        self._traced: set[str] = set()
        self._origins: dict[tuple[str, int], tuple[str, int]] = {}  # of AutoGraph's lines

    def install(self, tf: Any) -> None:
        if self._unloaded:
            sys.addaudithook(self._audit)
        if tf and not tf.__version__.startswith("2.3."):  # which runs only originals
            api = sys.modules["tensorflow.python.autograph.impl.api"]
            wrap(api, "_convert_actual", self._converted)

    def current(self, making: object = None) -> tuple[str, int] | None:
        """The real path and the number of the project's innermost running line.

        The lines of the constructors of the object that it is `making` do not count.
        """
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            path, line = self._origin(frame)
            if (real := self.real_path(path)) and not _constructs(frame, making):
                return real, line
            frame = frame.f_back
        return None

    def frames(self) -> list[FrameType]:
        """The project's running frames, outermost first."""
        running = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
        return [frame for frame in running if self.real_path(frame.f_code.co_filename)][::-1]

    def where(self, making: object = None) -> str:
        found = self.current(making)
        return f"{os.path.relpath(found[0], self._root)}:{found[1]}" if found else ""

    def _origin(self, frame: FrameType) -> tuple[str, int]:
        place = frame.f_code.co_filename, frame.f_lineno
        return self._origins.get(place, place)

    def _converted(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        function = original(*args, **kwargs)
        for generated, source in function.ag_source_map.items():
            if self.real_path(source.loc.filename):
                self._origins[tuple(generated)] = source.loc.filename, source.loc.lineno
                self._traced.add(generated.filename)
        return function

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "exec" and (path := getattr(args[0], "co_filename", "")) in self._unloaded:
            self._traced.add(path)
            for span in self._unloaded.pop(path):
                self._waiting.update({(path, line): span for line in range(span[0], span[1] + 1)})
            threading.settrace(self._called)
            sys.settrace(self._called)

    def _called(self, frame: FrameType, event: str, argument: object) -> Any:
        return self._line if frame.f_code.co_filename in self._traced else None

    def _line(self, frame: FrameType, event: str, argument: object) -> Any:
        path, line = self._origin(frame)
        if event == "line" and (span := self._waiting.get((path, line))):
            self._ran.setdefault(self.real_path(path), []).append(span[0])
            for covered in range(span[0], span[1] + 1):
                self._waiting.pop((path, covered), None)
        if not self._waiting:
            sys.settrace(None)
        return self._line


def _constructs(frame: FrameType, made: object) -> bool:
    is_constructor = made is not None and frame.f_code.co_name == "__init__"
    return is_constructor and frame.f_locals.get("self") is made
