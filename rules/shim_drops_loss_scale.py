import ast
from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events, policies
from precision_lint.interpreter.events import RuledOut
from precision_lint.interpreter.facts import Facts
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site

_TAKE_A_SCALE = ("Policy", "PolicyV1", "LossScaleOptimizer", "LossScaleOptimizerV1")
_KEEP_A_SCALE = frozenset(
    {"initial_scale", "dynamic", "dynamic_growth_steps", "loss_scale_factor", "auto_scale_loss"}
)


@rule("PRC131", "shim-drops-loss-scale")
def check(facts: Facts) -> Iterator[Finding[None]]:
    """Code that supports two versions gives a loss scale only to the old one.

    The arm for the old API never runs on the target, so nothing raises. The new arm gets the
    default, and the program trains with another scale than it did.

    Bad:
        if hasattr(tf.keras.mixed_precision, "set_global_policy"):
            optimizer = tf.keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())
        else:
            optimizer = tf.keras.mixed_precision.experimental.LossScaleOptimizer(
                keras.optimizers.SGD(), loss_scale=128
            )

    Good:
        optimizer = tf.keras.mixed_precision.LossScaleOptimizer(
            keras.optimizers.SGD(), dynamic=False, initial_scale=128
        )

    Fix: None: the default may be what its author wants on new versions.
    """
    ruled_out = [each.site for each in facts.observed(RuledOut)]
    setting_up = facts.events(events.PolicyMade, events.PolicySet, events.WrapperMade)
    for old in ruled_out:
        new = [call.site for call in setting_up if call.site.module is old.module]
        new = [site for site in new if site.scope is old.scope]
        for call in syntax.calls_in(old.node) if new else ():
            takes_one = syntax.called_name(call) in _TAKE_A_SCALE
            scale = syntax.argument(call, 1, "loss_scale") if takes_one else None
            if (
                scale
                and not _is_default(call, scale)
                and not _is_kept(facts, old, scale, ruled_out)
            ):
                yield Finding(
                    old.at(call),
                    f"only old versions get the loss scale `{ast.unparse(scale)}`",
                    "give it to the optimizer in the new arm too, or delete the old arm",
                    None,
                    [(new[0], "the target runs this instead")],
                )


def _is_default(call: ast.Call, scale: ast.expr) -> bool:
    name = getattr(syntax.argument(call, 0, "name"), "value", None)
    default = None if isinstance(name, str) and name != "mixed_float16" else "dynamic"
    if isinstance(scale, ast.Call):
        return syntax.called_name(scale) == "DynamicLossScale" and not scale.args + scale.keywords
    value = scale.value if isinstance(scale, ast.Constant) else ...
    return isinstance(value, bool) or value in (default, *policies.DEFAULT_SCALE)


def _is_kept(facts: Facts, old: Site, scale: ast.expr, ruled_out: list[Site]) -> bool:
    """Whether what runs sets a scale in any way, or is given this one."""
    for made in facts.everywhere(events.WrapperMade, events.Compiled, events.OptimizerMade):
        positional = isinstance(made, events.WrapperMade) and made.args.positional[1:]
        if positional or not _KEEP_A_SCALE.isdisjoint(made.args.keywords):
            return True
    if isinstance(scale, ast.Constant):
        return False
    dead = {site.node for site in ruled_out}
    others = (n for n in ast.walk(old.scope) if type(n) is type(scale) and syntax.same(n, scale))
    given = (old.at(n) for n in others if isinstance(old.at(n).parent, ast.Call | ast.keyword))
    value = variables.lookup(old.at(scale)).only_value if isinstance(scale, ast.Name) else None
    is_dynamic = value is not None and syntax.literal(value.node) == "dynamic"
    return is_dynamic or any(dead.isdisjoint(site.ancestors()) for site in given)
