"""Reads what a requirements file, a manifest or a lock file says, without running anything."""

import ast
import re
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from typing import Any

from precision_lint.source.document import SourceError
from precision_lint.source.parsing import parse

_DECLARING = r"(?i).*(?:dependenc|require|packages).*|default|develop"
_CONDA_SPEC = r"(?:\S+::)?([\w.-]+)\s*(?:\[version=['\"]?([^'\"\]]*)|([\d<>=!~].*)|$)"
_WHEEL = r"(?:^|/)(\w+)-(\d[\d.]*)[^/]*\.whl"
_CONDA_URL = r".*/([\w.-]+)-(\d[^-/]*)-[^-/]+\.(?:conda|tar\.bz2)(?:#\w+)?"


def requirements(name: str, text: str) -> list[tuple[str, str]]:
    """Each package and its versions, as written. Raises `SourceError` for a malformed file."""
    import configparser

    import yaml

    try:
        if name == "setup.py":
            return [pair for string in _strings(parse(text)) for pair in _lines(string, False)]
        if name == "setup.cfg":
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            parser.read_string(text)
            return list(_declared({key: dict(parser[key]) for key in parser}))
        if name == "Pipfile.lock":
            import json

            return list(_declared(json.loads(text)))
        if name == "pixi.lock" or name.endswith((".yml", ".yaml")):
            # The base loader keeps 2.20 a string, and constructs no tag.
            document = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        elif name.endswith((".txt", ".in")) or fnmatch(name, "conda-*.lock"):
            return list(_lines(text, True))
        else:
            document = _toml(text)
        return list(_locked(document)) or list(_declared(document))
    except (ValueError, RecursionError, configparser.Error, yaml.YAMLError) as error:
        raise SourceError(" ".join(str(error).split())) from None


def _toml(text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    return tomllib.loads(text)


def _strings(tree: ast.AST) -> Iterator[str]:
    pending = [tree]
    for node in pending:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif getattr(node, "arg", None) not in ("keywords", "name"):
            pending += ast.iter_child_nodes(node)


def _locked(document: object) -> Iterator[tuple[str, str]]:
    """The packages that a lock file installs. What each of them may ask for is left out."""
    entries = isinstance(document, dict) and (document.get("package") or document.get("packages"))
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict) and "name" in entry:
            yield str(entry["name"]), str(entry.get("version", ""))
        elif isinstance(entry, dict):
            yield from _lines(str(entry.get("conda")), True)


def _declared(document: object) -> Iterator[tuple[str, str]]:
    """Outside a table of dependencies, a name without a version is only a word."""
    pending, seen = [(document, False)], set()
    for value, declaring in pending:
        if (id(value), declaring) in seen:  # YAML aliases share values.
            continue
        seen.add((id(value), declaring))
        found: list[tuple[str, str]] = []
        if isinstance(value, str):
            found += _lines(value, declaring)
        elif isinstance(value, list):
            pending += [(item, declaring) for item in value]
        elif isinstance(value, dict):
            for key, item in value.items():
                pending.append((item, declaring or bool(re.fullmatch(_DECLARING, key))))
                for option in item if isinstance(item, list) else [item]:
                    version = option.get("version", "") if isinstance(option, dict) else option
                    if isinstance(version, str) and re.match(r"[\d*<>=!~^]|$", version):
                        found.append((key, version))
        yield from (pair for pair in found if declaring or pair[1].strip("*"))


def _lines(text: str, conda: bool) -> Iterator[tuple[str, str]]:
    """Read each line as pip does, or else as Conda does, whose looser form also fits prose."""
    from packaging.requirements import InvalidRequirement, Requirement

    for line in text.splitlines():
        line = re.sub(r"(?<!\S)(?:#|--).*|\\\s*$", "", line).strip()
        try:
            parsed = Requirement(line)
        except InvalidRequirement:
            if wheel := re.search(_WHEEL, line):
                yield wheel[1], wheel[2]
            elif conda and (match := re.fullmatch(_CONDA_URL, line) or re.match(_CONDA_SPEC, line)):
                yield match[1], "".join(filter(None, match.groups()[1:]))
        else:
            wheel = re.search(_WHEEL, parsed.url or "")
            versions = ",".join(sorted(map(str, parsed.specifier), reverse=True))
            yield parsed.name, wheel[2] if wheel else versions
