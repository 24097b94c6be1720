"""The quick reader of options never disagrees with Typer."""

from __future__ import annotations

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from precision_lint.cli import command
from precision_lint.cli.options import Options, everyday

PHRASES = [
    *("a.py", "x=y.py", "-", "--", "--fix", "--fix=1", "--diff", "--statistics", "--exit-zero"),
    *("--unsafe-fixes", "--no-unsafe-fixes", "--no-cache", "--target keras3", "--target=keras2"),
    *("--target keras4", "--select", "--select=A,B", "--ignore A", "--extend-select=", "-j 2"),
    *("--output-format json", "--output-format=sarif", "--baseline b", "--stdin-filename=c=d"),
]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(PHRASES), max_size=4))
def test_what_it_reads_is_what_typer_reads(phrases: list[str]) -> None:
    arguments = " ".join(phrases).split()
    quick = everyday(arguments)
    assume(quick is not None)
    seen: list[Options] = []
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(command, "run", seen.append)
        command.app(args=arguments)
    assert seen == [quick]
