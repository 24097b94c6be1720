"""The ways in which a project's precision is set, and what `--assume-policy` then checks."""

import pytest
from scratch import findings, lint, project

NET = """\
import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 8)

    def forward(self, x):
        return self.layer(x)
"""
IMPORTS = """\
import deepspeed, lightning, torch, transformers
from accelerate import Accelerator
from net import Net
from torch.distributed import fsdp
"""
FLOAT16, BFLOAT16 = "cuda float16 autocast", "cuda bfloat16 autocast"


def summary(folder, setup, **others):
    return lint(project(folder, {"net.py": NET, "main.py": IMPORTS + setup, **others})).stderr


@pytest.mark.parametrize(
    ("setup", "modes"),
    [
        ("lightning.Trainer(precision=16)", FLOAT16),
        ("lightning.Trainer(precision='bf16-true')", "bfloat16 cast"),
        ("lightning.Fabric(precision='bf16-mixed' if input() else 32)", BFLOAT16),
        ("choices = 'no', 'fp16'; Accelerator(mixed_precision=input(choices))", FLOAT16),
        ("Accelerator(mixed_precision='bf16').prepare(Net())(torch.ones(8))", BFLOAT16),
        ("transformers.TrainingArguments(fp16=False, bf16=bool(input()))", BFLOAT16),
        ("fsdp.MixedPrecisionPolicy(param_dtype=torch.bfloat16)", "bfloat16 cast"),
        ("deepspeed.initialize(config={'fp16': {'enabled': True}})", "float16 cast"),
        ("torch.set_default_dtype(torch.bfloat16)", "bfloat16 cast"),
        ("Net.from_pretrained('.', torch_dtype=torch.float16)", "float16 cast"),
    ],
)
def test_code_sets_a_mode(tmp_path, setup, modes):
    said = summary(tmp_path, setup)
    assert f"Checked 1 of 1 layer under {modes}." in said
    assert "is not known" not in said


@pytest.mark.parametrize(
    "setup",
    [
        "lightning.Trainer(precision=32)",
        "Accelerator(mixed_precision='no')",
        "transformers.TrainingArguments(fp16=False)",
        "deepspeed.initialize(config={'fp16': {'enabled': 'auto'}})",
        "transformers.AutoModel.from_pretrained('.', torch_dtype=torch.float16)",
    ],
)
def test_code_sets_no_mode_for_the_projects_own_layers(tmp_path, setup):
    assert "for lack of a half-precision mode: `Net`" in summary(tmp_path, setup)


@pytest.mark.parametrize(
    ("name", "text", "modes"),
    [
        ("zero.json", '\ufeff{\r\n\t"bf16": {"enabled": true}\r\n}', "bfloat16 cast"),
        ("launch.yaml", "distributed_type: MULTI_GPU\nmixed_precision: fp16\n", FLOAT16),
        ("launch.yml", "distributed_type: DEEPSPEED\nmixed_precision: fp16\n", "float16 cast"),
    ],
)
def test_a_config_file_sets_a_mode_and_is_read_again(tmp_path, name, text, modes):
    assert "sets is not known" in summary(tmp_path, "Accelerator()", **{"bad.json": '{"fp16'})
    (tmp_path / name).write_bytes(text.encode())
    said = lint(tmp_path).stderr
    assert f"Checked 1 of 1 layer under {modes}." in said
    assert "is not known" not in said


def test_a_finding_names_the_line_of_the_config_file(tmp_path):
    files = {
        "net.py": NET.replace("(x)\n", "(x) - 1e9\n"),
        "main.py": IMPORTS,
        "zero.json": '{\n  "steps": 1,\n  "fp16": {"enabled": true}\n}',
    }
    assert "(set at zero.json:3;" in lint(project(tmp_path, files)).stdout


PIPELINE = """\
import torch


class Schedule:
    def __init__(self):
        self.kept = torch.linspace(1, 0, 1000)

    def step(self, sample: torch.Tensor, time):
        return self.kept[time] * sample

    def add_noise(self, samples: torch.Tensor, times):
        return self.kept[times].view(-1, 1) * samples


class Pipeline:
    def __init__(self, unet):
        self.unet = unet

    def __call__(self):
        self.unet(torch.randn(1, 8, dtype=self.unet.dtype))
        return self.unet(torch.randn(1, 8))


def waves(count, dtype=torch.float32):
    return torch.arange(count, dtype=dtype).sin()
"""


def test_an_assumed_cast_reaches_plain_classes_and_dtype_parameters(tmp_path):
    project(tmp_path, {"main.py": PIPELINE})
    assert findings(tmp_path) == []
    assert findings(tmp_path, "--assume-policy=bfloat16") == [
        ("main.py", 12, "PRC204"),
        ("main.py", 21, "PRC210"),
        ("main.py", 25, "PRC207"),
    ]


def test_dtypes_that_only_cuda_gives(tmp_path):
    source = """\
import torch

with torch.autocast("cuda"):
    hidden = torch.nn.Linear(8, 8)(torch.ones(8))
    written = torch.exp(hidden, out=torch.empty_like(hidden))
    normed = torch.nn.RMSNorm(8)(hidden)
with torch.autocast("cuda", dtype=torch.bfloat16):
    states = torch.nn.RNN(8, 8)(torch.ones(4, 8))[0]
"""
    project(tmp_path, {"main.py": source, "requirements.txt": "torch==2.10.0"})
    shown = lint(tmp_path, "dtypes", "main.py").stdout
    assert all(f"{name}: float16" in shown for name in ("written", "normed", "states"))
    (tmp_path / "requirements.txt").write_text("torch>=2.13")
    assert "normed: float32" in lint(tmp_path, "dtypes", "main.py").stdout


def test_a_cast_is_lent_only_to_what_its_script_imports_and_not_beside_autocast(tmp_path):
    norm = NET.replace("self.layer(x)", "x * x.pow(2).mean().rsqrt()")
    serving = "import torch, served\ndef serve(net):\n    net.to(torch.half)\n"
    project(tmp_path, {"served.py": norm, "other.py": norm, "serve.py": serving})
    assert findings(tmp_path) == [("served.py", 10, "PRC213")]
    (tmp_path / "train.py").write_text("import torch\ntorch.autocast('cuda')\n")
    assert findings(tmp_path) == []
