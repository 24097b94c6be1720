"""Keeps each model's output in float32, so that the code around the models stays as it was."""

import ast
import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from precision_lint.editing import applying
from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import Step
from precision_lint.engine.outcome import AppliedFix
from precision_lint.findings import NoFix
from precision_lint.runtime.compare.grounds import HALF
from precision_lint.runtime.diagnosis import remedies
from precision_lint.runtime.diagnosis.examination import Examination
from precision_lint.runtime.diagnosis.placing import Sources
from precision_lint.runtime.enabling.patch import Patch
from precision_lint.runtime.recorder.symptoms import LayerLog
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module, Site

HEAVY = 0.03
"""A last layer with a larger share of the multiply-adds stays in half precision, if it can."""
_SQUASHING = ("softmax", "log_softmax", "sigmoid")
_Way = tuple[str, Site, Callable[[Site, Draft], None]]


def in_float32(patch: Patch, examination: Examination) -> Patch:
    layers, sources = examination.probe["layers"], examination.sources
    steps: dict[Module, list[Step]] = {}
    reasons: dict[Site, AppliedFix] = {}
    halves = (x for x in layers if x["is_output"] and x["compute_dtype"] in HALF)
    for layer in (x for x in halves if not is_spare(x, layers)):
        why = f"`{layer['name']}` would hand {layer['compute_dtype']} to the code around it"
        if any(reason.message == why for reason in patch.reasons):
            continue  # A layer that is also called by itself is an output even behind its cast.
        for summary, site, write in _ways(layer, layers, sources):
            if site in reasons:
                break
            draft = sources.draft()
            with contextlib.suppress(NoFix):
                write(site, draft)
                for module, more in draft.steps.items():
                    steps.setdefault(module, []).extend(more)
                edited = next(step.site for more in draft.steps.values() for step in more)
                place = edited.module.document, edited.position[0]
                reasons[site] = AppliedFix("", why, summary, tuple(draft.risks), *place)
                break
    return patch.grown(applying.documents(steps), reasons.values())


def is_spare(output: LayerLog, layers: list[LayerLog]) -> bool:
    """Whether the script computes with other outputs of its model, and never with this one."""
    siblings = (x for x in layers if x["output_of"] == output["output_of"])
    return not output["is_consumed"] and any(x["is_consumed"] for x in siblings)


def _ways(layer: LayerLog, layers: list[LayerLog], sources: Sources) -> Iterator[_Way]:
    """Best first. No way touches code that also makes or runs a layer within a model."""
    inner = [x for x in layers if x["activations"] and not x["is_output"]]
    method, cast = layer["method"], "cast the model's output to float32"
    if method and layer["own_results"] and all(x["method"] != method for x in inner):
        module = sources.module(Path(method["path"]))
        for node in ast.walk(module.tree):
            if isinstance(node, ast.FunctionDef) and _first_row(node) == method["span"][0]:
                yield cast, module.sites[node], partial(_cast_returns, layer["own_results"])
    site = sources.site(layer["made"])
    if remedies.is_shared(layer, layers):
        outputs = [x for x in layers if x["output_of"] == layer["output_of"]]
        models = [x for x in layers if x["name"] == layer["output_of"] and x["builtin"]]
        if len(outputs) == 1 and models and (made := sources.site(models[0]["made"])):
            yield cast, made, lambda at, draft: draft.syntax.cast_model_output(at)
    if site is None or remedies.is_shared(layer, layers):
        return
    if layer["builtin"]:  # One of the project's own may ignore its dtype.
        alike = [x for x in layers if x["direct"] and x["made"] == layer["made"]]
        if _multiply_adds(alike) > HEAVY * _multiply_adds(layers):
            yield cast, site, lambda at, draft: draft.syntax.cast_layer_output(at)
        yield "compute the model's last layer in float32", site, remedies.pin


def _multiply_adds(layers: list[LayerLog]) -> int:
    return sum(sum(layer["multiply_adds"].values()) for layer in layers)


def _first_row(function: ast.FunctionDef) -> int:
    return min([function.lineno, *(node.lineno for node in function.decorator_list)])


def _cast_returns(positions: list[int], method: Site, draft: Draft) -> None:
    returns = [method.at(n) for n in ast.walk(method.node) if isinstance(n, ast.Return) and n.value]
    values = [vars(site.node)["value"] for site in returns if site.scope is method.node]
    for value in values:
        parts = value.values if isinstance(value, ast.Dict) else getattr(value, "elts", [])
        if any(isinstance(part, ast.Starred) for part in parts) or max(positions) >= len(parts):
            raise NoFix("what it returns is not written out")
        if parts and positions == [-1]:
            raise NoFix("it returns different things")
        for part in (parts[at] if parts else value for at in positions):
            logits = syntax.called_name(part) in _SQUASHING and syntax.argument(part, 0)
            is_function = logits and syntax.dotted(vars(part)["func"])[:1] != ("self",)
            draft.syntax.cast_up(method.at(logits if logits and is_function else part))
