"""Applies the safe fixes to a program, and compares what it then does with what it did."""

from __future__ import annotations

import json
import sys
import tempfile
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from generated.pytorch.generator import Program, generate
from generated.pytorch.observing import CACHE, Observation, observe
from scratch import execute, project

VERDICTS = ("same", "refused", "wrong")
TOOL = Path(sys.executable).with_name("precision-lint")


class GeneratorError(Exception):
    """An original does not run."""


class Trial(NamedTuple):
    program: Program
    fixed: Program
    findings: list[str]
    expected: Observation
    got: Observation

    @property
    def verdict(self) -> str:
        return judge(self.expected, self.got, self.findings)

    @property
    def reasons(self) -> list[str]:
        if self.verdict == "wrong":
            return differences(self.expected, self.got)
        return self.findings or [f"no finding, but: {text}" for text in self.got["warnings"]]

    def __str__(self) -> str:
        heading = f"{self.verdict}: seed {self.program.seed}"
        return "\n    ".join([heading, str(self.program.parts), *self.reasons])


def differences(expected: Observation, got: Observation) -> list[str]:
    """The first difference in each record. Both runs are on one PyTorch, so none is tolerated."""
    if "error" in got:
        return [f"error: {got['error'][:300]}"]
    found = []
    for name in sorted({*expected, *got} - {"warnings"}):
        for before, after in zip_longest(expected.get(name, []), got.get(name, [])):
            if before != after:
                found.append(f"{name}: expected {before!s:.120}, got {after!s:.120}")
                break
    return found


def judge(expected: Observation, got: Observation, findings: list[str]) -> str:
    if differences(expected, got):
        return "wrong"
    return "refused" if findings or got["warnings"] else "same"


def _reason(found: dict[str, Any]) -> str:
    fix = found["fix"]
    held_back = f". The fix is {fix['applicability']}: {fix['message']}" if fix else ""
    return f"{found['code']} {found['message']}{held_back}"


def _fix(program: Program, tool: Path) -> tuple[Program, list[str], str]:
    """The program after `--fix`, the PRC1xx findings that are left, and how the tool failed."""
    with tempfile.TemporaryDirectory() as folder:
        root = project(Path(folder).resolve(), program.files)
        result = execute([str(tool), "--fix", "--no-cache", "-j1", "--output-format=json"], root)
        fixed = program._replace(files={name: (root / name).read_text() for name in program.files})
    # A crash exits with 1 too, but prints no report.
    if result.returncode not in (0, 1) or not result.stdout.startswith("["):
        return fixed, [], f"the tool failed ({result.returncode}): {result.stderr.strip()[-250:]}"
    left = {_reason(found) for found in json.loads(result.stdout)}
    return fixed, sorted(text for text in left if text.startswith("PRC1")), ""


def trial(seed: int, tool: Path = TOOL, cache: Path = CACHE) -> Trial:
    program = generate(seed)
    expected = observe(program, cache)
    if "error" in expected:
        raise GeneratorError(f"seed {seed}: {program.parts}\n    {expected['error']}")
    fixed, findings, failure = _fix(program, tool)
    got = {"error": failure} if failure else observe(fixed, cache)
    return Trial(program, fixed, findings, expected, got)
