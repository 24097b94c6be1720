"""Runs one script, in a process of its own, with every hook in place."""

from __future__ import annotations

import linecache
import os
import re
import runpy
import sys
import threading
import traceback
from contextlib import contextmanager
from typing import Any, Callable, Iterator, NoReturn

from . import devices, free, probing, pytorch, survey
from .bridge import Bridge
from .keras import alias, data, fit, shortening
from .keras.layers import LayerHooks
from .keras.optimizers import OptimizerHooks
from .keras.weights import Weights
from .patching import Unable
from .probing.rewriting import Importer
from .project import Project
from .protection import image_hooks
from .schema import Ending, Job
from .session import Session, ending


def run(job: Job, bridge: Bridge, replies: int) -> NoReturn:
    session = Session(job, bridge, replies)
    try:
        importer = _install(session)
        session.lines.install(bridge.tf)
        if job["image"]:
            image_hooks.install(job, bridge.tf, session.refused)
    except Unable as reason:
        session.finish(ending("unable", str(reason)))
    except Exception as error:
        traceback.print_exc()
        session.finish(ending("unable", f"cannot observe {bridge.framework}: {error!r}"))
    how = _run_script(session, importer.run if importer else _run_as_main)
    session.finish(how if bridge.keras else pytorch.explained(session, how))


def _install(session: Session) -> Importer | None:
    devices.select(session)
    if session.job["free"] != "timing":
        session.bridge.make_observable()
    if session.job["free"]:
        free.install(session)
        return None
    if session.job["survey"]:
        survey.install(session)
    return _install_for_keras(session) if session.bridge.keras else pytorch.install(session)


def _install_for_keras(session: Session) -> Importer | None:
    importer = probing.install(session) if session.job["probe"] else None
    if importer or session.job["survey"]:
        alias.follow_backend(session)
    weights = Weights(session)
    LayerHooks(session, weights).install()
    OptimizerHooks(session, weights).install()
    fit.install(session)
    data.install(session)
    data.seed(session)
    if session.bridge.tf is None:
        alias.install(session)
    elif session.bridge.keras.layers.Layer.__module__.startswith("tf_keras"):
        alias.watch_for_keras_3(session)
    return importer


def _run_as_main(script: str) -> None:
    runpy.run_path(script, run_name="__main__")


def _run_script(session: Session, run_file: Callable[[str], None]) -> Ending:
    job, project = session.job, session.project
    script = job["image"] + job["script"]
    sys.dont_write_bytecode, os.environ["PYTHONDONTWRITEBYTECODE"] = True, "1"
    os.chdir(job["image"] + job["cwd"])
    sys.path[:] = project.search_path(script)
    sys.argv = [script, *job["args"]]
    try:
        with _errors_of_threads(project):
            run_file(script)
    except Unable as reason:
        return ending("unable", str(reason))
    except BaseException as error:
        if not (isinstance(error, SystemExit) and error.code in (None, 0)):
            linecache.clearcache()  # of guarded source
            crash = _crash(error, job, project)
            _print_traceback(error, project, crash)
            if not shortening.explains(session, error):
                session.flag("unexplained-error")
            return crash
    return ending("finished")


@contextmanager
def _errors_of_threads(project: Project) -> Iterator[None]:
    """Raise what ended one of the script's threads, which Python itself only prints."""
    errors: list[BaseException] = []

    def keep(ended: threading.ExceptHookArgs) -> None:
        error = ended.exc_value
        if error and not isinstance(error, SystemExit) and _own_frames(error, project):
            errors.append(error)
        usual(ended)

    usual, threading.excepthook = threading.excepthook, keep
    yield
    if errors:
        raise errors[0]


def _own_frames(error: BaseException, project: Project) -> list[traceback.FrameSummary]:
    return [f for f in traceback.extract_tb(error.__traceback__) if project.real_path(f.filename)]


def _print_traceback(error: BaseException, project: Project, crash: Ending) -> None:
    frames: Any = [tuple(frame) for frame in _own_frames(error, project)]  # without columns
    summary = f"{crash['error']}: {crash['message']}"
    print("Traceback, in the project's files:\n", *traceback.format_list(frames), summary, sep="")


def _crash(error: BaseException, job: Job, project: Project) -> Ending:
    where = ""
    for frame in _own_frames(error, project)[-1:]:
        where = f"{os.path.relpath(project.real_path(frame.filename), job['root'])}:{frame.lineno}"
    message = re.sub(r"\x1b\[\d+m", "", str(error)).replace(job["image"], "")
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    if lines and "in user code" in lines[0]:  # AutoGraph puts a traceback before the message
        start = [i for i, line in enumerate(lines) if line.startswith(type(error).__name__ + ":")]
        lines = lines[start[0] :] if start else lines[-1:]
        lines[0] = lines[0].replace(type(error).__name__ + ": ", "", 1)
    if lines and "Graph execution error" in lines[0]:  # as does a graph
        start = [i for i, line in enumerate(lines) if line.startswith(("Node:", "File "))]
        lines = lines[start[-1] + 1 :] if start else lines
    how = ending("crashed", " ".join(lines)[:500], type(error).__name__, where)
    how["missing_module"] = _missing_module(error)
    return how


def _missing_module(error: BaseException) -> str:
    """Keras and TensorFlow answer a failed import with an error of their own, or only name it."""
    cause = error if isinstance(error, ModuleNotFoundError) else error.__context__
    asked = re.search(r"(?i)install (?:-U |--upgrade )?([\w-]+)[`'\".)]", str(error))
    if isinstance(cause, ModuleNotFoundError) and (cause is error or "install" in str(error)):
        return cause.name or ""
    if type(error).__name__ == "TBNotInstalledError":
        return "tensorboard"
    return asked[1] if asked and isinstance(error, ImportError) else ""
