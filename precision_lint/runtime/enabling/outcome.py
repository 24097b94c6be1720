"""What `enable` did and proved, worded for a terminal and as a page."""

import collections
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

from precision_lint.report import concise, diff
from precision_lint.report.base import Report, counted
from precision_lint.runtime.compare.grounds import HALF
from precision_lint.runtime.diagnosis import faults
from precision_lint.runtime.diagnosis.examination import Examination
from precision_lint.runtime.enabling.patch import Patch
from precision_lint.runtime.recorder.symptoms import Checkpoint, Probe
from precision_lint.runtime.report import page, text
from precision_lint.runtime.results import Result
from precision_lint.source.diagnostics import Diagnostic
from precision_lint.source.document import Change, Document

ENOUGH = 0.5
"""Of the multiply-adds. With fewer in half precision, most of the model is still float32."""
RESUMING = "PRC310"
"""A scaler that is not saved is left to the user, and is no reason to refuse the patch."""


@dataclass
class Proof:
    original: Probe
    last: Examination
    result: Result | None = None
    """None if faults remain, since a comparison would only repeat them."""
    checkpoints: list[Checkpoint] = field(default_factory=list)

    @property
    def share(self) -> float | None:
        """Of the multiply-adds, those in half precision. None for a model that has no product."""
        counts = [x for layer in self.last.probe["layers"] for x in layer["multiply_adds"].items()]
        total = sum(count for _, count in counts)
        return sum(count for dtype, count in counts if dtype in HALF) / total if total else None

    @property
    def skips(self) -> str:
        """How many of the compared steps overflowed by themselves, in words. Empty if none did."""
        steps = self.result.steps if self.result else []
        skipped = [step for step in steps if step.skipped[1] and not step.injected]
        if not skipped:
            return ""
        return (
            f"{len(skipped)} of {counted(len(steps), 'step')} overflowed, and the loss scale "
            f"skipped {'it' if len(skipped) == 1 else 'them'}. Weight updates were not compared "
            f"from step {skipped[0].step} on"
        )

    @property
    def raised(self) -> str:
        """The error that the shortened training caused in either version, if any."""
        notes = self.result.notes if self.result else []
        return next((n.message for n in notes if n.name == "stopped-by-error"), self.last.warning)

    def obstacles(self) -> Iterator[str]:
        result, share = self.result, self.share
        if self.last.error:
            yield f"under the policy {self.last.error}"
        elif share is not None and share < ENOUGH:
            yield f"most of the model still computes in float32, chiefly {self._heaviest()}"
        for found in result.differences if result else ():
            where = ", ".join(filter(None, (text.place(found), found.where)))
            values = f"{found.original} in float32, and now {found.migrated}"
            yield f"it differs from float32{where and ' at ' + where}: {found.message} ({values})"
        if result and result.verdict == "inconclusive":
            yield f"it could not be compared with float32: {result.reason}"
        for each in self.checkpoints:
            if each["error"]:
                yield f"a checkpoint of `{each['model']}` no longer loads: {each['error']}"

    def _heaviest(self) -> str:
        counts: collections.Counter[str] = collections.Counter()
        for layer in self.last.probe["layers"]:
            made, root = layer["made"], self.last.program.root
            place = f" ({Path(made['path']).relative_to(root)}:{made['span'][0]})" if made else ""
            wide = sum(n for dtype, n in layer["multiply_adds"].items() if dtype not in HALF)
            counts[f"`{layer['name']}`{place}"] += wide
        return ", ".join(name for name, _ in (+counts).most_common(3))

    def figures(self) -> Iterator[tuple[str, str]]:
        result, share = self.result, self.share
        if share is not None:
            yield "multiply-adds", f"{math.floor(share * 1000) / 10:g}% in half precision"
        if before := self.original["activation_bytes"]:
            after = self.last.probe["activation_bytes"]
            yield "activations", f"{_size(before)} before, {_size(after)} after"
        if result and result.verdict == "equivalent":
            errors = result.largest_errors()
            shown = (errors[name] for name in ("outputs", "loss", "gradients") if name in errors)
            off = ", ".join(f"{e.quantity} {e.value:.1e} of {e.tolerance:.2g}" for e in shown)
            yield "agreement", f"as float32 over {text.extent(result)}"
            yield "largest errors", f"{off} allowed"
            if skips := self.skips:
                yield "skipped steps", skips
            yield "coverage", text.grounds(result).get("changes", "")
        if self.checkpoints and not any(each["error"] for each in self.checkpoints):
            models = counted(len(self.checkpoints), "model")
            yield "checkpoints", f"the original's weights load into {models}"
        yield "speed", "not measured"

    def notes(self) -> Iterator[str]:
        for note in self.result.notes if self.result else ():
            if note.name == "stopped" or (note.level == "warning" and note.message != self.raised):
                yield note.message
        if any(each["skips_optimizer"] for each in self.checkpoints):
            yield (
                "Keras skips the optimizer's state in a checkpoint from before, since the "
                "optimizer now has a loss scale"
            )


@dataclass
class Account:
    policy: str
    patch: Patch
    left: list[Diagnostic] = field(default_factory=list)
    documents: dict[Path, Document] = field(default_factory=dict)
    other_users: list[Path] = field(default_factory=list)
    """The files that import a changed one, and are no part of this program."""
    proof: Proof | None = None
    already: tuple[str, str] | None = None
    """The half policy that the program has, and where it is set, if that is known."""
    changes: list[Change] = field(default_factory=list)
    written: bool = False

    def obstacles(self) -> list[str]:
        """Why the patch is not one to merge."""
        found = [*self.proof.obstacles()] if self.proof else []
        if left := [found for found in self.left if found.code != RESUMING]:
            found.append(f"{counted(len(left), 'finding')} could not be repaired")
        if self.already and self.already[0] != self.policy:
            name, where = self.already
            found.append(
                f"it already computes under `{name}`; change that{where and ' at ' + where}"
            )
        return found


def _size(count: int) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"


def lines(account: Account, report: Report) -> Iterator[str]:
    for title, items in _sections(account, report).items():
        yield from ("", f"{title}:", *(f"  {item}" for item in items))
    yield from ("", conclusion(account))


def html(title: str, account: Account, report: Report) -> str:
    parts = [f"<h2>{escape(title)}</h2><p><strong>{escape(conclusion(account))}</strong></p>"]
    for heading, items in _sections(account, report).items():
        parts += [f"<h3>{heading}</h3><ul>", *(f"<li>{escape(item)}" for item in items), "</ul>"]
    if account.changes:
        patch = diff.render(report._replace(colour=False), account.changes)
        parts.append(f"<h3>Patch</h3><pre>{escape(patch)}</pre>")
    if account.proof and account.proof.result:
        parts += page.section(account.proof.result)
    return page.document("precision-lint enable", "".join(parts))


def _sections(account: Account, report: Report) -> dict[str, list[str]]:
    proof, changes = account.proof, []
    for each in account.patch.placed_reasons():
        why = f"{each.code} {each.message}" if each.code else f"{each.summary}: {each.message}"
        place = f"{report.name(each.document.path)}:{each.row}"
        changes.append("; ".join((f"{place}: {why}", *each.risks)))
    findings = [concise.headline(report._replace(colour=False), found) for found in account.left]
    notes = [*proof.notes()] if proof else []
    if others := [report.name(path) for path in account.other_users]:
        more = f" and {len(others) - 5} more" * (len(others) > 5)
        notes.append(
            f"a changed file is also imported by {', '.join(others[:5])}{more}: not checked"
        )
    out_of_range = (faults.NON_FINITE, faults.COLLAPSE)
    if account.policy == "mixed_float16" and any(x.code in out_of_range for x in account.left):
        notes.append("bfloat16 has the range of float32: try --policy mixed_bfloat16")
    sections = {
        "Changes": list(dict.fromkeys(changes)),
        "Measured": [f"{label}: {words}" for label, words in proof.figures()] if proof else [],
        "Warning": [proof.raised] if proof and proof.raised else [],
        "Notes": notes,
        "Left for you": [*account.obstacles(), *findings],
    }
    return {title: items for title, items in sections.items() if items}


def conclusion(account: Account) -> str:
    policy, files = f"`{account.policy}`", counted(len(account.changes), "file")
    if account.obstacles():
        return f"{policy} is not enabled, and nothing was written."
    if account.already:
        return f"It already computes under {policy}, so nothing changes."
    if account.proof is None:
        return f"This patch sets {policy}. It is unproved: nothing was run."
    agreement = f"It runs under {policy} and agrees with float32"
    if account.proof.raised:
        agreement = f"Under {policy} it agrees with float32 until the script raises an error"
    if account.proof.skips:
        agreement += ", apart from the updates that were not compared"
    outcome = f"Enabled {policy} in {files}" if account.written else f"--fix changes {files}"
    return f"{agreement}. {outcome}."
