"""Runs a program under the probe and in float32, and gives what it shows as findings."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from precision_lint.config import baseline
from precision_lint.config.settings import Settings
from precision_lint.runtime import packages
from precision_lint.runtime.compare import endings
from precision_lint.runtime.compare.grounds import ran_half
from precision_lint.runtime.diagnosis import faults, rounding, scaler_misuse, shadow, speed
from precision_lint.runtime.diagnosis.faults import Fault
from precision_lint.runtime.diagnosis.placing import Placed, Sources
from precision_lint.runtime.environments import BACKENDS
from precision_lint.runtime.programs import Program
from precision_lint.runtime.recorder.schema import Probing, Trace
from precision_lint.runtime.recorder.symptoms import Probe
from precision_lint.runtime.results import VerifyError
from precision_lint.runtime.runner import Options, Run, Runner
from precision_lint.runtime.statements import Statement
from precision_lint.runtime.worker import Worker


class OtherBackend(VerifyError):
    """The script chooses the back end that is named here."""


class Examination(NamedTuple):
    program: Program
    sources: Sources
    trace: Trace
    probe: Probe
    findings: list[Placed]
    notes: list[str]
    error: str
    """Why the script did not run to its end, unless a finding says so."""
    log: str
    shadow: Probe | None
    warning: str
    """The error that the script raised, if it follows from its training being cut short."""


class Examiner(NamedTuple):
    runner: Runner
    worker: Worker
    options: Options
    settings: Settings
    baseline: Path | None

    def examine(self, program: Program, role: str = "", probe: Probing = "run") -> Examination:
        run = self.runner.run(self.worker, program, self.options, probe=probe, role=role)
        check_observable(program, run.trace)
        return self._judged(program, run, with_shadow=probe == "run")

    def _judged(self, program: Program, run: Run, *, with_shadow: bool) -> Examination:
        trace, probe = run.trace, run.trace["probe"]
        assert probe is not None
        found = [*scaler_misuse.found(probe), *faults.found(trace, probe, program.root)]
        found += rounding.buffers(probe)
        notes, error, warning = [*_limits(trace), *speed.hints(trace, probe)], "", ""
        if _has_unreported_error(trace, probe):
            if ran_half(trace) and self._float32_gets_further(program, trace):
                found.append(faults.raised_in_half_precision(trace, probe, program.root))
            elif endings.provoked(trace):
                warning = endings.cut_short_warning(trace)
            else:
                error = script_error(trace)
        twin = None
        if with_shadow and not found and not error and ran_half(trace):
            twin = self._shadow(program, run, notes)
        run.path.unlink()
        if twin and twin["probe"]:
            found += shadow.jumps(trace, probe, twin["probe"])
            found += shadow.flushed(trace, probe, twin, program.root)
        found += [*rounding.updates(trace, probe, program.root, notes), *rounding.stalled(probe)]
        found += speed.float32_layers(probe)
        sources = Sources(program, self.settings, trace)
        findings = sources.placed([_with_policy(fault, probe) for fault in found])
        if self.baseline:
            all_found = [finding.diagnostic for finding in findings]
            new = baseline.new_findings(self.baseline, all_found, sources.documents)
            findings = [f._replace(wanted=f.wanted and f.diagnostic in new) for f in findings]
        in_float32 = twin and twin["probe"]
        return Examination(
            program, sources, trace, probe, findings, notes, error, run.log, in_float32, warning
        )

    def _float32_gets_further(self, program: Program, half: Trace) -> bool:
        """Whether a run in float32 reaches the line at which this one failed, and gets past it."""
        ending = half["ending"]
        place = faults.line(ending["where"], program.root)
        if place is None or packages.missing(ending):
            return False
        row, role = place["span"][0], "it in float32, to see if that raises too,"
        watched = [Statement(Path(place["path"]), row, row, defines=False, code="")]
        twin = self.runner.run(
            self.worker, program, self.options, watched=watched, probe="float32", role=role
        )
        twin.path.unlink()
        other = twin.trace["ending"]
        reached = bool(twin.trace["ran"]) and other["how"] != "unable"
        return reached and other["where"] != ending["where"]

    def _shadow(self, program: Program, run: Run, notes: list[str]) -> Trace | None:
        role = "the first step in float32"
        twin = self.runner.run(
            self.worker, program, self.options, run.path, probe="shadow", role=role
        )
        twin.path.unlink()
        ending = twin.trace["ending"]
        if ending["how"] in ("crashed", "unable") and not endings.provoked(twin.trace):
            notes.append(f"not compared with float32, where it fails: {endings.crash(ending)}")
            return None
        return twin.trace


def _with_policy(fault: Fault, probe: Probe) -> Fault:
    return fault._replace(related=(*fault.related, (probe["policy"], "the policy is set here")))


def check_observable(program: Program, trace: Trace) -> None:
    flags = trace["flags"]
    if chosen := next((name for name in BACKENDS if f"backend:{name}" in flags), None):
        raise OtherBackend(chosen)
    if trace["ending"]["how"] == "unable":
        reason = trace["ending"]["message"]
    elif "graph-mode" in flags:
        reason = "it runs in TensorFlow 1's graph mode, which cannot be observed"
    elif "bare-keras" in flags and not trace["layers"]:
        reason = "it imports `keras`, which in that environment is Keras 3; add --target keras3"
    else:
        return
    raise VerifyError(f"{program.script}: {reason}")


def _has_unreported_error(trace: Trace, probe: Probe) -> bool:
    reported = faults.stuck_on_a_dtype(trace, probe) or faults.stopped_by_scaler(probe)
    return trace["ending"]["how"] == "crashed" and not reported


def script_error(trace: Trace) -> str:
    ending = trace["ending"]
    missing = packages.missing(ending) and "; install it, or name another interpreter with --python"
    return f"the script fails with {endings.crash(ending)}{missing}"


def _limits(trace: Trace) -> Iterator[str]:
    ending = trace["ending"]
    yield from (note for flag, note in endings.PYTORCH_NOTES.items() if flag in trace["flags"])
    yield from trace["cuts"]
    if ending["how"] == "stopped":
        yield f"the script was stopped {ending['message']}; raise --steps to see more"
