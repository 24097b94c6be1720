"""A fixture has the same findings whatever its names and comments, and however it is arranged."""

import ast
import re
from random import Random

import pytest
import rewriting
from fixture_support import lint_files, targets_of
from scratch import fixture_cases


def trees_of(files):
    try:
        return {name: ast.parse(data) for name, data in files.items()}
    except (SyntaxError, ValueError):
        return None


# Suppressions are comments that mean something, and other kinds of file have no names to change.
CASES = {
    case: files
    for case, files in fixture_cases().items()
    if all(name.endswith(".py") and b"noqa" not in data for name, data in files.items())
    and trees_of(files)
}


def findings(texts, target, old_names=(), fixes=False):
    """Each finding's rule and the code that it points at, in the names that this had at first."""
    result = lint_files(texts, target)
    found = set()
    for each in result.diagnostics:
        line = texts[result.name(each.path)].splitlines()[each.start.row - 1]
        code = line[each.start.column - 1 : each.end.column - 1]
        code = re.sub(r"(?<![.'\w])\w+", lambda name: dict(old_names).get(name[0], name[0]), code)
        found.add((each.code, code, fixes and each.fix and each.fix.applicability))
    return found


def shown(texts):
    return "".join(f"\n# {name}\n{text}" for name, text in texts.items())


def texts_of(trees):
    return {name: ast.unparse(tree) + "\n" for name, tree in trees.items()}


@pytest.mark.parametrize("case", [case for case in CASES if not case.endswith("_by_name")])
def test_names_and_comments_change_no_finding_and_no_fix(case):
    for target in targets_of(CASES[case]):
        trees, random = trees_of(CASES[case]), Random(f"{case} {target}")
        expected = findings(texts_of(trees), target, fixes=True)
        old_names = rewriting.rename(trees, random)
        texts = {name: rewriting.commented(text, random) for name, text in texts_of(trees).items()}
        assert findings(texts, target, old_names, fixes=True) == expected, shown(texts)


@pytest.mark.parametrize("case", CASES)
def test_arrangement_changes_no_finding(case):
    steps = rewriting.move, rewriting.repeat, rewriting.wrap
    for target in targets_of(CASES[case]):
        expected = findings(texts_of(trees_of(CASES[case])), target)
        for chosen in (*([step] for step in steps), steps):
            trees, random = trees_of(CASES[case]), Random(f"{case} {target}")
            for step in chosen:
                step(trees, random)
            assert findings(texts_of(trees), target) == expected, shown(texts_of(trees))


@pytest.mark.parametrize("step", ["rename", "move", "repeat", "wrap"])
def test_each_rewrite_changes_many_fixtures(step):
    changed = 0
    for files in CASES.values():
        trees = trees_of(files)
        getattr(rewriting, step)(trees, Random(0))
        changed += texts_of(trees) != texts_of(trees_of(files))
    assert changed > len(CASES) / 4
