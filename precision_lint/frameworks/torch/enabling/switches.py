"""Finds the setting that decides a script's precision: a flag of its own, or a trainer's."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from precision_lint.editing import style
from precision_lint.editing.arguments import Arguments
from precision_lint.frameworks.running import Enabling, Script, Switch
from precision_lint.frameworks.switches import deciders, switched_by
from precision_lint.frameworks.torch import libraries
from precision_lint.frameworks.torch.enabling.loop import (
    calls_named,
    is_in_a_model,
    takes_no_gradient,
)
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module, Site

_FLOAT32 = (None, False, "no", 32, "32", "32-true")


class Setting(NamedTuple):
    """A class of a library is told a precision by `keyword=value`. Its `rivals` can tell it too."""

    title: str
    keyword: str
    value: str
    rivals: tuple[str, ...]


def existing(script: Script, dtype: str) -> Switch | None:
    for module in script.modules:
        for region in calls_named(module.top, "autocast"):
            if _may_train(region):
                how = switched_by(script, deciding_of(region))
                return Switch(region, f"already has an autocast region{how}")
    found = list(_settings(script, dtype))
    for mention, setting in found:
        call = mention.call
        if call is None:
            continue
        wanted = f"`{setting.keyword}={setting.value}`"
        given = [each.value for each in call.keywords if each.arg in setting.rivals]
        if deciding := [value for value in given if syntax.literal(value) not in _FLOAT32]:
            how = switched_by(script, list(map(mention.at, deciding)))
            return Switch(mention, f"already gives {setting.title} a precision{how}")
        if syntax.unpacks(call) and not given:
            return Switch(mention, f"unpacks the settings of {setting.title}; give them {wanted}")
    flag = _flag(dtype)
    for module in script.modules if not any(mention.call for mention, _ in found) else ():
        for parser in calls_named(module.top, "HfArgumentParser"):
            return Switch(parser, f"reads the Trainer's settings as arguments; pass `--{flag}`")
        for parser in calls_named(module.top, "LightningCLI"):
            option = f"--trainer.precision={_value(libraries.LIGHTNING, dtype)}"
            return Switch(parser, f"reads Lightning's settings as arguments; pass `{option}`")
    return None


def set_on_trainers(enabling: Enabling, script: Script, dtype: str) -> bool:
    """Returns whether a library owns the precision."""
    calls = [(each.at(each.call), s) for each, s in _settings(script, dtype) if each.call]
    for call, (title, keyword, value, _) in calls:
        arguments, code = Arguments(enabling.draft, call), style.quoted(call.module, value)
        if given := arguments.find(None, keyword):
            enabling.draft.replace(given.value, code)
        else:
            arguments.append(f"{keyword}={code}")
        scaled = " and loss scaling" * (dtype == "float16")
        enabling.explain(call, keyword, f"have {title} train with {dtype} autocast{scaled}")
    return bool(calls)


def _settings(script: Script, dtype: str) -> Iterator[tuple[Site, Setting]]:
    """Each mention of a class that takes a precision."""
    for module in script.modules:
        for name in (*libraries.BY_CLASS, *libraries.TRAINING_ARGUMENTS):
            for node in (*module.names.get(name, ()), *module.attributes.get(name, ())):
                package, library = _package(module, node), libraries.BY_CLASS.get(name)
                if library and package in library.packages:
                    value = f'"{_value(library, dtype)}"'
                    rivals = library.keyword, "plugins", "deepspeed_plugin"
                    yield module.sites[node], Setting(library.title, library.keyword, value, rivals)
                elif not library and package == "transformers":
                    setting = Setting("the Trainer", _flag(dtype), "True", (*libraries.FLAGS,))
                    yield module.sites[node], setting


def _package(module: Module, node: ast.AST) -> str:
    for alias in module.binders.get(syntax.root_name(node), ()):
        if isinstance(alias, ast.alias):
            source = getattr(module.parents[alias], "module", None) or alias.name
            return source.partition(".")[0]
    return ""


def _flag(dtype: str) -> str:
    return next(name for name, each in libraries.FLAGS.items() if each.dtype == dtype)


def _value(library: libraries.Library, dtype: str) -> object:
    """The table has the current spelling last."""
    return [name for name, each in library.values.items() if each == libraries.Precision(dtype)][-1]


def _may_train(region: Site) -> bool:
    """It is neither off, nor a model's own, nor written around code that takes no gradient."""
    if syntax.literal(syntax.argument(region.node, syntax.BY_KEYWORD, "enabled")) is False:
        return False
    return not (is_in_a_model(region) or takes_no_gradient(region))


def deciding_of(region: Site) -> list[Site]:
    """What may switch it off: its dtype, its `enabled`, and the tests of the branches it is in."""
    named = (each.value for each in region.keywords if each.arg != "device_type")
    given = [*region.arguments[1:], *map(region.at, named)]
    return deciders(region, [each for each in given if syntax.dotted(each.node)[:1] != ("torch",)])
