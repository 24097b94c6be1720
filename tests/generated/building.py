"""Writes the optimizer and the model."""

from __future__ import annotations

from generated import training
from generated.parts import Parts
from generated.project import Project, lines, suite


def optimizer(project: Project) -> str:
    """The expression for an optimizer that is not wrapped."""
    parts = project.parts
    name = "Adam" if parts.algorithm == "adam" else "SGD"
    kind = f"tf.keras.optimizers.{name}"

    def arguments(rate: str = "0.0625") -> str:
        keyword = "" if parts.rate == "position" else f"{parts.rate}="
        return keyword + rate + (", momentum=0.5" if parts.algorithm == "momentum" else "")

    match parts.optimizer:
        case "string":
            text = f'"{name.lower()}"'
            as_it_is = parts.compiled and not parts.explicit
            return text if as_it_is else f"tf.keras.optimizers.get({text})"
        case "factory":
            body = f"return {kind}({arguments('rate')})"
            project.add("solvers", suite("def make_optimizer(rate):", body))
            return "$make_optimizer(0.0625)"
        case "property":
            getter = suite(
                "@property\ndef optimizer(self):", f"return {kind}({arguments('self.rate')})"
            )
            project.add("solvers", suite("class Recipe:", "rate = 0.0625\n", getter))
            return "$Recipe().optimizer"
        case "partial":
            project.add("solvers", f"new_optimizer = functools.partial({kind}, {arguments()})")
            return "$new_optimizer()"
        case "getattr":
            project.add("solvers", f'OPTIMIZER = "{name}"')
            return f"getattr(tf.keras.optimizers, $OPTIMIZER)({arguments()})"
        case "table":
            table = '{"sgd": tf.keras.optimizers.SGD, "adam": tf.keras.optimizers.Adam}'
            project.add("solvers", f"OPTIMIZERS = {table}")
            return f'$OPTIMIZERS["{name.lower()}"]({arguments()})'
    return f"{kind}({arguments()})"


def layers(parts: Parts) -> dict[str, str]:
    if parts.first_layer == "embedding":
        first = {
            "embedding": 'tf.keras.layers.Embedding(1, 1, embeddings_initializer="ones")',
            "flatten": "tf.keras.layers.Flatten()",
        }
    else:
        first = {"dense": 'tf.keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")'}
    return {**first, "head": "probe.Probe()"}


def sequential(parts: Parts, kind: str = "tf.keras.Sequential") -> str:
    return suite(f"{kind}([", *(f"{layer}," for layer in layers(parts).values())) + "\n])"


def model(project: Project) -> str:
    """The statements that bind `model`."""
    parts = project.parts
    stack = layers(parts)
    kind = "tf.keras.Sequential" if parts.model == "sequential" else "tf.keras.Model"
    methods = []
    if parts.model == "subclass":
        made = (f"self.{name} = {layer}" for name, layer in stack.items())
        methods.append(suite("def __init__(self):", "super().__init__()", *made))
        called = (f"x = self.{name}(x)" for name in stack)
        methods.append(suite("def call(self, x, training=False):", *called, "return x"))
    if parts.training == "train_step":
        methods.append(training.train_step(parts))
    if methods:
        project.add("networks", suite(f"class Network({kind}):", "\n\n".join(methods)))
        kind = "$Network"

    before, value = "", f"{kind}()"
    if parts.model == "sequential":
        value = sequential(parts, kind)
    elif parts.model == "functional":
        dtype = ', dtype="int32"' if parts.first_layer == "embedding" else ""
        first, *rest = stack.values()
        before = lines(
            f"inputs = tf.keras.Input(shape=(1,){dtype})",
            f"hidden = {first}(inputs)",
            *(f"hidden = {layer}(hidden)" for layer in rest),
        )
        value = f"{kind}(inputs, hidden)"
    if parts.builder == "inline":
        return lines(before, f"model = {value}")
    project.add("networks", suite("def build_model():", before, f"return {value}"))
    return "model = $build_model()"
