"""The claims that Keras's fixes rest on, and the escapes that put them in doubt.

An object escapes when it goes where the analysis cannot follow. That counts against a claim
unless the code there is known to do nothing that the fix could change:

    probabilities = model(x)              a fix makes this float32, and claims `OUTPUT`
    np.argmax(probabilities)              NumPy takes any dtype
    library.postprocess(probabilities)    this may not, so the fix is unsafe
"""

import ast
from collections.abc import Iterator

from precision_lint.editing.draft import Claim
from precision_lint.findings import Because
from precision_lint.frameworks.keras import events, words
from precision_lint.frameworks.keras.objects import Layer, LossScale, Optimizer, Policy
from precision_lint.interpreter.events import Escape, Run
from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.interpreter.objects import Api
from precision_lint.interpreter.reasons import Why
from precision_lint.interpreter.values import NONE
from precision_lint.tensors.observations import MeetsHalf, MeetsUnknown
from precision_lint.tensors.scaling import Call, GradientsApplied
from precision_lint.tensors.tensor import Tensor
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Module, Site


def made_at(item: object) -> list[Site]:
    """Where an item, and whatever it carries along, was made."""
    if isinstance(item, Tensor):
        taken = item.scaling and item.scaling.taken
        outputs = item.softmax_outputs + item.follows if item.is_half else ()
        return [*(output.site for output in outputs), *([taken.site] if taken else [])]
    if isinstance(item, Optimizer):
        return [o.made.site for o in (item, *item.inner.of(Optimizer)) if o.made]
    if isinstance(item, Policy):
        return [site for site in (item.origin.site, item.made and item.made.site) if site]
    if isinstance(item, LossScale) or (isinstance(item, Layer) and item.is_model):
        return [item.site]
    return [item.origin] if isinstance(item, Api) and item.origin else []


def escapes_of(facts: Facts, made: Site) -> list[tuple[Escape, Run]]:
    return _escapes(facts).get(made, [])


@remembered
def _escapes(facts: Facts) -> dict[Site, list[tuple[Escape, Run]]]:
    found: dict[Site, list[tuple[Escape, Run]]] = {}
    for escape, run in facts.observed_in(Escape):
        found.setdefault(escape.made, []).append((escape, run))
    return found


def with_models(facts: Facts, made: Site) -> list[tuple[Escape, Run]]:
    """The escapes of an object. A policy also goes wherever the models made under it go."""
    setters = [
        c.site
        for c in facts.everywhere(Call)
        if any(made in made_at(p) for p in c.result.of(Policy))
    ]
    models = [
        model.site
        for model, _ in facts.observed_in(events.ModelMade)
        if any(policy.site in setters for policy in model.policies)
    ]
    ours = dict.fromkeys([made, *setters, *models])
    return [each for site in ours for each in escapes_of(facts, site)]


_ONLY_LOOK = (
    *("builtins.", "numpy.", "logging.", "absl.logging.", "json.", "pickle.", "pprint.", "os."),
    *("matplotlib.", "sklearn.metrics.", "pandas.", "tf.summary.", "tf.print", "tf.debugging."),
    *("keras.losses.", "keras.metrics.", "tf.metrics.", "keras.callbacks.", "keras.utils."),
    *("keras.models.save", "keras.saving.", "tf.saved_model.", "tf.lite.", "tf.train."),
)
_TAKE_ANY_DTYPE = (
    *("argmax", "argmin", "crossentropy", "convert_to_numpy", "get_value", "eval"),
    *("compute_loss", "compiled_loss", "compute_metrics", "update_state", "add_metric"),
)
_READ_BYTES = frozenset(
    {
        "tofile",
        "tobytes",
        "tostring",
        "view",
        "bitcast",
        "serialize_tensor",
        "frombuffer",
        "fromfile",
        "memmap",
    }
)
_MIND_THE_DTYPE = (
    *("builtins.bytes", "builtins.bytearray", "builtins.memoryview"),
    *(f"tf.debugging.assert_{test}" for test in ("near", "equal", "less", "greater", "type")),
)
_LOADERS = [("np",), ("numpy",), ("pickle",), ("saved_model",)]
_COPIERS = ("clone_model", "model_from_json", "model_from_config")
_INSPECTIONS = frozenset(
    {"name", "trainable", "compute_dtype", "dtype", "dtype_policy", "get_config", "summary"}
    | {"get_weights", "set_weights", "load_weights", "weights", "kernel", "bias", "count_params"}
    | {"trainable_weights", "trainable_variables", "optimizer", "output_shape", "input_shape"}
    | {"compile", "fit", "evaluate", "save", "save_weights", "export"}
)
"""What can be done with a layer or model whatever the dtype of its output."""


def _may_matter(escape: Escape) -> bool:
    """What a function with no caller in the project returns has no use in the project."""
    why, name = escape.reason.why, str(escape.reason.detail)
    harmless = why in (Why.OUTSIDE, Why.UNSEEN) and (
        name.startswith(_ONLY_LOOK) or name.endswith(_TAKE_ANY_DTYPE)
    )
    return (not harmless or name.startswith(_MIND_THE_DTYPE)) and why is not Why.RETURNED


def _handed(escape: Escape, what: str) -> Because:
    return escape.site, f"{what} goes to {escape.reason._replace(site=None)}"


def _of_policy(facts: Facts, made: Site) -> Iterator[Because]:
    """A model that is compiled in sight is taken not to be compiled again out of it."""
    models = {model.site for model, _ in facts.observed_in(events.ModelMade)}
    for escape, run in with_models(facts, made):
        if escape.made in models and _may_matter(escape) and not _is_trained(escape.made, run):
            yield _handed(escape, "a model")
    for module in {run.module for run in facts.runs if run.history(events.Compiled)}:
        yield from _copies(module)
    for call in facts.everywhere(events.ModelLoaded, events.Fitted):
        ours = any(made in made_at(policy) for policy in call.policy.of(Policy))
        if ours and _may_compile(call):
            loads = isinstance(call, events.ModelLoaded)
            yield (
                call.site,
                f"a model is {'loaded' if loads else 'trained'} that is compiled unseen",
            )


def _is_trained(model: Site, run: Run) -> bool:
    compiled = {m.site for call in run.history(events.Compiled) for m in call.receiver.of(Layer)}
    return model in compiled or bool(run.history(GradientsApplied, events.Minimized))


def _may_compile(call: Call) -> bool:
    if isinstance(call, events.ModelLoaded):
        return (call.args.get(2, "compile") or NONE).literal() is not False
    model = call.receiver.only(Layer)
    return not any(
        c.order < call.order and (model is None or model in c.receiver.items)
        for c in call.run.history(events.Compiled)
    )


def _of_output(facts: Facts, made: Site) -> Iterator[Because]:
    """Under a policy that is only assumed, the output is float32 already."""
    for kind, other in ((MeetsHalf, "in half precision"), (MeetsUnknown, "of unknown dtype")):
        for use, _ in facts.observed_in(kind):
            if use.producer.site is made:
                yield use.site, f"it meets a tensor {other}"
    yield from (_handed(e, "it") for e, _ in escapes_of(facts, made) if _may_matter(e))
    for model, run in facts.observed_in(events.EndsIn):
        if model.output is not made:
            continue
        yield from (
            _handed(e, "its model") for e, _ in escapes_of(facts, model.site) if _may_matter(e)
        )
        yield from _reached_otherwise(facts, model, run)
        for traced in (o for o in run.observations if type(o) is events.Traced and o.signed):
            if model.called and words.HALF_DTYPE & facts.workspace.words(traced.site.module.path):
                yield traced.site, "it may meet an `input_signature` in half precision"


def _reached_otherwise(facts: Facts, model: events.EndsIn, run: Run) -> Iterator[Because]:
    """The ways to a model's output that the analysis does not follow."""
    for taken, _ in facts.observed_in(events.LayersTaken):
        if taken.model is model.site and not _is_only_inspected(taken.site):
            yield taken.site, "a layer is taken from its model"
    if any(facts.observed_in(events.Saved)):
        for loaded in facts.everywhere(events.ModelLoaded):
            if not _is_only_inspected(loaded.site):
                yield loaded.site, "a saved model is loaded again"
    for path in sorted(facts.workspace.imported_from([run.module.path])):
        for word in sorted(_READ_BYTES & facts.workspace.words(path)):
            module = facts.workspace.module(path)
            for node in module.attributes.get(word, ()):
                yield module.sites[node], f"`{word}` may read its bytes"
    named = run.module.attributes
    if not named.keys().isdisjoint(("save", "savez", "dump", "dumps", "export")):
        for load in (*named.get("load", ()), *named.get("loads", ())):
            if syntax.dotted(load)[-2:-1] in _LOADERS:
                yield run.module.sites[load], "what was saved may be loaded again"
    yield from _copies(run.module)
    for word in ("compute_dtype", "dtype_policy"):
        for read in map(run.module.sites.__getitem__, run.module.attributes.get(word, ())):
            is_own = syntax.root_name(read.node) == "self"
            is_ours = syntax.defined_name(read.scope).startswith("with_policy_loss_scale")
            is_tested = any(isinstance(node, ast.Compare) for node in read.ancestors())
            if is_tested and not is_own and not is_ours:
                yield read, "a layer's dtype is tested"


def _copies(module: Module) -> Iterator[Because]:
    """A copy has the dtypes and the policies of the model's layers."""
    for name in _COPIERS:
        for node in (*module.attributes.get(name, ()), *module.names.get(name, ())):
            yield module.sites[node], "a model is copied"


def _is_only_inspected(site: Site, depth: int = 3) -> bool:
    """Whether nothing is computed with a model, a layer or a list of layers."""
    parent = site.parent
    if isinstance(parent, ast.Attribute):
        return parent.attr in _INSPECTIONS
    if isinstance(parent, ast.Subscript) or (
        site.call and syntax.called_name(parent) == "get_layer"
    ):
        return _is_only_inspected(site.at(parent), depth)
    if isinstance(parent, ast.For | ast.comprehension | ast.Assign) and depth:
        target = parent.targets[0] if isinstance(parent, ast.Assign) else parent.target
        reads = variables.lookup(site.at(target)).reads if isinstance(target, ast.Name) else None
        return reads is not None and all(_is_only_inspected(read, depth - 1) for read in reads)
    return isinstance(parent, ast.Expr) or syntax.called_name(parent) in (
        "len",
        "print",
        "isinstance",
    )


@remembered
def _wrappers_handed(facts: Facts) -> set[Site]:
    wrappers = {call.site for call in facts.everywhere(events.WrapperMade, events.Compiled)}
    return {escape.site for made in wrappers for escape, _ in escapes_of(facts, made)}


def _of_gradients(facts: Facts, made: Site) -> Iterator[Because]:
    """Only code that has the optimizer too can apply them."""
    for escape, _ in escapes_of(facts, made):
        if _may_matter(escape) and escape.site in _wrappers_handed(facts):
            yield _handed(escape, "their optimizer, with them,")


@remembered
def _in_use(facts: Facts) -> set[Site]:
    steps = facts.everywhere(events.Compiled, GradientsApplied, events.Minimized)
    return {site for call in steps for item in call.scalers.items for site in made_at(item)}


def _of_wrapper(facts: Facts, made: Site) -> Iterator[Because]:
    for escape, _ in escapes_of(facts, made) if made not in _in_use(facts) else ():
        if escape.reason.why is Why.OUTSIDE and _may_matter(escape):
            yield _handed(escape, "it")


def _of_name(facts: Facts, made: Site) -> Iterator[Because]:
    return (_handed(e, "it") for e, _ in escapes_of(facts, made) if _may_matter(e))


POLICY = Claim("no outside code compiles a model under this policy", _of_policy, is_global=True)
OUTPUT = Claim("all that uses the output takes float32", _of_output)
GRADIENTS = Claim("no outside code applies the gradients", _of_gradients)
WRAPPER = Claim("no outside code takes a step as on Keras 2", _of_wrapper)
OLD_NAME = Claim("no outside code uses the old names", _of_name)
