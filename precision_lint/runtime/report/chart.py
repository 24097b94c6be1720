"""A small line chart as inline SVG."""

import math
import statistics
from collections.abc import Callable, Sequence
from html import escape
from typing import NamedTuple

WIDTH, HEIGHT = 360, 210
LEFT, RIGHT, TOP, BOTTOM = 58, 14, 12, 34
MOST_POINTS, MOST_DOTS = 60, 20


class Series(NamedTuple):
    label: str
    style: str  # a CSS class
    points: Sequence[tuple[int, float | None]]


def thinned(values: Sequence[float]) -> list[tuple[int, float | None]]:
    """Points for the values of steps 1, 2 and so on. In a long run each is the mean of several."""
    width = math.ceil(len(values) / MOST_POINTS)
    groups = [(start, values[start : start + width]) for start in range(0, len(values), width)]
    means = ((start + len(group), statistics.fmean(group)) for start, group in groups)
    return [(step, mean if math.isfinite(mean) else None) for step, mean in means]


def chart(title: str, series: Sequence[Series], marked: Sequence[int], base: int = 0) -> str:
    """Plot against the step, shading the `marked` ones. A `base` makes the axis logarithmic."""

    def height(value: float) -> float:
        return math.log(value, base) if base else value

    lines = [
        [
            (x, height(y))
            for x, y in s.points
            if y is not None and math.isfinite(y) and (y > 0 or not base)
        ]
        for s in series
    ]
    points = [point for line in lines for point in line]
    if not points:
        return ""
    steps = sorted({x for s in series for x, _ in s.points}.union(marked))
    ticks = _ticks(min(y for _, y in points), max(y for _, y in points), whole=bool(base))
    across = _scale(steps[0] - 0.5, steps[-1] + 0.5, LEFT, WIDTH - RIGHT)
    up = _scale(ticks[0], ticks[-1], HEIGHT - BOTTOM, TOP)
    parts = [
        f'<rect class="marked" x="{across(x - 0.5)}" width="{across(1) - across(0):.1f}"'
        f' y="{TOP}" height="{HEIGHT - TOP - BOTTOM}"/>'
        for x in marked
    ]
    for tick in ticks:
        label = {0: f"{tick:.4g}", 10: f"1e{tick:.0f}"}.get(base) or f"{base**tick:.6g}"
        parts.append(f'<path class="grid" d="M{LEFT} {up(tick)}H{WIDTH - RIGHT}"/>')
        parts.append(f'<text x="{LEFT - 6}" y="{up(tick) + 4}" text-anchor="end">{label}</text>')
    is_long = len(steps) > MOST_DOTS
    round_steps = [int(x) for x in _ticks(0, steps[-1], whole=True) if steps[0] <= x <= steps[-1]]
    for x in round_steps if is_long else steps[:: math.ceil(len(steps) / 10)]:
        parts.append(f'<text x="{across(x)}" y="{HEIGHT - BOTTOM + 15}">{x or "other"}</text>')
    parts.append(f'<text x="{(LEFT + WIDTH - RIGHT) / 2}" y="{HEIGHT - 3}">step</text>')
    for one, line in zip(series, lines, strict=True):
        path = " ".join(f"{across(x)},{up(y)}" for x, y in line)
        if one.style == "limit" and line:
            path = f"{LEFT},{up(line[0][1])} {WIDTH - RIGHT},{up(line[0][1])}"
        dots = "".join(f'<circle cx="{across(x)}" cy="{up(y)}"/>' for x, y in line if not is_long)
        parts.append(f'<g class="{one.style}"><polyline points="{path}"/>{dots}</g>')
    labels = {one.style: escape(one.label) for one in series}
    legend = "".join(f'<span class="{style}">{label}</span>' for style, label in labels.items())
    return (
        f"<figure><figcaption>{escape(title)}</figcaption>"
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{escape(title)}"'
        f' text-anchor="middle">{"".join(parts)}</svg><p class="legend">{legend}</p></figure>'
    )


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: round(start + (value - low) / (high - low) * (end - start), 1)


def _ticks(low: float, high: float, whole: bool) -> list[float]:
    if high - low <= 1e-6 * abs(high):
        margin = 1 if whole else abs(high) / 10 or 1
        low, high = low - margin, high + margin
    rough = max((high - low) / 4, 1 if whole else 0)
    power = 10.0 ** math.floor(math.log10(rough))
    gap = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    return [n * gap for n in range(math.floor(low / gap), math.ceil(high / gap) + 1)]
