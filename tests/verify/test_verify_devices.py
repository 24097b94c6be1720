"""What must hold on a CPU if a run is to agree with one on an accelerator."""

import subprocess
import textwrap
from pathlib import Path

import pytest
from scratch import project
from verify.verify_support import current_python, shared_verifier

from precision_lint.runtime import environments, programs
from precision_lint.runtime.cases import Case
from precision_lint.runtime.recorder import __file__ as recorder
from precision_lint.runtime.runner import Options

pytestmark = pytest.mark.tensorflow

TORCH = """
import torch
from torch import nn
torch.manual_seed({seed})

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        x = self.first(x).float()
        return self.last({draw})

model = Net().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(3):
    with torch.autocast("cuda", torch.bfloat16):
        model(torch.randn(16, 4).cuda()).square().mean().backward()
    optimizer.step()
"""
KERAS = """
import keras
import numpy as np
keras.mixed_precision.set_global_policy("mixed_float16")
x = np.ones((8, 3, 4), "float32")
"""


def trace_of(root, source, flavour, device="cpu"):
    project(root, {"train.py": textwrap.dedent(source)})
    recipe = environments.OWN.get(flavour) or environments.BACKENDS.get(
        flavour, environments.CURRENT
    )
    runner = shared_verifier().runner
    worker = runner.worker(environments.interpreter(recipe), flavour, device)
    return runner.run(worker, programs.in_folder(root / "train.py"), Options(device=device)).trace


def test_layers_compute_in_the_dtypes_that_cuda_gives_them(tmp_path):
    source = """
        import torch
        from torch import nn

        image, words = torch.ones(1, 1, 4, 4, 4).cuda().half(), torch.ones(2, 3, 4).cuda()
        with torch.autocast("cuda"):
            nn.ReflectionPad2d(1)(image[0]), nn.ReplicationPad3d(1)(image)
            nn.MaxPool3d(2, return_indices=True)(image), nn.MaxPool3d(2)(image)
            nn.AvgPool3d(2)(image), nn.LSTMCell(4, 4).cuda()(words[0])
            nn.LSTM(4, 4).cuda()(words), nn.GRU(4, 4).cuda()(words)
    """
    layers = trace_of(tmp_path, source, "pytorch")["layers"]
    assert [layer["compute_dtype"] for layer in layers] == ["float16"] * 8


def test_a_loss_that_cuda_bans_in_a_region_raises(tmp_path):
    source = """
        import torch
        with torch.autocast("cuda"):
            torch.nn.BCELoss()(torch.ones(2).cuda(), torch.ones(2).cuda())
    """
    assert (
        "refuses `binary_cross_entropy`"
        in trace_of(tmp_path, source, "pytorch")["ending"]["message"]
    )


@pytest.mark.parametrize(
    "draw",
    [
        "torch.distributions.Normal(x, 1.0).rsample()",
        "torch.distributions.Gamma(x.exp(), 1.0).sample() + x",
        "nn.functional.gumbel_softmax(x)",
        "x + torch.empty_like(x).exponential_() + torch.empty_like(x).random_(5)",
    ],
)
def test_draws_are_replayed_when_the_generator_is_another(tmp_path, draw):
    project(tmp_path, {f"{seed}/main.py": TORCH.format(seed=seed, draw=draw) for seed in (0, 1)})
    old, new = (programs.in_folder(tmp_path / f"{seed}/main.py") for seed in (0, 1))
    (result,) = shared_verifier().verify(Case("case", old, {"pytorch": new}), Options())
    assert result.verdict == "equivalent", result.differences


@pytest.mark.parametrize("built_first", [False, True])
def test_silencing_recurrent_dropout_does_not_move_a_layer_to_cudnn(tmp_path, built_first):
    source = f"""
        layers = [keras.layers.LSTM(2, recurrent_dropout=rate) for rate in (0.5, 0.0)]
        for layer in layers:
            if {built_first}:
                layer.build(x.shape)
            layer(x)
        assert [layer.use_cudnn for layer in layers] == [False, "auto"]
    """
    assert (
        trace_of(tmp_path, KERAS + textwrap.dedent(source), "keras3")["ending"]["how"] == "finished"
    )


@pytest.mark.parametrize(("device", "has_looked"), [("any", False), ("cpu", True)])
def test_a_script_can_still_pick_its_card_unless_the_cpu_is_asked_for(tmp_path, device, has_looked):
    source = f"""
        from tensorflow.python.eager import context
        assert (context.context()._physical_devices is not None) == {has_looked}
    """
    assert trace_of(tmp_path, source, "keras3", device)["ending"]["how"] == "finished"


def test_keras_on_pytorch_does_not_compile(tmp_path):
    source = """
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("sgd", "mse", jit_compile=True)
        model.fit(x, x[..., :1], batch_size=4, verbose=0)
    """
    trace = trace_of(tmp_path, KERAS + textwrap.dedent(source), "torch")
    assert "compile" in trace["flags"] and len(trace["steps"]) == 2


def test_an_error_of_cudnns_lstm_that_a_compiled_step_could_not_catch_is_a_crash(tmp_path):
    """A CPU has no kernel for it, so it raises, as half precision does on a GPU."""
    source = """
        import jax.numpy as jnp
        from jax.experimental import rnn

        def attempt(x):
            state, size = jnp.zeros((1, 4, 4), x.dtype), rnn.get_num_params_in_lstm(4, 4, 1, False)
            weights, lengths = jnp.zeros(size, x.dtype), jnp.full(4, 3)
            try:
                rnn.lstm(x, state, state, weights, lengths, 4, 4, 1, 0.0, False)
            except Exception:
                pass
            return x

        model = keras.Sequential([keras.layers.Lambda(attempt, (3, 4)), keras.layers.Dense(1)])
        model.build(x.shape)
        model.compile("sgd", "mse")
        model.fit(x, x[..., :1], batch_size=4, verbose=0)
    """
    ending = trace_of(tmp_path, KERAS + textwrap.dedent(source), "jax")["ending"]
    assert ending["how"] == "crashed" and "once this step is compiled" in ending["message"]


def test_a_tpu_strategy_gives_way_to_one_that_runs_plain_functions():
    """No TPU is looked for: the core that the strategy is given is the CPU."""
    source = """
        import tensorflow as tf
        from recorder import devices

        devices.on_one_core(tf, "/cpu:0")
        strategy = tf.distribute.TPUStrategy(None)
        print(type(strategy).__name__, int(strategy.run(lambda: tf.constant(7))))
    """
    command = [current_python(), "-B", "-c", textwrap.dedent(source)]
    done = subprocess.run(command, cwd=Path(recorder).parents[1], capture_output=True, text=True)
    assert done.stdout.split() == ["OneDeviceStrategy", "7"], done.stderr
