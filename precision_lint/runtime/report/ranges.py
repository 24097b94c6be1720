"""The page of `diagnose`: each layer's activations and gradients against the limits of float16."""

from collections.abc import Iterator, Sequence
from html import escape

from precision_lint.report.base import Report
from precision_lint.runtime.recorder.symptoms import HIGHEST, LOWEST, LayerLog, Probe
from precision_lint.runtime.report.page import document

CELL, HEIGHT, APART = 8, 18, 20
_END = APART + (HIGHEST - LOWEST) * CELL
WIDTH = _END + APART
_LIMITS = {-24: "6e-8", -14: "6e-5", 0: "1", 16: "65504"}


def render(
    title: str,
    report: Report,
    notes: Sequence[str],
    probe: Probe,
    shadow: Probe | None,
    blamed: set[int],
) -> str:
    errors: dict[int, float] = {}
    for drift in shadow["drifts"] if shadow else ():
        errors[drift["layer"]] = max(drift["error"], errors.get(drift["layer"], 0.0))
    rows = "".join(
        _row(layer, errors.get(number), number in blamed)
        for number, layer in sorted(enumerate(probe["layers"]), key=lambda each: each[1]["order"])
        if layer["activations"]
    )
    table = (
        '<p class="about">Each strip is a histogram of magnitudes, with zeros at its left end and '
        "what is not finite at its right. In the yellow band float16 loses digits, and in the red "
        "ones it has only 0 or inf. Gradients include the loss scale.</p>"
        '<div class="scroll"><table class="ranges"><thead><tr><th>Layer<th>Dtype'
        f"<th>Activations{_axis()}<th>Gradients{_axis()}"
        f"<th>{'Off float32 by' * bool(errors)}<tbody>{rows}</table></div>"
    )
    items = [*_findings(report), *(f"<b>note:</b> {escape(note)}" for note in notes)]
    body = f"<h2>{escape(title)}</h2>" + "<p>No findings.</p>" * (not report.diagnostics)
    body += "<ul>" + "".join(f"<li>{item}" for item in items) + "</ul>"
    return document("precision-lint diagnose", body + table * bool(rows))


def _findings(report: Report) -> Iterator[str]:
    for error in report.errors:
        yield f'<b class="different">error:</b> {escape(error)}'
    for found in report.diagnostics:
        place, source = report.place(found.path, found.start), report.documents[found.path]
        yield (
            f'<b class="different">{found.code}</b> {escape(place)}: {escape(found.message)}'
            f"<pre>{escape(source.line(found.start).strip())}</pre>"
        )


def _row(layer: LayerLog, error: float | None, blamed: bool) -> str:
    name = f'{escape(layer["name"])} <span class="about">{escape(layer["kind"])}</span>'
    cells = (
        name,
        escape(layer["compute_dtype"]),
        _strip(layer["activations"]),
        _strip(layer["gradients"]),
    )
    off = "" if error is None else f"{error:.2%}"
    return ('<tr class="blamed">' if blamed else "<tr>") + "".join(
        f"<td>{c}" for c in (*cells, off)
    )


def _x(power: int) -> int:
    return APART + (power - LOWEST) * CELL


def _axis() -> str:
    labels = {CELL // 2: "0", **{_x(p): text for p, text in _LIMITS.items()}, WIDTH - CELL: "inf"}
    texts = "".join(f'<text x="{x}" y="12">{text}</text>' for x, text in labels.items())
    return f'<svg class="axis" width="{WIDTH}" height="15">{texts}</svg>'


def _strip(counts: Sequence[int]) -> str:
    if not any(counts):
        return ""
    bands = ("lost", LOWEST, -24), ("coarse", -24, -14), ("lost", 16, HIGHEST)
    shapes = [
        f'<rect class="{name}" x="{_x(low)}" width="{_x(high) - _x(low)}" height="{HEIGHT}"/>'
        for name, low, high in bands
    ]
    places = [0, *map(_x, range(LOWEST, HIGHEST)), WIDTH - CELL - 4]
    for index, (x, count) in enumerate(zip(places, counts, strict=True)):
        if count:  # One value in a thousand can spoil a step, so the smallest bar still shows.
            height = max(2, round(HEIGHT * count / max(counts)))
            kind = "infinite" if index == len(counts) - 1 else "bar"
            shapes.append(
                f'<rect class="{kind}" x="{x}" y="{HEIGHT - height}" width="{CELL - 1}" '
                f'height="{height}"><title>{count / sum(counts):.1%}</title></rect>'
            )
    return f'<svg width="{WIDTH}" height="{HEIGHT}" role="img">{"".join(shapes)}</svg>'
