"""Would the linter have found the faults that maintainers later fixed?

Each row of a table names a commit, a file, and the lines that the commit repaired. The file is
linted as it was before the commit, with the default rules and the row's precision assumed. The
fault is found if a finding, or a place that it points to, begins on those lines. The file is then
linted as the commit left it, where those lines should be quiet.
"""

from __future__ import annotations

import argparse
import csv
import json
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

TABLES = sorted(Path(__file__).parent.glob("*.tsv"))


class Row(NamedTuple):
    repo: str
    commit: str
    path: str
    before: str
    after: str
    policy: str
    target: str
    kind: str


def rows_of(table: Path) -> list[Row]:
    lines = table.read_text(encoding="utf-8").splitlines()
    data = (line for line in lines if not line.startswith("#"))
    return [Row(**row) for row in csv.DictReader(data, delimiter="\t", quoting=csv.QUOTE_NONE)]


def checkout(options: argparse.Namespace, row: Row, revision: str) -> Path:
    """The Python files of the row's top folder, of `src` and of the root, without the tests."""
    folder: Path = options.work / revision
    if not folder.exists():
        git = ["git", "-C", options.clones / row.repo.replace("/", "+") / "repo"]
        names = subprocess.check_output([*git, "ls-tree", "--name-only", revision], text=True)
        top = row.path.partition("/")[0]
        wanted = [
            f":(literal){name}" if name.endswith(".py") else f"{name}/*.py"
            for name in names.splitlines()
            if name in (top, "src") or name.endswith(".py")
        ]
        archive = subprocess.check_output([*git, "archive", revision, *wanted, ":!*_test.py"])
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def reported(options: argparse.Namespace, row: Row, revision: str, spans: str) -> list[str]:
    """The findings on some lines, which are written like `3-5,9-9`."""
    command = [options.tool, row.path, "--assume-policy", row.policy, "--ignore", "PRC0,PRC1"]
    command += ["--output-format", "json", "--no-cache", "--jobs", "1"]
    command += [] if row.target == "torch" else ["--target", row.target]
    folder = checkout(options, row, revision)
    (folder / "pyproject.toml").touch()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(f"the linter failed on {row.path} at {revision}:\n{done.stderr}")
    ends = (map(int, span.split("-")) for span in spans.split(","))
    lines = {line for first, last in ends for line in range(first, last + 1)}
    return [
        f"{finding['code']} at {place['location']['row']}"
        for finding in json.loads(done.stdout)
        for place in (finding, *finding["related"])
        if place["filename"].endswith(row.path) and place["location"]["row"] in lines
    ]


def judged(options: argparse.Namespace, row: Row) -> tuple[list[str], list[str]]:
    before = reported(options, row, f"{row.commit}^", row.before)
    return before, before and reported(options, row, row.commit, row.after)


def score(options: argparse.Namespace, table: Path) -> None:
    rows = [row for row in rows_of(table) if row.commit.startswith(tuple(options.commits))]
    found = left = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        for row, (before, after) in zip(
            rows, pool.map(partial(judged, options), rows), strict=True
        ):
            found, left = found + bool(before), left + bool(after)
            verdict = f"found {before[0]}" if before else "missed"
            verdict += f", and {after[0]} after the fix" if after else ""
            print(f"{row.repo} {row.commit[:9]}: {verdict} ({row.kind})", flush=True)
    print(f"{table.name}: {found} of {len(rows)} found, {left} still reported after the fix")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("clones", type=Path, help="a folder with a clone of each repository at OWNER+NAME/repo")
    add("tables", type=Path, nargs="*", default=TABLES, help="default: those beside this script")
    add("--tool", default=str(Path(sys.executable).with_name("precision-lint")))
    add("--commits", nargs="+", default=[""], metavar="PREFIX", help="only these rows")
    add("--work", type=Path, metavar="DIR", help="keep the checkouts here, for the next run")
    add("--jobs", type=int, default=2, help="rows at a time (default: 2)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.work = options.work or Path(scratch)
        for table in options.tables:
            score(options, table)


if __name__ == "__main__":
    main()
