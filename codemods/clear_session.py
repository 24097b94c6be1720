"""Keeps the policy across `clear_session()`, as Keras 2 did."""

from precision_lint.editing import spelling
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import mends
from precision_lint.frameworks.findings import Finding


@mends("PRC123")
def restore_policy(finding: Finding[None], draft: Draft) -> None:
    site = finding.site
    name = draft.fresh_name(site, "dtype_policy")
    draft.before(site, f"{name} = {spelling.keras(draft, site, 'mixed_precision.global_policy')}()")
    draft.after(site, f"{spelling.keras(draft, site, 'mixed_precision.set_global_policy')}({name})")
