"""A project's files, each read and parsed only as far as a question needs. It outlives edits."""

import io
import os
import pickle
import time
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from precision_lint.config.discovery import path_at, project_files
from precision_lint.config.evidence import Extract, gather
from precision_lint.config.settings import Settings
from precision_lint.config.targets import Targets
from precision_lint.source.document import Document, SourceError
from precision_lint.source.loading import load
from precision_lint.workspace import edits
from precision_lint.workspace.cache import Cache, digest
from precision_lint.workspace.modules import Module, Position, Site, module_at, site_at
from precision_lint.workspace.outline import Import, Outline, outline
from precision_lint.workspace.resolver import Resolver

SETTLED_NS = 2 * 10**9
"""A file this young may change again without its timestamp changing."""
MAX_PARSED_BYTES = 16_000_000
"""A tree takes about 40 times the memory of its text."""
_DERIVED = ("resolver", "imports", "importers", "_offered")


class Workspace:
    """`packages` are the frameworks, which no folder of the project stands in for.

    The tree of a linted file is kept from its outline on, if it defines one of the `hooks`.
    """

    def __init__(
        self, settings: Settings, packages: Collection[str], hooks: Collection[str] = ()
    ) -> None:
        self.settings = settings
        self.cache = Cache(settings)
        self.targets = Targets(settings)
        self.digests: dict[Path, str] = {}
        """Every file, in order."""
        self.unsaved: dict[Path, bytes] = {}
        """What stands in for the files on disk: standard input, a buffer, or a fix so far."""
        self.unreadable: dict[Path, str] = {}
        self.looked_around = False
        """Whether a result hangs on files beside these, so that it cannot be kept."""
        self.revision = 0
        """Goes up whenever a module is replaced or released."""
        self._packages, self._hooks = packages, hooks
        self._named: frozenset[Path] = frozenset()
        self._kept_bytes = 0
        """The text of the trees that were kept from their outlines."""
        self._outlines: dict[Path, Outline] = {}
        self._modules: dict[Path, Module] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_modules": {}}

    def refresh(self, named: Iterable[Path], unsaved: Mapping[Path, bytes]) -> None:
        """Catch up with the disk. The `named` files belong to the project whatever they are."""
        self.unsaved, self.unreadable = dict(unsaved), {}
        self._named = frozenset(named)
        stamps = self.cache.get("stamps") or {}
        fresh: dict[str, tuple[object, str]] = {}
        digests = {}
        for path in sorted({*project_files(self.settings), *self._named}, key=str):
            try:
                digests[path] = self._digest(path, stamps, fresh)
            except OSError as error:
                self.unreadable[path], digests[path] = error.strerror or "", ""

        def recall(extract: Extract, path: Path) -> Any:
            content = digests.get(path) or self._digest(path, stamps, fresh)
            key = f"{extract.__name__} {content}{path.name}"
            if (found := self.cache.get(key)) is None:
                self.cache.put(key, found := extract(path, self.data(path)))
            return found

        before = self.targets.given(None).target if self.digests else None
        self.targets = Targets(self.settings, gather(self.settings, digests, recall))
        if fresh != stamps:
            self.cache.put("stamps", fresh)
        if self.targets.given(None).target != before or self.digests.keys() != digests.keys():
            self.release()  # A module remembers its target, and where its imports lead.
        for path in self.digests.keys() | digests.keys() if self.digests else ():
            if self.digests.get(path) != digests.get(path):
                self._forget(path)
        self.digests = digests

    def _digest(self, path: Path, stamps: Mapping[str, Any], fresh: dict[str, Any]) -> str:
        if self.unsaved and path in self.unsaved:
            return digest(self.unsaved[path])
        status, name = os.stat(path), str(path)
        stamp = status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
        known = stamps.get(name)
        found: str = known[1] if known and known[0] == stamp else digest(path.read_bytes())
        if time.time_ns() - max(stamp[:2]) > SETTLED_NS:
            fresh[name] = stamp, found
        return found

    def edit(self, document: Document) -> None:
        """Take in a file's new text. The project keeps its target until the next `refresh`."""
        self.unsaved[document.path] = document.data
        self.digests[document.path] = digest(document.data)
        self._forget(document.path)

    def _forget(self, path: Path) -> None:
        self.revision += 1
        self._outlines.pop(path, None)
        self._modules.pop(path, None)
        for name in _DERIVED:
            vars(self).pop(name, None)

    def release(self, kept: Collection[Module] = ()) -> list[Module]:
        """Drop the modules, whose trees take far more memory than their text, and return them."""
        released = [module for module in self._modules.values() if module not in kept]
        self._modules = {path: module for path, module in self._modules.items() if module in kept}
        self.revision += 1
        return released

    @property
    def parsed_bytes(self) -> int:
        return sum([len(each.text) for each in self._modules.values() if "tree" in each.__dict__])

    def data(self, path: Path) -> bytes:
        """A file's bytes. One that cannot be read is empty here, and reported if it is linted."""
        try:
            return self.unsaved[path] if path in self.unsaved else path.read_bytes()
        except OSError:
            return b""

    def module(self, path: Path) -> Module:
        """A file's module. That of a file which does not parse is empty."""
        if path not in self._modules:
            known = self.outline(path)
            if path not in self._modules:
                document = load(path, self.data(path)) if known.parses else Document(path, b"")
                self._modules[path] = Module(document, self.targets.given(known.proof).target)
        return self._modules[path]

    def is_current(self, module: Module) -> bool:
        return self._modules.get(module.path) is module

    def outline(self, path: Path) -> Outline:
        if path not in self._outlines:
            if not self.has_outline(path):
                self.keep_outline(path, self.read_outline(path))
            else:
                self._outlines[path] = pickle.loads(self.cache.get(self._outline_key(path))[1])
        return self._outlines[path]

    def has_outline(self, path: Path) -> bool:
        return self.cache.get(self._outline_key(path)) is not None

    def keep_outline(self, path: Path, found: Outline) -> None:
        self._outlines[path] = found
        data = pickle.dumps(found)
        self.cache.put(self._outline_key(path), (digest(data), data, found.top_level))

    def outline_digest(self, path: Path) -> str:
        found: str = self.cache.get(self._outline_key(path))[0]
        return found

    def top_level_digest(self, path: Path) -> str:
        """Stays the same through any edit inside a function."""
        stored = self.cache.get(self._outline_key(path))
        found: str = stored[2] if stored else self.outline(path).top_level
        return found

    def edit_since(self, path: Path, version: str) -> edits.Edit | None:
        """How a file differs from when it had this digest, if only inside its functions."""
        stored = self.cache.get(self._outline_key(path, version))
        if stored is None or path not in self.digests:
            return None
        return edits.between(pickle.loads(stored[1]), self.outline(path))

    def _outline_key(self, path: Path, version: str = "") -> str:
        return f"outline {version or self.digests[path]}{str(path)[-3:]}"

    def read_outline(self, path: Path) -> Outline:
        if path in self.unreadable:
            return Outline(parses=False)
        try:
            document = load(path, self.data(path))
            tree = document.parse()
        except SourceError as error:
            return Outline(problems=((error.message, error.location),), parses=False)
        found = outline(document, tree)
        is_wanted = path in self._named and any(n in self._hooks for (_, n), _ in found.definitions)
        if self._kept_bytes < MAX_PARSED_BYTES // 2 and is_wanted and path not in self._modules:
            self._kept_bytes += len(document.text)
            module = self._modules[path] = Module(document, self.targets.given(found.proof).target)
            vars(module)["tree"] = tree
        return found

    def modules_with(self, word: str) -> list[Module]:
        return [self.module(path) for path in self.digests if self.has_word(path, word)]

    def packages_in(self, paths: Iterable[Path]) -> set[str]:
        """The top-level packages that these files import."""
        imports = (each for path in paths for each in self.outline(path).imports)
        return {each.module.partition(".")[0] for each in imports if not each.level}

    def words(self, path: Path) -> set[str]:
        return set(self.outline(path).words.split())

    def has_word(self, path: Path, word: str) -> bool:
        return f" {word} " in f" {self.outline(path).words} "

    @cached_property
    def resolver(self) -> Resolver:
        return Resolver(self.settings.root, self.digests, self._packages)

    def sources(self, path: Path, statement: Import) -> list[Path]:
        """The modules and packages that an import runs, the innermost last."""
        chain = self.resolver.resolve(path, statement.module, statement.level)
        inner = chain and statement.member and self.resolver.submodule(chain[-1], statement.member)
        return [*chain, inner] if inner else chain

    @cached_property
    def imports(self) -> dict[Path, set[Path]]:
        """The files that each file imports."""
        return {
            path: {found for i in self.outline(path).imports for found in self.sources(path, i)}
            & self.digests.keys()
            for path in self.digests
        }

    def star_sources(self, path: Path) -> list[Path | None]:
        """The modules from which a file imports `*`. None stands for one outside the project."""
        stars = (each for each in self.outline(path).imports if each.member == "*")
        found = (self.sources(path, each) for each in stars)
        return [chain[-1] if chain and chain[-1] in self.digests else None for chain in found]

    def offered(self, path: Path) -> frozenset[str]:
        """The names that a star import of a file may bring in. `*` stands for any."""
        if path not in self._offered:
            files, seen, names = [path], {path}, set[str]()
            for file in files:
                sources = self.star_sources(file)
                names |= self.outline(file).globals | ({"*"} if None in sources else set())
                files += (new := {each for each in sources if each} - seen)
                seen |= new
            self._offered[path] = frozenset(names)
        return self._offered[path]

    @cached_property
    def _offered(self) -> dict[Path, frozenset[str]]:
        return {}

    def may_import(self, path: Path) -> set[Path]:
        """By name, a file may import any below its folder, or in a package that it names."""
        named = (self.resolver.resolve(path, word, 0) for word in self.words(path) if word)
        homes = {
            path.parent,
            *(c[0].parent if c[0].stem == "__init__" else c[0] for c in named if c),
        }
        prefixes = tuple(str(home) if home.suffix else os.path.join(home, "") for home in homes)
        return {other for other in self.digests if str(other).startswith(prefixes)}

    @cached_property
    def importers(self) -> dict[Path, list[Path]]:
        found: dict[Path, list[Path]] = {path: [] for path in self.digests}
        for path, imported in self.imports.items():
            for other in imported - {path}:
                found[other].append(path)
        return found

    def imported_from(self, paths: Iterable[Path]) -> set[Path]:
        """These files, and all that they import, directly or not."""
        return closure(paths, self.imports)

    def reached_from(self, paths: Iterable[Path]) -> list[Path]:
        """The same files, the nearest first. No other file is read."""
        reached = list(dict.fromkeys(paths))
        for path in reached:
            found = {each for i in self.outline(path).imports for each in self.sources(path, i)}
            reached += sorted(found.intersection(self.digests).difference(reached))
        return reached

    def takers(self, path: Path, name: str) -> list[Path]:
        """The other modules that may take a name from this one."""
        return [
            other
            for other in self.importers[path]
            if self.has_word(other, name)
            or any(
                statement.member == "*" and path in self.sources(other, statement)[-1:]
                for statement in self.outline(other).imports
            )
        ]

    def is_exported(self, module: Module, name: str) -> bool:
        """Whether code elsewhere may use a name of this module."""
        if module.path.stem == "__init__":
            return True
        for other in self.takers(module.path, name):
            ours = [i for i in self.outline(other).imports if module.path in self.sources(other, i)]
            whole = [i.bound for i in ours if self.sources(other, i)[-1] == module.path]
            if any(i.member in (name, "*") for i in ours) or any(
                f"{bound}.{name}" in self.module(other).chains for bound in whole
            ):
                return True
        return False

    def loads(
        self, data: bytes, used: set[Module] | None = None, since: Mapping[Path, edits.Edit] = {}
    ) -> Any:
        """Read what was pickled, with this workspace's modules. Those are added to `used`.

        Its places move along with the edits that were made `since`.
        """
        return _Unpickler(data, self, set() if used is None else used, since).load()


class _Unpickler(pickle.Unpickler):
    def __init__(
        self, data: bytes, workspace: Workspace, used: set[Module], since: Mapping[Path, edits.Edit]
    ) -> None:
        super().__init__(io.BytesIO(data))
        self._workspace, self._used, self._since = workspace, used, since

    def _module(self, path: str) -> Module:
        self._used.add(module := self._workspace.module(path_at(path)))
        return module

    def _moved_site(self, module: Module, position: Position) -> Site:
        first, column, last, end_column, kind = position
        shift = edit.shift(first) if (edit := self._since.get(module.path)) else 0
        return site_at(module, (first + shift, column, last + shift, end_column, kind))

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if found is type(self._workspace.settings.root):
            return lambda *parts: path_at(os.path.join(*parts) if parts else "")
        if found is site_at and self._since:
            return self._moved_site
        return self._module if found is module_at else found


def closure(start: Iterable[Path], *edges: Mapping[Path, Collection[Path]]) -> set[Path]:
    found = set(start)
    pending = list(found)
    for path in pending:
        new = {other for table in edges for other in table.get(path, ())} - found
        found |= new
        pending += new
    return found
