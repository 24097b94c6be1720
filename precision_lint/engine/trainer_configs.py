"""Finds the modes that the config files of trainers set, such as DeepSpeed's and Accelerate's."""

import re
from collections.abc import Iterator

from precision_lint.config import discovery
from precision_lint.frameworks.base import Framework
from precision_lint.source.document import CONFIG_SUFFIXES, Document
from precision_lint.source.errors import SourceError
from precision_lint.tensors.dtypes import PolicyRef
from precision_lint.workspace.modules import Module, site_at
from precision_lint.workspace.workspace import Workspace

MAX_BYTES = 1 << 15
"""A larger file holds data."""


def modes(workspace: Workspace, framework: Framework) -> Iterator[PolicyRef]:
    """A file that cannot be read is passed over, since nothing says that it is a trainer's."""
    import yaml

    root = workspace.settings.root
    for path in sorted(discovery.walk(root, CONFIG_SUFFIXES)):
        try:
            data = path.read_bytes() if path.stat().st_size <= MAX_BYTES else b""
            document = Document(path, data)
            config = yaml.safe_load(document.text.expandtabs()) if "16" in document.text else None
        except (OSError, SourceError, ValueError, RecursionError, yaml.YAMLError):
            continue
        for name, key in framework.modes_in_config(config):
            written = re.search(rf"\b{key}\b", document.text)
            row = document.locate(written.start() if written else 0).row
            module = Module(document, workspace.targets.given(None).target)
            yield PolicyRef(name, site_at(module, (row, 0, row, 0, "")), project_wide=True)
