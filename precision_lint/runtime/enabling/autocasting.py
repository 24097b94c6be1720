"""Takes a PyTorch script's forward passes into autocast. The linter's fixes then add the scaler."""

from __future__ import annotations

from precision_lint.editing import applying, style, torch_loops, torch_spelling
from precision_lint.editing.draft import Draft
from precision_lint.engine.outcome import Mended
from precision_lint.frameworks.findings import NoFix
from precision_lint.frameworks.torch.events import Forward
from precision_lint.runtime.diagnosis.examination import Examination
from precision_lint.runtime.enabling.patch import Patch
from precision_lint.runtime.enabling.static import Linter
from precision_lint.runtime.programs import Program
from precision_lint.runtime.results import VerifyError
from precision_lint.workspace.modules import Site


class TorchLinter(Linter):
    def half_policy(self, program: Program) -> tuple[str, Site] | None:
        for forward in self._seen(self._facts(program), Forward):
            if forward.region and forward.region.policy.site:
                return f"mixed_{forward.region.dtype}", forward.region.policy.site
        return None

    def with_outputs(self, patch: Patch, last: Examination) -> Patch:
        """Autocast computes the losses in float32, so a model's outputs can stay as they are."""
        return patch

    def with_policy(self, program: Program, name: str) -> Patch:
        """The regions are CUDA's, unless the code never names it."""
        facts = self._facts(program)
        calls = [
            each for each in self._seen(facts, Forward) if each.site.module.path in self._editable
        ]
        if all(call.is_loss for call in calls):
            raise VerifyError(
                f"{program.script}: no call of a model is in sight, to put in a region"
            )
        words = set().union(*map(facts.workspace.words, self._editable))
        on_cuda = any(word.partition(":")[0] == "cuda" for word in words)
        device, dtype = '"cuda"' if on_cuda else '"cpu"', name.removeprefix("mixed_")
        draft = Draft(facts, frozenset(), {})

        def region(site: Site) -> str:
            return torch_spelling.autocast(draft, site, style.quoted(site.module, device), dtype)

        try:
            torch_loops.enclose(draft, [call.site for call in calls], region)
        except NoFix as refusal:
            raise VerifyError(f"{program.script}: {refusal.reason}") from None
        edited = {m.path: m.document.edited(applying.edits(m, s)) for m, s in draft.steps.items()}
        reasons = [
            Mended("", "a forward pass and its loss", f"autocast to {dtype}", (), document, row)
            for document in edited.values()
            for row, line in enumerate(document.text.split("\n"), 1)
            if "autocast(" in line
        ]
        return Patch(program).grown(edited, reasons)
