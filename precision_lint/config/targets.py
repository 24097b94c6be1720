"""Chooses the Keras that each file is meant for, and says why."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from precision_lint.config.settings import Settings, Target
from precision_lint.source.document import SourceError, load

NEEDS: dict[Target, str] = {
    "keras2": "TensorFlow 2.4 to 2.15, or tf-keras with TF_USE_LEGACY_KERAS=1",
    "keras3": "Keras 3, which TensorFlow 2.16 and later install",
}


class Choice(NamedTuple):
    """A target, and the reason for it, worded to follow "because"."""

    target: Target
    reason: str


class _Proof(NamedTuple):
    """Code that only one target runs. `hint` is a cheap test of the bytes for `pattern`."""

    choice: Choice
    hint: bytes
    pattern: str


_PROOFS = (
    _Proof(
        Choice("keras2", "the file imports tf_keras"),
        rb"tf_keras",
        r"(?m)^[ \t]*(?:from[ \t]+|import[ \t]+(?:[\w. \t]+,[ \t]*)*)tf_keras\b",
    ),
    _Proof(
        Choice("keras2", "the file sets TF_USE_LEGACY_KERAS"),
        rb"TF_USE_LEGACY_KERAS",
        r"""environ(?:\[|\.setdefault\()\s*["']TF_USE_LEGACY_KERAS["']\s*(?:\]\s*=|,)\s*"""
        r"""["'](?:1|[Tt]rue)["']""",
    ),
    _Proof(
        Choice("keras3", "the file uses keras.ops"),
        rb"keras(?:\.ops|\s+import\b)",
        r"(?<![\w.])(?:(?:tf\.|tensorflow\.)?keras\.ops\b|from[ \t]+(?:tensorflow\.)?keras[ \t]+"
        r"import\b[ \t]*(?:\((?:[\w\s]+,)*\s*|(?:[\w \t]+,)*[ \t]*)ops\b)",
    ),
)
_PROSE = (
    r"(?s)#[^\n]*|'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*(?:''')?"
    r'|"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*(?:""")?'
    r"""|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?"""
)
_GUARD = r"(?:if|elif|else|try|except)\b"


class Targets:
    """The first of these decides: the settings, the file, requirements, the environment."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def choose(self, path: Path, data: bytes) -> Choice:
        """The target for one file."""
        if self._settings.target:
            return Choice(self._settings.target, self._settings.target_origin or "it was asked for")
        return _proven(path, data) or self._project

    @cached_property
    def _project(self) -> Choice:
        from precision_lint.config import dependencies

        root = self._settings.root
        found = dependencies.required(root) or dependencies.installed(root)
        return Choice(*found) if found else Choice("keras2", "nothing names a version of Keras")


def _proven(path: Path, data: bytes) -> Choice | None:
    candidates = [proof for proof in _PROOFS if re.search(proof.hint, data)]
    if not candidates:
        return None
    try:
        document = load(path, data)
    except SourceError:
        return None
    if not document.is_python:
        return None
    choices = [proof.choice for proof in candidates if _always_runs(proof.pattern, document.text)]
    return choices[0] if len({choice.target for choice in choices}) == 1 else None


def _always_runs(pattern: str, text: str) -> bool:
    """Whether the pattern occurs in code, outside any `if` or `try` that could guard it."""
    prose = re.finditer(_PROSE, text)
    start = end = 0
    for match in re.finditer(pattern, text):
        while end <= match.start():
            start, end = next((span.span() for span in prose), (len(text), len(text)))
        if match.start() < start and not _is_guarded(text, match.start()):
            return True
    return False


def _is_guarded(text: str, offset: int) -> bool:
    indent = len(text)
    start = text.index("\n", offset) + 1
    while indent and start:
        end, start = start, text.rfind("\n", 0, start - 1) + 1
        code = text[start:end].lstrip()
        if code and not code.startswith("#") and end - start - len(code) < indent:
            if re.match(_GUARD, code) and "__name__" not in code:
                return True
            indent = end - start - len(code)
    return False
