"""Asks the codemods for fixes, and picks those that can be applied together."""

from collections.abc import Callable, Collection, Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

from precision_lint.editing.draft import Draft
from precision_lint.editing.rewrites import Rewrite, conflict
from precision_lint.engine import registry
from precision_lint.frameworks.findings import Finding, NoFix
from precision_lint.frameworks.keras.vocabulary import KERAS3_ONLY
from precision_lint.interpreter.facts import Facts
from precision_lint.workspace.modules import Module, Site

Answer = Draft | NoFix | None


MIGRATION = "PRC1"


class Postponed(NoFix):
    """The fix is possible, but not in this run."""

    needs_file = False
    risky = False


class Item(NamedTuple):
    """A finding. It is `wanted` unless it is switched off, and `shown` if its file is linted."""

    rule: registry.Rule
    finding: Finding[object]
    wanted: bool
    shown: bool


class Planner:
    """A legacy import changes only together with all its uses. Otherwise it is kept, and those
    uses that can be fixed are spelt without it.
    """

    def __init__(
        self,
        facts: Facts,
        items: Sequence[Item],
        editable: Collection[Path],
        crashed: Callable[[str, Path], None],
    ) -> None:
        self._facts = facts
        self._items = items
        self._editable = editable
        self._crashed = crashed
        self._holders = {
            item.finding.site: index for index, item in enumerate(items) if item.finding.is_holder
        }
        self._solved: dict[frozenset[Site], list[Answer]] = {}

    def answers(self, *, unsafe: bool) -> list[Answer]:
        kept: dict[Site, int] = {}
        while True:
            answers = list(self._drafts(frozenset(kept)))
            more: dict[Site, int] = {}
            for index, (item, answer) in enumerate(zip(self._items, answers, strict=True)):
                if not self._goes_ahead(item, answer, unsafe):
                    for site in (item.finding.site, *item.finding.holders):
                        if site in self._holders and site not in kept:
                            more.setdefault(site, index)
            for site, blocker in list(kept.items()):
                for outer in self._items[self._holders[site]].finding.holders:
                    if outer in self._holders and outer not in kept:
                        more.setdefault(outer, blocker)
            if not more:
                break
            kept |= more
        for site, blocker in kept.items():
            index = self._holders[site]
            if blocker != index:
                answers[index] = self._blocked(self._items[blocker])
            elif isinstance(answers[index], Draft):
                answers[index] = self._drafts(frozenset())[index]
        return self._holding_back(answers, unsafe)

    def _holding_back(self, answers: list[Answer], unsafe: bool) -> list[Answer]:
        """A file is not half migrated when naming one more file would let it be done whole."""
        waiting = {
            item.finding.site.module: answer
            for item, answer in zip(self._items, answers, strict=True)
            if isinstance(answer, Postponed) and answer.needs_file and item.shown
            if unsafe or not answer.risky
        }
        return [
            waiting.get(item.finding.site.module, answer)
            if isinstance(answer, Draft) and item.rule.code.startswith(MIGRATION)
            else answer
            for item, answer in zip(self._items, answers, strict=True)
        ]

    def _blocked(self, blocker: Item) -> NoFix:
        site = blocker.finding.site
        if site.module.path not in self._editable:
            return self._outside(site.module)
        reason = f"it stays until its use at {site} is migrated"
        return Postponed(reason, (site, blocker.finding.message))

    def _goes_ahead(self, item: Item, answer: Answer, unsafe: bool) -> bool:
        if not item.wanted or not isinstance(answer, Draft):
            return False
        return (unsafe or not answer.risks) and (item.shown or not answer.rewrites)

    def _drafts(self, kept: frozenset[Site]) -> list[Answer]:
        if kept not in self._solved:
            self._solved[kept] = [self._draft(item, kept) for item in self._items]
        return self._solved[kept]

    def _draft(self, item: Item, kept: frozenset[Site]) -> Answer:
        codemod = registry.codemods().get(item.rule.code)
        finding = item.finding
        if codemod is None or not item.wanted or not (item.shown or finding.holders):
            return None
        draft = Draft(self._facts, kept)
        try:
            codemod(finding, draft)
        except NoFix as refusal:
            return refusal
        except Exception:
            self._crashed(f"the fix for {item.rule.code}", finding.site.module.path)
            return None
        for module in draft.rewrites:
            if module.path not in self._editable:
                return self._outside(module, risky=bool(draft.risks))
            if _needs_keras3(item.rule, draft, module) and _imports_tf_keras(self._facts, module):
                return NoFix(f"{module.path.name} imports `tf_keras`; import `keras` there first")
        draft.ties.update(
            site for site in (finding.site, *finding.holders) if site in self._holders
        )
        draft.ties -= kept
        return draft

    def _outside(self, module: Module, *, risky: bool = False) -> Postponed:
        root = self._facts.workspace.settings.root
        name = module.path.relative_to(root) if module.path.is_relative_to(root) else module.path
        refusal = Postponed(f"the fix must also edit {name}, which is not among the paths given")
        refusal.needs_file, refusal.risky = True, risky
        return refusal


def _needs_keras3(rule: registry.Rule, draft: Draft, module: Module) -> bool:
    """This reads what was written, so that no codemod can forget to say so."""
    pieces = [piece for rewrite in draft.rewrites[module] for piece in rewrite.pieces]
    written = any(isinstance(piece, str) and KERAS3_ONLY.search(piece) for piece in pieces)
    return module.target == "keras3" and (written or rule.targets == ("keras3",))


def _imports_tf_keras(facts: Facts, module: Module) -> bool:
    return any(found.api.path.startswith("tf_keras") for found in facts.imports(module).values())


def choose(drafts: Sequence[Draft], frozen: Collection[Path]) -> list[list[Draft]]:
    """Group tied fixes, and leave for the next round a group that overlaps an earlier one."""
    groups: list[tuple[set[Hashable], list[Draft]]] = []
    for draft in drafts:
        tied = [group for group in groups if group[0] & draft.ties]
        groups = [group for group in groups if not group[0] & draft.ties]
        members = [other for _, others in tied for other in others]
        groups.append((draft.ties.union(*(ties for ties, _ in tied)), [*members, draft]))
    taken: dict[Module, list[Rewrite]] = {}
    chosen = []
    for _, members in groups:
        trial = {module: list(rewrites) for module, rewrites in taken.items()}
        edits = [(m, r) for draft in members for m, rs in draft.rewrites.items() for r in rs]
        for module, rewrite in edits:
            others = trial.setdefault(module, [])
            if module.path in frozen or any(conflict(rewrite, other) for other in others):
                break
            others.append(rewrite)
        else:
            taken = trial
            chosen.append(members)
    return chosen
