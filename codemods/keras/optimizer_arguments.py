"""Rewrites arguments of optimizers and of `compile` that changed their meaning."""

from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import mends
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.keras import events, origins, saved_config, spelling
from precision_lint.frameworks.keras.events import Access
from precision_lint.frameworks.keras.objects import Schedule
from precision_lint.interpreter.facts import Facts
from precision_lint.interpreter.objects import Function
from precision_lint.interpreter.values import NONE, Unknown
from precision_lint.tensors.scaling import Call
from precision_lint.workspace.modules import Module, Site

_BOTH_RATES = "both `lr` and `learning_rate` are given; keep the value of `lr`, which won"
_CONFIG_READERS = frozenset(
    {"get_config", "serialize", "_get_hyper", "_set_hyper", "_hyper", "getattr"}
)
_RATE_CALLBACKS = frozenset({"ReduceLROnPlateau", "LearningRateScheduler"})


@mends("PRC115")
def learning_rate(finding: Finding[Call], draft: Draft) -> None:
    call = finding.subject
    if _may_be_ignored_today(draft.facts, call):
        draft.unsafe("from TensorFlow 2.11 on, `lr` is ignored, so the rate may now change")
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
    if getattr(decay.value.node, "value", None) == 0:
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
    if _may_touch_the_rate(draft.facts, call):
        draft.unsafe("the rate becomes a schedule, which code that reads or sets it must allow for")
    schedule = spelling.keras(draft, finding.site, "optimizers.schedules.InverseTimeDecay")
    settings = f", decay_steps=1, decay_rate={decay.value.text})"
    if rate is None:
        default = "0.01" if kind == "SGD" else "0.001"
        arguments.replace(decay, f"learning_rate={schedule}({default}{settings}")
    else:
        draft.wrap(rate.value, f"{schedule}(", settings)
        arguments.remove(decay)


def _may_be_ignored_today(facts: Facts, call: Call) -> bool:
    """Keras 3 rejects `lr`. A later Keras 2 only warns, and takes the default rate."""
    if origins.predates(facts, call, origins.NEW_OPTIMIZERS):
        return False
    targets = facts.workspace.targets
    allows = any(origins.NEW_OPTIMIZERS <= each < origins.KERAS_3 for each in targets.tensorflows)
    return call.site.module.target == "keras2" or allows


def _in_config(draft: Draft, call: Call) -> None:
    """Rename `lr` in the one dictionary of the module that configures an optimizer with it."""
    module = call.site.module
    found = [saved_config.entries(node).get("config") for node in module.parents]
    found = [node for node in found if "lr" in saved_config.entries(node)]
    if "decay" in call.args.keywords or "learning_rate" in call.args.keywords or len(found) != 1:
        raise NoFix("the arguments come out of a dictionary; change them there")
    key = next(key for key in vars(found[0])["keys"] if getattr(key, "value", None) == "lr")
    if sum(getattr(node, "value", None) == "lr" for node in module.parents) > 1:
        raise NoFix("other code uses the key `lr` too; rename it to `learning_rate` everywhere")
    draft.replace(module.sites[key], module.source(key).replace("lr", "learning_rate"))


def _may_touch_the_rate(facts: Facts, call: Call) -> bool:
    """Whether any code names a rate, other than on something that is known to be no optimizer."""
    settings = {read.site.node for read, _ in facts.observed_in(events.SettingRead)}
    settings -= {access.site.node for access in facts.everywhere(Access)}
    for path in facts.workspace.imported_from({call.run.module.path}):
        used = facts.workspace.words(path)
        named = facts.workspace.module(path).attributes if used & {"lr", "learning_rate"} else {}
        rates = {*named.get("lr", ()), *named.get("learning_rate", ())}
        if used & _RATE_CALLBACKS or not rates <= settings:
            return True
        if used & {"lr", "learning_rate", "decay"} and _reads_by_name(facts.workspace.module(path)):
            return True
    return False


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
            draft.unsafe("it assumes that no caller out of sight passes a rate of its own")
    places = [bound, *(call.site for call in calls if not call.args.more)]
    found = [(a, a.find(None, "lr")) for a in (Arguments(draft, s) for s in dict.fromkeys(places))]
    if not any(rate for _, rate in found):
        raise NoFix("`lr` comes out of a dictionary; rename it to `learning_rate` there")
    for arguments, rate in found:
        if rate is not None:
            arguments.rename(rate, "learning_rate")
    draft.ties.add(bound)
