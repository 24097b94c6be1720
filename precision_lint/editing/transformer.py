"""Takes the steps of some plans on the statements of one region."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import libcst as cst
from libcst.metadata import CodeRange

from precision_lint.editing import importing, templates
from precision_lint.editing.brackets import NOTHING, Row, appended, breaks, with_parameter
from precision_lint.editing.regions import Region
from precision_lint.editing.steps import (
    Absorb,
    AddKeyword,
    AddParameter,
    Append,
    Decorate,
    Enclose,
    Insert,
    Prepend,
    Reimport,
    RenameAttribute,
    Replace,
    ReplaceArgument,
    SetKeyword,
    Step,
    Unwrap,
)
from precision_lint.workspace.modules import Site

_Step = TypeVar("_Step", bound=Step)
_Statement = cst.BaseSmallStatement | cst.BaseCompoundStatement
_Block = cst.IndentedBlock | cst.Module
_PRAGMA = re.compile(r"#\s*(noqa|type:|pylint:|pyright:|isort:|fmt:)")
_OWN_THEIR_BRACKETS = (cst.Tuple, cst.GeneratorExp)


class Transformer(cst.CSTTransformer):
    """Children change before their parents, so one step may move what another has changed."""

    def __init__(
        self, region: Region, positions: Mapping[cst.CSTNode, CodeRange], steps: Iterable[Step]
    ) -> None:
        self._region, self._commented = region, "#" in region.text
        self._ranges = {
            node: ((at.start.line, at.start.column), (at.end.line, at.end.column))
            for node, at in positions.items()
            if isinstance(node, cst.BaseExpression | _Statement)
        }
        self._steps: dict[cst.CSTNode, list[Step]] = defaultdict(list)
        for step in steps:
            site = step.site.at(step.site.statement) if isinstance(step, Reimport) else step.site
            self._steps[self._find(site)].append(step)
        self._parents: list[cst.CSTNode] = []
        self._done: dict[cst.CSTNode, cst.CSTNode] = {}
        self._absorbing: set[cst.CSTNode] = set()
        self._became: dict[cst.CSTNode, list[cst.BaseStatement]] = {}
        self._gone: set[cst.CSTNode] = set()
        """Stand-ins for deleted statements, which hold the comments that outlive them."""

    def _find(self, site: Site) -> cst.CSTNode:
        """The widest node inside the site, since `ast` counts the brackets of a tuple."""
        start, end = map(self._region.place, site.span)
        if isinstance(site.node, ast.stmt):
            ours = (n for n, at in self._ranges.items() if at[0] == start)
            return next(node for node in ours if isinstance(node, _Statement))
        inside = [
            (node, at)
            for node, at in self._ranges.items()
            if start <= at[0] and at[1] <= end and isinstance(node, cst.BaseExpression)
        ]
        # A node is listed after its children.
        return max(reversed(inside), key=lambda each: (each[1][1], [-n for n in each[1][0]]))[0]

    def _moved(self, site: Site) -> cst.BaseExpression:
        node = self._done[self._find(site)]
        assert isinstance(node, cst.BaseExpression)
        return node

    def _of(self, node: cst.CSTNode, kind: type[_Step]) -> list[_Step]:
        return [step for step in self._steps.get(node, ()) if isinstance(step, kind)]

    def on_visit(self, node: cst.CSTNode) -> bool:
        self._parents.append(node)
        return True

    def on_leave(  # type: ignore[override]
        self, original_node: cst.CSTNode, updated_node: cst.CSTNode
    ) -> cst.CSTNode | cst.FlattenSentinel[cst.BaseStatement]:
        old, new = self._parents.pop(), updated_node
        if isinstance(new, cst.BaseExpression):
            self._done[old] = self._expression(old, new) if old in self._steps else new
            return self._done[old]
        if isinstance(new, cst.SimpleStatementLine | cst.SimpleStatementSuite):
            return self._line(old, new)
        if isinstance(new, cst.IndentedBlock | cst.Module):
            return self._block(self._enclosed(old, new))
        return self._compound(old, new) if isinstance(new, cst.BaseCompoundStatement) else new

    def _expression(self, old: cst.CSTNode, node: cst.BaseExpression) -> cst.BaseExpression:
        for rename in self._of(old, RenameAttribute):
            node = node.with_changes(attr=cst.Name(rename.name))
        if isinstance(node, cst.Call):
            node = self._call(old, node)
        for added in self._of(old, Append):
            opening, closing = "{}" if isinstance(node, cst.Dict) else "[]"
            more = templates.expression((opening, *added.code, closing), self._moved)
            node = appended(node, more)
        replacements = self._of(old, Replace)
        if not replacements:
            return node
        outer = len(node.lpar) - bool(node.lpar and isinstance(node, _OWN_THEIR_BRACKETS))
        lpar, rpar = node.lpar[:outer], node.rpar[len(node.rpar) - outer :]
        node = node.with_changes(lpar=node.lpar[outer:], rpar=node.rpar[: len(node.rpar) - outer])
        wraps = [step for step in replacements if step.claim is None]
        for step in [*(step for step in replacements if step.claim), *reversed(wraps)]:
            self._done[old] = node
            node = templates.expression(step.code, self._moved)
        gaps = [*(p.whitespace_after for p in lpar), *(p.whitespace_before for p in rpar)]
        grouped = isinstance(old, cst.BinaryOperation | cst.Comparison) and not any(
            map(breaks, gaps)
        )
        if (
            grouped
            and isinstance(node, cst.Call)
            and isinstance(self._parents[-1], cst.BinaryOperation | cst.Attribute)
        ):
            lpar = rpar = ()  # The call now holds it together.
        node = node.with_changes(lpar=[*lpar, *node.lpar], rpar=[*node.rpar, *rpar])
        return templates.fitted(node, self._parents[-1])

    def _call(self, old: cst.CSTNode, call: cst.Call) -> cst.Call:
        row = Row(call)
        for named in self._of(old, SetKeyword):
            item = row.items[named.index]
            equal = item.equal if item.keyword else cst.AssignEqual(NOTHING, NOTHING)
            row.items[named.index] = item.with_changes(keyword=cst.Name(named.keyword), equal=equal)
        for added in self._of(old, AddKeyword):
            unpacks = bool(row.items) and row.items[-1].star == "**"
            row.insert(len(row.items) - unpacks, templates.arguments(added.code, self._moved))
        for step in sorted(self._of(old, ReplaceArgument), key=lambda step: -step.index):
            if new := templates.arguments(step.code, self._moved):
                row.items[step.index] = new[0]
                row.insert(step.index + 1, new[1:])
            else:
                row.remove(step.index)
        for first in self._of(old, Prepend):
            row.insert(first.index, templates.arguments(first.code, self._moved))
        return row.built()

    def _inserted(self, old: cst.CSTNode, where: str) -> list[cst.BaseStatement]:
        texts = [step.text for step in self._of(old, Insert) if step.where == where]
        return [line for text in texts for line in templates.statements((text,), self._moved)]

    def _replacement(self, old: cst.CSTNode) -> list[cst.BaseStatement] | None:
        steps = self._of(old, Replace)
        return templates.statements(steps[0].code, self._moved) if steps else None

    def _line(
        self, old: cst.CSTNode, line: cst.SimpleStatementLine | cst.SimpleStatementSuite
    ) -> cst.CSTNode | cst.FlattenSentinel[cst.BaseStatement]:
        lines: list[cst.BaseStatement] = []
        pairs = list(zip(cst.ensure_type(old, type(line)).body, line.body, strict=True))
        for was, small in pairs:
            own = self._replacement(was)
            if own is None:
                kept = importing.rewritten(small, self._of(was, Reimport))
                own = [cst.SimpleStatementLine([each]) for each in kept]
            if len(pairs) == 1 and own and isinstance(line, cst.SimpleStatementLine):
                at = 0 if isinstance(small, cst.ImportFrom) else -1
                if isinstance(own[at], cst.SimpleStatementLine):
                    own[at] = own[at].with_changes(trailing_whitespace=line.trailing_whitespace)
            lines += [*self._inserted(was, "before"), *own, *self._inserted(was, "after")]
        if len(pairs) > 1 or isinstance(line, cst.SimpleStatementSuite):
            body = [
                s for each in lines for s in cst.ensure_type(each, cst.SimpleStatementLine).body
            ]
            if body and not isinstance(line.body[-1].semicolon, cst.Semicolon):
                body[-1] = body[-1].with_changes(semicolon=cst.MaybeSentinel.DEFAULT)
            line = line.with_changes(body=body)
            if isinstance(line, cst.SimpleStatementSuite):
                return line
            lines = [line.with_changes(leading_lines=())] if body else []
        return self._in_place_of(old, lines)

    def _compound(
        self, old: cst.CSTNode, node: cst.BaseCompoundStatement
    ) -> cst.CSTNode | cst.FlattenSentinel[cst.BaseStatement]:
        if last := self._inserted(old, "inside"):
            node = node.with_deep_changes(node.body, body=[*node.body.body, *last])
        for step in self._of(old, Decorate):
            added = cst.Decorator(cst.parse_expression(step.text))
            node = node.with_changes(decorators=[*getattr(node, "decorators", ()), added])
        for new in self._of(old, AddParameter):
            holder = cst.parse_statement(f"def _({new.text}): ...")
            (parameter,) = cst.ensure_type(holder, cst.FunctionDef).params.params
            node = with_parameter(cst.ensure_type(node, cst.FunctionDef), new.index, parameter)
        if self._of(old, Absorb):
            self._absorbing.add(node.body)
        if isinstance(self._parents[-1], cst.If):  # an `elif`
            unwraps = self._of(old, Unwrap)
            return cst.Else(node.body, leading_lines=node.leading_lines) if unwraps else node
        own = self._replacement(old)
        if self._of(old, Unwrap):
            arm = node.body
            own = list(arm.body) if isinstance(arm, cst.IndentedBlock) else None
        own = [node.with_changes(leading_lines=())] if own is None else own
        before, after = (self._inserted(old, where) for where in ("before", "after"))
        return self._in_place_of(old, [*before, *own, *after])

    def _in_place_of(
        self, old: cst.CSTNode, new: Sequence[cst.BaseStatement]
    ) -> cst.FlattenSentinel[cst.BaseStatement]:
        """Comments that would go move above, unless they only speak to tools of what has gone."""
        leading: list[cst.EmptyLine] = list(getattr(old, "leading_lines", ()))
        lost = _comments([old]) - _comments([*leading, *new]) if self._commented else Counter()
        leading += [
            cst.EmptyLine(comment=cst.Comment(text))
            for text in lost.elements()
            if new or not _PRAGMA.match(text)
        ]
        first, *rest = new or [cst.SimpleStatementLine([cst.Pass()])]
        first = first.with_changes(leading_lines=[*leading, *getattr(first, "leading_lines", ())])
        if not new:
            self._gone.add(first)
        self._became[old] = [first, *rest]
        return cst.FlattenSentinel(self._became[old])

    def _enclosed(self, old: cst.CSTNode, block: _Block) -> _Block:
        written, body = cst.ensure_type(old, type(block)).body, list(block.body)
        lines: dict[cst.CSTNode, cst.CSTNode] = {
            s.body[0] if type(s) is cst.SimpleStatementLine else s: s for s in written
        }
        for statement, line in lines.items():
            for step in self._of(statement, Enclose):
                start = body.index(self._became[line][0])
                end = body.index(self._became[lines[self._find(step.last)]][-1]) + 1
                first, *rest = body[start:end]
                (outer,) = templates.statements((f"{step.header}\n pass",), self._moved)
                inner = cst.IndentedBlock([first.with_changes(leading_lines=()), *rest])
                leading = getattr(first, "leading_lines", ())
                body[start:end] = [outer.with_changes(body=inner, leading_lines=leading)]
        return block.with_changes(body=body)

    def _block(self, block: _Block) -> cst.CSTNode:
        body: list[cst.BaseStatement] = []
        waiting: list[cst.EmptyLine] = []
        for statement in block.body:
            waiting += getattr(statement, "leading_lines", ())
            if statement in self._gone:
                continue
            body.append(statement.with_changes(leading_lines=waiting))
            waiting, above = [], body[-2:-1] and getattr(body[-2], "body", None)
            if isinstance(above, cst.IndentedBlock) and above in self._absorbing:
                grown = above.with_changes(body=[*above.body, body.pop()])
                body[-1] = body[-1].with_changes(body=grown)
        comments = [line for line in waiting if line.comment]
        return block.with_changes(body=body, footer=[*comments, *block.footer])


def _comments(nodes: Iterable[cst.CSTNode]) -> Counter[str]:
    collector = _Comments()
    for node in nodes:
        node.visit(collector)
    return collector.found


class _Comments(cst.CSTVisitor):
    def __init__(self) -> None:
        self.found = Counter[str]()

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.Comment):
            self.found[node.value] += 1
        return True
