"""What the fixes for gradients share: the helpers that move them in and out of scale."""

import ast

from precision_lint.editing import style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.findings import NoFix
from precision_lint.frameworks.keras import helpers, training
from precision_lint.frameworks.keras.helpers import Helper
from precision_lint.interpreter.objects import Mapping
from precision_lint.tensors.scaling import GradientsTaken
from precision_lint.tensors.tensor import Tensor, Variable
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site

UNSCALE = Helper(
    "unscale_gradients",
    '''
    def unscale_gradients(optimizer, gradients):
        """Return the true gradients of a scaled loss."""
        scale = optimizer.scale_loss(1.0)
        return [None if g is None else $keras.ops.divide(g, scale) for g in gradients]
    ''',
    beside="rescale_gradients",
)
RESCALE = Helper(
    "rescale_gradients",
    '''
    def rescale_gradients(optimizer, grads_and_vars):
        """Multiply true gradients by the scale that the optimizer divides by."""
        scale = optimizer.scale_loss(1.0)
        return [
            (None if g is None else $keras.ops.multiply(g, scale), variable)
            for g, variable in grads_and_vars
        ]
    ''',
)


def receiver(site: Site) -> Site:
    """The object whose method a call calls, if it can be written a second time."""
    if site.receiver is None or not style.is_simple(site.receiver.node):
        raise NoFix(f"assign the optimizer at {site} to a variable, and run again")
    return site.receiver


def _on_keras3(optimizer: Site) -> str:
    """An optimizer's text, for a copy that the fix of the original will not reach."""
    node = optimizer.node
    if not isinstance(node, ast.Attribute) or node.attr not in ("_optimizer", "inner_optimizer"):
        return optimizer.text
    return unwrapped(optimizer.at(node.value))


def unwrapped(optimizer: Site) -> str:
    """Text for the inner optimizer of one that may not be wrapped."""
    text = optimizer.text
    return style.quoted(optimizer.module, f'getattr({text}, "inner_optimizer", {text})')


def rescale(draft: Draft, apply: Site) -> None:
    """Have a call of `apply_gradients` scale the true gradients that it is given."""
    function = apply.node_as(ast.Call).func
    arguments = Arguments(draft, apply)
    if syntax.attribute_name(function) == "apply" and len(arguments.all) == 2:
        grads, variables = arguments.all
        opening = f"{helpers.use(draft, apply, RESCALE)}({_on_keras3(receiver(apply))}, zip("
        draft.rename_attribute(apply.at(function), "apply_gradients")
        arguments.replace(grads, opening, grads.value, ", ", variables.value, "))")
        arguments.remove(variables)
        return
    if syntax.attribute_name(function) != "apply_gradients":
        raise NoFix(f"call `apply_gradients` at {apply} directly, and run again")
    pairs = arguments.require(0, "grads_and_vars")
    if (syntax.called_name(pairs.value.node) or "").startswith(RESCALE.name):
        return
    helper = helpers.use(draft, apply, RESCALE)
    draft.wrap(pairs.value, f"{helper}({_on_keras3(receiver(apply))}, ", ")")


def unscale_at(draft: Draft, taken: Site, optimizer: Site) -> None:
    """Unscale gradients as soon as they are taken."""
    if optimizer.module is not taken.module or optimizer.scope is not taken.scope:
        raise NoFix("pass the optimizer to the code that takes the gradients, and run again")
    sources = [call.args.get(1, "sources") for call in draft.facts.at(taken, GradientsTaken)]
    if any(value is None or value.has(Tensor, Variable, Mapping) for value in sources):
        raise NoFix("the gradients may not be a list; unscale them by hand")
    if taken.module.target == "keras3":
        draft.wrap(taken, f"{helpers.use(draft, taken, UNSCALE)}({optimizer.text}, ", ")")
    else:
        draft.wrap(taken, f"{optimizer.text}.get_unscaled_gradients(", ")")


def remove_call(draft: Draft, site: Site) -> None:
    """Replace `optimizer.method(x)` by `x`, and drop the statement if that leaves `x = x`."""
    argument = Arguments(draft, site).require(0, "grads").value
    statement = site.parent
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    if [site.module.source(target) for target in targets] != [argument.text]:
        draft.replace(site, argument)
        return
    draft.delete_with_guard(site)


def direct_applications(call: Site) -> set[Site] | None:
    """The calls of `apply_gradients` that get what a call returns, if nothing else does."""
    found, pending = set(), [(call, False)]
    for use, paired in pending:
        outer = use.module.parents[use.parent] if type(use.parent) is ast.keyword else use.parent
        name = syntax.called_name(outer)
        if use.scope is not call.scope:  # It may run after another step has moved the scale.
            return None
        match outer:
            case ast.Assign([ast.Name() as target]):
                reads = variables.reached(use.at(target))
                pending += [(read, paired) for read in reads if (read, paired) not in pending]
            case ast.IfExp(test) if test is not use.node:
                pending.append((use.at(outer), paired))
            case ast.Call(ast.Name("zip" | "list" | "tuple"), [first, *_]) if first is use.node:
                pending.append((use.at(outer), paired or name == "zip"))
            case _ if paired and name == "apply_gradients":
                found.add(use.at(outer))
            case _:
                return None
    return found if all(training.same_receiver(apply, call) for apply in found) else None
