"""Each fault is reported, shows when the program runs, and is gone once it is repaired.

A folder holds `main.py`, or `keras2.py` and `keras3.py` where the targets differ. If the rule
has no fix for it, `NAME_repaired.py` is the same program repaired by hand. Each prints one value.
"""

from __future__ import annotations

import math
import shutil
from collections.abc import Callable
from pathlib import Path

import pytest
from programs import running
from programs.running import Outcome
from scratch import findings

FIXTURES = Path(__file__).parent / "fixtures"

Check = Callable[[Outcome], bool]


def prints(text: str) -> Check:
    return lambda outcome: outcome.error is None and outcome.printed.strip() == text


def number(holds: Callable[[float], bool]) -> Check:
    return lambda outcome: outcome.error is None and holds(float(outcome.printed))


def near(value: float) -> Check:
    return number(lambda found: math.isclose(found, value, rel_tol=0.01))


def raises(text: str) -> Check:
    return lambda outcome: text in (outcome.error or "")


SCALE = 2.0**15
RIGHT_STEP = near(1)
NO_STEP = near(0)

# For each rule: the symptom, by target if they differ, and what a healthy run prints.
EXPECTED: dict[str, tuple[Check | dict[str, Check], Check]] = {
    "PRC201": ({"keras2": prints("inf"), "keras3": near(16.118)}, near(20)),
    "PRC202": (prints("nan"), near(0.5)),
    "PRC203": (prints("nan"), near(0)),
    "PRC204": (raises("expected to be a half tensor but is a float tensor"), prints("float16")),
    "PRC205": (prints("inf"), near(70000)),
    "PRC206": (prints("inf"), near(1)),
    "PRC207": (number(lambda codes: codes < 600), prints("1024")),
    "PRC208": (prints("inf"), near(3 * SCALE)),
    "PRC209": (raises("must have the same dtype"), near(0.5)),
    "PRC210": (raises("float16"), near(1)),
    "PRC211": (raises("MatrixDeterminant"), near(1)),
    "PRC212": (raises("MaxPool3D"), near(1)),
    "PRC213": (near(0), near(1)),
    "PRC214": (prints("nan"), near(0.5)),
    "PRC215": (prints("inf"), near(20)),
    "PRC216": (
        {"keras2": number(lambda loss: (loss * 32) % 1 < 0.01 or (loss * 32) % 1 > 0.99)},
        prints("6.9078"),
    ),
    "PRC217": (number(lambda vectors: vectors < 4), prints("16")),
    "PRC301": (NO_STEP, RIGHT_STEP),
    "PRC302": ({"keras2": NO_STEP, "keras3": near(1 / SCALE)}, RIGHT_STEP),
    "PRC303": (near(SCALE), RIGHT_STEP),
    "PRC304": (near(1 / SCALE), RIGHT_STEP),
    "PRC305": (raises("No gradients provided"), RIGHT_STEP),
    "PRC306": ({"keras2": raises("TypeError"), "keras3": near(1 / SCALE)}, RIGHT_STEP),
    "PRC307": (near(5 / SCALE), RIGHT_STEP),
    "PRC401": (prints("float32"), prints("float16")),
    "PRC402": (prints("float32"), prints("float16")),
    "PRC403": (raises("mixed_fp16"), prints("float16")),
    "PRC404": (NO_STEP, RIGHT_STEP),
    "PRC406": (raises("ValueError"), RIGHT_STEP),
    # On Keras 3 the pair raises nothing, and the rewrite acts only on a GPU.
    "PRC407": ({"keras2": raises("graph rewrite")}, RIGHT_STEP),
}


def program(code: str, target: str) -> Path:
    (folder,) = FIXTURES.glob(f"{code}-*")
    own = folder / f"{target}.py"
    return own if own.exists() else folder / "main.py"


def symptoms(code: str) -> dict[str, Check]:
    symptom, _ = EXPECTED[code]
    return symptom if isinstance(symptom, dict) else dict.fromkeys(running.TARGETS, symptom)


def reported(folder: Path, target: str, *options: str) -> set[str]:
    flags = ["--no-cache", "--target", target, "--extend-select", "PRC206,PRC212"]
    return {code for _, _, code in findings(folder, *flags, *options, ".")}


each_fault = pytest.mark.parametrize(
    ("code", "target"), [(code, target) for code in EXPECTED for target in symptoms(code)]
)


@each_fault
def test_fault_is_reported(code: str, target: str, tmp_path: Path) -> None:
    shutil.copy(program(code, target), tmp_path / "main.py")
    assert reported(tmp_path, target) == {code}


@pytest.mark.tensorflow
@each_fault
def test_fault_shows_when_run(code: str, target: str) -> None:
    outcome = running.current(target).run(program(code, target).resolve())
    assert symptoms(code)[target](outcome), outcome


@pytest.mark.tensorflow
@each_fault
def test_fault_is_gone_once_repaired(code: str, target: str, tmp_path: Path) -> None:
    faulty, applied = program(code, target), tmp_path / "main.py"
    by_hand = faulty.with_name(f"{faulty.stem}_repaired.py")
    if by_hand.exists():
        shutil.copy(by_hand, applied)
        assert reported(tmp_path, target) == set()
    else:
        shutil.copy(faulty, applied)
        assert reported(tmp_path, target, "--fix", "--unsafe-fixes") == set()
    outcome = running.current(target).run(applied)
    _, healthy = EXPECTED[code]
    assert healthy(outcome), outcome
