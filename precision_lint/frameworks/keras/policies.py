"""Making, setting and reading policies."""

from precision_lint.frameworks.keras import events, symbols, vocabulary
from precision_lint.frameworks.keras.context import FUNCTIONS, HALF_LAYER, Context
from precision_lint.frameworks.keras.objects import Layer, Policy, PolicyScope
from precision_lint.interpreter.objects import Api, Args, Class, Mapping, Method
from precision_lint.interpreter.values import (
    NONE,
    Const,
    Value,
    const,
    either,
    one,
    possible,
    unknown,
)
from precision_lint.tensors.scaling import Call
from precision_lint.tensors.tensor import DType
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

DEFAULT_SCALE = ("auto", "USE_DEFAULT")
"""What `loss_scale` defaulted to."""


def _name(item: object) -> str | None:
    named = item.value if isinstance(item, Const) else vocabulary.dtype_name(item)
    return named if isinstance(named, str) else None


def as_policy(keras: Context, value: Value) -> Value:
    """The policies that a name, dtype or policy stands for. None stands for the global one."""

    def convert(item: object) -> Value:
        if isinstance(item, Policy):
            return one(item)
        if item == Const(None):
            return keras.policy
        return one(Policy(keras.vm.state.cells(), _name(item)))

    return value.map(convert).given(keras.vm.state.path)


def note_name(keras: Context, value: Value, site: Site, position: int, *keywords: str) -> None:
    """Note the literals that are given as a policy, and that some Keras rejects."""
    for item, condition in value.cases(Const):
        if item.value not in vocabulary.POLICY_NAMES and (item.value is not None or not position):
            written = syntax.argument(site.node, position, *keywords)
            live = possible(keras.vm.state.path, condition)
            if live or syntax.is_literal(written):
                place = site.at(written) if written else site
                keras.vm.observe(events.OddPolicyName(place, item.value, site, live))


def loss_scale(policy: Policy) -> Value:
    """The scale that `compile` took from a policy."""
    default = unknown() if policy.name is None else NONE
    if policy.name == "mixed_float16":
        default = const("dynamic")
    given = policy.cells.get("loss_scale") or policy.scale or default
    return given.map(lambda i: default if getattr(i, "value", 0) in DEFAULT_SCALE else one(i))


def allocate(keras: Context, base: Api, site: Site, cls: Class) -> Policy | None:
    symbol = symbols.of(base)
    if symbol is None or symbol.kind != symbols.POLICY:
        return None
    made = Policy(keras.vm.state.cells(), None)
    made.cls, made.legacy = cls, symbol.legacy
    return made


def _construct(keras: Context, api: Api, legacy: bool, args: Args, site: Site) -> Value:
    call = keras.record(events.PolicyMade(args, api), site)
    name = args.first("name")
    note_name(keras, Value(tuple(o for o in name if o[0] != Const(None))), site, 0, "name")

    def make(item: object) -> Value:
        made = Policy(keras.vm.state.cells(), _name(item), site)
        made.made, made.scale = call, args.get(1, "loss_scale")
        if made.scale is None and args.more and legacy:
            made.scale = unknown()
        made.legacy = legacy or made.scale is not None
        return one(made)

    call.result = name.map(make)
    return call.result


def _chosen(keras: Context, call: Call, given: Value, site: Site) -> Value:
    def restate(item: object) -> Value:
        policy = item if isinstance(item, Policy) else Policy(keras.vm.state.cells(), None)
        made, assumed = policy.restated(call), keras.vm.workspace.settings.assume_policy
        if made.name is None and assumed:
            return either([one(made), one(Policy(made.cells, assumed).restated(call))])
        return one(made)

    keras.record(call, site)
    reset = given.map(lambda item: const("float32") if item == Const(None) else one(item))
    call.result = as_policy(keras, reset).map(restate)
    earlier = keras.vm.run.history(events.LayerMade)
    if any(policy.is_half for layer in earlier for policy in layer.policy.of(Policy)):
        keras.vm.note(HALF_LAYER, HALF_LAYER, site)
    keras.attribute_policies()
    keras.origins |= {policy.origin.name: policy.origin for policy in call.result.of(Policy)}
    return call.result


@FUNCTIONS.named(f"mp.{symbols.POLICY}")
def _policy(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    symbol = symbols.of(api)
    return _construct(keras, api, symbol.legacy, args, site) if symbol else None


@FUNCTIONS.named(f"mp.{symbols.GETTER}")
def _get_policy(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    return keras.policy


@FUNCTIONS.named(f"mp.{symbols.SETTER}")
def _set_policy(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    note_name(keras, args.first("policy"), site, 0, "policy")
    keras.policy = _chosen(keras, events.PolicySet(args, api), args.first("policy"), site)
    return NONE


@FUNCTIONS.named("mp.policy_scope")
def _policy_scope(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    given = args.first("policy")
    note_name(keras, Value(tuple(o for o in given if o[0] != Const(None))), site, 0, "policy")
    return one(PolicyScope(_chosen(keras, events.PolicyScoped(args, api), given, site)))


@FUNCTIONS.named("mp.get_layer_policy")
def _layer_policy(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    return args.first("layer").map(lambda i: i.policy if isinstance(i, Layer) else unknown())


@FUNCTIONS.named("keras.backend.set_floatx", "keras.config.set_floatx")
def _set_floatx(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    chosen = _chosen(keras, events.FloatxSet(args, api), args.first("value"), site)
    keras.vm.set("floatx", args.first("value"))
    keras.policy = keras.policy.map(lambda i: chosen if type(i) is Policy and i.default else one(i))
    return NONE


@FUNCTIONS.named("keras.backend.clear_session", "keras.utils.clear_session")
def _clear_session(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    cleared = keras.record(events.SessionCleared(args, api), site)
    keras.policy = keras.policy.map(lambda item: one(_cleared(item, cleared)))
    return NONE


@FUNCTIONS.named("tf.config.optimizer.set_experimental_options")
def _set_options(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    options = args.first("options").only(Mapping)
    flag = (options and options.cells.get(Const("auto_mixed_precision"))) or NONE
    made = keras.record(events.RewriteOption(args, api), site)
    made.on = tuple(condition for item, condition in flag.cases(Const) if item.value)
    return NONE


@FUNCTIONS.named(
    "tf.distribute.TPUStrategy",
    *(f"tf.distribute.experimental.{kind}Strategy" for kind in ("TPU", "CentralStorage")),
)
def _strategy(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    keras.record(events.StrategyMade(args, api), site).kind = api.name.rpartition(".")[2]
    return unknown()


def _cleared(policy: object, call: events.SessionCleared) -> object:
    """Keep the policy, as Keras 2 does, and note that Keras 3 would have lost it here."""
    if isinstance(policy, Policy) and policy.set_by is not None:
        return policy.restated(policy.set_by, (*policy.cleared_by[-3:], call))
    return policy


def method(keras: Context, method: Method, args: Args, site: Site) -> Value | None:
    policy = method.receiver
    if not isinstance(policy, Policy) or method.name != "__init__":
        return None
    policy.name = _name(args.first("name").only(Const))
    policy.origin = policy.origin._replace(name=policy.name or "", site=site)
    policy.scale = args.get(1, "loss_scale")
    policy.made = keras.record(events.OwnPolicyMade(args), site)
    policy.made.result = one(policy)
    return NONE


def attribute(policy: Policy, name: str) -> Value | None:
    if name == "loss_scale":
        return loss_scale(policy)
    dtype = policy.compute_dtype
    if policy.name is None or dtype is None:
        return None
    if name == "name":
        return const(policy.name)
    if name == "compute_dtype" or (name == "variable_dtype" and not policy.is_mixed):
        return one(DType(dtype, policy.anonymous))
    return one(DType("float32", policy.anonymous)) if name == "variable_dtype" else None
