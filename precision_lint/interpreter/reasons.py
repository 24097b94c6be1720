"""Why the analysis does not know something."""

from enum import Enum
from pathlib import Path
from typing import NamedTuple

from precision_lint.workspace.modules import Site


class Why(Enum):
    """Each completes "it comes from ..." and "sight is lost at ..."."""

    ARGUMENT = "the argument `{}`, for which no caller was found"
    RETURNED = "a function for which no caller was found"
    OUTSIDE = "`{}`, which is outside the project"
    UNSEEN = "something that is itself unknown"
    UNREADABLE = "{}, which could not be read"
    BY_NAME = "something that is loaded by a name which only a run knows"
    REGISTERED = "a registry in {}, under a key which only a run knows"
    CONTAINER = "a container that is changed under an unknown key"
    REFLECTION = "`{}`"
    UNMODELLED = "{}"
    UNRELATED = "`{}`, a long computation that has nothing to do with precision"
    RECURSION = "a recursive call"
    WORK = "a call beyond the limit on the work of one run"
    KEYS = "a call that is made with too many different arguments"
    TURNS = "a loop whose values keep changing"
    POSSIBILITIES = "a choice among too many possibilities"

    __hash__ = object.__hash__  # `Enum` hashes in Python, and each unknown tensor holds one.


class Reason(NamedTuple):
    why: Why
    site: Site | None = None
    detail: str | Path = ""
    """What fills the gap in `why`. For `BY_NAME`, the module or folder that is chosen from."""
    of_tensors: bool = False
    """Whether it was computed from tensors, and so is worth showing among them."""

    @property
    def by_name(self) -> bool:
        return self.why is Why.BY_NAME or self.why is Why.REGISTERED

    def __str__(self) -> str:
        detail = self.detail.name if isinstance(self.detail, Path) else self.detail
        return self.why.value.format(detail) + (f" ({self.site})" if self.site else "")


UNMODELLED = Reason(Why.UNMODELLED, None, "an operation that is not modelled")
