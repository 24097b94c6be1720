"""Notes the tensors that must have the same dtype, or a given one, and do not."""

from itertools import permutations

from precision_lint.interpreter.framework import Operands
from precision_lint.interpreter.values import Value, possible
from precision_lint.tensors import observations
from precision_lint.tensors.dtypes import ASSUMED, FLOATS, HALF, InForce, Written
from precision_lint.tensors.scene import Scene, halves
from precision_lint.tensors.tensor import Tensor
from precision_lint.workspace.modules import Site


def _sole(scene: Scene, value: Value) -> Tensor | None:
    """The tensor that a value is on this path, if its dtype leaves no doubt."""
    live = value.given(scene.vm.state.path).live
    first = live[0] if live else None
    if type(first) is not Tensor or first.dtype is None or first.origin == ASSUMED:
        return None
    return first if all(getattr(item, "dtype", None) == first.dtype for item in live) else None


def _at_stake(scene: Scene) -> InForce | None:
    return next((p for p in scene.vm.framework.at_stake() if isinstance(p, InForce)), None)


def _clashes(scene: Scene, stray: Value, lead: Value) -> list[tuple[Tensor, Tensor]]:
    vm, sole = scene.vm, _sole(scene, stray)
    found = []
    # Two values that each may be either dtype are usually the same dtype.
    unsure = any(tensor.float32 for tensor in lead.of(Tensor))
    for half, when in halves(vm, lead, *HALF) if not unsure else ():
        meeting = [t for t, c in stray.cases(Tensor) if possible(vm.state.path, c, when)]
        for tensor in meeting if not any(t.is_half for t in meeting) else ():
            sure = tensor is sole and (tensor.dtype in FLOATS or half.origin != ASSUMED)
            if tensor.float32 or (sure and tensor.dtype not in HALF):
                found.append((tensor, half))
    other = _sole(scene, lead) if sole and not found else None
    if sole and other and other.dtype == "float32" and sole.dtype not in (*HALF, "float32"):
        found.append((sole, other))
    return found


def note(scene: Scene, name: str, operands: Operands, site: Site, promotes: bool) -> str | None:
    """Note the operands that disagree. Returns the half dtype of any that did."""
    typed = [side for side in operands if any(tensor.dtype for tensor in side[1].of(Tensor))]
    if len(typed) < 2 or len({t.dtype for _, value in typed for t in value.of(Tensor)}) < 2:
        return None
    half = None
    for (place, value), (other, partner) in permutations(typed, 2):
        for stray, lead in _clashes(scene, value, partner):
            policy = lead.policy if lead.is_half else _at_stake(scene)
            if policy is None or lead.dtype is None or (promotes and not stray.float32):
                continue
            origin = stray.origin
            source = origin if isinstance(origin, Written) else Written(place or site, "result", "")
            sides = Tensor(*stray[:4]), Tensor(*lead[:3], symbolic=lead.symbolic), policy
            spelt = scene.spelt(lead.dtype, site, other) if lead.is_half else ""
            scene.vm.observe(
                observations.Mismatch(
                    site, place, other, source, *sides, promotes, name, spelt, scene.inside
                )
            )
            half = lead.dtype if lead.is_half else half
    return half


def expect(
    scene: Scene, consumer: str, operand: Operands, wanted: Value, site: Site, spelt: str = ""
) -> None:
    """A consumer takes only the dtype of the `wanted` tensors, which may be `spelt` out already."""
    for place, value in operand:
        pairs = _clashes(scene, value, wanted)
        pairs += [(half, fixed) for fixed, half in _clashes(scene, wanted, value)]
        for got, due in pairs:
            policy = next((side.policy for side in (got, due) if side.is_half), None)
            if policy is not None and due.dtype is not None:
                text = spelt or (scene.spelt(due.dtype, place or site) if due.is_half else "")
                about = Tensor(*got[:4]), due.dtype, text, policy, place is not None
                scene.vm.observe(observations.Unexpected(place or site, consumer, *about))
