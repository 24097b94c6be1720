"""Records an original, replays its migrations, and has them compared."""

from __future__ import annotations

import collections
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from precision_lint.config.settings import Target
from precision_lint.runtime import environments, migration, traces
from precision_lint.runtime.cases import Case
from precision_lint.runtime.compare import compare, tolerance, unusable
from precision_lint.runtime.programs import Program
from precision_lint.runtime.recorder.schema import Trace
from precision_lint.runtime.results import Result, VerifyError
from precision_lint.runtime.runner import Options, Run, Runner
from precision_lint.runtime.worker import Worker

# What a script raises on a TensorFlow that it was not written for.
_WRONG_VERSION = ("AttributeError", "ImportError", "ModuleNotFoundError", "TypeError", "ValueError")


class Verifier:
    """Keeps its interpreters and recorded originals until it is closed, so more cases are cheap."""

    def __init__(self) -> None:
        self._runner = Runner()
        self._control_lock = threading.Lock()
        self._recorded: dict[tuple[Program, Options], Run] = {}

    def __enter__(self) -> Verifier:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._runner.close()

    def verify_all(self, cases: Sequence[Case], options: Options) -> Iterator[Result]:
        """Verify in order. Several cases are under way at once, each in another interpreter."""
        with ThreadPoolExecutor(min(3, os.cpu_count() or 1)) as pool:
            try:
                for results in pool.map(lambda case: self.verify(case, options), cases):
                    yield from results
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                self._runner.stop()
                raise

    def verify(self, case: Case, options: Options) -> list[Result]:
        """One result for each of the case's targets."""
        try:
            for target in case.migrated:  # so that they import while the original runs
                self._modern(target, options)
            original = self.record(case.original, options)
        except VerifyError as error:
            return [Result(case.name, target, str(error)) for target in case.migrated]
        return [self.replay(case, target, original, options) for target in case.migrated]

    def record(self, program: Program, options: Options) -> Run:
        """The original's run on the first old TensorFlow that suits it. It always runs on CPU."""
        options = options._replace(device="cpu", backend="", python=None, fix_flags=())
        if (program, options) not in self._recorded:
            self._recorded[program, options] = self._record(program, options)
        return self._recorded[program, options]

    def _record(self, program: Program, options: Options) -> Run:
        failures: list[Run] = []
        for python in self._legacy_pythons(program, options, failures):
            worker = self._runner.worker(python, "legacy")
            run = self._runner.run(worker, program, options)
            ending = run.trace["ending"]
            missing = ending["missing_module"].partition(".")[0] not in ("", "tensorflow", "keras")
            if unusable(run.trace) and ending["error"] in _WRONG_VERSION and not missing:
                failures.append(run)
            elif not unusable(run.trace) and (inject_at := _missed_injections(run.trace)):
                return self._runner.run(worker, program, options, inject_at=inject_at)
            else:
                return run
        return failures[0]

    def _legacy_pythons(
        self, program: Program, options: Options, failures: list[Run]
    ) -> Iterator[Path]:
        yield from options.legacy_pythons
        for recipe in () if options.legacy_pythons else environments.legacy_recipes(program.root):
            try:
                yield environments.interpreter(recipe, options.packages)
            except VerifyError:
                if not failures:  # else the script's own error says more
                    raise

    def replay(self, case: Case, target: Target, original: Run, options: Options) -> Result:
        """Run the case's migration for one target against a recorded original."""
        result = Result(
            case.name, target, original=original.trace["runtime"], device=options.device
        )
        if reason := unusable(original.trace):
            result.reason, result.log = reason, original.log
            return result
        options = options._replace(steps=original.trace["step_limit"], seed=original.trace["seed"])
        try:
            program = case.migrated[target]
            if program is None:
                program, result.findings = migration.migrate(
                    case.original, target, options, self._runner.stopped
                )
                count = len(program.changes)
                message = f"`--fix` changed {count} file{'s' * (count != 1)} in a temporary copy"
                result.note("note", "migrated", message)
            run = self._runner.run(self._modern(target, options), program, options, original.path)
        except VerifyError as error:
            result.reason = str(error)
            return result
        run.path.unlink()
        result.migrated = run.trace["runtime"]
        result = compare(
            original.trace,
            run.trace,
            result,
            lambda: self.control(case.original, original, options),
        )
        if run.trace["ending"]["how"] == "crashed" and result.verdict != "equivalent":
            result.log = run.log
        return result

    def control(self, program: Program, original: Run, options: Options) -> Trace | None:
        """The original against itself, with weights off by one rounding. Its trace keeps this."""
        with self._control_lock:
            control = traces.load_control(original.path)
            if control is None and original.worker is not None:
                jitter, options = tolerance.epsilon(original.trace), options._replace(device="cpu")
                try:
                    run = self._runner.run(
                        original.worker, program, options, original.path, jitter=jitter
                    )
                except VerifyError:
                    return None
                control = run.trace
                traces.add_control(original.path, control)
            return control

    def _modern(self, target: Target, options: Options) -> Worker:
        jax = options.backend == "jax"
        recipe = environments.JAX if jax else environments.CURRENT
        python = options.python or environments.interpreter(
            environments.for_device(recipe, options.device), options.packages
        )
        return self._runner.worker(python, "jax" if jax else target, options.device)


def _missed_injections(trace: Trace) -> dict[str, int]:
    """For each optimizer that stopped before its non-finite gradient was due, an earlier step."""
    counts = collections.Counter(step["optimizer"] for step in trace["steps"])
    injected = {step["optimizer"] for step in trace["steps"] if step["injected"]}
    return {
        str(index): max(2, count - trace["optimizers"][index]["dynamic"])
        for index, count in counts.items()
        if index not in injected and count >= 2
    }
