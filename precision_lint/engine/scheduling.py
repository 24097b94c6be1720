"""Splits a project into independent tasks, and runs those that the cache cannot answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from precision_lint.analysis.project import Footprint, Project
from precision_lint.analysis.summary import Summary, summarize
from precision_lint.config.discovery import project_files
from precision_lint.config.selection import Selection
from precision_lint.config.settings import Settings
from precision_lint.engine import files, interpreter
from precision_lint.engine.cache import Cache, digest
from precision_lint.engine.outcome import Outcome
from precision_lint.engine.pool import Pool, cores, shared
from precision_lint.engine.registry import CATALOGUE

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


Results = list[tuple[str, Outcome, dict[Path, Footprint]]]
"""For each task, its key, its outcome and what its roots loaded."""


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
            own = {path: footprints[path] for path in task.group or () if path in footprints}
            tasks.append(task._replace(footprints=own))
        else:
            outcome.diagnostics.extend(known)
    sizes = {task.key: len(task.selected) for task in tasks}
    finished, done, total = {}, 0, sum(sizes.values())
    for key, result, ran in chain.from_iterable(_results(project, inputs, tasks, fix)):
        finished[key] = result, ran
        done += sizes[key]
        progress(done, total)
    for task in tasks:
        result, ran = finished[task.key]
        outcome.diagnostics.extend(result.diagnostics)
        outcome.batches.extend(result.batches)
        outcome.errors.extend(result.errors)
        if not result.errors and not result.batches:
            cache.keep_result(task.key, result.diagnostics)
            cache.keep_footprints(context, digests, ran)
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


def _perform(tasks: Sequence[Task], fix: bool, pool: Pool | None, project: Project) -> Results:
    return [(task.key, *_result(project, task, fix, pool)) for task in tasks]


def _result(
    project: Project, task: Task, fix: bool, pool: Pool | None
) -> tuple[Outcome, dict[Path, Footprint]]:
    if task.group is None:
        path = task.selected[0]
        found = files.alone(path, project.data(path), Selection(project.settings, CATALOGUE))
        return Outcome(found, [], [], {}), {}
    from precision_lint.engine import group

    project.release()
    interpreter.collect_if_due()
    project.footprints = task.footprints or {}
    outcome = group.lint(project, task.group, frozenset(task.selected), pool, fix)
    return outcome, project.footprints


def _results(project: Project, inputs: _Inputs, tasks: list[Task], fix: bool) -> Iterator[Results]:
    """Groups run side by side. If one outweighs the rest, this process shares out its roots."""
    jobs = inputs.settings.jobs or cores()
    heavy = [[task] for task in tasks if task.group is not None]
    light = [task for task in tasks if task.group is None]
    chunks = heavy + [light[start : start + 32] for start in range(0, len(light), 32)]
    sizes = [len(task.group or ()) for (task,) in heavy]
    leads = jobs > 1 and bool(sizes) and 2 * sizes[0] > sum(sizes)
    many = jobs > 1 and len(tasks) >= (2 if inputs.settings.jobs else FILES_FOR_A_POOL)
    pool = Pool(jobs - 1 if leads else min(jobs, len(chunks)), project, partial(Project, *inputs))
    with closing(pool):
        rest = chunks[leads:]
        futures = [pool.submit(partial(_perform, c, fix, None)) for c in rest] if many else []
        if leads:
            yield _perform(chunks[0], fix, pool, project)
        if not many:
            yield from (_perform(chunk, fix, None, project) for chunk in rest)
        elif leads:
            for index, results in shared(futures):
                yield results or _perform(rest[index], fix, None, project)
        else:
            yield from (future.result() for future in futures)
