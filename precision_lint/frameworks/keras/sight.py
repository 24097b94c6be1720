"""Where the analysis loses sight of something on which a fix depends.

Code out of sight counts unless it is known to do nothing that the fix could change.
"""

import ast
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from precision_lint.frameworks.keras import events, words
from precision_lint.frameworks.keras.objects import Layer, Policy
from precision_lint.frameworks.keras.uses import escapes_of, made_at, uses_of
from precision_lint.interpreter.events import Escape, Run
from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.interpreter.reasons import Why
from precision_lint.interpreter.values import NONE
from precision_lint.tensors.observations import MeetsHalf, MeetsUnknown
from precision_lint.tensors.scaling import Call, GradientsApplied
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

Thing = Literal["policy", "output", "gradients", "wrapper", "name"]
Lost = tuple[Site, str]
"""A place, and what happens to the thing there."""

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
_READ_BYTES = frozenset({"tofile", "tobytes", "tostring", "view", "bitcast", "serialize_tensor"})
_INSPECTIONS = frozenset(
    {"name", "trainable", "compute_dtype", "dtype", "dtype_policy", "get_config", "summary"}
    | {"get_weights", "set_weights", "load_weights", "weights", "kernel", "bias", "count_params"}
    | {"trainable_weights", "trainable_variables", "optimizer", "output_shape", "input_shape"}
    | {"compile", "fit", "evaluate", "save", "save_weights", "export"}
)
"""What can be done with a layer or model whatever the dtype of its output."""


class Dependency(NamedTuple):
    thing: Thing
    made: Site


def _may_matter(escape: Escape) -> bool:
    """What a function with no caller in the project returns has no use in the project."""
    why, name = escape.reason.why, str(escape.reason.detail)
    harmless = why in (Why.OUTSIDE, Why.UNSEEN) and (
        name.startswith(_ONLY_LOOK) or name.endswith(_TAKE_ANY_DTYPE)
    )
    return not harmless and why is not Why.RETURNED


def _handed(escape: Escape, what: str) -> Lost:
    return escape.site, f"{what} goes to {escape.reason._replace(site=None)}"


def _of_policy(facts: Facts, made: Site) -> Iterator[Lost]:
    """A model that is compiled in sight is taken not to be compiled again out of it."""
    models = {model.site for model, _ in facts.observed_in(events.ModelMade)}
    for escape, run in uses_of(facts, made).lost:
        if escape.made in models and _may_matter(escape) and not _is_trained(escape.made, run):
            yield _handed(escape, "a model")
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


def _of_output(facts: Facts, made: Site) -> Iterator[Lost]:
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


def _reached_otherwise(facts: Facts, model: events.EndsIn, run: Run) -> Iterator[Lost]:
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
        return isinstance(target, ast.Name) and all(
            _is_only_inspected(site.at(node), depth - 1)
            for node in site.module.names[target.id]
            if isinstance(node.ctx, ast.Load) and site.scope in site.at(node).ancestors()
        )
    return isinstance(parent, ast.Expr) or syntax.called_name(parent) in (
        "len",
        "print",
        "isinstance",
    )


@remembered
def _wrappers_handed(facts: Facts) -> set[Site]:
    wrappers = {call.site for call in facts.everywhere(events.WrapperMade, events.Compiled)}
    return {escape.site for made in wrappers for escape, _ in escapes_of(facts, made)}


def _of_gradients(facts: Facts, made: Site) -> Iterator[Lost]:
    """Only code that has the optimizer too can apply them."""
    for escape, _ in escapes_of(facts, made):
        if _may_matter(escape) and escape.site in _wrappers_handed(facts):
            yield _handed(escape, "their optimizer, with them,")


@remembered
def _in_use(facts: Facts) -> set[Site]:
    steps = facts.everywhere(events.Compiled, GradientsApplied, events.Minimized)
    return {site for call in steps for item in call.scalers.items for site in made_at(item)}


def _of_wrapper(facts: Facts, made: Site) -> Iterator[Lost]:
    for escape, _ in escapes_of(facts, made) if made not in _in_use(facts) else ():
        if escape.reason.why is Why.OUTSIDE and _may_matter(escape):
            yield _handed(escape, "it")


def _of_name(facts: Facts, made: Site) -> Iterator[Lost]:
    return (_handed(e, "it") for e, _ in escapes_of(facts, made) if _may_matter(e))


CLAIMS: dict[Thing, tuple[str, Callable[[Facts, Site], Iterator[Lost]]]] = {
    "policy": ("no model is compiled out of sight under this policy", _of_policy),
    "output": ("all that uses the output takes float32", _of_output),
    "gradients": ("the gradients are not applied out of sight", _of_gradients),
    "wrapper": ("no step is taken out of sight as on Keras 2", _of_wrapper),
    "name": ("the old names are not used out of sight", _of_name),
}
"""What a fix that depends on each kind of thing takes to be true, and what could disprove it."""
