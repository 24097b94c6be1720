"""Lays definitions out in files, and writes the imports that they need.

In the code given to it, `$name` stands for a name of the legacy API, however the program spells
it, or for a definition that may be in another file.
"""

from __future__ import annotations

import re
import textwrap
from string import Template

from generated.parts import Parts

KERAS_NAMES = ("Policy", "set_policy", "global_policy", "get_layer_policy", "LossScaleOptimizer")
SCALE_NAMES = ("FixedLossScale", "DynamicLossScale")
_PARENT = "tensorflow.keras.mixed_precision"
_FULL = "tf.keras.mixed_precision.experimental"

# The statement that makes a name available, and the expression for it.
_SPELLINGS = {
    "full": ("", _FULL + ".{}"),
    "compat_v2": ("", _FULL + ".{}"),
    "experimental_as": (
        f"from {_PARENT} import experimental as mixed_precision",
        "mixed_precision.{}",
    ),
    "mixed_precision": (
        "from tensorflow.keras import mixed_precision",
        "mixed_precision.experimental.{}",
    ),
    "keras": ("from tensorflow import keras", "keras.mixed_precision.experimental.{}"),
    "names": (f"from {_PARENT}.experimental import {{}}", "{}"),
    "renamed": (f"from {_PARENT}.experimental import {{0}} as tf_{{0}}", "tf_{}"),
    "import_as": (f"import {_PARENT}.experimental as mp", "mp.{}"),
    "assigned": (f"mp = {_FULL}", "mp.{}"),
    "re_exported": ("from tf_names import amp", "amp.{}"),
}
_SCALE_SPELLINGS = {
    "mixed_precision": ("", "tf.mixed_precision.experimental.{}"),
    "train": ("", "tf.train.experimental.{}"),
    "compat_v1": ("", "tf.compat.v1.mixed_precision.{}"),
    "imported": ("from tensorflow.python.training.experimental.loss_scale import {}", "{}"),
}
_PLAIN_IMPORTS = ("argparse", "contextlib", "dataclasses", "functools", "json", "probe")


def lines(*blocks: str) -> str:
    return "\n".join(block for block in blocks if block)


def suite(header: str, *blocks: str) -> str:
    return f"{header}\n{textwrap.indent(lines(*blocks), '    ')}"


class Project:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.arguments: list[str] = []
        self._options: list[str] = []
        self._blocks: dict[str, list[str]] = {}
        self._homes: dict[str, str] = {}
        self._apart = {
            "precision": parts.home in ("module", "on_import"),
            "networks": parts.builder == "module",
        }
        self._apart["config"] = any(self._apart.values())

    def add(self, module: str, code: str) -> None:
        """Append to a module, which is `main` unless the layout or a part keeps it apart."""
        if self.parts.layout == "one_file" and not self._apart.get(module):
            module = "main"
        self._blocks.setdefault(module, []).append(code)
        for found in re.finditer(r"(?m)^(?:(?:def|class) (\w+)|(\w+) = )", code):
            self._homes.setdefault(found[1] or found[2], module)

    def option(self, declaration: str, *given: str) -> None:
        """Declare an option of `$args`, and what the command line says of it."""
        self._options.append(f"parser.add_argument({declaration})")
        self.arguments += given

    def add_parser(self) -> None:
        if self._options:
            parser = "parser = argparse.ArgumentParser()"
            self.add("config", lines(parser, *self._options, "args = parser.parse_args()"))

    def files(self) -> dict[str, str]:
        folder = "app/" if self.parts.layout == "package" else ""
        files = {f"{folder}__init__.py": ""} if folder else {}
        for module in self._blocks:
            files["main.py" if module == "main" else f"{folder}{module}.py"] = self._text(module)
        if self.parts.spelling == "re_exported":
            files["tf_names.py"] = f"from {_PARENT} import experimental as amp\n"
        return files

    def _reference(self, name: str, module: str) -> tuple[str, str]:
        if name in KERAS_NAMES:
            return _SPELLINGS[self.parts.spelling]
        if name in SCALE_NAMES:
            return _SCALE_SPELLINGS[self.parts.scale_spelling]
        home = self._homes[name]
        if home == module:
            return "", "{}"
        if self.parts.layout == "module_imports":
            return f"import {home}", f"{home}.{{}}"
        if self.parts.layout == "package":
            home = f"app.{home}" if module == "main" else f".{home}"
        return f"from {home} import {{}}", "{}"

    def _text(self, module: str) -> str:
        body = "\n\n\n".join(self._blocks[module])
        needed, spelt = set(), {}
        for name in set(re.findall(r"\$(\w+)", body)):
            statement, expression = self._reference(name, module)
            needed.add(statement.format(name))
            spelt[name] = expression.format(name)
        if module == "main" and self.parts.home == "on_import":
            package = "from app " if self.parts.layout == "package" else ""
            needed.add(f"{package}import precision")
        body = Template(body).substitute(spelt)
        # The statements that bind a name by assignment go last.
        statements = sorted(needed, key=lambda statement: (" = " in statement, statement))
        used = set(re.findall(r"(?<![\w.])(\w+)\.", lines(*statements, body)))
        tensorflow = "tensorflow.compat.v2" if self.parts.spelling == "compat_v2" else "tensorflow"
        imports = lines(
            *(f"import {name}" for name in _PLAIN_IMPORTS if name in used),
            "import numpy as np" if "np" in used else "",
            f"import {tensorflow} as tf" if "tf" in used else "",
            *statements,
        )
        return f"{imports}\n\n\n{body}\n".lstrip()
