"""Spells the type of the device that a script picks, as a region and a scaler need it."""

import ast
from collections.abc import Iterator

from precision_lint.editing import style
from precision_lint.editing.draft import Draft
from precision_lint.frameworks.running import Script
from precision_lint.frameworks.torch import guesses
from precision_lint.frameworks.torch.enabling.loop import class_of
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Module, Site

_MAKERS = ("device", "current_accelerator", "get_default_device")
"""These functions return a `torch.device`."""
_ACCELERATORS = ("cuda", "mps", "xpu", "accelerator")


class Devices:
    def __init__(self, script: Script) -> None:
        self._modules = script.modules
        self._targets = [target for module in self._modules for target in _targets(module)]
        words = {w.partition(":")[0] for m in self._modules for w in syntax.words(m.tree)}
        self.stays_on_cpu = not self._targets and words.isdisjoint(_ACCELERATORS)

    def after(self, site: Site) -> Site | None:
        return self._at(site, site.span.end)

    def type_before(self, draft: Draft, site: Site) -> str:
        return self._type(draft, site, self._at(site, site.span.start))

    def type_after(self, draft: Draft, site: Site) -> str:
        return self._type(draft, site, self.after(site))

    def _at(self, site: Site, offset: int) -> Site | None:
        """The script's device, if new code at an offset beside this site can name it."""
        nearest_first = sorted(self._targets, key=lambda target: target.scope is not site.scope)
        return next((each for each in nearest_first if _is_at_hand(each, site, offset)), None)

    def _type(self, draft: Draft, site: Site, device: Site | None) -> str:
        if device is None:
            return style.quoted(site.module, '"cpu"' if self.stays_on_cpu else '"cuda"')
        values = [*self._values(syntax.dotted(device.node)[-1])]
        if values and all(syntax.called_name(value) in _MAKERS for value in values):
            return f"{device.text}.type"
        if values and all(syntax.literal(value) in ("cpu", *_ACCELERATORS) for value in values):
            return device.text
        return f"{draft.syntax.spell(site, 'torch.device')}({device.text}).type"

    def _values(self, name: str) -> Iterator[ast.expr]:
        """What is assigned to any variable or attribute of this name, other than a namesake."""
        for module in self._modules:
            for node in (*module.names.get(name, ()), *module.attributes.get(name, ())):
                value = getattr(module.parents[node], "value", None)
                if isinstance(node.ctx, ast.Store) and syntax.variable_name(value) != name:
                    yield from _alternatives(value or node)


def _alternatives(value: ast.expr) -> list[ast.expr]:
    if isinstance(value, ast.IfExp):
        return [*_alternatives(value.body), *_alternatives(value.orelse)]
    return [value]


def _targets(module: Module) -> Iterator[Site]:
    """The variables to which something is moved, such as `device` and `self.device`."""
    for call in syntax.calls_in(module.tree):
        position = 0 if syntax.called_name(call) == "to" else syntax.BY_KEYWORD
        given = syntax.argument(call, position, "device")
        if given and guesses.DEVICE_OBJECT.fits(*syntax.dotted(given)[-1:]):
            yield module.sites[given]


def _is_at_hand(device: Site, site: Site, offset: int) -> bool:
    root, *attributes = syntax.dotted(device.node)
    variable = variables.lookup(site, root)
    if not variable.bindings:
        return False
    stores = variable.bindings
    if attributes:
        is_own = root == "self" and class_of(device) is class_of(site)
        if not (is_own or guesses.OPTIONS.fits(root) or device.scope is site.scope):
            return False
        stores = [*stores, *_stores(site.module, device.text, attributes[-1])]
    return all(s.scope is not site.scope or s.span.start < offset for s in stores)


def _stores(module: Module, text: str, attribute: str) -> Iterator[Site]:
    found = (module.sites[node] for node in module.attributes.get(attribute, ()))
    return (s for s in found if s.text == text and isinstance(vars(s.node)["ctx"], ast.Store))
