"""Keeps the policy across `clear_session()`, as Keras 2 did."""

from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import mends
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import origins, spelling
from precision_lint.frameworks.keras.objects import Policy


@mends("PRC123")
def restore_policy(finding: Finding[Policy], draft: Draft) -> None:
    site, setter = finding.site, finding.subject.set_by
    if setter is None or not origins.predates(draft.facts, setter, origins.KERAS_3):
        draft.unsafe("it assumes that the code was written for Keras 2, where the policy stayed")
    name = draft.fresh_name(site, "dtype_policy")
    draft.before(site, f"{name} = {spelling.keras(draft, site, 'mixed_precision.global_policy')}()")
    draft.after(site, f"{spelling.keras(draft, site, 'mixed_precision.set_global_policy')}({name})")
