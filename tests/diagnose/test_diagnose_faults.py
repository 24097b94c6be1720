"""What `diagnose` finds in a run, and what it must leave alone."""

import pytest
from diagnose.diagnose_support import IMPORTS, MIXED, examine, examiner, findings

from precision_lint.engine import registry
from precision_lint.runtime.diagnosis.repairer import Repairer

pytestmark = pytest.mark.tensorflow

both = pytest.mark.parametrize("flavour", ["keras2", "keras3"])
RULES = [rule for rule in registry.rules().values() if rule.needs_a_run]

THREE_ERRORS = """
    class Block(keras.layers.Layer):
        def call(self, x):
            offset = tf.ones((4,))
            x = x + offset
            x *= tf.range(4, dtype=tf.float32)
            return tf.concat([x, tf.zeros((2, 1))], axis=1)

    Block()(tf.ones((2, 4)))
"""
OVERFLOW = """
    class Length(keras.layers.Layer):
        def call(self, x):
            squares = tf.square(x)
            return tf.sqrt(squares)

    first = keras.layers.Dense(4, kernel_initializer="ones")
    last = keras.layers.Dense(1, dtype="float32")
    model = keras.Sequential([first, Length(name="length"), last])
    model.compile("adam", "mse")
    model.fit(np.full((16, 4), 100.0), np.ones(16), batch_size=4)
"""


@both
@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_the_examples_of_a_rule_are_true(tmp_path, rule, flavour):
    bad, good = (
        examine(tmp_path, text, flavour, IMPORTS) for text in next(iter(rule.examples.values()))
    )
    assert [code for code, _ in findings(bad)] == [rule.code]
    assert findings(good) == []


@pytest.mark.parametrize("rule", [r for r in RULES if r.is_for("torch")], ids=lambda r: r.name)
def test_the_examples_for_pytorch_are_true(tmp_path, rule):
    head = "import torch\n"
    bad, good = (examine(tmp_path, text, "pytorch", head) for text in rule.examples["PyTorch"])
    assert [finding.fault.code for finding in bad.findings] == [rule.code]
    assert findings(good) == []


@both
def test_every_dtype_error_is_found_in_one_run(tmp_path, flavour):
    seen = examine(tmp_path, THREE_ERRORS, flavour)
    assert findings(seen) == [
        ("PRC204", "x = x + offset"),
        ("PRC204", "x *= tf.range(4, dtype=tf.float32)"),
        ("PRC204", "return tf.concat([x, tf.zeros((2, 1))], axis=1)"),
    ]
    lines = (tmp_path / "train.py").read_text().splitlines()
    related = [lines[each.start.row - 1].strip() for each in seen.findings[0].diagnostic.related]
    assert "offset = tf.ones((4,))" in related


@both
def test_the_first_overflow_is_named_with_its_layer_and_its_input(tmp_path, flavour):
    seen = examine(tmp_path, OVERFLOW, flavour)
    assert [line for _, line in findings(seen)] == ["squares = tf.square(x)"]
    message = seen.findings[0].diagnostic.message
    assert "`Square` in the layer `length` overflows float16" in message
    assert "holding 400" in message


def test_a_nan_that_pooling_hides_is_still_the_cause(tmp_path):
    source = """
        root = keras.layers.Lambda(lambda x: tf.sqrt(-x))
        total = keras.layers.Conv2D(1, 2, kernel_initializer="ones")
        keras.Sequential([root, keras.layers.MaxPooling2D(), total])(tf.ones((1, 4, 4, 1)))
    """
    [(_, line)] = findings(examine(tmp_path, source))
    assert line.startswith("root =")


@both
def test_an_input_that_overflows_on_being_cast(tmp_path, flavour):
    seen = examine(tmp_path, "keras.layers.Dense(1)(tf.fill((1, 2), 1e6))", flavour)
    assert [code for code, _ in findings(seen)] == ["PRC501"]
    assert "beyond 65504" in seen.findings[0].diagnostic.message


@both
def test_ids_that_are_rounded(tmp_path, flavour):
    source = """
        ids = keras.layers.Reshape((1,))(tf.constant([[2049.0]]))
        keras.layers.Embedding(4000, 2)(ids)
    """
    seen = examine(tmp_path, source, flavour)
    assert findings(seen) == [
        ("PRC217", "ids = keras.layers.Reshape((1,))(tf.constant([[2049.0]]))")
    ]
    assert "2049 becomes 2048" in seen.findings[0].diagnostic.message


@pytest.mark.parametrize(
    "body",
    [
        "tf.nn.softmax(x + tf.constant([0, 0, -np.inf, 0], x.dtype))",
        "tf.where(x > 5, tf.math.log(x - 5), x)",
        "1 / (1 + tf.exp(100 * x))",
    ],
)
def test_what_is_not_finite_and_does_no_harm_is_not_reported(tmp_path, body):
    source = f"print(keras.layers.Lambda(lambda x: {body})(tf.ones((2, 4))))"
    assert findings(examine(tmp_path, source)) == []


@both
def test_a_scale_that_finds_its_level_is_not_reported(tmp_path, flavour):
    source = """
        model = keras.Sequential([keras.layers.Dense(4), keras.layers.Dense(1, dtype="float32")])
        model.compile("adam", "mse")
        model.fit(np.ones((64, 4)), np.full(64, 50.0), batch_size=2)
    """
    seen = examine(tmp_path, source, flavour)
    assert seen.trace["steps"][0]["skipped"] and findings(seen) == []


def test_a_size_that_misses_tensor_cores_is_only_a_note(tmp_path):
    seen = examine(tmp_path, "keras.layers.Dense(100, name='odd')(tf.ones((2, 8)))")
    assert findings(seen) == [] and any("`odd` (100)" in note for note in seen.notes)


def test_an_error_of_another_kind_is_the_scripts_own(tmp_path):
    seen = examine(tmp_path, "tf.ones((2, 3), tf.float16) + tf.ones((4, 5), tf.float16)")
    assert not seen.findings and "InvalidArgumentError" in seen.error


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_an_overflow_is_found_on_another_back_end(tmp_path, backend):
    head = MIXED.replace("import tensorflow as tf\nfrom tensorflow ", "")
    seen = examine(tmp_path, OVERFLOW.replace("tf.", "keras.ops."), backend, head)
    assert [line for _, line in findings(seen)] == ["squares = keras.ops.square(x)"]


@both
@pytest.mark.parametrize("source", [THREE_ERRORS, OVERFLOW], ids=["dtypes", "overflow"])
def test_a_repair_holds_in_a_fresh_run(tmp_path, source, flavour):
    applied = Repairer(examiner(tmp_path, flavour)).repair(examine(tmp_path, source, flavour))
    [(_, text)] = applied.program.changes
    assert 'Dense(4, kernel_initializer="ones", dtype' not in text.decode()
    assert findings(examine(tmp_path, text.decode(), flavour, head="")) == []


def test_an_overflow_in_a_loss_is_repaired_at_the_models_last_layer(tmp_path):
    source = """
        def overlap(truth, guess):
            truth = tf.cast(truth, guess.dtype)
            return 1 - 2 * tf.reduce_sum(truth * guess) / tf.reduce_sum(truth + guess)

        model = keras.Sequential([keras.layers.Dense(1, "sigmoid")])
        model.compile("adam", overlap)
        model.fit(np.zeros((1, 100_000, 1)), np.ones((1, 100_000, 1)))
    """
    applied = Repairer(examiner(tmp_path, "keras2")).repair(examine(tmp_path, source, "keras2"))
    [(path, text)] = applied.program.changes
    assert text.decode() == path.read_text().replace('"sigmoid"', '"sigmoid", dtype="float32"')
    assert findings(applied) == []


def test_an_agent_is_followed_until_it_trains(tmp_path):
    source = """
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("adam", "mse")
        for _ in range(100):
            model(np.ones((1, 2)))
        model(np.ones((4, 2)))
        model.train_on_batch(np.full((4, 2), 1e6), np.ones(4))
    """
    assert [code for code, _ in findings(examine(tmp_path, source))] == ["PRC501"]


def test_a_repair_that_does_not_help_is_not_kept(tmp_path):
    source = "keras.layers.Lambda(lambda x: tf.math.log(-x))(tf.ones((1, 2)))"
    repairer = Repairer(examiner(tmp_path))
    after = repairer.repair(examine(tmp_path, source))
    assert (after.program.changes, repairer.kept) == ((), [])
    assert [code for code, _ in findings(after)] == ["PRC501"]
