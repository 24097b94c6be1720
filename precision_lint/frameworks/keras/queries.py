"""Questions about the facts that several rules and codemods ask."""

import ast
from collections.abc import Iterator, Sequence

from precision_lint.frameworks.keras import events, symbols
from precision_lint.frameworks.keras.events import Access
from precision_lint.frameworks.keras.objects import Optimizer, Policy
from precision_lint.interpreter.events import Run
from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.interpreter.values import ALWAYS, Condition, Unknown, Value, possible
from precision_lint.tensors.dtypes import EXACT_INTEGERS
from precision_lint.tensors.observations import Mismatch, Weighs
from precision_lint.tensors.scaling import Call, OptimizerCall
from precision_lint.tensors.taints import steps_from
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module, Site

_NUMPY_BEHAVIOR = frozenset({"experimental_enable_numpy_behavior", "enable_numpy_behavior"})
_BACKENDS = _NUMPY_BEHAVIOR | {"jax", "torch", "tensorflow"}


def live_policies(value: Value, *conditions: Condition) -> Iterator[tuple[Policy, Condition]]:
    for policy, condition in value.cases(Policy):
        if possible(condition, *conditions):
            yield policy, condition


def layers_of(run: Run) -> list[events.LayerMade]:
    return [event for event in run.events if isinstance(event, events.LayerMade)]


def policies_before(call: Call) -> list[Value]:
    """Those of the layers that exist at a call, or else the global one."""
    built = [layer.policy for layer in layers_of(call.run) if layer.order < call.order]
    return built or [call.policy]


def policies_with(call: Call, condition: Condition = ALWAYS) -> Iterator[Policy]:
    """The policies that layers get in a run that makes this call.

    Where each hangs on its own conditions in its own function, those may be linked in ways that
    cannot be seen, so the pair does not count.
    """
    later = [layer for layer in layers_of(call.run) if layer.order >= call.order]
    built = [layer.policy.when(layer.condition) for layer in later]
    ours = call.condition | condition
    for value in built or [end.policy for end in call.run.history(events.RunEnded)[-1:]]:
        for policy, _ in live_policies(value, ours):
            setter = policy.set_by
            if setter and setter.order < call.order and policy not in call.policy.items:
                continue
            theirs = setter.condition if setter else ALWAYS
            if (
                theirs <= ours
                or ours <= theirs
                or (setter and setter.site.scope is call.site.scope)
            ):
                yield policy


def layer_roots(facts: Facts, module: Module | None = None) -> set[str]:
    """Which Keras a module, or the whole group, takes its layers from."""
    made = facts.observed_in(events.LayersMade)
    return {layers.root for layers, _ in made if module in (None, layers.site.module)}


def output_heads(facts: Facts) -> dict[Site, list[events.Output]]:
    """The half-precision softmaxes and sigmoids that end a model, as opposed to a part of one."""
    weighing = {(use.producer, run) for use, run in facts.observed_in(Weighs)}
    found: dict[Site, list[events.Output]] = {}
    for output, run in facts.observed_in(events.Output):
        counts = output.used or not facts.is_guess(run)
        if (
            counts
            and (output.producer, run) not in weighing
            and facts.focus in (None, output.site.module)
        ):
            found.setdefault(output.site, []).append(output)
    return found


@remembered
def operators_promote(facts: Facts) -> bool:
    """Whether `+` and the like may promote, as on JAX or torch, or if TensorFlow is told to."""
    loaded = facts.workspace.imported_from(run.module.path for run in facts.runs)
    words = {word for path in loaded for word in _BACKENDS & facts.workspace.words(path)}
    return bool(words & _NUMPY_BEHAVIOR) or (bool(words) and "tensorflow" not in words)


def needs_float32(facts: Facts, clash: Mismatch) -> bool:
    """Whether to bring the half tensor up, since the arithmetic is a loss, a norm or an angle."""
    if not clash.lead.is_half:
        return False
    span, later = clash.stray.range, steps_from(facts, clash.site)
    if span and (
        span.extreme or (clash.stray.counts_to or 0) > EXACT_INTEGERS[clash.lead.dtype or ""]
    ):
        return True
    if clash.name in ("multiply", "divide", "matmul") and any(
        s.name in ("sin", "cos") for s in later
    ):
        return True
    if clash.stray.dtype != "float32":
        return False
    if not clash.inside and not clash.lead.symbolic:
        return True
    return clash.source.how == "upcast" and any(step.ends or step.fixed for step in later)


def policy_names(facts: Facts) -> list[events.OddPolicyName]:
    return [odd for odd in facts.observed(events.OddPolicyName) if not expects_error(odd.call)]


def family(made: Call | None) -> str:
    """Whose optimizer a call makes: `keras`, its `legacy` classes, or TensorFlow `v1`."""
    api = made.api if made else None
    if api is None or api.name.startswith("mp."):
        return "keras"
    if api.name.startswith("tf."):
        return "v1"
    old = ".legacy." in api.name or "optimizer_v2" in api.name
    return "legacy" if old or api.path.startswith(symbols.DETACHED_ROOT) else "keras"


def optimizer_families(call: OptimizerCall) -> set[str]:
    """The families of the optimizers that reach a call, `unknown` among them."""
    return {
        family(item.made) if isinstance(item, Optimizer) and item.cls is None else "unknown"
        for item in call.scalers.items
    }


def sets_up_precision(facts: Facts, call: Call) -> bool:
    """Whether a call's run or module sets a policy or wraps an optimizer."""
    kinds = events.PolicySet, events.WrapperMade, events.RewriteEnabled
    in_module = any(other.site.module is call.site.module for other in facts.everywhere(*kinds))
    return in_module or bool(call.run.history(*kinds))


def is_wrapper(facts: Facts, visits: Sequence[Access]) -> bool:
    """Whether an attribute is taken from a wrapper, or from an unknown that must be one."""
    if any(o.is_wrapper for visit in visits for o in visit.scalers.of(Optimizer)):
        return True
    first = visits[0]
    if any(type(item) is not Unknown for visit in visits for item in visit.receiver.items):
        return False
    if first.name == "lr":
        ours = [c for c in facts.everywhere(events.Compiled) if c.run.module is first.site.module]
        return any(o.is_wrapper and not o.assumed for c in ours for o in c.result.of(Optimizer))
    return first.name == "loss_scale" and not first.stored


def carries_scales(facts: Facts) -> bool:
    """Whether the project stores a `loss_scale` on its policies, as the fix for one may."""
    stores = [a for a in facts.everywhere(Access) if a.stored and a.name == "loss_scale"]
    return any(access.receiver.has(Policy) for access in stores)


def wrapper_checks(facts: Facts) -> Iterator[events.WrapperTest]:
    """The tests for a wrapper that ask whether an optimizer scales, and know of no other way."""
    for call in facts.events(events.WrapperTest):
        used = syntax.words(call.site.statement)
        scales = {"scale_loss", "get_scaled_loss", "get_unscaled_gradients", "loss_scale"} & used
        scales |= {"initial_scale", "dynamic_scale"} & used
        if "loss_scale_factor" not in used and ("inner_optimizer" not in used or scales):
            yield call


def expects_error(site: Site) -> bool:
    """Whether a test asserts that this code raises, as `pytest.raises` and `assertRaises` do."""
    blocks = [node for node in site.ancestors() if isinstance(node, ast.With)]
    managers = (syntax.called_name(item.context_expr) or "" for b in blocks for item in b.items)
    return any(name == "raises" or name.startswith("assertRaises") for name in managers)
