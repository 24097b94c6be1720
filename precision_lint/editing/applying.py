"""Turns the steps for one module into edits. LibCST parses only the statements concerned."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import libcst as cst

from precision_lint.editing import leftovers, regions, style, templates
from precision_lint.editing.layout import Layout, positions_in
from precision_lint.editing.regions import Region
from precision_lint.editing.steps import Absorb, Define, Enclose, Insert, Replace, Step
from precision_lint.editing.transformer import Transformer
from precision_lint.source.diagnostics import Replacement
from precision_lint.source.document import Document, Edit
from precision_lint.workspace.modules import Module

MAX_PASSES = 4


def fixed(module: Module, steps: Sequence[Step], is_exported: Callable[[str], bool]) -> Module:
    """The module after these steps, without what they leave behind."""
    after = module
    for _ in range(MAX_PASSES):
        if steps:
            after = Module(after.document.edited(edits(after, steps)), module.target)
            steps = leftovers.steps(module, after, is_exported)
    return after


def documents(steps: Mapping[Module, Sequence[Step]]) -> dict[Path, Document]:
    return {module.path: module.document.edited(edits(module, s)) for module, s in steps.items()}


def replacements(steps: Mapping[Module, Sequence[Step]]) -> tuple[Replacement, ...]:
    return tuple(
        Replacement(m.path, m.document.locate(start), m.document.locate(end), content)
        for m, ours in steps.items()
        for start, end, content in edits(m, ours)
    )


def edits(module: Module, steps: Iterable[Step]) -> list[Edit]:
    steps = list(dict.fromkeys(steps))
    found = list(_definitions(module, [step for step in steps if isinstance(step, Define)]))
    local = _leaving_no_block_empty([step for step in steps if not isinstance(step, Define)])
    for region, ours in _by_region(local):
        tree = region.parse()
        positions = positions_in(tree)
        tree = tree.visit(Transformer(region, positions, ours))
        written = module.document.line(module.document.locate(region.span.start))
        if not written.lstrip().startswith("%"):  # A magic ends with its line.
            tree = Layout(module.text).applied(tree, positions)
        found += region.edits(tree)
    return sorted(found, key=lambda edit: edit[:2])


def _by_region(steps: Sequence[Step]) -> list[tuple[Region, list[Step]]]:
    """A region that lies inside another is a part of it."""
    placed = [(regions.around(step.site, _last(step)), step) for step in steps]
    found: list[tuple[Region, list[Step]]] = []
    for region, step in sorted(placed, key=lambda each: (each[0].span.start, -each[0].span.end)):
        if not found or found[-1][0].span.end <= region.span.start:
            found.append((region, []))
        found[-1][1].append(step)
    return found


def _last(step: Step) -> ast.stmt | None:
    """The last statement that a step moves, if that is not its own."""
    if isinstance(step, Absorb):
        return step.site.block[step.site.block.index(step.site.statement) + 1]
    return step.last.statement if isinstance(step, Enclose) else None


def _leaving_no_block_empty(steps: Sequence[Step]) -> list[Step]:
    deleted = {step.site.node for step in steps if isinstance(step, Replace) and not step.code}
    deleted -= {step.site.node for step in steps if isinstance(step, Insert)}

    def is_last_to_go(step: Step) -> bool:
        site = step.site
        if site.node not in deleted or isinstance(site.parent, ast.Module):
            return False
        return (
            isinstance(step, Replace) and site.block[-1] is site.node and deleted >= {*site.block}
        )

    return [Replace(step.site, ("pass",)) if is_last_to_go(step) else step for step in steps]


def _definitions(module: Module, steps: Sequence[Define]) -> Iterator[Edit]:
    """Imports come first. Two blank lines stand on either side of a function or class."""
    for offset in dict.fromkeys(step.offset for step in steps):
        ours = sorted((step for step in steps if step.offset == offset), key=lambda s: s.rank)
        text = "".join(f"{step.text}\n" for step in ours if step.rank < 0)
        if defined := [_styled(step.text, module.text) for step in ours if step.rank >= 0]:
            above = module.text[:offset] + text
            below = module.text[offset : offset + 2]
            text += "\n" * (3 - min(len(above) - len(above.rstrip("\n")), 3)) if above else ""
            text += "\n\n".join(defined) + "\n" * (2 - len(below) + len(below.lstrip("\n")))
        yield Edit(offset, offset, text)


@lru_cache(maxsize=32)
def _styled(source: str, like: str) -> str:
    body = templates.statements((source,), lambda site: cst.Name("_"))
    tree = cst.Module([], default_indent=style.indent_unit(like)).with_changes(body=body)
    return Layout(like).applied(tree, {}).code
