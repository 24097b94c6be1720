"""Reports how a program trained, from effects that look the same on every Keras.

The targets lie far below any prediction, so the mean absolute error has a gradient of 1.
What flows back through a `Tap` at the end of a model is therefore the loss scale itself.
"""

import json

import numpy as np
import tensorflow as tf

TARGET = -64.0
SPIKE = 32768.0

_seen = {}


class Tap(tf.keras.layers.Layer):
    """Passes its input on as float32, and notes its dtype and gradient at each step."""

    def __init__(self, label="model"):
        super().__init__(dtype="float32", autocast=False)
        self.label = label

    def call(self, inputs):
        dtype = inputs.dtype.name

        def note(size):
            _seen.setdefault(self.label, []).append(f"{dtype} x {size:g}")

        @tf.custom_gradient
        def tapped(values):
            def backward(gradient):
                tf.numpy_function(note, [tf.reduce_sum(tf.abs(gradient))], [])
                return gradient

            return tf.identity(values), backward

        return tapped(tf.cast(inputs, tf.float32))


def dataset(steps=4, spike=-1, batch=1):
    """Batches of two features. The second is zero, except at the step `spike`.

    There it overflows a scaled float16 gradient: a dynamic scale skips the step, and a fixed
    scale takes it and loses that feature's weight.
    """
    features = np.tile(np.float32([1, 0]), (steps, batch, 1))
    if spike is not None:
        features[spike, :, 1] = SPIKE
    targets = np.full((steps * batch, 1), TARGET, "float32")
    return tf.data.Dataset.from_tensor_slices((features.reshape(-1, 2), targets)).batch(batch)


def _plain(value):
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, (str, bool)):
        return value
    number = float(value)
    return float(f"{number:.6g}") if np.isfinite(number) else "not finite"


def report(*models, **notes):
    """Print the steps, the models' weights and the program's own notes as one JSON line."""
    weights = [
        _plain([item for array in model.get_weights() for item in np.ravel(array)])
        for model in models
    ]
    notes = {name: _plain(value) for name, value in notes.items()}
    print(json.dumps({"steps": _seen, "weights": weights, **notes}))
