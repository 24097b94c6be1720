"""A file that is hard to analyse costs only itself."""

import pytest
from scratch import LEGACY, MIGRATED, findings, lint, project

REGION = "import torch\nwith torch.cuda.amp.autocast():\n    y = "
HARD = {
    "a long sum": REGION + " + ".join(["torch.ones(1)"] * 5000),
    "a long chain of calls": REGION + "x" + ".add(1)" * 2500,
    "a long chain of attributes": REGION + "x" + ".a" * 5000,
    "a long chain of elif": "import torch\nif x == 0:\n    torch.cuda.amp.autocast()\n"
    + "".join(f"elif x == {n}:\n    y = {n}\n" for n in range(1, 1500)),
}


@pytest.mark.parametrize("jobs", ["1", "2"])
@pytest.mark.parametrize("kind", HARD)
def test_the_other_files_are_reported_and_fixed(tmp_path, kind, jobs):
    project(tmp_path, {"good.py": LEGACY, "hard.py": HARD[kind] + "\n"}, 'torch-version = "2.4"')
    done = lint(tmp_path, "--output-format", "concise", "--jobs", jobs)
    assert "good.py:3:1: PRC102" in done.stdout
    assert "hard.py" in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    lint(tmp_path, "--fix", "--jobs", jobs)
    assert (tmp_path / "good.py").read_text() == MIGRATED


def test_layers_that_refer_to_each_other_are_analysed(tmp_path):
    source = """\
import tensorflow as tf

class Block(tf.keras.layers.Layer):
    def __init__(self, owner):
        super().__init__()
        self.owner = owner

class Net(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.block = Block(self)
        self.block.owner = self

    def call(self, x):
        return x + tf.zeros(3)

tf.keras.mixed_precision.set_global_policy("mixed_float16")
Net()(tf.ones(3))
"""
    assert findings(project(tmp_path, {"net.py": source})) == [("net.py", 15, "PRC204")]
