"""Values with more possibilities than the analysis keeps become unknown, and nothing breaks."""

from precision_lint.engine.run import run
from precision_lint.settings import Settings

BRANCHES = 40


def codes(tmp_path, source):
    path = tmp_path / "train.py"
    path.write_text("import tensorflow as tf\nimport options\n" + source)
    outcome = run([path], Settings(tmp_path, target="keras2", cache=False))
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
