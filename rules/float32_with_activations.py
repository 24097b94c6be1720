from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks.keras import queries
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.observations import IdleCast, Mismatch, Promotion, PromotionUsed
from precision_lint.workspace.modules import Site


@rule("PRC204", "float32-with-activations", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[list[Mismatch] | Promotion | None]]:
    """A tensor that is always float32 is combined with half-precision activations.

    It comes from a cast to `float32`, a function such as `tf.zeros` whose dtype was left out, a
    `tf.Variable`, a NumPy array, a batch of data or a float32 layer. TensorFlow raises, but only on
    the path that reaches it, such as training. `keras.ops` silently carries on in float32.

    So does PyTorch, and in a model that is cast to a half dtype the next layer raises. That is
    reported if the result reaches such a layer, or is returned to an unknown caller.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Jitter(keras.layers.Layer):
            def call(self, x):
                return x + tf.random.normal(tf.shape(x))

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Jitter(keras.layers.Layer):
            def call(self, x):
                return x + tf.random.normal(tf.shape(x), dtype=x.dtype)

    Bad in PyTorch:
        linear = torch.nn.Linear(8, 8).half()
        y = linear(x.half() + torch.randn(4, 8))

    Good:
        linear = torch.nn.Linear(8, 8).half()
        y = linear(x.half() + torch.randn(4, 8).half())

    Fix: Safe where it could only raise. A harmless tensor is made in, or cast to, the activations'
    dtype. A loss, a norm, an angle or a large mask stays in float32: the activations are cast up,
    and the result back. Unsafe under `keras.ops` or NumPy's promotion, and where it rounds what was
    cast up on purpose. Unsafe in PyTorch, where it also changes what autocast computes.
    """
    yield from _promotions(facts)
    grouped: dict[tuple[Site, Site | None], list[Mismatch]] = {}
    for clash in facts.observed(Mismatch):
        # Promotion is a fault only in arithmetic for which float32 is neither asked nor needed.
        wanted = clash.source.how not in ("cast", "default") or clash.lead.symbolic
        wanted |= clash.name not in ("add", "subtract", "multiply", "divide", "matmul", "where")
        if clash.stray.dtype == "float32" and not (
            clash.promotes and (wanted or queries.needs_float32(facts, clash))
        ):
            apart = clash.site if clash.source.how == "data" else None
            grouped.setdefault((clash.source.site, apart), []).append(clash)
    for (source, apart), clashes in grouped.items():
        first = clashes[0]
        nearby = source.module is first.site.module and source.scope is first.site.scope
        site = source if nearby and not apart and first.source.how != "upcast" else first.site
        made = "this tensor" if site == source else f"the tensor from {source}"
        verb = "promotes" if first.promotes else "meets"
        places = [*((c.site, "they meet here") for c in clashes), (source, "this is float32")]
        yield Finding(
            site,
            f"{made} is float32, and {verb} {first.lead.dtype} activations under {first.policy}",
            "follow the activations' dtype, with `x.dtype` or `self.compute_dtype`",
            clashes,
            [place for place in places if place[0] != site] + set_at([first.policy]),
        )


def _promotions(facts: Facts) -> Iterator[Finding[Promotion | None]]:
    uses = {}
    for use, _ in sorted(facts.observed_in(PromotionUsed), key=lambda pair: not pair[0].returned):
        uses[use.start] = use
    for found in facts.observed(Promotion):
        if found.site not in uses:
            continue
        use, site, source = uses[found.site], found.site, found.source
        effect = "this returns it in float32" if use.returned else "this needs half precision"
        yield Finding(
            site,
            f"the float32 tensor from {source} promotes {found.dtype} activations, "
            f"under {found.policy}",
            "cast it to the activations' dtype, with `.to(x.dtype)`",
            found,
            [(source, "this is float32"), (use.site, effect), *set_at([found.policy])],
        )
    for idle in facts.observed(IdleCast):
        if idle.site in uses:
            yield Finding(
                idle.site,
                f"this cast leaves the result in float32, under {idle.policy}",
                "keep the parameter's dtype in a variable before it is cast up, and cast to that",
                None,
                [(idle.source, "the parameter is float32 from here on"), *set_at([idle.policy])],
            )
