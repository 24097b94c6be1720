"""Making, setting and reading policies."""

from __future__ import annotations

from typing import TYPE_CHECKING

from precision_lint.analysis.facts import Call
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Api, Args, Class, Generator, Method
from precision_lint.analysis.values import NONE, Const, Value, const, one, unknown
from precision_lint.keras import symbols
from precision_lint.keras.objects import DType, Layer, Policy
from precision_lint.keras.operands import dtype_name

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

DEFAULT_SCALE = ("auto", "USE_DEFAULT")
"""What `loss_scale` defaulted to."""


def as_policy(run: Run, value: Value) -> Value:
    """The policies that a name, dtype or policy stands for. None stands for the global one."""

    def convert(item: object) -> Value:
        if isinstance(item, Policy):
            item.source.used = True
            return one(item)
        if item == Const(None):
            return run.keras.policy
        named = item.value if isinstance(item, Const) else dtype_name(item)
        made = Policy(run.state.cells(), named if isinstance(named, str) else None)
        if isinstance(item, DType) and item.policy is not None:
            made.set_by, made.made = item.policy.set_by, item.policy.made
        return one(made)

    return value.map(convert).given(run.state.path)


def loss_scale(policy: Policy) -> Value:
    """The scale that `compile` took from a policy."""
    default = unknown() if policy.name is None else NONE
    if policy.name == "mixed_float16":
        default = const("dynamic")
    given = policy.cells.get("loss_scale") or policy.scale or default
    return given.map(lambda i: default if getattr(i, "value", 0) in DEFAULT_SCALE else one(i))


def allocate(run: Run, base: Api, site: Site, cls: Class) -> Policy | None:
    if base.symbol is None or base.symbol.kind != symbols.POLICY:
        return None
    made = Policy(run.state.cells(), None, cls)
    made.legacy, made.used = base.symbol.legacy, True
    return made


def _construct(run: Run, api: Api, args: Args, site: Site) -> Value:
    assert api.symbol is not None
    legacy = api.symbol.legacy
    call = run.record(Call(symbols.POLICY, args, api), site)

    def make(name: object) -> Value:
        text = name.value if isinstance(name, Const) else dtype_name(name)
        made = Policy(run.state.cells(), text if isinstance(text, str) else None)
        made.made, made.scale = call, args.get(1, "loss_scale")
        if made.scale is None and args.more and legacy:
            made.scale = unknown()
        made.legacy = legacy or made.scale is not None
        return one(made)

    call.result = args.first("name").map(make)
    return call.result


def _chosen(run: Run, call: Call, given: Value) -> Value:
    def restate(item: object) -> Value:
        policy = item if isinstance(item, Policy) else Policy(run.state.cells(), None)
        return one(policy.restated(call))

    reset = given.map(lambda item: const("float32") if item == Const(None) else one(item))
    call.result = as_policy(run, reset).map(restate)
    return call.result


def call(run: Run, api: Api, args: Args, site: Site) -> Value | None:
    kind = api.symbol.kind if api.symbol else api.name
    if kind == symbols.POLICY:
        return _construct(run, api, args, site)
    if kind == symbols.GETTER:
        return run.keras.policy
    if kind in (symbols.SETTER, "policy_scope"):
        chosen = _chosen(run, run.record(Call(kind, args, api), site), args.first("policy"))
        if kind == "policy_scope":
            return one(Generator(NONE, chosen))
        run.keras.policy = chosen
        return NONE
    if kind == "get_layer_policy":
        return args.first("layer").map(lambda i: i.policy if isinstance(i, Layer) else unknown())
    if kind in ("keras.backend.set_floatx", "keras.config.set_floatx"):
        chosen = _chosen(run, run.record(Call("set_floatx", args, api), site), args.first("value"))
        run.keras.policy = run.keras.policy.map(
            lambda item: chosen if isinstance(item, Policy) and item.default else one(item)
        )
        return NONE
    if kind in ("keras.backend.clear_session", "keras.utils.clear_session"):
        cleared = run.record(Call("clear_session", args, api), site)
        run.keras.policy = run.keras.policy.map(lambda item: one(_cleared(item, cleared)))
        return NONE
    if kind == "tf.config.optimizer.set_experimental_options":
        run.record(Call("set_experimental_options", args, api), site)
        return NONE
    if kind.startswith("tf.distribute.") and kind.endswith("Strategy"):
        run.record(Call(kind.rpartition(".")[2], args, api), site)
        return unknown()
    return None


def _cleared(policy: object, call: Call) -> object:
    """Keep the policy, as Keras 2 does, and note that Keras 3 would have lost it here."""
    if isinstance(policy, Policy) and policy.set_by is not None:
        return policy.restated(policy.set_by, (*policy.cleared_by[-3:], call))
    return policy


def method(run: Run, method: Method, args: Args, site: Site) -> Value | None:
    policy = method.receiver
    if not isinstance(policy, Policy) or method.name != "__init__":
        return None
    name = args.first("name").literal()
    policy.name = name if isinstance(name, str) else None
    policy.scale = args.get(1, "loss_scale")
    policy.made = run.record(Call("Policy.__init__", args), site)
    policy.made.result = one(policy)
    return NONE


def attribute(run: Run, policy: Policy, name: str) -> Value | None:
    if name == "loss_scale":
        return loss_scale(policy)
    dtype = policy.compute_dtype
    if policy.name is None or dtype is None:
        return run.derived(policy.source, name)
    if name == "name":
        return const(policy.name)
    if name == "compute_dtype" or (name == "variable_dtype" and not policy.is_mixed):
        return one(DType(dtype, policy))
    return one(DType("float32", policy)) if name == "variable_dtype" else None
