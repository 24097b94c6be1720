"""Reads and checks `[tool.precision-lint]` in the nearest `pyproject.toml` that has it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

from precision_lint import selection
from precision_lint.settings import Settings, Target
from precision_lint.source import patterns

POLICIES = ("mixed_float16", "mixed_bfloat16", "float16", "bfloat16")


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


def merged(root: Path, config: Config, flags: Flags) -> Settings:
    """The settings of a project. `--select` replaces the configured selection; the rest add."""
    select, ignore = config.select, config.ignore
    if flags.select is not None:
        select, ignore = (*flags.select, *flags.extend_select), flags.ignore
    elif config.extend_select or flags.extend_select or flags.ignore:
        codes = selection.resolve(
            (*(select or ()), *config.extend_select), ignore, base=selection.resolve(select, ())
        )
        codes = selection.resolve(flags.extend_select, flags.ignore, base=codes)
        select = tuple(sorted(codes))
        ignore = () if selection.SYNTAX_ERROR in codes else (selection.SYNTAX_ERROR,)
    origin = "--target says so" if flags.target else "pyproject.toml says so"
    return Settings(
        root=root,
        target=flags.target or config.target,
        target_origin=origin if flags.target or config.target else "",
        select=select,
        ignore=ignore,
        exclude=config.exclude,
        per_file_ignores=config.per_file_ignores,
        assume_policy=config.assume_policy,
        unsafe_fixes=config.unsafe_fixes if flags.unsafe_fixes is None else flags.unsafe_fixes,
        cache=flags.cache,
        jobs=flags.jobs,
    )


def nearest(root: Path) -> Config:
    """The configuration for a project's root. The search ends at the top of the repository."""
    for folder in (root, *root.parents):
        path = folder / "pyproject.toml"
        try:
            table = _table(path)
            if table is not None:
                return _checked(table, path)
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None
        if os.path.exists(folder / ".git"):
            break
    return Config()


def selectors(values: Iterable[str], where: str) -> tuple[str, ...]:
    """Check that each value names a rule."""
    result = tuple(values)
    for selector in result:
        if not selection.matching(selector):
            raise ConfigError(f"{where}: {selection.unknown_rule(selector)}")
    return result


def _table(path: Path) -> object:
    try:
        data = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise ConfigError(f"cannot read it: {error.strerror}") from None
    if not re.search(rb"(?i)precision.?lint", data.replace(b"\0", b"")):
        return None

    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    except UnicodeDecodeError:
        raise ConfigError("TOML must be saved as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"not valid TOML: {error}") from None
    if not isinstance(tools, dict):
        return None
    for name in tools:
        if name != "precision-lint" and re.fullmatch(r"(?i)precision.?lint", name):
            raise ConfigError(f"unknown table `tool.{name}`; did you mean `tool.precision-lint`?")
    return tools.get("precision-lint")


def _checked(table: object, path: Path) -> Config:
    if not isinstance(table, dict):
        raise ConfigError("`tool.precision-lint` must be a table")
    folder = path.parent
    readers: dict[str, Callable[[Any, str], Any]] = {
        "target": lambda value, key: _one_of(value, key, get_args(Target)),
        "select": _rules,
        "extend-select": _rules,
        "ignore": _rules,
        "exclude": lambda value, key: tuple(
            patterns.anchored(pattern, folder) for pattern in _strings(value, key)
        ),
        "per-file-ignores": lambda value, key: tuple(
            (patterns.anchored(pattern, folder), _rules(rules, f'{key}."{pattern}"'))
            for pattern, rules in _typed(value, key, dict, "a table of patterns").items()
        ),
        "assume-policy": lambda value, key: _one_of(value, key, POLICIES),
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


def _rules(value: object, key: str) -> tuple[str, ...]:
    return selectors(_strings(value, key), f"`{key}`")


def _one_of(value: object, key: str, choices: Collection[str]) -> object:
    if value not in choices:
        raise ConfigError(f"`{key}` cannot be {value!r}; {_advice(str(value), choices)}")
    return value


def _advice(word: str, choices: Collection[str]) -> str:
    from difflib import get_close_matches

    if close := get_close_matches(word.lower(), choices, n=1):
        return f"did you mean `{close[0]}`?"
    return "use one of " + ", ".join(f"`{choice}`" for choice in choices)
