"""Code that `diagnose` has put its guards into computes what it did, on the same lines."""

import ast
import builtins
import textwrap
from pathlib import Path

import pytest

from precision_lint.runtime.recorder.probing import guards, rewriting
from precision_lint.runtime.recorder.project import Project

PROGRAMS = {
    "precedence": "result = -2 ** 2 + 3 * (4 - 1) // 2 % 5, 2 ** -1, 1 < 2 < 3, not 1 == 2",
    "no space": "result = [1 if(2)+3 else(4)*5 for _ in'a'+'b'], (lambda:1+2)()",
    "in place": "a = b = [1]\na += 2,\nb *= 2\nresult = a, a is b",
    "order": """
        result = []
        def say(x):
            result.append(x)
            return x
        say(1) + say(2) * say(3)
        say(say)(4)
        del result[3]
    """,
    "frames": """
        import collections, sys
        class A:
            def f(self):
                return 1
        class B(A):
            __hidden = 2
            def f(self):
                self.__hidden += 1
                return super().f() + self.__hidden, sorted(locals()), sys._getframe().f_lineno
        result = B().f(), collections.namedtuple("P", "x").__module__
    """,
    "generators": """
        def f():
            x = 1
            x += yield 2
            yield (y := x) + y
        g = f()
        result = next(g), g.send(5)
    """,
    "text": "é = 'ü%s' % 'ß'; result = f'{1 + 2}' + é.upper(), (é  # +=\n + \\\n é)",
    "reflected": """
        class Left:
            def __add__(self, other):
                return "left"
        class Right(Left):
            def __radd__(self, other):
                return "right"
        result = Left() + Right(), 1 + Right()
    """,
    "comment before an operator": "a = 1\n(a  # += 5\n) += 2\nresult = a",
    "a call that begins a line": "import os\nif os:\n\tos.getcwd()\n\tresult = os.sep * 2",
}


@pytest.fixture
def importer(monkeypatch):
    made = rewriting.Importer(Project({"image": "", "root": "/"}))
    for name in (rewriting.CALL, rewriting.LEFT):
        monkeypatch.setattr(builtins, name, None, raising=False)
    guards.Guards(None, None, made).install()
    return made


def result_of(code):
    scope = {"__name__": "example"}
    exec(code, scope)
    return scope["result"]


@pytest.mark.parametrize("source", PROGRAMS.values(), ids=PROGRAMS)
def test_the_result_is_the_same(tmp_path, importer, source):
    source, path = textwrap.dedent(source), tmp_path / "example.py"
    path.write_text(source, encoding="utf-8")
    assert result_of(importer.compiled(str(path))) == result_of(source)
    assert importer.places


@pytest.mark.parametrize("module", [ast, textwrap, rewriting], ids=lambda module: module.__name__)
def test_every_function_of_a_real_module_keeps_its_line(importer, module):
    def starts(code):
        inner = [each for each in code.co_consts if hasattr(each, "co_consts")]
        return sorted([code.co_firstlineno, *(line for each in inner for line in starts(each))])

    plain = compile(Path(module.__file__).read_bytes(), "plain", "exec")
    assert starts(importer.compiled(module.__file__)) == starts(plain)
