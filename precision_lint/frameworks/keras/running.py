"""How a Keras script is advised, and where its policy goes."""

import ast
from collections.abc import Iterator

from precision_lint.editing import reachable, style
from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import Define
from precision_lint.frameworks.keras import events, queries, spelling, symbols
from precision_lint.frameworks.keras.casting import KerasSyntax
from precision_lint.frameworks.keras.objects import Policy
from precision_lint.frameworks.running import Advice, Enabling, Running, Script, Switch
from precision_lint.frameworks.switches import deciders, switched_by
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.scaling import Call
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module, Site

_SETTER = "mixed_precision.set_global_policy"
_IMPORTS = (ast.Import, ast.ImportFrom)
_ADVICE = Advice(
    widen='compute this in float32, or give its layer `dtype="float32"`',
    widen_output='compute this in float32, or give the model\'s last layer `dtype="float32"`',
    widen_layer='give it `dtype="float32"`, and so too the layer before if its input is the cause',
    declared_dtype="cast to the dtype that it was made for, or give the layer that dtype",
    integer_ids="keep ids in an integer dtype, from the `Input` on",
    spoilt_weights="keep the variables in float32 with a `mixed_` policy, and scale dynamically",
    add_scaling="wrap the optimizer in a `LossScaleOptimizer`, and scale the loss with it",
)
_SAME_SCALE = "give the `LossScaleOptimizer` the original's"
_UNSCALE = "on Keras 2 call `get_unscaled_gradients` once; on Keras 3 the optimizer unscales"
_REPAIRS = {
    "compute-dtype": "set the original's policy before this layer is made, and after any "
    "`clear_session()`",
    "variable-dtype": "use `mixed_float16` or `mixed_bfloat16`, which keep variables in float32",
    "output-dtype": "give the output layer the original's dtype",
    "scaling-dropped": "wrap the optimizer in a `LossScaleOptimizer` with the original's scale",
    "scaling-added": "on Keras 3, pass `auto_scale_loss=False` to `compile`",
    "scaling-kind": "a fixed scale needs `dynamic=False` on Keras 2, and on Keras 3 the wrapper "
    "that `--fix` writes; `compile` makes any other optimizer's scale dynamic",
    "loss-scale": f"{_SAME_SCALE} `initial_scale`",
    "growth-period": f"{_SAME_SCALE} period as `dynamic_growth_steps`",
    "multiplier": "the scale now always moves by 2; subclass the wrapper if that matters",
    "loss-not-scaled": "differentiate `optimizer.scale_loss(loss)`, or on Keras 2 "
    "`get_scaled_loss(loss)`",
    "applied-scale": "let the optimizer scale the loss in each step, and keep no copy of its scale",
    "not-unscaled": _UNSCALE,
    "unscaled-twice": _UNSCALE,
    "clipped-while-scaled": "clip after unscaling, or give the inner optimizer `global_clipnorm`",
    "aggregation": "Keras 3 always sums gradients over replicas, so do not reduce them first",
    "learning-rate": "pass the rate as `learning_rate`, since `lr` and `decay` may be ignored",
    "skipped-step": "only a dynamic `LossScaleOptimizer` skips a step that is not finite",
    "trained-weights": "check `trainable`, and which variables are differentiated",
}


class KerasRunning(Running):
    advice, repairs = _ADVICE, _REPAIRS

    def half_mode(self, script: Script) -> tuple[str, Site] | None:
        for layer in (event for event in script.events if isinstance(event, events.LayerMade)):
            for policy, _ in queries.live_policies(layer.policy, layer.condition):
                setter = policy.set_by
                if policy.name and policy.is_half and setter and not _deciding_of(setter):
                    return policy.name, setter.site
        return None

    def switch(self, script: Script, policy: str) -> Switch | None:
        """A setter counts even if a constant switches it off today."""
        for event in script.all_events:
            if isinstance(event, events.PolicySet) and (deciding := _deciding_of(event)):
                return Switch(event.site, f"already sets a policy{switched_by(script, deciding)}")
        return None

    def enablings(self, script: Script, policy: str) -> Iterator[Enabling]:
        """A script that sets float32 gets the policy there, and any other after its imports."""
        words = f"set the global policy to `{policy}`, which each layer made after it takes"
        setters = [event.site for event in script.events if isinstance(event, events.PolicySet)]
        named = syntax.argument(setters[0].node, 0, "policy") if len(setters) == 1 else None
        if isinstance(named, ast.Constant) and named.value == "float32":
            enabling = Enabling(draft := Draft(script.facts, KerasSyntax))
            draft.replace(setters[0].at(named), style.quoted(setters[0].module, f'"{policy}"'))
            enabling.explain(setters[0], policy, words)
            yield _with_float32_statistics(enabling, script)
        for anchor in _anchors(script.facts, script.module):
            enabling = Enabling(draft := Draft(script.facts, KerasSyntax))
            _set_after(draft, script.module, anchor, policy)
            enabling.explain(script.module.top, policy, words)
            yield _with_float32_statistics(enabling, script)

    def is_enabled_too_late(self, script: Script) -> bool:
        layers = [event for event in script.events if isinstance(event, events.LayerMade)]
        return any(policy.default for layer in layers[:1] for policy in layer.policy.of(Policy))


def _deciding_of(setter: Call) -> list[Site]:
    """What chooses whether it sets half precision. Nothing does if it restores the default."""
    chosen = [policy for policy in setter.result.of(Policy) if not policy.default]
    if len({policy.name for policy in chosen}) == 1 and chosen[0].is_half:
        return deciders(setter.site, ())
    given = syntax.argument(setter.site.node, 0, "policy")
    if not chosen or given is None or syntax.is_literal(given):
        return []
    return deciders(setter.site, [setter.site.at(given)])


def _with_float32_statistics(enabling: Enabling, script: Script) -> Enabling:
    """`adapt` raises on half precision, and raw features may not fit in it."""
    for module in script.modules:
        for call in syntax.calls_in(module.tree):
            name, site = syntax.called_name(call), module.sites[call]
            is_keras = name not in module.binders or not isinstance(
                module.binders[name][0], ast.ClassDef
            )
            has_dtype = syntax.unpacks(call) or any(each.arg == "dtype" for each in call.keywords)
            if name == "Normalization" and is_keras and not has_dtype:
                enabling.draft.syntax.pin_layer(site)
                words = "keep `Normalization` in float32, as `adapt` and raw features need"
                enabling.explain(site, "float32", words)
    return enabling


def _anchors(facts: Facts, module: Module) -> Iterator[ast.stmt | None]:
    """The statements after which the policy could stand, best first. None is the file's start.

    It never comes before the script's own set-up of the environment, which Keras reads on import.
    """
    ours: list[ast.stmt] = [x.statement for x in spelling.ours(facts.imports(module).values())]
    first = min(ours, key=lambda s: s.lineno, default=None)
    if first is not None and not isinstance(module.parents[first], ast.Module | ast.FunctionDef):
        site = module.sites[first]  # It is one of several ways to import Keras.
        blocks = [n for n in site.ancestors() if isinstance(n, ast.Try | ast.If)]
        first = next((n for n in blocks if n.orelse or isinstance(n, ast.Try)), first)
    block = module.sites[first].block if first else module.tree.body
    opening: list[ast.stmt] = []
    for node in block:
        begun = first is None or first in opening
        if begun and (isinstance(node, syntax.DEFINITIONS) or _runs_the_program(node)):
            break
        opening.append(node)
    imports = [n for n in opening if isinstance(n, _IMPORTS) or n is first]
    yield imports[-1] if imports else None
    for node in reversed(imports):
        if first is not None and node is first:
            yield first
        yield block[index - 1] if (index := block.index(node)) else None


def _runs_the_program(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and syntax.tests_for_main(node.test)


def _set_after(draft: Draft, module: Module, anchor: ast.stmt | None, name: str) -> None:
    root = spelling.keras_root(draft.facts, module)
    paths, site = symbols.keras_paths(_SETTER, root), module.sites[anchor] if anchor else module.top
    imports = [
        found
        for found in spelling.ours(draft.facts.imports(module).values())
        if anchor and found.statement.lineno <= (anchor.end_lineno or 0)
        if site.at(found.statement).scope in site.ancestors()
    ]
    lines, setter = [], spelling.live_spelling(module, imports, paths)
    if setter is None:
        statement, setter = spelling.new_import(draft, site, paths[0])
        if root == spelling.TF_KERAS and imports and "mixed_precision" not in module.names:
            statement, setter = f"from {root} import mixed_precision", _SETTER
        lines.append(statement)
    call = style.quoted(module, f'{setter}("{name}")')
    if anchor is None or anchor in module.tree.body:
        offset = module.lines(site.span).end if anchor else reachable.start_of(module)
        text = "\n".join([*lines, "", call, *[""] * (anchor is None)])
        draft.add(Define(module.top, offset, text, -1))
    else:
        draft.after(site, *lines, call)
