"""Corrects the names of policies, in calls and in configs."""

import ast

from precision_lint.editing import style
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import mends
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.keras import events, saved_config, spelling, vocabulary
from precision_lint.tensors.dtypes import HALF
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site

from ._scales import only_value


def _write(draft: Draft, site: Site, name: str) -> None:
    if (value := only_value(site)) and len(variables.lookup(site).reads) == 1:
        site = value
    if not isinstance(site.node, ast.Constant):
        raise NoFix("change the name where it is written")
    mark = site.text[-1] if isinstance(site.node.value, str) else style.quote(site.module.text)
    draft.replace(site, f"{mark}{name}{mark}")


@mends("PRC113")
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


@mends("PRC403")
def nearest_name(finding: Finding[list[str]], draft: Draft) -> None:
    if not finding.subject:
        raise NoFix("no name is close to it")
    draft.unsafe(f"it assumes that `{finding.subject[0]}` was meant")
    _write(draft, finding.site, finding.subject[0])


@mends("PRC114")
def config(finding: Finding[None], draft: Draft) -> None:
    site = finding.site
    settings = saved_config.entries(saved_config.entries(site.node).get("config"))
    if settings.keys() != {"name"} or "LossScaleOptimizerV1" in syntax.words(site.node):
        raise NoFix("a config cannot carry the loss scale to the optimizer")
    if saved_config.entries(site.parent).get("dtype") is not site.node:
        raise NoFix("replace the whole dictionary by the policy's name where it is used")
    draft.replace(site, site.at(settings["name"]))
