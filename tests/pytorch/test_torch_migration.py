"""`torch.cuda.amp` and `apex.amp` become `torch.amp`, and each call means what it meant."""

import pytest
from pytorch.torch_support import fixed, lint
from scratch import project

from precision_lint.config.settings import Settings
from precision_lint.config.targets import Targets

HALF = "dtype=torch.float16"
CALLS = {
    "torch.cuda.amp.autocast(on)": f'torch.amp.autocast("cuda", enabled=on, {HALF})',
    "torch.cuda.amp.autocast(False)": (
        'torch.amp.autocast("cuda", enabled=False, dtype=torch.float16)'
    ),
    "torch.cuda.amp.autocast(on, kind)": 'torch.amp.autocast("cuda", enabled=on, dtype=kind)',
    "torch.cpu.amp.autocast()": 'torch.amp.autocast("cpu", dtype=torch.bfloat16)',
    "torch.cuda.amp.autocast_mode.autocast()": f'torch.amp.autocast("cuda", {HALF})',
    "partial(torch.cuda.amp.autocast)": f'partial(torch.amp.autocast, "cuda", {HALF})',
    "torch.cuda.amp.GradScaler(1024.0)": 'torch.amp.GradScaler("cuda", 1024.0)',
    "torch.cuda.amp.GradScaler(**given)": 'torch.amp.GradScaler("cuda", **given)',
    "torch.cuda.amp.custom_fwd(f)": 'torch.amp.custom_fwd(f, device_type="cuda")',
    "torch.get_autocast_gpu_dtype()": 'torch.get_autocast_dtype("cuda")',
    "torch.set_autocast_cpu_enabled(on)": 'torch.set_autocast_enabled("cpu", on)',
    "torch.is_autocast_enabled()": "torch.is_autocast_enabled()",
}


@pytest.mark.parametrize("old", CALLS)
def test_call(old):
    assert fixed(f"import torch\n\nx = {old}\n") == f"import torch\n\nx = {CALLS[old]}\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('f"{torch.cuda.amp.GradScaler()}"', """f"{torch.amp.GradScaler('cuda')}\""""),
        ("f'{torch.cuda.amp.GradScaler()}'", """f'{torch.amp.GradScaler("cuda")}'"""),
        ('f"{torch.cuda.amp.GradScaler()=}"', 'f"{torch.cuda.amp.GradScaler()=}"'),
    ],
)
def test_a_fix_inside_an_f_string_runs_on_every_python_and_prints_the_same(before, after):
    assert fixed(f"import torch\nprint({before})\n") == f"import torch\nprint({after})\n"


@pytest.mark.parametrize(
    "text",
    [
        "try:\n    from torch.amp import GradScaler\nexcept ImportError:\n"
        "    from torch.cuda.amp import GradScaler\nGradScaler()\n",
        "def make():\n    if hasattr(torch.amp, 'GradScaler'):\n"
        "        return torch.amp.GradScaler('cuda')\n    return torch.cuda.amp.GradScaler()\n",
        "from packaging.version import Version\nif Version(torch.__version__) < Version('2.3'):\n"
        "    scaler = torch.cuda.amp.GradScaler()\n",
        "from torch.cuda import amp\ndef volume(amp):\n    return amp.autocast\n",
    ],
)
def test_a_fallback_or_another_thing_of_that_name_is_left(text):
    assert lint("import torch\n" + text).codes == set()


@pytest.mark.parametrize(("version", "safety"), [("2.3", "safe"), (None, "unsafe"), ("1.13", None)])
def test_the_lowest_version_decides(version, safety):
    (found,) = lint("import torch\n\ntorch.cuda.amp.GradScaler()\n", version=version).diagnostics
    assert (found.fix and found.fix.applicability) == safety


def test_an_old_version_gets_the_old_name_of_the_new_autocast():
    text = "import torch\n\nx = torch.cuda.amp.autocast(False)\n"
    assert fixed(text, version="1.10").endswith(
        'torch.autocast("cuda", enabled=False, dtype=torch.float16)\n'
    )


@pytest.mark.parametrize(
    ("files", "lowest"),
    [
        ({"requirements.txt": "torch==2.4.1+cu121\ntorchvision>=0.1\n"}, "2.4"),
        ({"requirements.txt": "torch>2.2,<3\n"}, "2.2"),
        ({"requirements.txt": "torch\n"}, None),
        ({"environment.yml": "dependencies:\n  - pytorch::pytorch=1.13.1\n"}, "1.13"),
        ({"requirements.txt": "torch==2.5", "setup.py": "setup(requires=['torch>=2.1'])"}, "2.1"),
    ],
)
def test_the_lowest_version_is_read(tmp_path, files, lowest):
    floor = Targets(Settings(project(tmp_path, files))).torch
    assert (floor and floor.version) == lowest


APEX = """\
import torch


def train(args, model, optimizer):
    if args.fp16:
        try:
            from apex import amp
        except ImportError:
            raise SystemExit("install Apex")
        model, optimizer = amp.initialize(model, optimizer, opt_level="O1")
    for step, batch in enumerate(batches):
        # One batch.
        outputs = model(**batch)
        loss = criterion(outputs, batch)
        loss = loss / 4
        if args.fp16:
            with amp.scale_loss(loss, optimizer) as scaled:
                scaled.backward()
        else:
            loss.backward()
        if step % 4 == 0:
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()


def evaluate(args, model):
    return model(held_out)
"""


@pytest.mark.parametrize(
    ("level", "advice"),
    [
        ('"O0"', "plain float32"),
        ('"O2"', "no equivalent"),
        ('"O3"', "model.half()"),
        ("args.level", "only a run knows"),
        ('"O1", loss_scale=128', "`loss_scale` has no direct equivalent"),
    ],
)
def test_other_uses_of_apex_are_told_what_to_do(level, advice):
    (found,) = lint(APEX.replace('"O1"', level)).diagnostics
    assert found.fix is None
    assert advice in found.message
