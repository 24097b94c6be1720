"""`enable` on real frameworks: what comes through, what it measures, and what it refuses."""

import shutil
import textwrap
from pathlib import Path

import pytest
from diagnose.diagnose_support import IMPORTS
from enable.enable_support import patched, proved
from scratch import lint, project
from verify.verify_support import current_python

pytestmark = pytest.mark.tensorflow

FIXTURES = Path(__file__).parent / "fixtures"
FIT = """
import numpy as np
import keras
first = keras.layers.Dense(64, activation="relu", name="first"{})
model = keras.Sequential([keras.Input((40,)), first, keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(np.random.rand(64, 40), np.random.rand(64), batch_size=8, verbose=0)
"""


def enable(root, *arguments):
    return lint(root, "enable", "train.py", "--python", str(current_python()), *arguments)


@pytest.mark.parametrize(
    ("name", "target", "policy"),
    [
        ("gpt.py", "keras3", "mixed_float16"),
        ("two_tower.py", "keras3", "mixed_float16"),
        ("detector/main.py", "keras2", "mixed_float16"),
        ("dqn.py", "keras2", "mixed_bfloat16"),
    ],
)
def test_a_program_comes_through(tmp_path, name, target, policy):
    root = project(shutil.copytree(FIXTURES, tmp_path / "project"), {})
    account = proved(root / name, target, policy)
    assert account.obstacles() == []
    assert account.proof.result.verdict == "equivalent"
    assert account.proof.share > 0.9 and account.proof.checkpoints


@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_the_work_is_counted_on_each_back_end(tmp_path, backend):
    project(tmp_path, {"train.py": FIT.format("")})
    account = proved(tmp_path / "train.py", backend=backend)
    assert account.obstacles() == []
    proof = account.proof
    assert not proof.has_plain_optimizer
    assert proof.share == pytest.approx(40 * 64 / (40 * 64 + 64))
    assert proof.activation_bytes == (8 * (64 + 1) * 4, 8 * (64 * 2 + 4))


def test_each_output_of_a_subclassed_model_is_float32(tmp_path):
    source = """
        class Net(keras.Model):
            def __init__(self):
                super().__init__()
                self.body = keras.layers.Dense(8)

            def call(self, x):
                x = self.body(x)
                return tf.nn.softmax(x), tf.argmax(x), x * 2

        Net()(tf.ones((2, 4)))
    """
    project(tmp_path, {"train.py": IMPORTS + textwrap.dedent(source)})
    account = proved(tmp_path / "train.py")
    assert account.obstacles() == []
    expected = "tf.nn.softmax(tf.cast(x, tf.float32)), tf.argmax(x), tf.cast(x * 2, tf.float32)"
    assert expected in patched(account)


def test_a_layer_without_weights_is_compared_where_there_is_no_model(tmp_path):
    source = """
        class Shift(keras.layers.Layer):
            def call(self, x):
                return x + tf.ones(4)

        Shift()(np.random.rand(2, 4))
    """
    project(tmp_path, {"train.py": IMPORTS + textwrap.dedent(source)})
    account = proved(tmp_path / "train.py")
    assert account.obstacles() == []
    assert 0 < account.proof.result.largest_errors()["outputs"].value < 1e-3


@pytest.mark.parametrize("target", ["keras2", "keras3"])
def test_a_model_is_still_converted_for_tflite(tmp_path, target):
    source = FIT.format("").replace(
        "import keras", "import tensorflow as tf\nfrom tensorflow import keras"
    )
    source += "assert tf.lite.TFLiteConverter.from_keras_model(model).convert()\n"
    project(tmp_path, {"train.py": source})
    account = proved(tmp_path / "train.py", target)
    assert account.obstacles() == []
    assert "(float32_copy(model))" in patched(account)


def test_a_model_that_stays_in_float32_is_no_success_and_is_not_written(tmp_path):
    source = FIT.format(', dtype="float32"').replace("first, ", "first, keras.layers.Dense(4), ")
    project(tmp_path, {"train.py": source})
    done = enable(tmp_path, "--fix")
    assert done.returncode == 1
    assert "still computes in float32, chiefly `first` (train.py:6)" in done.stderr
    assert (tmp_path / "train.py").read_text() == source


def test_a_program_that_trains_differently_under_the_policy_is_refused(tmp_path):
    rate = 'keras.optimizers.SGD(0.1 if first.compute_dtype == "float32" else 0.2)'
    project(tmp_path, {"train.py": FIT.format("").replace('"sgd"', rate)})
    obstacle, *_ = proved(tmp_path / "train.py").obstacles()
    assert "differs from float32" in obstacle and "0.1 in float32, and now 0.2" in obstacle


def test_an_original_that_does_not_run_is_exit_2(tmp_path):
    project(tmp_path, {"train.py": "import no_such_package\n" + FIT.format("")})
    done = enable(tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "no_such_package" in done.stderr and "--python" in done.stderr


def test_a_checkpoint_that_no_longer_loads_is_noticed(tmp_path):
    source = """
        class Net(keras.Model):
            def __init__(self):
                super().__init__()
                setattr(self, self.compute_dtype, keras.layers.Dense(64))
                self.head = keras.layers.Dense(1)

            def call(self, x):
                return self.head(getattr(self, self.compute_dtype)(x))

        Net()(tf.ones((1, 3)))
    """
    project(tmp_path, {"train.py": IMPORTS + textwrap.dedent(source)})
    (obstacle,) = proved(tmp_path / "train.py").obstacles()
    assert "no longer loads" in obstacle and "could not be loaded" in obstacle


def test_attention_to_one_key_in_a_layer_that_is_built_by_tracing(tmp_path):
    """Its weights are made under autocast, and the gradient of its query is rounding noise."""
    source = """
        class Attend(keras.layers.Layer):
            def __init__(self):
                super().__init__()
                self.query, self.value = keras.layers.Dense(1), keras.layers.Dense(64)

            def build(self, shape):
                pass

            def call(self, x):
                weight = keras.ops.exp(self.query(x))
                return weight / keras.ops.sum(weight, -1, keepdims=True) * self.value(x)

        given = keras.Input((40,))
        model = keras.Model(given, keras.layers.Dense(1)(Attend()(given)))
        model.compile("sgd", "mse")
        model.fit(np.random.rand(64, 40), np.random.rand(64), batch_size=8, verbose=0)
    """
    project(tmp_path, {"train.py": IMPORTS + textwrap.dedent(source)})
    assert proved(tmp_path / "train.py").obstacles() == []


@pytest.mark.parametrize("target", ["keras2", "keras3"])
def test_a_normalization_that_adapts_stays_in_float32(tmp_path, target):
    source = """
        x = np.random.rand(32, 8).astype("float32") * 1e5
        norm = keras.layers.Normalization()
        norm.adapt(tf.data.Dataset.from_tensor_slices(x).batch(4))
        layers = [keras.Input((8,)), norm, keras.layers.Dense(64), keras.layers.Dense(8)]
        model = keras.Sequential(layers)
        model.compile("adam", "mse")
        model.fit(x, x / 1e5, batch_size=4, verbose=0)
    """
    project(tmp_path, {"train.py": IMPORTS + textwrap.dedent(source)})
    account = proved(tmp_path / "train.py", target)
    assert account.obstacles() == []
    assert 'Normalization(dtype="float32")' in patched(account)


def test_a_subclass_whose_adapt_raises_is_repaired(tmp_path):
    source = """
        class Whiten(keras.layers.Normalization):
            pass

        norm = Whiten()
        norm.adapt(tf.data.Dataset.from_tensor_slices(tf.ones((8, 40))).batch(4))
    """
    project(tmp_path, {"train.py": IMPORTS + textwrap.dedent(source) + FIT.format("")})
    account = proved(tmp_path / "train.py")
    assert account.obstacles() == []
    assert 'Whiten(dtype="float32")' in patched(account)


BLOCK = """
class Block(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.dense, self.norm = keras.layers.Dense(64), keras.layers.LayerNormalization()

    def call(self, x):
        return self.norm(self.dense(x))

given = keras.Input((40,))
"""


@pytest.mark.parametrize(
    "rest",
    [
        """
        features = Block()(given)
        model = keras.Model(given, [keras.layers.Dense(1)(features), features])
        model.compile("sgd", ["mse", None])
        model.fit(np.random.rand(64, 40), np.random.rand(64), batch_size=8, verbose=0)
        """,
        """
        model = keras.Model(given, Block()(Block()(given)))
        model.compile("sgd", "mse")
        model.fit(np.random.rand(64, 40), np.random.rand(64, 64), batch_size=8, verbose=0)
        """,
    ],
    ids=["for an output that no loss uses", "for the last of its instances"],
)
def test_a_class_is_not_pinned_to_float32(tmp_path, rest):
    project(tmp_path, {"train.py": IMPORTS + BLOCK + textwrap.dedent(rest)})
    account = proved(tmp_path / "train.py")
    assert account.obstacles() == []
    assert BLOCK in patched(account) and patched(account).count("float32") == 1


def test_a_model_that_only_a_sampling_loop_calls_gets_a_float32_output_and_no_cast(tmp_path):
    source = """
        sampler = keras.Sequential([keras.Input((4,)), keras.layers.Dense(4)])
        x = tf.ones((2, 4))
        for _ in range(3):
            x = sampler(x) + tf.random.normal((2, 4))
    """
    project(tmp_path, {"train.py": IMPORTS + FIT.format("") + textwrap.dedent(source)})
    account = proved(tmp_path / "train.py")
    assert account.obstacles() == []
    assert 'Dense(4, dtype="float32")' in patched(account) and "cast(" not in patched(account)


def test_a_run_that_crashes_gives_no_figures(tmp_path):
    source = FIT.format("").replace(
        "model.fit", 'assert first.compute_dtype == "float32"\nmodel.fit'
    )
    project(tmp_path, {"train.py": source})
    account = proved(tmp_path / "train.py")
    assert account.obstacles() and account.figures() == []


def test_updates_are_compared_from_where_the_loss_scale_settles(tmp_path):
    project(
        tmp_path,
        {
            "train.py": FIT.format("")
            .replace("rand(64),", "rand(640)[:64] + 60,")
            .replace('"sgd"', '"adam"')
        },
    )
    account = proved(tmp_path / "train.py")
    assert account.obstacles() == []
    assert account.proof.settling_steps > 3 and not account.proof.skips


LIBRARY = """
class Used(keras.layers.Layer):
    def call(self, x):
        return x / (tf.abs(x) + 1e-12)

class Unused(keras.layers.Layer):
    def call(self, x):
        return x + tf.ones(4)
"""


@pytest.mark.parametrize("target", ["keras2", "keras3"])
def test_only_the_layers_that_the_program_makes_are_edited(tmp_path, target):
    source = """
        import library

        middle = eval("library.Used")()
        model = keras.Sequential([keras.layers.Dense(64), middle, keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(np.random.rand(64, 40), np.random.rand(64), batch_size=8, verbose=0)
    """
    files = {"train.py": IMPORTS + textwrap.dedent(source), "library.py": IMPORTS + LIBRARY}
    project(tmp_path, files)
    account = proved(tmp_path / "train.py", target)
    used, unused = patched(account, "library.py").split("class Unused")
    assert "float32" in used and unused == LIBRARY.split("class Unused")[1]
    assert not account.left
    assert not any("no caller was found, so" in edit.words for edit in account.edits)


def test_a_repair_is_listed_in_the_file_that_it_changed(tmp_path):
    library = """
        class Loud(keras.layers.Layer):
            def build(self, shape):
                gain = keras.initializers.Constant(1e5)
                self.gain = self.add_weight(shape=(), initializer=gain, trainable=False)

            def call(self, x):
                return tf.tanh(x * self.gain)
    """
    source = """
        from library import Loud

        loud = Loud()
        model = keras.Sequential([loud, keras.layers.Dense(64), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(np.eye(64, 40), np.random.rand(64), batch_size=8, verbose=0)
    """
    files = {"train.py": source, "library.py": library}
    project(tmp_path, {name: IMPORTS + textwrap.dedent(text) for name, text in files.items()})
    account = proved(tmp_path / "train.py")
    row = patched(account).splitlines().index('loud = Loud(dtype="float32")') + 1
    [words] = [edit.words for edit in account.edits if edit[:2] == (tmp_path / "train.py", row)]
    assert words.startswith("give the layer `loud` a float32 dtype")


DECODER = """
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.first, self.middle = keras.layers.Dense(64), keras.layers.Dense(64)
            self.last = keras.layers.Dense(40)

        def decode(self, h):
            return self.last(h)

        def call(self, x):
            return self.decode(self.middle(self.first(x)))

    model, optimizer, x = Net(), keras.optimizers.SGD(1e-4), tf.eye(8, 40)
    for _ in range(5):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(model(x) - x)) {}
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables))
    print(model.decode(tf.ones((2, 64))))
"""


@pytest.mark.parametrize(("arithmetic", "is_scaled"), [("/ 8", True), ("* 8", False)])
def test_an_output_is_cast_once_and_a_missing_loss_scale_is_told(tmp_path, arithmetic, is_scaled):
    project(tmp_path, {"train.py": IMPORTS + textwrap.dedent(DECODER.format(arithmetic))})
    account = proved(tmp_path / "train.py")
    assert account.obstacles() == [] and patched(account).count("cast(") == 1
    assert ("LossScaleOptimizer" in patched(account)) == is_scaled
    assert any("no loss scale" in note for note in account.notes()) != is_scaled
