"""Judges a replayed trace against the original's."""

from __future__ import annotations

from precision_lint.verify.compare import endings, structure
from precision_lint.verify.compare.endings import unusable
from precision_lint.verify.compare.evidence import Evidence
from precision_lint.verify.compare.outputs import compare_calls
from precision_lint.verify.compare.steps import compare_steps
from precision_lint.verify.recorder.schema import Trace
from precision_lint.verify.results import Result

__all__ = ["compare", "unusable"]


def compare(original: Trace, migrated: Trace, result: Result) -> None:
    """Fill in `result`: the differences in the order in which they arose, each cause once."""
    result.reason = endings.unjudgeable(original, migrated, result.device)
    if result.reason:
        return
    evidence = Evidence(original, migrated, result)
    structure.compare_layers(evidence)
    structure.compare_weights(evidence)
    structure.compare_data(evidence)
    compare_calls(evidence)
    compare_steps(evidence)
    endings.compare_endings(evidence)
    evidence.conclude()
    endings.note_limits(evidence)
