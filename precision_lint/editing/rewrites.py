"""Edits that can nest, so that one round can wrap a call and also change its arguments."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from precision_lint.source.document import Edit
from precision_lint.workspace.modules import Span

Piece = str | Span
"""New text, or a stretch of the old text with whatever edits lie inside it."""


class Rewrite(NamedTuple):
    span: Span
    pieces: tuple[Piece, ...]
    rank: int = 0
    """Orders insertions at one place."""

    @property
    def wraps(self) -> bool:
        return self.span in self.pieces


def conflict(first: Rewrite, second: Rewrite) -> bool:
    (a, b), (c, d) = first.span, second.span
    if first == second or a == b or c == d:
        return False
    if (a, b) == (c, d):
        return not (first.wraps or second.wraps)
    return a < c < b < d or c < a < d < b


def flatten(text: str, rewrites: Iterable[Rewrite]) -> list[Edit]:
    """Plain edits. A rewrite inside a stretch that another one drops is dropped with it."""

    def order(rewrite: Rewrite) -> tuple[object, ...]:
        start, end = rewrite.span
        return start, start != end, -end, not rewrite.wraps, rewrite.rank

    return [
        part
        for edit in _outermost(text, sorted(dict.fromkeys(rewrites), key=order))
        for part in _trimmed(text, edit)
    ]


def _inside(inner: Span, outer: Span) -> bool:
    if inner.start == inner.end:
        return outer.start < inner.start < outer.end
    return outer.start <= inner.start and inner.end <= outer.end


def _outermost(text: str, ordered: Sequence[Rewrite]) -> list[Edit]:
    edits = []
    index = 0
    while index < len(ordered):
        outer, end = ordered[index], index + 1
        while end < len(ordered) and _inside(ordered[end].span, outer.span):
            end += 1
        parts = [_render(text, piece, ordered[index + 1 : end]) for piece in outer.pieces]
        edits.append(Edit(*outer.span, "".join(parts)))
        index = end
    return edits


def _render(text: str, piece: Piece, nested: Sequence[Rewrite]) -> str:
    if isinstance(piece, str):
        return piece
    parts, position = [], piece.start
    for edit in _outermost(text, [inner for inner in nested if _inside(inner.span, piece)]):
        parts += [text[position : edit.start], edit.content]
        position = edit.end
    return "".join([*parts, text[position : piece.end]])


def _trimmed(text: str, edit: Edit) -> list[Edit]:
    """Leave out the whole lines at either end that stay as they are."""
    old, new = text[edit.start : edit.end], edit.content
    if old == new:
        return []
    start, end = edit.start, edit.end
    while "\n" in old and new.startswith(line := old[: old.index("\n") + 1]):
        old, new, start = old[len(line) :], new[len(line) :], start + len(line)
    while "\n" in old[:-1] and new.endswith(line := old[old.rindex("\n", 0, -1) :]):
        old, new, end = old[: -len(line)], new[: -len(line)], end - len(line)
    return [Edit(start, end, new)]
