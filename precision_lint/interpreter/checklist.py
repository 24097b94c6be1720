"""Lists what the dtype pass checks without a caller, and the files that lend it their modes."""

import re
from collections.abc import Set
from pathlib import Path

from precision_lint.interpreter.semantics import Vocabulary
from precision_lint.workspace.index import Index
from precision_lint.workspace.outline import AS_SCRIPT, FUNCTION, ON_IMPORT, Key, Outline
from precision_lint.workspace.workspace import Workspace

_TESTING = frozenset({"TestCase", "pytest", "unittest"})
_TEST_NAME = re.compile(r"test_.*|.*_tests?|conftest")
_EXPORT_NAME = re.compile("export|convert")
_RUNNING = frozenset({"fit", "compile", "backward", "predict"})
_EXPORTING = frozenset({"onnx", "TFLiteConverter", "coremltools", "tensorrt"})


def tests(index: Index) -> set[int]:
    found = set(index.by_file(index.having(_TESTING)))
    return found | {n for n, path in enumerate(index.files) if _TEST_NAME.fullmatch(path.stem)}


def checked_alone(
    workspace: Workspace, index: Index, vocabulary: Vocabulary, ours: int
) -> dict[int, set[Key]]:
    """The hooks of layers and losses, what builds a model, and what takes an activation.

    `ours` has a bit for each file that names this framework and no other.
    """
    functions = index.having({FUNCTION})
    hooks = {n for n in functions if index.definitions[n][1][1] in vocabulary.hooks}
    hooks = {n for n in hooks if index.definitions[n][1][0]}
    layers = {(file, owner) for file, (owner, _) in map(index.definitions.__getitem__, hooks)}
    taking = index.having({f"{name}=" for name in vocabulary.activations}) & functions
    places = {number: index.definitions[number] for number in functions}
    more = set()
    if workspace.settings.assume_policy:  # Any other code needs a half caller, or the user's word.
        methods = {name for _, (owner, name) in index.definitions if owner}
        more = {number for number in taking if not places[number][1][0]}
        more |= index.having({f"{name}=" for name in vocabulary.assumed_activations})
        more |= index.leading_to(vocabulary.sources, stop=methods, depth=1)
    taking = {n for n in taking if (places[n][0], places[n][1][0]) in layers} | {
        n for n in more & functions if ours >> places[n][0] & 1 and places[n][1][1] != "__init__"
    }
    losses = index.having({"y_pred="}) & functions
    pinned = index.having(vocabulary.models) & index.having({"float32'"}) & index.having({"dtype'"})
    if not workspace.settings.assume_policy and index.by_file(pinned).keys() - tests(index):
        hooks, losses = hooks - losses, set()  # Its models give their outputs in float32.
    return index.by_file(hooks | taking | losses | index.having(vocabulary.models) & functions)


def layer_classes(index: Index, vocabulary: Vocabulary) -> dict[Path, frozenset[str]]:
    classes = {(file, ("", owner)) for file, (owner, _) in index.definitions if owner}
    headers = {number for number, each in enumerate(index.definitions) if each in classes}
    found, words = set[int](), set(vocabulary.bases)
    while new := index.having(words) & headers - found:
        found |= new
        words = {f"{index.definitions[number][1][1]}()" for number in new}
    return {
        index.files[f]: frozenset(name for _, name in keys)
        for f, keys in index.by_file(found).items()
    }


def outermost_first(outline: Outline, keys: Set[Key]) -> tuple[Key, ...]:
    """A definition comes before those that it names. Most name only what stands above them."""
    places = {key: place for place, (key, _) in enumerate(outline.definitions)}
    named = {word for (owner, _), text in outline.definitions for word in {*text.split()} - {owner}}
    return tuple(sorted(keys, key=lambda key: ((key[0] or key[1]) in named, -places[key])))


def mode_setters(index: Index, vocabulary: Vocabulary, tests: Set[int]) -> set[int]:
    """The files that may set a mode for the project. Tests and export scripts do not."""
    exports = index.files_having(_EXPORTING) & ~index.files_having(vocabulary.steps)
    return {
        file
        for file in index.by_file(index.having(vocabulary.modes)).keys() - tests
        if not exports >> file & 1 and not _EXPORT_NAME.search(index.files[file].stem)
    }


def float32_only(
    index: Index, listed: dict[int, set[Key]], setters: Set[int], tests: Set[int]
) -> frozenset[tuple[Path, str]]:
    """The `listed` classes and functions that only scripts without mixed precision use."""
    bits = sum(1 << file for file in setters - tests)
    plain = governed = 0
    scripts = {file for file, key in index.definitions if key == ("", AS_SCRIPT)}
    running = index.by_file(index.leading_to(_RUNNING, depth=3))
    scripts |= {file for file, keys in running.items() if ("", ON_IMPORT) in keys}
    for file in set(range(len(index.files))) - tests:
        if index.sees[file] & bits:
            governed |= index.sees[file]
        elif file in scripts:
            plain |= index.sees[file]

    def is_plain(file: int, name: str) -> bool:
        if not governed >> file & 1:
            return True
        users = {index.definitions[number] for number in index.having({name})}
        homes = [home for home, key in users if (home, key[0] or key[1]) != (file, name)]
        return bool(homes) and not any(governed >> home & 1 for home in homes)

    return frozenset(
        (index.files[file], owner or name)
        for file, keys in listed.items()
        for owner, name in (keys if plain >> file & 1 else ())
        if is_plain(file, owner or name)
    )
