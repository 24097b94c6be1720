"""Keeps each model's output in float32, so that the code around the models stays as it was."""

from __future__ import annotations

import ast
import contextlib

from precision_lint.editing import applying, casting, spelling, style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import Append, Step
from precision_lint.engine.outcome import Mended
from precision_lint.frameworks.findings import NoFix
from precision_lint.runtime.compare.grounds import HALF
from precision_lint.runtime.diagnosis import remedies
from precision_lint.runtime.diagnosis.examination import Examination
from precision_lint.runtime.enabling.patch import Patch
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module, Site

HEAVY = 0.03
"""A last layer with a larger share of the multiply-adds stays in half precision, if it can."""


def in_float32(patch: Patch, examination: Examination) -> Patch:
    """A layer of the project's own may ignore its dtype, and is left to the other fixes."""
    layers, sources = examination.probe["layers"], examination.sources
    total = sum(sum(layer["multiply_adds"].values()) for layer in layers)
    steps: dict[Module, list[Step]] = {}
    reasons = []
    ends = (x for x in layers if x["is_output"] and x["compute_dtype"] in HALF and x["builtin"])
    for site, layer in {sources.site(x["made"]): x for x in ends}.items():
        alike = [x for x in layers if x["direct"] and x["made"] == layer["made"]]
        if site is None or any(x["activations"] and not x["is_output"] for x in alike):
            continue
        heavy = sum(sum(x["multiply_adds"].values()) for x in alike) > HEAVY * total
        ways = [("compute the model's last layer in float32", remedies.pin)]
        ways[:0] = [("cast the model's output to float32", _cast_after)] * heavy
        for summary, write in ways:
            draft = Draft(sources.facts, frozenset(), {})
            with contextlib.suppress(NoFix):
                write(site, draft)
                for module, more in draft.steps.items():
                    steps.setdefault(module, []).extend(more)
                why = f"`{layer['name']}` would hand {layer['compute_dtype']} to the code around it"
                place = site.module.document, site.position[0]
                reasons.append(Mended("", why, summary, tuple(draft.risks), *place))
                break
    edited = {m.path: m.document.edited(applying.edits(m, each)) for m, each in steps.items()}
    return patch.grown(edited, reasons)


def _cast_after(site: Site, draft: Draft) -> None:
    """The activation moves behind the cast, since a softmax or sigmoid needs float32."""
    arguments, parent, module = Arguments(draft, site), site.parent, site.module
    activation = arguments.find(None, "activation")
    before_activation = 1 if syntax.called_name(site.node) == "Dense" else 4
    if arguments.unpacks or len(arguments.node.args) > before_activation:
        raise NoFix("it may have an activation that is not given by name")
    if isinstance(parent, ast.Assign) and not activation:
        for call in _calls_of(site.at(parent.targets[0])):
            casting.cast_up(draft, call)
        return
    if (name := arguments.find(None, "name")) and _may_be_a_key(name.value):
        raise NoFix("the output would get another name")
    function = activation.value.text if activation else style.quoted(module, '"linear"')
    dtype = style.quoted(module, '"float32"')
    layer = f"{spelling.keras(draft, site, 'layers.Activation')}({function}, dtype={dtype})"
    if site.call:
        draft.wrap(site.at(site.call), f"{layer}(", ")")
    elif _ends_a_sequence(site):
        draft.add(Append(site.at(parent), (layer,)))
    elif syntax.called_name(parent) == "add" and isinstance(site.at(parent).parent, ast.Expr):
        draft.after(site, f"{module.source(vars(parent)['func'])}({layer})")
    else:
        raise NoFix("it is not applied here")
    if activation:
        arguments.remove(activation)
    draft.unsafe("the model gains a layer without weights, whose name its output takes")


def _calls_of(target: Site) -> list[Site]:
    """The calls of a layer that its class keeps as an attribute, and applies in `call`."""
    owner = next((n for n in target.ancestors() if isinstance(n, ast.ClassDef)), None)
    uses = target.module.attributes.get(getattr(target.node, "attr", ""), ())
    calls = [
        site.at(site.call)
        for site in map(target.at, uses)
        if site.call and site.text == target.text and any(n is owner for n in site.ancestors())
    ]
    if not calls:
        raise NoFix("it is called elsewhere")
    return calls


def _ends_a_sequence(site: Site) -> bool:
    parent = site.parent
    last = isinstance(parent, ast.List) and parent.elts[-1] is site.node
    return last and syntax.called_name(site.at(parent).parent) == "Sequential"


def _may_be_a_key(name: Site) -> bool:
    """Losses, targets and logged metrics are looked up by an output's name."""
    text = getattr(name.node, "value", None)
    others = (n for n in name.module.parents if isinstance(n, ast.Constant) and n is not name.node)
    return not isinstance(text, str) or any(text in str(node.value) for node in others)
