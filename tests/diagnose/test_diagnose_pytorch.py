"""Diagnoses plain PyTorch scripts on real PyTorch."""

import subprocess
import sys

import pytest
from diagnose import diagnose_support
from diagnose.diagnose_support import examiner, findings
from scratch import project

from precision_lint.runtime.diagnosis.repairer import Repairer

pytestmark = pytest.mark.tensorflow

HEAD = """\
import torch
from torch import nn
from torch.nn import functional as F

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(4, 8), nn.Linear(8, 2)

    def forward(self, x):
        return self.last(middle(self.first(x)))

def train(weight=1.0, scaled=True):
    model = Net().cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    scaler = torch.amp.GradScaler(enabled=scaled)
    for _ in range(40):
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            loss = F.mse_loss(model(torch.randn(8, 4).cuda()), torch.full((8, 2), 9.0).cuda())
        scaler.scale(loss * weight).backward()
        scaler.unscale_(optimizer)
        print(nn.utils.clip_grad_norm_(model.parameters(), 1.0).item())
        scaler.step(optimizer)
        scaler.update()
"""


def examine(root, *lines, call="train()"):
    source = "".join(["def middle(h):\n", *(f"    {line}\n" for line in lines), call, "\n"])
    return diagnose_support.examine(root, source, "pytorch", HEAD)


def faults(examination):
    """The codes of the run itself, whichever of the linter's rules name the same faults."""
    lines = [line for _, line in findings(examination)]
    return list(zip((each.fault.code for each in examination.findings), lines, strict=True))


@pytest.mark.parametrize(
    "lines",
    [
        ["return h.relu()"],
        ["return h.masked_fill(h < h.mean(-1, True), float('-inf')).softmax(-1)"],
        ["h = h.clone()", "h[:, 0] = -torch.inf", "return h.softmax(-1)"],
        ["spoilt = h.detach() / 0", "spoilt.nan_to_num_(0, 0, 0)", "return h + spoilt"],
        ["g = h.detach().sqrt()", "return h + torch.where(g.isnan(), 0, g)"],
        ["out = torch.empty_like(h)", "out[:4], out[4:] = h[:4], h[4:]", "return out"],
        ["return h / ((h * 1000) ** 2).sum().sqrt() * 1000"],  # CUDA's autocast lifts these
        [
            "from torch.utils.checkpoint import checkpoint as c",
            "return c(lambda g: nn.GELU()(g).softmax(-1), h, use_reentrant=False)",
        ],
    ],
)
def test_sound_code_has_no_finding_though_its_first_steps_overflow(tmp_path, lines):
    examination = examine(tmp_path, *lines)
    assert findings(examination) == []
    assert [step["skipped"] for step in examination.trace["steps"]].count(False) == 3
    assert examination.trace["steps"][0]["skipped"]
    assert any("not CUDA's numerics" in note for note in examination.notes)


@pytest.mark.parametrize(
    ("lines", "code", "row", "words"),
    [
        (["g = h * 1000", "g = g * g", "return g.tanh() * g"], "PRC501", 1, "`mul` in the layer"),
        (["g = h * 1000", "g.mul_(1000)", "return g"], "PRC501", 1, "overflows float16"),
        (["g = h.clone()", "g[:, :2] *= 1e9", "return g"], "PRC501", 1, "overflows float16"),
        (["g = h * 0", "return g / (g + 1e-8)"], "PRC501", 1, "has no finite result"),
        (["g = h / 0 * 0", "g.isnan().sum().item()", "return h"], "PRC501", 0, "test for NaN"),
        (["g = h * 0", "return g.sqrt()"], "PRC502", 1, "the gradient of `sqrt`"),
        (["return h.masked_fill(h < 0, -1e9).softmax(-1)"], "PRC501", 0, "float16 cannot hold"),
        (["out = torch.zeros(8, 8)", "out[[0]] = h[[0]]", "return h"], "PRC210", 1, "index_put_"),
        (["return torch.lerp(h, h.float(), 0.5)"], "PRC204", 0, "float32 meets float16"),
        (["h.detach().bfloat16().numpy()", "return h"], "PRC211", 0, "does not take bfloat16"),
    ],
)
def test_a_fault_is_found_at_its_line(tmp_path, lines, code, row, words):
    examination = examine(tmp_path, *lines)
    assert faults(examination) == [(code, lines[row])]
    assert words in examination.findings[0].diagnostic.message
    assert "could not go on" not in examination.findings[0].diagnostic.message


UNSCALE, STEP = "scaler.unscale_(optimizer)", "scaler.step(optimizer)"
CLIP = "print(nn.utils.clip_grad_norm_(model.parameters(), 1.0).item())"
ANEW = "scaler = torch.amp.GradScaler()"
BY_HAND = "[p.grad.data.div_(scaler.get_scale()) for p in model.parameters()]; optimizer.step()"


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"scaler.scale(loss * weight)": "loss"}, [("PRC302", "loss.backward()")]),
        ({UNSCALE: "optimizer.step()"}, [("PRC303", "optimizer.step()")]),
        ({STEP: UNSCALE + "  # again"}, [("PRC304", UNSCALE + "  # again")]),
        ({UNSCALE: "pass"}, [("PRC307", CLIP)]),
        ({"scaler.update()": "pass"}, [("PRC308", UNSCALE)]),
        ({"optimizer.zero_grad()": ANEW}, [("PRC309", ANEW)]),
        ({"Net().cuda()": "Net().half()"}, [("PRC404", "model = Net().half()")]),
        ({UNSCALE: "pass", "(), 1.0)": "(), scaler.get_scale())"}, []),
        ({UNSCALE: BY_HAND, "* weight": "/ 1e3", STEP: "pass", "scaler.update()": "pass"}, []),
    ],
)
def test_a_wrong_use_of_the_scaler_is_found(tmp_path, edits, expected):
    head = HEAD
    for old, new in edits.items():
        assert old in head
        head = head.replace(old, new)
    examination = diagnose_support.examine(tmp_path, "middle = F.relu\ntrain()", "pytorch", head)
    assert faults(examination) == expected


def test_a_region_around_the_whole_loop_is_found_if_it_caches(tmp_path):
    region = 'with torch.autocast("cuda"):'
    call = region + "\n    train(1e-3)"
    assert faults(examine(tmp_path, "return h", call=call)) == [("PRC408", region)]
    uncached = call.replace('"cuda"', '"cuda", cache_enabled=False')
    assert faults(examine(tmp_path, "return h", call=uncached)) == []


def test_an_overflow_in_the_backward_pass_names_the_forward_operation(tmp_path):
    lines = "g = h * 1e-4", "g = g * 3e4", "return g"
    examination = examine(tmp_path, *lines, call="train(100.0, scaled=False)")
    assert faults(examination) == [("PRC501", lines[1])]
    assert "the gradient of `mul`" in examination.findings[0].diagnostic.message


def test_small_gradients_flush_to_zero_only_without_a_scaler(tmp_path):
    assert findings(examine(tmp_path, "return h", call="train(1e-9)")) == []
    examination = examine(tmp_path, "return h", call="train(1e-9, scaled=False)")
    assert [each.fault.code for each in examination.findings] == ["PRC503"]
    assert "GradScaler" in examination.findings[0].fault.help


def test_an_overflow_that_ends_as_zero_gets_the_linters_name_and_fix(tmp_path):
    source = """
class Norm(nn.Module):
    def forward(self, x):
        x = x * 600
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-4)

middle = Norm()
train(1e-3)
"""
    before = diagnose_support.examine(tmp_path, source, "pytorch", HEAD)
    codes = [(f.fault.code, f.diagnostic.code) for f in before.findings]
    assert codes == [("PRC504", "PRC213"), ("PRC503", "PRC503")]  # No gradient passes the zero.
    after = Repairer(examiner(tmp_path, "pytorch")).repair(before)
    assert findings(after) == []
    assert "x.float() * x.float()" in after.program.read(tmp_path / "train.py").decode()


def test_a_cancellation_is_a_jump_in_the_error(tmp_path):
    examination = examine(tmp_path, "return (h + 3000) - 3000", call="train(1e-3)")
    assert [each.fault.code for each in examination.findings] == ["PRC504"]


@pytest.mark.parametrize(
    ("lines", "applied"),
    [
        (["return (h * 300) * (h * 300) / 9e4"], "(h * 300).float() * (h * 300).float()"),
        (
            ["g = h * 300", "s = g @ g.T", "return s / 1e6"],
            "autocast(g.device.type, enabled=False)",
        ),
    ],
)
def test_a_repair_is_kept_if_a_run_confirms_it(tmp_path, lines, applied):
    before = examine(tmp_path, *lines, call="train(1e-4)")
    assert [each.fault.code for each in before.findings] == ["PRC501"]
    after = Repairer(examiner(tmp_path, "pytorch")).repair(before)
    assert findings(after) == []
    assert applied in after.program.read(tmp_path / "train.py").decode()


def test_the_command_finds_an_environment_by_itself(tmp_path):
    project(tmp_path, {"train.py": HEAD + "middle = lambda h: h * 1e3 * 1e3\ntrain()\n"})
    command = [sys.executable, "-m", "precision_lint", "diagnose", "train.py", "--html", "p.html"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert done.stdout.startswith("train.py:26:20: PRC")
    assert "Net.first" in (tmp_path / "p.html").read_text()


ATTENTION = """
@torch.library.custom_op("example::attend", mutates_args=())
def attend(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return x.clone(), torch.tensor([0.0, torch.inf])

@torch.library.custom_op("example::attend_backward", mutates_args=())
def attend_backward(gradient: torch.Tensor, saved: torch.Tensor) -> torch.Tensor:
    return gradient * 1000

def save(ctx, inputs, output):
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(output[1])

attend.register_autograd(
    lambda ctx, gradient, _: attend_backward(gradient, *ctx.saved_tensors), setup_context=save
)
train(weight=0.1)
"""


def test_the_padding_that_a_kernel_saves_is_not_blamed_for_an_overflow_of_the_scale(tmp_path):
    """CUDA's memory-efficient attention pads its saved `logsumexp` with inf, as this does."""
    examination = examine(tmp_path, "return attend(h)[0]", call=ATTENTION)
    assert (
        examination.trace["steps"][0]["skipped"] and not examination.trace["steps"][-1]["skipped"]
    )
    assert findings(examination) == []
