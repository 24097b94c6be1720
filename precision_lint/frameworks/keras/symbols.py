"""Every spelling of the mixed-precision API: what it is, and which targets still have it."""

import re
from functools import cache
from typing import NamedTuple

from precision_lint.config.settings import Target
from precision_lint.interpreter.objects import Api

FRAMEWORKS = frozenset({"tensorflow", "keras", "tf_keras"})
_KERAS_CORE_OPS = re.compile(r"^keras_core\.(src\.)?(ops|backend\.tensorflow(\.\w+)?)\.(?=\w+$)")
"""The preview of Keras 3 had the same operations."""
VERSIONS: dict[Target, dict[str, str]] = {
    "keras2": {"tf": "2.15.0", "keras": "2.15.0"},
    "keras3": {"tf": "2.22.0", "keras": "3.16.0"},
}

BOTH: frozenset[Target] = frozenset({"keras2", "keras3"})
NEITHER: frozenset[Target] = frozenset()
DETACHED_ROOT = "tensorflow.python.keras"
V1_ROOT = "tensorflow.compat.v1.keras"
_ROOTS = (
    *(V1_ROOT, DETACHED_ROOT, "tensorflow.keras", "keras.src", "keras.api._v2.keras"),
    *("tf_keras.src", "tf_keras.api._v2.keras", "tf_keras", "keras"),
)

MODULE = "module"
POLICY = "Policy"
SETTER = "set_global_policy"
GETTER = "global_policy"
WRAPPER = "LossScaleOptimizer"
SCALES = ("DynamicLossScale", "FixedLossScale", "LossScale")
ENABLE_REWRITE = "enable_mixed_precision_graph_rewrite"
DISABLE_REWRITE = "disable_mixed_precision_graph_rewrite"
V1_WRAPPER = "MixedPrecisionLossScaleOptimizer"
DEVICE_CHECK = "device check"
OTHER = "other"
STABLE = (POLICY, SETTER, GETTER, WRAPPER)
V1_MEMBERS = (*SCALES, ENABLE_REWRITE, DISABLE_REWRITE, V1_WRAPPER)

_OLD_NAMES = {
    "PolicyV1": POLICY,
    "set_policy": SETTER,
    "LossScaleOptimizerV1": WRAPPER,
    **{name: name for name in ("get_layer_policy", "policy_scope", "serialize", "deserialize")},
    **{name: name for name in V1_MEMBERS},
}
_KERAS3_NAMES = {
    "DTypePolicy": POLICY,
    "FloatDTypePolicy": POLICY,
    "set_dtype_policy": SETTER,
    "dtype_policy": GETTER,
}
_CHECKS = "device_compatibility_check"
_SUBMODULES = ("policy", "loss_scale_optimizer", "loss_scale", "autocast_variable", _CHECKS)


class Symbol(NamedTuple):
    """`legacy` marks a class that takes `loss_scale`. A `detached` one works, but on nothing."""

    kind: str
    targets: frozenset[Target]
    root: str = ""
    legacy: bool = False
    detached: bool = False

    def is_stale(self, target: Target) -> bool:
        """Whether code that uses it needs migrating. A name that is too new does not."""
        return self.detached or (target not in self.targets and "keras3" not in self.targets)


@cache
def identify(path: str) -> tuple[str, Symbol | None]:
    """The name that all spellings of `path` share, and its symbol if it has one."""
    if path.partition(".")[0] not in FRAMEWORKS:
        return _KERAS_CORE_OPS.sub("keras.ops.", path), None
    path = plain(path)
    root = keras_root(path)
    if root is not None:
        rest = path[len(root) + 1 :]
        name, symbol = f"keras.{rest}".rstrip("."), _keras_symbol(root, rest.split("."))
    else:
        rest = path.removeprefix("tensorflow").removeprefix(".compat.v1")
        name, symbol = f"tf{rest}", _tensorflow_symbol(rest[1:], ".compat.v1." in path)
        if name.startswith(("tf.optimizers", "tf.losses")) and ".compat.v1." not in path:
            name = f"keras{rest}"
    return (f"mp.{symbol.kind}" if symbol else name), symbol


def of(api: Api | None) -> Symbol | None:
    return identify(api.path)[1] if api and api.origin else None


def spelling(path: str) -> tuple[str, bool]:
    name, symbol = identify(path)
    return name, symbol is not None


def plain(path: str) -> str:
    """Drop the steps through `compat` that lead back to TensorFlow 2."""
    return path.replace(".compat.v1.compat.", ".compat.").replace(".compat.v2", "")


@cache
def keras_root(path: str) -> str | None:
    path = plain(path) + "."
    return next((root for root in _ROOTS if path.startswith(root + ".")), None)


def _keras_symbol(root: str, parts: list[str]) -> Symbol | None:
    newer: frozenset[Target] = frozenset({"keras3"})
    if parts == ["optimizers", WRAPPER]:
        return Symbol(WRAPPER, newer, root)
    if parts[-1] in _KERAS3_NAMES and parts[:-1] in (
        [],
        ["config"],
        ["dtype_policies"],
        ["mixed_precision"],
    ):
        return Symbol(_KERAS3_NAMES[parts[-1]], newer, root)
    if parts[0] != "mixed_precision":
        return None
    experimental = parts[1:2] == ["experimental"]
    parts = parts[1 + experimental :]
    private = root == DETACHED_ROOT or root.endswith(".src")
    submodule = ""
    if parts and (parts[0] in _SUBMODULES or (private and parts[0] == "get_layer_policy")):
        submodule = parts.pop(0)
    if len(parts) > 1 or (parts and parts[0].startswith("__")):
        return None
    member = parts[0] if parts else ""
    kind = member if member in STABLE else _OLD_NAMES.get(member, OTHER) if member else MODULE
    if submodule == "autocast_variable" or (submodule == "loss_scale" and kind not in SCALES):
        kind = OTHER
    kind = DEVICE_CHECK if submodule == _CHECKS and member else kind
    legacy = experimental or member.endswith("V1")
    if root == DETACHED_ROOT and not experimental:
        gone = member == "set_policy"
        return Symbol(kind, NEITHER if gone else BOTH, root, legacy, detached=True)
    if root.endswith(".src") and not legacy and member != "set_policy":
        return Symbol(kind, BOTH if root == "tf_keras.src" else frozenset({"keras2"}), root)
    if not experimental and not submodule and member not in _OLD_NAMES:
        return None if kind == OTHER else Symbol(kind, BOTH, root)
    return Symbol(kind, NEITHER, root, legacy)


def _tensorflow_symbol(rest: str, v1: bool) -> Symbol | None:
    home, _, member = rest.rpartition(".")
    targets = BOTH if v1 else NEITHER
    if rest in ("mixed_precision", "mixed_precision.experimental"):
        return Symbol(MODULE, targets)
    if home in ("mixed_precision", "mixed_precision.experimental", "train.experimental"):
        if member in V1_MEMBERS:
            return Symbol(member, targets)
        if home != "train.experimental" and (member in STABLE or member in _OLD_NAMES):
            return Symbol(_OLD_NAMES.get(member, member), NEITHER, legacy="experimental" in home)
    if rest.startswith("python.training.experimental."):
        if "loss_scaling_gradient_tape" in (member, home.rpartition(".")[2]):
            return Symbol(OTHER, NEITHER)
        if member in V1_MEMBERS:
            return Symbol(member, BOTH)
    return None


def stable_paths(kind: str, root: str) -> list[str]:
    """The paths that reach a symbol on both targets, the preferred one first."""
    if kind in V1_MEMBERS:
        return tensorflow_paths(f"compat.v1.mixed_precision.{kind}")
    member = "mixed_precision" if kind == MODULE else f"mixed_precision.{kind}"
    extra = [f"{V1_ROOT}.{member}"] if kind == WRAPPER and root == "tensorflow.keras" else []
    return [*keras_paths(member, root), *extra]


def keras_paths(member: str, root: str) -> list[str]:
    return (
        tensorflow_paths(f"keras.{member}") if root == "tensorflow.keras" else [f"{root}.{member}"]
    )


def tensorflow_paths(member: str) -> list[str]:
    routes = ("tensorflow", "tensorflow.compat.v2", "tensorflow.compat.v1.compat.v2")
    return [f"{route}.{member}" for route in routes]
