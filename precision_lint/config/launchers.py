"""Finds TF_USE_LEGACY_KERAS in the files that start a program or describe its environment."""

import re
from pathlib import Path

from precision_lint.source.encoding import lenient_text

VARIABLE = "TF_USE_LEGACY_KERAS"
ON = ("1", "true", "True")
"""The values that TensorFlow accepts."""

SUFFIXES = (
    *(".sh", ".bash", ".zsh", ".csh", ".fish", ".bat", ".cmd", ".ps1", ".slurm", ".sbatch", ".pbs"),
    *(".env", ".mk", ".def", ".nix", ".service", ".yml", ".yaml", ".toml", ".ini", ".cfg"),
    *(".dockerfile", ".Dockerfile", "devcontainer.json", "launch.json"),
)
PREFIXES = (
    *(".env", "Dockerfile", "dockerfile", "Containerfile", "Makefile", "makefile", "GNUmakefile"),
    *("Justfile", "justfile", "Jenkinsfile", "Procfile"),
)

# These files are in a dozen languages, most with shell inside, so they are read as text.
_INERT = r"""(?imx)
    (?<!\S)\#.* | ^[ \t]*(?:;|//|::|@?rem\b).*         # a comment
    | \b(?:echo|printf)\b[^>|;&\n]*(?=$|[;&]|>&2)      # advice that is only printed
"""
_SETTING = rf"""(?x)
    (?:(?<![\w$])|(?<=\s-e)) {VARIABLE} ["']?
    (?: [ \t]*(?:[:?]*=|:)[ \t]* (?:\{{[ \t]*value[ \t]*=[ \t]*)?
      | [ \t]+                                         # ENV and setenv
      | ,?\s+["']?value["']?:[ \t]* )                  # a list of names and values
    ["']? (?:\$\{{\w+:?-)? (?:{"|".join(ON)}) (?![\w.])
"""


def sets_variable(path: Path, data: bytes) -> bool:
    """Whether a file that is not Python turns the variable on."""
    text = lenient_text(data)
    return VARIABLE in text and bool(re.search(_SETTING, re.sub(_INERT, "", text)))
