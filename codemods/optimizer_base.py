"""Keeps a project's own optimizer on the base class that it was written for."""

from __future__ import annotations

import re

from precision_lint.analysis.facts import Call
from precision_lint.editing import spelling, style
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import mends
from precision_lint.findings import Finding, NoFix
from precision_lint.keras import symbols


@mends("PRC130")
def legacy_base(finding: Finding, draft: Draft) -> None:
    site = finding.site
    call: Call = finding.subject
    assert call.api is not None
    base, name = call.api, call.api.name.rpartition(".")[2]
    if site.module.target == "keras3":
        raise NoFix("Keras 3 has no legacy optimizers; port the class to `build` and `update_step`")
    project = draft.facts.project
    test = rf"isinstance\([^)]*(?<!legacy\.)\b(?:Optimizer|{name})\b".encode()
    for path in sorted(project.imported_from({call.episode.module.path})):
        if re.search(test, project.code(path)):
            draft.unsafe(f"the `isinstance` in {path.name} may have to accept the legacy class too")
            break
    root = symbols.keras_root(base.path) or spelling.TF_KERAS
    home = spelling.spell(
        draft, site, [*symbols.keras_paths("optimizers", root), "tensorflow.optimizers"]
    )
    # `legacy` is new in TensorFlow 2.9, and the target begins at 2.4.
    text = f'getattr({home}, "legacy", {home}).{name}'
    draft.replace(site, style.quoted(site.module, text))
