"""Ports what else Keras 3 lacks in a statement that sets mixed precision up."""

from precision_lint.editing import style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import mends
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.keras import events, queries, spelling, vocabulary
from precision_lint.frameworks.keras.objects import Optimizer
from precision_lint.tensors.scaling import OptimizerCall

from ._names import replace_callee


@mends("PRC129")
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
    draft.unsafe("the current optimizer rounds otherwise, and serves only one set of variables")
