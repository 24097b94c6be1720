"""`enable --no-run` on PyTorch scripts: regions, scalers, and the settings that stand for them."""

import textwrap
from pathlib import Path

import pytest
from enable import torch_loops
from enable.enable_support import patched, unproved
from scratch import lint, project

TRAINER = (Path(__file__).parents[1] / "pytorch/fixtures/trainer.py").read_text()
LOOP = """
model = torch.nn.Linear(8, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in batches:
    loss = model(x).sum()
    loss.backward()
    optimizer.step()
"""


def account_of(root, source, policy="mixed_float16", **others):
    files = {f"{name}.py": textwrap.dedent(text) for name, text in others.items()}
    project(root, {"train.py": textwrap.dedent(source), **files})
    return unproved(root / "train.py", policy=policy)


@pytest.mark.parametrize("name", torch_loops.LOOPS)
def test_the_patch_is_as_a_person_would_write_it(tmp_path, name):
    before, after = torch_loops.sides(name)
    account = account_of(tmp_path, before)
    assert patched(account) == after
    assert not account.obstacles()
    assert not account_of(tmp_path, after).changes


@pytest.mark.parametrize("name", torch_loops.LOOPS)
def test_each_edit_is_listed_at_a_line_that_it_wrote(tmp_path, name):
    before, after = torch_loops.sides(name)
    lines = after.split("\n")
    listed = {
        lines[edit.row - 1].strip(): edit.words for edit in account_of(tmp_path, before).edits
    }
    assert not listed.keys() & {line.strip() for line in before.split("\n")}
    for code, word in (("autocast(", "autocast"), ("GradScaler(", "make"), (".scale(", "scale")):
        assert all(word in listed[line.strip()] for line in lines if code in line)


def test_bfloat16_needs_no_scaler(tmp_path):
    text = patched(account_of(tmp_path, TRAINER, "mixed_bfloat16"))
    assert 'with torch.autocast("cpu", dtype=torch.bfloat16):' in text and "scaler" not in text


@pytest.mark.parametrize(
    ("first", "device"),
    [
        ("# This one never needs cuda.", "cpu"),
        ('"""Ported from tf.keras, and run without cuda."""', "cpu"),
        ('DEVICE = "cuda:1"', "cuda"),
    ],
)
def test_only_code_decides_the_framework_and_the_device(tmp_path, first, device):
    account = account_of(tmp_path, f"{first}\n{TRAINER}")
    assert f'torch.autocast("{device}"' in patched(account)
    assert any("never moves its model" in note for note in account.notes()) == (device == "cpu")


def test_a_library_model_is_known_by_its_use(tmp_path):
    source = "import timm\nimport torch\n" + LOOP.replace(
        "torch.nn.Linear(8, 1)", "timm.create_model(name)"
    )
    assert "float16):\n        loss = model(x)" in patched(account_of(tmp_path, source))


def test_a_function_that_another_program_imports_keeps_its_parameters(tmp_path):
    engine = """
        import torch

        def train(model, optimizer, x):
            loss = model(x).sum()
            loss.backward()
            optimizer.step()
    """
    source = "import torch\nfrom engine import train\n" + LOOP.partition("    loss")[0]
    source += "    train(model, optimizer, x)\n"
    alone = account_of(tmp_path, source, engine=engine)
    assert "def train(model, optimizer, x, scaler):" in patched(alone, "engine.py")
    shared = account_of(tmp_path, source, engine=engine, other="from engine import train\n")
    assert 'GradScaler("cuda")\n\n\ndef train(model, optimizer, x):' in patched(shared, "engine.py")
    assert [path.name for path in shared.other_users] == ["other.py"]


def test_checkpoint_helpers_that_others_share_take_the_scaler_as_an_option(tmp_path):
    utils = """
        def load(saved, model, optimizer=None):
            if optimizer:
                optimizer.load_state_dict(saved["optimizer"])

        def state(optimizer):
            return {"optimizer": optimizer.state_dict()}
    """
    rest = "utils.load(old, model)\nutils.load(utils.state(optimizer), model, optimizer)\n"
    source = f"import torch, utils\n{LOOP}{rest}"
    account = account_of(tmp_path, source, utils=utils, evaluate="import utils\n")
    assert patched(account).endswith(
        "utils.load(old, model)\n"
        "utils.load(utils.state(optimizer, scaler=scaler), model, optimizer, scaler=scaler)\n"
    )
    for piece in (
        "def load(saved, model, optimizer=None, scaler=None):",
        'if scaler and saved.get("scaler"):',
        '"scaler": scaler.state_dict() if scaler else None}',
    ):
        assert piece in patched(account, "utils.py")


def test_a_step_with_a_closure_is_left_to_a_person(tmp_path):
    account = account_of(tmp_path, "import torch\n" + LOOP.replace("step()", "step(lambda: loss)"))
    (obstacle,) = account.obstacles()
    assert "takes no closure" in obstacle and "scaler" not in patched(account)


def test_a_checkpoint_that_is_no_dictionary_is_pointed_out(tmp_path):
    account = account_of(tmp_path, f'import torch\n{LOOP}torch.save(optimizer.state_dict(), "o")\n')
    assert not account.obstacles()
    assert any("saved at train.py:9 without the scaler's" in note for note in account.notes())


def test_a_script_without_a_model_is_exit_1(tmp_path):
    project(tmp_path, {"train.py": "import torch\nprint(torch.ones(2))\n"})
    done = lint(tmp_path, "enable", "train.py", "--no-run")
    assert (done.returncode, done.stdout) == (1, "") and "no call of a model" in done.stderr


@pytest.mark.parametrize(
    ("head", "call", "float16", "bfloat16"),
    [
        (
            "import lightning as L",
            "L.Trainer(max_epochs=1{})",
            'precision="16-mixed"',
            'precision="bf16-mixed"',
        ),
        (
            "from accelerate import Accelerator",
            "Accelerator(cpu=False{})",
            'mixed_precision="fp16"',
            'mixed_precision="bf16"',
        ),
        (
            "from transformers import TrainingArguments",
            'TrainingArguments("out"{})',
            "fp16=True",
            "bf16=True",
        ),
    ],
)
def test_a_trainer_is_told_the_precision(tmp_path, head, call, float16, bfloat16):
    for policy, setting in (("mixed_float16", float16), ("mixed_bfloat16", bfloat16)):
        account = account_of(tmp_path, f"{head}\nowner = {call.format('')}\n", policy)
        assert patched(account) == f"{head}\nowner = {call.format(', ' + setting)}\n"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            """
            import argparse, torch
            parser = argparse.ArgumentParser()
            parser.add_argument("--dtype", default="float32")
            kind = getattr(torch, parser.parse_args().dtype)
            region = torch.autocast("cuda", dtype=kind, enabled=kind != torch.float32)
            """,
            "train.py:6 already has an autocast region, which `--dtype` switches on",
        ),
        (
            """
            import argparse, torch
            parser = argparse.ArgumentParser()
            parser.add_argument("--amp", action="store_true")
            with torch.autocast("cuda", dtype=torch.float16, enabled=parser.parse_args().amp):
                torch.nn.Linear(2, 2)(torch.ones(2))
            """,
            "train.py:5 already has an autocast region, which `--amp` switches on",
        ),
        (
            """
            import torch
            region = None if on_cpu else torch.autocast("cuda", dtype=config.dtype)
            """,
            "train.py:3 already has an autocast region, which depends on `config.dtype` and "
            "`on_cpu`",
        ),
        (
            """
            import lightning
            trainer = lightning.Trainer(precision=config.precision)
            """,
            "train.py:3 already gives Lightning a precision, which depends on `config.precision`",
        ),
        (
            """
            from transformers import HfArgumentParser, TrainingArguments
            (settings,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
            """,
            "train.py:3 reads the Trainer's settings as arguments; pass `--fp16`",
        ),
    ],
    ids=["own flag", "flag of a region that runs", "two settings", "trainer", "command line"],
)
def test_a_setting_that_is_there_is_named_and_nothing_is_added(tmp_path, source, words):
    project(tmp_path, {"train.py": textwrap.dedent(source) + LOOP})
    done = lint(tmp_path, "enable", "train.py", "--no-run")
    assert (done.returncode, done.stdout) == (0, "") and words in done.stderr
