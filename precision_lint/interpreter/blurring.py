"""Leaves out the arguments of a sublayer that cannot change a dtype.

A block that a hundred models use would otherwise be walked for each mix of their sizes and flags.
Made by another layer, these two are the same block:

    Block(256, bias=False, activation="softmax")        Block(activation="softmax", ...)
    Block(128, dropout=0.1, activation="softmax")       Block(activation="softmax", ...)

An argument stays if it is code or a tensor, if its name or value speaks of precision, or if the
class tests it to choose between casts or activations.
"""

import ast
import re

from precision_lint.interpreter import relevance
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import Api, Args, Bound, Class, Function, Partial
from precision_lint.interpreter.values import NONE, Const, Value
from precision_lint.workspace import syntax

_TELLING_NAME = re.compile(
    "dtype|policy|precision|cast|float|fp16|fp32|half|amp$|^act|_act|nonlin|softmax|sigmoid|logit"
    "|eps|fill|_cls|_class|_layer$|_fn$|processor"
)
_TELLING_CALLS = frozenset(
    {"softmax", "Softmax", "sigmoid", "Sigmoid", "cast", "float", "half", "float32", "autocast"}
)


def blurred(vm: Machine, cls: Class, args: Args) -> Args:
    initializer = (cls.find("__init__") or NONE).only(Function)
    if initializer is None:
        return args
    spec = initializer.node.args
    names = [each.arg for each in spec.args[1:]]
    if spec.posonlyargs or len(args.positional) > len(names):
        return args
    telling = frozenset().union(*(_telling_parameters(part) for part in cls.lineage))
    vm.recording.ran.update(p.site for p in cls.lineage if p.site.module is vm.recording.home)
    given = dict(zip(names, args.positional, strict=False)) | args.keywords
    made = Args((), {k: v for k, v in given.items() if k in telling or _tells(vm, k, v)}, args.more)
    made.unknown = frozenset([*names, *(each.arg for each in spec.kwonlyargs)]) - telling
    return made


def _tells(vm: Machine, name: str, value: Value) -> bool:
    if value.has(Function, Class, Partial, Bound, Api) or _TELLING_NAME.search(name):
        return True
    is_extreme = any(type(c.value) is float and 0 < abs(c.value) < 1e-6 for c in value.of(Const))
    return is_extreme or relevance.contents(vm, [value]).concerned


def _telling_parameters(cls: Class) -> frozenset[str]:
    memo, key = cls.site.module.memo, (cls.site.node, "telling")
    if key not in memo:
        found = set[str]()
        for method in cls.methods:
            parameters = (*method.node.args.args, *method.node.args.kwonlyargs)
            found.update(each.arg for each in parameters if _TELLING_NAME.search(each.arg))
        for node in (
            node for method in cls.methods if _may_tell(method) for node in syntax.walk(method.node)
        ):
            if type(node) in (ast.If, ast.IfExp) and syntax.words(node) & _TELLING_CALLS:
                found.update(name.lstrip("_") for name in syntax.identifiers(node.test))
        memo[key] = frozenset(found)
    return frozenset(memo[key])


def _may_tell(method: Function) -> bool:
    """This test of the text only saves time."""
    text = method.site.text
    return "if" in text and any(word in text for word in _TELLING_CALLS)
