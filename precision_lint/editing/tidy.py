"""Finishes a fixed file: removes orphaned imports, and rewraps the lines that changed length."""

import ast
import re
from collections.abc import Callable

from precision_lint.editing import style
from precision_lint.editing.arguments import measure
from precision_lint.source.document import Edit
from precision_lint.workspace.modules import Module, Site, Span

MAX_WRAPPING_PASSES = 4
_BRACKETED = (ast.Call, ast.List, ast.ListComp, ast.DictComp)


def tidied(before: Module, after: Module, is_exported: Callable[[str], bool]) -> Module:
    after = _applied(after, _orphans(before, after, is_exported))
    old_lines = set(before.text.split("\n"))
    limit = style.line_length(before.text)
    after = _applied(after, _joins(after, old_lines, limit))
    for _ in range(MAX_WRAPPING_PASSES):
        edits = _wraps(after, old_lines, limit)
        if not edits:
            break
        after = _applied(after, edits)
    return after


def _applied(module: Module, edits: list[Edit]) -> Module:
    return Module(module.document.edited(sorted(edits)), module.target) if edits else module


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _orphans(before: Module, after: Module, is_exported: Callable[[str], bool]) -> list[Edit]:
    unused = {_bound(n) for n in before.parents if isinstance(n, ast.alias)} - before.names.keys()
    edits = []
    for node in after.parents:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        kept = [
            alias
            for alias in node.names
            if (name := _bound(alias)) in after.names
            or name in unused
            or name in after.strings
            or re.search(rf"(?m)^\s*[%!].*\b{re.escape(name)}\b", _raw(after))
            or is_exported(name)
        ]
        if len(kept) < len(node.names):
            edits += _without(after, node, kept)
    return edits


def _raw(module: Module) -> str:
    """The text with a notebook's magics, which may use an import."""
    return "\n".join(module.document.sources().values())


def _without(
    module: Module, node: ast.Import | ast.ImportFrom, kept: list[ast.alias]
) -> list[Edit]:
    span = module.span(node)
    lines, indent = module.lines(span), style.indent_at(module.text, span.start)
    if kept:
        if style.comments_in(module, span):
            return []
        listed = Span(module.span(node.names[0]).start, module.span(node.names[-1]).end)
        separator = module.text[module.span(node.names[0]).end : module.span(node.names[1]).start]
        return [Edit(*listed, separator.join(module.source(alias) for alias in kept))]
    if len(module.sites[node].block) == 1 or not style.owns_its_lines(module, node):
        return []
    comments = style.comments_in(module, lines)
    return [Edit(*lines, "".join(f"{indent}{comment}\n" for _, comment in comments))]


def _joins(module: Module, old_lines: set[str], limit: int) -> list[Edit]:
    """Put on one line a changed call that has become short enough for it."""
    lines = module.text.split("\n")
    edits: dict[int, Edit] = {}
    for node in module.parents:
        if not isinstance(node, ast.Call) or node.end_lineno not in (
            node.lineno + 1,
            node.lineno + 2,
        ):
            continue
        span = module.span(node)
        if lines[node.lineno - 1] in old_lines or not lines[node.lineno - 1].endswith("("):
            continue
        if style.comments_in(module, span) or not _can_wrap(module.sites[node]):
            continue
        opening, arguments = measure(module.source(node))
        joined = ", ".join(module.text[span.start + a : span.start + b] for a, b, _ in arguments)
        edit = Edit(span.start + opening + 1, span.end - 1, joined)
        whole = module.lines(span)
        line = (
            module.text[whole.start : edit.start] + joined + module.text[edit.end : whole.end - 1]
        )
        overlaps = any(
            other.start < edit.end and edit.start < other.end for other in edits.values()
        )
        if "\n" not in line and len(line) <= limit and arguments[-1][2] is None and not overlaps:
            edits[node.lineno] = edit
    return list(edits.values())


def _wraps(module: Module, old_lines: set[str], limit: int) -> list[Edit]:
    lines = module.text.split("\n")
    unit = style.continuation(module.text)
    widest: dict[int, tuple[Span, list[str]]] = {}
    for node in module.parents:
        if isinstance(node, _BRACKETED) and node.lineno == node.end_lineno:
            line = lines[node.lineno - 1]
            code = line.partition("  #")[0]
            if len(code) > limit and line not in old_lines and _can_wrap(module.sites[node]):
                inside, parts = _contents(module.sites[node])
                rival = widest.get(node.lineno, (Span(0, 0),))[0]
                if inside.end - inside.start > rival.end - rival.start:
                    widest[node.lineno] = inside, parts
    return [_wrapped(module, inside, parts, unit, limit) for inside, parts in widest.values()]


def _can_wrap(site: Site) -> bool:
    node = site.node
    given = getattr(node, "args", ())
    empty = isinstance(node, ast.Call) and not given and not node.keywords
    in_string = any(isinstance(outer, ast.JoinedStr) for outer in site.ancestors())
    bare_generator = any(isinstance(arg, ast.GeneratorExp) for arg in given)
    magic = site.module.document.line(site.module.document.locate(site.span.start))
    return not (empty or in_string or bare_generator or magic.lstrip().startswith("%"))


def _contents(site: Site) -> tuple[Span, list[str]]:
    """What lies between a node's brackets, and the lines that it breaks into if it must."""
    node, span, text = site.node, site.span, site.text
    if isinstance(node, ast.ListComp | ast.DictComp):
        element = site.at(node.elt if isinstance(node, ast.ListComp) else node.value)
        clause = re.compile(r"(?:\basync\s+)?\bfor\b").search(text, element.span.end - span.start)
        assert clause is not None
        parts = [text[1 : clause.start()].strip(), text[clause.start() : -1].strip()]
        return Span(span.start + 1, span.end - 1), parts
    call = text if isinstance(node, ast.Call) else f"f({text[1:-1]})"
    opening, arguments = measure(call)
    inside = Span(span.start + (opening if isinstance(node, ast.Call) else 0) + 1, span.end - 1)
    return inside, [f"{call[start:end]}," for start, end, _ in arguments]


def _wrapped(module: Module, inside: Span, parts: list[str], unit: str, limit: int) -> Edit:
    indent = style.indent_at(module.text, inside.start)
    inner = indent + unit
    together = inner + " ".join(parts).removesuffix(",")
    body = together if len(together) <= limit else "\n".join(inner + part for part in parts)
    return Edit(*inside, f"\n{body}\n{indent}")
