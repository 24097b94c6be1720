"""What `frameworks/torch/libraries.py` and `trainers.py` assume, asked of the real libraries."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from verify.verify_support import TRAINERS

from precision_lint.frameworks.torch import libraries
from precision_lint.runtime import environments

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("torch-libraries")]

BOTH = libraries.ACCELERATE, libraries.LIGHTNING


@pytest.fixture(scope="module")
def answers():
    asked = {each.title: list(each.values) for each in BOTH}
    given = json.dumps(asked | {"arguments": libraries.TRAINING_ARGUMENTS})
    command = [
        environments.interpreter(TRAINERS),
        Path(__file__).with_name("ask_libraries.py"),
        given,
    ]
    offline = {**os.environ, "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=offline)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("library", BOTH, ids=lambda library: library.title)
def test_each_value_gives_its_precision_and_only_mixed_float16_has_a_scaler(library, answers):
    scaled = libraries.Precision("float16")
    assert answers[library.title] == [[*each, each == scaled] for each in library.values.values()]


def test_a_prepared_model_computes_in_half_and_returns_float32(answers):
    mixed = ["float32", "bfloat16", "float32"]
    assert answers["prepared"] == [mixed, mixed, ["bfloat16", "bfloat16", "float32"]]


def test_gradients_are_scaled_until_the_library_clips_them(answers):
    assert answers["clipping"] == [[8, 1], [8, 1]]


def test_a_loaded_model_and_its_added_adapters_are_half_but_peft_casts_its_own_up(answers):
    assert answers["loaded"] == [["float16"], ["float16"], ["float32"]]


def test_training_arguments_take_the_flags(answers):
    assert answers["flags"] == [list(libraries.FLAGS)] * len(libraries.TRAINING_ARGUMENTS)
