"""Notes the attributes, of policies and optimizers, that differ between versions."""

import ast

from precision_lint.frameworks.keras import events, optimizers, policies, vocabulary
from precision_lint.frameworks.keras.context import Context
from precision_lint.frameworks.keras.objects import Layer, Optimizer, Policy
from precision_lint.interpreter.objects import Instance
from precision_lint.interpreter.values import Const, Unknown, Value
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site


def note(keras: Context, receiver: Value, name: str, site: Site, stored: Value | None) -> None:
    vm = keras.vm
    if name in ("autocast", "_autocast"):
        for layer in receiver.of(Layer) if stored else ():
            layer.autocast = stored is not None and stored.literal() is True
        return
    if name in ("dtype_policy", "_dtype_policy", "_dtype"):  # The last is a setter on Keras 2.
        sets = stored and (name != "_dtype" or site.module.target == "keras2")
        for layer in receiver.of(Layer) if sets else ():
            layer.policy = policies.as_policy(keras, stored or layer.policy)
        return
    if name in ("lr", "learning_rate") and all(map(_is_no_optimizer, receiver.items)):
        vm.observe(events.SettingRead(site))
    objects = receiver.of(Unknown)
    own = not stored and any(name in (item.cells or ()) for item in objects)
    own = own or any(item.cls and item.cls.find(name) for item in receiver.of(Instance))
    if name == "_compute_dtype":
        if receiver.has(Layer) and not own and not stored:
            vm.observe(events.PrivateDtypeRead(site))
        return
    for policy in receiver.of(Policy) if stored and name == "loss_scale" else ():
        policy.carries_scale = True
    known = receiver.has(Policy) or (receiver.has(Optimizer) and not own)
    if known or (not own and any(_may_be_ours(item, name, site) for item in objects)):
        scalers = optimizers.scalers(keras, receiver)
        vm.record(events.Access(name, receiver, scalers, stored is not None), site)


def _is_no_optimizer(item: object) -> bool:
    return isinstance(item, Instance | Const) and not isinstance(item, Optimizer)


def _may_be_ours(item: Unknown, name: str, site: Site) -> bool:
    """Whether an unknown is used as only a policy or an optimizer is."""
    node = site.node
    if type(item) is not Unknown or not isinstance(node, ast.Attribute):
        return False
    if name not in ("loss_scale", "lr"):
        return name == "should_cast_variables"
    if item.label == "optimizer" and item.parent is not None:
        others = {label for label in item.parent.derived or () if isinstance(label, str)}
        if isinstance(item.parent, Layer) or others <= vocabulary.MODEL_MEMBERS:
            return True
    return name == "loss_scale" and is_used_as_optimizer(site.at(node.value))


def is_used_as_optimizer(receiver: Site) -> bool:
    """Whether the code around calls its `loss_scale`, or a method that only optimizers have."""
    attribute = receiver.at(receiver.parent)
    member = syntax.attribute_name(attribute.parent) in vocabulary.LOSS_SCALE_MEMBERS
    if member or (
        attribute.call
        and not attribute.call.args
        and attribute.node_as(ast.Attribute).attr == "loss_scale"
    ):
        return True
    local = isinstance(receiver.node, ast.Name)
    return any(
        syntax.same(use.value, receiver.node)
        and not (local and receiver.scope not in receiver.at(use).ancestors())
        for method in vocabulary.OPTIMIZER_METHODS
        for use in receiver.module.attributes.get(method, ())
    )
