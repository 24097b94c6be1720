"""Moves `torch.cuda.amp` and its relatives to `torch.amp`, and keeps what each call meant."""

import ast
from itertools import pairwise

from precision_lint.editing import style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import Prepend, Reimport
from precision_lint.engine.registry import mends
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.torch import deprecated, signatures, spelling, symbols
from precision_lint.frameworks.torch.deprecated import Use
from precision_lint.training import history
from precision_lint.training.events import ScalerMade
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_PUBLIC_AMP = (2, 0)
"""Before this, `autocast` is sure to be found only in `torch` itself."""
_CASTS = frozenset({"float", "double", "half", "bfloat16", "to", "type", "type_as"})
_CACHE_WORDS = frozenset({"cache_enabled", "set_autocast_cache_enabled"})


@mends("PRC140")
def migrate(finding: Finding[Use | None], draft: Draft) -> None:
    use = finding.subject
    if use is None:
        _reimport(draft, finding.site)
        return
    site, new = use.site, symbols.DEPRECATED[use.name]
    kind = new.successor.rpartition(".")[2]
    spelling.require(draft, new.since, new.successor)
    device = style.quoted(site.module, f'"{new.device}"')
    bound = _is_bound(site)
    arguments = Arguments(draft, site.at(site.parent)) if site.call or bound else None
    if use.holder is None:
        draft.unsafe(f"it assumes that this always comes from `{use.name.rpartition('.')[0]}`")
    elif other := deprecated.other_binding(draft.facts, use):
        draft.unsafe(f"it assumes that this is never what is bound at {other}")
        draft.because.append((other, "the name is also bound here"))
    if not finding.holders - draft.kept:
        old = kind == "autocast" and not spelling.may_have(draft, _PUBLIC_AMP)
        draft.replace(site, draft.syntax.spell(site, "torch.autocast" if old else new.successor))
    if arguments is None:
        _not_called(draft, site, kind, device)
    elif kind.startswith("custom_"):
        arguments.append(f"device_type={device}")
    elif bound:
        if len(arguments.node.args) > 1:
            raise NoFix("write the arguments of `partial` as keywords, and run again")
        draft.add(Prepend(arguments.site, 1, (device,)))
        draft.unsafe("it assumes that what it makes is called with keywords only")
    else:
        draft.add(Prepend(arguments.site, 0, (device,)))
    if arguments and kind == "autocast":
        _keep_defaults(arguments, new.device, bound)
    if arguments and kind in ("autocast", "GradScaler"):
        _note_type_tests(draft, use, arguments.site)


def _reimport(draft: Draft, alias: Site) -> None:
    home, name = deprecated.new_home(draft.facts, alias) or ("", "")
    bound = vars(alias.node)["asname"]
    if not spelling.may_have(draft, _PUBLIC_AMP):
        if name != "autocast":
            raise NoFix("the project's lowest PyTorch may not have `torch.amp`; raise it to 2.0")
        home = "torch"
    draft.add(Reimport(alias, home, name, bound))


def _not_called(draft: Draft, site: Site, kind: str, device: str) -> None:
    """The old classes derive from the new ones, so an annotation or a test may name those."""
    if kind.startswith("custom_") and site.node in getattr(site.parent, "decorator_list", ()):
        draft.wrap(site, "", f"(device_type={device})")
    elif not _is_an_annotation(site) and not _is_tested_for(site):
        raise NoFix(f"it is not called here; give {device} as the first argument wherever it is")
    elif _is_tested_for(site):
        draft.unsafe("the test is now true of those made by the new name too")


def _is_bound(site: Site) -> bool:
    call = site.parent
    return syntax.called_name(call) == "partial" and syntax.argument(call, 0) is site.node


def _is_an_annotation(site: Site) -> bool:
    nodes = [site.node, *site.ancestors()]
    return any(
        inner in (getattr(outer, "annotation", None), getattr(outer, "returns", None))
        for inner, outer in pairwise(nodes)
    )


def _is_tested_for(site: Site) -> bool:
    outer = site.at(site.parent).parent if isinstance(site.parent, ast.Tuple) else site.parent
    return syntax.called_name(outer) == "isinstance"


def _keep_defaults(arguments: Arguments, device: str, bound: bool) -> None:
    """What the old class reset, the new one inherits from a region around it."""
    draft, site = arguments.draft, arguments.site
    if arguments.unpacks:
        raise NoFix("its arguments are unpacked; add the device, and a `dtype` if they hold none")
    names = ("enabled", "dtype", "cache_enabled")
    given = {name: arguments.find(None if bound else at, name) for at, name in enumerate(names)}
    for name, argument in given.items():
        if argument and argument.keyword is None:
            arguments.rename(argument, name)
    enabled = given["enabled"]
    is_off = enabled and getattr(enabled.value.node, "value", 1) is False
    if not given["dtype"] and not (is_off and _only_computes(draft, site)):
        dtype = draft.syntax.spell(site, f"torch.{symbols.DEFAULT_DTYPES[device]}")
        arguments.append(f"dtype={dtype}")
    workspace = draft.facts.workspace
    if not given["cache_enabled"] and any(
        _CACHE_WORDS & workspace.words(m.path) for m in draft.facts.scripts
    ):
        arguments.append("cache_enabled=True")


def _only_computes(draft: Draft, region: Site) -> bool:
    """Whether a `with` block calls nothing but PyTorch's operations.

    A region that is off still sets the dtype, which a region inside it would inherit.
    """
    block = region.statement
    if not isinstance(block, ast.With) or block.items[-1].context_expr is not region.node:
        return False
    imported = {use.site.node: use.name for use in deprecated.mentions(draft.facts, region.module)}
    for call in (call for statement in block.body for call in syntax.calls_in(statement)):
        name = imported.get(call.func) or f"torch.{getattr(call.func, 'attr', '')}"
        name = name.removeprefix("torch.")
        is_own = syntax.dotted(call.func)[:-1] == ("self",)
        if is_own or not (name in _CASTS or signatures.of(name)):
            return False
    return True


def _note_type_tests(draft: Draft, use: Use, call: Site) -> None:
    """What the new name makes is no instance of the old class."""
    facts = draft.facts
    for other in deprecated.uses(facts):
        is_base = isinstance(other.site.parent, ast.ClassDef)
        if other.name == use.name and not (
            other.site.call or is_base or _is_an_annotation(other.site)
        ):
            if _is_tested_for(other.site):
                draft.unsafe(f"the test at {other.site} must change with it")
            elif not _is_bound(other.site):
                draft.unsafe(f"the old class is kept at {other.site}, and may be tested for")
    if any(made.scaler and history.is_lost(facts, made) for made in facts.at(call, ScalerMade)):
        draft.unsafe("it assumes that the code out of sight which gets it takes the new class")
