"""Moves a policy's loss scale to the optimizers that it governed.

A constant scale that alone governs a `compile` is written there. Any other stays on the policy
object, where a helper finds it through `model.dtype_policy`, just as `compile` used to.
"""

import ast
from collections.abc import Sequence

from precision_lint.editing import style
from precision_lint.editing.arguments import Argument, Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import escapes, events, helpers, policies, spelling, vocabulary
from precision_lint.frameworks.keras.helpers import Helper
from precision_lint.frameworks.keras.objects import Layer, Optimizer, Policy
from precision_lint.frameworks.keras.optimizers import kind_of
from precision_lint.interpreter.events import Event
from precision_lint.interpreter.facts import Facts
from precision_lint.interpreter.values import Const, Value
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

from . import _scales, _wrappers
from ._compile import Reach, is_from, optimizer_argument, reach_of, scale_by_policy
from ._names import replace_callee, restate_callee
from ._scales import Scale

POLICY_WITH_SCALE = Helper(
    "policy_with_loss_scale",
    '''
    def policy_with_loss_scale(name, loss_scale="auto"):
        """Return a policy that holds a loss scale for the optimizer."""
        policy = $keras.mixed_precision.Policy(name)
        if loss_scale not in ("auto", "USE_DEFAULT"):
            policy.loss_scale = loss_scale
        return policy
    ''',
)


@fixes("PRC104")
def move_scale(finding: Finding[list[events.PolicyMade]], draft: Draft) -> None:
    site, calls = finding.site, finding.subject
    made = [policy for call in calls for policy in call.result.of(Policy)]
    values = [policy.scale for policy in made if policy.scale is not None]
    arguments = Arguments(draft, site)
    given = arguments.find(1, "loss_scale")
    scale = _scales.read(draft, given.value, values) if given else None
    if given is not None and _is_default(arguments, given, scale):
        _scales.require_expressible(draft, values)
        _drop(draft, arguments, given, scale)
        return
    draft.depends_on(escapes.POLICY, site)
    reach = reach_of(draft, site, calls)
    if not reach.governed and not reach.possibly and not reach.is_read:
        draft.summary = "remove the scale, which no optimizer ever used"
        if given is not None and (scale is not None or style.is_simple(given.value.node)):
            _drop(draft, arguments, given, scale)
        else:
            _carry(draft, arguments, given, values)
        return
    _scales.require_expressible(draft, values)
    if given is not None and scale is not None and _is_settled(site, scale, reach):
        _drop(draft, arguments, given, scale)
        for place in reach.governed:
            _write_at(draft, place, scale)
    else:
        _carry(draft, arguments, given, values)
        for place in (*reach.governed, *reach.possibly):
            scale_by_policy(draft, place)
    fixed = any(kind_of(item) != "dynamic" for value in values for item in value.items)
    if fixed and not (scale and scale.kind == "none" and _is_settled(site, scale, reach)):
        _wrappers.note_saving(draft, [call for each in reach.governed.values() for call in each])


def _is_default(arguments: Arguments, given: Argument, scale: Scale | None) -> bool:
    name = arguments.find(0, "name")
    written = syntax.literal(name.value.node) if name else None
    if syntax.literal(given.value.node) in policies.DEFAULT_SCALE:
        return True
    default = _scales.DYNAMIC if written == "mixed_float16" else Scale("none")
    return (
        isinstance(written, str)
        and scale is not None
        and scale._replace(definition=None) == default
    )


def _is_settled(site: Site, scale: Scale, reach: Reach) -> bool:
    """Whether each `compile` always got this one scale, which can be written there."""
    for place, visits in reach.governed.items():
        literal = place.module is not site.module
        if any(keyword.arg is None for keyword in place.keywords):
            return False
        if not all(_scales.is_constant(part, literal=literal) for part in scale.parts):
            return False
        for call in visits:
            bare = all(isinstance(o, Optimizer) and o.scaling == "none" for o in call.scalers.items)
            ours = all(is_from(policy, site) for policy in call.policies.items)
            names = {policy.name for policy in call.policies.of(Policy)}
            if not (
                bare and ours and call.receiver.of(Layer) and len(names) == 1 and None not in names
            ):
                return False
    return not reach.possibly and not reach.is_read


def _drop(draft: Draft, arguments: Arguments, given: Argument, scale: Scale | None) -> None:
    restate_callee(draft, arguments.site)
    arguments.remove(given)
    if scale is not None and scale.definition is not None:
        draft.delete(scale.definition)


def _carry(
    draft: Draft, arguments: Arguments, given: Argument | None, values: Sequence[Value]
) -> None:
    """Keep the scale on the policy, as an attribute of the program's own."""
    site, statement = arguments.site, arguments.site.parent
    automatic = any(c.value in policies.DEFAULT_SCALE for value in values for c in value.of(Const))
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    named = len(targets) == 1 and style.is_simple(targets[0])
    if (
        given is None
        or automatic
        or not named
        or not _can_follow(draft.facts, given.value, site.at(targets[0]))
    ):
        replace_callee(draft, site, helpers.use(draft, site, POLICY_WITH_SCALE))
        return
    restate_callee(draft, site)
    comment = arguments.comment_after(given)
    arguments.remove(given)
    draft.after(site, f"{site.module.source(targets[0])}.loss_scale = {given.value.text}{comment}")


def _can_follow(facts: Facts, value: Site, target: Site) -> bool:
    """Whether the scale's text still means the same on a line of its own after the assignment."""
    parts = list(ast.walk(value.node))
    reads_target = any(
        isinstance(part, ast.expr) and syntax.same(part, target.node) for part in parts
    )
    # Another fix may have to rewrite these where they stand.
    plain = "\n" not in value.text and not any(
        facts.at(value.at(part), Event) for part in parts if isinstance(part, ast.expr)
    )
    return not reads_target and style.owns_its_lines(value.module, value.statement) and plain


def _write_at(draft: Draft, site: Site, scale: Scale) -> None:
    given, call = optimizer_argument(draft, site), draft.facts.at(site, events.Compiled)[0]
    keras3, both = site.module.target == "keras3", _wrappers.runs_on_both(draft)
    if scale.kind == "none" and call.policies.of(Policy)[0].name != "mixed_float16":
        return
    if scale.kind == "none" and keras3 and not both:
        Arguments(draft, site).append("auto_scale_loss=False")
        return
    settings = "".join(map(str, scale.arguments(keras3, copied=True)))
    if not keras3 or scale.kind == "dynamic":
        wrapper = spelling.keras(draft, site, "mixed_precision.LossScaleOptimizer")
    elif both:
        wrapper, settings = _wrappers.with_loss_scale(draft, site), settings.partition("=")[2]
    else:
        wrapper = helpers.use(draft, site, _wrappers.FIXED)
    before, after = f"{wrapper}(", f", {settings})" if settings else ")"
    name = "rmsprop" if given is None else syntax.literal(given.value.node)
    if known := isinstance(name, str) and vocabulary.OPTIMIZERS.get(name.lower()):
        text = f"{before}{spelling.keras(draft, site, f'optimizers.{known}')}(){after}"
        if given is None:
            Arguments(draft, site).append(f"optimizer={text}")
        else:
            draft.replace(given.value, text)
    elif given is not None:
        visits = draft.facts.at(site, events.Compiled)
        if any(not visit.args.first("optimizer").only(Optimizer) for visit in visits):
            before, after = f"{before}{spelling.keras(draft, site, 'optimizers.get')}(", f"){after}"
        draft.wrap(given.value, before, after)
