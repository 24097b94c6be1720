"""What is kept of a file when its tree is not: plain data, cached by the file's content."""

import ast
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from precision_lint.config.version_evidence import Choice, proof_in
from precision_lint.source.diagnostics import Location
from precision_lint.source.document import Document
from precision_lint.workspace import syntax
from precision_lint.workspace.cache import digest

ON_IMPORT, AS_SCRIPT = "<import>", "<script>"
"""The names of the definitions that stand for a module's own calls."""
FUNCTION = "def"
"""Stands among the identifiers of each function."""
IMPORTERS = frozenset({"import_module", "__import__"})
Key = tuple[str, str]
"""The class that a definition is in, or nothing, and its name."""


class Import(NamedTuple):
    module: str
    level: int
    member: str | None
    bound: str


class Registration(NamedTuple):
    """A definition is handed to the dotted name `through`, with these constants.

    Without a `name`, a statement of the module does that.
    """

    name: str
    through: tuple[str, ...]
    keys: tuple[str, ...]


class Body(NamedTuple):
    """The lines of a function or method, without its header."""

    first: int
    last: int
    digest: str


class Outline(NamedTuple):
    imports: tuple[Import, ...] = ()
    definitions: tuple[tuple[Key, str], ...] = ()
    """Each function, method and variable, and the identifiers in it, with spaces between them."""
    registrations: tuple[Registration, ...] = ()
    words: str = ""
    """Those of `syntax.words`, with spaces between them."""
    proof: Choice | None = None
    """The target that the file's own code calls for."""
    problems: tuple[tuple[str, Location], ...] = ()
    """Why the file, or a cell of it, cannot be read."""
    parses: bool = True
    top_level: str = ""
    """A digest of the text outside the bodies of its functions and methods."""
    bodies: tuple[Body, ...] = ()
    size: int = 0
    """The length of its text, rounded up to a power of two so that few edits change it."""

    @property
    def globals(self) -> set[str]:
        """The names that its top level may bind. In a package, an import binds the submodule."""
        names = {name for (owner, name), _ in self.definitions if not owner}
        for each in self.imports:
            names.update(each.bound.split(".")[:1], each.module.split("."))
        return names - {"*"}


def outline(document: Document, tree: ast.Module) -> Outline:
    imports: list[Import] = []
    pending: list[ast.stmt] = list(tree.body)
    for node in pending:
        if isinstance(node, ast.Import):
            imports += [Import(a.name, 0, None, a.asname or a.name) for a in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = node.module or "", node.level
            imports += [Import(*source, a.name, a.asname or a.name) for a in node.names]
        elif hasattr(node, "body") or hasattr(node, "cases"):
            pending += syntax.inner_statements(node)
    reader = _Reader()
    reader.block(tree.body, ON_IMPORT)
    for call in syntax.calls_in(tree) if reader.words & IMPORTERS else ():
        name = syntax.called_name(call) in IMPORTERS and syntax.argument(call, 0, "name")
        if isinstance(name, ast.Constant) and isinstance(name.value, str):
            module = name.value.lstrip(".")
            imports.append(Import(module, len(name.value) - len(module), None, ""))
    top_level, bodies = _split(document.text, tree)
    return Outline(
        tuple(imports),
        tuple(reader.definitions),
        tuple(reader.registrations),
        " ".join(sorted(reader.words)),
        proof_in(tree, reader.words),
        tuple((problem.message, problem.location) for problem in document.problems),
        top_level=top_level,
        bodies=bodies,
        size=1 << len(document.text).bit_length(),
    )


def _split(text: str, tree: ast.Module) -> tuple[str, tuple[Body, ...]]:
    """A digest of the top level, and the bodies that it leaves out."""
    lines, bodies = text.split("\n"), []
    classes = (node.body for node in tree.body if isinstance(node, ast.ClassDef))
    for node in sorted(chain(tree.body, *classes), key=lambda node: -node.lineno):
        if isinstance(node, ast.FunctionDef) and node.body[0].lineno > node.lineno:
            first, last = node.body[0].lineno, node.end_lineno or 0
            bodies.append(Body(first, last, _digest_of(lines[first - 1 : last])))
            del lines[first - 1 : last]
    return _digest_of(lines), tuple(bodies)


def _digest_of(lines: list[str]) -> str:
    return digest(["\n".join(lines)])


class _Reader:
    def __init__(self) -> None:
        self.definitions: list[tuple[Key, str]] = []
        self.registrations: list[Registration] = []
        self.words: set[str] = set()

    def define(self, names: Iterable[str], owner: str, *nodes: ast.AST) -> None:
        found, used = syntax.read(nodes)
        self.words |= found | used & IMPORTERS
        is_function = len(nodes) == 1 and isinstance(nodes[0], syntax.DEFINITIONS)
        if is_function and isinstance(nodes[0], ast.FunctionDef):
            used.update(f"{each.arg}=" for each in nodes[0].args.args[:3])
        text = " ".join([FUNCTION] * is_function + sorted(used))
        self.definitions += [((owner, name), text) for name in names]

    def register(self, name: str, node: ast.expr) -> None:
        while isinstance(getattr(node, "func", None), ast.Call):  # `register("name")(build)`
            node = vars(node)["func"]
        if through := syntax.dotted(getattr(node, "func", node)):
            keys = (name, *sorted(syntax.identifiers(node) - {*through, ""}))
            self.registrations.append(Registration(name, through, keys))

    def block(self, statements: Iterable[ast.stmt], phase: str) -> None:
        for node in statements:
            if isinstance(node, syntax.DEFINITIONS):
                self.definition(node)
                for decorator in node.decorator_list:
                    self.register(node.name, decorator)
            elif isinstance(node, ast.If | ast.Try):
                test = [node.test] if isinstance(node, ast.If) else []
                self.define([phase], "", *test)
                guarded = any(map(syntax.tests_for_main, test))
                self.block(syntax.inner_statements(node), AS_SCRIPT if guarded else phase)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                source = (getattr(node, "module", None) or "").split(".")
                for alias in node.names:
                    named = {*source, *alias.name.split(".")}
                    self.words |= named
                    bound = alias.asname or alias.name
                    self.definitions.append((("", bound), " ".join(sorted(named))))
            else:
                self.statement(node, phase)

    def definition(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        if not isinstance(node, ast.ClassDef):
            self.define([node.name], "", node)
            return
        methods = [inner for inner in node.body if isinstance(inner, syntax.DEFINITIONS)]
        rest = [inner for inner in node.body if not isinstance(inner, syntax.DEFINITIONS)]
        derived = [ast.Call(base, [], []) for base in node.bases]
        self.define([node.name], "", *derived, *node.decorator_list, *rest)
        for method in methods:
            self.define([method.name], node.name, method)

    def statement(self, node: ast.stmt, phase: str) -> None:
        nodes = syntax.walk(node)
        names = [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        acts = any(isinstance(inner, ast.Call) for inner in nodes)
        self.define([*names, phase if acts else ""], "", node)
        if phase == ON_IMPORT and isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            self.register("", node.value)
        for target in getattr(node, "targets", ()) if phase == ON_IMPORT else ():
            if isinstance(target, ast.Subscript):
                self.register("", ast.Call(target.value, [target.slice], []))
