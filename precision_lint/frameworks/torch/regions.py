"""Enters and leaves autocast regions, and the modes in which no gradient is recorded."""

from collections.abc import Callable

from precision_lint.frameworks.torch import events, guesses, introspection, symbols
from precision_lint.frameworks.torch.context import FUNCTIONS, Context
from precision_lint.frameworks.torch.objects import UNSURE, Autocast, GradMode, Part
from precision_lint.interpreter.branches import truth
from precision_lint.interpreter.constants import combine
from precision_lint.interpreter.objects import Api, Args, Method
from precision_lint.interpreter.values import NONE, Const, Unknown, Value, const, one, unknown
from precision_lint.tensors.dtypes import HALF
from precision_lint.tensors.tensor import DType
from precision_lint.training.events import CacheCleared, HalfWork, Region
from precision_lint.workspace.modules import Site

_GRAD_MODES = {"torch.no_grad": False, "torch.inference_mode": False, "torch.enable_grad": True}
MANAGERS = frozenset({symbols.AUTOCAST, *_GRAD_MODES})


@FUNCTIONS.named(*symbols.spellings(symbols.AUTOCAST))
def _autocast(torch: Context, api: Api, args: Args, site: Site) -> Value | None:
    old = symbols.DEPRECATED.get(api.name)
    return _manager(torch, old and old.device, args, site)


@FUNCTIONS.named(*_GRAD_MODES, "torch.set_grad_enabled")
def _grad_mode(torch: Context, api: Api, args: Args, site: Site) -> Value | None:
    mode = _GRAD_MODES.get(api.name, args.first("mode").literal())
    return one(GradMode(mode if isinstance(mode, bool) else None))


@FUNCTIONS.named("torch.clear_autocast_cache")
def _clear_cache(torch: Context, api: Api, args: Args, site: Site) -> Value | None:
    torch.vm.record(CacheCleared(), site)
    return NONE


@FUNCTIONS.named(*symbols.spellings("torch.set_autocast_enabled"))
def _switch(torch: Context, api: Api, args: Args, site: Site) -> Value | None:
    torch.vm.needs_context()
    torch.vm.set("autocast", one(UNSURE))
    return NONE


@FUNCTIONS.named(*symbols.spellings("torch.is_autocast_enabled", "torch.get_autocast_dtype"))
def _ask(torch: Context, api: Api, args: Args, site: Site) -> Value | None:
    old, is_switch = symbols.DEPRECATED.get(api.name), api.name.endswith("enabled")
    device = old.device if old else (args.get(0, "device_type") or const("cuda")).literal()

    def ask(item: object) -> Value:
        if not isinstance(item, Region) or (item.dtype and device not in (..., item.device)):
            return const(False) if is_switch else unknown()
        if item.dtype is None:
            return unknown()
        return const(True) if is_switch else one(DType(item.dtype, item.policy))

    return torch.autocast.map(ask)


def _manager(torch: Context, device: str | None, args: Args, site: Site) -> Value:
    """The deprecated classes have a `device` of their own, and take `enabled` first."""
    made = Autocast(torch.vm.state.cells(), site)
    leading = ("enabled", "dtype") if device else ("device_type", "dtype", "enabled")
    defaults = {
        "device_type": const(device or "cuda"),
        "dtype": one(torch.vm.vocabulary.api(f"torch.{symbols.DEFAULT_DTYPES[device]}"))
        if device
        else NONE,
    }
    names = (*leading, "cache_enabled")
    for name in dict.fromkeys((*names, "device_type")):
        given = args.get(names.index(name), name) if name in names else defaults[name]
        missing = unknown() if args.more else defaults.get(name, const(True))
        made.cells[name] = given or missing
    return one(made)


def method(torch: Context, method: Method, args: Args, site: Site) -> Value | None:
    """A script may enter a region for good."""
    if not isinstance(method.receiver, Autocast) or method.name not in ("__enter__", "__exit__"):
        return None
    torch.vm.needs_context()
    if method.name == "__enter__":
        enter(torch, one(method.receiver))
    else:
        torch.vm.set("autocast", NONE)
    return NONE


def enter(torch: Context, manager: Value) -> tuple[Value, Callable[[], None]] | None:
    vm = torch.vm
    manager = manager.map(lambda item: one(_bare(item)))
    if manager.has(GradMode):
        key, outer = "grad", vm.setting("grad")
        inner = manager.map(lambda item: const(item.enabled) if type(item) is GradMode else outer)
    elif manager.has(Autocast) or any(map(_may_be_a_region, manager.items)):
        key, outer = "autocast", torch.autocast
        inner = combine([manager, outer], lambda item, around: _inside(torch, item, around))
        if any(region.dtype for region in inner.of(Region)):
            inner = inner.map(lambda item: one(Part.SWITCHED_OFF if type(item) is Const else item))
    else:
        return None
    vm.set(key, inner.given(vm.state.path))
    for region in torch.regions if vm.dry_run and key == "autocast" else ():
        vm.record(HalfWork(region), vm.run.module.top)  # A quick look goes no further.
    return unknown(), lambda: vm.set(key, outer)


def _bare(item: object) -> object:
    """As a decorator, `no_grad` need not be called."""
    is_mode = type(item) is Api and item.name in _GRAD_MODES
    return GradMode(_GRAD_MODES[item.name]) if is_mode and type(item) is Api else item


def _may_be_a_region(item: object) -> bool:
    return type(item) is Unknown and guesses.REGION.fits(f"{item.label} {item.reason.detail}")


def _inside(torch: Context, manager: object, outer: object) -> Value:
    if not isinstance(manager, Autocast):
        return one(UNSURE if _may_be_a_region(manager) and type(outer) is not Region else outer)
    vm, cells = torch.vm, manager.cells
    devices = {str(getattr(item, "value", "?")) for item in cells["device_type"].live}
    around = outer if isinstance(outer, Region) and outer.dtype else None
    only_cpu = devices == {"cpu"}
    others = {"cuda"} if around and around.device == "cpu" else {"cpu"}
    if around and devices == others:  # Each device has a region of its own.
        return one(around)
    device = "cpu" if only_cpu or (around and around.device == "cpu") else "cuda"
    caches = all(i in (Const(True), Const(None)) for i in cells["cache_enabled"].items)

    def region(enabled: object, dtype: object) -> Value:
        name = introspection.dtype_name(dtype)
        if dtype == Const(None):
            vm.observe(events.DefaultDtype(manager.site))
            name = around.dtype if around else symbols.DEFAULT_DTYPES[device]
        if enabled == Const(False) or name not in (None, *HALF):
            return NONE
        caching = around.caching if around else (manager.site, len(vm.iterations))
        return one(
            Region.of(device, name, manager.site)._replace(caching=(caches and caching) or None)
        )

    return combine([cells["enabled"].map(lambda item: truth(vm, item)), cells["dtype"]], region)
