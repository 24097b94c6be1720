"""Reads a training loop's actions from its source alone, for `enable --no-run`."""

import ast
from collections.abc import Iterator

from precision_lint.frameworks.running import Action, ActionKind, Frame, Script
from precision_lint.frameworks.torch import guesses
from precision_lint.frameworks.torch.enabling.loop import is_in_a_model, takes_no_gradient
from precision_lint.training.events import Forward, Stepped
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site

MAX_DEPTH = 8
_BANNED_FUNCTION, _BANNED_CLASS = "binary_cross_entropy", "BCELoss"
_OF_A_MODEL = ("parameters", "named_parameters", "train", "eval")


def actions(script: Script) -> list[Action]:
    calls = [m.sites[call] for m in script.modules for call in syntax.calls_in(m.tree)]
    callers = _Callers(calls)
    kinds = _kinds(script, calls)
    backwards = [call for call, kind in kinds.items() if kind == "backward"]
    losses = callers.computing([call.receiver for call in backwards if call.receiver])
    seeds: list[tuple[Site, ActionKind]] = [*kinds.items()]
    seeds += [(statement, "loss") for statement in losses]

    def is_training(action: Action) -> bool:
        *outer, last = (frame.statement for frame in action.stack)
        is_in_loss = last in losses and not any(map(takes_no_gradient, outer))
        return is_in_loss or action.kind == "step"

    found = [Action(kind, stack) for site, kind in seeds for stack in callers.stacks(site)]
    return list(filter(is_training, found)) if backwards else found


def _kinds(script: Script, calls: list[Site]) -> dict[Site, ActionKind]:
    """A library's model is known by the methods that are called on it."""
    models = {
        c.receiver.text for c in calls if c.receiver and syntax.called_name(c.node) in _OF_A_MODEL
    }
    banned = {
        ast.unparse(target).rpartition(".")[2]
        for call in calls
        if _BANNED_CLASS in map(syntax.called_name, syntax.calls_in(call.node))
        for target in getattr(call.parent, "targets", ())
    }
    forwards = {e.site for e in script.events if isinstance(e, Forward) and not e.is_loss}
    steps = {event.site for event in script.events if isinstance(event, Stepped)}
    kinds: dict[Site, ActionKind] = {}
    for call in calls:
        name, receiver = syntax.called_name(call.node), call.receiver
        if name in (_BANNED_FUNCTION, *banned):
            kinds[call] = "banned"
        elif call in forwards or (call.callee and call.callee.text in models):
            kinds[call] = "model"
        elif name == "backward" and receiver:
            kinds[call] = "backward"
        elif call in steps or (
            name == "step" and receiver and guesses.OPTIMIZER.fits(receiver.text)
        ):
            kinds[call] = "step"
    return kinds


class _Callers:
    """Follows calls by name. A method `forward` is called by calling its model."""

    def __init__(self, calls: list[Site]) -> None:
        self._calls: dict[str | None, list[Site]] = {}
        for call in calls:
            self._calls.setdefault(syntax.called_name(call.node), []).append(call)
        self._modules = list(dict.fromkeys(call.module for call in calls))

    def stacks(self, site: Site, depth: int = 0) -> Iterator[tuple[Frame, ...]]:
        frame = Frame(site.at(site.statement), is_in_a_model(site))
        callers = self._of(site.scope) if depth < MAX_DEPTH else []
        if not callers:
            yield (frame,)
        for caller in callers:
            yield from ((*outer, frame) for outer in self.stacks(caller, depth + 1))

    def _of(self, function: ast.AST) -> list[Site]:
        if not isinstance(function, ast.FunctionDef):
            return []
        is_method = [each.arg for each in function.args.args[:1]] == ["self"]
        calls = self._calls.get(function.name, [])
        takes_any = len(function.args.args) - len(function.args.defaults) > is_method
        return [
            c
            for c in calls
            if c.scope is not function and (c.arguments or c.keywords or not takes_any)
        ]

    def computing(self, values: list[Site]) -> dict[Site, None]:
        """The statements from which these values come, in their functions and in those called."""
        found: dict[Site, None] = dict.fromkeys(each.at(each.statement) for each in values)
        pending = list(values)
        for value in pending:
            for source in self._sources(value):
                if source not in found and not syntax.is_compound(source.node):
                    found[source] = None
                    pending.append(source)
        return found

    def _sources(self, value: Site) -> Iterator[Site]:
        for node in ast.walk(value.node):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                targets = variables.reaching(value.at(node))
                yield from (value.at(value.at(target).statement) for target in targets)
            elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                targets = [each.node for each in variables.lookup(value.at(node.target)).targets]
                yield from (value.at(value.at(target).statement) for target in targets)
            elif isinstance(node, ast.Attribute) and syntax.variable_name(node.value) == "self":
                stores = map(value.at, value.module.attributes[node.attr])
                yield from (
                    s.at(s.statement) for s in stores if type(vars(s.node)["ctx"]) is ast.Store
                )
            for module in self._modules if isinstance(node, ast.Call) else ():
                for function in module.binders.get(syntax.called_name(node) or "", ()):
                    yield from (
                        module.sites[n] for n in ast.walk(function) if type(n) is ast.Return
                    )
