"""Migrates a program, and compares what it then does with what it did."""

from __future__ import annotations

import math
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from fixture_support import TARGETS, lint_folder
from generated.generator import Program, generate
from generated.observing import CACHE, ORIGINAL, Observation, observe
from scratch import project

VERDICTS = ("same", "noisy", "refused", "wrong")
# No finding excuses these: they come from the rewrite, not from code that it left alone.
_BROKEN = re.compile(r"\b(?:Name|UnboundLocal|Syntax|Indentation|Tab)Error\b|^the tool failed")


class GeneratorError(Exception):
    """An original does not run on TensorFlow 2.8."""


class Trial(NamedTuple):
    program: Program
    target: str
    migrated: dict[str, str]
    findings: list[str]
    expected: Observation
    got: Observation

    @property
    def verdict(self) -> str:
        return judge(self.expected, self.got, self.findings)

    def __str__(self) -> str:
        entry = [f"{self.verdict}: seed {self.program.seed}, {self.target}", self.program.parts]
        if self.findings:
            entry.append(f"findings: {', '.join(self.findings)}")
        if error := self.got.get("error"):
            # Keras and AutoGraph bury the message among tracebacks.
            named = re.findall(r"(?m)\w*Error: .*", error)
            entry.append(f"error: {(named[-1] if named else error.splitlines()[0])[:200]}")
        else:
            for name in differences(self.expected, self.got):
                entry.append(
                    f"{name}: expected {self.expected.get(name)}, got {self.got.get(name)}"
                )
        return "\n    ".join(map(str, entry))


def _close(first: Any, second: Any) -> bool:
    if isinstance(first, str) or isinstance(second, str):
        return first == second
    return math.isclose(first, second, abs_tol=5e-4)  # A few units of the probe's rounding.


def differences(expected: Observation, got: Observation) -> list[str]:
    def agree(first: list[Any], second: list[Any]) -> bool:
        return len(first) == len(second) and all(map(_close, first, second))

    names = sorted({*expected, *got})
    return [name for name in names if not agree(expected.get(name, []), got.get(name, []))]


def judge(expected: Observation, got: Observation, findings: list[str]) -> str:
    if not differences(expected, got):
        return "noisy" if findings else "same"
    return "refused" if findings and not _BROKEN.search(got.get("error", "")) else "wrong"


def _migrate(program: Program, target: str) -> tuple[dict[str, str], list[str], list[str]]:
    """The files after `--select PRC1 --fix`, the rules that still report, and the errors."""
    with tempfile.TemporaryDirectory() as folder:
        root = project(Path(folder).resolve(), program.files)
        try:
            linted = lint_folder(root, fix=True, target=target, select=("PRC1",))
        except Exception as error:
            return program.files, [], [repr(error)]
    files = {name: content.decode() for name, content in linted.files.items()}
    return files, sorted({found.name for found in linted.diagnostics}), linted.errors


def trials(seed: int, cache: Path = CACHE) -> list[Trial]:
    """One trial of the seed's program for each target."""
    program = generate(seed)
    expected = observe(program.files, program.arguments, ORIGINAL, cache)
    if "error" in expected:
        raise GeneratorError(f"seed {seed}: {program.parts}\n{expected['error']}")
    results = []
    for target in TARGETS:
        files, findings, errors = _migrate(program, target)
        if errors:
            got = {"error": f"the tool failed: {'; '.join(errors)}"}
        else:
            got = observe(files, program.arguments, target, cache)
        results.append(Trial(program, target, files, findings, expected, got))
    return results
