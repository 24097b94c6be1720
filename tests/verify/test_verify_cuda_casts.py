"""The casts of a redirected region, against PyTorch's own on fake CUDA tensors."""

import json
import subprocess
from pathlib import Path

import pytest

from precision_lint.runtime import environments
from precision_lint.runtime.recorder import __file__ as recorder

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("cuda-casts")]


@pytest.fixture(scope="module")
def answers():
    command = [
        environments.interpreter(environments.TORCH),
        Path(__file__).with_name("ask_cuda_casts.py"),
        Path(recorder).with_name("pytorch") / "cuda_casts.py",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_redirected_region_gives_the_dtypes_of_cuda(answers):
    assert "raises" not in answers["cuda"].values()
    assert answers["redirected"] == answers["cuda"] != answers["cpu"]


def test_a_region_for_the_cpu_is_left_as_it_was(answers):
    assert answers["cpu beside the redirect"] == answers["cpu"]


def test_the_lists_hold_all_that_the_header_has(answers):
    assert answers["not LOWERED"] == answers["not PROMOTED"] == []
