"""Carries out `enable`: edits, runs and repairs in turn, and then compares with float32."""

from pathlib import Path
from typing import NamedTuple

from precision_lint.config.table import Flags
from precision_lint.engine.outcome import Outcome
from precision_lint.findings import NoFix
from precision_lint.runtime import statements
from precision_lint.runtime.cases import Case
from precision_lint.runtime.compare import grounds, unusable
from precision_lint.runtime.diagnosis import preparing
from precision_lint.runtime.diagnosis.examination import (
    Examination,
    Examiner,
    check_observable,
    script_error,
)
from precision_lint.runtime.diagnosis.preparing import Subject
from precision_lint.runtime.diagnosis.repairer import Repairer
from precision_lint.runtime.enabling import convergence, proof, timing
from precision_lint.runtime.enabling.account import Account
from precision_lint.runtime.enabling.patch import Patch
from precision_lint.runtime.enabling.reuse import Store
from precision_lint.runtime.enabling.static import Linter
from precision_lint.runtime.programs import Program
from precision_lint.runtime.progress import Progress
from precision_lint.runtime.recognising import running_of
from precision_lint.runtime.results import Result, VerifyError
from precision_lint.runtime.runner import Options, Run
from precision_lint.runtime.verifier import Verifier

ROUNDS = 3
COMPARED_STEPS = 5


class Wishes(NamedTuple):
    """Without a word on `timing`, steps are timed only on an accelerator."""

    policy: str
    free_steps: int = 0
    timing: bool | None = None


def carry_out(
    script: Path,
    args: tuple[str, ...],
    flags: Flags,
    wishes: Wishes,
    options: Options,
    fix: bool,
    html: Path | None,
) -> Account:
    """Without an interpreter in the options, nothing is run."""
    subject = preparing.subject(script, args, flags, html)._replace(baseline=None)
    if options.python is None:
        return unproved(subject, wishes.policy)
    store = Store(subject, (wishes.policy, options._replace(timeout=0)), html)
    account = store.earlier() if fix else None
    if account and account.answers(wishes.free_steps, wishes.timing):
        Progress().stage("No input has changed since the last `enable`, so its proof stands")
    else:
        with Verifier(Progress()) as verifier:
            account = proved(verifier, subject, wishes, options)
        store.keep(account)
    if fix and not account.obstacles():
        preparing.write(account.changes, subject.settings.root)
        account.written = True
    return account


def unproved(subject: Subject, policy: str) -> Account:
    program, account = subject.program, Account(policy)
    before, linter = preparing.snapshot(program), Linter(subject.settings, program)
    if found := linter.half_policy():
        account.already = found[0], str(found[1])
    elif patch := _first_patch(account, linter):
        patch, outcome = linter.fixed(patch)
        account.left, account.documents = outcome.diagnostics, outcome.documents
        _describe(account, patch, linter, before)
    return account


def proved(verifier: Verifier, subject: Subject, wishes: Wishes, options: Options) -> Account:
    program, account = subject.program, Account(wishes.policy)
    before = preparing.snapshot(program)
    examiner, original = _record(verifier, subject, options)
    trace = original.trace
    account.inputs = trace["survey"]["inputs"]
    if grounds.ran_half(trace):
        found = [name for name in grounds.policies(trace) if "16" in name] or ["float16"]
        account.already = found[0], statements.set_up(program)
        return account
    linter = Linter(examiner.settings, program, trace)
    if (patch := _first_patch(account, linter)) is None:
        return account
    patch, outcome, last = _repaired(linter, examiner, patch)
    shown = [finding for finding in last.findings if finding.wanted]
    account.left = [f.diagnostic for f in shown]
    account.left += [found for found in outcome.diagnostics if all(found != f.twin for f in shown)]
    account.documents = outcome.documents | last.sources.documents
    _describe(account, patch, linter, before)
    account.proof = proof.of(last)
    if not account.obstacles():
        account.proof.compared(trace, _compared(verifier, examiner, program, original, last))
    if wishes.free_steps and not account.faults():
        account.convergence = convergence.measure(
            examiner, program, last.program, wishes.free_steps
        )
    is_timed = bool(set(trace["devices"]) - {"cpu"}) if wishes.timing is None else wishes.timing
    if is_timed and trace["steps"] and not account.faults():
        account.speed = timing.measure(examiner, program, last.program)
    return account


def _record(verifier: Verifier, subject: Subject, options: Options) -> tuple[Examiner, Run]:
    program = subject.program
    examiner, run = preparing.first_run(
        verifier.runner, subject, options, lambda examiner: _original(examiner, program)
    )
    if not run.trace["calls"] and run.trace["layers"] and run.trace["ending"]["how"] == "finished":
        examiner = examiner._replace(options=examiner.options._replace(every_layer=True))
        run = _original(examiner, program)
    if reason := unusable(run.trace):
        reason = script_error(run.trace) if run.trace["ending"]["how"] == "crashed" else reason
        raise VerifyError(f"{program.script}: {reason}\n{run.log}".strip())
    return examiner, run


def _original(examiner: Examiner, program: Program) -> Run:
    options = examiner.options._replace(steps=COMPARED_STEPS, survey=True)
    run = examiner.runner.run(examiner.worker, program, options, role="the original")
    check_observable(program, run.trace)
    return run


def _first_patch(account: Account, linter: Linter) -> Patch | None:
    """None if the script has a setting for this, or there is no place for an edit."""
    if switch := linter.switch(account.policy):
        account.switch = f"{switch.site} {switch.words}"
        return None
    try:
        patch, enabling = linter.with_policy(account.policy)
    except NoFix as refusal:
        account.undone.append(refusal.reason)
        return None
    account.remarks, account.undone = enabling.notes, enabling.obstacles
    return patch


def _describe(account: Account, patch: Patch, linter: Linter, before: dict[Path, bytes]) -> None:
    account.changes = preparing.changes(patch.program, before)
    account.edits = patch.edits(account.changes)
    account.other_users = linter.other_users(patch.program.contents)


def _repaired(
    linter: Linter, examiner: Examiner, patch: Patch
) -> tuple[Patch, Outcome, Examination]:
    """The outputs come first, since most casts that the rest would need then fall away.

    One step shows most of them. If evaluation or sampling has more, the fixes are made afresh.
    """
    if linter.keeps_outputs_in_float32:
        first = examiner.examine(patch.program, "one step under the policy", probe="first-step")
        patch = linter.with_outputs(patch, first)
    for _ in range(ROUNDS):
        examiner.runner.progress.stage("Applying the linter's fixes")
        fixed, outcome = linter.fixed(patch)
        last = examiner.examine(fixed.program, "the patched script")
        if linter.with_outputs(fixed, last) == fixed:
            break
        bare = last if fixed == patch else examiner.examine(patch.program, "it without the fixes")
        if (grown := linter.with_outputs(patch, bare)) == patch:
            break
        patch = grown
    repairer = Repairer(examiner)
    last = repairer.repair(last)
    patch = Patch(last.program, (*fixed.reasons, *repairer.kept))
    # A repair may have done away with findings that had no fix.
    return patch, linter.findings(patch) if repairer.kept else outcome, last


def _compared(
    verifier: Verifier, examiner: Examiner, old: Program, original: Run, new: Examination
) -> Result:
    """A new loss scale starts where it has been seen to settle, so that updates are compared."""
    options = examiner.options._replace(flavour=examiner.worker.flavour, survey=True)
    if not any(optimizer["dynamic"] for optimizer in original.trace["optimizers"]):
        options = options._replace(first_scale=proof.settled_scale(new.trace) or 0)
    target = running_of(new.trace).target or examiner.settings.target
    assert target is not None
    case = Case(old.script.name, old, {target: new.program})
    return verifier.replay(case, target, original, options)
