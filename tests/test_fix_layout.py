"""A fix reads as if a careful person wrote it, however the code around it is laid out."""

import ast
from textwrap import dedent

import pytest
from fixture_support import lint_files

HEAD = "import tensorflow as tf\n"
OLD, NEW = "tf.keras.mixed_precision.experimental", "tf.keras.mixed_precision"
SCALED = f"""{HEAD}{OLD}.set_policy({OLD}.Policy("mixed_float16", loss_scale=128))
model = tf.keras.Sequential([tf.keras.layers.Dense(1, dtype="float32")])
"""


def fixed(files, target="keras2", names=None):
    result = lint_files({name: dedent(t) for name, t in files.items()}, target, names, fix=True)
    return {name: data.decode() for name, data in result.files.items()}


def body(text, target="keras2"):
    return fixed({"a.py": HEAD + dedent(text).lstrip("\n")}, target)["a.py"].removeprefix(HEAD)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            f"x = 1; {OLD}.set_policy(p); y = 2  # two\n",
            f"x = 1; {NEW}.set_global_policy(p); y = 2  # two\n",
        ),
        (f"if a: {OLD}.set_policy(p)\n", f"if a: {NEW}.set_global_policy(p)\n"),
        (
            f"if a:\n\tpass\nelif {OLD}.global_policy().name == b:  # why\n\tf(1,\n\t  2)\n",
            f"if a:\n\tpass\nelif {NEW}.global_policy().name == b:  # why\n\tf(1,\n\t  2)\n",
        ),
        (
            f"@use({OLD}.global_policy())\ndef f(é='é', p={OLD}.global_policy()): ...\n",
            f"@use({NEW}.global_policy())\ndef f(é='é', p={NEW}.global_policy()): ...\n",
        ),
        (f"p = {OLD}.get_layer_policy(a if b else c)\n", "p = (a if b else c).dtype_policy\n"),
        (f"p = {OLD}.get_layer_policy(a.b[0])\n", "p = a.b[0].dtype_policy\n"),
        (
            f"print(f'{{{OLD}.global_policy().name}}')\n",
            f"print(f'{{{NEW}.global_policy().name}}')\n",
        ),
        (
            f"o = (\n    {OLD}.LossScaleOptimizer(\n        o, 'dynamic'))\n",
            f"o = {NEW}.LossScaleOptimizer(o)\n",
        ),
        (
            f"o = {OLD}.LossScaleOptimizer(\n    o,  # inner\n    'dynamic',  # grows\n)\n",
            f"# grows\no = {NEW}.LossScaleOptimizer(\n    o,  # inner\n)\n",
        ),
        (
            f"o = {OLD}.LossScaleOptimizer(o,\n{' ' * 61}8)\n",
            f"o = {NEW}.LossScaleOptimizer(o,\n"
            f"{' ' * 48}dynamic=False,\n{' ' * 48}initial_scale=8)\n",
        ),
        (
            f"if fast:\n    {OLD}.set_policy(p)\nelse:\n    {NEW}.set_global_policy(p)\n",
            f"{NEW}.set_global_policy(p)\n",
        ),
        (
            f"if ask():\n    {OLD}.set_policy(p)\nelse:\n    {NEW}.set_global_policy(p)\n",
            f"if ask():\n    {NEW}.set_global_policy(p)\nelse:\n    {NEW}.set_global_policy(p)\n",
        ),
    ],
)
def test_layout(before, after):
    assert body(f"tf.keras\n{before}") == f"tf.keras\n{after}"


def test_a_long_call_opens_from_the_outside():
    text = SCALED + (
        "model.compile(optimizer=tf.keras.optimizers.SGD(learning_rate=0.01, momentum=0.9),\n"
        '              loss="mse", metrics=["mae"])\n'
    )
    assert fixed({"a.py": text})["a.py"].endswith(
        "model.compile(\n"
        f"    optimizer={NEW}.LossScaleOptimizer(\n"
        "        tf.keras.optimizers.SGD(learning_rate=0.01, momentum=0.9),"
        " dynamic=False, initial_scale=128\n"
        "    ),\n"
        '    loss="mse",\n'
        '    metrics=["mae"])\n'
    )


def test_unscaling_goes_with_its_guard_when_nothing_reads_the_gradients():
    text = """
        def step(optimizer, loss_of, weights, half):
            with tf.GradientTape() as tape:
                loss = optimizer.get_scaled_loss(loss_of()) if half else loss_of()
            grads = tape.gradient(loss, weights)
            grads = optimizer.get_unscaled_gradients(grads) if half else grads
            pairs = list(zip(grads, weights))
            optimizer.apply_gradients(pairs)
    """
    assert body(text, "keras3").endswith(
        "    grads = tape.gradient(loss, weights)\n"
        "    pairs = list(zip(grads, weights))\n"
        "    optimizer.apply_gradients(pairs)\n"
    )


def user(imports):
    call = f"{OLD}.LossScaleOptimizer(o, scale)"
    return f"{HEAD}{imports}\n\n\ndef wrap(o, scale):\n    return {call}, home\n"


def definitions(files):
    return {
        name: [node.name for node in ast.parse(text).body if hasattr(node, "name")]
        for name, text in files.items()
    }


def test_a_helper_goes_once_into_a_module_that_its_users_import():
    files = {
        "common.py": f"{HEAD}\n\ndef home():\n    return tf\n",
        "a.py": user("import common as home"),
        "b.py": user("from common import home"),
        "c.py": user("home = 1"),
    }
    result = fixed(files)
    assert definitions(result) == {
        "common.py": ["with_loss_scale", "home"],
        "a.py": ["wrap"],
        "b.py": ["wrap"],
        "c.py": ["with_loss_scale", "wrap"],
    }
    assert "return home.with_loss_scale(o, scale)" in result["a.py"]
    assert "from common import home, with_loss_scale\n" in result["b.py"]
    apart = definitions(fixed(files, names=["a.py", "b.py"]))
    assert apart["common.py"] == ["home"] and apart["a.py"] == ["with_loss_scale", "wrap"]


def test_a_module_that_imports_tensorflow_late_still_does():
    text = f"""
        def train(optimizer):
            import tensorflow as tf

            return {OLD}.LossScaleOptimizer(optimizer, 128)
    """
    [function] = ast.parse(fixed({"a.py": text}, "keras3")["a.py"]).body
    assert [type(node) for node in function.body] == [ast.Import, ast.ClassDef, ast.Return]
