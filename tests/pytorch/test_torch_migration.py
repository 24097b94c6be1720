"""`torch.cuda.amp` and `apex.amp` become `torch.amp`, and each call means what it meant."""

from textwrap import dedent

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


def test_an_import_changes_with_all_its_uses():
    before = """\
        from torch.cuda.amp import GradScaler, autocast, custom_bwd


        @custom_bwd
        @autocast(enabled=False)
        def step(scaler: GradScaler):
            return GradScaler(enabled=on)
    """
    after = """\
        import torch
        from torch.amp import GradScaler, autocast, custom_bwd


        @custom_bwd(device_type="cuda")
        @autocast("cuda", enabled=False, dtype=torch.float16)
        def step(scaler: GradScaler):
            return GradScaler("cuda", enabled=on)
    """
    assert fixed(before) == dedent(after)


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


def test_an_import_stays_for_a_use_that_stays():
    text = "from torch.cuda.amp import autocast\n\na = autocast(False)\nb = autocast(**given)\n"
    assert fixed(text) == "import torch\n" + text.replace(
        "autocast(False)", 'torch.amp.autocast("cuda", enabled=False, dtype=torch.float16)'
    )


def test_an_import_stays_for_another_module():
    text = "from torch.cuda.amp import autocast\n"
    other = "from main import autocast\n\na = autocast(False)\n"
    assert lint(text, fix=True, other=other).files["main.py"].decode() == text


def test_a_use_through_another_module_is_spelt_out():
    text = "import torch\nfrom compat import autocast\n\na = autocast(False)\n"
    after = fixed(text, compat="from torch.cuda.amp import autocast\n")
    assert (
        after
        == 'import torch\n\na = torch.amp.autocast("cuda", enabled=False, dtype=torch.float16)\n'
    )


def test_a_name_that_is_imported_further_down_is_not_written():
    text = "from torch.cuda import amp\n\n\ndef f():\n    amp.autocast()\n    import torch\n"
    assert fixed(text) == text


def test_comments_stay_with_their_names_when_an_import_is_split():
    text = "from torch.cuda.amp import (\n    GradScaler,  # stays\n    autocast,  # moves\n)\n"
    after = fixed(text + "autocast(False), wrap(GradScaler)\n")
    assert "GradScaler,  # stays\n" in after


def test_apex_unscales_before_a_helper_touches_the_gradients():
    text = """\
        import torch
        from apex import amp

        def decay():
            for p in model.parameters():
                p.grad.add_(p)

        model, optimizer = amp.initialize(model, optimizer)
        loss = model(x)
        with amp.scale_loss(loss, optimizer) as scaled:
            scaled.backward()
        decay()
        optimizer.step()
    """
    assert ".backward()\nscaler.unscale_(optimizer)\ndecay()\n" in fixed(text)


def test_an_import_stays_for_a_fallback():
    text = """\
        import torch
        from torch.cuda.amp import autocast

        if not hasattr(torch.amp, "custom_fwd"):
            a = autocast(False)
        b = {}
    """
    new = 'torch.amp.autocast("cuda", enabled=False, dtype=torch.float16)'
    assert fixed(text.format("autocast(False)")) == dedent(text.format(new))


def test_a_star_import_is_followed():
    after = fixed("import torch\nfrom torch.cuda.amp import *\n\nGradScaler(8.0)\n")
    assert after.endswith('torch.amp.GradScaler("cuda", 8.0)\n')


def test_the_cache_is_spelt_out_if_a_region_switches_it_off():
    text = 'import torch\n\nwith torch.autocast("cuda", cache_enabled=False):\n    x = {}\n'
    new = f'torch.amp.autocast("cuda", {HALF}, cache_enabled=True)'
    assert fixed(text.format("torch.cuda.amp.autocast()")) == text.format(new)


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


def test_a_scaler_whose_class_is_tested_is_not_safe():
    text = "import torch\n\nisinstance(torch.cuda.amp.GradScaler(), torch.cuda.amp.GradScaler)\n"
    assert [found.fix.applicability for found in lint(text).diagnostics] == ["unsafe"] * 2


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
NATIVE = """\
import torch


def train(args, model, optimizer):
    scaler = torch.amp.GradScaler("cuda", enabled=args.fp16)
    for step, batch in enumerate(batches):
        # One batch.
        with torch.autocast("cuda", dtype=torch.float16, enabled=args.fp16):
            outputs = model(**batch)
            loss = criterion(outputs, batch)
        loss = loss / 4
        if args.fp16:
            scaler.scale(loss).backward()
        else:
            loss.backward()
        if step % 4 == 0:
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            scaler.step(optimizer)
            scaler.update()


def evaluate(args, model):
    with torch.autocast("cuda", dtype=torch.float16, enabled=args.fp16):
        return model(held_out)
"""


def test_apex_under_a_flag():
    assert fixed(APEX) == NATIVE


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
