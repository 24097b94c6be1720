"""`enable` on a PyTorch script."""

import shutil
from pathlib import Path

import pytest
from scratch import lint

from precision_lint.runtime import environments

SCRIPT = Path(__file__).parent / "fixtures" / "trainer.py"


@pytest.mark.tensorflow
def test_a_trainer_gets_a_region_a_scaler_and_a_mask_that_fits(tmp_path):
    script = Path(shutil.copy(SCRIPT, tmp_path))
    command = "enable", script.name, "--python", str(environments.interpreter(environments.TORCH))
    assert "Enabled `mixed_float16` in 1 file." in lint(tmp_path, *command, "--fix").stderr
    for piece in ('torch.autocast("cpu"', "scaler.step(self.optimizer)", "torch.finfo("):
        assert piece in script.read_text()
    assert "It already computes under" in lint(tmp_path, "enable", script.name, "--no-run").stderr


def test_bfloat16_needs_no_scaler(tmp_path):
    shutil.copy(SCRIPT, tmp_path)
    patch = lint(tmp_path, "enable", SCRIPT.name, "--no-run", "--policy", "mixed_bfloat16").stdout
    assert '+        with torch.autocast("cpu", dtype=torch.bfloat16):' in patch
    assert "scaler" not in patch


@pytest.mark.parametrize(
    ("first", "device"),
    [
        ("# This one never needs cuda.", "cpu"),
        ('"""Ported from tf.keras, and run without cuda."""', "cpu"),
        ('DEVICE = "cuda:1"', "cuda"),
    ],
)
def test_only_code_decides_the_framework_and_the_device(tmp_path, first, device):
    (tmp_path / SCRIPT.name).write_text(f"{first}\n{SCRIPT.read_text()}")
    patch = lint(tmp_path, "enable", SCRIPT.name, "--no-run").stdout
    assert f'torch.autocast("{device}"' in patch
    assert "tensorflow" not in patch
