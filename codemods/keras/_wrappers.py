"""The helpers that give an optimizer a fixed loss scale, or one that only a run knows."""

from collections.abc import Iterable

from precision_lint.editing.draft import Draft
from precision_lint.frameworks.keras import events, helpers
from precision_lint.frameworks.keras.helpers import Helper
from precision_lint.frameworks.keras.objects import LossScale
from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.tensors.scaling import Call
from precision_lint.workspace.modules import Site

# Its name begins as that of every wrapper has, since programs test for that.
FIXED = Helper(
    "LossScaleOptimizerFixed",
    '''
    @$keras.utils.register_keras_serializable()
    class LossScaleOptimizerFixed($keras.mixed_precision.LossScaleOptimizer):
        """Keeps one loss scale. Loading a model saved with it needs this class."""

        dynamic = False

        def __init__(self, inner_optimizer, initial_scale, **kwargs):
            kwargs["dynamic_growth_steps"] = 2**31 - 1
            super().__init__(inner_optimizer, initial_scale, **kwargs)

        def check_finite(self, grads):
            return $keras.ops.convert_to_tensor(True)
    ''',
)


def runs_on_both(draft: Draft) -> bool:
    """Whether a fix for Keras 3 should also run on the tf-keras that the project has."""
    return draft.facts.workspace.targets.has_both


def note_saving(draft: Draft, calls: Iterable[Call]) -> None:
    """On Keras 3, a model that is saved with a fixed scale refers to the helper's class."""
    runs = {call.run for call in calls if call.site.module.target == "keras3"}
    for saved, run in draft.facts.observed_in(events.Saved):
        if run in runs or run.before in runs:
            needs = f"needs the class `{FIXED.name}`, or `compile=False`"
            draft.unsafe(f"whoever loads the model that is saved at {saved.site} {needs}")
            return


def _use(draft: Draft, site: Site, head: str, scale: str) -> str:
    """A function that ends by wrapping its `optimizer` for a fixed scale."""
    keras2 = f"return wrapper(optimizer, dynamic=False, initial_scale={scale})\n"
    name = head.removeprefix("def ").partition("(")[0]
    if site.module.target == "keras2":
        return helpers.use(
            draft, site, Helper(name, f"{head}    {keras2}", beside="with_loss_scale")
        )
    if runs_on_both(draft):
        head += f'    if not hasattr(optimizer, "scale_loss"):  # tf-keras\n        {keras2}'
    source = f"{head}    return {FIXED.name}(optimizer, {scale})\n"
    return helpers.use(draft, site, Helper(name, source, uses=FIXED))


@remembered
def _object_arms(facts: Facts) -> str:
    """The lines that unpack `LossScale` objects, if the project makes any that reach a helper."""
    calls = facts.events(events.WrapperMade, events.PolicyMade, events.RewriteEnabled)
    values = [value for call in calls for value in call.args.values()[1:]]
    kinds = {scale.kind for value in values for scale in value.of(LossScale)}
    arms = {
        "DynamicLossScale": (
            "        return wrapper(\n"
            "            optimizer,\n"
            "            initial_scale=loss_scale.initial_loss_scale,\n"
            "            dynamic_growth_steps=loss_scale.increment_period,\n"
            "        )\n"
        ),
        "FixedLossScale": "        loss_scale = float(loss_scale())\n",
    }
    return "".join(
        f"    if isinstance(loss_scale, $tf.compat.v1.mixed_precision.{kind}):\n{body}"
        for kind, body in arms.items()
        if kind in kinds
    )


_WRAPPER = "    wrapper = $keras.mixed_precision.LossScaleOptimizer\n"
_DYNAMIC = '    if loss_scale == "dynamic":\n        return wrapper(optimizer)\n'


def with_loss_scale(draft: Draft, site: Site) -> str:
    """Takes the arguments of the legacy wrapper."""
    head = (
        "def with_loss_scale(optimizer, loss_scale):\n"
        '    """Give the optimizer a loss scale: "dynamic", or a fixed number."""\n'
    )
    return _use(draft, site, head + _WRAPPER + _DYNAMIC + _object_arms(draft.facts), "loss_scale")


def with_policy_loss_scale(draft: Draft, site: Site) -> str:
    """Does what `compile` did with the scale of the model's policy."""
    head = (
        "def with_policy_loss_scale(model, optimizer):\n"
        '    """Give the optimizer the loss scale that the policy of the model holds."""\n'
        f"{_WRAPPER}"
        "    optimizer = $keras.optimizers.get(optimizer)\n"
        '    default = "dynamic" if model.dtype_policy.name == "mixed_float16" else None\n'
        '    loss_scale = getattr(model.dtype_policy, "loss_scale", default)\n'
        "    if isinstance(optimizer, wrapper) or not (loss_scale or default):\n"
        "        return optimizer\n"
        f"{_DYNAMIC}{_object_arms(draft.facts)}"
        "    # A fixed scale of 1 stops compile() from adding a dynamic one.\n"
    )
    return _use(draft, site, head, "loss_scale or 1")


def keras2_signature(draft: Draft, site: Site) -> str:
    head = (
        "def loss_scale_optimizer(\n"
        "    inner_optimizer, dynamic=True, initial_scale=None, dynamic_growth_steps=None\n"
        "):\n"
        '    """Give the optimizer a dynamic or a fixed loss scale."""\n'
        f"{_WRAPPER}"
        "    optimizer = inner_optimizer\n"
        "    if dynamic:\n"
        "        return wrapper(\n"
        "            optimizer,\n"
        "            initial_scale=initial_scale or 2.0**15,\n"
        "            dynamic_growth_steps=dynamic_growth_steps or 2000,\n"
        "        )\n"
    )
    return _use(draft, site, head, "initial_scale")
