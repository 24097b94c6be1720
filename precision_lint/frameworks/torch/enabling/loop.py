"""A training loop as statements, each with the kinds of action that happen while it runs."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from precision_lint.frameworks.running import Action, ActionKind, Frame
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import SCOPES, Site


class Loop:
    """What happens in a method of a model is put down to the statement that called the method."""

    def __init__(self, actions: Sequence[Action]) -> None:
        # A class that makes its own backward pass is a trainer, whatever it derives from.
        training = {f.statement.scope for a in actions if a.kind == "backward" for f in a.stack}

        def is_outside(frame: Frame) -> bool:
            return not frame.in_model or frame.statement.scope in training

        cut = (a._replace(stack=tuple(takewhile(is_outside, a.stack))) for a in actions)
        self.actions = [action for action in cut if action.stack]
        self._kinds: dict[ast.AST, set[ActionKind]] = defaultdict(set)
        self._callees: dict[ast.AST, dict[Site, None]] = defaultdict(dict)
        for action in self.actions:
            statements = [frame.statement for frame in action.stack]
            for node in (node for statement in statements for node in nesting(statement)):
                self._kinds[node].add(action.kind)
            for caller, callee in pairwise(statements):
                self._callees[caller.node][body_of(callee)] = None

    def has(self, statement: ast.AST, *kinds: ActionKind) -> bool:
        return not self._kinds[statement].isdisjoint(kinds)

    def callees(self, statement: ast.AST) -> list[Site]:
        """The first statement of each function in which an action of this statement goes on."""
        return list(self._callees[statement])

    def statements(self, *kinds: ActionKind) -> list[Site]:
        """The innermost statement of each such action."""
        return list(dict.fromkeys(a.stack[-1].statement for a in self.actions if a.kind in kinds))

    def entries(self) -> list[Site]:
        return list(dict.fromkeys(body_of(action.stack[0].statement) for action in self.actions))


def nesting(site: Site) -> list[ast.stmt]:
    """The statement at a site, and those around it in the same function, innermost first."""
    outer = takewhile(lambda n: not isinstance(n, SCOPES), site.at(site.statement).ancestors())
    return [site.statement, *(node for node in outer if isinstance(node, ast.stmt))]


def body_of(site: Site) -> Site:
    """The first statement of the function or module that holds a site."""
    return site.at(site.at(nesting(site)[-1]).block[0])


def calls_named(site: Site, name: str) -> Iterator[Site]:
    """The calls in a statement or a function, which are methods if they have a `receiver`."""
    return (site.at(c) for c in syntax.calls_in(site.node) if syntax.called_name(c) == name)


def class_of(site: Site) -> ast.AST | None:
    return next((node for node in site.ancestors() if isinstance(node, ast.ClassDef)), None)


def takes_no_gradient(site: Site) -> bool:
    headers = [
        part
        for node in site.ancestors()
        for part in (*syntax.decorators(node), *getattr(node, "items", ()))
    ]
    return not syntax.identifiers(*headers).isdisjoint({"no_grad", "inference_mode"})


def is_in_a_model(site: Site) -> bool:
    return "forward" in map(syntax.defined_name, getattr(class_of(site), "body", ()))
