"""Moves `torch.cuda.amp` and its relatives to `torch.amp`, and keeps what each call meant."""

import ast
from itertools import pairwise

from precision_lint.editing import style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import Prepend, Reimport
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.torch import claims, deprecated, signatures, spelling, symbols
from precision_lint.frameworks.torch.deprecated import Use
from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.workspace import flow, syntax
from precision_lint.workspace.modules import Site

_PUBLIC_AMP = (2, 0)
"""Before this, `autocast` is sure to be found only in `torch` itself."""
_CASTS = frozenset({"float", "double", "half", "bfloat16", "to", "type", "type_as"})
_CACHE_WORDS = frozenset({"cache_enabled", "set_autocast_cache_enabled"})


@fixes("PRC140")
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
        found = flow.origin(draft.facts.workspace, site)
        if not isinstance(found, str) or symbols.spelling(found)[0] != use.name:
            draft.unsafe(f"it assumes that this always comes from `{use.name.rpartition('.')[0]}`")
    elif other := deprecated.other_binding(draft.facts, use):
        draft.unsafe(f"it assumes that this is never what is bound at {other}")
        draft.because.append((other, "the name is also bound here"))
    if "autocast_" in kind and _uses_torchscript(draft.facts):
        draft.unsafe("TorchScript, which this project uses, may not take the device")
    if not finding.holders - draft.kept:
        old = kind == "autocast" and not spelling.may_have(draft, _PUBLIC_AMP)
        draft.replace(site, draft.syntax.spell(site, "torch.autocast" if old else new.successor))
    calls = [arguments.site] if arguments else []
    if arguments is None:
        calls = _not_called(draft, site, kind, new.device)
    elif kind.startswith("custom_"):
        arguments.append(f"device_type={device}")
    else:
        draft.add(Prepend(arguments.site, int(bound), (device,)))
        calls = _calls_of(draft, arguments.site, kind) if bound else calls
    if arguments and kind == "autocast":
        _keep_defaults(arguments, new.device, bound)
    for call in calls if kind in ("autocast", "GradScaler") else ():
        _note_type_tests(draft, use, call)


def _uses_torchscript(facts: Facts) -> bool:
    return any({"jit", "script"} <= facts.workspace.words(path) for path in facts.workspace.digests)


def _reimport(draft: Draft, alias: Site) -> None:
    home, name = deprecated.new_home(draft.facts, alias) or ("", "")
    bound = alias.node_as(ast.alias).asname
    if not spelling.may_have(draft, _PUBLIC_AMP):
        if name != "autocast":
            raise NoFix("the project's lowest PyTorch may not have `torch.amp`; raise it to 2.0")
        home = "torch"
    draft.add(Reimport(alias, home, name, bound))


def _not_called(draft: Draft, site: Site, kind: str, device: str) -> list[Site]:
    """Returns the calls that it is passed on to.

    The old classes derive from the new ones, so an annotation or a test may name those.
    """
    quoted = style.quoted(site.module, f'"{device}"')
    if kind.startswith("custom_") and site.node in syntax.decorators(site.parent):
        draft.wrap(site, "", f"(device_type={quoted})")
    elif isinstance(site.parent, ast.ClassDef):
        raise NoFix(f"derive from the new class, and have `__init__` give it {quoted} first")
    elif _is_tested_for(site):
        draft.unsafe("the test is now true of those made by the new name too")
    elif not _is_an_annotation(site):
        if kind.startswith("custom_") or not _is_only_called(draft.facts, site):
            raise NoFix(
                f"it is not called here; give {quoted} as the first argument wherever it is"
            )
        given = [quoted, *(_defaults(draft, site, device).values() if kind == "autocast" else ())]
        draft.wrap(
            site, f"{draft.syntax.spell(site, 'functools.partial')}(", f", {', '.join(given)})"
        )
        return _calls_of(draft, site, kind)
    return []


def _is_only_called(facts: Facts, value: Site) -> bool:
    ends = flow.destinations(facts.workspace, value)
    return bool(ends) and all(end.call for end in ends)


def _calls_of(draft: Draft, value: Site, kind: str) -> list[Site]:
    """Only `autocast` takes its arguments in another order than it did."""
    ends = flow.destinations(draft.facts.workspace, value)
    for end in ends:
        if end.call is None:
            draft.unsafe(f"it assumes that what goes to {end} is only called, and with keywords")
        elif kind == "autocast" and end.call.args:
            raise NoFix(f"write the arguments of the call at {end} as keywords, and run again")
    return [end.at(end.call) for end in ends if end.call] or [value]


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
    """By `isinstance`, or by `singledispatch` through an annotation."""
    outer = site.at(site.parent).parent if isinstance(site.parent, ast.Tuple) else site.parent
    function = next((n for n in site.ancestors() if isinstance(n, ast.FunctionDef)), None)
    if function and _is_an_annotation(site):
        return "register" in syntax.identifiers(*function.decorator_list)
    return syntax.called_name(outer) in ("isinstance", "issubclass")


def _defaults(draft: Draft, site: Site, device: str, *given: str) -> dict[str, str]:
    """The arguments that the old class reset, and the new one inherits from a region around it."""
    found = {}
    if "dtype" not in given:
        found["dtype"] = f"dtype={draft.syntax.dtype(site, symbols.DEFAULT_DTYPES[device])}"
    if "cache_enabled" not in given and _may_switch_the_cache_off(draft.facts):
        found["cache_enabled"] = "cache_enabled=True"
    return found


@remembered
def _may_switch_the_cache_off(facts: Facts) -> bool:
    if any(_CACHE_WORDS & facts.workspace.words(module.path) for module in facts.scripts):
        return True
    regions = (u for m in facts.scripts for u in deprecated.mentions(facts, m) if u.site.call)
    return any(
        syntax.argument(use.site.parent, 2 if use.name in symbols.DEPRECATED else 3)
        for use in regions
        if symbols.current(use.name) == symbols.AUTOCAST
    )


def _keep_defaults(arguments: Arguments, device: str, bound: bool) -> None:
    draft, site = arguments.draft, arguments.site
    unpacked = [argument for argument in arguments.all if argument.stars]
    if [argument.stars for argument in unpacked] not in ([], [2]):
        raise NoFix("its arguments are unpacked; add the device, and a `dtype` if they hold none")
    given = {}
    for position, name in enumerate(("enabled", "dtype", "cache_enabled"), bound):
        if argument := arguments.find(position, name):
            given[name] = argument.value.node
            if argument.keyword is None:
                arguments.rename(argument, name)
    is_idle = syntax.literal(given.get("enabled")) is False and _only_computes(draft, site)
    missing = _defaults(draft, site, device, *given, *["dtype"] * is_idle)
    if not unpacked:
        for keyword in missing.values():
            arguments.append(keyword)
    elif missing:
        entries = (f'"{name}": {keyword.partition("=")[2]}' for name, keyword in missing.items())
        draft.wrap(unpacked[0].value, style.quoted(site.module, f"{{{', '.join(entries)}, **"), "}")


def _only_computes(draft: Draft, region: Site) -> bool:
    """Whether a `with` block calls nothing but PyTorch's operations.

    A region that is off still sets the dtype, which a region inside it would inherit.
    """
    block = region.statement
    if not isinstance(block, ast.With) or block.items[-1].context_expr is not region.node:
        return False
    if syntax.yields(block):  # Other code runs inside it.
        return False
    imported = {use.site.node: use.name for use in deprecated.mentions(draft.facts, region.module)}
    for call in (call for statement in block.body for call in syntax.calls_in(statement)):
        name = imported.get(call.func) or f"torch.{getattr(call.func, 'attr', '')}"
        name = name.removeprefix("torch.")
        is_own = syntax.dotted(call.func)[:-1] == ("self",)
        is_own |= call.func not in imported and _is_defined(draft.facts, name)
        if is_own or not (name in _CASTS or signatures.of(name)):
            return False
    return True


def _is_defined(facts: Facts, name: str) -> bool:
    """Whether a module that has regions also has a function of this name."""
    nodes = (node for module in facts.scripts for node in module.binders.get(name, ()))
    return any(map(syntax.defined_name, nodes))


def _note_type_tests(draft: Draft, use: Use, call: Site) -> None:
    """What the new name makes is no instance of the old class."""
    facts = draft.facts
    for other in deprecated.uses(facts):
        is_base = isinstance(other.site.parent, ast.ClassDef)
        is_inert = _is_an_annotation(other.site) and not _is_tested_for(other.site)
        if other.name == use.name and not (other.site.call or is_base or is_inert):
            if _is_tested_for(other.site):
                draft.unsafe(f"the test at {other.site} must change with it")
            elif not _is_bound(other.site) and not _is_only_called(facts, other.site):
                draft.unsafe(f"the old class is kept at {other.site}, and may be tested for")
    kind = use.name.rpartition(".")[2]
    for module in facts.workspace.modules_with(kind):
        for test in filter(_is_tested_for, deprecated.called_so(module, kind)):
            path = flow.origin(facts.workspace, test)
            if path is None or (isinstance(path, str) and symbols.spelling(path)[0] == use.name):
                draft.unsafe(f"the test at {test} must change with it")
    for end in flow.destinations(facts.workspace, call):
        if (
            syntax.attribute_name(end.parent) == "__class__"
            or syntax.called_name(end.parent) == "type"
        ):
            draft.unsafe(f"its class is taken at {end}, and the new one has other arguments")
    draft.depends_on(claims.ANY_CLASS, call)
