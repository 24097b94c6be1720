"""Reads and checks `[tool.precision-lint]` in the nearest `pyproject.toml` that has it."""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast, get_args

from precision_lint.config.selection import SYNTAX_ERROR, Catalogue
from precision_lint.config.settings import Settings, Target
from precision_lint.source import patterns

Policy = Literal["mixed_float16", "mixed_bfloat16", "float16", "bfloat16"]


class ConfigError(Exception):
    """A setting, a flag or a baseline is wrong. The message says where, and how."""


class Config(NamedTuple):
    """The checked contents of one table. Its patterns are anchored to its folder."""

    path: Path | None = None
    target: Target | None = None
    select: tuple[str, ...] | None = None
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    per_file_ignores: tuple[tuple[str, tuple[str, ...]], ...] = ()
    assume_policy: str | None = None
    torch_version: str | None = None
    unsafe_fixes: bool = False
    baseline: Path | None = None


class Flags(NamedTuple):
    """What the command line overrides."""

    target: Target | None = None
    select: tuple[str, ...] | None = None
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    unsafe_fixes: bool | None = None
    baseline: Path | None = None
    cache: bool = True
    jobs: int | None = None
    exclude: tuple[str, ...] = ()
    excludes: bool = True
    """Whether any file is excluded."""
    assume_policy: str | None = None
    config: Path | None = None
    torch_version: str | None = None


def merged(root: Path, config: Config, flags: Flags, rules: Catalogue) -> Settings:
    """The settings of a project. `--select` replaces the configured selection; the rest add."""
    select, ignore = config.select, config.ignore
    if flags.select is not None:
        select, ignore = (*flags.select, *flags.extend_select), flags.ignore
    elif config.extend_select or flags.extend_select or flags.ignore:
        codes = rules.resolve(
            (*(select or ()), *config.extend_select), ignore, base=rules.resolve(select, ())
        )
        codes = rules.resolve(flags.extend_select, flags.ignore, base=codes)
        select = tuple(sorted(codes))
        ignore = () if SYNTAX_ERROR in codes else (SYNTAX_ERROR,)
    origin = "--target says so" if flags.target else f"{config.path and config.path.name} says so"
    return Settings(
        root=root,
        target=flags.target or config.target,
        target_origin=origin if flags.target or config.target else "",
        select=select,
        ignore=ignore,
        exclude=(*config.exclude, *flags.exclude) if flags.excludes else (),
        per_file_ignores=config.per_file_ignores,
        assume_policy=flags.assume_policy or config.assume_policy,
        torch_version=flags.torch_version or config.torch_version,
        unsafe_fixes=config.unsafe_fixes if flags.unsafe_fixes is None else flags.unsafe_fixes,
        cache=flags.cache,
        jobs=flags.jobs,
    )


def nearest(root: Path, rules: Catalogue) -> Config:
    """The configuration for a project's root. The search ends at the top of the repository."""
    for folder in (root, *root.parents):
        if found := read(folder / "pyproject.toml", rules, named=False):
            return found
        if os.path.exists(folder / ".git"):
            break
    return Config()


def read(path: Path, rules: Catalogue, *, named: bool) -> Config | None:
    """One file's settings. In a file that the user `named`, they may stand outside any table."""
    try:
        table = _table(path, named)
        return None if table is None else checked(table, path, rules)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def selectors(values: Iterable[str], where: str, rules: Catalogue) -> tuple[str, ...]:
    """Check that each value names a rule."""
    result = tuple(values)
    for selector in result:
        if not rules.matching(selector):
            raise ConfigError(f"{where}: {rules.unknown(selector)}")
    return result


def version(value: object, where: str) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[0-9]+(\.[0-9]+){1,2}", value):
        raise ConfigError(f'{where} must be a version such as "2.4", not {value!r}')
    return value


def _table(path: Path, named: bool) -> object:
    try:
        data = path.read_bytes() if named or os.path.exists(path) else b""
    except OSError as error:
        raise ConfigError(f"cannot read it: {error.strerror}") from None
    if not named and not re.search(rb"(?i)precision.?lint", data.replace(b"\0", b"")):
        return None

    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        document = tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ConfigError("TOML must be saved as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"not valid TOML: {error}") from None
    tools = document.get("tool")
    if not isinstance(tools, dict):
        return document if named and path.name != "pyproject.toml" else None
    for name in tools:
        if name != "precision-lint" and re.fullmatch(r"(?i)precision.?lint", name):
            raise ConfigError(f"unknown table `tool.{name}`; did you mean `tool.precision-lint`?")
    return tools.get("precision-lint")


def checked(table: object, path: Path, rules: Catalogue) -> Config:
    """The settings in a table, whose paths start at the folder of `path`."""
    if not isinstance(table, dict):
        raise ConfigError("`tool.precision-lint` must be a table")
    folder = path.parent

    def read_rules(value: object, key: str) -> tuple[str, ...]:
        return selectors(_strings(value, key), f"`{key}`", rules)

    readers: dict[str, Callable[[Any, str], Any]] = {
        "target": lambda value, key: _one_of(value, key, get_args(Target)),
        "select": read_rules,
        "extend-select": read_rules,
        "ignore": read_rules,
        "exclude": lambda value, key: tuple(
            patterns.anchored(pattern, folder) for pattern in _strings(value, key)
        ),
        "per-file-ignores": lambda value, key: tuple(
            (patterns.anchored(pattern, folder), read_rules(names, f'{key}."{pattern}"'))
            for pattern, names in _typed(value, key, dict, "a table of patterns").items()
        ),
        "assume-policy": lambda value, key: _one_of(value, key, get_args(Policy)),
        "torch-version": lambda value, key: version(value, f"`{key}`"),
        "unsafe-fixes": lambda value, key: _typed(value, key, bool, "true or false"),
        "baseline": lambda value, key: folder / _typed(value, key, str, "a path"),
    }
    values = {}
    for key, value in table.items():
        if key not in readers:
            raise ConfigError(f"unknown key `{key}`; {_advice(key, readers)}")
        values[key.replace("-", "_")] = readers[key](value, key)
    return Config(path, **values)


def _typed(value: object, key: str, kind: type, wanted: str) -> Any:
    if not isinstance(value, kind):
        raise ConfigError(f"`{key}` must be {wanted}, not {value!r}")
    return value


def _strings(value: object, key: str) -> list[str]:
    for item in _typed(value, key, list, "a list of strings"):
        _typed(item, key, str, "a list of strings")
    return cast("list[str]", value)


def _one_of(value: object, key: str, choices: Collection[str]) -> object:
    if value not in choices:
        raise ConfigError(f"`{key}` cannot be {value!r}; {_advice(str(value), choices)}")
    return value


def _advice(word: str, choices: Collection[str]) -> str:
    from difflib import get_close_matches

    if close := get_close_matches(word.lower(), choices, n=1):
        return f"did you mean `{close[0]}`?"
    return "use one of " + ", ".join(f"`{choice}`" for choice in choices)
