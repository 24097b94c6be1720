"""Writes one-line layers around the named ops, and prints whether each raises in half precision.

It runs in an environment with TensorFlow: `one_liners.py SCOPE NAME...`.
"""

import functools
import json
import sys

import probe
import tensorflow as tf
from guessing import Floats, Whole

CHUNK = 30


def text(value, half):
    if isinstance(value, Whole):
        return f"tf.constant({value.values}, tf.{value.dtype})"
    if not isinstance(value, Floats):
        return repr(value)
    if value.count:
        one = Floats(value.shape)
        return f"[{text(one, True)}, {text(one, half)}]"
    square = len(value.shape) == 2 and value.shape[0] == value.shape[1]
    made = (
        f"tf.fill({list(value.shape)}, 0.3)"
        + f" + tf.eye({value.shape[:1] and value.shape[0]})" * square
    )
    return f"tf.cast({made}, x.dtype)" if half else made


def lines(name, function):
    """All in half precision, each argument in float32, and the result added to the input."""
    given = probe.example(function)
    if given is None:
        return
    parameters = probe.parameters(function)
    starred = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), None)
    floats = [key for key, value in given.items() if isinstance(value, Floats)]

    def call(full=None):
        texts = {key: text(value, key != full) for key, value in given.items()}
        if starred:
            return f"{name}({', '.join('*' * (key == starred) + t for key, t in texts.items())})"
        return f"{name}({', '.join(f'{key}={t}' for key, t in texts.items())})"

    yield from [call()] * bool(floats)
    yield from (call(key) for key in floats if floats[1:] or given[key].count)
    yield f"tf.reduce_sum(x) + tf.reduce_sum({call()})"


def raises(line, policy):
    tf.keras.mixed_precision.set_global_policy(policy)
    code = compile(line, "line", "eval")

    class Line(tf.keras.layers.Layer):
        def call(self, x):
            eval(code, {"tf": tf, "keras": tf.keras, "x": x})
            return x

    try:
        Line()(tf.ones((2, 2)))
    except Exception:
        return True
    return False


def judged(ops):
    every = (line for name, function in ops for line in lines(name, function))
    return [[line, raises(line, "mixed_float16")] for line in every if not raises(line, "float32")]


if __name__ == "__main__":
    named = {thing: name for name, thing in probe.public(sys.argv[1]) if name in sys.argv[2:]}
    ops = [(name, thing) for thing, name in named.items()]
    for start in range(0, len(ops), CHUNK):
        chunk = ops[start : start + CHUNK]
        found = probe.isolated(functools.partial(judged, chunk))
        for op in chunk if found is None else ():
            found = [*(found or []), *(probe.isolated(functools.partial(judged, [op])) or [])]
        for row in found:
            print(json.dumps(row))
