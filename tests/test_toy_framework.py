"""A framework plugs in from outside the package, and gets the shared rules with their fixes."""

import pytest
from fixture_support import lint_files

from precision_lint import frameworks
from precision_lint.editing.draft import Syntax
from precision_lint.frameworks.base import Framework
from precision_lint.interpreter.objects import Api, Method
from precision_lint.interpreter.semantics import Vocabulary
from precision_lint.interpreter.values import one
from precision_lint.tensors.dtypes import PolicyRef
from precision_lint.tensors.observations import Refused
from precision_lint.tensors.semantics import TensorSemantics, halves
from precision_lint.tensors.tensor import Tensor


class ToySemantics(TensorSemantics):
    """`toy.half` makes a float16 tensor, which `toy.det` refuses. `x.astype` casts."""

    def call(self, callee, args, site):
        name = callee.name if isinstance(callee, Api | Method) else None
        if name == "toy.half":
            return one(Tensor("float16", PolicyRef("float16 cast", site)))
        if name == "astype":
            dtype = args.first().only(Api)
            return one(Tensor(dtype and dtype.name.removeprefix("toy.")))
        if name == "toy.det":
            operand = site.at(site.node.args[0])
            for tensor, _ in halves(self.vm, args.first(), "float16"):
                back = self.dtype_expr_at("float16", site, operand)
                about = "float16", tensor.policy, False, (operand,), "same", back
                self.vm.observe(Refused(site, name, *about))
            return args.first()
        return None


class ToySyntax(Syntax):
    def dtype(self, site, name, like=""):
        return self.spell(site, f"toy.{name}")

    def cast_code(self, site, dtype, like):
        return "", f".astype({dtype})"


class Toy(Framework):
    title = "Toy"
    vocabulary = Vocabulary("toy", packages=frozenset({"toy"}), words=frozenset({"half"}))

    def semantics(self, vm):
        return ToySemantics(vm)

    def syntax(self, draft):
        return ToySyntax(draft)


PROGRAM = """\
import toy as t


def volume():
    x = t.half([[1, 2], [3, 4]])
    return {}
"""
BEFORE = {"main.py": PROGRAM.format("t.det(x)")}


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setattr(frameworks, "REGISTERED", dict(frameworks.REGISTERED))
    frameworks.register(Toy())


def test_nothing_is_found_without_it():
    assert lint_files(BEFORE, "keras3").codes == set()


def test_it_gets_a_dtype_finding_and_its_fix(toy):
    assert lint_files(BEFORE, "keras3").report() == [
        "main.py:6:12: PRC211 [safe] `toy.det` does not work in float16, "
        "under `float16 cast` (set at main.py:5)"
    ]
    fixed = lint_files(BEFORE, "keras3", fix=True)
    after = PROGRAM.format("t.det(x.astype(t.float32)).astype(x.dtype)")
    assert (fixed.files["main.py"].decode(), fixed.codes) == (after, set())
