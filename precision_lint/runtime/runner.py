"""Runs one program under the recorder."""

import contextlib
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from precision_lint.runtime import traces
from precision_lint.runtime.programs import Program
from precision_lint.runtime.progress import Progress
from precision_lint.runtime.protecting import Protector
from precision_lint.runtime.recorder.measurements import FreeRun
from precision_lint.runtime.recorder.processes import SIGNALLED
from precision_lint.runtime.recorder.schema import Probing, Task, Trace
from precision_lint.runtime.results import VerifyError
from precision_lint.runtime.statements import Statement
from precision_lint.runtime.worker import Worker


class Options(NamedTuple):
    steps: int = 5
    seed: int = 0
    timeout: float = 600
    device: str = "cpu"
    tpu: str | None = None
    backend: str = "tensorflow"
    python: Path | None = None
    legacy_pythons: tuple[Path, ...] = ()
    packages: tuple[str, ...] = ()  # added to the environments that the verifier builds
    fix_flags: tuple[str, ...] = ()
    list_findings: bool = False  # also lint code that a person has migrated
    flavour: str = ""  # of the worker, where both sides are to run on one Keras
    every_layer: bool = False  # compare layers without weights, where the script has no model
    offers_cuda: bool = True  # on a CPU, tell a PyTorch script that asks that there is a GPU
    writable: tuple[Path, ...] = ()  # where the script may really write
    unprotected: bool = False
    survey: bool = False  # also note what `enable` needs
    first_scale: float = 0  # where a dynamic loss scale starts, in place of its default
    free: FreeRun = ""
    variation: int = 0  # what a free run adds to each seed


class Run(NamedTuple):
    trace: Trace
    path: Path
    log: str = ""
    worker: Worker | None = None  # what made it, unless it comes from a file


class Runner:
    """Owns the recorder processes and the scratch folder."""

    def __init__(self, progress: Progress | None = None) -> None:
        self.progress = progress or Progress(shown=False)
        self._scratch = tempfile.TemporaryDirectory(prefix="precision-lint-")
        self._protector = Protector(self.progress)
        self._workers: dict[tuple[Path, str, str], Worker] = {}
        self._lock = threading.Lock()
        self._tpu = threading.Lock()  # which one process at a time can hold
        self.stopped = threading.Event()

    def worker(self, python: Path, flavour: str, device: str = "cpu") -> Worker:
        with self._lock:
            if self.stopped.is_set():
                raise VerifyError("interrupted")
            if (python, flavour, device) not in self._workers:
                self._workers[python, flavour, device] = Worker(python, flavour, device)
            return self._workers[python, flavour, device]

    def run(
        self,
        worker: Worker,
        program: Program,
        options: Options,
        reference: Path | None = None,
        inject_at: Mapping[str, int] | None = None,
        jitter: float = 0.0,
        watched: Sequence[Statement] = (),
        probe: Probing = "",
        role: str = "",
    ) -> Run:
        turn = self._tpu if options.device == "tpu" else contextlib.nullcontext()
        with turn:
            framework = worker.runtime()["framework"]
        self.progress.stage(f"Running {role or program.script.name} on {framework}")
        spans: dict[str, list[list[int]]] = {}
        for statement in watched:
            spans.setdefault(str(statement.path), []).append([statement.first, statement.last])
        folder = Path(tempfile.mkdtemp(dir=self._scratch.name)).resolve()
        output, log = folder / "trace", folder / "log"
        task: Task = {
            "root": str(program.root),
            "script": str(program.script),
            "cwd": str(program.cwd),
            "args": list(program.args),
            "steps": options.steps,
            "inject_at": dict(inject_at or {}),
            "seed": options.seed + options.variation,
            "jitter": jitter,
            "watched": spans,
            "probe": probe,
            "survey": options.survey,
            "first_scale": options.first_scale,
            "free": options.free,
            "variation": options.variation,
            "every_layer": options.every_layer,
            "device": options.device,
            "offers_cuda": options.offers_cuda,
            "tpu": options.tpu,
            "timeout": options.timeout,
            "reference": str(reference.resolve()) if reference else None,
            "folder": str(folder),
            "output": str(output),
            "log": str(log),
            "writable": [str(path) for path in options.writable],
        }
        try:
            with turn:
                status, tail = self._protector.run(worker, task, program, options.unprotected)
        except OSError as error:
            raise VerifyError(f"{error.filename}: {error.strerror}") from None
        if status is None:
            raise VerifyError(
                f"{program.script.name} did not finish within {options.timeout:g} seconds; "
                "raise --timeout"
            )
        try:
            return Run(traces.load(output), output, tail, worker)
        except VerifyError:
            killed = f"was killed by signal {status - SIGNALLED}"
            how = killed if status > SIGNALLED else f"exited with {status}"
            raise VerifyError(f"{program.script.name} {how} and left no trace\n{tail}") from None

    def stop(self) -> None:
        with self._lock:
            self.stopped.set()
        for worker in self._workers.values():
            worker.stop()

    def close(self) -> None:
        self.stop()
        for worker in self._workers.values():
            worker.close()
        self._scratch.cleanup()
