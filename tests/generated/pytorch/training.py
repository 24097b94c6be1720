"""Writes the scaler, the loop and the checkpoint."""

from __future__ import annotations

from generated.project import lines, suite
from generated.pytorch import regions
from generated.pytorch.parts import Parts
from generated.pytorch.project import Project

_SETTINGS = {
    "default": "",
    "init_scale": "init_scale=2.0**10",
    "keywords": "init_scale=512.0, growth_factor=4.0, backoff_factor=0.25, growth_interval=2",
    "position": "1024.0",
    "positions": "256.0, 2.0, 0.5, 2",
    "unpacked": "**$SCALER_OPTIONS",
}


def _optimizers(parts: Parts) -> dict[str, str]:
    if parts.optimizers == "two":
        body = "[*model.stem.parameters(), *model.mid.parameters()]"
        return {
            "optimizer": f"torch.optim.SGD({body}, lr=0.05)",
            "head_optimizer": "torch.optim.Adam(model.head.parameters(), lr=0.01)",
        }
    if parts.optimizers == "adam":
        return {"optimizer": "torch.optim.AdamW(model.parameters(), lr=0.01)"}
    return {"optimizer": "torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)"}


def _clip(project: Project, parameters: str) -> str:
    match project.parts.clipping:
        case "none":
            return ""
        case "value":
            return f"nn.utils.clip_grad_value_({parameters}, 0.1)"
        case "helper":
            body = "return nn.utils.clip_grad_norm_(parameters, max_norm)"
            project.add("utils", suite("def clip_gradients(parameters, max_norm=0.5):", body))
            return f"$clip_gradients({parameters})"
    return f"torch.nn.utils.clip_grad_norm_({parameters}, 0.5)"


def _unscales(parts: Parts) -> bool:
    return parts.clipping not in ("none", "still_scaled")


def _wrapper(project: Project, made: str) -> None:
    methods = [
        project.function("def __init__(self, enabled=True):", f"self._scaler = {made}"),
        suite(
            "def __call__(self, loss, optimizer, parameters, update_grad=True):",
            "self._scaler.scale(loss).backward()",
            suite(
                "if update_grad:",
                "self._scaler.unscale_(optimizer)" * _unscales(project.parts),
                _clip(project, "parameters"),
                "self._scaler.step(optimizer)",
                "self._scaler.update()",
            ),
        ),
        suite("def state_dict(self):", "return self._scaler.state_dict()"),
        suite("def load_state_dict(self, state):", "self._scaler.load_state_dict(state)"),
    ]
    project.add("utils", suite("class NativeScaler:", "\n\n".join(methods)))


def _scaler(project: Project, owner: str) -> str:
    """The statement that binds the scaler."""
    parts = project.parts
    if parts.scaler == "none":
        return ""
    if parts.settings == "unpacked":
        project.add("utils", 'SCALER_OPTIONS = {"init_scale": 128.0, "growth_interval": 3}')
    on = regions.flag(project, owner)

    def made(kind: str, enabled: str) -> str:
        given = [_SETTINGS[parts.settings], enabled and f"enabled={enabled}"]
        if parts.settings == "positions" and enabled:
            given[1] = enabled
        elif parts.settings == "unpacked":
            given.reverse()
        return f"{kind}({', '.join(filter(None, given))})"

    value = made("$GradScaler", on)
    if parts.scaler == "optional":
        value = f"{made('$GradScaler', '')} if {on} else None"
    elif parts.scaler == "wrapper":
        _wrapper(project, made("$GradScaler", "enabled"))
        value = f"$NativeScaler({on})"
    elif parts.scaler == "subclass":
        update = suite(
            "def update(self, new_scale=None):",
            "super().update(new_scale)",
            'print("scale", self.get_scale())',
        )
        project.add("utils", suite("class LoggingScaler($GradScaler):", update))
        value = made("$LoggingScaler", on)
    return f"{owner}scaler = {value}"


def _scaled_step(project: Project, owner: str, optimizers: list[str], clip: str) -> str:
    parts, scaler = project.parts, f"{owner}scaler"
    unscale = lines(*(f"{scaler}.unscale_({each})" for each in optimizers))
    before = lines(unscale * _unscales(parts), clip)
    steps = lines(*(f"{scaler}.step({each})" for each in optimizers))
    update = f"{scaler}.update()"
    match parts.update:
        case "in_helper":
            body = lines(
                suite("for optimizer in optimizers:", "scaler.step(optimizer)"), "scaler.update()"
            )
            project.add("utils", suite("def step_all(scaler, *optimizers):", body))
            return lines(before, f"$step_all({scaler}, {', '.join(optimizers)})")
        case "skips_scheduler":
            decay = suite(f"for group in {optimizers[0]}.param_groups:", 'group["lr"] *= 0.9')
            stepped = suite(f"if {scaler}.get_scale() >= scale:", decay)
            return lines(before, steps, f"scale = {scaler}.get_scale()", update, stepped)
        case "floor":
            raised = suite(f"if {scaler}.get_scale() < 2048:", f"{scaler}.update(2048.0)")
            return lines(before, steps, update, raised)
        case "unscales_again":
            again = lines(suite("try:", unscale), suite("except RuntimeError:", "pass"))
            logged = f'print("gradient", {owner}model.head.bias.grad.norm().item())'
            return lines(before, again, logged, steps, update)
        case "never":
            return lines(before, steps)
    return lines(before, steps, update)


def _loop(project: Project, owner: str, forward: str) -> str:
    parts = project.parts
    optimizers = [owner + name for name in _optimizers(parts)]
    parameters, scaler = f"{owner}model.parameters()", f"{owner}scaler"
    accumulates = parts.accumulation == "yes"
    due = "(step + 1) % 2 == 0"
    zero = lines(*(f"{each}.zero_grad()" for each in optimizers))
    if parts.scaler == "wrapper":
        keyword = f", update_grad={due}" * accumulates
        backward, step = f"{scaler}(loss, {optimizers[0]}, {parameters}{keyword})", ""
    else:
        clip = _clip(project, parameters)
        plain = "loss.backward()", lines(clip, *(f"{each}.step()" for each in optimizers))
        backward, step = plain
        if parts.scaler != "none":
            backward = f"{scaler}.scale(loss).backward()"
            step = _scaled_step(project, owner, optimizers, clip)
        if parts.scaler == "optional":

            def either(scaled: str, unscaled: str) -> str:
                return lines(suite(f"if {scaler} is not None:", scaled), suite("else:", unscaled))

            if accumulates:
                backward, step = either(backward, plain[0]), either(step, plain[1])
            else:
                backward, step = either(lines(backward, step), lines(*plain)), ""
    if accumulates:
        body = lines(forward, "loss = loss / 2", backward, suite(f"if {due}:", step, zero))
    else:
        body = lines(zero, forward, backward, step)
    return suite("for step, (x, y) in enumerate(batches):", body, "print(step, loss.item())")


def _checkpoint(project: Project, owner: str) -> str:
    parts, scaler = project.parts, f"{owner}scaler"
    if parts.checkpoint == "none":
        return ""

    def guarded(statement: str) -> str:
        if parts.scaler == "none":
            return ""
        if parts.checkpoint == "by_type":
            return suite(f"if isinstance({scaler}, $GradScaler):", statement)
        if parts.scaler == "optional":
            return suite(f"if {scaler} is not None:", statement)
        return statement

    saves = lines(
        f'checkpoint = {{"model": {owner}model.state_dict()}}',
        guarded(f'checkpoint["scaler"] = {scaler}.state_dict()'),
        'torch.save(checkpoint, "last.pt")',
        'print("saved", checkpoint.get("scaler"))',
    )
    loads = lines(
        'checkpoint = torch.load("last.pt")',
        f'{owner}model.load_state_dict(checkpoint["model"])',
        guarded(f'{scaler}.load_state_dict(checkpoint["scaler"])'),
    )
    return lines(saves, loads * (parts.checkpoint == "resumes"))


def _trial_step(project: Project) -> str:
    """One step on a model that is thrown away, to see that training can start."""
    if project.parts.trial_step != "yes":
        return ""
    function = project.function(
        "def smoke_test(x, y):",
        "model = $Net()",
        "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)",
        "scaler = $GradScaler(init_scale=64.0)",
        suite("with $autocast():", "loss = F.mse_loss(model(x).float(), y)"),
        "scaler.scale(loss).backward()",
        "scaler.step(optimizer)",
        "return scaler.state_dict()",
    )
    project.add("engine", function)
    return 'print("smoke test", $smoke_test(*batches[0]))'


def train(project: Project) -> str:
    """The statements that train `model` on `batches`."""
    parts = project.parts
    owner = "self." if parts.owner == "attribute" else ""
    made = _optimizers(parts)
    optimizers = lines(*(f"{owner}{name} = {value}" for name, value in made.items()))
    scaler = _scaler(project, owner)
    before, forward = regions.forward_pass(project, owner)
    loop = _loop(project, owner, forward)
    checkpoint = _checkpoint(project, owner)
    trial = _trial_step(project)
    if parts.checkpoint == "resumes":
        loop, checkpoint = suite("for epoch in range(2):", loop, checkpoint), ""
    passed = ["args"] * (parts.flag == "argparse_passed")

    if parts.owner == "script":
        return lines(trial, optimizers, scaler, before, loop, checkpoint)
    if parts.owner == "attribute":
        given = ["model", *passed]
        kept = (f"self.{name} = {name}" for name in given)
        header = f"def __init__(self, {', '.join(given)}):"
        methods = [
            project.function(header, *kept, optimizers, scaler, before),
            project.function("def fit(self, batches):", loop, checkpoint),
        ]
        project.add("engine", suite("class Trainer:", "\n\n".join(methods)))
        return lines(trial, f"trainer = $Trainer({', '.join(given)})", "trainer.fit(batches)")

    given, outside, inside = ["model", "batches"], "", lines(optimizers, scaler)
    if parts.owner == "global":
        project.add("engine", scaler)
        inside = optimizers
    elif parts.owner == "parameter":
        given += [*made, *["scaler"] * bool(scaler)]
        outside, inside = inside, ""
    call = f"train({', '.join(given + passed)})"
    project.add("engine", project.function(f"def {call}:", inside, before, loop, checkpoint))
    return lines(trial, outside, f"${call}")
