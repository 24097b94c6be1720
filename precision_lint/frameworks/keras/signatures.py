"""What the public functions, layers and losses do with dtypes, as `make signatures` recorded it."""

import ast
import json
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from precision_lint.interpreter.objects import Args, Seq
from precision_lint.interpreter.semantics import Operands
from precision_lint.interpreter.values import Const, Value, one
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

DATA = Path(__file__).with_suffix(".jsonl")
_NAMES = (
    "params",
    "agree",
    "promote",
    "lead",
    "full",
    "typed",
    "whole",
    "truths",
    "parts",
    "weights",
)
_ALSO_IN = {
    "tf": ("tf.math.", "tf.linalg.", "tf.nn."),
    "tf.spectral": ("tf.signal.",),
    **dict.fromkeys(("keras.backend", "keras.ops.core", "keras.ops.math"), ("keras.ops.",)),
    "keras.random.random": ("keras.random.",),
    "keras.backend.random": ("keras.random.",),
}
"""Where to look for what is reached by TensorFlow 1's names, or by those inside Keras."""
_BACKEND_OPS = re.compile(r"keras\.backend\.(?:ops\.|(?=(?:numpy|nn|math|core|image|linalg)\.))")
_BY_HAND = {
    **dict.fromkeys(("tf.reverse_sequence", "tf.nn.dilation2d", "tf.nn.erosion2d"), "same"),
    **dict.fromkeys(("tf.parallel_stack", "tf.nn.atrous_conv2d", "tf.nn.pool"), "same"),
    **dict.fromkeys((f"keras.ops.image.{verb}_images" for verb in ("crop", "pad")), "same"),
    **dict.fromkeys(
        (f"keras.ops.image.{kind}_transform" for kind in ("affine", "perspective")), "same"
    ),
    **dict.fromkeys((f"keras.backend.{name}" for name in ("zeros", "ones", "eye")), "float32"),
    "keras.backend.resize_images": "same",
    "keras.random.randint": "int32",
}
"""The results of those for which no arguments were guessed. `same` follows the first."""


class Signature(NamedTuple):
    """`params` are in order, and one with a star takes the rest.

    The `result` is a dtype, or `same` for that of the float arguments. `[a]` is a list and `a,b` a
    tuple. It is empty if no call could be found that runs, and a part that is no dense tensor is
    `unknown`. Arguments that must `agree` raise if
    they do not, and those that `promote` give the wider dtype. The result follows those that
    `lead` if there are any, and those that are `typed` must have the `dtype` that is asked for.
    Others must be `full` float32,
    `whole` numbers or `truths`. `integers` and `booleans` are the results for those,
    if they are not the same, or `refused`. A half dtype may have no kernel on a `cpu`, or
    `anywhere`. A built layer has `weights`, and `parts` that are given as `attribute:Class`.
    """

    name: str
    params: tuple[str, ...] = ()
    result: str = ""
    agree: tuple[str, ...] = ()
    promote: tuple[str, ...] = ()
    lead: tuple[str, ...] = ()
    full: tuple[str, ...] = ()
    typed: tuple[str, ...] = ()
    whole: tuple[str, ...] = ()
    truths: tuple[str, ...] = ()
    integers: str = ""
    booleans: str = ""
    no_float16: str = ""
    no_bfloat16: str = ""
    parts: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()

    def position(self, name: str) -> int | None:
        at = self.params.index(name) if name in self.params else None
        return None if at is None or any(p[0] == "*" for p in self.params[:at]) else at

    def given(self, args: Args, name: str) -> Value | None:
        """An argument, unless it is left out or None."""
        value = args.get(self.position(name), name)
        return None if value is None or value.only(Const) == Const(None) else value

    def operands(self, args: Args, site: Site, names: Iterable[str]) -> Operands:
        """The arguments of these names, with each member of a list as one."""
        found: list[tuple[Site | None, Value]] = []
        for name in names:
            if f"*{name}" in self.params:
                for at in range(self.params.index(f"*{name}"), len(args.positional)):
                    found += members(site, syntax.argument(site.node, at), args.positional[at])
            elif value := self.given(args, name):
                position = self.position(name)
                node = syntax.argument(
                    site.node, syntax.BY_KEYWORD if position is None else position, name
                )
                found += members(site, None if args.bound_at else node, value)
        return found


def members(site: Site, node: ast.AST | None, value: Value) -> Operands:
    listed = value.only(Seq)
    if listed is None:
        return [
            (site.at(node) if node else None, value.map(_or_element) if value.has(Seq) else value)
        ]
    elements = listed.exactly() or [listed.element()]
    nodes = node.elts if isinstance(node, ast.List | ast.Tuple) and listed.exactly() else []
    places = [site.at(n) for n in nodes] if len(nodes) == len(elements) else [None] * len(elements)
    return [(place, each) for place, each in zip(places, elements, strict=True) if each.options]


def _or_element(item: object) -> Value:
    return item.element() if isinstance(item, Seq) else one(item)


@cache
def _entries() -> dict[tuple[str, str], dict[str, Any]]:
    rows = map(json.loads, DATA.read_text(encoding="utf-8").splitlines())
    return {(scope, name): entry for scope, name, entry in rows}


@cache
def of(name: str, target: str) -> Signature | None:
    """Keras 3's operations are also reached from Keras 2, through `keras_core` and the like."""
    name = _BACKEND_OPS.sub("keras.ops.", name)
    home, _, last = name.rpartition(".")
    names = [name, *(f"{other}{last}" for other in _ALSO_IN.get(home, ()))]
    names += [f"tf.random.{last.removeprefix('random_')}"] * (home == "tf")
    for each in names:
        for scope in ("tf", target, "keras3"):
            if entry := _entries().get((scope, each)):
                split: dict[str, Any] = {
                    key: tuple(entry[key].split()) for key in _NAMES if key in entry
                }
                if "result" not in entry and (result := _BY_HAND.get(each)):
                    split |= {"result": result, "lead": split["params"][: result == "same"]}
                return Signature(each, **entry | split)
    return None


def is_public(name: str) -> bool:
    return any((scope, name) in _entries() for scope in ("tf", "keras2", "keras3"))
