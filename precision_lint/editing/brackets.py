"""The arguments of a call, apart from the gaps between them, so that layout survives an edit."""

from collections.abc import Sequence

import libcst as cst

Gap = cst.BaseParenthesizableWhitespace
NOTHING, SPACE = cst.SimpleWhitespace(""), cst.SimpleWhitespace(" ")
_DEFAULT = cst.MaybeSentinel.DEFAULT


def breaks(gap: Gap) -> bool:
    return isinstance(gap, cst.ParenthesizedWhitespace)


def has_comment(gap: Gap) -> bool:
    if not isinstance(gap, cst.ParenthesizedWhitespace):
        return False
    return bool(gap.first_line.comment or any(line.comment for line in gap.empty_lines))


def new_line(indent: str, like: Gap = NOTHING) -> Gap:
    """A line break that keeps the comments of another gap."""
    kept = like if isinstance(like, cst.ParenthesizedWhitespace) else cst.ParenthesizedWhitespace()
    return kept.with_changes(indent=False, last_line=cst.SimpleWhitespace(indent))


def _ending_as(gap: Gap, other: Gap) -> Gap:
    """The gap, with the comment that the other has at the end of its first line."""
    if not isinstance(gap, cst.ParenthesizedWhitespace):
        return gap
    ending = getattr(other, "first_line", cst.TrailingWhitespace())
    return gap.with_changes(first_line=ending)


def _around_first(gap: Gap) -> list[Gap]:
    """The gaps before and after an argument that goes between empty brackets."""
    if not isinstance(gap, cst.ParenthesizedWhitespace):
        return [gap, NOTHING]
    deeper = cst.SimpleWhitespace(gap.last_line.value + "    ")
    closing = gap.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=())
    return [gap.with_changes(last_line=deeper), closing]


class Row:
    """`gaps[i]` comes before `items[i]`, and the last gap before the closing bracket."""

    def __init__(self, call: cst.Call) -> None:
        self.call = call
        self.items = list(call.args)
        self.gaps = [call.whitespace_before_args]
        for item in self.items:
            comma = item.comma
            after = comma.whitespace_after if isinstance(comma, cst.Comma) else NOTHING
            self.gaps.append(
                item.whitespace_after_arg if after.empty and not breaks(after) else after
            )
        self.trailing_comma = bool(self.items) and isinstance(self.items[-1].comma, cst.Comma)

    def remove(self, index: int) -> None:
        before, after = self.gaps[index : index + 2]
        del self.items[index]
        if index == len(self.items):
            kept = _ending_as(after, before) if self.items else NOTHING
        elif index and not breaks(before):
            kept = _ending_as(after, before)
        else:
            kept = before
        self.gaps[index : index + 2] = [kept]

    def insert(self, index: int, new: Sequence[cst.Arg]) -> None:
        """Each goes on a line of its own if the argument beside it is on one."""
        for at, item in enumerate(new, index):
            beside = self.gaps[max(at - 1, 0)]
            alone = breaks(beside) and (len(self.items) > 1 or self.trailing_comma)
            alone = alone and (at == len(self.items) or breaks(self.gaps[at]))
            separator: Gap = SPACE
            if alone:
                separator = beside.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=())
            following = self.gaps[at]
            if not self.items:
                self.gaps[:] = _around_first(following)
            elif not at:
                if isinstance(following, cst.ParenthesizedWhitespace) and following.empty_lines:
                    separator = _ending_as(
                        following, NOTHING
                    )  # A comment stays above its argument.
                    self.gaps[0] = following.with_changes(empty_lines=())
                self.gaps.insert(1, separator)
            else:
                moved = _ending_as(following, NOTHING) if alone else following
                self.gaps[at : at + 1] = [_ending_as(separator, following), moved]
            self.items.insert(at, item)

    def built(self) -> cst.Call:
        args = []
        for index, (item, gap) in enumerate(zip(self.items, self.gaps[1:], strict=True), 1):
            value = item.value
            bare = isinstance(value, cst.GeneratorExp) and not value.lpar
            if bare and (len(self.items) > 1 or item.keyword):
                value, bare = parenthesized(value), False
            if index == len(self.items) and (bare or not self.trailing_comma):
                changes = {"comma": _DEFAULT, "whitespace_after_arg": gap}
            else:
                comma = item.comma if isinstance(item.comma, cst.Comma) else cst.Comma()
                changes = {"comma": comma.with_changes(whitespace_after=gap)}
                changes["whitespace_after_arg"] = NOTHING
            args.append(item.with_changes(value=value, **changes))
        return self.call.with_changes(args=args, whitespace_before_args=self.gaps[0])


def parenthesized(node: cst.BaseExpression) -> cst.BaseExpression:
    return node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def appended(display: cst.BaseExpression, more: cst.BaseExpression) -> cst.BaseExpression:
    """A list or dictionary with the one element of `more`, laid out as an argument would be."""
    assert isinstance(display, cst.List | cst.Dict) and isinstance(more, cst.List | cst.Dict)
    left, right = ("lbrace", "rbrace") if type(display) is cst.Dict else ("lbracket", "rbracket")
    opening, closing = getattr(display, left), getattr(display, right)
    commas = [each.comma for each in display.elements]
    row = _row_of(opening.whitespace_after, commas, closing.whitespace_before, len(commas))
    commas = [arg.comma for arg in row.built().args[:-1]]
    commas.append(cst.Comma() if row.trailing_comma else _DEFAULT)
    pairs = zip((*display.elements, *more.elements), commas, strict=True)
    return display.with_changes(
        elements=[element.with_changes(comma=comma) for element, comma in pairs],
        **{right: closing.with_changes(whitespace_before=row.gaps[-1])},
    )


def with_parameter(function: cst.FunctionDef, index: int, new: cst.Param) -> cst.FunctionDef:
    """It is laid out as an argument would be."""
    old = list(function.params.params)
    opening, closing = function.whitespace_before_params, old[-1].whitespace_after_param
    row = _row_of(opening, [each.comma for each in old], closing, index)
    parameters = [
        each.with_changes(comma=arg.comma, whitespace_after_param=arg.whitespace_after_arg)
        for each, arg in zip([*old[:index], new, *old[index:]], row.built().args, strict=True)
    ]
    return function.with_changes(params=function.params.with_changes(params=parameters))


def _row_of(
    opening: Gap, commas: Sequence[cst.Comma | cst.MaybeSentinel], closing: Gap, index: int
) -> Row:
    """A call with this punctuation, and one more argument at an index."""
    blank = cst.Name("_")
    args = [cst.Arg(blank, comma=comma) for comma in commas]
    args[-1] = args[-1].with_changes(whitespace_after_arg=closing)
    row = Row(cst.Call(blank, args, whitespace_before_args=opening))
    row.insert(index, [cst.Arg(blank)])
    return row
