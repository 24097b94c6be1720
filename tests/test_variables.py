"""The index of variables agrees with Python on scopes, and on which value a read can see."""

import ast
from pathlib import Path

import pytest

from precision_lint.source.document import Document
from precision_lint.workspace import variables
from precision_lint.workspace.modules import Module


def parsed(text):
    return Module(Document(Path("a.py"), text.encode()), "keras3")


def rows(sites):
    return [site.position[0] for site in sites]


@pytest.mark.parametrize(
    ("text", "bindings"),
    [
        ("x = 1\ndef f(x):\n    return x", [2]),
        ("x = 1\ndef f(x=x): pass", [1]),
        ("x = 1\nclass A:\n    x = 2\n    def f(self): return x", [1]),
        ("x = 1\ndef f():\n    global x\n    x = 2\n    return x", [1, 4]),
        (
            "def f():\n    x = 1\n    def g():\n        nonlocal x\n        x = 2\n    return x",
            [2, 5],
        ),
        ("x = 1\n[0 for x in y]\nx", [1]),
        ("x = 1\n[0 for x in x]", [1]),
        ("[(x := i) for i in y]\nx", [1]),
        ("import x.y\ntry: pass\nexcept E as x: pass\ndef x(): pass\nx", [1, 3, 4]),
        ("x", []),
    ],
)
def test_the_bindings_of_a_read(text, bindings):
    module = parsed(text + "\n")
    (read,) = (node for node in module.names["x"] if isinstance(node.ctx, ast.Load))
    assert rows(variables.lookup(module.sites[read]).bindings) == bindings


@pytest.mark.parametrize(
    ("text", "reads"),
    [
        ("x = 1\nf(x)\nx = 2\nf(x)", [2]),
        ("x = 1\nif a:\n    x = 2\nf(x)", [4]),
        ("x = 1\nif a:\n    x = 2\nelse:\n    x = 3\nf(x)", []),
        ("for a in b:\n    f(x)\n    x = 1", [2]),
        ("x = 1\ndef f(): return x\nx = 2", [2]),
    ],
)
def test_the_reads_that_the_first_assignment_reaches(text, reads):
    module = parsed(text + "\n")
    first = variables.lookup(module.top.at(module.tree.body[0]), "x").targets[0]
    assert rows(variables.reached(first)) == reads
