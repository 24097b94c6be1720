"""The HTML report: one page that needs no other file, no script and no network."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files

from precision_lint.runtime.compare.evidence import number
from precision_lint.runtime.report import text
from precision_lint.runtime.report.chart import Series, chart
from precision_lint.runtime.results import Result

EXACT = 1e-9  # where an error of zero is drawn on the logarithmic axis


def render(results: Sequence[Result]) -> str:
    overview = ""
    if len(results) > 1:
        rows = [
            (
                f'<a href="#case-{n}">{escape(r.case)}</a>',
                r.target,
                _verdict(r),
                escape(text.detail(r)),
            )
            for n, r in enumerate(results)
        ]
        overview = f"<p>{text.tally(results)}</p>" + _table(("Case", "Target", "Verdict", ""), rows)
    sections = "\n".join(
        f'<section id="case-{n}">{"".join(section(result))}</section>'
        for n, result in enumerate(results)
    )
    return document("precision-lint verify", f"{overview}\n{sections}")


def document(title: str, body: str) -> str:
    style = files("precision_lint.runtime.report").joinpath("page.css").read_text()
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>\n{style}</style>\n"
        f"<h1>{title}</h1>{body}\n</html>\n"
    )


def _verdict(result: Result) -> str:
    return f'<strong class="{result.verdict}">{text.VERDICTS[result.verdict]}</strong>'


def _table(head: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """The cells are HTML."""
    body = "".join("<tr>" + "".join(f"<td>{cell}" for cell in row) for row in rows)
    header = "".join(f"<th>{cell}" for cell in head)
    return f'<div class="scroll"><table><tr>{header}{body}</table></div>' if body else ""


def section(result: Result) -> Iterator[str]:
    yield f"<h2>{escape(result.case)} ({result.target}): {_verdict(result)}</h2>"
    yield from details(result, ("original", "migrated"))


def details(result: Result, sides: tuple[str, str]) -> Iterator[str]:
    """`sides` are the names of the two runs."""
    old, new = (side if side.startswith("float") else side.capitalize() for side in sides)
    about = [f"{old}: {text.runtime(result.original)}"] if result.original else []
    if result.migrated:
        about.append(f"{new}: {text.runtime(result.migrated)}, on {result.device.upper()}")
        about.append(f"Compared: {text.extent(result)}")
    about += [f"{label.capitalize()}: {words}" for label, words in text.grounds(result).items()]
    yield f'<p class="about">{"<br>".join(map(escape, about))}</p>'
    if result.reason:
        yield f"<p>{escape(result.reason)}</p>"
    yield _table(
        ("Difference, earliest first", "Where", old, new, "Likely repair"),
        (
            map(escape, (f"{d.cause}: {d.message}", where, d.original, d.migrated, d.repair))
            for d in result.differences
            for where in [", ".join(filter(None, (text.place(d), d.where)))]
        ),
    )
    notes = [f"<b>{n.level}: {n.name}.</b> {escape(n.message)}" for n in result.notes]
    notes += [f"<b>left to migrate:</b> {escape(finding)}" for finding in result.findings]
    if notes:
        yield "<ul>" + "".join(f"<li>{note}" for note in notes) + "</ul>"
    yield f'<div class="charts">{"".join(_charts(result, sides))}</div>'
    if result.errors:
        yield '<p class="about">A shaded step had a non-finite gradient injected. '
        yield f"Errors are relative; zero is drawn at {EXACT:g}.</p>"
    yield _table(
        ("Optimizer", "Step", "Loss", new, "Scale", new, ""),
        (
            (escape(s.optimizer), str(s.step), *map(number, (*s.loss, *s.scale)), text.event(s))
            for s in result.steps
        ),
    )
    if result.log:
        yield f"<pre>{escape(result.log)}</pre>"


def _charts(result: Result, sides: tuple[str, str]) -> Iterator[str]:
    for optimizer in dict.fromkeys(step.optimizer for step in result.steps):
        steps = [step for step in result.steps if step.optimizer == optimizer]
        for title, field, base in (("Loss", "loss", 0), ("Loss scale", "scale", 2)):
            series = [
                Series(
                    sides[index],
                    style,
                    [(step.step, getattr(step, field)[index]) for step in steps],
                )
                for index, style in enumerate(("original", "migrated"))
            ]
            marked = [step.step for step in steps if step.injected]
            yield chart(f"{title}, {optimizer}", series, marked, base)
    marked = sorted({step.step for step in result.steps if step.injected})
    for quantity, largest in result.largest_errors().items():
        worst: dict[int, float] = {}
        for error in result.errors:
            if error.quantity == quantity:
                worst[error.step] = max(worst.get(error.step, EXACT), error.value)
        series = [
            Series("error", "migrated", sorted(worst.items())),
            Series("tolerance", "limit", [(min(worst), largest.tolerance)]),
        ]
        yield chart(f"Error in the {quantity}", series, marked, 10)
