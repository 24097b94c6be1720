"""Writes Keras code, with the imports that a place already has if it can."""

import ast
from collections.abc import Iterable, Sequence

from precision_lint.editing import reachable
from precision_lint.editing.draft import Draft
from precision_lint.editing.reachable import (
    after_imports,
    is_ever_assigned,
    through,
    visible_imports,
)
from precision_lint.editing.steps import Define, Insert
from precision_lint.findings import NoFix
from precision_lint.frameworks.keras import queries, symbols
from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.interpreter.import_effects import Import
from precision_lint.workspace.modules import Module, Site

TF_KERAS = "tensorflow.keras"


@remembered
def keras_root(facts: Facts, module: Module) -> str:
    """The Keras that a module's layers come from, so that a policy reaches them."""
    used = queries.layer_roots(facts, module) or queries.layer_roots(facts)
    imported = {symbols.keras_root(found.api.path) for found in facts.imports(module).values()}
    if any(root and root.startswith("tf_keras") for root in imported | used):
        return "tf_keras"
    if used == {"keras"} or (not used and "keras" in imported and module.target == "keras3"):
        return "keras"
    return TF_KERAS


def new_home(facts: Facts, module: Module, root: str) -> str:
    """The Keras to move a symbol to, which is the one it is in if that is public."""
    if root in (TF_KERAS, symbols.V1_ROOT):
        return TF_KERAS
    if (
        root == "keras"
        and module.target == "keras3"
        and TF_KERAS not in queries.layer_roots(facts, module)
    ):
        return root
    return "tf_keras" if root.startswith("tf_keras") else keras_root(facts, module)


def keras(draft: Draft, site: Site, member: str) -> str:
    """Spell something such as `optimizers.get`."""
    return spell(draft, site, symbols.keras_paths(member, keras_root(draft.facts, site.module)))


def tensorflow(draft: Draft, site: Site, member: str) -> str:
    v1 = [f"tensorflow.compat.v1.{member}"] if member in ("cast", "GradientTape") else []
    return spell(draft, site, [*symbols.tensorflow_paths(member), *v1])


def ours(imports: Iterable[Import]) -> list[Import]:
    return [found for found in imports if found.api.path.partition(".")[0] in symbols.FRAMEWORKS]


def spell(
    draft: Draft, site: Site, paths: Sequence[str], imports: Sequence[Import] | None = None
) -> str:
    visible = ours(visible_imports(draft.facts, site) if imports is None else imports)
    found = _through_retargeted(draft, site, visible, paths) or live_spelling(
        site.module, visible, paths
    )
    if found is not None:
        return found
    statement, name = new_import(draft, site, paths[0])
    if visible:
        draft.add(Insert(site.at(visible[0].statement), "before", statement))
    else:
        draft.add(Define(site.module.top, after_imports(site), statement, -1))
    return name


def _through_retargeted(
    draft: Draft, site: Site, imports: Sequence[Import], paths: Sequence[str]
) -> str | None:
    """Use an alias of the legacy module, if this round points it at the stable one."""
    _, in_module, member = paths[0].partition("keras.mixed_precision.")
    for found in imports if in_module else ():
        symbol, origin = symbols.of(found.api), found.api.origin
        if symbol is None or origin is None or origin in draft.kept or not symbol.root:
            continue
        aliased = getattr(origin.node, "asname", None) == found.name
        if aliased and symbol.kind == symbols.MODULE and symbol.is_stale(site.module.target):
            draft.ties.add(origin)
            return f"{found.name}.{member}"
    return None


def live_spelling(module: Module, imports: Sequence[Import], paths: Sequence[str]) -> str | None:
    """The shortest spelling through an import that the target still has."""
    stale = [i for i in imports if (symbol := symbols.of(i.api)) and symbol.is_stale(module.target)]
    return through([found for found in imports if found not in stale], paths)


def new_import(draft: Draft, site: Site, path: str) -> tuple[str, str]:
    """The statement that makes a path reachable, and how the path is then written."""
    package, _, rest = path.partition(".")
    outside = {found.name for found in draft.facts.imports(site.module).values()}
    bound = {each.bound for each in draft.facts.workspace.outline(site.module.path).imports}
    if package == "tensorflow" and "tf" not in bound and not is_ever_assigned(site.module, "tf"):
        return "import tensorflow as tf", f"tf.{rest}"
    if package in bound - outside and site.module.names.get(package):
        raise NoFix(f"`{package}` comes from the project here; write the change with that")
    return f"import {package}", path


_OPS = ("keras.ops", "keras.random")


def uses_ops(draft: Draft, site: Site) -> bool:
    """Whether a module computes with Keras 3's operations, and so may not have TensorFlow."""
    paths = [found.api.path for found in reachable.visible_imports(draft.facts, site)]
    has_tensorflow = any(
        path in ("tensorflow", "tensorflow.compat.v1", "tensorflow.compat.v2") for path in paths
    )
    return site.module.target == "keras3" and not has_tensorflow


def _is_imported(site: Site, name: str) -> bool:
    """Whether a module imports a name at its top, as it may from a project's own back end."""
    imports = [node for node in site.module.tree.body if isinstance(node, ast.ImportFrom)]
    bound = any((alias.asname or alias.name) == name for node in imports for alias in node.names)
    return bound and not reachable.is_ever_assigned(site.module, name)


def function(draft: Draft, site: Site, name: str, like: str = "") -> str:
    """An operation from the family that the module, or a `like` function, uses."""
    if f"ops.{name}" in site.module.chains and _is_imported(site, "ops"):
        return f"ops.{name}"
    if uses_ops(draft, site):
        return spell(draft, site, [f"keras.ops.{name}", f"tensorflow.keras.ops.{name}"])
    if like.startswith(_OPS):
        return keras(draft, site, f"ops.{name}")
    return tensorflow(draft, site, name)
