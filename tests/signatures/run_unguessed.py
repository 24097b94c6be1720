"""Runs functions for which probing guesses no arguments, and prints the dtypes that each takes."""

import json

import keras
import numpy as np
import tensorflow as tf

ORDER = tf.constant([0, 1])
CALLS = {
    "keras.ops.rfft": lambda f: keras.ops.rfft(f(2, 8)),
    "tf.image.combined_non_max_suppression": lambda f: tf.image.combined_non_max_suppression(
        f(1, 5, 1, 4), f(1, 5, 2), 2, 3
    ),
    "tf.image.draw_bounding_boxes": lambda f: tf.image.draw_bounding_boxes(
        f(1, 8, 8, 3), tf.ones((1, 1, 4)), tf.ones((1, 3))
    ),
    "tf.image.extract_glimpse": lambda f: tf.image.extract_glimpse(f(1, 8, 8, 3), [2, 2], f(1, 2)),
    "tf.linalg.lu_matrix_inverse": lambda f: tf.linalg.lu_matrix_inverse(f(2, 2), ORDER),
    "tf.linalg.lu_solve": lambda f: tf.linalg.lu_solve(f(2, 2), ORDER, f(2, 1)),
    "tf.linalg.tridiagonal_solve": lambda f: tf.linalg.tridiagonal_solve(f(3, 4), f(4, 1)),
    "tf.nn.ctc_beam_search_decoder": lambda f: tf.nn.ctc_beam_search_decoder(f(5, 1, 4), [5]),
    "tf.nn.ctc_greedy_decoder": lambda f: tf.nn.ctc_greedy_decoder(f(5, 1, 4), [5]),
}


def runs(call, dtype):
    numbers = np.random.default_rng(0)
    try:
        call(lambda *shape: tf.cast(numbers.uniform(0.1, 0.9, shape), dtype))
    except (TypeError, ValueError, tf.errors.OpError):
        return False
    return True


if __name__ == "__main__":
    dtypes = ("float32", "float16", "bfloat16")
    print(json.dumps({name: [d for d in dtypes if runs(call, d)] for name, call in CALLS.items()}))
