"""The arguments of a call as they are written, and the steps that change them."""

import ast
from typing import NamedTuple

from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import AddKeyword, ReplaceArgument, SetKeyword
from precision_lint.findings import NoFix
from precision_lint.workspace.modules import Site, Span

MAX_CALL_LENGTH = 20_000


class Argument(NamedTuple):
    value: Site
    keyword: str | None
    stars: int


class Arguments:
    def __init__(self, draft: Draft, site: Site) -> None:
        node = site.node
        if not isinstance(node, ast.Call):
            raise NoFix("it is called indirectly; make the change where its arguments are written")
        if len(site.text) > MAX_CALL_LENGTH:
            raise NoFix("the call is too long to rewrite; make the change by hand")
        self.draft, self.site, self.node = draft, site, node
        self.all = [
            Argument(site.at(part.value), None, 1)
            if isinstance(part, ast.Starred)
            else Argument(site.at(part), None, 0)
            for part in node.args
        ]
        self.all += [Argument(site.at(k.value), k.arg, 0 if k.arg else 2) for k in node.keywords]
        self.all.sort(key=lambda argument: argument.value.position)

    @property
    def unpacks(self) -> bool:
        return any(argument.stars for argument in self.all)

    def find(self, position: int | None, *names: str) -> Argument | None:
        leading = self.all[: position + 1] if position is not None else []
        if position == len(leading) - 1 and not any(a.keyword or a.stars for a in leading):
            return leading[-1]
        return next((argument for argument in self.all if argument.keyword in names), None)

    def require(self, position: int | None, *names: str) -> Argument:
        found = self.find(position, *names)
        if found is None:
            raise NoFix(f"`{names[0]}` is not written in this call; change it where it comes from")
        return found

    def rename(self, argument: Argument, keyword: str) -> None:
        self.draft.add(SetKeyword(self.site, self.all.index(argument), keyword))

    def replace(self, argument: Argument, *code: str | Site) -> None:
        """Put any number of arguments in the place of one."""
        self.draft.add(ReplaceArgument(self.site, self.all.index(argument), code))

    def remove(self, argument: Argument) -> None:
        self.replace(argument)

    def append(self, *code: str | Site) -> None:
        self.draft.add(AddKeyword(self.site, code))

    def comment_after(self, argument: Argument) -> str:
        """The comment on an argument that ends its line, with the space before it."""
        module, end = self.site.module, argument.value.span.end
        rest = module.text[end : module.lines(Span(end, end)).end].rstrip().removeprefix(",")
        return rest if rest.lstrip().startswith("#") else ""
