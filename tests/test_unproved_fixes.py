"""A fix is safe only with proof. Each case has a twin, which has the proof and stays safe."""

import json
import textwrap

import pytest
from scratch import lint, project

KERAS = """\
import keras
import numpy as np
import tensorflow as tf
keras.mixed_precision.set_global_policy("mixed_float16")
"""
TORCH = "import torch\nmodel = torch.nn.Linear(4, 4)\n"
HALF = TORCH + 'with torch.autocast("cpu"):\n    y = model(torch.randn(4, 4))\n'
CLASSIFIER = KERAS + textwrap.dedent("""
    x = keras.Input((4,))
    model = keras.Model(x, keras.layers.Dense(3, activation="softmax", name="top")(x))
    model.compile("adam", "categorical_crossentropy")
""")
WEIGHTED = KERAS + textwrap.dedent("""
    def weighted(values, counts):
        return values * tf.cast(counts, tf.float32)
    class Pool(keras.layers.Layer):
        def call(self, x):
            return weighted(x, tf.shape(x)[1])
    Pool()(tf.ones((1, 3)))
""")
LOOP = """
optimizer = torch.optim.SGD(model.parameters())
for x in torch.randn(3, 4, 4):
    with torch.autocast("cpu", dtype=torch.float16):
        loss = model(x).float().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
"""
DET = "def volume():\n    return torch.linalg.det(y)\n"
REGION = "import torch\nwith torch.cuda.amp.autocast():\n    pass\n"
SCALER = "from torch.cuda.amp import GradScaler\n"
TF_KERAS = 'import tensorflow as tf\ntf.keras.mixed_precision.set_global_policy("mixed_float16")\n'
LEGACY = TF_KERAS.replace("set_global_policy", "experimental.set_policy")
OPTIONAL = TF_KERAS + "if input():\n    tf.keras.mixed_precision.experimental.global_policy()\n"
CLEARED = "tf.keras.backend.clear_session()\ntf.keras.layers.Dense(1)\n"
RATE = "optimizer = tf.keras.optimizers.SGD(lr=0.9)\n"
DECAY = LEGACY + "optimizer = tf.keras.optimizers.SGD(0.1, decay=0.5)\n"


def fixes(folder, code, source, requirement="torch>=2.4", *flags, **others):
    files = {f"{name}.py": text for name, text in others.items()}
    project(folder, {"main.py": source, "requirements.txt": requirement, **files})
    done = lint(folder, "--output-format=json", "--select", code, *flags)
    assert done.returncode in (0, 1), done.stderr
    found = [each for each in json.loads(done.stdout) if each["filename"].endswith("main.py")]
    return [(each["fix"]["applicability"], each["fix"]["message"]) for each in found]


CASES = {
    "another caller passes a number": (
        "PRC204",
        WEIGHTED,
        WEIGHTED + "weighted(0.5, [1, 2])\n",
        "`weighted` may be given any `values`",
    ),
    "another caller passes complex values": (
        "PRC211",
        HALF + "def spectrum(s):\n    return torch.fft.fft(s)\nspectrum(y)\n",
        HALF + "def spectrum(s):\n    return torch.fft.fft(s)\nspectrum(y)\nspectrum(1j * y)\n",
        "`spectrum` may be given any `s`",
    ),
    "a flag chooses float64": (
        "PRC211",
        HALF + "torch.linalg.det(y)\n",
        HALF + "if input():\n    y = y.double()\ntorch.linalg.det(y)\n",
        "its dtype is chosen at main.py:6",
    ),
    "the error is caught": (
        "PRC211",
        HALF + "try:\n    torch.linalg.det(y)\nfinally:\n    pass\n",
        HALF + "try:\n    torch.linalg.det(y)\nexcept RuntimeError:\n    pass\n",
        "the handler at main.py:7 catches it",
    ),
    "a caller catches the error": (
        "PRC211",
        HALF + DET + "try:\n    volume()\nexcept KeyboardInterrupt:\n    pass\n",
        HALF + DET + "try:\n    volume()\nexcept RuntimeError:\n    pass\n",
        "the handler at main.py:9 catches it",
    ),
    "the model is float64 without the half flag": (
        "PRC211",
        HALF + "import numpy as np\nnp.zeros(3, np.float64)\ntorch.linalg.det(y)\n",
        HALF.replace("with", "if input():\n    model.double()\nwith") + "torch.linalg.det(y)\n",
        "lower the float64 of main.py:4",
    ),
    "the model's dtype is chosen by name": (
        "PRC211",
        HALF + "torch.linalg.det(y)\n",
        HALF.replace("with", "model.to(getattr(torch, input()))\nwith") + "torch.linalg.det(y)\n",
        "lower the float64 of main.py:3",
    ),
    "the policy is float64 without the half flag": (
        "PRC201",
        CLASSIFIER.replace('"mixed_float16"', '"mixed_float16" if input() else "float32"'),
        CLASSIFIER.replace('"mixed_float16"', '"mixed_float16" if input() else "float64"'),
        "lower the float64 of main.py:4",
    ),
    "an angle's factor is already rounded": (
        "PRC204",
        KERAS + "keras.layers.Lambda(lambda t: tf.linspace(1.0, 2.0, 8) + t)(tf.ones(8))\n",
        KERAS
        + "class Waves(keras.layers.Layer):\n    def call(self, t):\n"
        + "        return tf.sin(tf.linspace(6.0, 6e3, 8) * t)\nWaves()(tf.ones(8))\n",
        "already rounded to half precision",
    ),
    "a Lambda raises only on some paths": (
        "PRC204",
        KERAS + "keras.layers.Lambda(lambda t: tf.sin(tf.linspace(6.0, 6e3, 8) * t))(tf.ones(8))\n",
        KERAS
        + "def waves(t):\n    if input():\n        return t\n"
        + "    return tf.sin(tf.linspace(6.0, 6e3, 8) * t)\n"
        + "keras.layers.Lambda(waves)(tf.ones(8))\n",
        "the paths that did not raise",
    ),
    "the name has another import": (
        "PRC140",
        f"if input():\n    {SCALER}GradScaler()\n",
        f"if input():\n    {SCALER}else:\n    from other import GradScaler\nGradScaler()\n",
        "never what is bound at main.py:4",
    ),
    "the name has a class of its own": (
        "PRC140",
        f"try:\n    {SCALER}except ImportError:\n    class GradScaler: ...\nGradScaler()\n",
        f"if input():\n    {SCALER}else:\n    class GradScaler: ...\nGradScaler()\n",
        "never what is bound at main.py:4",
    ),
    "the old class is kept for a test": (
        "PRC140",
        SCALER + "scaler: GradScaler = GradScaler()\n",
        SCALER + "import kinds\nGradScaler()\n",
        "the old class is kept at kinds.py:2",
    ),
    "the scaler comes from a library": (
        "PRC308",
        TORCH + 'scaler = torch.amp.GradScaler("cpu")' + LOOP,
        TORCH + "import library\nscaler = library.Scaler()" + LOOP,
        "comes from code that was not analysed",
    ),
    "a layer is taken from the model": (
        "PRC201",
        CLASSIFIER + "for layer in model.layers:\n    layer.trainable = False\n",
        CLASSIFIER + 'probe = keras.Model(x, model.get_layer("top").output)\n',
        "a layer is taken from its model",
    ),
    "the model is loaded again": (
        "PRC201",
        CLASSIFIER + 'model.save("m.keras")\nkeras.saving.load_model("m.keras").summary()\n',
        CLASSIFIER + 'model.save("m.keras")\nkeras.saving.load_model("m.keras")(x) * x\n',
        "a saved model is loaded again",
    ),
    "the output's bytes are read": (
        "PRC201",
        CLASSIFIER + "np.save('scores', model.predict(np.ones((1, 4))))\n",
        CLASSIFIER + "model.predict(np.ones((1, 4))).tofile('scores')\n",
        "`tofile` may read its bytes",
    ),
    "the rate is read from the config": (
        "PRC115",
        DECAY + "print(optimizer.name)\n",
        DECAY + 'print(optimizer.get_config()["learning_rate"])\n',
        "the rate becomes a schedule",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_fix_without_proof_is_unsafe_and_says_why(tmp_path, case):
    code, proved, unproved, reason = CASES[case]
    assert {kind for kind, _ in fixes(tmp_path / "a", code, proved)} == {"safe"}
    kinds = {"kinds": "import torch\nSTATEFUL = (torch.cuda.amp.GradScaler,)\n"}
    found = fixes(tmp_path / "b", code, unproved, **(kinds if "kinds" in unproved else {}))
    assert {kind for kind, _ in found} == {"unsafe"}
    assert any(reason in message for _, message in found), found


@pytest.mark.parametrize(
    ("code", "source", "patch"),
    [
        ("PRC140", REGION, 'mock.patch("torch.cuda.amp.autocast")'),
        ("PRC140", REGION, 'mock.patch.object(torch.cuda.amp, "autocast")'),
        ("PRC140", REGION, 'monkeypatch.setattr("main.torch.cuda.amp.autocast", None)'),
        ("PRC140", REGION, "torch.cuda.amp.autocast = None"),
        (
            "PRC102",
            LEGACY,
            'mock.patch("tensorflow.keras.mixed_precision.experimental.set_policy")',
        ),
    ],
)
def test_a_name_that_is_patched_anywhere_is_not_renamed_safely(tmp_path, code, source, patch):
    ((kind, message),) = fixes(tmp_path, code, source, patching=f"import torch\n{patch}\n")
    assert kind == "unsafe"
    assert "at patching.py:2 must change with it" in message


@pytest.mark.parametrize(
    ("code", "source", "requirement", "target", "expected"),
    [
        ("PRC115", TF_KERAS + RATE, "tensorflow==2.8.4", "keras2", "safe"),
        ("PRC115", TF_KERAS + RATE, "tensorflow==2.15.0", "keras2", "unsafe"),
        ("PRC115", TF_KERAS + RATE, "tensorflow==2.15.0", "keras3", "unsafe"),
        ("PRC115", TF_KERAS + RATE, "", "keras2", "unsafe"),
        ("PRC115", TF_KERAS + RATE, "keras>=3", "keras3", "safe"),
        ("PRC115", LEGACY + RATE, "tensorflow==2.15.0", "keras2", "safe"),
        ("PRC115", OPTIONAL + RATE, "tensorflow==2.15.0", "keras2", "unsafe"),
        ("PRC123", OPTIONAL + CLEARED, "tensorflow>=2.16", "keras3", "unsafe"),
        ("PRC123", TF_KERAS + CLEARED, "tensorflow<2.16", "keras3", "safe"),
        ("PRC123", TF_KERAS + CLEARED, "tensorflow>=2.16", "keras3", "unsafe"),
        ("PRC123", TF_KERAS + CLEARED, "tensorflow", "keras3", "unsafe"),
        ("PRC123", LEGACY + CLEARED, "tensorflow>=2.16", "keras3", "safe"),
    ],
)
def test_an_old_meaning_returns_safely_only_to_code_that_cannot_have_the_new(
    tmp_path, code, source, requirement, target, expected
):
    ((kind, _),) = fixes(tmp_path, code, source, requirement, "--target", target)
    assert kind == expected


@pytest.mark.parametrize(
    ("name", "text", "lowest"),
    [
        ("requirements.txt", "torch\ntorch>=2.5; python_version > '3.11'", None),
        ("setup.py", 'setup(install_requires=["torch"], extras={"a": ["torch>=2.5"]})', None),
        ("requirements.txt", "https://example.invalid/torch-2.1.0%2Bcpu-cp311-none.whl", "2.1"),
        ("requirements.txt", "torch @ https://example.invalid/torch-2.2.0-cp311-none.whl", "2.2"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "~2"', "2.0"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = ">=2.1 <3"', "2.1"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "^2.1.0+cu118"', "2.1"),
        ("environment.yml", "dependencies:\n- pytorch-gpu=2.2", "2.2"),
    ],
)
def test_the_lowest_pytorch_is_the_oldest_that_anything_allows(tmp_path, name, text, lowest):
    files = {
        "main.py": SCALER + "GradScaler()\n",
        "docs-requirements.txt": "torch>=2.5",
        name: text,
    }
    done = lint(project(tmp_path, files), "main.py")
    assert (f"PyTorch {lowest} or later" if lowest else "No lowest PyTorch") in done.stderr
    assert "[*]" not in done.stdout


@pytest.mark.parametrize(
    ("body", "keeps_dtype"), [("torch.softmax(x.float(), 0)", False), ("model(x)", True)]
)
def test_a_region_that_is_off_keeps_its_dtype_for_what_it_may_call(tmp_path, body, keeps_dtype):
    source = f"import torch\nwith torch.cpu.amp.autocast(enabled=False):\n    {body}\n"
    lint(project(tmp_path, {"main.py": source}), "--fix", "--torch-version", "2.4")
    fixed = (tmp_path / "main.py").read_text()
    assert 'torch.amp.autocast("cpu", enabled=False' in fixed
    assert ("dtype=torch.bfloat16" in fixed) == keeps_dtype


def test_a_generator_may_update_the_scaler(tmp_path):
    steps = "def steps(xs):\n    for x in xs:\n        yield x\n        scaler.update()\n"
    loop = LOOP.replace("torch.randn(3, 4, 4)", "steps(torch.randn(3, 4, 4))")
    source = TORCH + 'scaler = torch.amp.GradScaler("cpu")\n' + steps + loop
    assert fixes(tmp_path, "PRC308", source) == []


def test_the_arms_of_a_flag_with_a_default_exclude_each_other(tmp_path):
    source = TORCH + textwrap.dedent("""
        import dataclasses, json
        @dataclasses.dataclass
        class Settings:
            half: bool = False
        settings = Settings(**json.loads(input()))
        scaler, optimizer = torch.amp.GradScaler(), torch.optim.SGD(model.parameters())
        for x, y in torch.load("batches"):
            loss = None if y is None else model(x).mean()
            if settings.half:
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()
            else:
                loss.backward()
                optimizer.step()
    """)
    assert fixes(tmp_path, "PRC3", source) == []


@pytest.mark.parametrize("head", [TF_KERAS, LEGACY], ids=["runs on Keras 3", "legacy"])
def test_a_migration_does_not_hide_that_the_loss_is_never_scaled(tmp_path, head):
    source = head + textwrap.dedent("""
        class Trainer(tf.keras.Model):
            def train_step(self, x):
                with tf.GradientTape() as tape:
                    loss = tf.reduce_mean(tf.keras.layers.Dense(1)(x))
                grads = tape.gradient(loss, self.weights)
                self.optimizer.apply_gradients(zip(grads, self.weights))
        model = Trainer()
        model.compile(tf.keras.optimizers.SGD())
        model.fit(tf.ones((4, 4)))
    """)
    project(tmp_path, {"main.py": source}, 'target = "keras3"')
    assert "PRC302" in lint(tmp_path, "--fix").stdout
    assert lint(tmp_path, "--fix", "--unsafe-fixes").returncode == 0
    assert "scaled_loss = self.optimizer.scale_loss(" in (tmp_path / "main.py").read_text()


def test_a_cast_to_float32_in_a_library_is_unsafe(tmp_path):
    source = TORCH + "def volume(x):\n    return torch.linalg.det(x)\nvolume(torch.eye(2).half())\n"
    ((kind, message),) = fixes(tmp_path, "PRC211", source, "torch>=2.4", "--assume-policy=float16")
    assert (kind, "if an outside caller uses that" in message) == ("unsafe", True)


NOISY = """\
keras.mixed_precision.set_global_policy("mixed_float16")
class Noisy(keras.layers.Layer):
    def call(self, x):
        return tf.concat([tf.sin(tf.cast(tf.range(2), tf.float32)), x], 0)
Noisy()(tf.ones(2))
"""


def test_a_fix_uses_the_framework_that_the_project_passes_on(tmp_path):
    compat = "import os\nos.environ['KERAS_HOME'] = 'here'\nimport keras, tensorflow as tf\n"
    project(tmp_path, {"compat.py": compat, "main.py": "from compat import keras, tf\n" + NOISY})
    assert lint(tmp_path, "--fix", "--target=keras3").returncode == 0
    fixed = (tmp_path / "main.py").read_text()
    assert (fixed.count("import"), fixed.count("tf.cast(")) == (1, 2)


def test_a_new_import_comes_after_those_that_may_set_the_environment(tmp_path):
    head = "import environment\nfrom backend import tf\nfrom backend import k\n"
    source = head + NOISY.replace("keras.", "k.")
    files = {
        "backend.py": "from compat import tf, k\n",
        "compat.py": "import tensorflow as tf, keras as k\n",
    }
    project(tmp_path, {**files, "environment.py": "", "main.py": source})
    assert lint(tmp_path, "--fix", "--target=keras3").returncode == 0
    assert (tmp_path / "main.py").read_text().splitlines()[3] == "import keras"


def test_a_cast_for_a_sequential_reads_no_weight_of_it(tmp_path):
    source = TORCH + "net = torch.nn.Sequential(model).half()\nnet(torch.ones(4))\n"
    lint(project(tmp_path, {"main.py": source}), "--fix", "--unsafe-fixes")
    assert ".to(next(net.parameters()).dtype)" in (tmp_path / "main.py").read_text()
