"""Asks the codemods for fixes, and picks those that can be applied together."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from pathlib import Path

from precision_lint import frameworks
from precision_lint.editing import safety
from precision_lint.editing.draft import Draft, Homes
from precision_lint.editing.steps import Step
from precision_lint.engine import registry
from precision_lint.engine.checker import Item
from precision_lint.findings import NoFix
from precision_lint.interpreter.facts import Facts
from precision_lint.workspace.modules import Module, Site

Answer = Draft | NoFix | None


MIGRATION = "PRC1"


class Postponed(NoFix):
    """The fix is possible, but not in this run."""

    needs_file = False
    risky = False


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
        self._facts, self._framework = facts, frameworks.of(facts)
        self._items = items
        self._editable = editable
        self.crashed = crashed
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
        return (unsafe or not answer.risks) and (item.shown or not answer.steps)

    def _drafts(self, kept: frozenset[Site]) -> list[Answer]:
        if kept not in self._solved:
            answers = self._solved[kept] = [self._draft(item, kept, {}) for item in self._items]
            helped = {i: a for i, a in enumerate(answers) if isinstance(a, Draft) and a.helpers}
            uses = [use for draft in helped.values() for use in draft.helpers]
            shared = self._framework.helper_homes(self._facts, uses, self._editable)
            for index in helped if shared else ():
                answers[index] = self._draft(self._items[index], kept, shared)
        return self._solved[kept]

    def _draft(self, item: Item, kept: frozenset[Site], shared: Homes) -> Answer:
        codemod = registry.codemod_for(item.rule.code, self._facts.framework)
        finding = item.finding
        if codemod is None or not item.wanted or not (item.shown or finding.holders):
            return None
        draft = Draft(self._facts, self._framework.syntax, kept, shared)
        try:
            codemod(finding, draft)
            safety.prove(draft, finding)
            if item.is_assumed:
                draft.unsafe("no caller was found that runs this in half precision")
            if item.rule.code.startswith(MIGRATION):
                safety.prove_not_patched(draft, finding.site)
            for module in draft.steps:
                draft.syntax.check_written(module, item.rule.targets)
        except NoFix as refusal:
            return refusal
        except Exception:
            self.crashed(f"the fix for {item.rule.code}", finding.site.module.path)
            return None
        for module in draft.steps:
            if module.path not in self._editable:
                return self._outside(module, risky=bool(draft.risks))
        if user := safety.unseen_user(draft):
            waiting = Postponed(f"{self._named(user.path)} may need this scale; {user.advice}")
            waiting.needs_file = True
            return waiting
        draft.ties.update(
            site for site in (finding.site, *finding.holders) if site in self._holders
        )
        draft.ties -= kept
        return draft

    def _named(self, path: Path) -> Path:
        root = self._facts.workspace.settings.root
        return path.relative_to(root) if path.is_relative_to(root) else path

    def _outside(self, module: Module, *, risky: bool = False) -> Postponed:
        name = self._named(module.path)
        refusal = Postponed(f"the fix must also edit {name}, which is not among the paths given")
        refusal.needs_file, refusal.risky = True, risky
        return refusal


def choose(drafts: Sequence[Draft], frozen: Collection[Path]) -> list[list[Draft]]:
    """Group tied fixes, and leave for the next round a group that clashes with an earlier one."""
    claimed: dict[object, Step] = {}
    chosen = []
    for members in _tied(drafts):
        steps = [step for draft in members for each in draft.steps.values() for step in each]
        claims: dict[object, Step] = {}
        if all(
            step.site.module.path not in frozen
            and (
                step.claim is None
                or claims.setdefault(step.claim, claimed.get(step.claim, step)) == step
            )
            for step in steps
        ):
            claimed |= claims
            chosen.append(members)
    return chosen


def _tied(drafts: Sequence[Draft]) -> Iterator[list[Draft]]:
    sharing: dict[Hashable, list[Draft]] = {}
    for draft in drafts:
        for tie in draft.ties:
            sharing.setdefault(tie, []).append(draft)
    waiting = {draft: index for index, draft in enumerate(drafts)}
    for first in drafts:
        members = [(waiting.pop(first), first)] if first in waiting else []
        for _, member in members:
            others = [other for tie in member.ties for other in sharing.pop(tie, ())]
            members += [(waiting.pop(other), other) for other in others if other in waiting]
        if members:
            yield [member for _, member in sorted(members, key=lambda each: each[0])]
