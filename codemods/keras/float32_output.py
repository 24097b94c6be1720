"""Moves a model's output to float32, keeping the names of its layers and weights."""

import ast
from collections.abc import Collection

from precision_lint.editing import inputs, style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.keras import applying, escapes, spelling
from precision_lint.tensors.observations import Feeds
from precision_lint.tensors.tensor import Producer
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site


def _pin(draft: Draft, layer: Producer) -> None:
    site = layer.site
    if layer.obstacle not in ("", applying.HIDDEN_DTYPE):
        raise NoFix(layer.obstacle)
    arguments = Arguments(draft, site)
    dtype = arguments.find(None, "dtype")
    text = style.quoted(site.module, '"float32"')
    if dtype is None and layer.obstacle:
        raise NoFix(layer.obstacle)
    if dtype is None:
        arguments.append(f"dtype={text}")
    elif (named := variables.lookup(dtype.value)).targets and len(named.reads) == 1:
        raise NoFix(f"`{dtype.value.text}` exists only for this layer; make that float32")
    else:
        draft.replace(dtype.value, text)
        draft.unsafe("it overrides the dtype that the layer is given")


def _note_other_uses(draft: Draft, site: Site, outputs: Collection[Producer]) -> None:
    fed = [use.producer for use, _ in draft.facts.observed_in(Feeds) if use.site is site]
    in_loop = any(isinstance(n, ast.For | ast.While | ast.ListComp) for n in site.ancestors())
    feeds_on = not {(p.activation, p.width) for p in fed} <= {
        (p.activation, p.width) for p in outputs
    }
    chosen = site.keywords
    varies = any(
        k.arg == "activation" and not isinstance(k.value, ast.Constant | ast.Attribute)
        for k in chosen
    )
    if feeds_on or (in_loop and varies):
        draft.unsafe("the same call also makes layers that are not outputs")


@fixes("PRC201")
def float32_head(finding: Finding[list[Producer]], draft: Draft) -> None:
    softmax_outputs = finding.subject
    head, site = softmax_outputs[0], finding.site
    draft.depends_on(escapes.OUTPUT, site)
    inputs.keeps_float64(draft, site)
    if not head.layer:
        _cast_logits(draft, head)
    elif head.layer == "application":
        _application(draft, head)
    else:
        _pin(draft, head)
        _note_other_uses(draft, site, softmax_outputs)


def _cast(draft: Draft, site: Site, function: str) -> str:
    """The cast from the same family as a function."""
    if function.startswith("keras.backend"):
        return spelling.keras(draft, site, "backend.cast")
    if function.startswith("keras.") and site.module.target == "keras3":
        return spelling.keras(draft, site, "ops.cast")
    return spelling.tensorflow(draft, site, "cast")


def _cast_logits(draft: Draft, head: Producer) -> None:
    site = head.site
    arguments = Arguments(draft, site)
    if syntax.called_name(site.node) != head.activation:
        raise NoFix("the function is chosen at run time; cast its input where it is called")
    logits = arguments.require(0, "logits", "x").value
    function = head.function
    if head.symbolic and site.module.target == "keras3" and function.startswith("tf."):
        # Keras 3 passes no symbolic tensor to TensorFlow's own functions.
        function = f"keras.ops.{head.activation}"
        draft.replace(
            site.at(arguments.node.func), spelling.keras(draft, site, f"ops.{head.activation}")
        )
        if any(given.keyword not in (None, "axis") for given in arguments.all):
            raise NoFix("Keras 3 needs `keras.ops` here, which takes other arguments")
    cast = _cast(draft, site, function)
    dtype = style.quoted(site.module, '"float32"')
    draft.wrap(
        logits,
        f"{cast}(",
        f", {cast.removesuffix('cast') + 'float32' if cast == 'tf.cast' else dtype})",
    )


def _application(draft: Draft, head: Producer) -> None:
    site, statement = head.site, head.site.parent
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    if target is None or not style.is_simple(target):
        raise NoFix("assign the application to a variable, and run again")
    arguments = Arguments(draft, site)
    given = arguments.find(None, "classifier_activation")
    if given is None:
        arguments.append("classifier_activation=None")
    else:
        draft.replace(given.value, "None")
    name, output = site.module.source(target), draft.fresh_name(site, "probabilities")
    layer, model = (
        spelling.keras(draft, site, member) for member in ("layers.Activation", "Model")
    )
    draft.after(
        site,
        style.quoted(
            site.module, f'{output} = {layer}("{head.activation}", dtype="float32")({name}.output)'
        ),
        f"{name} = {model}({name}.input, {output}, name={name}.name)",
    )
    draft.unsafe("the output gets a new name, which matters to losses and metrics keyed by name")


@fixes("PRC205", "PRC216")
def float32_last_layer(finding: Finding[Producer], draft: Draft) -> None:
    layer = finding.subject
    if layer.layer not in ("Dense", "EinsumDense", "Activation") and not layer.layer.startswith(
        "Conv"
    ):
        raise NoFix("the layer before this one computes the output; give both a float32 dtype")
    draft.depends_on(escapes.OUTPUT, finding.site)
    inputs.keeps_float64(draft, finding.site)
    _pin(draft, layer)
    _note_other_uses(draft, finding.site, [layer])
