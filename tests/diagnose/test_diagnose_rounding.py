"""Diagnoses lost updates, rounded buffers and stalled state, on real PyTorch and Keras."""

import re
import textwrap

import pytest
from diagnose.diagnose_support import IMPORTS, examine, examiner, findings

from precision_lint.runtime.diagnosis.repairer import Repairer

pytestmark = pytest.mark.tensorflow

TORCH = """\
import copy
import torch
from torch import nn

def net(dtype=torch.bfloat16):
    return nn.Sequential(nn.Linear(8, 24), nn.Tanh(), nn.Linear(24, 3)).to(dtype)

def backward(model, weight=1.0):
    model.zero_grad()
    x = torch.randn(6, 8).to(model[0].weight.dtype)
    loss = (model(x).float() - 1).square().mean() * weight
    loss.backward()
    return loss

def train(model, optimizer, weight=1.0, rates=(), after=lambda: None):
    for step in range(5):
        if rates:
            optimizer.param_groups[0]["lr"] = rates[step]
        backward(model, weight)
        optimizer.step()
        after()

class Careful(torch.optim.Optimizer):
    def __init__(self, parameters, update):
        super().__init__(parameters, {"lr": 1e-5})
        self.update = update

    @torch.no_grad()
    def step(self):
        for p in self.param_groups[0]["params"]:
            self.update(p, -1e-5 * p.grad.float(), self.state[p])

model = net()
"""
ADAM = "torch.optim.Adam(model.parameters(), lr=2e-5)"


def on_torch(root, source):
    return examine(root, textwrap.dedent(source) + "\n", "pytorch", TORCH)


def messages(examination):
    return [each.diagnostic.message for each in examination.findings]


def share(message):
    return int(re.search(r"(\d+)%", message)[1])


@pytest.mark.parametrize(
    "source",
    [
        f"train(model, {ADAM})",
        f"train(model, {ADAM}, rates=[0, 2e-5, 2e-5, 2e-5, 2e-5])",
        "model = net(torch.float16); train(model, torch.optim.SGD(model.parameters(), lr=1e-5))",
        f"model = net(torch.float32); model(torch.ones(8)); train(model.bfloat16(), {ADAM})",
        "train(model, Careful(model.parameters(), lambda p, change, state: p.add_(change)))",
    ],
)
def test_pytorch_updates_that_round_away_are_reported(tmp_path, source):
    examination = on_torch(tmp_path, source)
    assert findings(examination) == [("PRC409", "optimizer.step()")]
    (message,) = messages(examination)
    assert share(message) > 80
    assert re.search(r"`Sequential\.\d/(weight|bias)` loses \d+%", message)


def test_the_share_is_that_of_the_elements_which_did_not_move(tmp_path):
    source = """
        large = nn.Parameter(torch.tensor([1.0] * 7 + [1e-3] * 3).bfloat16())
        optimizer = torch.optim.SGD([large], lr=1e-4)
        def closure():
            optimizer.zero_grad()
            large.float().sum().backward()
        for _ in range(4):
            optimizer.step(closure)
    """
    examination = on_torch(tmp_path, source)
    assert findings(examination) == [("PRC409", "optimizer.step(closure)")]
    assert messages(examination)[0].startswith("70% of the update of the bfloat16 weights")


SOUND_TRAINING = {
    "float32": f"model = net(torch.float32); train(model, {ADAM})",
    "cast back": """
        model(torch.ones(8).bfloat16())
        train(model.float(), torch.optim.SGD(model.parameters(), lr=1e-12))
    """,
    "large steps": "train(model, torch.optim.Adam(model.parameters(), lr=5e-3))",
    "zero gradients": f"""
        for p in model.parameters():
            p.register_hook(torch.zeros_like)
        train(model, {ADAM})
    """,
    "frozen": """
        model[0].requires_grad_(False)
        train(model, torch.optim.Adam(model.parameters(), lr=5e-3))
    """,
    "a group with no rate": """
        groups = [{"params": model[2].parameters()}, {"params": model[0].parameters(), "lr": 0}]
        train(model, torch.optim.Adam(groups, lr=5e-3))
    """,
    "a rate of zero": f"train(model, {ADAM}, rates=[0, 0, 0, 0, 1e-2])",
    "a short warm-up": f"train(model, {ADAM}, rates=[1e-6, 1e-2, 1e-2, 1e-2, 1e-2])",
    "a small loss": "train(model, torch.optim.SGD(model.parameters(), lr=0.1), weight=1e-6)",
    "masters in the script": """
        masters = [p.detach().float().requires_grad_() for p in model.parameters()]
        optimizer = torch.optim.Adam(masters, lr=2e-5)
        for _ in range(5):
            backward(model)
            for master, p in zip(masters, model.parameters()):
                master.grad = p.grad.float()
            optimizer.step()
            for master, p in zip(masters, model.parameters()):
                p.data.copy_(master)
    """,
    "masters in the optimizer": """
        def update(p, change, state):
            p.copy_(state.setdefault("wide", p.float()).add_(change))
        train(model, Careful(model.parameters(), update))
    """,
    "Kahan summation": """
        def update(p, change, state):
            owed, old = state.setdefault("kahan", torch.zeros_like(p)).add_(change), p.clone()
            owed.add_(old - p.add_(owed))
        train(model, Careful(model.parameters(), update))
    """,
    "stochastic rounding": """
        def update(p, change, state):
            bits = (p + change).view(torch.int32) + torch.randint(1 << 16, p.shape).int()
            p.copy_((bits & -65536).view(torch.float32))
        train(model, Careful(model.parameters(), update))
    """,
}


@pytest.mark.parametrize("case", SOUND_TRAINING)
def test_sound_pytorch_training_is_not_reported(tmp_path, case):
    examination = on_torch(tmp_path, SOUND_TRAINING[case])
    assert findings(examination) == []
    assert len(examination.trace["steps"]) == 3


def test_a_rate_that_is_still_rising_gives_only_a_note(tmp_path):
    examination = on_torch(tmp_path, f"train(model, {ADAM}, rates=[0, 1e-6, 2e-6, 3e-6, 4e-6])")
    assert findings(examination) == []
    assert any("still rising" in note for note in examination.notes)


def test_a_repair_is_kept_though_it_uncovers_lost_updates(tmp_path):
    source = """
        model = net(torch.float16)
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-12)
        for _ in range(3):
            optimizer.zero_grad()
            out = model(torch.randn(6, 8).half()) + 300
            loss = out.square().float().square().mean() / 1e9
            loss.backward()
            optimizer.step()
    """
    before = on_torch(tmp_path, source)
    assert [each.fault.code for each in before.findings] == ["PRC501"]
    after = Repairer(examiner(tmp_path, "pytorch")).repair(before)
    assert findings(after) == [("PRC409", "optimizer.step()")]


FIT = """
    keras.mixed_precision.set_global_policy("{policy}")
    hidden = keras.layers.Dense(24, name="hidden", use_bias=False)
    model = keras.Sequential([keras.Input((8,)), hidden, keras.layers.Dense(3, name="last")])
    model.compile({optimizer}, "mse")
    model.fit(np.random.randn(24, 8), np.ones((24, 3)), batch_size=4)
"""


def fitted(root, flavour, policy, optimizer):
    head = IMPORTS if flavour.startswith("keras") else "import keras\nimport numpy as np\n"
    source = FIT.format(policy=policy, optimizer=f"keras.optimizers.{optimizer}")
    return examine(root, source, flavour, head)


@pytest.mark.parametrize(
    ("flavour", "policy"),
    [("keras3", "bfloat16"), ("keras2", "float16"), ("jax", "bfloat16"), ("torch", "bfloat16")],
)
def test_keras_updates_that_round_away_are_reported(tmp_path, flavour, policy):
    examination = fitted(tmp_path, flavour, policy, "SGD(1e-5)")
    ((code, text),) = findings(examination)
    assert (code, text[:9]) == ("PRC409", "model.fit")
    (message,) = messages(examination)
    assert share(message) > 80
    assert f"the {policy} weights" in message and "`hidden/kernel` loses" in message
    assert "last/bias" not in message  # It starts at zero, where nothing is too small.


def test_keras_adam_moves_no_bfloat16_weight_at_any_rate(tmp_path):
    """Its `beta_2` of 0.999 rounds to 1, so the bias correction is 0."""
    (message,) = messages(fitted(tmp_path, "keras3", "bfloat16", "Adam(1e-2)"))
    assert "`hidden/kernel` loses 100%" in message


@pytest.mark.parametrize(
    ("policy", "optimizer"),
    [("mixed_bfloat16", "SGD(1e-5)"), ("bfloat16", "SGD(0.3)"), ("bfloat16", "SGD(0.0)")],
)
def test_sound_keras_training_is_not_reported(tmp_path, policy, optimizer):
    examination = fitted(tmp_path, "keras3", policy, optimizer)
    assert findings(examination) == []
    assert len(examination.trace["steps"]) == 3


WAVES = """
class Waves(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("speeds", 500 ** -torch.linspace(0, 1, 6), persistent=False)

    def forward(self, length):
        steps = torch.arange(length).float()[None, None]
        return (self.speeds[None, :, None].float() @ steps).transpose(1, 2).sin()

waves = nn.ModuleList([Waves(), Waves()])
"""


@pytest.mark.parametrize(
    "cast", ["waves.half()", "waves.bfloat16()", "waves.to(torch.bfloat16).float()"]
)
def test_a_rounded_buffer_is_named_once_at_its_cast(tmp_path, cast):
    examination = on_torch(tmp_path, f"{WAVES}{cast}\nfor each in waves: each(8000)")
    assert findings(examination) == [("PRC221", cast)]
    (found,) = examination.findings
    assert "`speeds` of `Waves`" in found.diagnostic.message and "`sin`" in found.diagnostic.message
    assert len(found.diagnostic.related) == 2


HARMLESS_BUFFERS = {
    "short sequences": WAVES + "waves.bfloat16()[0](16)",
    "restored": WAVES + "waves.bfloat16()[0].speeds = Waves().speeds\nwaves[0](8000)",
    "overwritten": WAVES + "waves.bfloat16()[0].speeds.fill_(0.5)\nwaves[0](8000)",
    "batch norm": """
        norm = nn.BatchNorm1d(4).eval()
        norm.running_mean.fill_(100.3)
        norm.bfloat16()(torch.randn(5, 4).bfloat16() + 100)
    """,
    "a mask and a table": """
        model.register_buffer("mask", torch.full((3, 3), -1e9).triu(1))
        model.register_buffer("table", torch.randn(3, 8))
        model.bfloat16()
        (model(torch.randn(3, 8).bfloat16() + model.table) + model.mask).softmax(-1)
    """,
}


@pytest.mark.parametrize("case", HARMLESS_BUFFERS)
def test_a_buffer_whose_rounding_does_no_harm_is_not_reported(tmp_path, case):
    examination = on_torch(tmp_path, HARMLESS_BUFFERS[case])
    assert "PRC221" not in dict(findings(examination))


AVERAGE = """
    model = net(torch.float32)
    average = copy.deepcopy(model).to(torch.{dtype})
    @torch.no_grad()
    def follow():
        for old, new in zip(average.parameters(), model.parameters()):
            {update}
    train(model, torch.optim.SGD(model.parameters(), lr=0.1), after=follow)
"""


@pytest.mark.parametrize(
    ("dtype", "update", "stops"),
    [
        ("bfloat16", "old.data.mul_(0.9995).add_(new, alpha=0.0005)", True),
        ("bfloat16", "old.lerp_(new.bfloat16(), 0.0005)", True),
        ("float16", "torch._foreach_lerp_([old], [new.half()], 0.0001)", True),
        ("bfloat16", "old.mul_(0.9).add_(new, alpha=0.1)", False),
        ("bfloat16", "old.lerp_(new.bfloat16(), 0.1)", False),
        ("float32", "old.lerp_(new, 0.0005)", False),
        ("bfloat16", "old.abs().add_(1e-6)", False),
    ],
)
def test_a_moving_average_is_reported_if_it_stops(tmp_path, dtype, update, stops):
    examination = on_torch(tmp_path, AVERAGE.format(dtype=dtype, update=update))
    assert findings(examination) == [("PRC220", update)] * stops


@pytest.mark.parametrize(("terms", "stops"), [(300, True), (200, False)])
def test_a_running_sum_is_reported_once_it_stops(tmp_path, terms, stops):
    source = f"""
        seen = torch.zeros((), dtype=torch.bfloat16)
        for _ in range({terms}):
            seen += 1
    """
    assert findings(on_torch(tmp_path, source)) == [("PRC220", "seen += 1")] * stops
