"""Replaces the functions that the stable API never had."""

from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import mends
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events, helpers, legacy
from precision_lint.frameworks.keras.helpers import Helper
from precision_lint.frameworks.keras.legacy import Use

POLICY_SCOPE = Helper(
    "policy_scope",
    '''
    @contextlib.contextmanager
    def policy_scope(policy):
        """Set the global policy for the duration of a block."""
        previous = $keras.mixed_precision.global_policy()
        $keras.mixed_precision.set_global_policy(policy or "float32")
        try:
            yield
        finally:
            $keras.mixed_precision.set_global_policy(previous)
    ''',
    needs="contextlib",
)
LAYER_POLICY = Helper(
    "get_layer_policy",
    '''
    def get_layer_policy(layer):
        """Return the layer's dtype policy."""
        return layer.dtype_policy
    ''',
)
SERIALIZERS = {
    "serialize": Helper(
        "serialize_policy",
        '''
        def serialize_policy(policy):
            """Return a dtype name, or a config for a mixed policy."""
            if policy.compute_dtype == policy.variable_dtype:
                return policy.name
            return {"class_name": "Policy", "config": {"name": policy.name}}
        ''',
    ),
    "deserialize": Helper(
        "deserialize_policy",
        '''
        def deserialize_policy(config, custom_objects=None):
            """Rebuild a policy. A config that holds a loss scale raises."""
            if isinstance(config, str):
                return $keras.mixed_precision.Policy(config)
            custom = (custom_objects or {}).get(config["class_name"])
            return (custom or $keras.mixed_precision.Policy)(**config["config"])
        ''',
    ),
}


@mends("PRC107")
def layer_policy(finding: Finding[Use], draft: Draft) -> None:
    site = finding.site
    arguments = Arguments(draft, site.at(site.parent)) if site.call else None
    layer = arguments.find(0, "layer") if arguments else None
    if arguments is None or layer is None:
        draft.replace(site, helpers.use(draft, site, LAYER_POLICY))
    else:
        draft.replace(arguments.site, layer.value, ".dtype_policy")


@mends("PRC108")
def policy_scope(finding: Finding[Use], draft: Draft) -> None:
    draft.replace(finding.site, helpers.use(draft, finding.site, POLICY_SCOPE))


@mends("PRC109")
def serialization(finding: Finding[Use], draft: Draft) -> None:
    use = finding.subject
    if any(map(legacy.has_scale, draft.facts.events(events.PolicyMade))):
        draft.unsafe("a policy's loss scale is no longer stored or restored with it")
    draft.replace(use.site, helpers.use(draft, use.site, SERIALIZERS[use.symbol.kind]))
