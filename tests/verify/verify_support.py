"""What a test needs to verify programs against real TensorFlow.

Interpreters come from PRECISION_LINT_TF28_PYTHON, PRECISION_LINT_TF23_PYTHON,
PRECISION_LINT_TF_PYTHON and PRECISION_LINT_JAX_PYTHON, or else from the verifier's own cache.
"""

from __future__ import annotations

import atexit
import functools
import subprocess
import sys
from pathlib import Path

from precision_lint.runtime import cases, environments
from precision_lint.runtime.report import text
from precision_lint.runtime.results import Result
from precision_lint.runtime.runner import Options
from precision_lint.runtime.verifier import Verifier

FIXTURES = Path(__file__).parent / "fixtures"
TRAINERS = environments.TORCH._replace(
    name="torch-trainers",
    requirements=(
        environments.TORCH.requirements[0],
        *("accelerate<1.17", "lightning<2.7", "transformers<5.28", "peft<0.23"),
    ),
    variable="PRECISION_LINT_TRAINERS_PYTHON",
)


def tf23_python() -> Path:
    return environments.interpreter(environments.TF23)


def tf28_python() -> Path:
    return environments.interpreter(environments.TF28)


def current_python() -> Path:
    """Current TensorFlow, with Keras 3 and tf-keras."""
    return environments.interpreter(environments.CURRENT)


@functools.cache
def shared_verifier() -> Verifier:
    """One for the whole test run, so that each interpreter imports TensorFlow once."""
    verifier = Verifier()
    atexit.register(verifier.close)
    return verifier


def verify_folder(folder: Path, options: Options | None = None) -> list[Result]:
    """Verify each case at or below `folder`. An original that TensorFlow 2.8 rejects gets 2.3."""
    found = cases.discover(folder)
    assert found, f"no case in {folder}"
    return list(shared_verifier().verify_all(found, options or Options()))


def assert_equivalent(results: list[Result]) -> None:
    assert results
    failures = [text.single(result) for result in results if result.verdict != "equivalent"]
    assert not failures, "\n\n".join(failures)


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "precision_lint", "verify", *map(str, arguments)]


def run_command(*arguments: object, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command(*arguments), cwd=cwd, capture_output=True, text=True, check=False)
