"""A fix's plan in the making, and the syntax in which a framework writes it.

A codemod records steps on a draft, in any file. They apply whole or not at all:

    draft.syntax.cast_up(operand)     `x.float()` in PyTorch, `tf.cast(x, tf.float32)` in Keras
    draft.depends_on(OUTPUT, site)    safe only if every use of what is made there is known
"""

import ast
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Literal, NamedTuple

from precision_lint.editing import reachable, style
from precision_lint.editing.steps import Define, Insert, RenameAttribute, Replace, Step, requoted
from precision_lint.findings import Because, NoFix
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors import taints
from precision_lint.workspace.modules import Module, Site

Homes = Mapping[tuple[str, Module], Module]
"""For a helper and a module that uses it, the other module that holds it."""

_LAZY = (ast.Lambda, ast.IfExp, ast.BoolOp, ast.comprehension, ast.ListComp, ast.DictComp)


class Claim(NamedTuple):
    """What a fix takes to be true of an object, and how to find the places that put it in doubt."""

    text: str
    doubts: Callable[[Facts, Site], Iterator[Because]]
    is_global: bool = False
    """Whether a file is affected merely by importing the one that makes the object."""


class Draft:
    def __init__(
        self,
        facts: Facts,
        syntax: Callable[["Draft"], "Syntax"],
        kept: frozenset[Site] = frozenset(),
        homes: Homes | None = None,
    ) -> None:
        self.facts, self.syntax, self.homes = facts, syntax(self), homes or {}
        self.kept = kept
        """The legacy imports and aliases that stay, because some use of them cannot be fixed."""
        self.steps: dict[Module, list[Step]] = {}
        self.summary = ""
        self.risks: list[str] = []
        self.because: list[Because] = []
        self.dependencies: list[tuple[Claim, Site]] = []
        self.helpers: list[tuple[str, Site]] = []
        self.ties: set[Hashable] = set()
        """Fixes that share a tie are applied together."""

    def unsafe(self, reason: str) -> None:
        """It changes the program on purpose, or assumes what no source can show."""
        if reason not in self.risks:
            self.risks.append(reason)

    def depends_on(self, claim: Claim, made: Site) -> None:
        """It is right only if the claim holds for the object that is made there."""
        self.dependencies.append((claim, made))

    def add(self, step: Step) -> None:
        self.steps.setdefault(step.site.module, []).append(requoted(step))

    def replace(self, site: Site, *code: str | Site) -> None:
        self.add(Replace(site, code))

    def wrap(self, site: Site, before: str, after: str) -> None:
        self.replace(site, before, site, after)

    def rename_attribute(self, site: Site, name: str) -> None:
        self.add(RenameAttribute(site, name))

    def delete(self, site: Site) -> None:
        """Remove a statement, and keep its comments."""
        self.replace(site.at(site.statement))

    def delete_with_guard(self, site: Site) -> None:
        """Remove a statement, and an `if` that holds nothing else and only looks."""
        guard = site.at(site.at(site.statement).parent)
        match guard.node:
            case ast.If(test, [_], []) if style.is_pure(test) and guard.text.startswith("if"):
                site = guard
        self.delete(site)

    def before(self, site: Site, *lines: str) -> None:
        """Add statements before the one that holds the site."""
        self._beside(site, "before", "\n".join(lines))

    def after(self, site: Site, *lines: str) -> None:
        self._beside(site, "after", "\n".join(lines))

    def _beside(self, site: Site, where: Literal["before", "after"], text: str) -> None:
        statement = site.statement
        lazy = (*_LAZY, ast.SetComp, ast.GeneratorExp)
        in_header = hasattr(statement, "body") and site.node is not statement
        cramped = ":\n" in text and not style.owns_its_lines(site.module, statement)
        if in_header or cramped or any(isinstance(node, lazy) for node in site.ancestors()):
            raise NoFix(f"move the call at {site} into a statement of its own, and run again")
        self.add(Insert(site.at(statement), where, text))

    def fresh_name(self, site: Site, wanted: str) -> str:
        """A variable name that the function around the site, or its module, does not use."""
        taken = style.names_in(site.node if site is site.module.top else site.scope)
        names = (wanted if n == 1 else f"{wanted}_{n}" for n in range(1, len(taken) + 2))
        return next(name for name in names if name not in taken)


class Syntax(ABC):
    """Writes one framework's code into a draft. What it has no way to write raises `NoFix`.

    A `dtype` is an expression, such as `x.dtype`. Where a framework has several families of
    functions, `like` is the name of one that the new code should match.
    """

    def __init__(self, draft: Draft) -> None:
        self.draft = draft

    @abstractmethod
    def dtype(self, site: Site, name: str, like: str = "") -> str:
        """The expression for a dtype such as `float32`."""

    @abstractmethod
    def cast_code(self, site: Site, dtype: str, like: str) -> tuple[str, str]:
        """What goes before and after a tensor to cast it."""

    def layer_dtype(self, site: Site) -> str:
        """The expression for the compute dtype of the layer that a site is in, if it has one."""
        return ""

    def clamp_at_lowest(self, site: Site, dtype: str) -> None:
        raise NoFix("take the maximum of the sum and the dtype's lowest number")

    def float32_block(self, site: Site, tensor: Site) -> None:
        """Switch mixed precision off for the statement at a site, on the device of a tensor."""
        raise NoFix("compute this in float32")

    def pin_layer(self, site: Site) -> None:
        """Have the layer that is made at a site compute in float32."""
        raise NoFix("compute this layer in float32")

    def cast_layer_output(self, site: Site) -> None:
        """Cast what the layer that is made at a site returns to float32."""
        raise NoFix("cast the layer's output to float32")

    def cast_model_output(self, site: Site) -> None:
        """Cast the one output of the model that is made at a site to float32."""
        raise NoFix("cast the model's output to float32")

    def check_written(self, module: Module, targets: tuple[str, ...]) -> None:
        """Refuse the finished fix, of a rule for these targets, if the module could not run it."""
        return

    def spell(self, site: Site, path: str) -> str:
        """A dotted name, through an import that is there or else through a new one."""
        draft, module, package = self.draft, site.module, path.partition(".")[0]
        visible = reachable.visible_imports(draft.facts, site)
        ours = [found for found in visible if found.api.path.partition(".")[0] == package]
        found = reachable.through(ours, [path])
        name, around = (found or path).partition(".")[0], [*site.ancestors()]
        is_imported_later = any(
            each.name == name and site.at(each.statement).scope in around[:-1]
            for each in draft.facts.imports(module).values()
            if each not in visible
        )
        if is_imported_later or (not found and reachable.is_assigned(site, name)):
            raise NoFix(f"`{name}` is not the package here; import it at the top, and run again")
        if found:
            return found
        statement, is_top = f"import {package}", [i.statement in module.tree.body for i in ours]
        every = draft.facts.imports(module).values()
        is_put_off = any(found.api.path.partition(".")[0] == package for found in every)
        if package in sys.stdlib_module_names:
            draft.add(Define(module.top, reachable.in_order(module, package), statement, -2))
        elif ours:  # A module that puts the import off, or can do without it, goes on doing so.
            beside = ours[is_top.index(True) if any(is_top) else 0].statement
            draft.add(Insert(site.at(beside), "before", statement))
        elif is_put_off and (first := reachable.first_in_function(site)):
            draft.add(Insert(first, "before", statement))
        else:
            draft.add(Define(module.top, reachable.after_imports(site), statement, -1))
        return path

    def cast(self, site: Site | None, dtype: str, like: str = "") -> None:
        """Cast an expression. In `x += y`, the target is cast before, and the result after."""
        if site is None:
            raise NoFix("an operand is not written here; cast it where it is made")
        before, after = self.cast_code(site, dtype, like)
        match site.node:
            case ast.Name(name, ast.Store()):
                self.draft.before(site, f"{name} = {before}{name}{after}")
            case ast.AugAssign(ast.Name(name)):
                self.draft.after(site, f"{name} = {before}{name}{after}")
            case ast.AugAssign() | ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                raise NoFix("write this as a plain assignment, and run again")
            case _:
                self.draft.wrap(site, before, after)

    def cast_to(self, site: Site | None, name: str, like: str = "") -> None:
        """Cast to a dtype such as `int32`."""
        self.cast(site, self.dtype(site, name, like) if site else "", like)

    def cast_up(self, site: Site | None, like: str = "") -> None:
        self.cast_to(site, "float32", like)

    def lift(self, start: Site) -> bool:
        """Compute in float32 from a fault on. Returns whether the result is cast back anywhere."""
        steps = taints.steps_from(self.draft.facts, start)
        for place in dict.fromkeys(place for step in steps for place in step.halves):
            self.cast_up(place)
        ends = {step.site: step.dtype_expr for step in steps if step.ends and step.dtype_expr}
        for site, dtype in ends.items():
            self.cast(site, dtype)
        return any(step.ends for step in steps)
