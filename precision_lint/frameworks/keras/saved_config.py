"""Finds the classes of the experimental API in a model's saved JSON or YAML config."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

from precision_lint.frameworks.base import StaleEntry
from precision_lint.source import located_json
from precision_lint.source.diagnostics import Location
from precision_lint.source.document import Document
from precision_lint.source.errors import SourceError
from precision_lint.source.located_json import Located, located

_LEGACY = ("PolicyV1", "LossScaleOptimizerV1")


class LegacyEntry(NamedTuple):
    """A legacy class name at `text[start:end]`, and its loss scale in words, if it has one."""

    class_name: str
    start: int
    end: int
    loss_scale: str | None


def legacy_entries(document: Document) -> list[LegacyEntry]:
    """Every legacy policy and optimizer in a config, in order. Raises `SourceError`."""
    if document.path.suffix.lower() == ".json":
        tree = located_json.loads(document.text) if document.text.strip() else None
    else:
        tree = _load_yaml(document.text)
    return sorted(set(_entries(tree)), key=lambda entry: entry.start)


def _entries(tree: Any) -> Iterator[LegacyEntry]:
    pending = [tree]
    seen = set()  # YAML aliases share values, and can multiply them without bound.
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            pending += value.values()
            name = value.get("class_name")
            if isinstance(name, Located) and name in (*_LEGACY, "Policy"):
                scale = _scale(value.get("config"))
                if scale or name in _LEGACY:  # Until TensorFlow 2.4, `PolicyV1` was `Policy`.
                    yield LegacyEntry(str(name), name.start, name.end, scale)
        elif isinstance(value, Located) and value.startswith("{") and "class_name" in value:
            try:  # `to_json()` returns a string, which people store inside other JSON.
                inner = located_json.loads(value)
            except SourceError:
                continue
            for entry in _entries(inner):
                yield entry._replace(start=value.start, end=value.end)


def _scale(config: Any) -> str | None:
    """Describe the loss scale of a policy's or a wrapper's config."""
    if not isinstance(config, dict):
        return None
    scale = config.get("loss_scale")
    if isinstance(scale, dict):
        options = scale["config"] if isinstance(scale.get("config"), dict) else {}
        if "loss_scale_value" in options:
            return f"a fixed loss scale of {_number(options['loss_scale_value'])}"
        if scale.get("class_name") != "DynamicLossScale":
            return f"a {scale.get('class_name', 'custom')} loss scale"
        return _dynamic(options.get("initial_loss_scale"), options.get("increment_period"))
    if scale == "dynamic" or config.get("dynamic"):
        return _dynamic(config.get("initial_scale"), config.get("dynamic_growth_steps"))
    fixed = scale or config.get("initial_scale")
    return f"a fixed loss scale of {_number(fixed)}" if fixed else None


def _dynamic(start: object, period: object) -> str:
    if start is None or period is None:
        return "a dynamic loss scale"
    return f"a dynamic loss scale that starts at {_number(start)} and grows every {period} steps"


def _number(value: object) -> str:
    return str(value).removesuffix(".0")


def _load_yaml(text: str) -> list[Any]:
    """Read YAML as plain values. Tags are not constructed, so `!!python/...` runs nothing."""
    import yaml

    seen: dict[int, Any] = {}

    def plain(node: yaml.Node) -> Any:
        if id(node) in seen:
            return seen[id(node)]
        seen[id(node)] = None
        if isinstance(node, yaml.MappingNode):
            value: Any = {str(key.value): plain(item) for key, item in node.value}
        elif isinstance(node, yaml.SequenceNode):
            value = [plain(item) for item in node.value]
        elif node.tag.endswith(":null"):
            value = None
        elif node.tag.endswith(":bool"):
            value = node.value.lower() in ("true", "yes", "on")
        else:
            value = located(node.value, node.start_mark.index, node.end_mark.index)
        seen[id(node)] = value
        return value

    try:
        nodes = list(yaml.compose_all(text, Loader=yaml.SafeLoader))
        return [plain(node) for node in nodes]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        location = Location(mark.line + 1, mark.column + 1) if mark else None
        raise SourceError(f"the file is not valid YAML: {error.problem}", location) from None
    except yaml.YAMLError as error:
        raise SourceError(f"the file is not valid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise SourceError("the YAML is nested too deeply to read") from None


HELP = (
    "build the model in code under `set_global_policy`, load only its weights, and give the "
    "loss scale to the optimizer"
)


def entries(node: ast.AST | None) -> dict[object, ast.expr]:
    """The entries of a dictionary display whose keys are literals."""
    pairs = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
    return {key.value: value for key, value in pairs if isinstance(key, ast.Constant)}


def lost(class_name: str, scale: str | None) -> str:
    """What loading the config loses. `scale` describes its loss scale, if it has one."""
    if "Optimizer" in class_name:
        return f"Keras 3 cannot load this `{class_name}` config" + (
            f", with {scale}" if scale else ""
        )
    loss = f"silently drops {scale}" if scale else "then does not scale the loss in `compile`"
    return f"Keras 2 loads this `{class_name}` config but {loss}; Keras 3 cannot load it"


def stale_entries(config: Document) -> list[StaleEntry]:
    found = legacy_entries(config)
    return [StaleEntry(start, end, lost(name, scale), HELP) for name, start, end, scale in found]
