"""Finds definitions by their words, and by the words that they lead to, from outlines alone.

A definition *leads to* a word if it has that word, or names a definition that leads to it in a
module that its own can import. Names are matched loosely, which only ever adds work.

    def configure(): set_global_policy(name)      has `set_global_policy`
    def main(): configure()                       leads to it, at a depth of one
"""

from collections import defaultdict
from collections.abc import Set
from pathlib import Path

from precision_lint.workspace.outline import Key, Outline
from precision_lint.workspace.workspace import Workspace

CALLED_BY_CLASS = frozenset({"__init__", "__post_init__", "__call__", "__enter__"})


class Index:
    """The definitions of a group, numbered, by the identifiers in them."""

    def __init__(self, workspace: Workspace, files: list[Path], asked: set[str]) -> None:
        """`asked` gains every identifier that is looked for."""
        self._asked = asked
        self.files = files
        self._imported = [_imported_names(workspace.outline(path)) for path in files]
        numbers = {path: number for number, path in enumerate(files)}
        self.definitions: list[tuple[int, Key]] = []
        self.naming: dict[str, list[int]] = defaultdict(list)
        for file, path in enumerate(files):
            for key, identifiers in workspace.outline(path).definitions:
                for name in identifiers.split():
                    self.naming[name].append(len(self.definitions))
                self.definitions.append((file, key))
        edges = [[numbers[other] for other in workspace.imports[path]] for path in files]
        self.sees = [1 << number for number in range(len(files))]
        """For each file, a bit for each that it imports, directly or not."""
        before: list[int] = []
        while before != self.sees:
            before = list(self.sees)
            for number, others in enumerate(edges):
                for other in others:
                    self.sees[number] |= self.sees[other]

    def having(self, words: Set[str]) -> set[int]:
        """A word that begins with `=` counts only as a variable, or as a member of a module."""
        forms = {form for word in words for form in (word, f"{word}'", f".{word}")}
        forms |= {word[1:] for word in words if word[:1] == "="}
        self._asked |= forms
        return {number for form in forms for number in self.naming.get(form, ())}

    def leading_to(
        self,
        words: Set[str],
        *,
        by_class: bool = False,
        stop: Set[str] = frozenset(),
        depth: int = -1,
    ) -> set[int]:
        """A method is reached through its own name, or else through that of its class. Nothing
        leads through a method whose name is in `stop`.
        """
        found = self.having(words)
        homes: dict[str, int] = defaultdict(int)
        wave = list(found)
        while wave and depth:
            depth -= 1
            names = set()
            for file, (owner, name) in map(self.definitions.__getitem__, wave):
                if owner and name in stop:
                    continue
                name, owner = (
                    (owner or name, "") if by_class or name in CALLED_BY_CLASS else (name, owner)
                )
                for form in (name, f".{name}") if owner else (name,):
                    names.add(form)
                    homes[form] |= 1 << file
            self._asked |= names
            wave = [
                number
                for name in names
                for number in self.naming.get(name, ())
                if number not in found and self.sees[self.definitions[number][0]] & homes[name]
            ]
            found.update(wave)
        return found

    def reaching(self, words: Set[str], stop: Set[str]) -> set[int]:
        """To call a method, code needs both its name and a way to an instance."""
        whole = [(file, owner or name) for file, (owner, name) in self.definitions]
        held = {whole[number] for number in self.leading_to(words, by_class=True, stop=stop)}
        return {number for number in self.leading_to(words, stop=stop) if whole[number] in held}

    def files_having(self, words: Set[str]) -> int:
        """A bit for each."""
        return sum(1 << file for file in self.by_file(self.having(words)))

    def files_importing(self, packages: Set[str]) -> int:
        """A bit for each. A string or a variable of that name does not count."""
        return sum(1 << file for file, names in enumerate(self._imported) if names & packages)

    def by_file(self, numbers: Set[int]) -> dict[int, set[Key]]:
        found: dict[int, set[Key]] = defaultdict(set)
        for file, key in map(self.definitions.__getitem__, numbers):
            found[file].add(key)
        return found


def _imported_names(outline: Outline) -> set[str]:
    """The packages that it imports, and the members that it takes from any."""
    packages = {each.module.partition(".")[0] for each in outline.imports if not each.level}
    return packages | {each.member for each in outline.imports if each.member}
