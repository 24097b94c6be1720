"""Finds arguments with which a function or layer runs, from the names of its parameters."""

import itertools
import re
from typing import NamedTuple

import numpy as np
import tensorflow as tf


class Floats(NamedTuple):
    """Stands for a float tensor, or a list of `count` of them, of whichever dtype is tried."""

    shape: tuple
    count: int = 0

    def made(self, dtype, second=None):
        size = int(np.prod(self.shape))
        values = np.linspace(0.15, 0.45, size).reshape(self.shape)
        if len(self.shape) == 2 and self.shape[0] == self.shape[1]:
            values = (values + values.T) / 4 + np.eye(self.shape[0]) / 2  # positive definite
        values += dtype in ("int32", "bool")  # so that none is rounded to zero
        tensors = [tf.cast(values, each) for each in (dtype, second or dtype)]
        return tensors if self.count else tensors[0]


class Whole(NamedTuple):
    """Stands for a tensor that is not of floats."""

    values: object
    dtype: str = "int32"

    def made(self, dtype, second=None):
        return tf.constant(self.values, self.dtype)


SHAPES = ((2, 2), (2,), (2, 4, 4, 3), (2, 4, 4), (2, 4, 4, 4, 3), (2, 2, 2, 4), (4, 4), (16,), ())
SHAPES += ((1, 16, 16, 1),)
TRUTHS = Whole([0, 1]), Whole([True, False], "bool")
MAX_TRIES = 120


def _hints(shape):
    rank, channels = len(shape), shape[-1] if shape else 1
    same, scalar, row = Floats(shape), Floats(()), Floats((channels,))
    kernels = [Floats((1,) * max(rank - 2, 1) + (channels, n)) for n in (channels, 1)]
    pair, zeros = Whole([0, 1]), Whole(np.zeros(shape, int).tolist())
    steps = [1, [1] * rank, (1, 1), (1, 1, 1)]
    return {
        r"axis\d?|dim|dimension|source|destination": [0, -1, [0], 1],
        r"seq_axis|minval": [1],
        r"maxval": [2],
        r"pooling_type": ["AVG"],
        r"transform": [Floats((2, 8))],
        r"axes": [[0], 1],
        r"dtype|output_type|out_type": ["float32"],
        r"seed": [Whole([1, 2])],
        r"equation|subscripts": ["ij,jk->ik"],
        r"padding|mode": ["SAME", "same", 1],
        r"paddings|pad_width|crops": [[[0, 0]] * rank, [[0, 0]] * max(rank - 2, 1)],
        r"(new_?|output_|target_|input_)?shape|dims": [list(shape), (4,), (2, 2)],
        r"size|crop_size|block_shape|factor": [(2, 2), 2, [1] * rank, 0.5],
        r"k?sizes?|rates|window_shape|pool_size|strides?|dilations": steps,
        r"multiples|reps|repeats|limit_indices": steps,
        r"begin|start_indices|starts": [[0] * rank],
        r"perm|pattern": [list(range(rank))],
        r"(segment_|box_)?(ids|indices|index)|partitions|seq_lengths": [
            pair,
            Whole([[0], [1]]),
            zeros,
        ],
        r"labels|targets?|y_true": [same, pair, Whole(np.zeros(shape[:-1], int).tolist())],
        r"condition|mask|pred": [Whole(np.ones(shape, bool).tolist(), "bool")],
        r"(depthwise_|pointwise_)?(filters?|kernel)": [*kernels, Floats((1, 1, channels)), 2],
        r"bias|biases|mean|variance|var|offset|scale|gamma|beta": [same, row, scalar, 0.5],
        r"boxes": [Floats((2, 4)), Floats((2, 1, 4))],
        r"scores": [Floats((2,))],
        r"\*\w+|values|xs|tensors|arrays|operands|t_list|matrices": [Floats(shape, 2), same],
        r"updates?": [same, Floats(shape[1:]), scalar],
        r"k|n|N|num\w*|depth|units|\w+_(dim|length|step|size|height|width|lower|upper)|shift": [
            2,
            1,
            0,
            [1] * rank,
        ],
        r"height|width|\w*(stride|classes|tokens|bins|samples)": [2, 1],
        r"rate|\w*(delta|factor|fraction)|lower|upper|stddev": [0.5, scalar, 0.75, 1],
        r"\w*(min|max|norm|alpha|threshold)\w*": [scalar, 0.5, same],
        r".*": [same, scalar, 1, pair, 0.5, [1] * rank],
    }


def candidates(names):
    """Values for these parameters, the likeliest first."""
    for first, shape in itertools.product(("tensor", "list", "any"), SHAPES):
        hints = _hints(shape)
        options = [next(v for k, v in hints.items() if re.fullmatch(k, name)) for name in names]
        if options and isinstance(options[0][0], Floats) and first != "any":
            # One tensor is tried before a list, since many ops would stack a list.
            floats = [option for option in options[0] if isinstance(option, Floats)]
            options[0] = floats[:2] if first == "tensor" else [Floats(shape, 2)]
        elif first == "list":
            continue
        elif first == "any":
            options = [[*TRUTHS, *each] if each[0] == Floats(shape) else each for each in options]
        ranks = sorted(itertools.product(*(range(len(o)) for o in options)), key=sum)
        for chosen in ranks[:MAX_TRIES]:
            yield {
                name.lstrip("*"): option[i]
                for name, option, i in zip(names, options, chosen, strict=True)
            }


def realised(given, dtype="float32", others=None):
    """Tensors for the stand-ins. Those named in `others` get the dtype given there."""
    made = {}
    for name, value in given.items():
        own = (others or {}).get(name, dtype)
        if isinstance(value, Floats) and value.count:
            value = value.made(dtype, own)
        elif isinstance(value, Floats | Whole):
            value = value.made(own)
        made[name] = value
    return made
