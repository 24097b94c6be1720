"""Spreads the roots of one group over the pool. Their runs share nothing, so any split is exact."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

from precision_lint.analysis.episodes import explore
from precision_lint.analysis.facts import Facts
from precision_lint.analysis.project import Project
from precision_lint.engine import interpreter, registry
from precision_lint.engine.pool import Pool, shared
from precision_lint.source.document import load

ROOTS_FOR_A_POOL = 12
"""With fewer roots than this, starting processes costs more than it saves."""


def runs(
    project: Project, roots: Sequence[Path], pool: Pool | None
) -> Iterator[tuple[Path, Facts | None]]:
    """Each root, in any order, with what a worker found, or None if the caller must run it."""
    least = 2 if project.settings.jobs or (pool and pool.started) else ROOTS_FOR_A_POOL
    if pool is None or len(roots) < least:
        yield from ((root, None) for root in roots)
        return
    from precision_lint.analysis.transfer import unpack

    # The two ends are taken first. Scripts that import much run longest, so they go there.
    ranked = sorted(roots, key=lambda root: -len(project.imports[root]))
    roots = [*ranked[::2], *reversed(ranked[1::2])]
    work = partial(_run, dict(project.edited), project.warmth.packed())
    futures = [pool.submit(partial(work, root)) for root in roots]
    _load_what_follows(project, roots)
    for index, packed in shared(futures):
        yield roots[index], None if packed is None else unpack(project, packed)


def _load_what_follows(project: Project, roots: Sequence[Path]) -> None:
    """These imports would otherwise come after the runs, when the workers have nothing to do."""
    registry.rules()
    if any(map(project.is_legacy, roots)):
        registry.codemods()
        import_module("libcst")


def _run(edited: Mapping[Path, bytes], warmth: bytes, root: Path, project: Project) -> bytes | None:
    """A root that fails here is left to the parent, which reports why."""
    from precision_lint.analysis.transfer import pack

    for path, data in edited.items():
        if project.edited.get(path) != data:
            project.replace(load(path, data))
    project.warmth.adopt(warmth)
    facts, module = Facts(project), project.module(root)
    if module is None:
        return None
    interpreter.collect_if_due()
    try:
        explore(facts, module)
        return pack(facts)
    except Exception:
        return None
