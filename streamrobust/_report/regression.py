"""The page about a regression."""

from collections.abc import Iterator

import numpy as np

from streamrobust._engine.memory import joined
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Both
from streamrobust._fit.sample import UniformSample
from streamrobust._fit.status import Status
from streamrobust._io.kept import Kept
from streamrobust._kernels.floats import as_floats
from streamrobust._model.worst import Worst, WorstRows
from streamrobust._regression.line import Line
from streamrobust._regression.terms import Terms
from streamrobust._report import page, plots
from streamrobust._report.page import Html, number
from streamrobust._report.rows import labels_of
from streamrobust._report.survey import PLOTTED_ROWS

LISTED_ROWS = 20
LISTED_COLUMNS = 8  # of those rows fit across the page
REACH = 3  # widths of the central 98% of the predictions; a row beyond would squeeze the plot


def regression_page(line: Line, terms: Terms, status: Status, data: Passes, kept: Kept | None) -> page.Page:
    return page.Page("Regression report", _parts(line, terms, status, data, kept))


def _parts(line: Line, terms: Terms, status: Status, data: Passes, kept: Kept | None) -> Iterator[Html]:
    target = page.shorten(terms.target or "y")
    n_complete = status.n_samples - status.n_missing
    yield page.paragraph(
        f"A line for {target} was fitted to {n_complete:,} rows. An ordinary row lies about "
        f"{number(line.scale)} from it. The outliers are the rows more than {number(line.cut)} from it: "
        f"{status.n_outliers:,}, or {page.share(status.n_outliers, n_complete)}.",
        "lead",
    )
    yield page.facts(
        {
            "rows": f"{status.n_samples:,}",
            "outliers": f"{status.n_outliers:,}",
            "incomplete": f"{status.n_missing:,}",
            "scale of the residuals": number(line.scale),
            "passes": str(status.n_passes),
        }
    )
    yield from (page.paragraph(message, "warning") for message in status.warnings)
    yield from _coefficients(line, terms, target)
    if data.source.n_columns == line.slots.target:
        yield page.paragraph(f"The data does not hold {target}, so no residuals are shown.", "note")
        return
    both = data.reduce(
        Both(
            UniformSample(PLOTTED_ROWS / data.source.n_rows, 0),
            WorstRows(line.scores, -line.cut, LISTED_ROWS, None),
        )
    )
    yield page.heading("The residuals")
    yield page.paragraph(
        f"Of this data's {both.first.n_complete:,} complete rows, {both.second.n_flagged:,} are outliers."
    )
    rows = as_floats(joined(both.first.pieces))
    if len(rows):
        yield _figures(line, rows, target)
        yield from _worst_rows(line, terms, both.second, data.source.image_shape, kept)


def _coefficients(line: Line, terms: Terms, target: str) -> Iterator[Html]:
    yield page.heading("Coefficients")
    firsts = [
        page.shorten(terms.names[first])
        for first in line.slots.first_levels[:-1]
        if not line.is_listed[first]
    ]
    against = f" A level is set against the first of its column: {', '.join(firsts)}." if firsts else ""
    yield page.paragraph(
        f"Each is the change in {target} for one more unit of its column, with the others held as they are."
        f"{against} The intervals hold even where the noise is uneven."
    )
    table = line.table()
    lines = []
    for name, estimate, error, lower, upper in zip(terms.names[line.is_listed], *table.values(), strict=True):
        unit = 10 * error if error > 0 else np.inf
        interval = f"{number(lower, unit)} to {number(upper, unit)}" if np.isfinite(error) else "–"
        note = (
            "depends on earlier terms" if np.isnan(estimate) else "may be zero" if lower < 0 < upper else ""
        )
        lines.append((page.shorten(name), number(estimate, unit), number(error), interval, note))
    yield page.table(("term", "estimate", "standard error", "95% interval", ""), lines)


def _figures(line: Line, rows: np.ndarray, target: str) -> Html:
    predictions = line.predictions(rows)
    residuals = line.residuals(rows)
    flagged = abs(residuals) > line.cut
    low, high = np.quantile(predictions if flagged.all() else predictions[~flagged], [0.01, 0.99])
    reach = REACH * (high - low + line.cut)
    y = rows[:, -1]
    shown = (abs(predictions - (low + high) / 2) <= reach) & (abs(y - (low + high) / 2) <= reach)
    hidden = f" {(~shown).sum():,} of them lie far outside the plot." if not shown.all() else ""
    return page.figures(
        (
            plots.scatter(predictions[shown], y[shown], flagged[shown], ("prediction", "target")),
            f"{target} against its prediction",
            f"For {len(rows):,} rows drawn at random.{hidden}",
        ),
        (
            plots.residuals(predictions[shown], residuals[shown], line.cut),
            "Residuals against the prediction",
            "Outliers lie beyond the dashed lines. A bend shows that a straight line is too simple, and a "
            "funnel that the noise is uneven; a logarithm often mends both.",
        ),
    )


def _worst_rows(
    line: Line, terms: Terms, worst: Worst, image_shape: tuple[int, ...] | None, kept: Kept | None
) -> Iterator[Html]:
    rows = as_floats(worst.rows)
    yield page.heading("The rows furthest from the line")
    yield page.paragraph(
        "Rows count from 0. The fault may be in the target, or in any other cell of the row."
    )
    columns = [
        *labels_of(worst.numbers, image_shape, kept),
        (page.shorten(terms.target or "y"), [number(value, line.cut) for value in rows[:, -1]]),
        ("prediction", [number(value, line.cut) for value in line.predictions(rows)]),
        ("residual", [number(value) for value in line.residuals(rows)]),
    ]
    cells = [(name, list(map(number, rows[:, j]))) for j, name in enumerate(terms.numeric[:LISTED_COLUMNS])]
    for j, (name, keys) in enumerate(terms.levels.items(), len(terms.numeric)):
        cells.append((name, [page.shorten(str(keys[int(code)])) for code in rows[:, j]]))
    columns += [(page.shorten(name), texts) for name, texts in cells]
    yield page.table([name for name, _ in columns], zip(*(texts for _, texts in columns), strict=True))
