from collections.abc import Iterator

from precision_lint.engine.registry import TORCH, rule
from precision_lint.findings import Finding
from precision_lint.frameworks.torch import deprecated, symbols
from precision_lint.interpreter.facts import Facts


@rule("PRC141", "apex-amp", targets=TORCH)
def check(facts: Facts) -> Iterator[Finding[list[deprecated.Use]]]:
    """`apex.amp`, which Apex removed in 2025, is used.

    Level O1 patched PyTorch for the whole program, so every forward pass and loss needs a region,
    in evaluation too. Apex unscaled before the gradients were clipped, and a `GradScaler` does not.

    Bad:
        from apex import amp

        model, optimizer = amp.initialize(model, optimizer, opt_level="O1")
        loss = model(x).sum()
        with amp.scale_loss(loss, optimizer) as scaled:
            scaled.backward()
        optimizer.step()

    Good:
        scaler = torch.amp.GradScaler("cuda")
        with torch.autocast("cuda", dtype=torch.float16):
            loss = model(x).sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    Fix: Unsafe, since autocast casts other operations than Apex did: level O1 becomes regions and a
    `GradScaler`, if one file holds the whole loop. For the other levels, it says what to do.
    """
    for module in (m for m in facts.scripts if facts.workspace.has_word(m.path, "apex")):
        uses = [u for u in deprecated.mentions(facts, module) if u.name.startswith(symbols.APEX)]
        imports = facts.imports(module).items()
        sites = [module.sites[a] for a, each in imports if each.api.path.startswith(symbols.APEX)]
        for site in (sites or [use.site for use in uses])[:1]:
            because = [(use.site, "it is used here") for use in uses]
            advice = "use `torch.autocast` and `torch.amp.GradScaler`"
            yield Finding(site, "Apex no longer has `amp`", advice, uses, because)
