"""Splits a project into independent tasks, and runs those that the cache cannot answer."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from precision_lint.analysis.project import Footprint, Project
from precision_lint.analysis.summary import Summary, summarize
from precision_lint.engine import files, interpreter
from precision_lint.engine.cache import Cache, digest
from precision_lint.engine.outcome import Outcome
from precision_lint.selection import Selection
from precision_lint.settings import Settings
from precision_lint.source.discovery import project_files

LARGE_GROUP = 100
FILES_FOR_A_POOL = 120
"""With fewer files than this to parse, starting processes costs more than it saves."""


class Task(NamedTuple):
    """Analyse `group` for the sake of `selected`. Without a group, only check that they parse."""

    key: str
    selected: list[Path]
    group: list[Path] | None = None
    footprints: dict[Path, Footprint] | None = None


class _Inputs(NamedTuple):
    settings: Settings
    files: list[Path]
    contents: dict[Path, bytes]
    summaries: dict[Path, Summary]


Result = tuple[Outcome, dict[Path, Footprint]]


def lint(
    paths: Sequence[Path],
    settings: Settings,
    contents: Mapping[Path, bytes],
    fix: bool,
    progress: Callable[[int, int], None],
    outcome: Outcome,
) -> None:
    cache = Cache(settings)
    inputs = _Inputs(settings, [], dict(contents), {})
    digests = _read(inputs, paths, cache, outcome.errors)
    project = Project(*inputs)
    selected = {path for path in paths if path in digests}
    context = digest(
        [settings._replace(cache=True, jobs=None), project.targets.choose(Path(), b"")]
    )
    whole = digest([context, *(f"{p}{d}{p in selected}" for p, d in digests.items())])
    known = cache.result(whole)
    if known is not None and not (fix and any(found.fix for found in known)):
        outcome.diagnostics.extend(known)
        cache.save()
        return
    start = len(outcome.diagnostics)
    tasks = []
    footprints = cache.footprints(context, digests)
    for task in _tasks(project, selected, digests, context):
        known = cache.result(task.key)
        if known is None or (fix and any(found.fix for found in known)):
            tasks.append(task._replace(footprints=footprints if task.group else None))
        else:
            outcome.diagnostics.extend(known)
    done, total = 0, sum(len(task.selected) for task in tasks)
    for task, (result, ran) in zip(tasks, _results(project, inputs, tasks, fix), strict=True):
        outcome.diagnostics.extend(result.diagnostics)
        outcome.batches.extend(result.batches)
        outcome.errors.extend(result.errors)
        if not result.errors and not result.batches:
            cache.keep_result(task.key, result.diagnostics)
            cache.keep_footprints(context, digests, ran)
        done += len(task.selected)
        progress(done, total)
    if not outcome.errors and not outcome.batches:
        cache.keep_result(whole, outcome.diagnostics[start:])
    cache.save()


def _read(
    inputs: _Inputs, paths: Sequence[Path], cache: Cache, errors: list[str]
) -> dict[Path, str]:
    """Fill in the project's files and summaries, and return each file's digest."""
    named = set(paths)
    digests = {}
    for path in sorted({*project_files(inputs.settings), *paths}, key=str):
        data = inputs.contents.get(path)
        try:
            content, data = (digest(data), data) if data is not None else cache.content(path)
            summary = cache.summary(content)
            if summary is None and path.suffix != ".ipynb":
                data = path.read_bytes() if data is None else data
                summary = summarize(data)
                cache.keep_summary(content, summary)
        except OSError as error:
            if path in named:
                errors.append(files.cannot_read(path, error))
            continue
        digests[path] = content
        inputs.files.append(path)
        if summary is not None:
            inputs.summaries[path] = summary
    return digests


def _tasks(
    project: Project, selected: set[Path], digests: Mapping[Path, str], context: str
) -> list[Task]:
    """The largest groups come first, so that the small tasks fill in around them."""
    analysed, parsed = [], []
    for group in project.groups():
        wanted = [path for path in group if path in selected]
        if wanted and any(project.is_worth_running(path) for path in group):
            key = digest([context, *(f"{p}{digests[p]}{p in selected}" for p in group)])
            analysed.append(Task(key, wanted, group))
            wanted = [path for path in wanted if not files.checked_with_group(project, path)]
        parsed += [Task(digest([context, path, digests[path]]), [path]) for path in wanted]
    return [*sorted(analysed, key=lambda task: -len(task.group or ())), *parsed]


def _perform(project: Project, task: Task, fix: bool) -> Result:
    if task.group is None:
        path = task.selected[0]
        found = files.alone(path, project.data(path), Selection(project.settings))
        return Outcome(found, [], [], {}), {}
    from precision_lint.engine import group

    if len(task.group) > LARGE_GROUP and project.released:
        gc.collect()  # The last group's trees and facts form cycles, which are seldom collected.
    try:
        known = task.footprints or {}
        project.footprints = {path: known[path] for path in task.group if path in known}
        work = partial(group.lint, project, task.group, frozenset(task.selected), fix=fix)
        return interpreter.with_a_deep_stack(work), project.footprints
    finally:
        project.release()


_worker_project: list[Project] = []


def _start_worker(inputs: _Inputs) -> None:
    import multiprocessing
    import signal
    import threading

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not _worker_project:
        _worker_project.append(Project(*inputs))


def _work(tasks: Sequence[Task], fix: bool) -> list[Result]:
    return [_perform(_worker_project[0], task, fix) for task in tasks]


def _results(project: Project, inputs: _Inputs, tasks: list[Task], fix: bool) -> Iterator[Result]:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    asked = inputs.settings.jobs
    jobs = min(asked or cores, len(tasks))
    if jobs < 2 or (asked is None and len(tasks) < FILES_FOR_A_POOL):
        yield from (_perform(project, task, fix) for task in tasks)
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    light = [task for task in tasks if task.group is None]
    chunks = [[task] for task in tasks if task.group is not None]
    chunks += [light[start : start + 32] for start in range(0, len(light), 32)]
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    _worker_project[:] = [project]
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (inputs,))
    try:
        for results in pool.map(_work, chunks, [fix] * len(chunks)):
            yield from results
    finally:
        _worker_project.clear()
        pool.shutdown(cancel_futures=True)
