"""Measures precision-lint beside its peers, and prints the results as Markdown tables."""

from __future__ import annotations

import argparse
import os
import platform
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import charts
import measuring
import preparing
import serving
from measuring import Cost, Job

PEERS = ("tf_upgrade_v2", "fixit", "django-upgrade", "ruff", "torchfix")
"""Pylint is measured in the row `plugin`."""
PARSE = "`ast.parse`"
MODEL_FILE = "official/vision/modeling/backbones/resnet.py"
DIFFUSERS_FILE = "diffusers/models/resnet.py"
PARSE_ALL = """
import ast, pathlib
for path in pathlib.Path().rglob("*.py"):
    ast.parse(path.read_bytes())
"""
# Pylint's status is a mask of the kinds of message. 1 is a fatal one, and 32 a usage error.
PYLINT_STATUSES = range(0, 32, 2)


class Row(NamedTuple):
    work: str
    measured: str
    target: str = "none"
    met: bool | None = None


class Bench:
    """The scratch projects, and the cost of each job that has been measured in them."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.bin = preparing.tools()
        self.costs: dict[str, list[Cost]] = {}
        self.sizes: list[str] = []
        self.broken: list[str] = []

    def project(self, name: str, requirement: str, copies: int = 1) -> Path:
        source, root = self.options.corpus or preparing.release(requirement), self.scratch / name
        for number in range(copies):
            shutil.copytree(source, root if copies == 1 else root / f"copy{number}")
        (root / "pyproject.toml").touch()
        lines = [path.read_bytes().count(b"\n") for path in root.rglob("*.py")]
        origin = self.options.corpus or requirement
        self.sizes.append(f"{name}: {copies} x {origin}, {len(lines)} files, {sum(lines):,} lines")
        return root

    @cached_property
    def small(self) -> Path:
        return self.project("small", preparing.SMALL)

    @cached_property
    def large(self) -> Path:
        return self.project("large", preparing.LARGE)

    @cached_property
    def torch(self) -> Path:
        return self.project("PyTorch", preparing.TORCH)

    @cached_property
    def diffusers(self) -> Path:
        root = self.project("diffusers", preparing.DIFFUSERS)
        (root / "pyproject.toml").write_text('[tool.precision-lint]\nassume-policy = "bfloat16"\n')
        return root

    @cached_property
    def cached(self) -> Path:
        """The large project, after a run that filled the cache."""
        measuring.once(Job("filling the cache", [self.bin / "precision-lint"], self.large))
        return self.large

    def in_turn(self, *jobs: Job, slow: bool = False) -> list[Cost]:
        """Each job's median. They take turns, since a shared machine changes its speed."""
        runs = (slow and self.options.slow_runs) or self.options.runs
        rounds = [[self._once(job) for job in jobs] for _ in range(runs)]
        return [measuring.median(costs) for costs in zip(*rounds, strict=True)]

    def _once(self, job: Job) -> Cost:
        cost = measuring.once(job)
        self.costs.setdefault(job.label, []).append(cost)
        print(f"{job.label}: {cost.wall:.2f} s", file=sys.stderr)
        return cost

    def failed(self) -> list[str]:
        jobs = [label for label, costs in self.costs.items() if measuring.median(costs).failed]
        return jobs + self.broken

    def model_file(self, root: Path) -> Path:
        if not self.options.corpus:
            return root / MODEL_FILE
        return max(root.rglob("*.py"), key=lambda file: file.read_bytes().count(b"layers."))

    def small_files(self) -> list[str]:
        return sorted(str(path.relative_to(self.small)) for path in self.small.rglob("*.py"))

    def ours(self, label: str, folder: Path, *arguments: str) -> Job:
        return Job(f"precision-lint, {label}", [self.bin / "precision-lint", *arguments], folder)

    def edited(self, label: str, path: Path) -> Job:
        """Lint one file of the cached project, which changes before each run."""

        def edit() -> None:
            with path.open("a") as file:
                file.write(f"\nREVISION = {file.tell()}\n")

        job = self.ours(label, self.cached, str(path.relative_to(self.large)))
        return job._replace(before=edit)

    def uncached(self) -> Job:
        return self.ours("large, no cache", self.large, "--no-cache")

    def parsing(self) -> Job:
        command = [self.bin / "python", "-I", "-c", PARSE_ALL]
        return Job("`ast.parse`, large", command, self.large, (0,))

    def mypy(self, label: str, root: Path) -> Job:
        """It is installed as its compiled wheel, and is told to check every function."""
        flags = "--cache-dir=/dev/null", "--check-untyped-defs", "--ignore-missing-imports"
        command = [self.bin / "mypy", *flags, "--explicit-package-bases", "."]
        return Job(f"mypy, {label}", command, root)

    def pylint(self, label: str, *arguments: str) -> Job:
        def forget() -> None:
            shutil.rmtree(os.environ["PRECISION_LINT_CACHE_DIR"], ignore_errors=True)
            vars(self).pop("cached", None)

        command = [self.bin / "pylint", "--persistent=n", *arguments, *self.small_files()]
        return Job(label, command, self.small, PYLINT_STATUSES, forget)

    def peer(self, name: str) -> Job:
        script = preparing.apart(name) or self.bin / name
        if name == "torchfix":  # It skips files without PyTorch, and its status 1 is a failure.
            return Job("torchfix, PyTorch", [script, "."], self.torch, (0,))
        copy = self.scratch / "rewritten"

        def restore() -> None:
            shutil.rmtree(copy, ignore_errors=True)
            shutil.copytree(self.small, copy)

        arguments = {
            "tf_upgrade_v2": ["--intree", ".", "--inplace", "--reportfile", "../report.txt"],
            "fixit": ["--rules", "fixit.rules.no_redundant_fstring", "lint", "."],
            "django-upgrade": self.small_files(),
            "ruff": ["check", "--no-cache", "--isolated", "."],
        }[name]
        return Job(f"{name}, small", [script, *arguments], copy, before=restore)


def at_most(work: str, costs: Sequence[Cost], limit: float, of: str) -> Row:
    ours, base = costs
    ratio = ours.wall / base.wall
    return Row(work, f"{ratio:.2f} times {of}", f"at most {limit:g}", ratio <= limit)


def peers(bench: Bench) -> Iterator[Row]:
    for name in bench.options.peers:
        project, root = ("PyTorch", bench.torch) if name == "torchfix" else ("Small", bench.small)
        job = bench.ours(f"{root.name}, no cache", root, "--no-cache")
        has_target = name in ("tf_upgrade_v2", "fixit")
        ours, theirs = bench.in_turn(job, bench.peer(name), slow=has_target or name == "torchfix")
        ratio = theirs.wall / ours.wall
        row = Row(f"{project}, no cache", f"{ratio:.2f} times as fast as {name}")
        yield row._replace(target="at least 10", met=ratio >= 10) if has_target else row


def cold(bench: Bench) -> Iterator[Row]:
    ours = bench.ours("large, no cache, one core", bench.large, "--no-cache", "--jobs=1")
    jobs = ours, bench.mypy("large", bench.large), bench.parsing()
    own, theirs, parsing = bench.in_turn(*jobs, slow=True)
    yield at_most("Large, no cache, one core", [own, parsing], 15, PARSE)
    yield Row("Large, compiled mypy", f"{theirs.wall / parsing.wall:.2f} times {PARSE}")


def sizes(bench: Bench) -> Iterator[Row]:
    """PyTorch projects, since TorchFix skips any other file. Each tool gets one core."""
    seconds: dict[str, dict[int, float]] = {"precision-lint": {}, "mypy": {}, "TorchFix": {}}
    torchfix = preparing.apart("torchfix")
    assert torchfix is not None
    for requirement in preparing.BY_SIZE:
        root = bench.project(f"size of {requirement}", requirement)
        lines = sum(path.read_bytes().count(b"\n") for path in root.rglob("*.py"))
        flags = "--no-cache", "--jobs=1", "--assume-policy=mixed_float16"
        jobs = (
            bench.ours(requirement, root, *flags),
            bench.mypy(requirement, root),
            Job(f"torchfix, {requirement}", [torchfix, "--jobs=1", "."], root, (0,)),
        )
        for tool, cost in zip(seconds, bench.in_turn(*jobs, slow=True), strict=True):
            seconds[tool][lines] = cost.wall
        times = ", ".join(f"{tool} {each[lines]:.1f} s" for tool, each in seconds.items())
        yield Row(f"{requirement}, {lines:,} lines", times)
    charts.time_against_size(seconds, bench.options.chart)


def hook(bench: Bench) -> Iterator[Row]:
    path = str(bench.model_file(bench.large).relative_to(bench.large))
    job = bench.ours("large, one file, no cache", bench.large, "--no-cache", "--jobs=1", path)
    yield at_most("Large, one file, no cache", bench.in_turn(job, bench.parsing()), 4, PARSE)


def cores(bench: Bench) -> Iterator[Row]:
    jobs = (
        bench.ours(f"diffusers, no cache, --jobs {n}", bench.diffusers, "--no-cache", f"--jobs={n}")
        for n in (2, 1)
    )
    yield at_most("diffusers on two cores", bench.in_turn(*jobs, slow=True), 0.65, "one core")


def editing(bench: Bench) -> Iterator[Row]:
    root = bench.diffusers
    path = bench.model_file(root) if bench.options.corpus else root / DIFFUSERS_FILE
    edits = min(bench.options.edits, 100)
    session = serving.run(bench.bin / "precision-lint", root, path, edits, compare=False)
    bench.broken += session.errors
    wall = statistics.median(session.latencies)
    work = "Server on diffusers, from an edit to its diagnostics"
    yield Row(work, f"{wall * 1000:.0f} ms", "at most 150 ms", wall <= 0.15)


def warm(bench: Bench) -> Iterator[Row]:
    costs = bench.in_turn(bench.ours("large, nothing changed", bench.cached), bench.parsing())
    yield at_most("Large, nothing changed", costs, 0.2, PARSE)


def changed(bench: Bench) -> Iterator[Row]:
    path = bench.model_file(bench.large)
    costs = bench.in_turn(bench.edited("large, one changed model file", path), bench.parsing())
    yield at_most("Large, one changed model file", costs, 0.6, PARSE)


def server(bench: Bench) -> Iterator[Row]:
    root, edits = bench.project("served", preparing.LARGE), bench.options.edits
    [first] = bench.in_turn(bench.parsing())
    session = serving.run(bench.bin / "precision-lint", root, bench.model_file(root), edits)
    [second] = bench.in_turn(bench.parsing())
    bench.broken += session.errors
    wall = statistics.median(session.latencies)
    ratio = wall / statistics.mean([first.wall, second.wall])
    measured = f"{ratio:.3f} times {PARSE} ({wall * 1000:.0f} ms)"
    yield Row("Server, from an edit to its diagnostics", measured)
    before, after = session.memory
    growth, work = after / before - 1, f"Server, after {edits:,} edits"
    measured = f"{growth:+.0%} memory ({before / 1e6:.0f} MB to {after / 1e6:.0f} MB)"
    yield Row(work, measured, "under +20%", growth < 0.2)
    differing = set(session.served) ^ set(session.cold)
    print(*sorted(differing), sep="\n", file=sys.stderr)
    measured = f"{len(session.served)} findings, {len(differing)} unlike a cold run's"
    yield Row(work, measured, "all equal", session.served == session.cold != [])


def unrelated(bench: Bench) -> Iterator[Row]:
    path = bench.cached / "unrelated.py"
    base = Job("`import typer`", [bench.bin / "python", "-c", "import typer"], bench.scratch, (0,))
    costs = bench.in_turn(bench.edited("large, one file without Keras", path), base)
    path.unlink()
    yield at_most("Large, one file without Keras", costs, 2, "`import typer`")


def tenfold(bench: Bench) -> Iterator[Row]:
    root = bench.project("tenfold", preparing.LARGE, copies=10)
    job = bench.ours("tenfold, no cache", root, "--no-cache")
    costs = bench.in_turn(job, bench.uncached(), slow=True)
    yield at_most("Ten copies of large", costs, 12, "one copy")
    memory = costs[0].memory
    yield Row("Ten copies of large", f"{memory / 1e6:.0f} MB", "under 1 GB", memory < 1e9)


def plugin(bench: Bench) -> Iterator[Row]:
    ours = bench.pylint("pylint and plugin, small", "--load-plugins=precision_lint.pylint_plugin")
    costs = bench.in_turn(ours, bench.pylint("pylint, small"), slow=True)
    yield at_most("Small, the pylint plugin", costs, 1.1, "pylint alone")


ROWS = {
    row.__name__: row
    for row in (
        peers,
        cold,
        sizes,
        hook,
        cores,
        warm,
        changed,
        editing,
        server,
        unrelated,
        tenfold,
        plugin,
    )
}


def table(*lines: Sequence[object]) -> str:
    rows = [lines[0], ["---"] * len(lines[0]), *lines[1:]]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)


def report(bench: Bench, rows: Sequence[Row]) -> str:
    verdicts = {True: "yes", False: "**no**", None: ""}
    targets = [(*row[:3], verdicts[row.met]) for row in rows]
    costs = [
        (label, len(runs), f"{cost.wall:.2f}", f"{cost.cpu:.2f}", f"{cost.memory / 1e6:.0f}")
        for label, runs in bench.costs.items()
        for cost in [measuring.median(runs)]
    ]
    machine = (
        f"{len(os.sched_getaffinity(0))} cores, {platform.machine()}, "
        f"Python {platform.python_version()}"
    )
    return "\n".join(
        [
            table(("Work", "Measured", "Target", "Met"), *targets),
            table(("Median of", "Runs", "Wall (s)", "CPU (s)", "Peak memory (MB)"), *costs),
            *(f"- {line}" for line in (*bench.sizes, machine)),
            *(f"- **Failed, so its figures prove nothing:** {label}" for label in bench.failed()),
        ]
    )


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="default: all")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="of the row `peers`; default: all")
    add("--runs", type=count, default=5, help="runs of each command; default: 5")
    add("--slow-runs", type=count, help="runs of the commands that take half a minute or more")
    add("--edits", type=count, default=1000, help="of the row `server`; default: 1000")
    chart = preparing.REPOSITORY / "docs/time-against-size.svg"
    add("--chart", type=Path, default=chart, help="what the row `sizes` draws; default: the docs'")
    add("--corpus", type=Path, help="a folder to use in place of the releases")
    options = parser.parse_args()
    if sys.platform != "linux":
        parser.error("the benchmark reads /proc, so it needs Linux")
    if options.corpus and not any(options.corpus.rglob("*.py")):
        parser.error(f"{options.corpus} holds no Python file")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PRECISION_LINT_CACHE_DIR"] = os.path.join(scratch, "cache")
        bench, rows = Bench(options, Path(scratch)), []
        try:
            for name in options.rows:
                rows += ROWS[name](bench)
        finally:  # a failure or Ctrl-C keeps what was measured
            print(report(bench, rows))
    sys.exit(1 if bench.failed() else 0)


if __name__ == "__main__":
    main()
