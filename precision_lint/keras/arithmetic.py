"""Operations that combine tensors, which must then agree in dtype."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import TYPE_CHECKING

from precision_lint.analysis.constants import combine
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Api, Args, Seq
from precision_lint.analysis.values import Const, Value, one, unknown
from precision_lint.keras import gradients, vocabulary
from precision_lint.keras.objects import Tensor, Traits, traits_of
from precision_lint.keras.operands import (
    Operands,
    argument_node,
    extreme_of,
    has_half,
    record,
)

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run


def joined(run: Run, api: Api, args: Args, site: Site) -> Value:
    given = args.first("values", "xs", "tensors", "inputs", "x")
    elements = (seq.exactly() if (seq := given.only(Seq)) else None) or ()
    listed = argument_node(site, 0, "values", "xs", "tensors", "inputs", "x")
    nodes: Sequence[ast.expr | None] = [None] * len(elements)
    if isinstance(listed, ast.List | ast.Tuple) and len(listed.elts) == len(elements):
        nodes = listed.elts
    operands = list(zip(nodes, elements, strict=True))[:3] or [(None, gradients.tensors_in(given))]
    return elementwise(run, "concat", operands, site, args, api.name.startswith("keras.ops"))


def elementwise(
    run: Run,
    name: str,
    operands: Operands,
    site: Site,
    args: Args | None = None,
    promotes: bool = False,
) -> Value:
    """An operation whose operands must all have the dtype of its result."""
    if has_half(operands):
        record(run, name, operands, site, args).promotes = promotes
    nodes = [node for node, _ in operands]
    made: dict[Traits, Value] = {}

    def apply(*items: object) -> Value:
        every = [traits_of(item) for item in items]
        typed = [traits for traits in every if traits.dtype in vocabulary.FLOATS]
        lead = next((t for t in typed if t.is_half), typed[0] if typed else every[0])
        if len({traits.dtype for traits in typed}) > 1:
            lead = Traits("float32") if promotes else Traits(clashed=True)
        elif any(traits.clashed for traits in every) and not lead.is_half:
            lead = Traits(clashed=True)
        after = tuple(dict.fromkeys(h for traits in every for h in traits.heads + traits.after))
        _note_heads(run, name, items, site)
        shifted = name in ("add", "subtract") and len(items) == 2
        counters = [traits.counts_to for traits in every if traits.counts_to is not None]
        extremes = [
            found for item in items if (found := extreme_of(item, site)) and abs(found[0]) > 1
        ]
        result = Traits(
            lead.dtype,
            lead.policy,
            lead.float32,
            tuple(h for traits in every for h in traits.heads) if name == "concat" else (),
            after[-4:],
            flow=gradients.combined(name, items, nodes),
            symbolic=any(traits.symbolic for traits in every),
            counts_to=counters[0] if shifted and len(counters) == 1 else None,
            extreme=extremes[0] if name == "multiply" and extremes and not lead.is_half else None,
            bounded=name == "multiply" and any(traits.bounded for traits in every),
            clashed=lead.clashed,
        )
        return made.get(result) or made.setdefault(result, one(Tensor(result)))

    values = [value for _, value in operands if value.options]
    return combine(values, apply) if len(values) == len(operands) > 0 else unknown()


def _note_heads(run: Run, name: str, items: Sequence[object], site: Site) -> None:
    for index, item in enumerate(items):
        traits = traits_of(item)
        if not traits.heads and not traits.after:
            continue
        others = [other for at, other in enumerate(items) if at != index]
        inside = bool(run.keras.calling) or traits.symbolic
        if (
            inside
            and name in ("multiply", "matmul")
            and not any(isinstance(o, Const) for o in others)
        ):
            for head in traits.heads:
                head.weighs = True
        for head in traits.heads + traits.after if traits.is_half else ():
            known = [traits_of(other) for other in others if not isinstance(other, Const)]
            rivals = [rival for rival in known if head not in rival.heads + rival.after]
            if any(rival.is_half for rival in rivals):
                head.consumers.append(site)
            elif any(rival.dtype is None or rival.dtype in vocabulary.HALF for rival in rivals):
                head.strangers.append(site)
