"""What the analysis does at its limits: too many possibilities, and too much to follow."""

import pytest
from scratch import findings, project

from precision_lint.config.settings import Settings
from precision_lint.engine.linting import run

BRANCHES = 40


def codes(tmp_path, source, *others):
    path = tmp_path / "train.py"
    path.write_text("import tensorflow as tf\nimport options\n" + source)
    outcome = run(
        [path, *(tmp_path / name for name in others)],
        Settings(tmp_path, target="keras2", cache=False),
    )
    assert outcome.errors == []
    return [found.code for found in outcome.diagnostics]


def chain(statement):
    keywords = ["if", *["elif"] * (BRANCHES - 1)]
    return "".join(
        f"{word} options.kind == {n}:\n    {statement.format(n=n)}\n"
        for n, word in enumerate(keywords)
    )


def test_a_list_with_many_possible_contents(tmp_path):
    source = "names = ['float32']\n" + chain("names[0] = 'float{n}'")
    source += "tf.keras.mixed_precision.experimental.global_policy().name == names[0]\n"
    assert codes(tmp_path, source) == ["PRC102"]


def test_many_possible_policies(tmp_path):
    source = chain("policy = tf.keras.mixed_precision.Policy('float32')")
    source += "tf.keras.mixed_precision.experimental.set_policy(policy)\n"
    assert codes(tmp_path, source) == ["PRC102"]


def test_a_model_with_many_possible_layers(tmp_path):
    source = "tf.keras.mixed_precision.experimental.set_policy('mixed_float16')\n"
    source += "model = tf.keras.Sequential()\n" + chain("model.add(tf.keras.layers.Dense({n}))")
    assert codes(tmp_path, source) == ["PRC102"]


def test_a_function_with_many_calls_of_itself_leaves_work_for_the_rest(tmp_path):
    source = "tf.keras.mixed_precision.set_global_policy('mixed_float16')\n"
    source += "def walk(node):\n" + "".join(
        f"    if node.kind{n}:\n        node.seen{n} = [walk(node.first), walk(node.rest)]\n"
        for n in range(2 * BRANCHES)
    )
    source += "from parts import head\nwalk(options.tree)\n"
    source += "tf.keras.Sequential([head()]).compile(loss='categorical_crossentropy')\n"
    (tmp_path / "parts.py").write_text(
        "import tensorflow as tf\n"
        "def head():\n    return tf.keras.layers.Dense(3, activation='softmax')\n"
    )
    assert codes(tmp_path, source, "parts.py") == ["PRC201"]


@pytest.mark.parametrize("base", ["a_base", "z_base"])
def test_a_method_that_sets_the_policy_is_followed_however_the_files_sort(tmp_path, base):
    setter = "tf.keras.mixed_precision.set_global_policy"
    files = {
        f"{base}.py": f"""\
import tensorflow as tf
class Base:
    def use_half(self):
        {setter}("mixed_float16")
""",
        "middle.py": f"""\
import tensorflow as tf
from {base} import Base
class Trainer(Base):
    def reset(self):
        {setter}("float32")
    def start(self):
        self.use_half()
""",
    }
    source = """\
from middle import Trainer
class Job:
    trainer = Trainer()
    def work(self):
        self.trainer.start()
        head = tf.keras.layers.Dense(3, activation="softmax")
        tf.keras.Sequential([head]).predict(options.data)
"""
    project(tmp_path, files)
    assert codes(tmp_path, source) == ["PRC201"]


def test_a_tree_of_modules_that_passes_on_a_growing_list_comes_to_an_end(tmp_path):
    source = """import torch
class Tree(torch.nn.Module):
    def __init__(self, levels):
        super().__init__()
        self.levels, self.leaf = levels, torch.nn.Linear(4, 4)
        self.left, self.right = Tree(levels - 1), Tree(levels - 1)
    def forward(self, x, seen=None):
        seen = [] if seen is None else seen
        if self.levels == 1:
            return self.leaf(x) - 1e9
        seen.append(x)
        return self.right(self.left(x, [x, *seen]), [*seen, self.leaf(x)])
"""
    found = findings(project(tmp_path, {"tree.py": source}), "--assume-policy=mixed_float16")
    assert found == [("tree.py", 10, "PRC202")]
