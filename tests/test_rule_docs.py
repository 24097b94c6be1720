"""docs/rules.md is generated, and must not fall behind the rules."""

from __future__ import annotations

import runpy

from scratch import REPOSITORY


def test_the_rules_page_is_current() -> None:
    render = runpy.run_path(str(REPOSITORY / "docs" / "generate_rules.py"))["render"]
    page = (REPOSITORY / "docs" / "rules.md").read_text(encoding="utf-8")
    assert page == render(), "run `make docs`"
