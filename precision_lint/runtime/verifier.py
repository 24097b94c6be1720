"""Records an original, replays its migrations, and has them compared."""

from __future__ import annotations

import collections
import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from precision_lint.config.version_evidence import proof_by, signals_in
from precision_lint.report.base import counted
from precision_lint.runtime import (
    environments,
    migration,
    packages,
    recognising,
    statements,
    traces,
)
from precision_lint.runtime.cases import Case, Goal
from precision_lint.runtime.compare import compare, endings, grounds, tolerance, unusable
from precision_lint.runtime.environments import Recipe
from precision_lint.runtime.programs import Program
from precision_lint.runtime.progress import Progress
from precision_lint.runtime.recognising import running_of
from precision_lint.runtime.recorder.schema import Trace
from precision_lint.runtime.results import Result, VerifyError
from precision_lint.runtime.runner import Options, Run, Runner
from precision_lint.runtime.worker import Worker

# What a script raises on a TensorFlow that it was not written for.
_WRONG_VERSION = ("AttributeError", "ImportError", "ModuleNotFoundError", "TypeError", "ValueError")


class Verifier:
    """Keeps its interpreters and recorded originals until it is closed, so more cases are cheap."""

    def __init__(self, progress: Progress | None = None) -> None:
        self.runner = Runner(progress)
        self._control_lock = threading.Lock()
        self._recorded: dict[tuple[Program, Options], Run] = {}

    def __enter__(self) -> Verifier:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.runner.close()

    def verify_all(self, cases: Sequence[Case], options: Options) -> Iterator[Result]:
        """Verify in order. Several cases are under way at once, each in another interpreter."""
        with ThreadPoolExecutor(min(3, os.cpu_count() or 1)) as pool:
            try:
                for results in pool.map(lambda case: self.verify(case, options), cases):
                    yield from results
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                self.runner.stop()
                raise

    def verify(self, case: Case, options: Options) -> list[Result]:
        """One result for each of the case's targets."""
        options = _on_device(options, not environments.OWN.keys().isdisjoint(case.migrated))
        try:
            # They import while the original runs, unless that could take hold of a TPU.
            for target in case.migrated if options.device != "tpu" else ():
                self._worker(*_modern(target, options), options)
            original = self.record(case.original, options)
        except VerifyError as error:
            return [Result(case.name, target, str(error)) for target in case.migrated]
        if case.has_default_target and original.trace["runtime"]["keras"].startswith("3."):
            # Code that already needs Keras 3 is not meant to go back to Keras 2.
            case = case._replace(migrated=dict.fromkeys(["keras3"], *case.migrated.values()))
        return [self.replay(case, target, original, options) for target in case.migrated]

    def record(self, program: Program, options: Options) -> Run:
        """The original's run in the first environment that suits it.

        Keras runs on the CPU. PyTorch runs where the migrated code will, in the same interpreter
        unless it is given its own.
        """
        if own := recognising.running(program).target:
            places = options.legacy_pythons or tuple(filter(None, [options.python]))
            options = _on_device(options, True)._replace(legacy_pythons=places, flavour=own)
        else:
            options = options._replace(device="cpu")
        options = options._replace(backend="", python=None, fix_flags=())
        if (program, options) not in self._recorded:
            self._recorded[program, options] = self._record(program, options)
        return self._recorded[program, options]

    def _record(self, program: Program, options: Options) -> Run:
        """Try each interpreter, while the script fails as code for another version would."""
        failures: list[Run] = []
        own = environments.OWN.get(options.flavour)
        built = (own,) if own else _recipes(program)
        for place in options.legacy_pythons or built:
            try:
                run = self._record_in(place, program, options)
            except environments.BuildError:
                if failures:  # the script's own error says more
                    continue
                raise
            ending = run.trace["ending"]
            wrong = ending["error"] in _WRONG_VERSION and not packages.missing(ending)
            if not (unusable(run.trace) and wrong):
                return run
            failures.append(run)
        return failures[0]

    def _record_in(self, place: Path | Recipe, program: Program, options: Options) -> Run:
        def run(worker: Worker, inject_at: dict[str, int] | None = None) -> Run:
            return self.runner.run(worker, program, options, None, inject_at, role="the original")

        flavour = options.flavour or ("own" if place is environments.CURRENT else "legacy")
        done = self._supplied(place, flavour, program, options, run)
        assert done.worker is not None
        if endings.needs_real_cuda(done.trace):
            return self._record_in(place, program, options._replace(offers_cuda=False))
        if "bare-keras" in done.trace["flags"] and unusable(done.trace):  # so it is Keras 3 code
            done = run(self.runner.worker(done.worker.python, "keras3"))
        if done.worker and not unusable(done.trace) and (steps := _missed_injections(done.trace)):
            return run(done.worker, steps)
        return done

    def _supplied(
        self,
        place: Path | Recipe,
        flavour: str,
        program: Program,
        options: Options,
        run: Callable[[Worker], Run],
    ) -> Run:
        """If a built environment lacks what the project requires, run again in one that has it."""
        done = run(self._worker(place, flavour, options))
        module = packages.missing(done.trace["ending"])
        for needed in packages.declared(program, module) if module and _is_built(place) else ():
            with contextlib.suppress(environments.BuildError):
                more = options._replace(packages=(*options.packages, *needed))
                return run(self._worker(place, flavour, more))
        return done

    def _worker(self, place: Path | Recipe, flavour: str, options: Options) -> Worker:
        if isinstance(place, Recipe):
            place = environments.interpreter(place, options.packages)
        return self.runner.worker(place, flavour, options.device)

    def replay(self, case: Case, target: Goal, original: Run, options: Options) -> Result:
        """Run the case's migration for one target against a recorded original."""
        options = _on_device(options, target in environments.OWN)
        device = "cpu" if options.device == "any" else options.device
        result = Result(case.name, target, original=original.trace["runtime"], device=device)
        if running_of(original.trace).target != (target if target in environments.OWN else None):
            result.reason = "one side is written for Keras, and the other for PyTorch itself"
            return result
        if reason := unusable(original.trace):
            result.reason, result.log = reason, original.log
            return result
        options = options._replace(steps=original.trace["step_limit"], seed=original.trace["seed"])
        options = options._replace(offers_cuda="withheld-cuda" not in original.trace["flags"])
        try:
            program = case.migrated[target] or self._migrate(case.original, target, options, result)
            changed = statements.changed(case.original, program)
            run = self._supplied(
                *_modern(target, options),
                program,
                options,
                lambda worker: self.runner.run(
                    worker, program, options, original.path, watched=changed, role="the new code"
                ),
            )
        except VerifyError as error:
            result.reason = str(error)
            return result
        run.path.unlink()
        result.migrated = run.trace["runtime"]
        if "survey" in run.trace:
            result.checkpoints = run.trace["survey"]["checkpoints"]
        if options.device == "any":
            result.device = " and ".join(sorted(run.trace["devices"])) or device
        control = partial(self.control, case.original, original, options)
        result = compare(original.trace, run.trace, result, control)
        grounds.state(result, original.trace, run.trace, program, changed)
        if case.migrated[target] and options.list_findings:
            self._list_findings(program, run.trace, target, options, result)
        if run.trace["ending"]["how"] == "crashed" and result.verdict != "equivalent":
            result.log = run.log
        return result

    def _migrate(self, old: Program, target: Goal, options: Options, result: Result) -> Program:
        self.runner.progress.stage(f"Migrating a copy for {target}")
        program, result.findings = migration.migrate(old, target, options, self.runner.stopped)
        message = f"`--fix` changed {counted(len(program.changes), 'file')} in a temporary copy"
        result.note("note", "migrated", message)
        return program

    def _list_findings(
        self, program: Program, trace: Trace, target: Goal, options: Options, result: Result
    ) -> None:
        used = [program.script, *(program.root / name for name in trace["sources"])]
        try:
            stopped = self.runner.stopped
            result.findings = migration.remaining(program, used, target, options.timeout, stopped)
        except VerifyError as error:
            message = f"what is left to migrate is not known: {str(error).splitlines()[-1]}"
            result.note("warning", "not-linted", message)

    def control(
        self, program: Program, original: Run, options: Options, jitter: float | None = None
    ) -> Trace | None:
        """The original against itself, with weights off by one rounding.

        Its trace keeps the control for the rounding of its own dtype.
        """
        own = tolerance.epsilon(original.trace)
        jitter, device = jitter or own, original.worker.device if original.worker else "cpu"
        offers_cuda = "withheld-cuda" not in original.trace["flags"]
        options = options._replace(device=device, offers_cuda=offers_cuda, survey=False)
        with self._control_lock:
            control = traces.load_control(original.path) if jitter == own else None
            if control is None and original.worker is not None:
                role = "the original again, to see what rounding alone does,"
                try:
                    control = self.runner.run(
                        original.worker, program, options, original.path, jitter=jitter, role=role
                    ).trace
                except VerifyError:
                    return None
                if jitter == own:
                    traces.add_control(original.path, control)
            return control


def _recipes(program: Program) -> tuple[Recipe, ...]:
    """The environments to try for an original. One that uses Keras 3's own API goes there first."""
    old = environments.legacy_recipes(program.root)
    proof = proof_by(signals_in(program.script, program.read(program.script)))
    new = proof is not None and proof.target == "keras3"
    return (environments.CURRENT, *old) if new else (*old, environments.CURRENT)


def _modern(target: Goal, options: Options) -> tuple[Path | Recipe, str]:
    """Where the migrated code runs, and as which flavour."""
    if target in environments.OWN:
        return options.python or environments.OWN[target], target
    recipe = environments.for_device(environments.BACKENDS[options.backend], options.device)
    flavour = target if options.backend == "tensorflow" else options.backend
    return options.python or recipe, options.flavour or flavour


def _on_device(options: Options, pytorch: bool) -> Options:
    """Unless a device is named, a script may use a GPU if its original ran there too."""
    if pytorch and options.device == "tpu":
        raise VerifyError("a PyTorch script cannot be verified on a TPU")
    if options.device != "any":
        return options
    return options._replace(
        device=environments.own_device() if pytorch or options.flavour else "cpu"
    )


def _is_built(place: Path | Recipe) -> bool:
    return isinstance(place, Recipe) and not os.environ.get(place.variable)


def _missed_injections(trace: Trace) -> dict[str, int]:
    """For each optimizer that stopped before its non-finite gradient was due, an earlier step."""
    counts = collections.Counter(step["optimizer"] for step in trace["steps"])
    injected = {step["optimizer"] for step in trace["steps"] if step["injected"]}
    return {
        str(index): max(2, count - trace["optimizers"][index]["dynamic"])
        for index, count in counts.items()
        if index not in injected and count >= 2
    }
