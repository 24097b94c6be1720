"""Spells PyTorch's names with the imports that a place has, for the project's lowest version."""

from precision_lint.editing import spelling, style
from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import Define, Insert
from precision_lint.frameworks.findings import NoFix
from precision_lint.frameworks.torch.symbols import Release
from precision_lint.workspace.modules import Site


def spell(draft: Draft, site: Site, path: str) -> str:
    module = site.module
    visible = spelling.visible_imports(draft.facts, site)
    ours = [found for found in visible if found.api.path.partition(".")[0] == "torch"]
    found = spelling.through(module, ours, [path])
    name, around = (found or path).partition(".")[0], [*site.ancestors()]
    late = any(
        each.name == name and each not in visible and site.at(each.statement).scope in around[:-1]
        for each in draft.facts.imports(module).values()
    )
    if late or (not found and spelling.is_assigned(module, name, around)):
        raise NoFix(f"`{name}` is not PyTorch's here; import it at the top, and run again")
    if found:
        return found
    if first := next((each for each in ours if each.statement in module.tree.body), None):
        draft.add(Insert(site.at(first.statement), "before", "import torch"))
    else:
        draft.add(Define(module.top, spelling.after_imports(site), "import torch", -1))
    return path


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
    given = [device, f"dtype={spell(draft, site, f'torch.{dtype}')}"]
    given += [f"enabled={enabled}"] if enabled else []
    return f"{spell(draft, site, 'torch.autocast')}({', '.join(given)})"


def scaler(draft: Draft, site: Site, device: str, enabled: str = "") -> str:
    given = [f"enabled={enabled}"] if enabled else []
    if may_have(draft, (2, 3)) or device == style.quoted(site.module, '"cpu"'):
        require(draft, (2, 3), "torch.amp.GradScaler")
        return f"{spell(draft, site, 'torch.amp.GradScaler')}({', '.join([device, *given])})"
    return f"{spell(draft, site, 'torch.cuda.amp.GradScaler')}({''.join(given)})"
