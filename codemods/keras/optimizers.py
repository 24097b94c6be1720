"""Migrates optimizers and calls of `compile`, whose arguments and base classes changed."""

from pathlib import Path

from precision_lint.editing import safety, style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.keras import (
    events,
    helpers,
    legacy,
    queries,
    saved_config,
    spelling,
    symbols,
    versions,
    vocabulary,
)
from precision_lint.frameworks.keras.events import Access
from precision_lint.frameworks.keras.helpers import Helper
from precision_lint.frameworks.keras.objects import Optimizer, Schedule
from precision_lint.interpreter.facts import Facts
from precision_lint.interpreter.objects import Function
from precision_lint.interpreter.values import NONE, Unknown
from precision_lint.tensors.scaling import Call, OptimizerCall
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module, Site

from ._names import replace_callee

_BOTH_RATES = "both `lr` and `learning_rate` are given; keep the value of `lr`, which won"
_CONFIG_READERS = frozenset(
    {"get_config", "serialize", "_get_hyper", "_set_hyper", "_hyper", "getattr"}
)
_RATE_CALLBACKS = frozenset({"ReduceLROnPlateau", "LearningRateScheduler"})


@fixes("PRC115")
def learning_rate(finding: Finding[Call], draft: Draft) -> None:
    call = finding.subject
    if reason := _ignored_today(draft.facts, call):
        draft.unsafe(f"{reason}, so the rate may now change")
    if not versions.predates(draft.facts, call, versions.NEW_OPTIMIZERS):
        safety.is_not_caught(draft, finding.site, callers=0)
    if isinstance(call, events.OptimizerConfigured):
        _in_config(draft, call)
        return
    arguments = Arguments(draft, finding.site)
    rate = arguments.find(0, "learning_rate")
    bound = call.args.bound_at
    if bound is not None and "decay" not in call.args.keywords and not arguments.unpacks:
        _through_partial(draft, bound)
        return
    if "lr" in call.args.keywords:
        if rate is not None:
            raise NoFix(_BOTH_RATES)
        rate = arguments.require(None, "lr")
        arguments.rename(rate, "learning_rate")
    if "decay" not in call.args.keywords:
        return
    decay = arguments.require(None, "decay")
    if syntax.literal(decay.value.node) == 0:
        arguments.remove(decay)
        return
    assert call.api is not None
    kind = call.api.name.rpartition(".")[2]
    if kind == "Optimizer":
        if rate is None:
            raise NoFix("the default rate depends on the class; write the rate in this call")
        draft.unsafe(
            "it assumes that the optimizer is not Nadam, whose `decay` meant another thing"
        )
    if kind == "Nadam":
        raise NoFix("Nadam's `decay` set its momentum schedule, which is now fixed")
    if rate is None and arguments.unpacks:
        raise NoFix("write the learning rate in this call, and run again")
    given = [c.args.get(0, "lr", "learning_rate") or NONE for c in draft.facts.at(call.site, Call)]
    if any(value.has(Schedule, Function) for value in given):
        raise NoFix("fold the decay into the schedule that is already there")
    if any(item.label is None for value in given for item in value.of(Unknown)):
        draft.unsafe("it assumes that the learning rate is a number, and not yet a schedule")
    workspace = draft.facts.workspace
    words = {p: workspace.words(p) for p in workspace.imported_from({call.run.module.path})}
    if setters := [name for used in words.values() for name in used & _RATE_CALLBACKS]:
        draft.unsafe(f"the rate becomes a schedule, which `{min(setters)}` cannot set")
    elif _may_touch_the_rate(draft.facts, words):
        draft.unsafe("the rate becomes a schedule, which code that reads or sets it must allow for")
    schedule = spelling.keras(draft, finding.site, "optimizers.schedules.InverseTimeDecay")
    settings = f", decay_steps=1, decay_rate={decay.value.text})"
    if rate is None:
        default = "0.01" if kind == "SGD" else "0.001"
        arguments.replace(decay, f"learning_rate={schedule}({default}{settings}")
    else:
        draft.wrap(rate.value, f"{schedule}(", settings)
        arguments.remove(decay)


def _ignored_today(facts: Facts, call: Call) -> str:
    """A later Keras 2 rejects `decay` and only warns of `lr`. Keras 3 does the opposite."""
    keras3, given = call.site.module.target == "keras3", call.args.keywords
    if "lr" not in given and given.get("decay", NONE).literal() == 0:
        return ""
    if keras3 and "lr" not in given and not versions.predates(facts, call, versions.KERAS_3):
        return "Keras 3 ignores `decay`"
    allowed = facts.workspace.targets.tensorflows
    is_between = any(versions.NEW_OPTIMIZERS <= each < versions.KERAS_3 for each in allowed)
    if (is_between or not keras3) and not versions.predates(facts, call, versions.NEW_OPTIMIZERS):
        return "from TensorFlow 2.11 on, `lr` is ignored"
    return ""


def _in_config(draft: Draft, call: Call) -> None:
    """Rename `lr` in the one dictionary of the module that configures an optimizer with it."""
    module = call.site.module
    found = [saved_config.entries(node).get("config") for node in module.parents]
    found = [node for node in found if "lr" in saved_config.entries(node)]
    if "decay" in call.args.keywords or "learning_rate" in call.args.keywords or len(found) != 1:
        raise NoFix("the arguments come out of a dictionary; change them there")
    key = next(key for key in vars(found[0])["keys"] if syntax.literal(key) == "lr")
    if sum(syntax.literal(node) == "lr" for node in module.parents) > 1:
        raise NoFix("other code uses the key `lr` too; rename it to `learning_rate` everywhere")
    draft.replace(module.sites[key], module.source(key).replace("lr", "learning_rate"))


def _may_touch_the_rate(facts: Facts, words: dict[Path, set[str]]) -> bool:
    """Whether any code names a rate, other than on something that is known to be no optimizer."""
    settings = {read.site.node for read, _ in facts.observed_in(events.SettingRead)}
    settings -= {access.site.node for access in facts.everywhere(Access)}
    for path, used in words.items():
        named = facts.workspace.module(path).attributes if used & {"lr", "learning_rate"} else {}
        rates = {*named.get("lr", ()), *named.get("learning_rate", ())}
        if not rates <= settings:
            return True
        if "get_config" in used and _lists_a_config(facts.workspace.module(path)):
            return True
        if used & {"lr", "learning_rate", "decay"} and _reads_by_name(facts.workspace.module(path)):
            return True
    return False


def _lists_a_config(module: Module) -> bool:
    owners = (node.value for node in module.attributes.get("get_config", ()))
    return any(syntax.called_name(owner) != "super" for owner in owners)


def _reads_by_name(module: Module) -> bool:
    """As `get_config()["learning_rate"]` and `getattr(optimizer, "lr")` do."""
    readers = _CONFIG_READERS.intersection([*module.attributes, *module.names])
    return bool(readers and module.strings & {"lr", "learning_rate", "decay"})


def _through_partial(draft: Draft, bound: Site) -> None:
    """Rename `lr` in a `functools.partial` and in all its calls, since theirs replaces its own."""
    calls = [
        call for call in draft.facts.events(events.OptimizerMade) if call.args.bound_at == bound
    ]
    for args in (call.args for call in calls):
        if "lr" in args.keywords and (args.positional or "learning_rate" in args.keywords):
            raise NoFix(_BOTH_RATES)
        if args.more:
            draft.unsafe("it assumes that no outside caller passes a rate of its own")
    places = [bound, *(call.site for call in calls if not call.args.more)]
    found = [(a, a.find(None, "lr")) for a in (Arguments(draft, s) for s in dict.fromkeys(places))]
    if not any(rate for _, rate in found):
        raise NoFix("`lr` comes out of a dictionary; rename it to `learning_rate` there")
    for arguments, rate in found:
        if rate is not None:
            arguments.rename(rate, "learning_rate")
    draft.ties.add(bound)


LEGACY = Helper(
    "legacy_optimizers",
    """
    legacy_optimizers = getattr($keras.optimizers, "legacy", $keras.optimizers)
    """,
)
"""`legacy` is new in TensorFlow 2.9, and the target begins at 2.4."""


@fixes("PRC130")
def legacy_base(finding: Finding[Call], draft: Draft) -> None:
    site = finding.site
    call = finding.subject
    assert call.api is not None
    base, name = call.api, call.api.name.rpartition(".")[2]
    if site.module.target == "keras3":
        raise NoFix("Keras 3 has no legacy optimizers; port the class to `build` and `update_step`")
    workspace = draft.facts.workspace
    for path in sorted(workspace.imported_from({call.run.module.path})):
        names = workspace.words(path) & {"Optimizer", name}
        module = workspace.module(path) if names else site.module
        found = [
            n
            for word in names
            for n in (*module.attributes.get(word, ()), *module.names.get(word, ()))
        ]
        old = [node for node in found if "legacy" not in syntax.dotted(node)]
        if any(legacy.enclosing_check(module.sites[node]) for node in old):
            draft.unsafe(f"the `isinstance` in {path.name} may have to accept the legacy class too")
            break
    root = symbols.keras_root(base.path) or spelling.TF_KERAS
    home = helpers.use(draft, site, LEGACY._replace(root=root))
    draft.replace(site, f"{home}.{name}")


@fixes("PRC129")
def leftover(finding: Finding[OptimizerCall], draft: Draft) -> None:
    call = finding.subject
    gone = [name for name in vocabulary.KERAS2_COMPILE_ONLY if name in call.args.keywords]
    if isinstance(call, events.Compiled) and call.third_is_metrics:
        _name_positions(Arguments(draft, call.site))
    elif gone:
        _drop_arguments(Arguments(draft, call.site), gone)
    else:
        _current_optimizers(draft, call)


def _name_positions(arguments: Arguments) -> None:
    positional = [given for given in arguments.all if given.keyword is None]
    if any(given.stars for given in positional) or len(positional) > 4:
        raise NoFix("pass every argument after `loss` by name")
    for given, name in list(zip(positional, vocabulary.KERAS2_COMPILE, strict=False))[2:]:
        arguments.rename(given, name)


def _drop_arguments(arguments: Arguments, names: list[str]) -> None:
    for name in names:
        given = arguments.require(None, name)
        idle = given.value.text == "None" or name == "experimental_run_tf_function"
        if name == "experimental_steps_per_execution" and not idle:
            arguments.rename(given, "steps_per_execution")
        elif idle and style.is_simple(given.value.node):
            arguments.remove(given)
        else:
            raise NoFix(f"nothing takes the place of `{name}`")


def _current_optimizers(draft: Draft, call: OptimizerCall) -> None:
    visits = draft.facts.at(call.site, OptimizerCall)
    for made in (optimizer.made for visit in visits for optimizer in visit.scalers.of(Optimizer)):
        if made is None or made.api is None or queries.family(made) == "keras":
            continue
        name = made.api.name.rpartition(".")[2]
        if queries.family(made) == "v1" or name not in vocabulary.OPTIMIZERS.values():
            raise NoFix("Keras 3 has no optimizer with the same arguments; choose one")
        if getattr(vars(made.site.node).get("func"), "attr", name) != name:
            raise NoFix(f"the class at {made.site} is chosen at run time; change it there")
        replace_callee(draft, made.site, spelling.keras(draft, made.site, f"optimizers.{name}"))
    draft.unsafe("the current optimizer rounds differently, and serves only one set of variables")
