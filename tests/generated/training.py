"""Writes the training, by `compile` or by a loop of the program's own."""

from __future__ import annotations

from generated.parts import Parts
from generated.project import Project, lines, suite
from generated.scaling import switch

_BATCHES = "for x, y in zip(X[:, None], Y[:, None]):"


def _condition(parts: Parts, optimizer: str) -> str | None:
    match parts.guard:
        case "isinstance":
            return f"isinstance({optimizer}, $LossScaleOptimizer)"
        case "hasattr":
            return f'hasattr({optimizer}, "get_scaled_loss")'
    return switch(parts)


def _gradients(parts: Parts, model: str, optimizer: str) -> str:
    """The statements that bind `loss` and the true `gradients`, from `x` and `y`."""
    tape = "with tf.GradientTape() as tape:"
    forward = f"loss = probe.loss(y, {model}(x, training=True))"
    variables = f"{model}.trainable_variables"
    plain = f"gradients = tape.gradient(loss, {variables})"
    condition = _condition(parts, optimizer)
    if parts.step == "never_scales" or (parts.guard == "none" and not parts.wrapped):
        return lines(suite(tape, forward), plain)

    def guarded(statement: str) -> str:
        return suite(f"if {condition}:", statement) if condition else statement

    scaled = f"{optimizer}.get_scaled_loss(loss)"
    unscale = f"gradients = {optimizer}.get_unscaled_gradients"
    if parts.step == "nested":
        objective = f"{scaled} if {condition} else loss" if condition else scaled
        gradient = f"tape.gradient(objective, {variables})"
        backward = guarded(f"{unscale}({gradient})")
        otherwise = suite("else:", f"gradients = {gradient}") if condition else ""
        return lines(suite(tape, forward, f"objective = {objective}"), backward, otherwise)
    if condition and parts.passing == "position":
        recorded = suite(tape, forward, guarded(f"loss = {scaled}"))
        return lines(recorded, plain, guarded(f"{unscale}(gradients)"))
    backward = lines(
        f"scaled_gradients = tape.gradient(scaled_loss, {variables})",
        f"{unscale}(scaled_gradients)",
    )
    recorded = suite(tape, forward, guarded(f"scaled_loss = {scaled}"))
    return lines(recorded, guarded(backward), suite("else:", plain) if condition else "")


def _update(parts: Parts, model: str, optimizer: str) -> str:
    """The statements that apply `gradients`."""
    pairs = f"zip(gradients, {model}.trainable_variables)"
    between = {
        "clip_norm": "gradients, _ = tf.clip_by_global_norm(gradients, 0.5)",
        "clip_value": "gradients = [tf.clip_by_value(g, -0.5, 0.5) for g in gradients]",
        "log": 'probe.note("norms", tf.linalg.global_norm(gradients))',
    }.get(parts.step, "")
    if parts.step == "filter":
        pairs = f"[(g, v) for g, v in {pairs} if g is not None]"
    return lines(between, f"{optimizer}.apply_gradients({pairs})")


def _step(parts: Parts, model: str, optimizer: str) -> str:
    if parts.step != "minimize":
        return lines(_gradients(parts, model, optimizer), _update(parts, model, optimizer))
    forward = f"probe.loss(y, {model}(x, training=True))"
    variables = f"{model}.trainable_variables"
    if parts.training == "eager_loop":
        return lines(f"loss = {forward}", f"{optimizer}.minimize(lambda: {forward}, {variables})")
    recorded = suite("with tf.GradientTape() as tape:", f"loss = {forward}")
    return lines(recorded, f"{optimizer}.minimize(loss, {variables}, tape=tape)")


def train_step(parts: Parts) -> str:
    step = _step(parts, "self", "self.optimizer")
    return suite("def train_step(self, data):", "x, y = data", step, 'return {"loss": loss}')


def _read_scale(parts: Parts, when: str, optimizer: str) -> str:
    if parts.reads != when:
        return ""
    statement = f'probe.note("read", float({optimizer}.loss_scale))'
    condition = _condition(parts, optimizer)
    return suite(f"if {condition}:", statement) if condition else statement


def _compile(project: Project) -> str:
    match project.parts.compile:
        case "positional":
            return "model.compile(optimizer, probe.loss)"
        case "helper":
            body = "network.compile(optimizer=solver, loss=probe.loss, **extra)"
            project.add("engine", suite("def prepare(network, solver, **extra):", body))
            return "$prepare(model, optimizer)"
        case "partial":
            partial = "prepare = functools.partial(model.compile, loss=probe.loss)"
            return lines(partial, "prepare(optimizer=optimizer)")
        case "kwargs":
            keywords = 'keywords = {"optimizer": optimizer, "loss": probe.loss}'
            return lines(keywords, "model.compile(**keywords)")
    return "model.compile(optimizer=optimizer, loss=probe.loss)"


def _compiled(project: Project) -> str:
    parts = project.parts
    if parts.training == "train_on_batch":
        read = _read_scale(parts, "scale_each_step", "model.optimizer")
        return lines(_compile(project), suite(_BATCHES, "model.train_on_batch(x, y)", read))
    callbacks = ""
    if read := _read_scale(parts, "scale_each_step", "self.model.optimizer"):
        hook = suite("def on_train_batch_end(self, batch, logs=None):", read)
        project.add("engine", suite("class ScaleLogger(tf.keras.callbacks.Callback):", hook))
        callbacks = ", callbacks=[$ScaleLogger()]"
    fit = f"model.fit(X, Y, batch_size=1, shuffle=False, verbose=0{callbacks})"
    return lines(_compile(project), fit)


def _loop(project: Project) -> str:
    parts = project.parts
    names = (parts, "model", "optimizer")
    read = _read_scale(parts, "scale_each_step", "optimizer")
    match parts.training:
        case "eager_loop":
            return suite(_BATCHES, _step(*names), read)
        case "function_loop":
            step = suite("@tf.function\ndef train_step(x, y):", _step(*names), "return loss")
            return lines(step, suite(_BATCHES, "train_step(x, y)", read))
        case "trainer_class":
            kept = ("self.model = model", "self.optimizer = optimizer")
            constructor = suite("def __init__(self, model, optimizer):", *kept)
            body = _step(parts, "self.model", "self.optimizer")
            step = suite("\n@tf.function\ndef step(self, x, y):", body, "return loss")
            project.add("engine", suite("class Trainer:", constructor, step))
            loop = suite(_BATCHES, "trainer.step(x, y)", read)
            return lines("trainer = $Trainer(model, optimizer)", loop)
    decorator = "@tf.function" if parts.training == "traced_apart" else ""
    header = lines(decorator, "def compute_gradients(model, optimizer, x, y):")
    project.add("engine", suite(header, _gradients(*names), "return gradients"))
    compute = "gradients = $compute_gradients(model, optimizer, x, y)"
    if parts.training == "traced_apart":
        return suite(_BATCHES, compute, _update(*names), read)
    mean = "gradients = [(a + b) / 2 for a, b in zip(*pending)]"
    return lines(
        "pending = []",
        suite(
            _BATCHES,
            compute,
            "pending.append([tf.convert_to_tensor(g) for g in gradients])",
            suite("if len(pending) == 2:", mean, _update(*names), "pending = []"),
            read,
        ),
    )


def train(project: Project) -> str:
    """The statements that train `model` with `optimizer`, and record the result."""
    parts = project.parts
    policies = {"policy": "$global_policy()", "layer_policy": "$get_layer_policy(model.layers[-1])"}
    policy = policies.get(parts.reads)
    return lines(
        _compiled(project) if parts.compiled else _loop(project),
        _read_scale(parts, "scale", "model.optimizer" if parts.compiled else "optimizer"),
        f'probe.note("read", {policy}.compute_dtype)' if policy else "",
        "probe.record(model)",
    )
