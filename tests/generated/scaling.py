"""Writes the loss scale, the policy and the wrapper."""

from __future__ import annotations

import json
import random

from generated.parts import Parts
from generated.project import Project, lines, suite


def _carry(project: Project, value: str) -> str:
    """Store the source of a value, and return the expression that fetches it."""
    match project.parts.travel:
        case "constant":
            project.add("config", f"LOSS_SCALE = {value}")
            return "$LOSS_SCALE"
        case "dict":
            project.add("config", f'CONFIG = {{"epochs": 1, "loss_scale": {value}}}')
            return '$CONFIG["loss_scale"]'
        case "dataclass":
            fields = ("epochs: int = 1", 'loss_scale: object = "dynamic"')
            project.add("config", suite("@dataclasses.dataclass\nclass Options:", *fields))
            project.add("config", f"options = Options(loss_scale={value})")
            return "$options.loss_scale"
        case "attribute":
            constructor = suite("def __init__(self):", f"self.loss_scale = {value}")
            project.add("config", suite("class Hyperparameters:", constructor))
            project.add("config", "hparams = Hyperparameters()")
            return "$hparams.loss_scale"
    return value


def _carry_as_text(project: Project, value: str | float | None) -> str:
    """The same for a value that is parsed, and so cannot be an object."""
    parts = project.parts
    if parts.travel == "json":
        project.add("config", f"settings = json.loads('{json.dumps({'loss_scale': value})}')")
        return '$settings["loss_scale"]'
    if parts.travel == "argparse_default":
        kind = type(value or 1.0).__name__
        project.option(f'"--loss-scale", type={kind}, default={_source(value)}')
    elif parts.scale.endswith("_object"):
        project.option('"--loss-scale", type=float, default=2', "--loss-scale", str(value))
    else:
        parser = suite(
            "def parse_scale(text):",
            suite('if text == "None":', "return None") if value is None else "",
            'return text if text == "dynamic" else float(text)',
        )
        project.add("config", parser)
        project.option('"--loss-scale", type=parse_scale, default=2', "--loss-scale", str(value))
    return "$args.loss_scale"


def _source(value: str | float | None) -> str:
    return repr(value).replace("'", '"')


def scale(project: Project, chance: random.Random) -> str | None:
    """The expression for the scale, or None where it is left to its default."""
    parts = project.parts
    if parts.scale == "default":
        return None
    # Small enough to double at every step and still fit in float16.
    number = chance.choice((8, 64, 128, 128.0, 256, 512))
    value = {"dynamic": "dynamic", "none": None}.get(parts.scale, number)
    period = chance.choice((1, 2, 2, 3))
    forms = {
        "fixed_object": ("$FixedLossScale({})", "$FixedLossScale(loss_scale_value={})"),
        "dynamic_object": (
            f"$DynamicLossScale({{}}, {period})",
            f"$DynamicLossScale({{}}, increment_period={period}, multiplier=2.0)",
            f"$DynamicLossScale(initial_loss_scale={{}}, increment_period={period})",
        ),
    }
    form = chance.choice(forms.get(parts.scale, ("{}",)))
    if parts.travel in ("json", "argparse_default", "argparse_given"):
        return form.format(_carry_as_text(project, value))
    if chance.random() < 0.5:
        return form.format(_carry(project, _source(value)))
    return _carry(project, form.format(_source(value)))


def _call_with_scale(project: Project, callee: str, first: str, scale: str) -> str:
    keyword = "loss_scale=" if project.parts.passing != "position" else ""
    if project.parts.travel != "argument":
        return f"${callee}({first}, {keyword}{scale})"
    name, own = ("make_policy", "name") if callee == "Policy" else ("with_scaling", "optimizer")
    body = f"return ${callee}({own}, {keyword}loss_scale)"
    project.add("precision", suite(f'def {name}({own}, loss_scale="dynamic"):', body))
    return f"${name}({first}, {keyword}{scale})"


def _setting(project: Project, scale: str | None) -> str:
    parts = project.parts
    name = f'"{parts.dtype}"'
    if parts.setting == "name":
        policy = name
    elif parts.holder == "both":  # The wrapper's scale beats this one.
        policy = f"$Policy({name}, loss_scale=4)"
    elif parts.holder == "wrapper" or scale is None:
        policy = f"$Policy({name})"
    else:
        policy = _call_with_scale(project, "Policy", name, scale)
    if parts.setting == "variable":
        return lines(f"policy = {policy}", "$set_policy(policy)")
    return f"$set_policy({policy})"


def policy(project: Project, scale: str | None) -> str:
    """Define what sets the policy. Returns its statements, or the header of a block under it."""
    setting = _setting(project, scale)

    def scoped(statement: str) -> str:
        restore = suite("finally:", "$set_policy(previous)")
        return lines("previous = $global_policy()", setting, suite("try:", statement), restore)

    match project.parts.home:
        case "top_level" | "on_import":
            project.add("main" if project.parts.home == "top_level" else "precision", setting)
            return ""
        case "function" | "module":
            project.add("precision", suite("def set_up_precision():", setting))
            return "$set_up_precision()"
        case "class":
            project.add("precision", suite("class Runtime:", suite("def start(self):", setting)))
            return lines("runtime = $Runtime()", "runtime.start()")
        case "decorator":
            header = "@functools.wraps(function)\ndef wrapper(*positional, **named):"
            inner = suite(header, scoped("return function(*positional, **named)"))
            project.add("precision", suite("def with_policy(function):", inner, "return wrapper"))
            return "@$with_policy\ndef experiment():"
        case "context_manager":
            header = "@contextlib.contextmanager\ndef precision_scope():"
            project.add("precision", suite(header, scoped("yield")))
            return "with $precision_scope():"
        case "flag_on" | "flag_off":
            return suite("if $args.amp:", setting)
    return setting


def switch(parts: Parts) -> str | None:
    """The flag without which nothing is wrapped."""
    if parts.flagged:
        return "$args.amp"
    return "$USE_LOSS_SCALING" if parts.guard == "flag" else None


def wrap(project: Project, optimizer: str, scale: str | None) -> str:
    """The statements that bind `optimizer`, wrapped if the program does that itself."""
    parts = project.parts
    if not parts.explicit:
        return f"optimizer = {optimizer}"
    flag = switch(parts)
    nested = parts.setting == "nested" and not flag
    inner = optimizer if nested else "optimizer"
    if parts.holder == "policy_to_wrapper":
        at_hand = parts.setting == "variable" and parts.home in ("top_level", "inline", "flag_on")
        owner = "policy" if at_hand else "$global_policy()"
        wrapper = f"$LossScaleOptimizer({inner}, {owner}.loss_scale)"
    else:
        wrapper = _call_with_scale(project, "LossScaleOptimizer", inner, scale)
    statement = f"optimizer = {wrapper}"
    if nested:
        return statement
    return lines(f"optimizer = {optimizer}", suite(f"if {flag}:", statement) if flag else statement)
