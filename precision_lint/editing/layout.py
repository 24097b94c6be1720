"""Lays out the calls that a fix has made longer or shorter, and leaves all else as it is."""

from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from functools import partial

import libcst as cst
from libcst.metadata import CodeRange, MetadataWrapper, PositionProvider

from precision_lint.editing import style
from precision_lint.editing.brackets import NOTHING, SPACE, Gap, Row, breaks, has_comment, new_line
from precision_lint.editing.templates import render

Positions = Mapping[cst.CSTNode, CodeRange]
MAX_CHANGES = 200
_OPENABLE = (cst.List, cst.Dict, cst.ListComp, cst.DictComp, cst.BooleanOperation)
_BRACKETS = (("lbracket", "rbracket"), ("lbrace", "rbrace"))


def positions_in(tree: cst.Module) -> Positions:
    return MetadataWrapper(tree, unsafe_skip_copy=True).resolve(PositionProvider)


class _Shift(cst.CSTTransformer):
    """Moves the continuation lines of a node."""

    def __init__(self, columns: int) -> None:
        self._columns = columns

    def leave_ParenthesizedWhitespace(
        self, original_node: cst.ParenthesizedWhitespace, updated_node: cst.ParenthesizedWhitespace
    ) -> cst.ParenthesizedWhitespace:
        old = updated_node.last_line.value
        new = old + " " * self._columns if self._columns >= 0 else old[: self._columns]
        return updated_node.with_changes(last_line=cst.SimpleWhitespace(new))


class _Realign(cst.CSTTransformer):
    """Arguments that stood under their opening bracket follow it. A call is known again by the
    gap after that bracket, which no transformer rebuilds.
    """

    def __init__(self, before: Positions) -> None:
        self.aligned = {
            call.whitespace_before_args: before[call.whitespace_before_args].start.column
            for call in before
            if isinstance(call, cst.Call) and _is_aligned(call, before)
        }
        self.after: Positions = {}
        self._outer: list[int] = [0]

    def visit_Call(self, node: cst.Call) -> None:
        gap = node.whitespace_before_args
        moved = self.after[gap].start.column - self.aligned[gap] if gap in self.aligned else None
        self._outer.append(self._outer[-1] if moved is None else moved)

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        columns = self._outer.pop() - self._outer[-1]
        if not columns:
            return updated_node
        return updated_node.with_changes(args=[a.visit(_Shift(columns)) for a in updated_node.args])


def _is_aligned(call: cst.Call, at: Positions) -> bool:
    gaps = Row(call).gaps
    below = [at[arg].start.column for arg, gap in zip(call.args, gaps, strict=False) if breaks(gap)]
    return bool(below) and not breaks(gaps[0]) and below[0] == at[call.args[0]].start.column


class Layout:
    """Follows the habits of the file whose `text` this is. Lines that it has are never touched."""

    def __init__(self, text: str) -> None:
        self._old = style.lines_of(text)
        self._old_text = style.unindented_lines(text)
        self._limit = style.line_length(text)
        self._unit = style.continuation(text)
        self._hugs = self._unit != style.indent_unit(text)
        """Whether a closing bracket stays on the last argument's line."""

    def applied(self, tree: cst.Module, before: Positions) -> cst.Module:
        realign = _Realign(before)
        if realign.aligned:
            realign.after = positions_in(tree)
            tree = tree.visit(realign)
        tree = self._repeated(tree, self._joined, _opens)
        if not self._hugs:
            written = {node.whitespace_before_args for node in before if isinstance(node, cst.Call)}
            tree = self._repeated(tree, partial(self._parted, written), _opens)
            tree = self._repeated(tree, self._joined, _opens)
        return self._repeated(tree, self._broken, lambda line: _width(line) > self._limit)

    def _repeated(
        self,
        tree: cst.Module,
        change: Callable[[list[str], int, Positions], tuple[cst.CSTNode, cst.CSTNode] | None],
        wanted: Callable[[str], bool],
    ) -> cst.Module:
        for _ in range(MAX_CHANGES):
            lines = tree.code.split("\n")
            rows = [
                row
                for row, line in enumerate(lines, 1)
                if wanted(line)
                and not self._is_old(lines[row - 1 : row + line.endswith("(")], wanted is _opens)
            ]
            at = positions_in(tree) if rows else {}
            found = next(filter(None, (change(lines, row, at) for row in rows)), None)
            if found is None:
                break
            tree = cst.ensure_type(tree.deep_replace(*found), cst.Module)
        return tree

    def _is_old(self, lines: list[str], however_indented: bool) -> bool:
        if however_indented:
            return self._old_text.issuperset(line.lstrip() for line in lines)
        return self._old.issuperset(lines)

    def _joined(
        self, lines: list[str], row: int, at: Positions
    ) -> tuple[cst.CSTNode, cst.CSTNode] | None:
        """Put on one line what opens at the end of this one, if it has become short enough."""
        for node, flat, start, end in _flat_forms(row, at):
            text = render(flat.with_changes(lpar=(), rpar=()))
            line = lines[row - 1][: start.column] + text + lines[end.line - 1][end.column :]
            if start.line == row and "\n" not in text and _width(line) <= self._limit:
                return node, flat
        return None

    def _parted(
        self, written: Set[cst.CSTNode], lines: list[str], row: int, at: Positions
    ) -> tuple[cst.CSTNode, cst.CSTNode] | None:
        """Open a new call around one that is open, so that no two brackets close on one line."""
        for call in at:
            if not isinstance(call, cst.Call) or call.whitespace_before_args in written:
                continue
            inner = [arg.value for arg in call.args if at[arg].start.line == row]
            is_open = any(isinstance(each, cst.Call) and _is_open(each) for each in inner)
            if is_open and at[call].start.line == row and not _is_open(call):
                return call, self._opened_call(call, lines, at)
        return None

    def _broken(
        self, lines: list[str], row: int, at: Positions
    ) -> tuple[cst.CSTNode, cst.CSTNode] | None:
        """Open up the widest thing on this line, so that no staircase forms."""
        for arg in at:
            if isinstance(arg, cst.Arg) and _fills_line(arg, row, lines, at):
                gap = new_line(_indent(lines[row - 1]))
                operator = cst.ensure_type(arg.value, cst.BinaryOperation).operator
                return operator, operator.with_changes(whitespace_before=gap)
        strings = [at[n] for n in at if isinstance(n, cst.FormattedString)]
        widths = {
            node: width
            for node in at
            if (width := _crowding(node, row, at)) and not any(_holds(s, at[node]) for s in strings)
        }
        if not widths:
            return None
        node = max(widths, key=widths.__getitem__)
        if isinstance(node, cst.Call):
            return node, self._opened_call(node, lines, at)
        indent = _indent(lines[row - 1])
        return node, _opened(node, new_line(indent + self._unit), new_line(indent))

    def _opened_call(self, call: cst.Call, lines: list[str], at: Positions) -> cst.Call:
        indent = _indent(lines[at[call.whitespace_before_args].start.line - 1])
        parts, inner = Row(call), indent + self._unit
        hugs = not breaks(parts.gaps[-1]) and (self._hugs or any(map(breaks, parts.gaps)))
        together = inner + "".join(map(render, call.args))
        fits = not any(map(breaks, parts.gaps)) and "\n" not in together
        fits = fits and len(together) + hugs <= self._limit
        for index, item in enumerate(parts.items):
            shift = _Shift(len(inner) - len(_indent(lines[at[item].start.line - 1])))
            parts.items[index] = item.with_changes(value=item.value.visit(shift))
            parts.gaps[index] = SPACE if index and fits else new_line(inner, parts.gaps[index])
        if not hugs:
            parts.gaps[-1] = new_line(indent, parts.gaps[-1])
            parts.trailing_comma |= not fits and len(parts.items) > 1
        return parts.built()


def _opens(line: str) -> bool:
    return line.endswith("(")


def _is_open(call: cst.Call) -> bool:
    """Whether its brackets end one line and begin another."""
    gaps = Row(call).gaps
    return breaks(gaps[0]) and breaks(gaps[-1])


def _opened(node: cst.CSTNode, inner: Gap, outer: Gap) -> cst.CSTNode:
    """A display, comprehension or test with each part on a line of its own."""
    left, right = next((pair for pair in _BRACKETS if hasattr(node, pair[0])), ("", ""))
    if isinstance(node, cst.BooleanOperation):
        return node.with_changes(
            operator=node.operator.with_changes(whitespace_before=inner),
            lpar=[cst.LeftParen(inner)],
            rpar=[cst.RightParen(outer)],
        )
    changes: dict[str, object] = {
        left: getattr(node, left).with_changes(whitespace_after=inner),
        right: getattr(node, right).with_changes(whitespace_before=outer),
    }
    if isinstance(node, cst.ListComp | cst.DictComp):
        changes["for_in"] = node.for_in.with_changes(whitespace_before=inner)
    elif isinstance(node, cst.List | cst.Dict):
        commas = [*[cst.Comma(whitespace_after=inner)] * (len(node.elements) - 1), cst.Comma()]
        pairs = zip(node.elements, commas, strict=True)
        changes["elements"] = [element.with_changes(comma=comma) for element, comma in pairs]
    return node.with_changes(**changes)


def _flat_forms(
    row: int, at: Positions
) -> Iterator[
    tuple[cst.CSTNode, cst.CSTNode, cst.metadata.CodePosition, cst.metadata.CodePosition]
]:
    for node in (node for node in at if at[node].start.line == row):
        if isinstance(node, cst.Call) and breaks(node.whitespace_before_args):
            parts = Row(node)
            if parts.items and not parts.trailing_comma and not any(map(has_comment, parts.gaps)):
                parts.gaps = [NOTHING, *[SPACE] * (len(parts.items) - 1), NOTHING]
                yield node, parts.built(), at[node].start, at[node].end
        elif isinstance(node, cst.Assign | cst.Return) and isinstance(node.value, cst.Call):
            value = node.value
            with suppress(ValueError):
                (opening,), (closing,) = value.lpar, value.rpar
                if not any(map(has_comment, (opening.whitespace_after, closing.whitespace_before))):
                    flat = value.with_changes(lpar=(), rpar=())
                    yield value, flat, at[opening].start, at[closing].end


def _crowding(node: cst.CSTNode, row: int, at: Positions) -> int:
    """The width of what a node holds, if a part begins on this line and does not have it alone."""
    if isinstance(node, cst.Call):
        pairs = zip(node.args, Row(node).gaps, strict=False)
        crowded = any(at[arg].start.line == row and not breaks(gap) for arg, gap in pairs)
        return len("".join(map(render, node.args))) if crowded else 0
    if isinstance(node, _OPENABLE) and at[node].start.line == row == at[node].end.line:
        return max(at[node].end.column - at[node].start.column - 2, 0)
    return 0


def _fills_line(arg: cst.Arg, row: int, lines: list[str], at: Positions) -> bool:
    """Whether an argument is arithmetic on calls, with this line to itself."""
    value, line = arg.value, lines[row - 1]
    if not isinstance(value, cst.BinaryOperation) or at[value].start.line != row:
        return False
    alone = render(value) == line.strip().removesuffix(",")
    return alone and all("(" in render(side) for side in (value.left, value.right))


def _holds(outer: CodeRange, inner: CodeRange) -> bool:
    start, first, end = ((p.line, p.column) for p in (outer.start, inner.start, outer.end))
    return start <= first < end


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _width(line: str) -> int:
    return len(line.partition("  #")[0])
