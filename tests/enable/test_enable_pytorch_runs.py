"""`enable` on real PyTorch, and on the libraries that train with it."""

import os
import shutil
import textwrap
from pathlib import Path

import pytest
from enable import torch_loops
from enable.enable_support import patched, proved
from scratch import lint, project
from verify.verify_support import TRAINERS

from precision_lint.runtime import environments

pytestmark = pytest.mark.tensorflow

SCRIPT = Path(__file__).parents[1] / "pytorch/fixtures/trainer.py"
BERT = """
import torch
import transformers

sizes = dict(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32)
model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=64, **sizes))
rows = [{"input_ids": ids, "labels": ids[0] % 2} for ids in torch.randint(64, (32, 6))]
loader = torch.utils.data.DataLoader(rows, 4)
"""
OWNERS = {
    "own loop": """
        optimizer = torch.optim.AdamW(model.cuda().parameters())
        for batch in loader:
            loss = model(batch["input_ids"].cuda(), labels=batch["labels"].cuda()).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    """,
    "Trainer": """
        settings = transformers.TrainingArguments("out", report_to="none", save_strategy="no")
        transformers.Trainer(model, settings, train_dataset=rows).train()
    """,
    "Lightning": """
        import lightning

        class Task(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.model = model

            def training_step(self, batch):
                return self.model(**batch).loss

            def configure_optimizers(self):
                return torch.optim.AdamW(self.parameters())

        lightning.Trainer(max_epochs=1, logger=False).fit(Task(), loader)
    """,
    "Accelerate": """
        from accelerate import Accelerator

        accelerator, optimizer = Accelerator(), torch.optim.AdamW(model.parameters())
        model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
        for batch in loader:
            accelerator.backward(model(**batch).loss)
            optimizer.step()
            optimizer.zero_grad()
    """,
}


def on_pytorch(root, source, recipe=environments.TORCH, **options):
    project(root, {"train.py": source})
    return proved(root / "train.py", None, recipe=recipe, **options)


def enable(root, *arguments):
    python = str(environments.interpreter(environments.TORCH))
    return lint(root, "enable", "train.py", "--python", python, *arguments)


@pytest.mark.parametrize("name", torch_loops.LOOPS)
def test_a_run_gives_the_patch_that_a_person_would_write(tmp_path, name):
    before, after = torch_loops.sides(name)
    account = on_pytorch(tmp_path, before)
    assert patched(account) == after
    assert not account.obstacles() and account.proof.share == 1


def test_multiply_adds_are_counted_by_dtype_in_training_alone(tmp_path):
    source = """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.conv, self.head = nn.Conv1d(2, 8, 3), nn.Linear(4, 5)

            def forward(self, x):
                x = self.conv(x)
                with torch.autocast("cuda", enabled=False):
                    return self.head(x.float())

        model = Net().cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        model(torch.randn(1, 2, 6).cuda()).mean().backward()
        optimizer.step()
        with torch.no_grad():
            model(torch.randn(64, 2, 6).cuda())
    """
    account = on_pytorch(tmp_path, torch_loops.HEAD + textwrap.dedent(source))
    assert account.proof.multiply_adds == {"float16": 8 * 4 * 2 * 3, "float32": 8 * 4 * 5}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("owner", OWNERS)
def test_a_library_model_comes_through_whoever_owns_the_loop(tmp_path, owner, dtype):
    source = BERT + textwrap.dedent(OWNERS[owner])
    account = on_pytorch(tmp_path, source, TRAINERS, policy=f"mixed_{dtype}")
    assert not account.obstacles() and account.proof.multiply_adds[dtype]
    assert ("autocast" in patched(account)) == (owner == "own loop")
    assert {step.scale[1] > 1 for step in account.proof.result.steps} == {dtype == "float16"}


def test_a_switch_that_is_off_is_named_after_the_run(tmp_path):
    _, after = torch_loops.sides("optimizers that share a backward pass")
    source = after.replace("float16)", "float16, enabled=AMP)").replace(
        'r("cuda")', "r(enabled=AMP)"
    )
    account = on_pytorch(tmp_path, f"AMP = False\n{source}")
    assert "which depends on `AMP`" in account.switch and not account.changes


def test_fix_reuses_the_proof_of_the_one_run_of_the_original(tmp_path):
    script = Path(shutil.copy(SCRIPT, tmp_path / "train.py"))
    first = enable(tmp_path, "--html", "page.html")
    assert first.stderr.count("Running the original") == 1
    assert "Its speed was not measured" in first.stderr and "step time" not in first.stderr
    second = enable(tmp_path, "--fix")
    assert "Running" not in second.stderr and second.stdout == first.stdout
    assert "Enabled `mixed_float16` in 1 file." in second.stderr
    for piece in ('torch.autocast("cpu"', "self.scaler.step(self.optimizer)", "torch.finfo("):
        assert piece in script.read_text()
    assert "It already sets" in lint(tmp_path, "enable", "train.py", "--no-run").stderr


@pytest.mark.parametrize("changed", ["script", "data", "new file", "variable", "arguments"])
def test_a_changed_input_is_proved_again(tmp_path, monkeypatch, changed):
    data = tmp_path / "data.txt"
    data.write_text("1")
    root = project(tmp_path / "project", {"train.py": f"open({str(data)!r})\n{SCRIPT.read_text()}"})
    assert enable(root).returncode == 0
    if changed == "variable":
        monkeypatch.setenv("BATCH_SIZE", "4")
    if path := {"script": root / "train.py", "data": data, "new file": root / "last.pt"}.get(
        changed
    ):
        with path.open("a") as file:
            file.write(os.linesep)
    again = enable(root, "--fix", *["--", "more"] * (changed == "arguments"))
    assert again.returncode == 0 and "Running the original" in again.stderr
