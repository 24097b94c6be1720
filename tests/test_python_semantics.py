"""The analysis follows Python as people write it. A comment names each finding's rule."""

import re
from textwrap import dedent

import pytest
from fixture_support import lint_files

PRELUDE = "import contextlib, functools, importlib, json, sys\nimport keras, tensorflow as tf\n"
HALF = 'keras.mixed_precision.set_global_policy("mixed_float16")\n'

# Each of these runs under `mixed_float16`, and gives `model`, which is then compiled.
UNDER_A_POLICY = {
    "partial": """
        Head = functools.partial(keras.layers.Dense, activation="softmax")
        model = keras.Sequential([Head(3)])  # PRC201
    """,
    "a slice that is assigned to": """
        heads = [keras.layers.Dense(3)]
        heads[:] = [keras.layers.Dense(3, activation="softmax")]  # PRC201
        x = keras.Input([4])
        model = keras.Model(x, heads[0](x))
    """,
    "generator of layers": """
        def blocks():
            yield keras.layers.Dense(8, activation="sigmoid")
            yield keras.layers.Dense(3, activation="softmax")  # PRC201
        model = keras.Sequential(list(blocks()))
    """,
    "context manager as a decorator": """
        @contextlib.contextmanager
        def in_float32():
            old = keras.mixed_precision.global_policy()
            keras.mixed_precision.set_global_policy("float32")
            yield
            keras.mixed_precision.set_global_policy(old)
        @in_float32()
        def head():
            return keras.layers.Dense(3, activation="softmax")
        x = keras.Input([4])
        model = keras.Model(x, [head()(x), keras.layers.Dense(1, "sigmoid")(x)])  # PRC201
    """,
    "guards on what is known of a tensor": """
        class Guarded(keras.Model):
            def call(self, x):
                y = tf.cast(x, tf.float32) if tf.is_tensor(x) else x
                z = tf.cast(x, tf.float32) if isinstance(x, tf.Tensor) else x
                a = x - (1e4 if x.dtype.size == 2 else 1e9)
                b = x + (1e-4 if self.compute_dtype.endswith("16") else 1e-9)
                c = x + (1e-4 if self.compute_dtype != self.variable_dtype else 1e-9)
                d = x - (1e4 if x.dtype.size == 4 else 1e9)  # PRC202
                return y + 1e-12, z + 1e-12, a, b, c, d
        model = Guarded()
    """,
    "hooks in their order": """
        model = keras.Sequential([keras.layers.Dense(1, dtype="float32")])
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())
        hooks = [optimizer.get_unscaled_gradients]
        if sys.argv[1]:
            hooks.append(lambda g: tf.clip_by_global_norm(g, 1.0)[0])
        with tf.GradientTape() as tape:
            loss = optimizer.get_scaled_loss(model(tf.ones(2)))
        gradients = tape.gradient(loss, model.weights)
        for hook in hooks:
            gradients = hook(gradients)
        optimizer.apply_gradients(zip(gradients, model.weights))
    """,
    "optimizer chosen by name": """
        model = keras.Sequential([keras.layers.Dense(8), keras.layers.Dense(1, dtype="float32")])
        optimizer = getattr(keras.optimizers, sys.argv[1])(0.1)
        with tf.GradientTape() as tape:
            loss = model(tf.ones(2))
        optimizer.apply_gradients(zip(tape.gradient(loss, model.weights), model.weights))  # PRC301
    """,
    "partial that pins the dtype": """
        Head = functools.partial(keras.layers.Dense, dtype="float32")
        model = keras.Sequential([Head(3, activation="softmax")])
    """,
    "property and setter": """
        class Spec:
            @property
            def activation(self):
                return self._name
            @activation.setter
            def activation(self, name):
                self._name = name.lower()
        spec = Spec()
        spec.activation = "SOFTMAX"
        model = keras.Sequential([keras.layers.Dense(3, activation=spec.activation)])  # PRC201
    """,
    "decorator that adds a head": """
        def classifier(build):
            @functools.wraps(build)
            def wrapper(*args, **kwargs):
                model = build(*args, **kwargs)
                model.add(keras.layers.Dense(3, activation="softmax"))  # PRC201
                return model
            return wrapper
        @classifier
        def body(width):
            return keras.Sequential([keras.layers.Dense(width)])
        model = body(8)
    """,
    "decorator that leaves half precision": """
        def in_float32(build):
            def wrapper():
                old = keras.mixed_precision.global_policy()
                keras.mixed_precision.set_global_policy("float32")
                try:
                    return build()
                finally:
                    keras.mixed_precision.set_global_policy(old)
            return wrapper
        @in_float32
        def head():
            return keras.layers.Dense(3, activation="softmax")
        other = keras.layers.Dense(3, activation="sigmoid")  # PRC201
        keras.Sequential([other]).compile(loss="binary_crossentropy")
        model = keras.Sequential([keras.layers.Dense(8), head()])
    """,
    "context manager": """
        @contextlib.contextmanager
        def precision(name):
            old = keras.mixed_precision.global_policy()
            keras.mixed_precision.set_global_policy(name)
            yield
            keras.mixed_precision.set_global_policy(old)
        with precision("float32"):
            head = keras.layers.Dense(3, activation="softmax")
        model = keras.Sequential([keras.layers.Dense(8), head])
    """,
    "lru_cache keeps the first result": """
        @functools.lru_cache(maxsize=None)
        def head():
            return keras.layers.Dense(3, activation="softmax")  # PRC201
        head()
        keras.mixed_precision.set_global_policy("float32")
        model = keras.Sequential([head()])
    """,
    "generator that runs later": """
        def heads():
            yield keras.layers.Dense(3, activation="softmax")
        body = keras.layers.Dense(8)
        waiting = heads()
        keras.mixed_precision.set_global_policy("float32")
        model = keras.Sequential([body, next(waiting)])
    """,
    "generator that runs at once": """
        def heads():
            yield keras.layers.Dense(3, activation="softmax")  # PRC201
        model = keras.Sequential([next(heads())])
    """,
    "registry": """
        HEADS = {}
        def register(name):
            def keep(build):
                HEADS[name] = build
                return build
            return keep
        @register("classes")
        def classes():
            return keras.layers.Dense(3, activation="softmax")  # PRC201
        model = keras.Sequential([HEADS["classes"]()])
    """,
    "one of two models": """
        if sys.argv[1] == "wide":
            model = keras.Sequential([keras.layers.Dense(64), keras.layers.Dense(1)])  # PRC205
        else:
            model = keras.Sequential([keras.layers.Dense(1)])  # PRC205
        model.compile(loss="mse")
    """,
    "recursion that ends in the head": """
        def stack(x, depth):
            if depth == 0:
                return keras.layers.Dense(3, activation="softmax")(x)  # PRC201
            return stack(keras.layers.Dense(8)(x), depth - 1)
        inputs = keras.Input((4,))
        model = keras.Model(inputs, stack(inputs, 5))
    """,
    "a hundred calls": """
        def build(name):
            return keras.Sequential([keras.layers.Dense(3, activation=name)])  # PRC201
    """
    + "    build('relu')\n    " * 100
    + "    model = build('softmax')\n",
    "test of a dtype": """
        class Masked(keras.layers.Layer):
            def call(self, x):
                large = 1e4 if x.dtype == tf.float16 else 1e9
                if "float16" not in str(x.dtype):
                    x = x - 1e30
                if x.dtype != "float32":
                    x = x + 1e8  # PRC202
                return x - large
        model = keras.Sequential([Masked()])
    """,
    "second turn of a loop": """
        class Stack(keras.layers.Layer):
            def call(self, x):
                state = tf.cast(x, "float32")
                for _ in range(self.depth):
                    state = state + 1e6  # PRC202
                    state = tf.cast(state, x.dtype)
                return state
        model = keras.Sequential([Stack()])
    """,
    "first argument by keyword": """
        class Sum(keras.layers.Layer):
            def call(self, inputs):
                return inputs + tf.ones(4, self.compute_dtype)
        model = Sum()
        model(inputs=tf.zeros(4))
    """,
}

HEAD = 'keras.Sequential([keras.layers.Dense(3, activation="softmax")])'
PROJECTS = {
    "hook that a base class dispatches": {
        "base.py": f"""
            class Task:
                def run(self):
                    {HALF.strip()}
                    self.make().compile(loss="categorical_crossentropy")
        """,
        "main.py": f"""
            from base import Task
            class Digits(Task):
                def make(self):
                    return {HEAD}  # PRC201
            Digits().run()
        """,
    },
    "policy that an import sets": {
        "precision.py": HALF,
        "main.py": f"import precision\n{HEAD}  # PRC201\n",
        "late.py": f"def build():\n    import precision\n    return {HEAD}  # PRC201\nbuild()\n",
    },
    "conditional star import": {
        "backend.py": """
            if sys.argv[1]:
                from keras import *
            else:
                from tensorflow.keras import *
        """,
        "main.py": """
            import backend
            backend.mixed_precision.set_global_policy("mixed_float16")
            backend.Sequential([backend.layers.Dense(3, activation="softmax")]).fit(x)  # PRC201
        """,
    },
    "getattr of a module": {
        "nets.py": f"def small():\n    return {HEAD}  # PRC201\n",
        "main.py": f"import nets\n{HALF}getattr(nets, sys.argv[1])().fit(x)\n",
    },
    "name in a config file": {
        "nets/small.py": f"def build():\n    return {HEAD}  # PRC201\n",
        "main.py": f"""
            {HALF.strip()}
            module, name = json.load(open("config.json"))["model"].rsplit(".", 1)
            getattr(importlib.import_module(module), name)().fit(x)
        """,
    },
    "name in a config file, and a model that has another use": {
        "nets/small.py": f"def build():\n    return {HEAD}\n",
        "export.py": """
            from nets.small import build
            keras.mixed_precision.set_global_policy(keras.mixed_precision.global_policy())
            build().save("model.keras")
        """,
        "main.py": f"{HALF}importlib.import_module(sys.argv[1]).make().fit(x)\n",
    },
    "registry in another module": {
        "registry.py": """
            MODELS = {}
            def register(build):
                MODELS[build.__name__] = build
                return build
        """,
        "nets.py": f"""
            import registry
            @registry.register
            def small():
                return {HEAD}  # PRC201
        """,
        "main.py": f"import nets, registry\n{HALF}registry.MODELS[sys.argv[1]]().fit(x)\n",
    },
    "script whose name begins like a test's": {
        "precision.py": f"def use_half():\n    {HALF}",
        "test_time.py": f"import precision\nprecision.use_half()\n{HEAD}.fit(x)  # PRC201\n",
    },
    "caller that turns half precision on through an object": {
        "job.py": """
            class Job:
                def start(self, name):
                    keras.mixed_precision.set_global_policy(name)
            def make():
                return Job()
        """,
        "main.py": f"""
            import job
            def main():
                job.make().start("mixed_" + "float16")
                {HEAD}.fit(x)  # PRC201
        """,
    },
    "inner function that nothing calls": {
        "main.py": """
            def outer():
                def inner(layer):
                    return tf.keras.mixed_precision.experimental.get_layer_policy(layer)  # PRC107
                print("made")
                print(inner.__name__)
            outer()
        """,
    },
    "tape that is optional": {
        "main.py": f"""
            {HALF.strip()}
            optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())
            with tf.GradientTape() if sys.argv[1] else contextlib.nullcontext() as tape:
                loss = optimizer.get_scaled_loss(loss_of(x))
            gradients = optimizer.get_unscaled_gradients(tape.gradient(loss, weights))
            optimizer.apply_gradients(zip(gradients, weights))
        """,
    },
}
NAMES = {
    "environment": 'name = os.environ.get("POLICY", "mixed_float16")',
    "default of a config": 'name = json.load(sys.stdin).get("policy", "mixed_float16")',
    "enum": 'class Kind(enum.Enum):\n    HALF = "mixed_float16"\nname = Kind.HALF.value',
    "replaced field": (
        '@dataclasses.dataclass\nclass Config:\n    policy: str = "float32"\n'
        'name = dataclasses.replace(Config(), policy="mixed_float16").policy'
    ),
}
for name, text in NAMES.items():
    setting = "keras.mixed_precision.set_global_policy(name)"
    PROJECTS[name] = {
        "main.py": f"import dataclasses, enum, os\n{text}\n{setting}\n{HEAD}  # PRC201\n"
    }
PROJECTS["late in a function that nothing calls"] = {
    "main.py": f"""
        def main():
            model = keras.Sequential([keras.layers.Dense(8)])
            {HALF.strip()}  # PRC401
            model.compile(loss="kld")
    """
}
for name, text in UNDER_A_POLICY.items():
    PROJECTS[name] = {"main.py": f"{HALF}{dedent(text)}\nmodel.compile(loss='kld')\n"}


@pytest.mark.parametrize("name", PROJECTS)
def test_findings(name):
    files = {path: PRELUDE + dedent(text) for path, text in PROJECTS[name].items()}
    expected = [
        (path, row, code)
        for path, text in sorted(files.items())
        for row, line in enumerate(text.splitlines(), 1)
        for code in re.findall(r"# (PRC\d+)", line)
    ]
    result = lint_files(files, "keras2")
    assert [(result.name(d.path), d.start.row, d.code) for d in result.diagnostics] == expected


def test_a_finding_in_a_model_that_is_loaded_by_name_says_that_no_caller_is_seen():
    files = {p: PRELUDE + dedent(text) for p, text in PROJECTS["name in a config file"].items()}
    (found,) = lint_files(files, "keras3").diagnostics
    assert "no caller was found, so the project's mode is assumed" in found.message


def test_an_assumed_policy_stands_for_one_whose_name_is_not_known():
    files = {"main.py": f"{PRELUDE}keras.mixed_precision.set_global_policy(sys.argv[1])\n{HEAD}\n"}
    assert not lint_files(files, "keras3").diagnostics
    (found,) = lint_files(files, "keras3", assume_policy="mixed_float16").diagnostics
    assert found.code == "PRC201"
