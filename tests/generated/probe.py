"""Observes training by its effect, in the same way on every version of Keras.

Each generated program holds a copy of this file. `Probe` ends a model, and with `loss` and a
target of 1 the gradient that reaches it is the loss scale in force.
"""

import json
import math
import signal

import tensorflow as tf

signal.alarm(120)  # Ends a program that hangs.
# With Grappler on, a gradient may or may not see the update of another weight in the same step.
tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
_seen = {}


def _keep(name, value):
    if not isinstance(value, str):
        value = round(float(value), 4) if math.isfinite(value) else "non-finite"
    _seen.setdefault(name, []).append(value)


@tf.autograph.experimental.do_not_convert
def note(name, value):
    """Record a string, a number or a tensor of one element, eagerly or in a graph."""
    if isinstance(value, (str, float)):
        _keep(name, value)
    else:
        tf.numpy_function(lambda array: _keep(name, array.item()), [tf.cast(value, "float32")], [])


@tf.custom_gradient
def _watched(outputs):
    def backward(gradient):
        note("scales", gradient)
        return gradient

    return tf.identity(outputs), backward


class Probe(tf.keras.layers.Layer):
    def build(self, input_shape):
        self.factor = self.add_weight(name="factor", shape=(), initializer="ones")

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs, training=None):
        self.computed_in = inputs.dtype.name
        return _watched(inputs * tf.cast(tf.convert_to_tensor(self.factor), inputs.dtype))

    def compute_output_shape(self, input_shape):
        return input_shape


def loss(targets, outputs):
    return tf.reduce_mean(tf.cast(targets, "float32") * tf.cast(outputs, "float32"))


def record(model):
    for layer in model.layers:
        if isinstance(layer, Probe):
            _keep("dtypes", layer.computed_in)
        for weight in layer.get_weights():
            _keep("weights", weight.item())


def report():
    print(json.dumps(_seen))
