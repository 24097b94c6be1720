"""`enable --converge` and `--time`: the runs in which both versions train by themselves."""

import math

import pytest
from enable.enable_support import proved
from scratch import project

from precision_lint.report.base import Report
from precision_lint.runtime import environments
from precision_lint.runtime.enabling import summary
from precision_lint.runtime.enabling.account import Account
from precision_lint.runtime.enabling.convergence import Comparison, Convergence
from precision_lint.runtime.enabling.proof import Proof
from precision_lint.runtime.enabling.timing import Side, Speed

# Near 200, bfloat16 has only whole numbers, so an output cannot follow a target that moves by less.
TORCH = """
import torch
torch.manual_seed(7)
model = torch.nn.Linear(8, 1).cuda()
torch.nn.init.constant_(model.bias, {offset})
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
x = torch.randn(4096, 8)
data = torch.utils.data.TensorDataset(x, x[:, :1] + 0.1 * torch.randn(4096, 1) + {offset})
for x, y in torch.utils.data.DataLoader(data, 32, shuffle=True):
    loss = torch.nn.functional.mse_loss(model(x.cuda()), y.cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
KERAS = """
import numpy as np
from tensorflow import keras
x = np.random.randn(4096, 8).astype("float32")
y = x[:, :1] + 0.1 * np.random.randn(4096, 1).astype("float32") + {offset}
start = keras.initializers.Constant({offset})
model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1, bias_initializer=start)])
"""
FIT = """
model.compile(keras.optimizers.SGD(0.05), "mse")
model.fit(x, y, batch_size=32, verbose=0)
"""
OWN_LOOP = """
import tensorflow as tf
optimizer = keras.optimizers.SGD(0.05)

@tf.function
def step(x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(x) - y))
    gradients = tape.gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables))

for batch in tf.data.Dataset.from_tensor_slices((x, y)).shuffle(4096).batch(32):
    step(*batch)
"""
SETUPS = {
    "pytorch": (TORCH, {"target": None, "recipe": environments.TORCH}),
    "fit": (KERAS + FIT, {}),
    "own loop on Keras 2": (KERAS + OWN_LOOP, {"target": "keras2"}),
    "fit on JAX": (KERAS + FIT, {"backend": "jax"}),
    "fit on PyTorch": (KERAS + FIT, {"backend": "torch"}),
}


def run(root, setup, offset=0, **wishes):
    source, options = SETUPS[setup]
    project(root, {"train.py": source.format(offset=offset)})
    return proved(root / "train.py", **options, **wishes)


@pytest.mark.tensorflow
@pytest.mark.parametrize("setup", SETUPS)
def test_a_run_that_converges_is_timed_and_a_cpu_claims_no_gain(tmp_path, setup):
    account = run(tmp_path, setup, free_steps=80, timing=True)
    assert account.obstacles() == [] and account.converges
    (found,) = account.convergence.comparisons.values()
    assert found.steps == 80 and len(set(found.finals)) == 3
    # Each batch has a loss of its own, so the same losses mean the same weights and batches.
    paired, other = (each["losses"][:4] for each in found.float32[:2])
    assert found.patched["losses"][0] == pytest.approx(paired[0], rel=0.01) != other[0]
    if not any(found.patched["skipped"]):
        assert found.patched["losses"] == pytest.approx(found.float32[0]["losses"], rel=0.05)
    assert all(0 < side.low <= side.median <= side.high for side in account.speed.sides)
    assert "peak memory" not in dict(account.figures()) and not account.speed.verdict


@pytest.mark.tensorflow
@pytest.mark.parametrize("setup", ["pytorch", "fit"])
def test_a_stall_that_single_steps_do_not_show_is_found(tmp_path, setup):
    account = run(tmp_path, setup, 100, policy="mixed_bfloat16", free_steps=80)
    assert account.proof.result.verdict == "equivalent"
    (obstacle,) = account.obstacles()
    assert "does not converge as float32 does" in obstacle
    page = summary.page("train.py", account, Report([], {}, tmp_path))
    assert "<h2>Convergence</h2>" in page and page.count('<g class="seed">') == 2
    assert '<span class="added">+' in page


@pytest.mark.tensorflow
@pytest.mark.parametrize("setup", ["pytorch", "fit"])
def test_skipped_steps_are_counted(tmp_path, setup):
    source, options = SETUPS[setup]
    project(tmp_path, {"train.py": source.format(offset=0).replace("x[:, :1] +", "8 * x[:, :1] +")})
    account = proved(tmp_path / "train.py", **options, free_steps=40)
    (found,) = account.convergence.comparisons.values()
    skipped = sum(found.patched["skipped"])
    assert skipped and found.patched["scale"] * 2**skipped in (2**15, 2**16)
    assert not any(found.float32[0]["skipped"])


def curve(final, scale=1.0):
    losses = [final + 10 * 0.5**step for step in range(40)]
    return {"optimizer": "SGD", "losses": losses, "skipped": [scale < 1e3] * 40, "scale": scale}


@pytest.mark.parametrize(
    ("seeds", "patched", "verdict"),
    [
        ((1.0, 1.1, 1.2), 1.55, "converges"),
        ((1.0, 1.1, 1.2), 1.65, "stalls"),
        ((1.0, 1.0, 1.0), 1.04, "converges"),
        ((1.0, 1.0, 1.0), 0.5, "converges"),
        ((1.0, 1.1, 1.2), math.nan, "stalls"),
        ((1.0, 5.0, 9.0), 9.0, "unclear"),
        ((1.0, math.nan, 1.2), 1.0, "unclear"),
    ],
)
def test_the_seeds_set_the_limit(seeds, patched, verdict):
    assert Comparison(list(map(curve, seeds)), curve(patched)).verdict == verdict


@pytest.mark.parametrize(
    ("patched", "peak", "verdict", "notes"),
    [
        ((0.9, 1.0, 1.1), 5, "A step is 2.00 times as fast on the H100", []),
        ((1.7, 1.8, 1.95), 5, "A step is no faster on the H100", ["too small"]),
        ((2.2, 2.3, 2.4), 12, "A step is slower on the H100", ["memory rose", "too small"]),
    ],
)
def test_a_gain_is_claimed_only_beyond_the_spread(patched, peak, verdict, notes):
    speed = Speed((Side(1.9, 2.0, 2.1, [10, 11]), Side(*patched, [peak])), "H100")
    proof = Proof("", "", True, {"float16": 1000}, products=1)
    said = list(Account("mixed_float16", proof=proof, speed=speed).notes())
    assert speed.verdict == verdict
    assert len(said) == len(notes) and all(map(str.__contains__, said, notes))


@pytest.mark.parametrize(("capability", "is_advised"), [(7.0, False), (8.0, True)])
def test_bfloat16_is_advised_where_the_scale_sinks_and_the_card_has_it(capability, is_advised):
    runs = Convergence(40, {"": Comparison([curve(1.0)] * 3, curve(1.0, scale=4))})
    proof = Proof("", "", True, gpus={"card": capability})
    notes = " ".join(Account("mixed_float16", proof=proof, convergence=runs).notes())
    assert ("falls to 4. bfloat16" in notes) == is_advised
