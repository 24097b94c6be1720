"""The steps of which a fix's plan is made. Each names the node that it changes."""

import ast
import re
from dataclasses import dataclass, replace
from typing import Literal

from precision_lint.findings import NoFix
from precision_lint.workspace.modules import Site

Code = tuple[str | Site, ...]
"""New text, and the expressions that move into it with whatever other steps make of them."""


@dataclass(frozen=True)
class Step:
    site: Site

    @property
    def claim(self) -> object:
        """What it decides alone. Two different steps with one claim cannot both be taken."""
        return None

    @property
    def written(self) -> str:
        fields = (f if isinstance(f, tuple) else (f,) for f in vars(self).values())
        return " ".join(piece for field in fields for piece in field if isinstance(piece, str))


@dataclass(frozen=True)
class Replace(Step):
    """An expression or a statement. Code that holds the site wraps it, and none deletes it."""

    code: Code

    @property
    def claim(self) -> object:
        return None if self.site in self.code else self.site


@dataclass(frozen=True)
class RenameAttribute(Step):
    name: str

    @property
    def claim(self) -> object:
        return self.site, "name"


@dataclass(frozen=True)
class SetKeyword(Step):
    """For the argument of a call at this `index`, in the order in which they are written."""

    index: int
    keyword: str

    @property
    def claim(self) -> object:
        return self.site, self.index


@dataclass(frozen=True)
class ReplaceArgument(Step):
    """The code is any number of arguments, with commas between them."""

    index: int
    code: Code

    @property
    def claim(self) -> object:
        return self.site, self.index


@dataclass(frozen=True)
class AddKeyword(Step):
    """It goes at the end of a call, though before any `**`."""

    code: Code


@dataclass(frozen=True)
class Prepend(Step):
    """An argument goes before the one at this `index`."""

    index: int
    code: Code


@dataclass(frozen=True)
class Append(Step):
    """An element goes at the end of a list that has some, or `key: value` at a dictionary's."""

    code: Code


@dataclass(frozen=True)
class AddParameter(Step):
    """A function gets a parameter at this `index`, which is not its first."""

    index: int
    text: str


@dataclass(frozen=True)
class Insert(Step):
    """Statements beside another, or `inside` it at the end of its block."""

    where: Literal["before", "after", "inside"]
    text: str


@dataclass(frozen=True)
class Unwrap(Step):
    """An `if` gives way to its first arm."""


@dataclass(frozen=True)
class Absorb(Step):
    """A block takes in the statement that follows it."""


@dataclass(frozen=True)
class Enclose(Step):
    """The statements from this one to the `last` become the block of a new `header`."""

    last: Site
    header: str

    @property
    def claim(self) -> object:
        return self.site, "block"


@dataclass(frozen=True)
class Decorate(Step):
    """A function gets a decorator, inside those that it has."""

    text: str


@dataclass(frozen=True)
class Reimport(Step):
    """One name of an import is taken from `home`, or without a `name` is dropped."""

    home: str = ""
    name: str = ""
    bound: str | None = None

    @property
    def claim(self) -> object:
        return self.site


class AlsoImport(Reimport):
    """Another name is taken from where this one is."""

    @property
    def claim(self) -> object:
        return None


@dataclass(frozen=True)
class Define(Step):
    """Imports or definitions go at an offset between two top-level statements, by `rank`."""

    offset: int
    text: str
    rank: int


_PRINTS_ITS_SOURCE = re.compile(r"(?<![=!<>])=\s*[}!:]")
_MOVE_IT = "it stands in an f-string; move it into a statement of its own, and run again"


def requoted(step: Step) -> Step:
    """Before Python 3.12, a string in an f-string may not use the quotes of that f-string."""
    site, code = step.site, getattr(step, "code", None)
    around = [site.at(node).text for node in site.ancestors() if isinstance(node, ast.JoinedStr)]
    if not around:
        return step
    if _PRINTS_ITS_SOURCE.search(around[-1]):
        raise NoFix(_MOVE_IT)
    if code is None or not {"'", '"'} & set(step.written):
        return step
    marks = {text[-1] for text in around} | set(re.findall(r"\b[rR]?[fF][rR]?(['\"])", around[-1]))
    if len(marks) > 1:
        raise NoFix(_MOVE_IT)
    taken, free = ('"', "'") if '"' in marks else ("'", '"')
    pieces = tuple(each.replace(taken, free) if isinstance(each, str) else each for each in code)
    return replace(step, code=pieces)  # type: ignore[call-arg]
