"""Casts a tensor to the dtype that its use needs."""

import ast

from precision_lint.editing import inputs, reachable, style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.keras import helpers, queries, signatures, spelling
from precision_lint.tensors import taints
from precision_lint.tensors.observations import Mismatch, Refused, Unexpected
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site

from .. import dtypes

_WAS_BOOLEAN = "newer TensorFlows do not raise here, and give a boolean"
_ALREADY_ROUNDED = (
    "the other factor of this angle was already rounded to half precision, which a sine magnifies; "
    "a float32 layer would keep it exact"
)
_CHOICES = (ast.If, ast.IfExp, ast.BoolOp, ast.Match, ast.For, ast.While, ast.comprehension)
_COMPUTE_THEIR_VALUES = ("range", "arange", "linspace", "convert_to_tensor")
_FLOAT32_COPY = helpers.Helper(
    "float32_copy",
    '''
    def float32_copy(model):
        """Return a model with the same weights that computes in float32."""

        def copy(layer):
            if isinstance(layer, $keras.Model):
                return $keras.models.clone_model(layer, clone_function=copy)
            config = layer.get_config()
            if "dtype" in config:
                config["dtype"] = "float32"
            return type(layer).from_config(config)

        policy = $keras.mixed_precision.global_policy()
        $keras.mixed_precision.set_global_policy("float32")
        try:
            twin = copy(model)
        finally:
            $keras.mixed_precision.set_global_policy(policy)
        twin.set_weights(model.get_weights())
        return twin
    ''',
)


@fixes("PRC204", "PRC209")
def bring_together(finding: Finding[list[Mismatch]], draft: Draft) -> None:
    clashes = list({(c.site, c.operand): c for c in finding.subject}.values())
    if any(clash.promotes for clash in clashes) or queries.operators_promote(draft.facts):
        draft.unsafe("the result is half precision, where it was promoted to float32")
    if any(clash.may_agree for clash in clashes):
        draft.unsafe("it may also change the paths on which the dtypes agree")
    for clash in clashes:
        inputs.only_repairs(draft, clash.site, clash.other, *clash.spellings[:1])
    delicate = [clash for clash in clashes if queries.needs_float32(draft.facts, clash)]
    if not delicate and (_follow_parent(draft, clashes[0]) or _fix_at_source(draft, clashes)):
        return
    if delicate and (_float32_lambda(draft, delicate[0]) or _widen_parameter(draft, delicate[0])):
        return
    for clash in clashes:
        like = "keras.ops" if clash.promotes else clash.source.function
        if clash in delicate:
            if _is_angle(draft, clash):
                draft.unsafe(_ALREADY_ROUNDED)
            draft.syntax.lift(clash.site)
            if clash.stray.dtype != "float32":
                draft.syntax.cast_up(clash.operand, like)
            continue
        if clash.name == "multiply" and clash.stray.dtype == "bool":
            draft.unsafe(_WAS_BOOLEAN)
        if clash.name == "bitwise" and clash.stray.dtype == "bool":
            draft.syntax.cast(clash.other, draft.syntax.dtype(clash.site, "bool"), like)
            continue
        if clash.source.how == "upcast":
            draft.unsafe(dtypes.ON_PURPOSE)
        draft.syntax.cast(clash.operand, _lead_dtype(draft, clash), like)


def _float32_lambda(draft: Draft, clash: Mismatch) -> bool:
    """A `Lambda` rounds its input, which no cast inside it can undo. So it becomes float32."""
    function, module = clash.site.at(clash.site.scope), clash.site.module
    uses = [function] if isinstance(function.node, ast.Lambda) else []
    if isinstance(function.node, ast.FunctionDef):
        name, workspace = function.node.name, draft.facts.workspace
        is_shared = function.scope is not module.tree or workspace.is_exported(module, name)
        uses = [] if is_shared else variables.lookup(function, name).reads
    layers = [use.at(use.parent) for use in uses if syntax.called_name(use.parent) == "Lambda"]
    if len(uses) != 1 or not layers or not _is_angle(draft, clash):
        return False
    arguments = Arguments(draft, layers[0])
    if arguments.unpacks or arguments.find(None, "dtype"):
        return False
    arguments.append(style.quoted(module, 'dtype="float32"'))
    inputs.keeps_float64(draft, layers[0])
    if any(isinstance(node, _CHOICES) for node in syntax.walk(function.node)):
        draft.unsafe("the layer also computes in float32 on the paths that did not raise")
    return True


def _is_angle(draft: Draft, clash: Mismatch) -> bool:
    return any(step.name in ("sin", "cos") for step in taints.steps_from(draft.facts, clash.site))


def _widen_parameter(draft: Draft, clash: Mismatch) -> bool:
    """Where arithmetic uses a half parameter several times, cast it once, before the clash.

    It follows the other parameter, so a call in which the two agree is unchanged.
    """
    function, half = clash.site.scope, clash.other and clash.other.node
    if not (isinstance(function, ast.FunctionDef) and isinstance(half, ast.Name) and clash.operand):
        return False
    imported = {each.name for each in reachable.visible_imports(draft.facts, clash.site)}
    wide = {n.id for n in syntax.walk(clash.operand.node) if type(n) is ast.Name} - imported
    uses = variables.lookup(clash.site, half.id).reads
    is_given = len(wide) == 1 and "self" not in wide
    is_given = is_given and all(_is_as_given(clash.site, name) for name in (half.id, *wide))
    is_made_here = clash.source.site.scope is function
    only_computed_with = len(uses) > 1 and all(isinstance(use.parent, ast.BinOp) for use in uses)
    if not is_given or is_made_here or not only_computed_with or _is_angle(draft, clash):
        return False
    dtype = f"{wide.pop()}.dtype"
    inputs.only_repairs(draft, clash.site, dtype)
    if any(isinstance(node, _CHOICES) for node in syntax.walk(clash.site.statement)):
        draft.syntax.cast(clash.other, dtype)  # Above, it would run where the clash does not.
    else:
        cast = spelling.function(draft, clash.site, "cast")
        draft.before(clash.site, f"{half.id} = {cast}({half.id}, {dtype})")
    return True


def _lead_dtype(draft: Draft, clash: Mismatch) -> str:
    if clash.spellings:
        return clash.spellings[0]
    if clash.other is not None and style.is_simple(clash.other.node):
        return f"{clash.other.text}.dtype"
    if clash.lead.is_half:
        raise NoFix("assign the activations to a variable, and run again")
    return draft.syntax.dtype(clash.site, clash.lead.dtype or "")


def _follow_parent(draft: Draft, clash: Mismatch) -> bool:
    """Give a sublayer that took the global policy that of the layer which makes it."""
    site = clash.source.site
    method = site.scope
    in_layer = isinstance(method, ast.FunctionDef) and method.name in ("__init__", "build")
    if clash.source.how != "layer" or not in_layer or not isinstance(site.node, ast.Call):
        return False
    arguments = Arguments(draft, site)
    if arguments.unpacks or arguments.find(None, "dtype") or not clash.inside:
        return False
    arguments.append("dtype=self.dtype_policy")
    draft.unsafe("the sublayer now has its parent's policy wherever that is not the global one")
    return True


def _fix_at_source(draft: Draft, clashes: list[Mismatch]) -> bool:
    """Make the tensor in the right dtype, if every use of it needs that."""
    source, spellings = clashes[0].source, clashes[0].spellings
    site, operands = source.site, {clash.operand for clash in clashes}
    if operands != {site}:
        uses = _later_uses(site)
        first = uses[0].parent if uses and uses[0] in operands else None
        accumulates = isinstance(first, ast.AugAssign) and first.target is uses[0].node
        if not accumulates and operands != {*uses}:
            return False
        spellings = tuple(s for s in spellings if _is_as_given(site, s.partition(".")[0]))
    if not spellings or source.how not in ("cast", "argument", "default"):
        return False
    dtype_expr = spellings[0]
    signature = signatures.of(source.function, site.module.target)
    if signature is None or syntax.called_name(site.node) != source.function.rpartition(".")[2]:
        return False
    arguments = Arguments(draft, site)
    written = [arguments.find(signature.position(name), name) for name in signature.typed]
    hard = signature.no_float16 or signature.name.endswith(_COMPUTE_THEIR_VALUES)
    hard = hard or any(each and not syntax.is_literal(each.value.node) for each in written)
    dtype = arguments.find(signature.position("dtype"), "dtype")
    if hard or arguments.unpacks or "dtype" not in signature.params:
        draft.syntax.cast(site, dtype_expr, source.function)
    elif dtype is None:
        arguments.append(f"dtype={dtype_expr}")
    else:
        draft.replace(dtype.value, dtype_expr)
    return True


def _later_uses(made: Site) -> list[Site]:
    """The other occurrences, in order, of the local variable that is assigned this."""
    target = variables.assigned(made)
    if target is None or isinstance(made.scope, ast.Module | ast.ClassDef):
        return []
    variable = variables.lookup(target)
    return sorted({*variable.targets, *variable.reads} - {target}, key=lambda use: use.position)


def _is_as_given(site: Site, name: str) -> bool:
    """Whether a name is a parameter of the site's function that nothing assigns to."""
    variable = variables.lookup(site, name)
    return variable.scope is site.scope and variable.is_parameter and not variable.targets


@fixes("PRC210")
def cast_to_declared(finding: Finding[Unexpected], draft: Draft) -> None:
    use = finding.subject
    dtypes.cast_to_declared(finding, draft)
    if use.consumer == "multiply" and use.got.dtype == "bool":
        draft.unsafe(_WAS_BOOLEAN)
    if use.consumer.endswith(".cond"):
        draft.unsafe("outside a graph, this arm gave another dtype and did not raise")


@fixes("PRC211", "PRC212")
def compute_in_float32(finding: Finding[Refused], draft: Draft) -> None:
    use = finding.subject
    if use.function.startswith("tf.lite."):
        if use.gives != "copy":
            raise NoFix("it needs a second model, and Keras cannot clone a subclass")
        model = Arguments(draft, use.site).require(0, "model").value
        draft.wrap(model, f"{helpers.use(draft, use.site, _FLOAT32_COPY)}(", ")")
        draft.unsafe("the model must be functional or sequential, and its layers have configs")
        return
    if use.operands and not use.function.startswith(("tf.", "keras.")):
        draft.wrap(use.operands[0], "", style.quoted(use.site.module, '.astype("float32")'))
        draft.unsafe("some versions of the library take half precision")
    else:
        dtypes.compute_in_float32(finding, draft)


@fixes("PRC208")
def float32_loss(finding: Finding[None], draft: Draft) -> None:
    site = finding.site
    loss = Arguments(draft, site).require(0, "loss").value
    cast = spelling.tensorflow(draft, site, "cast")
    draft.wrap(loss, f"{cast}(", style.quoted(site.module, ', "float32")'))
    draft.unsafe("steps whose scaled loss overflowed are now taken")
