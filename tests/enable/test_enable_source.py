"""`enable --no-run`: what the source alone decides."""

import ast
import shutil
from pathlib import Path

import pytest
from enable.enable_support import unproved
from scratch import lint, project

FIXTURES = Path(__file__).parent / "fixtures"
SCRIPTS = sorted({*FIXTURES.glob("*.py"), *FIXTURES.glob("*/main.py"), *FIXTURES.glob("keras3/*")})
MODEL = "model = keras.Sequential([keras.layers.Dense(1)])\n"
ON_JAX = 'import os\nos.environ["KERAS_BACKEND"] = "jax"\nimport keras\nimport sys\n'
SET = 'mixed_precision.set_global_policy("mixed_float16")'


def patched(root, files, **options):
    project(root, files)
    return unproved(root / "train.py", **options).changes[-1].after.text


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ("import keras\n", f"import keras\n\nkeras.{SET}\n"),
        (ON_JAX, f"{ON_JAX}\nkeras.{SET}\n"),
        (
            "import keras\nfrom keras import mixed_precision as mp\n",
            "import keras\nfrom keras import mixed_precision as mp\n\n"
            'mp.set_global_policy("mixed_float16")\n',
        ),
        (
            "import keras\nkeras.mixed_precision.set_global_policy('float32')\n",
            "import keras\nkeras.mixed_precision.set_global_policy('mixed_float16')\n",
        ),
    ],
    ids=["plain", "after the environment", "alias", "float32 is replaced"],
)
def test_the_policy_is_set_in_the_files_own_style(tmp_path, head, expected):
    assert patched(tmp_path, {"train.py": head + MODEL}) == expected + MODEL


def test_the_policy_comes_before_an_import_that_builds_a_layer(tmp_path):
    script = "import keras\nimport net\nnet.model.compile()\n"
    text = patched(tmp_path, {"net.py": f"import keras\n{MODEL}", "train.py": script})
    assert text.index("import keras") < text.index(SET) < text.index("import net")


@pytest.mark.parametrize("target", ["keras2", "keras3"])
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize("name", ["dqn.py", "vae.py"])
def test_only_float16_gets_a_loss_scale(tmp_path, name, policy, target):
    files = {"train.py": (FIXTURES / name).read_text()}
    text = patched(tmp_path, files, target=target, policy=policy)
    call = ".scale_loss(" if target == "keras3" else ".get_scaled_loss("
    assert (call in text) == (policy == "mixed_float16")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: str(path.relative_to(FIXTURES)))
def test_a_second_run_changes_nothing(tmp_path, script):
    root = project(shutil.copytree(FIXTURES, tmp_path / "project"), {})
    script = root / script.relative_to(FIXTURES)
    contents = {after.path: after.data for _, after in unproved(script).changes}
    assert script in contents
    for path, data in contents.items():
        ast.parse(data)
        path.write_bytes(data)
    again = unproved(script)
    assert again.already[0] == "mixed_float16"
    assert not again.changes and not again.obstacles()


def test_the_command_says_that_it_is_unproved_and_writes_nothing(tmp_path):
    source = f"import keras\n{MODEL}"
    project(tmp_path, {"train.py": source})
    done = lint(tmp_path, "enable", "train.py", "--no-run", "--html", "page.html")
    assert done.returncode == 0 and f"+keras.{SET}" in done.stdout and "unproved" in done.stderr
    assert "set_global_policy(&quot;mixed_float16&quot;)" in (tmp_path / "page.html").read_text()
    refused = lint(tmp_path, "enable", "train.py", "--no-run", "--fix")
    assert refused.returncode == 2 and "drop --no-run" in refused.stderr
    assert (tmp_path / "train.py").read_text() == source


FLAG = 'parser.add_argument("--amp", action="store_true")\nargs = parser.parse_args()\n'
SETTER = "keras.mixed_precision.set_global_policy"


@pytest.mark.parametrize(
    ("head", "words"),
    [
        (f"{FLAG}if args.amp:\n    keras.{SET}\n", "which `--amp` switches on"),
        (
            f'{FLAG}name = "mixed_float16" if args.amp else "float32"\n{SETTER}(name)\n',
            "which `--amp` switches on",
        ),
        (f"AMP = False\nif AMP:\n    keras.{SET}\n", "which depends on `AMP`"),
        (f"import yaml\n{SETTER}(yaml.safe_load(file)['policy'])\n", "which depends on `yaml."),
        (f'POLICY = "float32"\n{SETTER}(POLICY)\n', "which depends on `POLICY`"),
        (
            f'policy = keras.mixed_precision.Policy("mixed_float16")\n{SETTER}(policy)\n',
            "It already sets `mixed_float16`",
        ),
    ],
    ids=["branch", "chosen name", "switched off", "config", "constant", "no switch"],
)
def test_a_setting_that_is_there_is_named_and_nothing_is_added(tmp_path, head, words):
    source = f"import argparse, keras\nparser = argparse.ArgumentParser()\n{head}{MODEL}"
    done = lint(project(tmp_path, {"train.py": source}), "enable", "train.py", "--no-run")
    assert (done.returncode, done.stdout) == (0, "") and words in done.stderr


def test_restoring_the_policy_is_no_switch(tmp_path):
    source = f"import keras\nold = keras.mixed_precision.global_policy()\n{MODEL}{SETTER}(old)\n"
    assert SET in patched(tmp_path, {"train.py": source})


def test_another_half_policy_is_left_to_a_person(tmp_path):
    project(tmp_path, {"train.py": f"import keras\nkeras.{SET}\n{MODEL}"})
    done = lint(tmp_path, "enable", "train.py", "--no-run", "--policy", "mixed_bfloat16")
    assert (done.returncode, done.stdout) == (1, "")
    assert "already computes under `mixed_float16`; change that at train.py:2" in done.stderr


@pytest.mark.parametrize("name", ["broken.py", "absent.py", "."])
def test_what_is_no_script_is_named(tmp_path, name):
    project(tmp_path, {"broken.py": "def (\n"})
    done = lint(tmp_path, "enable", name, "--no-run")
    assert done.returncode == 2 and f"{name}: " in done.stderr and "Traceback" not in done.stderr
