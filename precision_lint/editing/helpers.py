"""Writes a small function into the user's module, for what is known only at run time."""

import ast
import re
import textwrap
from typing import NamedTuple

from precision_lint.editing import spelling, style
from precision_lint.editing.draft import HELPERS_NEXT, SPACING_NEXT, Draft
from precision_lint.frameworks.keras import symbols, words
from precision_lint.interpreter.events import Reference
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.scaling import Call
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module, Site, Span

_NEEDS_HELPER = words.VOCABULARY.words | {"compile", "gradient", "apply_gradients", "optimizers"}
_PLACEHOLDER = re.compile(r"\$(keras|tf)((?:\.\w+)+)")


class Helper(NamedTuple):
    """`$keras.x` and `$tf.x` in the source are spelt with the module's own imports."""

    name: str
    source: str
    needs: str = ""
    """A module of the standard library that it uses."""


def use(draft: Draft, site: Site, helper: Helper) -> str:
    """Make sure that the site's module defines the helper, and return its name there."""
    module = site.module
    anchor = _anchor(draft, module)
    source = _written(draft, site, helper, anchor)
    for number in range(1, 100):
        name = helper.name if number == 1 else f"{helper.name}_{number}"
        text = source.replace(f"def {helper.name}(", f"def {name}(")
        existing = [
            n for n in module.tree.body if isinstance(n, syntax.DEFINITIONS) and n.name == name
        ]
        if existing and ast.dump(existing[0]) == ast.dump(ast.parse(text).body[0]):
            return name
        if not existing and _is_free(draft, module, name):
            break
    offset = module.lines(module.span(anchor)).end if anchor else _start(module)
    if helper.needs and not any(
        ast.unparse(node) == f"import {helper.needs}"
        for node in module.tree.body
        if isinstance(node, ast.Import)
    ):
        draft.insert(module, _start(module), f"import {helper.needs}\n", HELPERS_NEXT - 2)
    if anchor is None:
        draft.insert(module, offset, f"{text}\n\n\n", HELPERS_NEXT)
    else:
        blank = len(module.text[offset:]) - len(module.text[offset:].lstrip("\n"))
        draft.insert(module, offset, f"\n\n{text}\n", HELPERS_NEXT)
        draft.insert(module, offset, "\n" * max(2 - blank, 0), SPACING_NEXT)
    return name


def _is_free(draft: Draft, module: Module, name: str) -> bool:
    for alias, found in draft.facts.imports(module).items():
        if found.name == name:
            return found.api.origin is not None and module.sites[alias] not in draft.kept
    bound = (
        getattr(node, "asname", None) or getattr(node, "name", None) for node in module.parents
    )
    return name not in module.names and name not in bound


def _start(module: Module) -> int:
    start = module.span(spelling.first_statement(module)).start
    return module.lines(Span(start, start)).start


def _anchor(draft: Draft, module: Module) -> ast.stmt | None:
    """The last import before the first statement that could need a helper."""
    anchor = None
    for node in module.tree.body:
        inner = [step for step in ast.walk(node) if isinstance(step, ast.stmt)]
        imports = [isinstance(step, ast.Import | ast.ImportFrom) for step in inner]
        rest = [s for s, i in zip(inner, imports, strict=True) if not i and not hasattr(s, "body")]
        if isinstance(node, syntax.DEFINITIONS) or _may_need_one(rest, draft.facts, module):
            break
        if any(imports) and style.owns_its_lines(module, node):
            anchor = node
    return anchor


def _may_need_one(statements: list[ast.stmt], facts: Facts, module: Module) -> bool:
    happens = {
        event.site.statement
        for event in facts.everywhere(Call, Reference)
        if event.site.module is module and event.site is not module.top
    }
    return not happens.isdisjoint(statements) or bool(_NEEDS_HELPER & syntax.words(*statements))


def _written(draft: Draft, site: Site, helper: Helper, anchor: ast.stmt | None) -> str:
    module = site.module
    last = (anchor.end_lineno or 0) if anchor else 0
    imports = [
        found
        for found in draft.facts.imports(module).values()
        if found.statement.lineno <= last and isinstance(site.at(found.statement).scope, ast.Module)
    ]
    root = spelling.keras_root(draft.facts, module)
    local: dict[str, None] = {}

    def spell(match: re.Match[str]) -> str:
        member = match[2][1:]
        keras = match[1] == "keras"
        paths = symbols.keras_paths(member, root) if keras else symbols.tensorflow_paths(member)
        found = spelling.through(module, imports, paths)
        if found is None:
            package, _, rest = paths[0].partition(".")
            local["import tensorflow as tf" if package == "tensorflow" else f"import {package}"] = (
                None
            )
            found = f"tf.{rest}" if package == "tensorflow" else paths[0]
        return found

    source = _PLACEHOLDER.sub(spell, textwrap.dedent(helper.source).strip())
    if local:
        head, _, body = source.rpartition('"""\n')
        source = head + '"""\n' + "".join(f"    {line}\n" for line in local) + "\n" + body
    unit = style.indent_unit(module.text)
    source = re.sub(r"(?m)^(?:    )+", lambda match: unit * (len(match[0]) // 4), source)
    return style.quoted(module, source)
