"""Checks what the command line asks for, and carries it out."""

import shutil
import sys
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from precision_lint.config.settings import Target
from precision_lint.runtime import cases, programs, traces
from precision_lint.runtime.cases import Case
from precision_lint.runtime.compare import unusable
from precision_lint.runtime.progress import Progress
from precision_lint.runtime.results import Result, VerifyError
from precision_lint.runtime.runner import Options, Run
from precision_lint.runtime.verifier import Verifier


class Request(NamedTuple):
    script: Path
    args: tuple[str, ...]
    before: str | None
    targets: tuple[Target, ...]
    record: Path | None
    against: Path | None
    html: Path | None


def carry_out(request: Request, options: Options) -> list[Result]:
    """The results; none after `--record`."""
    _check(request, options)
    if options.backend != "tensorflow":
        request = request._replace(targets=("keras3",))
    found = _cases(request)
    with Verifier(Progress(shown=not request.script.is_dir())) as verifier:
        if request.record:
            _record(verifier, request, request.record, found, options)
            return []
        if request.against:
            stream = _replay(verifier, request, request.against, found, options)
        else:
            stream = verifier.verify_all(found, options)
        results, total = [], sum(len(case.migrated) for case in found)
        for result in stream:
            results.append(result)
            if request.script.is_dir():
                print(f"[{len(results)}/{total}] {result.case} ({result.target})", file=sys.stderr)
        return results


def _check(request: Request, options: Options) -> None:
    script = request.script
    check_paths(script, [request.html, request.record])
    conflicts = {
        "--record and --against exclude each other": request.record and request.against,
        "--against takes the place of --before": request.before and request.against,
        "--before needs a script, not a folder": request.before and script.is_dir(),
        "--record compares nothing, so there is no --html": request.record and request.html,
        "--record runs the original on the CPU; give --device with --against": (
            request.record and options.device not in ("cpu", "any")
        ),
        f"--backend {options.backend} needs --target keras3": options.backend != "tensorflow"
        and "keras2" in request.targets,
        "--backend torch has no TPU": options.backend == "torch" and options.device == "tpu",
        "--tpu needs --device tpu": options.tpu and options.device != "tpu",
        "--device tpu needs --tpu NAME (`local` on a TPU VM), or --backend jax": (
            options.device == "tpu" and options.backend != "jax" and not options.tpu
        ),
    }
    for message, holds in conflicts.items():
        if holds:
            raise VerifyError(message)


def check_paths(script: Path, outputs: list[Path | None]) -> None:
    if not script.exists():
        raise VerifyError(f"{script}: no such file or folder")
    if not script.is_dir() and (script.suffix == ".ipynb" or not script.is_file()):
        raise VerifyError(f"{script}: not a Python script")
    for output in outputs:
        if output and not output.absolute().parent.is_dir():
            raise VerifyError(f"{output}: its folder does not exist")
        if output and output.exists() and output.samefile(script):
            raise VerifyError(f"{output}: this would overwrite what is to be verified")


def _cases(request: Request) -> list[Case]:
    if request.script.is_dir():
        found = cases.discover(request.script, request.targets, request.args)
        if not found:
            raise VerifyError(f"{request.script}: found no script to verify")
        return found
    program = programs.in_project(request.script, request.args)
    targets = cases.goals(program, request.targets)
    name = str(request.script)
    if request.before:
        original = programs.earlier(program, request.before)
        return [Case(name, original, dict.fromkeys(targets, program), not request.targets)]
    return [Case(name, program, dict.fromkeys(targets, None), not request.targets)]


def _trace_path(request: Request, place: Path, case: Case) -> Path:
    """For a folder of cases, TRACE is a folder too."""
    if request.script.is_dir():
        return place / f"{urllib.parse.quote_plus(case.name)}.trace"
    return place


def _record(
    verifier: Verifier, request: Request, place: Path, found: list[Case], options: Options
) -> None:
    if request.script.is_dir():
        place.mkdir(exist_ok=True)
    failures, options = [], options._replace(device="cpu")
    for case in found:
        run = verifier.record(case.original, options)
        if reason := unusable(run.trace):
            failures.append(f"{case.name}: {reason}")
            continue
        verifier.control(case.original, run, options)
        path = shutil.copyfile(run.path, _trace_path(request, place, case))
        steps, framework = len(run.trace["steps"]), run.trace["runtime"]["framework"]
        print(f"Recorded {steps} steps of {case.name} on {framework} in {path}", file=sys.stderr)
    if failures:
        raise VerifyError("\n".join(failures))


def _replay(
    verifier: Verifier, request: Request, place: Path, found: list[Case], options: Options
) -> Iterator[Result]:
    paths = [_trace_path(request, place, case) for case in found]
    originals = [Run(traces.load(path), path) for path in paths]
    for case, original in zip(found, originals, strict=True):
        if not traces.records(original.trace, case.original):  # so it has been migrated since
            migrated = {t: program or case.original for t, program in case.migrated.items()}
            case = case._replace(migrated=migrated)
        for target in case.migrated:
            result = verifier.replay(case, target, original, options)
            if original.trace["args"] != list(case.original.args):
                message = f"the trace was recorded with the arguments {original.trace['args']}"
                result.note("warning", "other-arguments", message)
            yield result
