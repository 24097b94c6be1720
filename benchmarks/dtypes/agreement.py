"""Compares the dtypes that the tool infers with those that TensorFlow or PyTorch gives."""

from __future__ import annotations

import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import drivers
import libraries
import reporting
import runs
from libraries import Library
from reporting import Options, percent

from precision_lint.config.settings import Settings
from precision_lint.engine.analysis import Analysis
from precision_lint.engine.inferred_dtypes import inspect

Key = tuple[int, str]  # a line, and the name assigned there or `return`
Answer = list[tuple[str | None, str]]  # each possible dtype, with its reason


class Subject(NamedTuple):
    """A library file, in a project with every driver that makes it assign a tensor."""

    library: Library
    file: str
    files: dict[str, str]
    real: dict[Key, set[str]]


def subjects(library: Library, recorded: list[tuple[drivers.Case, dict]]) -> list[Subject]:
    found: dict[str, Subject] = {}
    for number, (case, recording) in enumerate(recorded, 1):
        files = runs.project(case)
        files[f"driver_{number}.py"] = files.pop(runs.DRIVER)
        for file, line, name, dtypes in recording["assigned"]:
            subject = found.setdefault(file, Subject(library, file, {}, defaultdict(set)))
            subject.files.update(files)
            subject.real[line, name].update(dtypes)
    return [found[file] for file in sorted(found)]


def inferred(subject: Subject) -> tuple[dict[Key, Answer], list[str]]:
    """The tool's answers, and its crashes."""
    with tempfile.TemporaryDirectory() as scratch:
        root = libraries.write(Path(scratch).resolve(), subject.files)
        settings = Settings(root, target=subject.library.keras, cache=False, jobs=1)
        try:
            inspection = inspect(Analysis(settings), root / subject.file)
        except Exception:
            return {}, [reporting.crash()]
    answers: dict[Key, Answer] = defaultdict(list)
    for tensor in inspection.tensors:
        for each in tensor.possibilities:
            reason = each.origin.replace(f"{root}/", "")
            answers[tensor.start.row, tensor.name].append((each.dtype, reason))
    return answers, inspection.errors


def verdict(real: set[str], answer: Answer) -> str:
    given = {dtype for dtype, _ in answer}
    if not given or None in given:
        return "unknown"
    return "right" if real <= given else "wrong"


def measure(options: Options) -> None:
    everything: dict[Library, Counter[str]] = {}
    floats: dict[Library, Counter[str]] = {}
    work = []
    for library in options.libraries:
        recorded = runs.recorded(library)
        everything[library] = Counter(cases=len(recorded))
        floats[library] = Counter(cases=len(recorded))
        work += subjects(library, recorded)
    results = reporting.mapped(inferred, work, options.jobs)
    for subject, (answers, crashes) in zip(work, results, strict=True):
        library, details = subject.library, []
        for error in crashes:
            reporting.print_crash(options, library, subject.file, error)
        for counts in (everything, floats):
            counts[library]["crashes"] += bool(crashes)
        for key, real in sorted(subject.real.items()):
            answer = answers.get(key, [])
            judged = verdict(real, answer)
            everything[library][judged] += 1
            floats[library][judged] += all("float" in dtype for dtype in real)
            if judged != "right":
                details.append(_detail(subject, key, judged, answer))
        if options.shows(library) and options.verbose and details:
            print(*details, sep="\n")
        if options.shows(library) and options.keep and (details or crashes):
            name = subject.file.removesuffix(".py").replace("/", ".")
            libraries.write(options.keep / name, subject.files)
    columns = {
        "cases": lambda count: count["cases"],
        "tensors": _total,
        "known": lambda count: percent(count["right"] + count["wrong"], _total(count)),
        "wrong": lambda count: percent(count["wrong"], _total(count)),
        "crashes": lambda count: count["crashes"],
    }
    reporting.print_table("All tensors", everything, columns)
    reporting.print_table("Float tensors", floats, columns)


def _total(count: Counter[str]) -> int:
    return count["right"] + count["wrong"] + count["unknown"]


def _detail(subject: Subject, key: Key, judged: str, answer: Answer) -> str:
    line, name = key
    real = ", ".join(sorted(subject.real[key]))
    given = [f"    tool: {dtype or '?'}: {reason}" for dtype, reason in answer]
    return "\n".join(
        [
            f"{judged.upper()} {subject.file}:{line}: {name} is {real}",
            f"    code: {subject.files[subject.file].splitlines()[line - 1].strip()}",
            *(given or ["    tool: no entry"]),
        ]
    )
