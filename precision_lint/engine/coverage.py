"""Counts what the dtype pass checked in the files of a view, and what it did not."""

from collections.abc import Sequence
from functools import cache

from precision_lint import frameworks
from precision_lint.engine.analysis import Analysis, View
from precision_lint.engine.outcome import Coverage
from precision_lint.interpreter.events import Limit, Walked
from precision_lint.interpreter.facts import Facts
from precision_lint.workspace.modules import Site


def measured(analysis: Analysis, view: View, facts: Facts) -> Coverage:
    group, files, coverage = view.group, view.files - view.judged_apart, Coverage()
    if not analysis.explorers.checks_dtypes:
        return coverage
    hook = facts.vocabulary.hooks[0]
    best: dict[Site, Walked] = {}
    is_ours = cache(lambda module: module.path in files)
    for walked in {each for each, _ in facts.observed_in(Walked) if is_ours(each.site.module)}:
        if walked.half_modes:
            coverage.modes.update(walked.half_modes)
            best[walked.site] = max(best.get(walked.site, walked), walked, key=_extent)
    coverage.tensors = sum(each.tensors for each in best.values())
    coverage.known = sum(each.known for each in best.values())
    complete = {(site.module.path, each.key): each.is_complete for site, each in best.items()}
    for path in files:
        for key in (key for key in group.layers.get(path, ()) if key[1] == hook and key[0]):
            if (path, key) in complete:
                coverage.layers += 1
                coverage.checked += complete[path, key]
                coverage.over_limit += not complete[path, key]
            elif key[0] in group.layer_classes.get(path, ()):
                coverage.layers += 1
                coverage.unreached[path, key[0]] = ""
    if coverage.unreached and not analysis.settings.assume_policy:
        modes = analysis.modes(group.framework).names or sorted(coverage.modes)
        coverage.unreached = dict.fromkeys(coverage.unreached, _policy_for(modes))
    coverage.unread = {
        path: frameworks.UNREAD[word] for path, word in group.unread.items() if path in files
    }
    if coverage.unread and analysis.modes(group.framework).knows_trainers:
        coverage.unread = {path: name for path, name in coverage.unread.items() if name == "JAX"}
    limits = (each for each, _ in facts.observed_in(Limit) if each.site.module.path in files)
    coverage.limits = {str(each.reason) for each in limits}
    return coverage


def _extent(walked: Walked) -> tuple[bool, int, int]:
    return walked.is_complete, walked.tensors, walked.known


def _policy_for(modes: Sequence[str]) -> str:
    """The value of `--assume-policy` that is most like the project's first mode."""
    mode = modes[0] if modes else "mixed_float16"
    dtype = "bfloat16" if "bfloat16" in mode else "float16"
    return dtype if mode in (dtype, f"{dtype} cast") else f"mixed_{dtype}"
