"""The generator of PyTorch programs, its judge, and a sample of the fixes that it judges."""

from __future__ import annotations

import sys
from itertools import count

import pytest
from generated.pytorch import judging
from generated.pytorch.generator import generate
from generated.pytorch.judging import GeneratorError, judge, trial
from generated.pytorch.parts import OPTIONS, draw
from scratch import REPOSITORY, execute

SEEDS = range(1000)
SAMPLE = range(8)
SEEN = {"scales": ["128.0", "128.0"], "weights": ["[0.875]"], "warnings": []}


def test_a_seed_gives_the_same_text_in_any_process():
    command = [sys.executable, "-m", "generated.pytorch", "--show", "--count", "50"]
    first, second = (execute(command, REPOSITORY / "tests", PYTHONHASHSEED=n) for n in "12")
    assert first.stdout == second.stdout
    assert generate(49).files["main.py"] in first.stdout


def test_every_program_compiles_and_uses_a_deprecated_name():
    for seed in SEEDS:
        files = generate(seed).files
        assert files.pop("requirements.txt") == "torch>=2.4\n"
        assert 1 <= len(files) <= 3
        for name, text in files.items():
            compile(text, f"{seed}/{name}", "exec")
        text = "".join(files.values()).replace(" import amp", ".amp")
        assert ".cuda.amp" in text or ".cpu.amp" in text, seed


def test_every_option_occurs():
    drawn = [draw(seed) for seed in SEEDS]
    for part, options in OPTIONS.items():
        assert {getattr(parts, part) for parts in drawn} - {None} == set(options)


@pytest.mark.parametrize(
    ("got", "findings", "verdict"),
    [
        pytest.param(SEEN, [], "same", id="equal"),
        pytest.param(SEEN, ["PRC140"], "refused", id="finding"),
        pytest.param({**SEEN, "warnings": ["deprecated"]}, [], "refused", id="warning"),
        pytest.param({**SEEN, "scales": ["128.0"]}, [], "wrong", id="lost step"),
        pytest.param({**SEEN, "weights": ["[0.8751]"]}, ["PRC140"], "wrong", id="no excuse"),
        pytest.param({"error": "NameError: amp"}, ["PRC140"], "wrong", id="raises"),
    ],
)
def test_the_judge(got, findings, verdict):
    assert judge(SEEN, got, findings) == verdict


def test_an_original_that_fails_gets_no_verdict(monkeypatch):
    monkeypatch.setattr(judging, "observe", lambda *_: {"error": "ValueError: no"})
    with pytest.raises(GeneratorError, match="seed 3"):
        trial(3)


def _seed(text, **wanted):
    """The first seed that has no flag, these parts, and this text in its program."""
    wanted.update(flag="none", spelling="dotted", owner="local")
    matching = (seed for seed in count() if wanted.items() <= vars(draw(seed)).items())
    return next(seed for seed in matching if text in "".join(generate(seed).files.values()))


def _tool(folder, old, new, ending='print("[]")'):
    """A stand-in for the tool, which replaces some text in every file."""
    script = folder / "tool"
    script.write_text(
        f"#!{sys.executable}\n"
        "from pathlib import Path\n"
        'for file in Path().glob("*.py"):\n'
        f"    file.write_text(file.read_text().replace({old!r}, {new!r}))\n"
        f"{ending}\n"
    )
    script.chmod(0o755)
    return script


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("device", "old", "new", "record"),
    [
        ("cuda", "cuda.amp.GradScaler(", "amp.GradScaler(", "scalers"),
        ("cuda", "cuda.amp.autocast()", 'autocast("cuda", torch.bfloat16)', "regions"),
        ("cuda", "cuda.amp.autocast()", 'autocast("cuda", enabled=False)', "regions"),
        ("cpu", "cpu.amp.GradScaler(1024.0", 'amp.GradScaler("cpu"', "scales"),
        ("cpu", "cpu.amp.autocast()", 'autocast("cpu", torch.float16)', "dtypes"),
        ("cpu", "scaler.scale(loss).backward()", "scaler.scale(2 * loss).backward()", "weights"),
    ],
)
def test_a_wrong_rewrite_is_called_wrong(tmp_path, device, old, new, record):
    seed = _seed(old, device=device, settings="position", scaler="plain", clipping="none")
    result = trial(seed, _tool(tmp_path, old, new), tmp_path)
    assert result.verdict == "wrong"
    assert any(reason.startswith(record) for reason in result.reasons), result


@pytest.mark.tensorflow
@pytest.mark.parametrize(("ending", "verdict"), [('print("[]")', "refused"), ("1 / 0", "wrong")])
def test_a_tool_that_fixes_nothing(tmp_path, ending, verdict):
    assert trial(0, _tool(tmp_path, "", "", ending), tmp_path).verdict == verdict


@pytest.mark.tensorflow
def test_no_fix_of_the_sample_is_wrong(tmp_path):
    results = [trial(seed, cache=tmp_path) for seed in SAMPLE]
    report = "\n".join(str(result) for result in results if result.verdict != "same")
    verdicts = [result.verdict for result in results]
    assert "wrong" not in verdicts, report
    assert verdicts.count("same") >= len(verdicts) / 2, report
