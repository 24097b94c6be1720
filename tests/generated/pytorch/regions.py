"""Writes the flag, the regions and the model."""

from __future__ import annotations

from generated.project import lines, suite
from generated.pytorch.parts import Parts
from generated.pytorch.project import Project

_OTHER = {"cuda": "bfloat16", "cpu": "float16"}


def flag(project: Project, owner: str = "") -> str:
    """The expression that says whether AMP is on, or "" if it always is."""
    on = project.parts.switch == "on"
    match project.parts.flag:
        case "constant":
            project.add("utils", f"USE_AMP = {on}")
            return "$USE_AMP"
        case "config":
            project.add("utils", f'CONFIG = {{"amp": {on}, "epochs": 1}}')
            return '$CONFIG["amp"]'
        case "environment":
            project.environment["USE_AMP"] = str(int(on))
            project.add("utils", 'USE_AMP = os.environ.get("USE_AMP", "0") == "1"')
            return "$USE_AMP"
        case "argparse" | "argparse_passed":
            project.arguments = ["--amp"] * on
            parser = lines(
                "parser = argparse.ArgumentParser()",
                'parser.add_argument("--amp", action="store_true")',
            )
            if project.parts.flag == "argparse":
                project.add("utils", lines(parser, "args = parser.parse_args()"))
                return "$args.amp"
            project.add("utils", suite("def parse_args():", parser, "return parser.parse_args()"))
            return f"{owner}args.amp"
    return ""


def _arguments(project: Project, enabled: str) -> str:
    parts = project.parts
    dtype = "" if parts.dtype == "default" else f"torch.{parts.dtype}"
    if parts.dtype == "named":
        table = 'DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}'
        project.add("utils", lines(table, 'PRECISION = "bf16"'))
        dtype = "$DTYPES[$PRECISION]"
    cache = {"default": "", "off": "False", "on": "True"}[parts.cache]
    given = {"enabled": enabled, "dtype": dtype, "cache_enabled": cache}
    leading = []
    if parts.passing == "positions":
        leading = [given.pop("enabled") or "True"]
        while given and next(iter(given.values())):
            leading.append(given.pop(next(iter(given))))
    given = {name: value for name, value in given.items() if value}
    if parts.passing == "unpacked" and given:
        entries = "{" + ", ".join(f'"{name}": {value}' for name, value in given.items()) + "}"
        if parts.flag == "argparse_passed":
            return f"**{entries}"
        name = "AMP_OPTIONS" if enabled else "AUTOCAST_OPTIONS"
        project.add("utils", f"{name} = {entries}")
        return f"**${name}"
    return ", ".join([*leading, *(f"{name}={value}" for name, value in given.items())])


def _call(function: str, *arguments: str) -> str:
    return f"{function}({', '.join(filter(None, arguments))})"


def direct(project: Project, owner: str = "") -> str:
    """A call that makes the program's region."""
    arguments = _arguments(project, flag(project, owner))
    if project.parts.binding == "modern":
        return _call("torch.autocast", f'device_type="{project.parts.device}"', arguments)
    return f"$autocast({arguments})"


def forward_pass(project: Project, owner: str) -> tuple[str, str]:
    """What comes before the loop, and the statements that bind `loss` in it."""
    parts = project.parts
    on = flag(project, owner)
    body = lines(f"output = {owner}model(x)", "loss = F.mse_loss(output.float(), y)")

    def inside(region: str) -> str:
        return suite(f"with {region}:", body)

    def flagged() -> str:
        return _arguments(project, on)

    def plain() -> str:
        return _arguments(project, "")

    held = f"{owner}amp_context"
    match parts.binding:
        case "with_others":
            return "", inside(f"torch.set_grad_enabled(True), {direct(project, owner)}")
        case "branches":
            region = inside(f"$autocast({plain()})")
            return "", lines(suite(f"if {on}:", region), suite("else:", body))
        case "on_forward":
            return "", body
        case "on_function":
            header = f"@{direct(project)}\ndef compute_loss(model, x, y):"
            project.add("engine", suite(header, "return F.mse_loss(model(x).float(), y)"))
            return "", f"loss = $compute_loss({owner}model, x, y)"
        case "class_or_null":
            if arguments := plain():
                chosen = f"functools.partial($autocast, {arguments})"
                before = lines(
                    f"{held} = contextlib.suppress", suite(f"if {on}:", f"{held} = {chosen}")
                )
            else:
                before = f"{held} = $autocast if {on} else contextlib.nullcontext"
            return before, inside(f"{held}()")
        case "region_or_null":
            chosen = f"$autocast({plain()}) if {on} else contextlib.nullcontext()"
            return f"{held} = {chosen}", inside(held)
        case "variable":
            return f"{held} = $autocast", inside(f"{held}({flagged()})")
        case "by_device":
            chosen = "torch.cuda.amp.autocast if torch.cuda.is_available() else"
            return f"{held} = {chosen} torch.cpu.amp.autocast", inside(f"{held}({flagged()})")
        case "partial":
            made = _call("functools.partial", "$autocast", flagged())
            return f"{held} = {made}", inside(f"{held}()")
        case "lambda":
            return f"{held} = lambda: {direct(project, owner)}", inside(f"{held}()")
        case "factory":
            project.add("utils", project.function("def precision():", f"return {direct(project)}"))
            return "", inside("$precision()")
        case "context_manager":
            header = "@contextlib.contextmanager\ndef precision():"
            region = suite(f"with {direct(project)}:", "yield")
            project.add("utils", project.function(header, region))
            return "", inside("$precision()")
        case "exit_stack":
            enters = suite(f"if {on}:", f"stack.enter_context($autocast({plain()}))")
            return "", suite("with contextlib.ExitStack() as stack:", enters, body)
        case "subclass":
            made = suite("def __init__(self):", f"super().__init__({flagged()})")
            project.add("utils", suite("class Precision($autocast):", made))
            return "", inside("$Precision()")
    return "", inside(direct(project, owner))


def _nested(parts: Parts) -> str:
    """The statements that apply the middle layer to `h`."""
    layer = "h = self.mid(h.float()).float()"
    off, modern = "with $autocast(enabled=False):", f'with torch.autocast("{parts.device}"):'
    return {
        "none": "h = self.mid(h)",
        "off": suite(off, "h = self.mid(h.float())"),
        "off_position": suite("with $autocast(False):", "h = self.mid(h.float())"),
        "off_decorator": "h = self.precise(h)",
        "default": suite("with $autocast():", layer),
        "other_dtype": suite(f"with $autocast(dtype=torch.{_OTHER[parts.device]}):", layer),
        "on_again": suite(off, "h = torch.tanh(h.float())", suite("with $autocast():", layer)),
        "modern": suite(modern, layer),
        "modern_in_off": suite(off, "h = torch.tanh(h.float())", suite(modern, layer)),
    }[parts.nested]


def _getter(parts: Parts) -> str:
    cpu = parts.device == "cpu"
    kind = "cpu" if cpu else "gpu"
    dtype = f"torch.get_autocast_{kind}_dtype()"
    enabled = "torch.is_autocast_cpu_enabled()" if cpu else "torch.is_autocast_enabled()"
    return {
        "none": "",
        "dtype": lines(f"target = {dtype} if {enabled} else h.dtype", "h = h.to(target)"),
        "enabled": suite("if torch.is_autocast_cpu_enabled():", "h = h.clamp(max=1.0)"),
        "restores": lines(
            f'state = {{"enabled": {enabled}, "dtype": {dtype}}}',
            suite("with $autocast(**state):", "h = F.linear(h, torch.eye(8))"),
        ),
        "setter": lines(
            f"previous = {dtype}",
            f"torch.set_autocast_{kind}_dtype(torch.{_OTHER[parts.device]})",
            "h = F.linear(h, torch.eye(8)).float()",
            f"torch.set_autocast_{kind}_dtype(previous)",
        ),
    }[parts.getter]


def _function(project: Project) -> str:
    if project.parts.function == "none":
        return ""
    cast = "(cast_inputs=torch.float32)" if project.parts.function == "cast_inputs" else ""
    forward = suite(
        f"@staticmethod\n@$custom_fwd{cast}\ndef forward(ctx, x):",
        "ctx.save_for_backward(x)",
        "return torch.exp(x)",
    )
    backward = suite(
        "@staticmethod\n@$custom_bwd\ndef backward(ctx, grad):",
        "(x,) = ctx.saved_tensors",
        "return grad * torch.exp(x.clamp(-15, 15))",
    )
    project.add(
        "engine", suite("class TruncExp(torch.autograd.Function):", forward, "\n" + backward)
    )
    return "h = $TruncExp.apply(-h)"


def model(project: Project) -> None:
    parts = project.parts
    made = suite(
        "def __init__(self):",
        "super().__init__()",
        "self.stem = nn.Linear(4, 8)",
        "self.mid = nn.Linear(8, 8)",
        "self.head = nn.Linear(8, 4)",
    )
    methods = [made]
    if parts.nested == "off_decorator":
        header = "@$autocast(enabled=False)\ndef precise(self, h):"
        methods.append(suite(header, "return self.mid(h.float())"))
    decorator = f"@{direct(project)}" if parts.binding == "on_forward" else ""
    forward = project.function(
        lines(decorator, "def forward(self, x):"),
        "h = F.relu(self.stem(x))",
        _function(project),
        _getter(parts),
        _nested(parts),
        "return self.head(h)",
    )
    project.add("engine", suite("class Net(nn.Module):", "\n\n".join([*methods, forward])))


def evaluation(project: Project) -> str:
    """The statement that evaluates `model`."""
    kind = project.parts.evaluation
    if kind == "none":
        return ""
    header, body = "def evaluate(model, x, y):", "output = model(x)"
    if kind == "decorated":
        header = lines("@torch.no_grad()", "@$autocast()", header)
    else:
        region = ", $autocast()" if kind == "region" else ""
        body = suite(f"with torch.no_grad(){region}:", body)
    result = "return F.l1_loss(output.float(), y).item()"
    project.add("engine", project.function(header, "model.eval()", body, result))
    return 'print("validation", $evaluate(model, *batches[0]))'
