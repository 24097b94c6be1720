"""The shipped signatures are what the installed frameworks do."""

import json
import random
import subprocess
from pathlib import Path

import pytest
from signatures.generate import SCOPES, probed, probed_torch

from precision_lint.frameworks.keras import signatures
from precision_lint.frameworks.torch import signatures as torch_signatures
from precision_lint.runtime import environments

ROWS = [json.loads(line) for line in signatures.DATA.read_text().splitlines()]
KNOWN = {
    "tf": [
        "tf.linalg.cholesky",
        "tf.image.resize",
        "tf.where",
        "tf.nn.max_pool3d",
        "tf.image.combined_non_max_suppression",
    ],
    "keras2": ["keras.backend.dot", "keras.layers.MultiHeadAttention"],
    "keras3": ["keras.ops.add", "keras.ops.eye", "keras.ops.rfft", "keras.layers.Conv2D"],
}


def test_every_row_is_read() -> None:
    for scope, name, entry in ROWS:
        found = signatures.of(name, "keras3" if scope == "tf" else scope)
        assert found is not None
        assert found.params == tuple(entry["params"].split())
        assert {*found.agree, *found.promote, *found.lead} <= {p.lstrip("*") for p in found.params}


@pytest.mark.tensorflow
@pytest.mark.parametrize("scope", SCOPES)
def test_a_sample_is_as_the_framework_has_it(scope: str) -> None:
    stored = {name: entry for each, name, entry in ROWS if each == scope and "result" in entry}
    names = [*KNOWN[scope], *random.Random(scope).sample(sorted(stored), 12)]
    assert probed(scope, *names) == {name: stored[name] for name in names}


@pytest.mark.tensorflow
def test_what_the_registries_refuse_raises_when_it_is_run() -> None:
    python = environments.interpreter(environments.CURRENT)
    command = [python, Path(__file__).with_name("run_unguessed.py")]
    taken = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert taken
    for name, dtypes in taken.items():
        found = signatures.of(name, "keras3")
        halves = [half for half in ("float16", "bfloat16") if not getattr(found, f"no_{half}")]
        assert dtypes == ["float32", *halves], name


@pytest.mark.tensorflow
def test_a_sample_is_as_pytorch_has_it() -> None:
    stored = dict(map(json.loads, torch_signatures.DATA.read_text().splitlines()))
    assert all(torch_signatures.of(name) for name in stored)
    known = ["softmax", "fft.rfft", "nn.Linear", "nn.BCELoss", "index_add"]
    names = [*known, *random.Random(0).sample(sorted(stored), 30)]
    found = dict(map(json.loads, probed_torch(*names).splitlines()))
    assert found == {name: stored[name] for name in names}
