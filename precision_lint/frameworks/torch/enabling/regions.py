"""Puts each forward pass, with its loss, in an autocast region.

A region holds no backward pass, no step and no function that autocast bans:

    loss = bce(model(x), y)     ->      with torch.autocast(...):
    loss.backward()                         output = model(x)
                                        loss = bce(output.float(), y)
                                        loss.backward()
"""

import ast
from collections.abc import Callable, Iterator
from itertools import count, groupby, takewhile

from precision_lint.editing import style
from precision_lint.editing.steps import Enclose
from precision_lint.findings import NoFix
from precision_lint.frameworks.running import Enabling
from precision_lint.frameworks.torch import guesses
from precision_lint.frameworks.torch.enabling.loop import Loop, calls_named
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_ENDS_A_REGION = frozenset({"backward", "step"})
_SATURATES = (
    "`binary_cross_entropy` is not allowed under autocast, so it follows the region. It is then "
    "given probabilities that were rounded to half precision; `binary_cross_entropy_with_logits`, "
    "without the sigmoid, is more accurate"
)


class Regions:
    def __init__(
        self, enabling: Enabling, loop: Loop, dtype: str, manager: Callable[[Site], str]
    ) -> None:
        self._enabling, self._draft, self._loop = enabling, enabling.draft, loop
        self._dtype, self._manager = dtype, manager
        self._trains = bool(loop.statements("backward"))
        self._visited: set[Site] = set()
        self._enclosed: set[ast.AST] = set()
        self._results: set[tuple[ast.AST, str]] = set()
        """The variables that a region assigns, each with its scope."""

    def place(self) -> None:
        for first in self._loop.entries():
            self._block(first)
        for action in self._loop.actions:
            for frame in action.stack if action.kind == "banned" else ():
                self._cast_results(frame.statement, frame.tensors)
        if self._loop.statements("banned"):
            self._enabling.notes.append(_SATURATES)

    def _block(self, first: Site) -> None:
        if first in self._visited:
            return
        self._visited.add(first)
        for is_barrier, run in groupby(map(first.at, first.block), self._is_barrier):
            if is_barrier:
                for statement in run:
                    self._enter(statement)
            else:
                self._enclose(list(run))

    def _is_barrier(self, statement: Site) -> bool:
        """Without training, a region holds only the statement that calls the model."""
        node = statement.node
        if isinstance(node, syntax.DEFINITIONS) or syntax.yields(node):
            return True
        if not self._trains and (syntax.is_compound(node) or self._loop.callees(node)):
            return True
        called = map(syntax.called_name, syntax.calls_in(node))
        seen = self._loop.has(node, "backward", "grad", "step", "banned")
        return seen or not _ENDS_A_REGION.isdisjoint(called)

    def _enter(self, statement: Site) -> None:
        node = statement.node
        if not self._loop.has(node, "model"):
            return
        for inner in syntax.inner_statements(node):
            self._block(statement.at(statement.at(inner).block[0]))
        for callee in self._loop.callees(node):
            self._block(callee)
        if statement in self._loop.statements("model"):
            self._split(statement)

    def _enclose(self, run: list[Site]) -> None:
        first = next((each for each in run if self._loop.has(each.node, "model")), None)
        if first is None:
            return
        computing = [s for s in run[run.index(first) :] if self._loop.has(s.node, "model", "loss")]
        computing += takewhile(_picks_the_loss, run[run.index(computing[-1]) + 1 :])
        last = computing[-1]
        if first is last and syntax.is_compound(first.node):
            self._enter(first)
            return
        if not all(style.owns_its_lines(each.module, each.statement) for each in (first, last)):
            raise _needs_a_statement(first)
        self._draft.add(Enclose(first, last, f"with {self._manager(first)}:"))
        self._enclosed.add(last.node)
        stored = (n for each in computing for n in ast.walk(each.node) if _is_stored(n))
        self._results.update((first.scope, ast.unparse(node)) for node in stored)
        loss_follows = any(self._loop.has(node, "banned") for node in first.block)
        has_loss = self._loop.has(last.node, "loss") or _picks_the_loss(last)
        self._explain(first, has_loss=has_loss and not loss_follows)

    def _explain(self, site: Site, *, has_loss: bool) -> None:
        what = "the forward pass and its loss" if has_loss else "the forward pass"
        self._enabling.explain(site, "autocast(", f"run {what} under autocast, in {self._dtype}")

    def _split(self, statement: Site) -> None:
        """Move the forward pass out of a statement that also does what no region may hold."""
        node = statement.statement
        if syntax.is_compound(node) or not style.owns_its_lines(statement.module, node):
            raise _needs_a_statement(statement)
        is_banned = self._loop.has(node, "banned")
        backward = next(calls_named(statement, "backward"), None)
        if is_banned:
            parts = [given[0] for given in _arguments(statement) if syntax.calls_in(given[0].node)]
        else:
            parts = [backward.receiver] if backward and backward.receiver else []
        if not parts:
            raise _needs_a_statement(statement)
        lines = []
        for part in parts:
            name = self._new_name(part, "output" if is_banned else "loss")
            lines.append(f"{name} = {part.text}")
            self._draft.replace(part, f"{name}.float()" if is_banned else name)
        above = statement.block[: statement.block.index(node)][-1:]
        if above and above[0] in self._enclosed:
            self._draft.after(statement.at(above[0]), *lines)
        else:
            header = f"with {self._manager(statement)}:"
            self._draft.before(statement, header, *(f"    {line}" for line in lines))
            self._explain(statement, has_loss=not is_banned)
        if is_banned:
            self._explain_cast(statement)

    def _new_name(self, site: Site, wanted: str) -> str:
        names = (wanted if n == 1 else f"{wanted}_{n}" for n in count(1))
        free = (n for n in names if n not in site.module.names)
        name = next(n for n in free if (site.scope, n) not in self._results)
        self._results.add((site.scope, name))
        return name

    def _cast_results(self, statement: Site, tensors: frozenset[str] | None) -> None:
        """A bare name is cast only if it holds a tensor, where a run has shown which do."""
        if self._loop.has(statement.node, "model"):
            return
        for argument in (each for given in _arguments(statement) for each in given):
            name = syntax.variable_name(argument.node)
            if name and tensors is not None and name not in tensors:
                continue
            read = (ast.unparse(node) for node in ast.walk(argument.node) if syntax.dotted(node))
            is_half = any((statement.scope, text) in self._results for text in read)
            if is_half and syntax.called_name(argument.node) != "float":
                self._draft.syntax.cast_up(argument)
                self._explain_cast(statement)

    def _explain_cast(self, statement: Site) -> None:
        words = "compute the loss after the region, from float32, since autocast bans it"
        self._enabling.explain(statement, ".float()", words)


def _arguments(statement: Site) -> Iterator[list[Site]]:
    """Those of each outermost call that has two or more, as a loss does."""
    pending = [statement.node]
    for node in pending:
        given = [*node.args, *(k.value for k in node.keywords)] if type(node) is ast.Call else []
        if len(given) > 1 and not syntax.unpacks(statement.at(node).node_as(ast.Call)):
            yield list(map(statement.at, given))
        else:
            pending += [n for n in ast.iter_child_nodes(node) if not isinstance(n, ast.stmt)]


def _picks_the_loss(statement: Site) -> bool:
    """As `loss = outputs.loss` does, which computes nothing."""
    match statement.node:
        case ast.Assign([ast.Name(name)], ast.Attribute() | ast.Subscript() as value):
            return guesses.LOSS.fits(name) and style.is_simple(value)
    return False


def _is_stored(node: ast.AST) -> bool:
    return bool(syntax.dotted(node)) and isinstance(vars(node)["ctx"], ast.Store)


def _needs_a_statement(site: Site) -> NoFix:
    return NoFix(
        f"assign each call of a model at {site} to a variable on a line of its own, and run "
        "again. Autocast holds whole lines, and the backward pass must stay outside it"
    )
