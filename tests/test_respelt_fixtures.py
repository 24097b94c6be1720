"""However a fixture is spelt, it gives the same findings and a fix that is as careful."""

from __future__ import annotations

import re
import tempfile
from bisect import bisect_left
from collections import Counter
from pathlib import Path
from random import Random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from respelling import Style, code_tokens, respell
from scratch import fixture_cases, project

from precision_lint.config import table as config
from precision_lint.config.settings import Target
from precision_lint.engine.linting import run
from precision_lint.engine.registry import CATALOGUE
from precision_lint.source.document import Document, SourceError
from precision_lint.source.lexer import tokens
from precision_lint.source.lines import line_starts
from precision_lint.source.loading import load

STYLES = st.builds(
    Style,
    alias=st.sampled_from(["tflow", "tf", "_T"]),
    indent=st.sampled_from(["\t", "  ", "    "]),
    line_ends=st.sampled_from([("\n", "\r\n"), ("\r\n",), ("\n",)]),
    layout=st.sampled_from([True, False]),
    comments=st.sampled_from([True, False]),
    bom=st.sampled_from([True, False]),
    final_newline=st.booleans(),
)


def is_program(files: dict[str, bytes]) -> bool:
    try:
        trees = [load(Path(name), data).parse() for name, data in files.items() if is_module(name)]
    except SourceError:
        return False
    return bool(trees)


def is_module(name: str) -> bool:
    return name.endswith(".py")


CASES = {name: files for name, files in fixture_cases().items() if is_program(files)}


def outcome(files: dict[str, bytes], target: Target) -> tuple[list[object], dict[str, bytes]]:
    """Each finding's file, rule, first token and kind of fix, and the files once fixed."""
    with tempfile.TemporaryDirectory() as folder:
        root = project(Path(folder).resolve(), files)
        flags = config.Flags(
            target=target, torch_version="2.4", unsafe_fixes=True, cache=False, jobs=1
        )
        chosen = config.merged(root, config.nearest(root, CATALOGUE), flags, CATALOGUE)
        paths = [root / name for name in files if is_module(name)]
        checked, fixed = run(paths, chosen), run(paths, chosen, fix=True)
    assert checked.errors == fixed.errors == []
    found = []
    for diagnostic in checked.diagnostics:
        text = checked.documents[diagnostic.path].text
        offset = line_starts(text)[diagnostic.start.row - 1] + diagnostic.start.column - 1
        token = bisect_left([token.start for token in code_tokens(text)], offset)
        kind = diagnostic.fix.applicability if diagnostic.fix else ""
        found.append((diagnostic.path.name, token, diagnostic.code, kind))
    changed = {
        change.after.path.relative_to(root).as_posix(): change.after.data
        for batch in fixed.batches
        for change in batch.changes
    }
    return [*sorted(found)], files | changed


def statements(document: Document) -> dict[str, list[str]]:
    """The stored lines of each statement that occurs once."""
    stored = document.encoding.decode(document.data).split("\n")
    found: list[tuple[str, list[str]]] = []
    start = 0
    for token in tokens(document.text):
        if token.kind == "newline":
            first, last = document.locate(start).row, document.locate(token.start).row
            key = " ".join(t.value for t in code_tokens(document.text[start : token.end]))
            if key and last < len(stored):
                found.append((key, stored[first - 1 : last]))
            start = token.end
    counts = Counter(key for key, _ in found)
    return {key: lines for key, lines in found if counts[key] == 1}


def indent(lines: list[str]) -> list[str]:
    return [re.match(r"[ \t]*", line)[0] for line in lines]


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=2, derandomize=True, database=None, deadline=None, phases=[Phase.generate])
@given(style=STYLES, seed=st.integers(0, 2**16), target=st.sampled_from(["keras2", "keras3"]))
def test_respelling_changes_nothing_that_matters(
    case: str, style: Style, seed: int, target: Target
) -> None:
    clean, random = CASES[case], Random(f"{case} {seed}")
    respelt = clean | {
        name: respell(load(Path(name), data).text, style, random)
        for name, data in clean.items()
        if is_module(name)
    }
    found, fixed = outcome(respelt, target)
    assert found == outcome(clean, target)[0]
    assert outcome(fixed, target)[1] == fixed

    for name in filter(is_module, clean):
        before, after = load(Path(name), respelt[name]), load(Path(name), fixed[name])
        after.parse()
        assert after.encoding == before.encoding
        remarks = [sorted(re.findall(r"remark \d+", each.text)) for each in (before, after)]
        assert remarks[0] == remarks[1]
        old, new = statements(before), statements(after)
        for key in old.keys() & new.keys():
            is_moved = indent(old[key]) != indent(new[key])  # Then it gets the usual line ends.
            ignored = " \t\r" if is_moved else ""
            assert [x.strip(ignored) for x in new[key]] == [x.strip(ignored) for x in old[key]]
