"""Carries out `enable`: edits, runs and repairs in turn, and then compares with float32."""

from pathlib import Path

from precision_lint.config.table import Flags
from precision_lint.engine.outcome import Outcome
from precision_lint.runtime import statements
from precision_lint.runtime.cases import Case
from precision_lint.runtime.compare import grounds, unusable
from precision_lint.runtime.diagnosis import preparing
from precision_lint.runtime.diagnosis.examination import Examination, Examiner
from precision_lint.runtime.diagnosis.preparing import Subject
from precision_lint.runtime.diagnosis.repairer import Repairer
from precision_lint.runtime.enabling.outcome import Account, Proof
from precision_lint.runtime.enabling.patch import Patch
from precision_lint.runtime.enabling.static import Linter
from precision_lint.runtime.programs import Program
from precision_lint.runtime.progress import Progress
from precision_lint.runtime.recognising import running_of
from precision_lint.runtime.recorder.symptoms import Checkpoint
from precision_lint.runtime.results import Result, VerifyError
from precision_lint.runtime.runner import Options
from precision_lint.runtime.verifier import Verifier

ROUNDS = 3
COMPARED_STEPS = 5


def carry_out(
    script: Path,
    args: tuple[str, ...],
    flags: Flags,
    policy: str,
    options: Options,
    fix: bool,
    html: Path | None,
) -> Account:
    """Without an interpreter in the options, nothing is run."""
    subject = preparing.subject(script, args, flags, html)._replace(baseline=None)
    before = preparing.snapshot(subject.program)
    if options.python is None:
        account = unproved(subject, policy)
    else:
        with Verifier(Progress()) as verifier:
            account = proved(verifier, subject, policy, options)
    account.changes = preparing.changes(account.patch.program, before)
    if fix and not account.obstacles():
        preparing.write(account.changes, subject.settings.root)
        account.written = True
    return account


def unproved(subject: Subject, policy: str) -> Account:
    program = subject.program
    linter = Linter(subject.settings, program)
    if found := linter.half_policy(program):
        return Account(policy, Patch(program), already=(found[0], str(found[1])))
    patch, outcome = linter.fixed(linter.with_policy(program, policy))
    others = linter.other_users(patch.program)
    return Account(policy, patch, outcome.diagnostics, outcome.documents, others)


def proved(verifier: Verifier, subject: Subject, policy: str, options: Options) -> Account:
    program = subject.program
    examiner, original = preparing.first_examination(
        verifier.runner, subject, options, "the original"
    )
    if not original.trace["calls"] and any(x["activations"] for x in original.probe["layers"]):
        examiner = examiner._replace(options=examiner.options._replace(every_layer=True))
        original = examiner.examine(program, "the original")
    if reason := original.error or unusable(original.trace):
        raise VerifyError(f"{program.script}: {reason}\n{original.log}".strip())
    if grounds.ran_half(original.trace):
        found = [name for name in grounds.policies(original.trace) if "16" in name] or ["float16"]
        return Account(policy, Patch(program), already=(found[0], statements.set_up(program)))
    imported = [program.root / name for name in original.trace["sources"]]
    linter = Linter(examiner.settings, program, imported)
    patch, outcome, last = _converge(linter, examiner, linter.with_policy(program, policy))
    shown = [finding for finding in last.findings if finding.wanted]
    left = [f.diagnostic for f in shown]
    left += [found for found in outcome.diagnostics if all(found != f.twin for f in shown)]
    documents = outcome.documents | last.sources.documents
    account = Account(policy, patch, left, documents, linter.other_users(patch.program))
    account.proof = proof = Proof(original.probe, last)
    if not shown and not last.error:
        proof.result = _compared(verifier, examiner, program, last)
        if not running_of(original.trace).casts_operations:  # which changes no checkpoint
            proof.checkpoints = checkpoints(examiner, program, patch.program)
    return account


def _converge(
    linter: Linter, examiner: Examiner, patch: Patch
) -> tuple[Patch, Outcome, Examination]:
    """The outputs come first, since most casts that the rest would need then fall away."""
    last = examiner.examine(patch.program, "it under the policy")
    for _ in range(ROUNDS):
        examiner.runner.progress.stage("Applying the linter's fixes")
        patch, outcome = linter.fixed(linter.with_outputs(patch, last))
        if patch.program != last.program:
            last = examiner.examine(patch.program, "it with the fixes")
        repairer = Repairer(examiner)
        last = repairer.repair(last)
        patch = Patch(last.program, (*patch.reasons, *repairer.kept))
        if not repairer.kept and linter.with_outputs(patch, last) == patch:
            break
    return patch, outcome, last


def _compared(verifier: Verifier, examiner: Examiner, old: Program, new: Examination) -> Result:
    """The steps that a new loss scale skips while it settles are run on top."""
    skipped = (step["number"] for step in new.trace["steps"] if step["skipped"])
    worker, target = examiner.worker, examiner.settings.target
    options = examiner.options._replace(
        steps=COMPARED_STEPS + max(skipped, default=0),
        device="cpu",
        legacy_pythons=(worker.python,),
        flavour=worker.flavour,
    )
    flavour = running_of(new.trace).target or target
    assert flavour is not None
    return verifier.verify(Case(old.script.name, old, {flavour: new.program}), options)[0]


def checkpoints(examiner: Examiner, old: Program, new: Program) -> list[Checkpoint]:
    """For each model that the original can save, how its file loads into the new program."""
    run, worker, options = examiner.runner.run, examiner.worker, examiner.options
    saving = run(worker, old, options, probe="checkpoint", role="the original, to save it,")
    loading = run(worker, new, options, saving.path, probe="checkpoint", role="it to load that")
    saved, loaded = (
        probe["checkpoints"] if (probe := each.trace["probe"]) else {} for each in (saving, loading)
    )
    lost = "the new program has no model with such weights"
    return [
        loaded.get(key, {**found, "error": lost})
        for key, found in saved.items()
        if not found["error"]
    ]
