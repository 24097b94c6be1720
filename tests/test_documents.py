"""Decoding, parsing and editing Python files as people have them."""

from __future__ import annotations

import ast
import codecs
import pickle
import warnings
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from precision_lint.source import parsing
from precision_lint.source.diagnostics import Location
from precision_lint.source.document import Document, Edit, SourceError
from precision_lint.source.loading import load


def document(data: bytes | str) -> Document:
    return load(Path("a.py"), data.encode() if isinstance(data, str) else data)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\nold\nz\n", b"a\nnew\nmore\nz\n"),
        (b"a\r\nold\r\nz\r\n", b"a\r\nnew\r\nmore\r\nz\r\n"),
        (b"a\rold\rz\r", b"a\rnew\rmore\rz\r"),
        (b"a\nold\r\nz\n", b"a\nnew\r\nmore\r\nz\n"),
        (b"a\r\nold", b"a\r\nnew\r\nmore"),
        (b"\x0c\n\told\n", b"\x0c\n\tnew\nmore\n"),
        (codecs.BOM_UTF8 + b"old\n", codecs.BOM_UTF8 + b"new\nmore\n"),
        (
            b"# \xe9\n# coding: latin-1\nold # \xe9\n",
            b"# \xe9\n# coding: latin-1\nnew\nmore # \xe9\n",
        ),
        ("'\u2028\x85é'; old\n".encode(), "'\u2028\x85é'; new\nmore\n".encode()),
    ],
)
def test_an_edit_changes_no_other_byte(before: bytes, after: bytes) -> None:
    source = document(before)
    assert "\r" not in source.text and "\ufeff" not in source.text
    start = source.text.index("old")
    assert source.edited([Edit(start, start + 3, "new\nmore")]).data == after


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.tuples(st.text("aé\t", min_size=1), st.sampled_from(["\n", "\r\n"])), min_size=1),
    st.data(),
)
def test_any_edit_gives_the_edited_text(lines: list[tuple[str, str]], data: st.DataObject) -> None:
    source = document("".join(line + end for line, end in lines))
    offsets = st.integers(0, len(source.text) - 1)
    start, end = sorted([data.draw(offsets), data.draw(offsets)])
    content = data.draw(st.text("ab\n"))
    result = source.edited([Edit(start, end, content)])
    assert result.text == source.text[:start] + content + source.text[end:]
    above = lines[: source.locate(start).row - 1]
    below = lines[source.locate(end).row :]
    assert result.data.startswith("".join(line + end for line, end in above).encode())
    assert result.data.endswith("".join(line + end for line, end in below).encode())


def test_insertions_at_one_offset_keep_their_order() -> None:
    edits = [Edit(2, 2, "z\n"), Edit(2, 2, "b\n")]
    assert document("a").edited(edits).data == b"a\nz\nb"


def test_edits_that_cannot_be_made_are_refused() -> None:
    with pytest.raises(SourceError, match="overlap"):
        document("abc\n").edited([Edit(0, 2, "x"), Edit(1, 3, "y")])
    with pytest.raises(SourceError, match="cannot hold '→'"):
        document("# coding: latin-1\n").edited([Edit(0, 1, "# →")])
    with pytest.raises(SourceError, match="outside the fix"):
        document(b"# coding: cp932\n# \x87\x90\n").edited([Edit(0, 0, "#")])


def test_columns_count_characters_and_documents_pickle() -> None:
    source = pickle.loads(pickle.dumps(document("\ufeffa\r\n名前 = x\r\n")))
    assert source.locate(source.text.index("x")) == Location(2, 6)


def test_parsing_is_silent() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(document('x = "\\d"\ny = 1if x else 2\n').parse().body) == 2


@pytest.mark.parametrize(
    "code",
    [
        "type Pair[T] = tuple[T, T]",
        "type É = int",
        "def first[É: (int, str), *Ts, **P](x): pass",
        "async def first[\n    T = int,  # why\n](x): pass",
        "class Box[T]: pass",
        "class Box[T](Base): pass",
        "try: pass\nexcept* OSError as error: pass",
        "try: pass\nexcept OSError, KeyError: pass",
        "def call(*args: *Ts) -> tuple[int, *Ts]: pass",
        'name = f"é{row["é"]!r:>{width}}" "more"',
        'name = f"{\n    value  # a "comment"\n}"',
        'name = f"{"\\n".join(f"{x}" for x in y)}"',
        'name = t"hello {name}"',
    ],
)
def test_newer_syntax_keeps_every_position(code: str) -> None:
    text = f"{code}\nlast = ['é', marker]\n"
    marker = next(n for n in ast.walk(document(text).parse()) if getattr(n, "id", "") == "marker")
    assert isinstance(marker, ast.Name)
    assert (marker.lineno, marker.col_offset) == (code.count("\n") + 2, 14)


def test_columns_after_a_hidden_string_are_bytes() -> None:
    text = 'x = [f"é{a["é"]}", marker]\n'
    tree = document(text).parse()
    marker = next(node for node in ast.walk(tree) if getattr(node, "id", "") == "marker")
    assert ast.get_source_segment(text, marker) == "marker"


@pytest.mark.parametrize(
    ("data", "cause", "row"),
    [
        (b"x = 1\nprint 'hello'\n", "Python 2", 2),
        (b"try: pass\nexcept OSError, error: pass\nprint x\n", "Python 2", None),
        (b"mode = 0755\n", "Python 2", 1),
        (b"x = 1\r\n# caf\xe9\n", "0xe9 is not valid utf-8", 2),
        (b"# coding: klingon\n", "unknown encoding, klingon", 1),
        (b"# coding: hex\n", "unknown encoding, hex", 1),
        ("x = 1\n".encode("utf-16"), "UTF-16", 1),
        (b"x = 1\n\0", "null byte", 2),
        (b"<<<<<<< HEAD\n", "merge conflict", 1),
        (b"type X = int\ndef f(:\n", "syntax|never closed", 2),
        (b"def f[1 + 1](): pass\n", "syntax|expected", 1),
        (b"x = " + b"(" * 5000 + b")" * 5000, "nested too deeply", 1),
        (b"x = a" + b".b" * 300_000, "nested too deeply", 1),
        (b"x = " + b"-" * 100_000 + b"1", "nested too deeply", 1),
        (b'x = t"{' + b"(" * 5000 + b")" * 5000 + b'}"', "nested too deeply", 1),
        (b"type X = " + b"a | " * 100_000 + b"b", "nested too deeply", 1),
        (b"#" * (parsing.MAX_CHARACTERS + 1), "too large", 1),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_refusal_names_its_cause(data: bytes, cause: str, row: int | None) -> None:
    with pytest.raises(SourceError, match=cause) as caught:
        document(data).parse()
    assert row in (None, caught.value.location.row)
