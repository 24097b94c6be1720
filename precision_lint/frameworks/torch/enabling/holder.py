"""Makes a new `GradScaler` beside the optimizer, and brings it to each place that needs it.

optimizer = SGD(...)            `scaler`, which is handed to functions as a new argument
self.optimizer = SGD(...)       `self.scaler`
anything else                   `scaler` at the top level, if one module holds the whole loop
"""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from precision_lint.editing.steps import AddKeyword, AddParameter, Prepend
from precision_lint.findings import NoFix
from precision_lint.frameworks.running import Enabling, Script
from precision_lint.frameworks.torch import loop_edits, spelling
from precision_lint.frameworks.torch.enabling.devices import Devices
from precision_lint.frameworks.torch.enabling.loop import Loop, class_of, nesting
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site

_MADE = "make a gradient scaler, so that small gradients do not become zero in float16"


class Home(NamedTuple):
    """The scaler is made after a statement, as an `attribute` like that one or as a variable."""

    after: Site
    attribute: str = ""


class Holder:
    """It raises `NoFix` if there is no place from which all of the `uses` can be reached."""

    def __init__(
        self,
        script: Script,
        loop: Loop,
        devices: Devices,
        optimizers: Sequence[Site],
        uses: Sequence[Site],
    ) -> None:
        self._script, self._loop, self._devices = script, loop, devices
        self._first = min(uses, key=lambda use: use.key)
        taken = {name for m in script.modules for name in (*m.names, *m.attributes, *m.binders)}
        names = ("scaler", "grad_scaler", *(f"grad_scaler_{n}" for n in range(2, len(taken) + 2)))
        self._name = next(name for name in names if name not in taken)
        self._calls: dict[Site, list[Site]] = {}
        """The functions that take the scaler as a new parameter, and the calls of each."""
        self._optional: set[Site] = set()
        self._home: Home | None = None
        with suppress(NoFix):
            self._home = self._beside(optimizers)
            for use in uses:
                self.at(use)
            return
        self._home, self._calls = None, {}
        for use in uses:
            self.at(use)

    def at(self, site: Site) -> str:
        """The expression for the scaler at a site, which may be that of an optimizer."""
        home = self._home
        if home is None:
            if site.module is not self._first.module:
                raise _out_of_reach(site)
        elif home.attribute:
            owner = site.at(site.node.value) if isinstance(site.node, ast.Attribute) else None
            if owner and syntax.attribute_name(site.node) == home.attribute:
                return f"{owner.text}.{self._name}"
            if class_of(site) is not class_of(home.after):
                raise _out_of_reach(site)
            return f"self.{self._name}"
        else:
            self._calls = self._route(site, home.after, self._calls)
        return self._name

    def optional_at(self, enabling: Enabling, optimizer: Site) -> str:
        """Give the function that takes this optimizer `scaler=None`, which no caller needs."""
        function, name = optimizer.at(optimizer.scope), self._name
        if function not in self._optional:
            parameters = _function(function).args
            calls = [each.at(each.call) for each in self._mentions(function) if each.call]
            passing = [call for call in calls if _given(call, function, optimizer.text)]
            if parameters.vararg or not passing:
                raise _out_of_reach(optimizer)
            for call, scaler in [(call, self.at(call)) for call in passing]:
                enabling.draft.add(AddKeyword(call, (f"{name}={scaler}",)))
            enabling.draft.add(AddParameter(function, len(parameters.args), f"{name}=None"))
            self._explain_argument(enabling, function)
            self._optional.add(function)
        return name

    def _explain_argument(self, enabling: Enabling, function: Site) -> None:
        title = syntax.defined_name(function.node)
        enabling.explain(function, self._name, f"hand the scaler to `{title}`, as a new argument")

    def write(self, enabling: Enabling) -> None:
        draft, home, name = enabling.draft, self._home, self._name

        if home is None:
            top = self._first.at([self._first.node, *self._first.ancestors()][-2])
            made = spelling.scaler(draft, top, self._devices.type_before(draft, top))
            if isinstance(top.node, syntax.DEFINITIONS):
                loop_edits.define_above(draft, top, f"{name} = {made}")
            else:
                draft.before(top, f"{name} = {made}")
            enabling.explain(top, "GradScaler(", _MADE)
            return
        made = spelling.scaler(draft, home.after, self._devices.type_after(draft, home.after))
        draft.after(home.after, f"{'self.' * bool(home.attribute)}{name} = {made}")
        enabling.explain(home.after, "GradScaler(", _MADE)
        for function, calls in self._calls.items():
            required = _required(function)
            is_annotated = required[-1].annotation is not None
            kind = draft.syntax.spell(function, "torch.amp.GradScaler") if is_annotated else ""
            draft.add(AddParameter(function, len(required), f"{name}: {kind}" if kind else name))
            for call in calls:
                index = len(required) - _is_method(function)
                if len(call.arguments) >= index:
                    draft.add(Prepend(call, index, (name,)))
                else:
                    draft.add(AddKeyword(call, (f"{name}={name}",)))
            self._explain_argument(enabling, function)

    def _beside(self, optimizers: Sequence[Site]) -> Home:
        """After the last assignment of an optimizer that comes before any training."""
        targets = [target for each in optimizers for target in self._assignments(each, set())]
        if not targets:
            raise _out_of_reach(optimizers[0])
        first = min(targets, key=lambda target: syntax.defined_name(target.scope) != "__init__")
        training = (each for each in self._loop.actions if each.kind in ("backward", "step"))
        frames = (frame for action in training for frame in action.stack)
        uses = [frame.statement for frame in frames if frame.statement.scope is first.scope]
        early = [
            target
            for target in targets
            if target.scope is first.scope and all(target.position < u.position for u in uses)
        ]
        if not early:
            raise _out_of_reach(first)
        last = max(early, key=lambda target: target.position)
        around = [last.at(node) for node in nesting(last)]
        covering = (s for s in around if all(set(s.block) & set(nesting(use)) for use in uses))
        earliest = next(covering) if uses else around[-1]
        return Home(self._with_device(earliest), syntax.attribute_name(last.node))

    def _with_device(self, earliest: Site) -> Site:
        """The first statement from here on after which the script has picked its device."""
        for node in earliest.block[earliest.block.index(earliest.statement) :]:
            if self._loop.has(node, "backward", "step"):
                break
            if self._devices.after(earliest.at(node)):
                return earliest.at(node)
        return earliest

    def _assignments(self, optimizer: Site, seen: set[Site]) -> Iterator[Site]:
        """The targets to which it is first assigned, through parameters and loops."""
        if optimizer in seen:
            return
        seen.add(optimizer)
        match optimizer.node:
            case ast.Attribute(ast.Name("self"), name):
                found = map(optimizer.at, optimizer.module.attributes[name])
                own = (each for each in found if class_of(each) is class_of(optimizer))
                yield from (each for each in own if isinstance(vars(each.node)["ctx"], ast.Store))
            case ast.Subscript(whole):
                yield from self._assignments(optimizer.at(whole), seen)
            case ast.List(items) | ast.Tuple(items):
                for item in items:
                    yield from self._assignments(optimizer.at(item), seen)
            case ast.Name(name):
                for binding in variables.lookup(optimizer).bindings:
                    for source in self._sources(binding, name):
                        yield from (
                            [source] if source is binding else self._assignments(source, seen)
                        )

    def _sources(self, binding: Site, name: str) -> list[Site]:
        if isinstance(binding.statement, ast.For):
            return [binding.at(binding.statement.iter)]
        if not isinstance(binding.node, ast.arg):
            return [binding] if isinstance(binding.node, ast.Name) else []
        function = binding.at(binding.scope)
        given = (_given(call, function, name) for call in self._callers(function))
        return [argument for argument in given if argument]

    def _route(
        self, site: Site, home: Site, known: dict[Site, list[Site]]
    ) -> dict[Site, list[Site]]:
        """`known`, and the functions through which the scaler passes on its way to a site."""
        if home.scope in site.ancestors():
            if site.scope is home.scope and site.position < home.position:
                raise _out_of_reach(site)
            return known
        functions = [node for node in site.ancestors() if isinstance(node, ast.FunctionDef)]
        if not functions or not _required(function := site.at(functions[-1])):
            raise _out_of_reach(site)
        if function not in known:
            known = {**known, function: self._callers(function)}
            for call in known[function]:
                known = self._route(call, home, known)
        return known

    def _callers(self, function: Site) -> list[Site]:
        """All of its calls. There is no telling if it is passed around, or imported elsewhere."""
        mentions = self._mentions(function)
        calls = [each.at(each.call) for each in mentions if each.call]
        is_plain = all(not syntax.unpacks(call.node_as(ast.Call)) for call in calls)
        is_shared = self._script.is_shared(function.module.path)
        if not calls or len(calls) < len(mentions) or is_shared or not is_plain:
            raise _out_of_reach(function)
        return calls

    def _mentions(self, function: Site) -> list[Site]:
        name = _function(function).name
        return [
            module.sites[node]
            for module in self._script.modules
            for node in (*module.names.get(name, ()), *module.attributes.get(name, ()))
            if _may_mean(module.sites[node], function)
        ]


def _given(call: Site, function: Site, parameter: str) -> Site | None:
    names = [each.arg for each in _function(function).args.args][_is_method(function) :]
    position = names.index(parameter) if parameter in names else syntax.BY_KEYWORD
    argument = syntax.argument(call.node, position, parameter)
    return call.at(argument) if argument else None


def _may_mean(mention: Site, function: Site) -> bool:
    """A function `train` is not what `model.train()` calls, and a method needs its arguments."""
    node = mention.node
    if _is_method(function):
        given = len(mention.call.args) + len(mention.call.keywords) if mention.call else None
        enough = given is None or given >= len(_required(function)) - 1
        return isinstance(node, ast.Attribute) and enough
    root = syntax.root_name(node)
    bindings = variables.lookup(mention, root).bindings if root else []
    imports = [each.node for each in bindings if isinstance(each.node, ast.alias)]
    if isinstance(node, ast.Attribute):
        return any(each.name.endswith(function.module.path.stem) for each in imports)
    return function in bindings or bool(imports) or not bindings


def _function(site: Site) -> ast.FunctionDef:
    if not isinstance(site.node, ast.FunctionDef) or site.node.args.posonlyargs:
        raise _out_of_reach(site)
    return site.node


def _required(function: Site) -> list[ast.arg]:
    parameters = _function(function).args
    return parameters.args[: len(parameters.args) - len(parameters.defaults)]


def _is_method(function: Site) -> bool:
    return [each.arg for each in _function(function).args.args[:1]] in (["self"], ["cls"])


def _out_of_reach(site: Site) -> NoFix:
    return NoFix(f"make a `GradScaler` beside the optimizer, and hand it to the code at {site}")
