"""Which findings a comment silences. In each case, `here` is where PRC101 is found."""

from __future__ import annotations

from pathlib import Path

import pytest

from precision_lint.config.suppression import Suppressions
from precision_lint.engine.registry import CATALOGUE
from precision_lint.source.loading import load


def silenced(text: str) -> tuple[bool, Suppressions]:
    suppressions = Suppressions(load(Path("a.py"), text.encode()))
    start = text.index("here")
    return suppressions.suppresses("PRC101", "legacy-policy", start, start + 4), suppressions


@pytest.mark.parametrize(
    "text",
    [
        "here  # noqa",
        "here  # NOQA:PRC101",
        "here  # noqa: E501, PRC1 because of the old server",
        "here  # type: ignore  # noqa: legacy-policy",
        "here  # precision-lint: ignore",
        "here  # precision-lint: ignore[PRC201, legacy-policy] - old server",
        "# precision-lint: ignore[PRC101]\n# why\nx = f(\n    here)",
        "x = f(  # noqa: PRC101\n    1,\n    here,\n)",
        "x = f(\n    here,\n    1,\n)  # noqa: PRC101",
        "x = [\n    here(\n        1,  # noqa: PRC101\n    ),\n]",
        "x = [\n    here(\n        1,\n    ),  # noqa: PRC101\n]",
        "x = here + \\\n    1  # noqa: PRC101",
        'x = here("""\n""")  # noqa: PRC101',
        'x = f"{a["#"]}", here  # noqa: PRC101',
    ],
)
def test_silenced(text: str) -> None:
    assert silenced(text)[0]


@pytest.mark.parametrize(
    "text",
    [
        "here  # noqa: E501",
        "here  # noqa: PRC1011",
        "here  # noqa: PRC102 unlike PRC101",
        "here  # precision-lint: ignore[]",
        'here("# noqa")',
        "# noqa: PRC101\nhere",
        "x = 1  # noqa\nhere",
        "def f():  # noqa\n    here",
        "x = [\n    other(),  # noqa: PRC101\n    here(),\n]",
        "x = [\n    here(),\n    other(),  # noqa: PRC101\n]",
    ],
)
def test_not_silenced(text: str) -> None:
    assert not silenced(text)[0]


def test_unused_selectors_are_reported_only_when_their_rule_ran() -> None:
    text = (
        "here  # noqa: E501, PRC101, PRC102, PRC201, other-linter\n"
        "b  # noqa\n"
        "c  # precision-lint: ignore[legacy-polcy]\n"
    )
    unused = silenced(text)[1].unused(CATALOGUE, lambda code: code != "PRC201")
    assert [text[start:end] for start, end, _ in unused] == ["PRC102", "legacy-polcy"]
    assert "did you mean `legacy-policy`" in unused[1][2]
