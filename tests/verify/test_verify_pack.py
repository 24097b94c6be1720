"""The pack runs where there is only a framework, NumPy and SciPy, and no package index."""

import json
import os
import subprocess
import sys

import pytest
from verify.verify_support import FIXTURES, run_command

from precision_lint.runtime import environments

pytestmark = pytest.mark.tensorflow

BARE = environments.JAX._replace(
    name="bare-jax", requirements=("jax<0.13", "scipy<1.19"), variable="PRECISION_LINT_BARE_PYTHON"
)


def build(pack, traces, python):
    version = subprocess.check_output([python, "-V"], text=True).split()[1].rpartition(".")[0]
    options = ["--traces", traces, "--python-version", version]
    subprocess.run([sys.executable, FIXTURES.parent / "pack/build.py", pack, *options], check=True)


def run(python, pack, *arguments):
    offline = {**os.environ, "PIP_NO_INDEX": "1", "UV_OFFLINE": "1"}
    return subprocess.run(
        [python, pack, *arguments], cwd=pack.parent, env=offline, capture_output=True, text=True
    )


def test_the_pack_checks_the_fixtures_offline_and_names_what_is_missing(tmp_path):
    python, pack = environments.interpreter(BARE), tmp_path / "pack.pyz"
    recorded = run_command(FIXTURES / "right/fit", "--record", tmp_path / "traces")
    assert recorded.returncode == 0, recorded.stderr
    build(pack, tmp_path / "traces", python)
    done = run(python, pack, "--device", "cpu")
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((tmp_path / "jax-cpu.json").read_text())
    assert [result["verdict"] for result in results] == ["equivalent"] * 8
    assert "a wrong scale: different" in done.stdout
    assert "an overflow: PRC501" in done.stdout and "enable: proved and timed" in done.stdout
    lacking = run(python, pack, "--backend", "torch")
    assert (lacking.returncode, lacking.stderr.split()[-2:]) == (2, ["lacks", "torch"])


def test_the_pack_checks_plain_pytorch_offline(tmp_path):
    python, pack = environments.interpreter(environments.TORCH), tmp_path / "pack.pyz"
    (tmp_path / "traces").mkdir()
    build(pack, tmp_path / "traces", python)
    done = run(python, pack, "--device", "cpu", "--backend", "pytorch")
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((tmp_path / "pytorch-cpu.json").read_text())
    assert [result["verdict"] for result in results] == ["equivalent"] * 4
    assert "a wrong scale: different" in done.stdout
    assert "an overflow: PRC501" in done.stdout and "enable: proved and timed" in done.stdout
