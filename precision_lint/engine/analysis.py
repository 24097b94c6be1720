"""Keeps what every entry point saw up to date, running only those that the named files need."""

import pickle
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, NamedTuple

from precision_lint import frameworks
from precision_lint.config.selection import Selection
from precision_lint.config.settings import Settings
from precision_lint.engine import entry_points, registry
from precision_lint.engine.entry_points import Explorers, Job
from precision_lint.engine.modes import ProjectModes
from precision_lint.engine.pool import Pool
from precision_lint.interpreter.facts import EntryFacts, Facts
from precision_lint.interpreter.store import Store
from precision_lint.interpreter.survey import Entry, Group, outline_hash, survey
from precision_lint.workspace.cache import digest
from precision_lint.workspace.outline import Outline
from precision_lint.workspace.workspace import Workspace

FILES_AT_A_TIME = 16
ENTRIES_FOR_A_POOL = 12
MIGRATION = ("PRC0", "PRC1")
"""These rules need no dtype pass."""

Progress = Callable[[int, int], None]


class View(NamedTuple):
    """Some files, and the entry points on which their findings rest."""

    group: Group
    files: frozenset[Path]
    jobs: Sequence[Job]
    is_complete: bool = True
    """Whether those include every entry point that imports one of the files."""
    judged_apart: frozenset[Path] = frozenset()
    """Those of the files whose dtype findings come from a view of their own."""
    rules: Literal["all", "dtypes"] = "all"


class Analysis:
    """One project. It can be kept while the files change, as an editor would keep it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._vocabularies = [each.vocabulary for each in frameworks.REGISTERED.values()]
        hooks = [each.hooks[0] for each in self._vocabularies]
        self.workspace = Workspace(settings, frameworks.packages(), hooks)
        self.explorers = Explorers(self.workspace)
        self.progress: Progress = lambda done, total: None
        self.evaluations = 0
        """How many expressions have been evaluated, and not spared by the cache."""
        self._accounts: tuple[Store | None, dict[str, EntryFacts]] = None, {}
        self._surveyed = b""
        self._modes: dict[str, ProjectModes] = {}
        self._grouped: dict[Path, str] | None = None

    def _needs_dtypes(self) -> bool:
        if self.explorers.watched or self.settings.select is None:
            return True
        selection = Selection(self.settings, registry.CATALOGUE)
        rules = (code for code in registry.rules() if not code.startswith(MIGRATION))
        return any(selection.enabled(code, self.settings.root) for code in rules)

    def outline(self, paths: Iterable[Path]) -> None:
        """Make sure of these files' outlines."""
        missing = [path for path in paths if not self.workspace.has_outline(path)]
        chunks = [missing[i : i + FILES_AT_A_TIME] for i in range(0, len(missing), FILES_AT_A_TIME)]
        with closing(Pool(self.settings.jobs, self.workspace)) as pool:
            for done, (chunk, outlines) in enumerate(pool.map(_outlines, chunks, 8), 1):
                for path, found in zip(chunk, outlines, strict=True):
                    self.workspace.keep_outline(path, found)
                self.progress(done, len(chunks))

    def groups(self) -> list[Group]:
        workspace = self.workspace
        if workspace.digests == self._grouped:
            return self.explorers.groups
        self.outline(workspace.digests)
        outlines = {str(path): workspace.outline_digest(path) for path in workspace.digests}
        key = digest(["survey", self.settings.assume_policy, *outlines])
        # Each file's outline and gist at the time, what was asked of them, and the groups.
        stored: Any = workspace.cache.get(key) or ({}, set(), b"")
        files, asked, groups = stored
        changed = [name for name, found in outlines.items() if files and files[name][0] != found]
        if not files or any(
            outline_hash(Path(n), workspace.outline(Path(n)), asked) != files[n][1] for n in changed
        ):
            found, asked = survey(workspace, self._vocabularies, frameworks.UNREAD)
            hashes = [outline_hash(p, workspace.outline(p), asked) for p in workspace.digests]
            files = dict(zip(outlines, zip(outlines.values(), hashes, strict=True), strict=True))
            workspace.cache.put(key, (files, asked, groups := pickle.dumps(found)))
        if groups is not self._surveyed:
            self.explorers.groups, self._surveyed = workspace.loads(groups), groups
        self._grouped = dict(workspace.digests)
        return self.explorers.groups

    def modes(self, framework: str) -> ProjectModes:
        if framework not in self._modes:
            groups = [group for group in self.groups() if group.framework == framework]
            self._modes[framework] = ProjectModes(
                self.workspace, frameworks.REGISTERED[framework], groups
            )
        return self._modes[framework]

    def explore(self, wanted: Collection[Path]) -> Iterator[list[View]]:
        """For each set of linked files that holds a wanted one, its views, ready to be judged."""
        self.explorers.checks_dtypes = self._needs_dtypes()
        self._accounts, self._modes = (None, {}), {}
        linked: dict[Path, list[View]] = {}
        for number, group in enumerate(self.groups()):
            if ours := [path for path in wanted if path in group.roles]:
                views = self._views(number, group, ours)
                linked.setdefault(group.graph.files[0], []).extend(views)
        self._run({job.name: job for views in linked.values() for v in views for job in v.jobs})
        yield from linked.values()

    def _views(self, number: int, group: Group, wanted: Sequence[Path]) -> list[View]:
        graph, context = group.graph, self.explorers.context(group)
        numbers = {path: place for place, path in enumerate(graph.files)}
        made: dict[Path, Job | None] = {}

        def jobs(paths: Iterable[Path]) -> list[Job]:
            for path in (paths := list(dict.fromkeys(paths))):
                if path not in made:
                    entry = self._entry(group, path)
                    made[path] = entry and Job(number, entry, digest([context, entry]))
            return sorted(
                filter(None, map(made.get, paths)), key=lambda j: group.order[j.entry.path]
            )

        needed: list[Path] = []
        views, partly = [], set()
        for path in sorted(wanted):
            callers = graph.callers(numbers[path])
            paths = [graph.files[each] for each in callers.files]
            if path == self.explorers.watched:  # A script shows what its tensors really are.
                paths += graph.nearest(numbers[path], group.scripts)
            sets_up = group.roles[path].sets_up
            if callers.is_complete:
                needed += paths
            else:
                partly.add(path)
                rules: Literal["all", "dtypes"] = "dtypes" if sets_up else "all"
                views.append(View(group, frozenset([path]), jobs(paths), False, rules=rules))
        if any(group.roles[path].sets_up for path in wanted):
            needed += group.scripts
        files = frozenset(p for p in wanted if p not in partly or group.roles[p].sets_up)
        return [View(group, files, jobs(needed), True, frozenset(partly)), *views]

    def _entry(self, group: Group, path: Path) -> Entry | None:
        is_checked = self.explorers.checks_dtypes and path in group.layers
        modes = self.modes(group.framework).of(path) if is_checked else []
        assumed = (self.settings.assume_policy,) if self.settings.assume_policy else ()
        functions = group.scripts.get(path, () if path == self.explorers.watched else None)
        layers = tuple(
            (owner, name)
            for owner, name in (group.layers.get(path, ()) if modes else ())
            if assumed or (path, owner or name) not in group.float32_only
        )
        checked = {owner or name for owner, name in layers}
        casting = group.casting.get(path, ()) if self.explorers.checks_dtypes else ()
        if casting := tuple(key for key in casting if (key[0] or key[1]) not in checked):
            functions = (*(functions or ()), *casting)
        if functions is None and not layers:
            return None
        unplaced = tuple(mode._replace(site=None) for mode in modes) if layers else ()
        is_test = path in group.tests
        allowance = group.allowance // (4 if is_test else 1)
        return Entry(path, functions, layers, assumed or unplaced, assumed, is_test, allowance)

    def _run(self, jobs: dict[str, Job]) -> None:
        explorers = self.explorers
        stale = [
            job
            for name, job in jobs.items()
            if explorers.store(explorers.groups[job.group]).current(name) is None
        ]
        stale.sort(key=lambda job: (job.group, job.entry.path))
        with closing(Pool(self.settings.jobs, explorers)) as pool:
            results = pool.map(Explorers.explore, stale, ENTRIES_FOR_A_POOL)
            for count, (job, done) in enumerate(results, 1):
                explorers.store(explorers.groups[job.group]).adopt(done.records)
                self.evaluations += done.evaluations
                self.workspace.cache.checkpoint()
                self.progress(count, len(stale))

    def errors(self, view: View) -> list[str]:
        """Why some entry points could not be run to their end."""
        records = map(self.explorers.store(view.group).current, (job.name for job in view.jobs))
        return [record.result for record in records if record and record.result]

    def watch(self, path: Path) -> View:
        """Run a file on its own account, as the framework that it is written for sees it."""
        self.explorers.watched, workspace = path, self.workspace
        views = [view for views in self.explore([path]) for view in views]
        ours = frameworks.detect(workspace, [path], workspace.imported_from([path])).name

        def fit(view: View) -> tuple[bool, bool]:
            has_it = path in view.files and path not in view.judged_apart
            return has_it, view.group.framework == ours

        return max(views, key=fit)

    def facts(self, view: View) -> Facts:
        store, framework = self.explorers.store(view.group), view.group.framework
        if self._accounts[0] is not store:  # The trees have been released.
            self._accounts = store, {}
        known = self._accounts[1]
        for job in (job for job in view.jobs if job.name not in known):
            modes = self.modes(framework).of(job.entry.path) if job.entry.layers else []
            known[job.name] = entry_points.entry_facts(store, job.name, modes)
        accounts = [known[job.name] for job in view.jobs]
        vocabulary = frameworks.REGISTERED[framework].vocabulary
        return Facts(self.workspace, vocabulary, accounts, view.is_complete)


def _outlines(workspace: Workspace, paths: Sequence[Path]) -> list[Outline]:
    return [workspace.read_outline(path) for path in paths]
