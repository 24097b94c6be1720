"""Finds, from outlines alone, which modules and functions are worth running."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence, Set
from functools import reduce
from operator import or_
from pathlib import Path
from typing import NamedTuple

from precision_lint.interpreter import callers, checklist
from precision_lint.interpreter.callers import ImportGraph
from precision_lint.interpreter.semantics import Vocabulary
from precision_lint.workspace import registrants
from precision_lint.workspace.cache import digest
from precision_lint.workspace.index import CALLED_BY_CLASS, Index
from precision_lint.workspace.outline import AS_SCRIPT, FUNCTION, IMPORTERS, ON_IMPORT, Key, Outline
from precision_lint.workspace.registrants import Registrant
from precision_lint.workspace.workspace import Workspace, closure

LOADERS = IMPORTERS | frozenset({"locate", "instantiate", "get_class"})
NEAR = 2
"""A setting that ends with its block is followed from the callers that are this many calls away."""
FAR = 3
"""A function is taken to build a model if it is this many calls away from doing so."""


class Entry(NamedTuple):
    """The work on one file."""

    path: Path
    functions: tuple[Key, ...] | None
    """Those that handle precision. None if the file gets no set-up pass."""
    layers: tuple[Key, ...] = ()
    """The methods and functions to check under the `modes`, if nothing calls them."""
    modes: tuple[Hashable, ...] = ()
    assumed: tuple[str, ...] = ()
    """The policy that the user says is in force."""
    is_test: bool = False
    allowance: int = 0
    """How many expressions its set-up pass may evaluate before it follows less."""


class Role(NamedTuple):
    """What the rest of the project makes of one module."""

    involved: bool = False
    """Whether it has to do with precision."""
    sets_up: bool = False
    """Whether it handles a policy, a region, an optimizer or a scaler."""
    unrelated: tuple[Key, ...] = ()
    """Its functions that lead neither to one of those nor to a model."""
    handling: tuple[Key, ...] = ()
    """Those that lead to one of those."""
    setting: tuple[Key, ...] = ()
    """Those that lead to a setter."""
    making: tuple[Key, ...] = ()
    """Those that lead to a new layer or weight."""
    only_calls: bool = False
    """Whether it has no word to do with precision itself, and imports nothing that acts."""
    stars: str = ""
    """A digest of the names that its star imports bring in."""


class Group(NamedTuple):
    """Files that are linked by imports, and so are judged together, as one framework sees them."""

    framework: str
    roles: dict[Path, Role]
    scripts: dict[Path, tuple[Key, ...]]
    """The modules to run, each with its functions that matter."""
    casting: dict[Path, tuple[Key, ...]]
    """The functions that may make a half tensor without any mode."""
    acting: frozenset[Path]
    """The modules that may set precision up by being imported."""
    registrants: dict[Path, tuple[Registrant, ...]]
    layers: dict[Path, tuple[Key, ...]]
    """What each module has that can be checked without a caller, the outermost first."""
    layer_classes: dict[Path, frozenset[str]]
    """The classes of each module that derive from a layer of the framework."""
    unread: dict[Path, str]
    """The modules with a word that shows that something else sets the precision, and that word."""
    float32_only: frozenset[tuple[Path, str]]
    """The classes and functions that only scripts without mixed precision use."""
    mode_setters: tuple[Path, ...]
    """The modules that may set a mode for the project. Tests and export scripts do not count."""
    tests: frozenset[Path]
    allowance: int
    """See `Entry.allowance`."""
    graph: ImportGraph
    order: dict[Path, int]
    """A rank for each file, which puts it before those that it imports."""
    stamps: dict[Path, str]
    """A digest of each role."""
    context: str
    """Changes whenever an unchanged module in an unchanged role could run differently."""


def survey(
    workspace: Workspace, vocabularies: Sequence[Vocabulary], unread: Collection[str]
) -> tuple[list[Group], set[str]]:
    """The groups, and every identifier that was looked for, with each file that is star-imported.

    Files have a group for each framework that they name, or else for the first.
    """
    asked = {FUNCTION}
    seen: set[Path] = set()
    groups = []
    loaded: dict[Path, set[Path]] = {}
    loaders: dict[Path, list[Path]] = defaultdict(list)
    for path in workspace.digests:
        if any(word in workspace.outline(path).words for word in IMPORTERS):
            loaded[path] = workspace.may_import(path)
            for other in loaded[path]:
                loaders[other].append(path)
    for start in workspace.digests:
        if start not in seen:
            files = closure([start], workspace.imports, workspace.importers, loaded, loaders)
            seen |= files
            ordered = sorted(files, key=str)
            index = Index(workspace, ordered, asked)
            named = [each for each in vocabularies if index.files_importing(each.packages)]
            for each in named or vocabularies[:1]:
                rivals = frozenset().union(*(v.packages for v in named if v is not each))
                groups.append(_group(workspace, each, index, rivals, unread, loaders))
    for path in workspace.digests:
        asked.update(*(each.through for each in workspace.outline(path).registrations))
        asked.update(each.member or "" for each in workspace.outline(path).imports)
        asked.update(str(each) for each in workspace.star_sources(path) if each)
    return groups, asked - {""}


def outline_hash(path: Path, outline: Outline, asked: Set[str]) -> str:
    """Stays the same through any edit that cannot change the survey which asked for these."""
    told = [(key, sorted(asked & {*names.split()})) for key, names in outline.definitions]
    dynamic = any(word in outline.words for word in IMPORTERS)
    kept = [(key, names) for key, names in told if names or key[1] in asked or key[1] == AS_SCRIPT]
    starred = str(path) in asked and sorted(outline.globals)
    words = dynamic and outline.words
    return digest([outline.imports, outline.registrations, words, kept, starred, outline.size])


def _group(
    workspace: Workspace,
    vocabulary: Vocabulary,
    index: Index,
    rivals: Set[str],
    unread: Collection[str],
    loaders: Mapping[Path, Collection[Path]],
) -> Group:
    """`rivals` are the packages of the other frameworks that these files name. `loaders` has,
    for a file, those that may import it by a name that they compute.
    """
    files = index.files
    stop = {vocabulary.hooks[0]}  # What a layer does inside is a matter for the dtype pass.
    functions = index.by_file(index.having({FUNCTION}))
    implied = {second for first, second in vocabulary.implied if index.having({first})}
    holding = index.leading_to(vocabulary.setters, by_class=True, stop=stop)
    setting = index.reaching(vocabulary.setters, stop)
    speaks = index.by_file(index.having(vocabulary.words | vocabulary.casts))
    leads = index.by_file(holding | index.having(LOADERS))
    runs = index.having({FUNCTION}) | {
        n for n in setting if index.definitions[n][1][1] in (ON_IMPORT, AS_SCRIPT)
    }
    methods = {name for _, (owner, name) in index.definitions if owner} - CALLED_BY_CLASS
    near = setting
    if not vocabulary.is_global:
        trains = index.having(vocabulary.steps | {"optim"})
        near = index.leading_to(vocabulary.setters, stop=methods, depth=1)
        near |= index.leading_to(vocabulary.setters, stop=stop, depth=FAR) & trains
        setting &= index.leading_to(vocabulary.setters, stop=stop, depth=FAR)
    matter = index.by_file(setting & near & runs | index.having(vocabulary.words | implied))
    casting = index.by_file(index.having(vocabulary.casts))
    training = index.reaching(vocabulary.steps, stop) & index.leading_to(
        vocabulary.steps, stop=stop, depth=FAR
    )
    handling = index.by_file(setting | training)
    telling = index.having(vocabulary.words | vocabulary.casts | vocabulary.builders | LOADERS)
    building = index.leading_to(vocabulary.layers, stop=methods, depth=FAR)
    related = index.by_file(telling | building | setting | training)
    layer_classes = checklist.layer_classes(index, vocabulary)
    parts = {f"{name}()" for names in layer_classes.values() for name in names}
    parts |= vocabulary.parts
    making = index.by_file(
        index.leading_to(parts, stop=stop, depth=NEAR) & index.having({FUNCTION})
    )
    # To hand a class to a registry is not to call it.
    called = {f"{name}()" for keys in index.by_file(setting).values() for k in keys for name in k}
    calling = index.by_file(setting & index.having(vocabulary.setters | called))
    acts = sum(1 << file for file, keys in calling.items() if ("", ON_IMPORT) in keys)
    acts *= vocabulary.is_global
    sets_up = index.by_file(setting | index.having(vocabulary.words | vocabulary.steps))
    ours = index.files_having(vocabulary.packages)
    theirs = index.files_having(rivals) & ~ours
    checked = checklist.checked_alone(
        workspace, index, vocabulary, ours & ~index.files_having(rivals)
    )
    assumed = (
        index.by_file(index.having(vocabulary.steps)) if workspace.settings.assume_policy else {}
    )

    roles, scripts, layers = {}, {}, {}
    for file, path in enumerate(files):
        anything = ("", "*") in related.get(file, ())  # a star import
        unrelated = () if anything else functions.get(file, set()) - related.get(file, set())
        involved = file in matter or bool(index.sees[file] & acts)
        roles[path] = Role(
            involved or file in casting,
            file in sets_up,
            tuple(sorted(unrelated)),
            tuple(sorted(handling.get(file, ()))),
            tuple(sorted(leads.get(file, ()))),
            tuple(sorted(making.get(file, ()))),
            file not in speaks and not index.sees[file] & acts,
            _stars(workspace, path),
        )
        is_ours = index.sees[file] & ours and not theirs >> file & 1
        if involved or (file in assumed and is_ours):
            scripts[path] = tuple(sorted({*matter.get(file, ()), *assumed.get(file, ())}))
        if file in checked and is_ours:
            layers[path] = checklist.outermost_first(workspace.outline(path), checked[file])

    acting = [path for file, path in enumerate(files) if index.sees[file] & acts]
    registered = registrants.by_home(workspace, files)
    tests = checklist.tests(index)
    used = reduce(or_, (sees for file, sees in enumerate(index.sees) if file not in tests), 0)
    setters = [f for f in checklist.mode_setters(index, vocabulary, tests) if not theirs >> f & 1]
    sizes = [workspace.outline(path).size for path in files]
    numbers = {path: number for number, path in enumerate(files)}
    graph = ImportGraph(
        files,
        [
            [numbers[other] for other in workspace.importers[path] or loaders.get(path, ())]
            for path in files
        ],
        [
            size * (files[n] in scripts or files[n] in layers or n in casting)
            for n, size in enumerate(sizes)
        ],
        frozenset(tests),
        callers.budget(sum(sizes)),
    )
    by_imports = sorted(range(len(files)), key=lambda file: -index.sees[file].bit_count())
    return Group(
        vocabulary.name,
        roles,
        scripts,
        {
            files[file]: tuple(sorted(keys))
            for file, keys in casting.items()
            if not theirs >> file & 1
        },
        frozenset(acting),
        registered,
        {path: keys for path, keys in layers.items() if used >> numbers[path] & 1},
        layer_classes,
        _unread(index, unread),
        checklist.float32_only(index, checked, {*setters, *index.by_file(setting)}, tests),
        tuple(files[file] for file in sorted(setters)),
        frozenset(files[file] for file in tests),
        _allowance(sum(sizes), len(scripts)),
        graph,
        {files[file]: rank for rank, file in enumerate(by_imports)},
        {path: digest(role) for path, role in roles.items()},
        digest([vocabulary.name, files, acting, registered]),
    )


def _unread(index: Index, words: Collection[str]) -> dict[Path, str]:
    """A word is a package that is imported, or else a class or function that is called."""
    found: dict[Path, str] = {}
    for word in sorted(words):
        bits = index.files_having({word}) if word.endswith("()") else index.files_importing({word})
        found |= {path: word for file, path in enumerate(index.files) if bits >> file & 1}
    return found


def _allowance(size: int, scripts: int) -> int:
    """Most scripts need far less than their share, so it is generous. It changes only in steps."""
    share = (20_000 + size // 80) // max(scripts, 1)
    return max(4096, 1 << share.bit_length())


def _stars(workspace: Workspace, path: Path) -> str:
    sources = [each for each in workspace.star_sources(path) if each]
    return digest([sorted(workspace.offered(each)) for each in sources]) if sources else ""
