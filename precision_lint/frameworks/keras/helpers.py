"""Writes a small definition into the user's project, for what is known only at run time."""

import ast
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from precision_lint.editing import reachable, style
from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import Define, Insert
from precision_lint.frameworks.keras import helper_placement, spelling, symbols
from precision_lint.interpreter.import_effects import Import
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module, Site

_PLACEHOLDER = re.compile(r"\$(keras|tf)((?:\.\w+)+)")


class Helper(NamedTuple):
    """`$keras.x` and `$tf.x` in the source are spelt with the module's own imports."""

    name: str
    source: str
    needs: str = ""
    """A module of the standard library that it uses."""
    uses: "Helper | None" = None
    beside: str = ""
    """Another helper, with which it belongs in one module."""
    root: str = ""
    """The Keras to use, if not the module's."""

    @property
    def is_eager(self) -> bool:
        """Whether Keras must be imported before it can be defined."""
        function = re.search(r"(?m)^def ", textwrap.dedent(self.source))
        return not function or bool(self.uses and self.uses.is_eager)


def use(draft: Draft, site: Site, helper: Helper) -> str:
    """Make sure that the helper can be used at a site, and return its name there."""
    family = helper.uses.name if helper.uses else helper.beside or helper.name
    draft.helpers.append((family, site))
    home = draft.homes.get((family, site.module))
    if home is None:
        return _define(draft, site, helper)
    return helper_placement.reference(draft, site, home, _define(draft, home.top, helper))


def _define(draft: Draft, site: Site, helper: Helper) -> str:
    module = site.module
    anchor, imports = helper_placement.opening(draft.facts, module)
    late = None
    if helper.is_eager and not imports:
        imports = spelling.ours(reachable.visible_imports(draft.facts, site))
        late = imports[-1].statement if imports else None
    source = _written(draft, site, helper, imports)
    if helper.uses:
        source = source.replace(helper.uses.name, _define(draft, site, helper.uses))
    for number in range(1, 100):
        name = helper.name if number == 1 else f"{helper.name}_{number}"
        text = re.sub(rf"\b{helper.name}\b", name, source, count=1)
        existing = helper_placement.defined(module).get(name)
        if existing and syntax.same(existing, ast.parse(text).body[0]):
            return name
        if not existing and helper_placement.is_free(draft, module, name):
            break
    if helper.needs and not _imports(module, helper.needs):
        draft.add(
            Define(
                module.top, reachable.in_order(module, helper.needs), f"import {helper.needs}", -2
            )
        )
    if late is not None:
        draft.add(Insert(site.at(late), "after", text))
    else:
        offset = module.lines(module.span(anchor)).end if anchor else reachable.start_of(module)
        draft.add(Define(module.top, offset, text, int(text.startswith("def"))))
    return name


def _imports(module: Module, name: str) -> bool:
    statements = (node for node in module.tree.body if isinstance(node, ast.Import))
    return any(ast.unparse(node) == f"import {name}" for node in statements)


def _written(draft: Draft, site: Site, helper: Helper, imports: Sequence[Import]) -> str:
    """A module that puts off importing TensorFlow goes on doing so."""
    module = site.module
    root = helper.root or spelling.keras_root(draft.facts, module)
    local: dict[str, None] = {}

    def spell(match: re.Match[str]) -> str:
        member = match[2][1:]
        keras = match[1] == "keras"
        paths = symbols.keras_paths(member, root) if keras else symbols.tensorflow_paths(member)
        if imports or helper.is_eager:
            return spelling.spell(draft, site, paths, imports)
        statement, name = spelling.new_import(draft, site, paths[0])
        local[statement] = None
        return name

    source = _PLACEHOLDER.sub(spell, textwrap.dedent(helper.source).strip())
    if local:
        head, _, body = source.rpartition('"""\n')
        source = head + '"""\n' + "".join(f"    {line}\n" for line in local) + "\n" + body
    return style.quoted(module, source)
