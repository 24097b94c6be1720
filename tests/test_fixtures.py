"""Every case under `tests/fixtures/RULE-NAME/CASE/`, each a project of its own.

    before.py     the input, or a folder `before/` for a case of several files
    keras2.py     what `--fix --unsafe-fixes` makes of it, or `keras2/`; absent if nothing changes
    keras3.py     the same for the other target
    pytorch.py    in place of those two, for a case that imports only PyTorch
    findings.txt  the findings on each target, and the rules that still report after the fix

A case named `ok_*` has no finding of its rule, and any other has one. A case named `refused_*`
keeps it through the fix. One named `trains_*` is a whole program, and runs on real TensorFlow.
One named `*_by_name` rests on a guess from a name, so it is not renamed by the other tests.
If any line ends in a comment with a code, such as `# PRC301`, exactly those lines are reported.

`UPDATE_FIXTURES=1 pytest tests/test_fixtures.py -m "not tensorflow"` rewrites all but the inputs.
Read the diff: it holds whatever the tool does, right or wrong.
"""

from __future__ import annotations

import ast
import builtins
import io
import os
import re
import shutil
import tokenize
from collections import Counter

import pytest
from fixture_support import FIXTURES, TARGETS, Linted, lint_files, stored_fix, targets_of
from scratch import fixture_cases
from verify.verify_support import assert_equivalent, verify_folder

from precision_lint.config.settings import Target
from precision_lint.engine import registry

CASES = fixture_cases()
RULES = {rule.name: rule for rule in registry.rules().values() if not rule.needs_a_run}


def comments(data: bytes) -> Counter[str]:
    tokens = tokenize.tokenize(io.BytesIO(data).readline)
    found = (token.string for token in tokens if token.type == tokenize.COMMENT)
    return Counter(text for text in found if not text.startswith("# noqa: F"))


def unbound(data: bytes) -> set[str]:
    """The names that a module reads and nowhere binds, unless a star import may bind them."""
    read, bound = set(), set(dir(builtins))
    for node in ast.walk(ast.parse(data)):
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else bound).add(node.id)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            bound.add(node.name)
    return set() if "*" in bound else read - bound


def marks(files: dict[str, bytes]) -> set[tuple[str, int, str]]:
    return {
        (name, row, code.decode())
        for name, data in files.items()
        for row, line in enumerate(data.splitlines(), 1)
        for code in re.findall(rb"  # (PRC\d+)$", line)
    }


def snapshot(found: dict[Target, Linted], fixed: dict[Target, Linted]) -> str:
    sections: dict[tuple[str, ...], list[str]] = {}
    for target in found:
        lines = found[target].report() or ["no findings"]
        if fixed[target].codes:
            lines.append(f"after the fix: {' '.join(sorted(fixed[target].codes))}")
        sections.setdefault(tuple(lines), []).append(target)
    return "\n".join(
        "\n".join([f"# {', '.join(targets)}", *lines, ""]) for lines, targets in sections.items()
    )


def store(case: str, findings: str, fixed: dict[Target, Linted]) -> None:
    folder = FIXTURES / case
    (folder / "findings.txt").write_bytes(findings.encode())
    for target, result in fixed.items():
        shutil.rmtree(folder / target, ignore_errors=True)
        for stale in folder.glob(f"{target}.*"):
            stale.unlink()
        for name, data in result.files.items() if result.files != CASES[case] else ():
            several = (folder / "before").is_dir()
            path = folder / target / name if several else (folder / name).with_stem(target)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)


@pytest.mark.parametrize("case", CASES)
def test_case(case: str) -> None:
    before, rule = CASES[case], RULES[case.partition("/")[0]]
    found = {target: lint_files(before, target) for target in targets_of(before)}
    fixed = {target: lint_files(before, target, fix=True) for target in found}
    if os.environ.get("UPDATE_FIXTURES"):
        store(case, snapshot(found, fixed), fixed)

    reported = any(rule.code in result.codes for result in found.values())
    assert reported != ("/ok_" in case), "a false alarm" if reported else "a miss"
    for result in found.values() if marks(before) else ():
        assert {(result.name(d.path), d.start.row, d.code) for d in result.diagnostics} == marks(
            before
        )
    if "/refused_" in case:
        assert any(rule.code in result.codes for result in fixed.values())
    assert snapshot(found, fixed) == (FIXTURES / case / "findings.txt").read_text(encoding="utf-8")

    for target, result in fixed.items():
        assert result.files == (stored_fix(case, target) or before)
        assert result.codes <= found[target].codes, "the fix introduces a finding"
        if result.files != before:
            again = lint_files(result.files, target, fix=True)
            assert again.files == result.files, "a second fix changes the text"
            assert again.report() == result.report()
        for name in before:
            if result.files[name] != before[name]:
                assert not comments(before[name]) - comments(result.files[name])
                assert unbound(result.files[name]) <= unbound(before[name])


@pytest.mark.parametrize(
    ("case", "target"),
    [(case, t) for case, files in CASES.items() if len(files) > 1 for t in targets_of(files)],
)
def test_one_file_has_the_findings_that_the_whole_project_gives_it(
    case: str, target: Target
) -> None:
    """The fixes may differ, since one that edits a file outside the paths is refused."""
    whole = lint_files(CASES[case], target)
    for name in CASES[case]:
        alone = lint_files(CASES[case], target, [name])
        assert [(alone.name(d.path), d.start, d.code, d.message) for d in alone.diagnostics] == [
            (name, d.start, d.code, d.message)
            for d in whole.diagnostics
            if whole.name(d.path) == name
        ]


@pytest.mark.parametrize(
    "rule", [name for name, rule in RULES.items() if rule.code >= "PRC1" and rule.is_for("keras")]
)
def test_each_rule_has_enough_cases(rule: str) -> None:
    cases = {c for c in CASES if c.partition("/")[0] == rule and targets_of(CASES[c]) == TARGETS}
    near_misses = {case for case in cases if "/ok_" in case}
    assert cases - near_misses
    if RULES[rule].code.startswith(("PRC2", "PRC3")):
        assert len(cases) >= 5 and near_misses
    else:
        assert len(cases) >= 2


@pytest.mark.tensorflow
@pytest.mark.parametrize("case", [case for case in CASES if "/trains_" in case])
def test_the_fixed_program_trains_as_the_original_did(case: str) -> None:
    results = verify_folder(FIXTURES / case)
    assert_equivalent(results)
    assert [result.target for result in results] == list(TARGETS)
    assert all(result.steps for result in results)
