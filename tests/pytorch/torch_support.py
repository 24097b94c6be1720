"""Lints PyTorch programs that are written in the tests."""

from textwrap import dedent

from fixture_support import lint_files

IMPORTS = "import contextlib\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n"


def lint(text, *, fix=False, version="2.4", **files):
    files = {f"{name}.py": dedent(each) for name, each in {"main": text, **files}.items()}
    return lint_files(files, "keras2", fix=fix, torch_version=version)


def fixed(text, **options):
    return lint(text, fix=True, **options).files["main.py"].decode()
