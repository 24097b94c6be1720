"""Asks TensorFlow's registries about a function for which no arguments that run were guessed.

The function is put in a graph, on placeholders without sizes or values. Each op is then checked
against its definition in the op registry as it is added, and here against the kernel registry.
"""

import functools
import itertools

import tensorflow as tf
from guessing import Floats, Whole
from tensorflow.python.framework import kernels, op_def_registry

MAX_TRIES = 250
HALF = (tf.float16.as_datatype_enum, tf.bfloat16.as_datatype_enum)
FLOAT32 = tf.float32.as_datatype_enum


class NoKernel(Exception):
    """Its argument says where: on a `cpu`, or `anywhere`."""


def candidates(names):
    """Values for these parameters, with floats in as many as may be, other than lengths."""
    options = (Floats(()), Whole(1), 2, Whole(1, "int64"))
    ranks = sorted(itertools.product(range(len(options)), repeat=len(names)), key=sum)
    for chosen in ranks[:MAX_TRIES]:
        given = {name: options[i] for name, i in zip(names, chosen, strict=True)}
        if not any(name.endswith("length") and isinstance(given[name], Floats) for name in names):
            yield given


def in_graph(call):
    """The same call, with a placeholder for each tensor."""

    def placeholder(value):
        return tf.compat.v1.placeholder(value.dtype) if tf.is_tensor(value) else value

    def traced(given):
        with tf.__internal__.FuncGraph("probe").as_default() as graph:
            result = call({name: placeholder(value) for name, value in given.items()})
        for op in graph.get_operations():
            check_kernels(op)
        return result

    return traced


def check_kernels(op):
    """An op that float32 cannot run on a device either is not refused there for its dtype."""
    definition = op_def_registry.get(op.type)
    names = [attr.name for attr in definition.attr if attr.type == "type"] if definition else []
    types = {name: op.node_def.attr[name].type for name in names}
    widened = {name: FLOAT32 if dtype in HALF else dtype for name, dtype in types.items()}
    ours, usual = devices(op.type, types), devices(op.type, widened)
    if usual and not ours:
        raise NoKernel("anywhere")
    if "CPU" in usual - ours:
        raise NoKernel("cpu")


def devices(op_type, types):
    return {
        kernel.device_type
        for kernel in registered(op_type)
        if kernel.device_type in ("CPU", "GPU")
        and all(
            types[each.name] in each.allowed_values.list.type
            for each in kernel.constraint
            if each.name in types
        )
    }


@functools.cache
def registered(op_type):
    return kernels.get_registered_kernels_for_op(op_type).kernel
