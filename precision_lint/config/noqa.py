"""Writes the comments that suppress findings."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from precision_lint.config.suppression import DIRECTIVE
from precision_lint.source.diagnostics import Diagnostic
from precision_lint.source.document import Document, Edit, SourceError
from precision_lint.source.lexer import Token, tokens
from precision_lint.source.saved_model import SUFFIXES

_ABOUT_THE_FILE = "PRC0"
_CODES = re.compile(r"(?:[\s,]*[A-Z]+[0-9]+\b)+")


def is_suppressible(diagnostic: Diagnostic) -> bool:
    """No comment hides a syntax error or an unused comment, and only Python and YAML have any."""
    commentless = diagnostic.path.suffix.lower() in (".json", *SUFFIXES)
    return not commentless and not diagnostic.code.startswith(_ABOUT_THE_FILE)


def added(document: Document, diagnostics: Iterable[Diagnostic]) -> Document:
    """The file with these findings suppressed. Raises `SourceError`."""
    text = document.text
    found = list(tokens(text) if document.is_python else _yaml_comments(text))
    comments = {token.end: token for token in found if token.kind == "comment"}
    codes: dict[int, set[str]] = {}
    for diagnostic in diagnostics:
        end = text.index("\n", document.offset(diagnostic.start))
        if document.is_python and end not in comments:
            end = _open_line_end(text, found, end)
        codes.setdefault(end, set()).add(diagnostic.code)
    edits = [_edit(text, end, comments.get(end), ", ".join(sorted(codes[end]))) for end in codes]
    after = document.edited(edits)
    if not document.is_python and _yaml_values(after.text) != _yaml_values(text):
        raise SourceError("a comment there would become part of a value")
    return after


def _open_line_end(text: str, found: Sequence[Token], end: int) -> int:
    """A line that ends in a string or a backslash takes no comment. Its statement's last does."""
    following = bisect_left(found, end, key=lambda token: token.start)
    if found[following - 1].end <= end and text[end - 1] != "\\":
        return end
    return next(token.start for token in found[following:] if token.kind == "newline")


def _edit(text: str, end: int, comment: Token | None, codes: str) -> Edit:
    for directive in DIRECTIVE.finditer(text, comment.start if comment else end, end):
        if directive["ignore"] is not None:
            listed = directive["ignore"].rstrip(", \t")
            at = directive.start("ignore") + len(listed)
            return Edit(at, at, f", {codes}" if listed else codes)
        if others := _CODES.match(directive["noqa"] or ""):
            at = directive.start("noqa") + others.end()
            return Edit(at, at, f", {codes}")
    line = text[text.rfind("\n", 0, end) + 1 : end]
    return Edit(end - len(line) + len(line.rstrip(" \t")), end, f"  # noqa: {codes}")


def _yaml_comments(text: str) -> Iterable[Token]:
    return (Token("comment", m[0], *m.span()) for m in re.finditer(r"(?<!\S)#.*", text))


def _yaml_values(text: str) -> list[object] | None:
    import yaml

    try:
        return [vars(event).get("value") for event in yaml.parse(text, yaml.SafeLoader)]
    except yaml.YAMLError:
        return None
