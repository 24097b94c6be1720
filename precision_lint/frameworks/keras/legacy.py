"""Where a project names symbols that its target no longer has."""

import ast
from collections.abc import Iterator
from typing import Literal, NamedTuple

from precision_lint.findings import Finding
from precision_lint.frameworks.keras import symbols
from precision_lint.frameworks.keras.objects import Policy
from precision_lint.interpreter.events import Escape, Reference
from precision_lint.interpreter.facts import Facts, by_site
from precision_lint.interpreter.objects import Api
from precision_lint.interpreter.reasons import Why
from precision_lint.tensors.scaling import Call
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

Owner = Literal["policy", "casts", "wrapper", "layer", "weight"]
"""What has lost an attribute."""
Role = Literal["holder", "call", "isinstance", "base", "other"]


class Use(NamedTuple):
    """A place that names a stale symbol. Its role is what is done with it there."""

    site: Site
    references: list[Reference]
    role: Role

    @property
    def api(self) -> Api:
        return self.references[0].api

    @property
    def symbol(self) -> symbols.Symbol:
        return symbol_of(self.references[0])

    @property
    def holders(self) -> frozenset[Site]:
        return frozenset(ref.holder for ref in self.references if ref.holder is not None)

    @property
    def spelling(self) -> str:
        """The symbol's own name, from `mixed_precision` on."""
        _, found, rest = self.api.path.partition("mixed_precision.")
        return found + rest if found else self.api.path.replace("tensorflow.", "tf.", 1)

    @property
    def only_detached(self) -> bool:
        """Whether all that is wrong is the copy of Keras that it comes from."""
        plain = self.symbol.kind in (*symbols.STABLE, symbols.MODULE, symbols.OTHER)
        return (
            self.symbol.detached and plain and not self.symbol.legacy and bool(self.symbol.targets)
        )

    def finding(self, advice: str) -> "Finding[Use]":
        symbol = self.symbol
        fate = "was removed"
        if symbol.detached:
            fate = "comes from `tensorflow.python.keras`, which public layers ignore"
        elif symbol.root == "tensorflow.keras" and self.spelling.count(".") == 1:
            fate = fate if symbol.kind == symbols.MODULE else "does not exist in the stable API"
        message = f"`{self.spelling}` {fate}"
        return Finding(self.site, message, advice, self, (), self.holders, self.role == "holder")


def symbol_of(reference: Reference) -> symbols.Symbol:
    symbol = symbols.of(reference.api)
    assert symbol is not None
    return symbol


def is_merely_detached(facts: Facts, use: Use) -> bool:
    calls = facts.at(use.site.at(use.site.parent), Call) if use.role == "call" else []
    changes = any(getattr(call, "legacy_arguments", False) or has_scale(call) for call in calls)
    return use.only_detached and not changes


def uses(facts: Facts, *kinds: str) -> Iterator[Use]:
    """The outermost expressions, and the imports, that name stale symbols of these kinds."""
    stored = {ref.api.origin for ref in facts.everywhere(Reference) if not ref.is_literal_use}
    every = facts.events(Reference)
    for site, references in by_site(
        r for r in every if not kinds or symbol_of(r).kind in kinds
    ).items():
        parent = site.parent
        if isinstance(parent, ast.Attribute) and facts.at(site.at(parent), Reference):
            continue
        module = symbol_of(references[0]).kind == symbols.MODULE
        is_written = any(reference.is_literal_use for reference in references)
        if is_written and (module or isinstance(site.node, ast.alias) or site in stored):
            yield Use(site, references, "holder")
        elif not module:
            yield Use(site, references, _role(site))


def use_at(facts: Facts, site: Site) -> Use | None:
    references = facts.at(site, Reference)
    return Use(site, references, _role(site)) if references else None


def callee_of(facts: Facts, call: Call) -> Use | None:
    node = call.site.node
    return use_at(facts, call.site.at(node.func)) if isinstance(node, ast.Call) else None


def _role(site: Site) -> Role:
    if site.call is not None:
        return "call"
    if isinstance(site.parent, ast.ClassDef):
        return "base"
    return "isinstance" if enclosing_check(site) else "other"


def enclosing_check(site: Site) -> Site | None:
    """The `isinstance` call, or the like, in which this expression names a class."""
    outer = site.at(site.parent) if isinstance(site.parent, ast.Tuple) else site
    call = outer.parent
    name = syntax.called_name(call)
    named = name in ("isinstance", "issubclass", "assertIsInstance", "assertNotIsInstance")
    return site.at(call) if named and outer.node in vars(call)["args"][1:] else None


def has_scale(call: Call) -> bool:
    """Whether a `Policy(...)` call is, or may be, given a loss scale."""
    return any(policy.scale is not None for policy in call.result.of(Policy))


def escapes(facts: Facts, use: Use) -> bool:
    """Whether a stale name is handed to code that may use it in the old way."""
    lost = (escape for escape, _ in facts.observed_in(Escape) if escape.made is use.api.origin)
    return any(escape.reason.why is not Why.RETURNED for escape in lost)
