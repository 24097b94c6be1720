"""PyTorch's syntax, for the lowest version that the project allows."""

from precision_lint.editing import style
from precision_lint.editing.draft import Draft, Syntax
from precision_lint.editing.steps import Enclose
from precision_lint.findings import NoFix
from precision_lint.frameworks.torch.symbols import Release
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_SHORTHANDS = {"float32": "float", "int32": "long"}
"""An index may be either kind of integer, and more functions take the longer."""


class TorchSyntax(Syntax):
    def dtype(self, site: Site, name: str, like: str = "") -> str:
        return self.spell(site, f"torch.{name}")

    def cast_code(self, site: Site, dtype: str, like: str) -> tuple[str, str]:
        return "", f".{dtype}()" if dtype in _SHORTHANDS.values() else f".to({dtype})"

    def cast_to(self, site: Site | None, name: str, like: str = "") -> None:
        """A tensor is cast where it is, before it is moved or detached."""
        while site and syntax.called_name(site.node) in ("cpu", "detach") and site.receiver:
            site = site.receiver
        if name in _SHORTHANDS:
            self.cast(site, _SHORTHANDS[name])
        else:
            super().cast_to(site, name)

    def clamp_at_lowest(self, site: Site, dtype: str) -> None:
        self.draft.wrap(site, "", f".clamp(min={self.spell(site, 'torch.finfo')}({dtype}).min)")

    def float32_block(self, site: Site, tensor: Site) -> None:
        node = site.statement
        if syntax.is_compound(node) or not style.owns_its_lines(site.module, node):
            raise NoFix(f"give the code at {site} a statement of its own, and run again")
        region = f"{self.spell(site, 'torch.autocast')}({tensor.text}.device.type, enabled=False)"
        self.draft.add(Enclose(site.at(node), site.at(node), f"with {region}:"))


def may_have(draft: Draft, release: Release) -> bool:
    """Whether nothing says that the project must run on an older PyTorch."""
    floor = draft.facts.workspace.targets.torch
    return floor is None or floor.release >= release


def require(draft: Draft, release: Release, what: str) -> None:
    floor, version = draft.facts.workspace.targets.torch, ".".join(map(str, release))
    if floor is None:
        draft.unsafe(f"it needs PyTorch {version}, and no lowest version is named")
    elif floor.release < release:
        raise NoFix(
            f"`{what}` needs PyTorch {version}; raise the lowest version from {floor.version}"
        )


def autocast(draft: Draft, site: Site, device: str, dtype: str, enabled: str = "") -> str:
    """The device is an expression, as is `enabled`."""
    given = [device, f"dtype={draft.syntax.spell(site, f'torch.{dtype}')}"]
    given += [f"enabled={enabled}"] if enabled else []
    return f"{draft.syntax.spell(site, 'torch.autocast')}({', '.join(given)})"


def scaler(draft: Draft, site: Site, device: str, enabled: str = "") -> str:
    given = [f"enabled={enabled}"] if enabled else []
    if may_have(draft, (2, 3)) or device == style.quoted(site.module, '"cpu"'):
        require(draft, (2, 3), "torch.amp.GradScaler")
        return f"{draft.syntax.spell(site, 'torch.amp.GradScaler')}({', '.join([device, *given])})"
    return f"{draft.syntax.spell(site, 'torch.cuda.amp.GradScaler')}({''.join(given)})"
