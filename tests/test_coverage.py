"""Layers without a caller are checked too, and the summary says truly what was and was not."""

import pytest
from scratch import GOVERNED, findings, lint, project

from precision_lint.cli import terminal

KERAS_LAYER = """\
import keras
import tensorflow as tf


class Block(keras.layers.Layer):
    def call(self, x):
        shifted = x + tf.zeros(tf.shape(x))
        return shifted
"""
TORCH_LAYER = """\
import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(16, 16)
        self.last = torch.nn.Linear(16, 4)

    def forward(self, x):
        hidden = self.first(x) + torch.randn(x.shape[0], 16)
        return self.last(hidden)
"""
POLICY = 'import keras\nkeras.mixed_precision.set_global_policy("mixed_float16")\n'


def test_a_layer_that_nothing_calls_is_checked_under_the_modes_of_the_project(tmp_path):
    done = lint(project(tmp_path, {"setup.py": POLICY, "block.py": KERAS_LAYER}))
    assert "block.py:7:23: PRC204" in done.stdout
    assert "no caller was found" in done.stdout
    assert "Checked 1 of 1 layer under mixed_float16" in done.stderr
    assert "1 fixable with --fix --unsafe-fixes" in done.stderr


@pytest.mark.parametrize("name", ["test_block.py", "export.py"])
def test_tests_and_export_scripts_lend_no_mode(tmp_path, name):
    assert findings(project(tmp_path, {name: POLICY, "block.py": KERAS_LAYER})) == []


def test_layers_that_no_mode_reaches_are_named(tmp_path):
    project(tmp_path, {"block.py": KERAS_LAYER})
    assert "half-precision mode: `Block` in block.py." in lint(tmp_path).stderr
    assert "Not checked" not in lint(tmp_path, "--assume-policy=mixed_float16").stderr
    assert "Not checked" not in lint(project(tmp_path, GOVERNED), "network.py").stderr


@pytest.mark.parametrize("cast", ["half()", "bfloat16()"])
@pytest.mark.parametrize("condition", ["", "if input():\n    "])
def test_a_cast_model_counts_as_checked(tmp_path, cast, condition):
    ending = (
        f"model = Net()\nx = torch.randn(2, 16)\n{condition}model.{cast}; x = x.{cast}\nmodel(x)\n"
    )
    done = lint(project(tmp_path, {"main.py": TORCH_LAYER + ending}))
    assert "PRC204" in done.stdout
    assert "Checked 1 of 1 layer" in done.stderr
    assert "Not checked" not in done.stderr


@pytest.mark.parametrize(
    ("policy", "codes"), [("float16", ["PRC204"]), ("bfloat16", ["PRC204"]), ("mixed_float16", [])]
)
def test_a_plain_dtype_means_cast_weights_and_a_mixed_one_autocast(tmp_path, policy, codes):
    project(tmp_path, {"net.py": TORCH_LAYER})
    assert [code for *_, code in findings(tmp_path, f"--assume-policy={policy}")] == codes


@pytest.mark.parametrize(
    ("step", "other", "ending"),
    [
        ("train_step", "tf.zeros(4)", ""),
        ("test_step", "tf.zeros(4)", ""),
        ("predict_step", "tf.zeros(4)", ""),
        ("test_step", "data", "Denoiser().evaluate(tf.ones((4, 4)))"),
    ],
)
def test_every_step_of_a_model_is_checked(tmp_path, step, other, ending):
    source = f"""{POLICY}import tensorflow as tf
class Denoiser(keras.Model):
    def __init__(self):
        super().__init__()
        self.net = keras.layers.Dense(4)
    def {step}(self, data):
        return {{"error": tf.abs({other} - self.net(data))}}
{ending}
"""
    assert findings(project(tmp_path, {"main.py": source})) == [("main.py", 9, "PRC204")]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import jax.numpy as jnp\n", "JAX code is not checked, as in main.py."),
        ("import lightning as L\n", "The precision that Lightning sets is not known"),
        ("import accelerate\naccelerate.Accelerator()\n", "The precision that Accelerate sets"),
    ],
)
def test_what_is_not_read_is_named(tmp_path, source, said):
    assert said in lint(project(tmp_path, {"main.py": source})).stderr


def test_a_framework_that_is_only_mentioned_is_not_spoken_of(tmp_path):
    source = TORCH_LAYER + 'SOURCES = ["jax", "tensorflow", "keras"]\n'
    said = lint(project(tmp_path, {"main.py": source})).stderr.lower()
    assert "main.py" in said
    assert "jax" not in said and "keras" not in said


def test_a_long_run_prints_its_progress_when_there_is_no_terminal(capsys, monkeypatch):
    with terminal.progress() as update:
        update(1, 2000)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(terminal, "SECONDS_BETWEEN_LINES", 0)
    with terminal.progress() as update:
        update(1, 2000)
    assert capsys.readouterr().err == "Checking: 1 of 2,000 done.\n"


QUIET = {
    "a norm without weights takes any dtype": (
        "self.norm = torch.nn.LayerNorm(16, elementwise_affine={})",
        "return self.norm(x.float())",
        ("False", "True"),
    ),
    "an integer and a setting make an index": (
        "self.width = width",
        "return x[torch.arange(4) * {}]",
        ("self.width", "0.5"),
    ),
    "a constructor runs before the cast": (
        "self.last = torch.nn.Linear(16, 4); self.last(torch.zeros(16))",
        "return self.last({})",
        ("x", "torch.zeros(16)"),
    ),
    "a loader keeps some weights in float32": (
        "self.gate = torch.nn.Linear(16, 4)",
        "return self.gate(x.float())\n    {} = ['gate']",
        ("_keep_in_fp32_modules", "_no_split_modules"),
    ),
}


@pytest.mark.parametrize("case", QUIET)
def test_no_false_alarm_under_a_cast(tmp_path, case):
    made, computed, (sound, faulty) = QUIET[case]
    source = f"""import torch
class Net(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        {made}
    def forward(self, x):
        {computed}
"""
    for variant, codes in ((sound, []), (faulty, ["PRC210"])):
        project(tmp_path, {"net.py": source.format(variant)})
        assert [code for *_, code in findings(tmp_path, "--assume-policy=float16")] == codes


@pytest.mark.parametrize(("dtype", "codes"), [("float16", []), ("bfloat16", ["PRC202"])])
def test_a_constant_in_the_arm_for_other_dtypes_is_not_reported(tmp_path, dtype, codes):
    source = f"""import torch
class Net(torch.nn.Module):
    def forward(self, x):
        if self.dtype == torch.{dtype}:
            return x - 1e4
        return x - 1e9
"""
    project(tmp_path, {"net.py": source})
    assert [code for *_, code in findings(tmp_path, "--assume-policy=float16")] == codes


def test_a_parsed_version_can_be_given_to_a_helper(tmp_path):
    source = f"""{TORCH_LAYER}
from packaging import version
def is_new(found):
    print(found)
    return found >= version.parse("2.0")
if is_new(version.parse(torch.__version__)):
    Net().half()(torch.randn(2, 16).half())
"""
    assert [code for *_, code in findings(project(tmp_path, {"main.py": source}))] == ["PRC204"]


def test_a_step_without_a_caller_takes_data_and_not_activations(tmp_path):
    source = f"""{POLICY}import tensorflow as tf
class Task(keras.Model):
    def train_step(self, inputs):
        return inputs["weights"] * tf.ones(4)
"""
    assert findings(project(tmp_path, {"main.py": source})) == []


@pytest.mark.parametrize(
    ("annotation", "codes"), [("np.ndarray", []), ("torch.Tensor", ["PRC211"])]
)
def test_a_parameter_that_is_no_tensor_is_no_activation(tmp_path, annotation, codes):
    source = f"import numpy as np, torch\ndef labels(x: {annotation}):\n    return np.array(x)\n"
    project(tmp_path, {"a.py": source})
    assert [code for *_, code in findings(tmp_path, "--assume-policy=bfloat16")] == codes


def test_under_an_assumed_cast_the_inputs_of_a_script_are_cast_too(tmp_path):
    source = "import torch\ntorch.nn.Linear(2, 2)(torch.randn(2, 2)).sum().backward()\n"
    assert findings(project(tmp_path, {"a.py": source}), "--assume-policy=bfloat16") == []


@pytest.mark.parametrize(("owner", "is_checked"), [("torch.amp", True), ("accelerator", False)])
def test_the_region_of_a_trainer_is_no_mode(tmp_path, owner, is_checked):
    script = (
        f"import torch\ndef step(accelerator):\n    with {owner}.autocast('cuda'):\n        pass\n"
    )
    said = lint(project(tmp_path, {"net.py": TORCH_LAYER, "train.py": script})).stderr
    assert ("Checked 1 of 1 layer" in said) == is_checked


def test_a_part_that_no_caller_switches_on_is_checked_too(tmp_path):
    parts = f"""{TORCH_LAYER}
class Stack(torch.nn.Module):
    def __init__(self, extra_layer=Net):
        super().__init__()
        self.extra = extra_layer()
    def forward(self, x):
        return self.extra(x)
"""
    model = """import torch, parts
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stack = parts.Stack(extra_layer=torch.nn.Identity)
    def forward(self, x):
        return self.stack(x)
"""
    project(tmp_path, {"parts.py": parts, "model.py": model})
    assert findings(tmp_path, "--assume-policy=float16") == [("parts.py", 11, "PRC204")]


@pytest.mark.parametrize(("keyword", "codes"), [("", ["PRC204"]), (", dtype='float32'", [])])
def test_a_loss_is_left_alone_where_models_end_in_float32(tmp_path, keyword, codes):
    files = {
        "model.py": f"{POLICY}import loss\nkeras.Sequential([keras.layers.Dense(4{keyword})])\n",
        "loss.py": "import tensorflow as tf\ndef f(y, y_pred):\n return y_pred - tf.ones(4)\n",
    }
    assert [code for *_, code in findings(project(tmp_path, files))] == codes


def test_a_policy_that_is_never_set_is_no_mode(tmp_path):
    setup = "import keras\ndef f():\n    policy = keras.mixed_precision.Policy('mixed_float16')\n"
    project(tmp_path, {"main.py": setup, "block.py": KERAS_LAYER})
    assert [code for *_, code in findings(tmp_path)] == ["PRC402"]
