"""The generator of legacy programs, its judge, and a sample of the migrations that it judges."""

from __future__ import annotations

import sys
from pathlib import Path

import pytest
from generated import judging
from generated.generator import generate
from generated.judging import GeneratorError, judge, trials
from generated.observing import Observation
from generated.parts import OPTIONS, draw
from scratch import REPOSITORY, execute

SEEDS = range(500)
SAMPLE = (0, 1, 4, 5, 6, 13, 19, 25)
FIXED = {"dtypes": ["float16"], "scales": [128.0, 128.0], "weights": [0.875, "non-finite"]}


def test_a_seed_gives_the_same_text_in_any_process() -> None:
    command = [sys.executable, "-m", "generated", "--show", "--count", "50"]
    first, second = (execute(command, REPOSITORY / "tests", PYTHONHASHSEED=n) for n in "12")
    assert first.stdout == second.stdout
    assert generate(49).files["main.py"] in first.stdout


def test_every_program_compiles() -> None:
    for seed in SEEDS:
        for name, text in generate(seed).files.items():
            compile(text, f"{seed}/{name}", "exec")


def test_every_scale_has_a_holder() -> None:
    assert all(draw(seed).holder for seed in SEEDS)


@pytest.mark.parametrize("part", OPTIONS)
def test_every_option_occurs(part: str) -> None:
    assert {getattr(draw(seed), part) for seed in SEEDS} - {None} == set(OPTIONS[part])


@pytest.mark.parametrize(
    ("got", "findings", "verdict"),
    [
        pytest.param(FIXED, [], "same", id="equal"),
        pytest.param({**FIXED, "weights": [0.8751, "non-finite"]}, [], "same", id="rounding"),
        pytest.param(FIXED, ["a-rule"], "noisy", id="needless finding"),
        pytest.param({**FIXED, "scales": [32768.0] * 2}, [], "wrong", id="dropped scale"),
        pytest.param({**FIXED, "scales": [32768.0] * 2}, ["a-rule"], "refused", id="reported"),
        pytest.param({**FIXED, "scales": [128.0]}, [], "wrong", id="lost step"),
        pytest.param({**FIXED, "dtypes": ["float32"]}, [], "wrong", id="lost policy"),
        pytest.param({**FIXED, "weights": [0.875, 0.875]}, [], "wrong", id="skipped overflow"),
        pytest.param({"error": "AttributeError: experimental"}, [], "wrong", id="missed"),
        pytest.param({"error": "AttributeError: experimental"}, ["a-rule"], "refused", id="left"),
        pytest.param({"error": "NameError: name 'mp'"}, ["a-rule"], "wrong", id="lost import"),
        pytest.param({"error": "the tool failed: oops"}, ["a-rule"], "wrong", id="crash"),
    ],
)
def test_the_judge(got: Observation, findings: list[str], verdict: str) -> None:
    assert judge(FIXED, got, findings) == verdict


def test_an_original_that_fails_gets_no_verdict(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(judging, "observe", lambda *_: {"error": "ValueError: no"})
    with pytest.raises(GeneratorError, match="seed 3"):
        trials(3)


@pytest.mark.tensorflow
def test_no_migration_of_the_sample_is_wrong(tmp_path: Path) -> None:
    results = [trial for seed in SAMPLE for trial in trials(seed, cache=tmp_path)]
    assert all(len(trial.expected["scales"]) >= 6 for trial in results)
    report = "\n".join(str(trial) for trial in results if trial.verdict != "same")
    verdicts = [trial.verdict for trial in results]
    assert "wrong" not in verdicts, report
    assert verdicts.count("same") >= 0.75 * len(verdicts), report
