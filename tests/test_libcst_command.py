"""The migration through LibCST's own tool."""

import sys

from scratch import execute, project

COMMAND = [sys.executable, "-m", "libcst.tool", "codemod", "--no-format", "--hide-progress", "-x"]
POLICY = """import tensorflow as tf

policy = tf.keras.mixed_precision.experimental.Policy("mixed_float16", loss_scale=128)
tf.keras.mixed_precision.experimental.set_policy(policy)
"""
MODEL = 'tf.keras.Sequential([tf.keras.layers.Dense(1)]).compile("sgd", "mse")\n'


def migrate(folder, *flags):
    return execute([*COMMAND, "precision_lint.libcst_command.Migrate", *flags, "."], folder)


def test_it_applies_the_fixes_that_stay_in_one_file(tmp_path):
    project(tmp_path, {"a.py": POLICY + MODEL, "b.py": "x = 1\n"})
    done = migrate(tmp_path, "--target", "keras2")
    text = (tmp_path / "a.py").read_text()
    assert done.returncode == 0 and "0 warnings" in done.stderr
    assert "experimental" not in text and "dynamic=False, initial_scale=128" in text


def test_it_warns_of_a_fix_that_needs_another_file(tmp_path):
    files = {"a.py": POLICY, "b.py": f"import a\nimport tensorflow as tf\n{MODEL}"}
    project(tmp_path, files)
    done = migrate(tmp_path, "--target", "keras3")
    assert "PRC104" in done.stderr and "must also edit b.py" in done.stderr
    assert {name: (tmp_path / name).read_text() for name in files} == files
