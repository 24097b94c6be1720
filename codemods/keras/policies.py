"""Migrates what sets, names, scopes or serialises a policy."""

import ast

from precision_lint.editing import safety, style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.keras import (
    events,
    helpers,
    legacy,
    saved_config,
    spelling,
    versions,
    vocabulary,
)
from precision_lint.frameworks.keras.helpers import Helper
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.frameworks.keras.objects import Policy
from precision_lint.tensors.dtypes import HALF
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site

from ._scales import only_value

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


@fixes("PRC107")
def layer_policy(finding: Finding[Use], draft: Draft) -> None:
    site = finding.site
    arguments = Arguments(draft, site.at(site.parent)) if site.call else None
    safety.is_not_caught(draft, site, callers=0)  # It raised another error for what is no layer.
    layer = arguments.find(0, "layer") if arguments else None
    if arguments is None or layer is None:
        draft.replace(site, helpers.use(draft, site, LAYER_POLICY))
    else:
        draft.replace(arguments.site, layer.value, ".dtype_policy")


@fixes("PRC108")
def policy_scope(finding: Finding[Use], draft: Draft) -> None:
    if draft.facts.events(events.FloatxSet):
        draft.unsafe("after the block a policy is always set, so `set_floatx` no longer decides")
    draft.replace(finding.site, helpers.use(draft, finding.site, POLICY_SCOPE))


@fixes("PRC109")
def serialization(finding: Finding[Use], draft: Draft) -> None:
    use = finding.subject
    if any(map(legacy.has_scale, draft.facts.events(events.PolicyMade))):
        draft.unsafe("a policy's loss scale is no longer stored or restored with it")
    draft.replace(use.site, helpers.use(draft, use.site, SERIALIZERS[use.symbol.kind]))


def _write(draft: Draft, site: Site, name: str) -> None:
    if (value := only_value(site)) and len(variables.lookup(site).reads) == 1:
        site = value
    if not isinstance(site.node, ast.Constant):
        raise NoFix("change the name where it is written")
    mark = site.text[-1] if isinstance(site.node.value, str) else style.quote(site.module.text)
    draft.replace(site, f"{mark}{name}{mark}")


@fixes("PRC113")
def removed_name(finding: Finding[str | None], draft: Draft) -> None:
    site, name = finding.site, finding.subject
    if name is None:
        default = style.quoted(site.module, '"float32"')
        if draft.facts.events(events.FloatxSet):
            default = f"{spelling.keras(draft, site, 'backend.floatx')}()"
        if isinstance(site.node, ast.Constant):
            draft.replace(site, default)
        elif style.is_simple(site.node):
            draft.wrap(site, "", f" or {default}")
        else:
            draft.wrap(site, "(", f") or {default}")
        return
    dtype = vocabulary.compute_dtype(name)
    if dtype not in (*HALF, "float32"):
        raise NoFix("no policy takes its dtype from the input any more; choose one")
    if dtype == "float16":
        draft.unsafe("`mixed_float16` also makes `compile` scale the loss")
    _write(draft, site, "float32" if dtype == "float32" else f"mixed_{dtype}")


@fixes("PRC403")
def nearest_name(finding: Finding[list[str]], draft: Draft) -> None:
    if not finding.subject:
        raise NoFix("no name is close to it")
    draft.unsafe(f"it assumes that `{finding.subject[0]}` was meant")
    _write(draft, finding.site, finding.subject[0])


@fixes("PRC114")
def config(finding: Finding[None], draft: Draft) -> None:
    site = finding.site
    settings = saved_config.entries(saved_config.entries(site.node).get("config"))
    if settings.keys() != {"name"} or "LossScaleOptimizerV1" in syntax.words(site.node):
        raise NoFix("a config cannot carry the loss scale to the optimizer")
    if saved_config.entries(site.parent).get("dtype") is not site.node:
        raise NoFix("replace the whole dictionary by the policy's name where it is used")
    draft.replace(site, site.at(settings["name"]))


@fixes("PRC123")
def restore_policy(finding: Finding[Policy], draft: Draft) -> None:
    site, setter = finding.site, finding.subject.set_by
    if setter is None or not versions.predates(draft.facts, setter, versions.KERAS_3):
        draft.unsafe("it assumes that the code was written for Keras 2, where the policy stayed")
    name = draft.fresh_name(site, "dtype_policy")
    draft.before(site, f"{name} = {spelling.keras(draft, site, 'mixed_precision.global_policy')}()")
    draft.after(site, f"{spelling.keras(draft, site, 'mixed_precision.set_global_policy')}({name})")
