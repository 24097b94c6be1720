"""Reads a legacy `loss_scale` argument."""

import ast
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import Code
from precision_lint.findings import NoFix
from precision_lint.frameworks.keras import events, policies, queries
from precision_lint.frameworks.keras.events import Access
from precision_lint.frameworks.keras.objects import LossScale, Policy
from precision_lint.interpreter.objects import Mapping
from precision_lint.interpreter.values import Const, Value, const, unknown
from precision_lint.workspace import variables
from precision_lint.workspace.modules import Site


class Scale(NamedTuple):
    """A scale whose kind is written in the source. Its settings are expressions, or None."""

    kind: str
    initial: Site | None = None
    period: Site | None = None
    definition: Site | None = None
    """An assignment that only served to name it."""

    @property
    def parts(self) -> list[Site]:
        return [part for part in (self.initial, self.period) if part is not None]

    def arguments(self, keras3: bool, *, copied: bool) -> Code:
        """Those of a wrapper after its optimizer. The settings are moved, unless `copied`."""
        found: list[str | Site] = (
            [] if self.kind == "dynamic" or keras3 else [", ", "dynamic=False"]
        )
        found += [", ", "initial_scale=1"] if self.kind == "none" else []
        for name, part in (("initial_scale", self.initial), ("dynamic_growth_steps", self.period)):
            found += [", ", f"{name}=", part.text if copied else part] if part else []
        return tuple(found[1:])


DYNAMIC = Scale("dynamic")


def require_expressible(draft: Draft, values: Iterable[Value]) -> None:
    for item in (item for value in values for item in value.items):
        if isinstance(item, Mapping):
            raise NoFix("the scale is a config dictionary; write its settings as arguments")
        named = item.value if isinstance(item, Const) and isinstance(item.value, str) else None
        if named not in (None, "dynamic", *policies.DEFAULT_SCALE):
            raise NoFix(f'`{named}` was never a valid loss scale; pass a number or "dynamic"')
        if isinstance(item, LossScale):
            _require_plain(draft, item)


def _require_plain(draft: Draft, scale: LossScale) -> None:
    made = scale.site, "the scale is made here"
    overridden = scale.cls.method_names if scale.cls else frozenset()
    if scale.kind == "LossScale" or overridden - {"__init__", "__repr__", "get_config"}:
        raise NoFix(
            "no current optimizer takes a custom `LossScale`; choose dynamic or fixed", made
        )
    multiplier = scale.args.get(2, "multiplier") or (unknown() if scale.args.more else const(2))
    for factor in multiplier.live if scale.kind == "DynamicLossScale" else ():
        if isinstance(factor, Const) and factor.value != 2:
            reason = f"nothing is equivalent to `multiplier={factor.value}`; drop it to accept 2"
            raise NoFix(reason, made)
        if not isinstance(factor, Const):
            draft.unsafe("it assumes that `multiplier` is 2, the only one that is still supported")
    if scale.read:
        draft.unsafe(
            "the `LossScale` object that the program reads no longer follows the optimizer"
        )


def read(draft: Draft, site: Site, values: Sequence[Value]) -> Scale | None:
    """The scale that an expression stands for, or None if its kind can vary."""
    node = site.node
    if isinstance(node, ast.Constant):
        if node.value is None or node.value == "dynamic":
            return Scale("dynamic" if node.value else "none")
        return None if isinstance(node.value, str) else Scale("fixed", site)
    if made := draft.facts.at(site, events.ScaleMade):
        return _constructed(draft, site, made[0].result.of(LossScale)[0].kind)
    if isinstance(node, ast.BinOp) or (site.callee and site.callee.text in ("int", "float")):
        return Scale("fixed", site)
    if value := only_value(site):
        named = read(draft, value, values)
        if named is not None and isinstance(value.node, ast.Call) and named.initial != value:
            single = len(variables.lookup(site).reads) == 1
            private = not draft.facts.workspace.is_exported(site.module, site.text)
            movable = single and private and all(map(is_constant, named.parts))
            return named._replace(definition=site.at(value.parent)) if movable else None
        if named is not None and named.kind == "fixed":
            return Scale("fixed", site)
    if isinstance(node, ast.Attribute) and node.attr == "loss_scale":
        return _from_policy(draft, site)
    return None


def _constructed(draft: Draft, site: Site, kind: str) -> Scale | None:
    arguments = Arguments(draft, site)
    if arguments.unpacks:
        return None
    if kind == "FixedLossScale":
        return Scale("fixed", arguments.require(0, "loss_scale_value").value)
    settings = arguments.find(0, "initial_loss_scale"), arguments.find(1, "increment_period")
    return Scale("dynamic", *(setting and setting.value for setting in settings))


def _from_policy(draft: Draft, site: Site) -> Scale | None:
    """`policy.loss_scale`, where the policy is always a plain `mixed_float16`."""
    seen = [item for access in draft.facts.at(site, Access) for item in access.receiver.items]
    plain = all(isinstance(p, Policy) and p.name == "mixed_float16" and not p.scale for p in seen)
    return DYNAMIC if seen and plain and not queries.carries_scales(draft.facts) else None


def only_value(site: Site) -> Site | None:
    """What the one unconditional statement that binds a variable assigns to it."""
    value = variables.lookup(site).only_value if isinstance(site.node, ast.Name) else None
    return value if value and site.module.parents[value.parent] in site.ancestors() else None


def is_constant(site: Site, *, literal: bool = False) -> bool:
    """Whether an expression means the same anywhere in its module, or if `literal`, anywhere."""
    for node in ast.walk(site.node):
        if isinstance(node, ast.Name):
            value = None if literal else only_value(site.at(node))
            if not (value and value.statement in site.module.tree.body):
                return False
            if not is_constant(value, literal=True):
                return False
        elif not isinstance(node, ast.Constant | ast.BinOp | ast.operator | ast.expr_context):
            return False
    return True
