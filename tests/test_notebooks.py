"""Notebooks as one text, and edits mapped back into their JSON."""

from __future__ import annotations

import ast
import json
import pickle
from pathlib import Path
from typing import Any

import pytest
from scratch import notebook

from precision_lint.source.diagnostics import Location
from precision_lint.source.document import Document, Edit, SourceError
from precision_lint.source.loading import load


def read(data: bytes) -> Document:
    return load(Path("a.ipynb"), data)


def names(document: Document) -> set[str]:
    return {node.id for node in ast.walk(document.parse()) if isinstance(node, ast.Name)} - {"_"}


def replaced(document: Document, old: str, new: str) -> Document:
    start = document.text.index(old)
    return document.edited([Edit(start, start + len(old), new)])


@pytest.mark.parametrize(
    ("cell", "visible"),
    [
        ("%matplotlib inline\nseen", {"seen"}),
        ("if seen:\n    !echo it's (\nother", {"seen", "other"}),
        ("!pip install a \\\n    hidden\nseen", {"seen"}),
        ("files = !ls\nseen", {"files", "seen"}),
        ("%%bash\necho hidden", set()),
        ("\n%%writefile a.py\nhidden", set()),
        ("%%time\nseen", {"seen"}),
        ("%%capture out\n!pip install a\nseen", {"seen"}),
        ("%time result = seen()", {"result", "seen"}),
        ("%timeit -n 10 seen()", {"seen"}),
        ("result = %time seen()", {"result", "seen"}),
        ("hidden.fit?\n??hidden\nseen", {"seen"}),
        ("pip install hidden", set()),
        ("time = seen\nls = (\n    other)", {"time", "seen", "ls", "other"}),
        ("(seen\n% other\n!= third)", {"seen", "other", "third"}),
        ('"""\n%not a magic"""; seen', {"seen"}),
        ("  seen\n  other", {"seen", "other"}),
        ('seen("loss=%f" % other, "a=!b")', {"seen", "other"}),
        ("run = seen(1,  # why\n    other)", {"run", "seen", "other"}),
        ("await seen()", {"seen"}),
    ],
)
def test_python_stays_visible_among_magics(cell: str, visible: set[str]) -> None:
    document = read(notebook(cell))
    assert document.problems == ()
    assert names(document) == visible


def test_a_broken_cell_hides_no_other() -> None:
    document = read(notebook("first", "md:# Title", "%%time\nok\nx = (", "%%time\né = last"))
    document = pickle.loads(pickle.dumps(document))
    assert [problem.location for problem in document.problems] == [Location(3, 5, 3)]
    assert names(document) == {"first", "é", "last"}
    where = document.locate(document.text.index("last"))
    assert (where, document.line(where)) == (Location(2, 5, 4), "é = last")
    assert "é = last" in document.data.decode().split("\n")[document.file_row(where) - 1]


@pytest.mark.parametrize(
    "layout", [{}, {"indent": None}, {"indent": "\t"}, {"ensure_ascii": True}], ids=str
)
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_an_edit_gives_the_bytes_that_the_editor_would(
    layout: dict[str, Any], newline: bytes
) -> None:
    def saved(cell: str) -> bytes:
        return notebook("md:old", "!ls\nkept", cell, **layout).replace(b"\n", newline)

    result = replaced(read(saved("%%time\né = old\nz")), "old", '"new"\nmore')
    assert result.data == saved('%%time\né = "new"\nmore\nz')


def test_unchanged_lines_keep_their_escapes_and_a_string_stays_a_string() -> None:
    data = notebook("a < b\nold").replace(b"<", b"\\u003c")
    assert replaced(read(data), "old", "new").data == data.replace(b"old", b"new")
    data = b'{"cells": [{"cell_type": "code", "source": "a\\r\\nold"}]}'
    assert replaced(read(data), "old", "b\nc").data == data.replace(b"old", b"b\\r\\nc")


def test_insertions_land_in_the_cell_that_they_touch() -> None:
    document = read(notebook("%%bash\nls", "%%time\na", "b"))
    after_a, before_b = document.text.index("a") + 2, document.text.index("b")
    edits = [Edit(0, 0, "top\n"), Edit(after_a, after_a, "end\n"), Edit(before_b, before_b, "go\n")]
    assert document.edited(edits).data == notebook("%%bash\nls", "%%time\ntop\na\nend", "go\nb")


def test_a_cell_can_be_emptied() -> None:
    result = replaced(read(notebook("import a", "b")), "import a\n\n", "")
    assert ["".join(cell["source"]) for cell in json.loads(result.data)["cells"]] == ["", "b"]


def test_edits_that_would_lose_something_are_refused() -> None:
    document = read(notebook("a\n!ls\nb", "c"))
    with pytest.raises(SourceError, match="several cells"):
        replaced(document, "b\n\nc", "d")
    with pytest.raises(SourceError, match="magic"):
        document.edited([Edit(0, document.text.index("b") + 1, "x\ny")])
    with pytest.raises(SourceError, match="break a cell"):
        replaced(document, "c", "(")


def test_other_kinds_of_notebook() -> None:
    cells = [{"cell_type": "code", "input": ["seen"]}]
    assert names(read(json.dumps({"worksheets": [{"cells": cells}]}).encode())) == {"seen"}
    r = {"cells": cells, "metadata": {"kernelspec": {"language": "R"}}}
    assert read(json.dumps(r).encode()).text == read(b"").text == ""


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (notebook("x")[:-20], "not valid JSON"),
        (b'{\n<<<<<<< HEAD\n"cells": []}', "merge conflict"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"[]", "no list of cells"),
        (b'{"cells": [1]}', "cell 1 has no cell_type"),
        (b'{"cells": [{"cell_type": "code", "source": [1]}]}', "cell 1 is not text"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_broken_notebook_names_its_cause(data: bytes, cause: str) -> None:
    with pytest.raises(SourceError, match=cause):
        read(data)


def test_a_cell_of_an_unknown_type_is_reported_and_the_others_are_read() -> None:
    document = read(notebook("x = 1", "y = 2").replace(b'"code"', b'"Code"', 1))
    (problem,) = document.problems
    assert problem.location.cell == 1 and "unknown type 'Code'" in problem.message
    assert names(document) == {"y"}
