"""Turns the lines of `cases/` into scripts.

A line is `module | constructor | arguments of the call`, and `[package]` sets the package of the
modules below it. The call gets `training=True` unless the line ends with `;`. In the arguments,
`f(2, 8)` and the other keys of `_TENSORS` stand for a seeded tensor of that shape.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from libraries import Library

_TENSORS = {
    "f": 'tf.random.normal({shape}, dtype="float32")',
    "c": 'tf.random.normal({shape}, dtype="{compute}")',
    "unit": 'tf.random.uniform({shape}, dtype="float32")',
    "image": 'tf.random.uniform({shape}, 0, 255, dtype="float32")',
    "ids": 'tf.random.uniform({shape}, 0, 4, dtype="int32")',
    "ones": 'tf.ones({shape}, dtype="int32")',
    "fones": 'tf.ones({shape}, dtype="float32")',
    "mask": 'tf.ones({shape}, dtype="bool")',
    "boxes": 'tf.sort(tf.random.uniform({shape}, 0, 8, dtype="float32"))',
}
_IMPORTS = {
    "keras2": "import tensorflow as tf\nfrom tensorflow import keras",
    "keras3": "import keras\nimport tensorflow as tf",
}
_SCRIPT = """\
{imports}

from {module} import {layer}

keras.mixed_precision.set_global_policy("{policy}")
keras.utils.set_random_seed(0)

{tensors}layer = {constructor}
outputs = layer({arguments})
"""


class Case(NamedTuple):
    library: Library
    module: str
    constructor: str
    arguments: str

    @property
    def layer(self) -> str:
        return self.constructor.partition("(")[0]

    def script(self, policy: str = "mixed_float16") -> str:
        tensors: list[str] = []

        def named(match: re.Match[str]) -> str:
            shape = tuple(int(size) for size in re.findall(r"\d+", match[2]))
            made = _TENSORS[match[1]].format(shape=shape, compute=policy.removeprefix("mixed_"))
            tensors.append(f"x{len(tensors)} = {made}\n")
            return f"x{len(tensors) - 1}"

        pattern = rf"(?<![\w.])({'|'.join(_TENSORS)})\(([\d, ]*)\)"
        constructor = re.sub(pattern, named, self.constructor)
        arguments = re.sub(pattern, named, self.arguments)
        standard = (
            "from types import SimpleNamespace\n\n" if "SimpleNamespace" in constructor else ""
        )
        return _SCRIPT.format(
            imports=standard + _IMPORTS[self.library.target],
            module=self.module,
            layer=self.layer,
            policy=policy,
            tensors="".join(tensors),
            constructor=constructor,
            arguments=arguments[:-1] if arguments.endswith(";") else f"{arguments}, training=True",
        )


def cases(library: Library) -> list[Case]:
    folder = Path(__file__).with_name("cases") / ("unread" if library.unread else "")
    found, package = [], library.package
    for line in (folder / f"{library.name}.txt").read_text().splitlines():
        if line.startswith("["):
            package = line.strip("[]")
        elif line:
            module, constructor, arguments = (part.strip() for part in line.split("|"))
            found.append(Case(library, f"{package}.{module}", constructor, arguments))
    return found
