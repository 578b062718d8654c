"""The report's part about single rows: the most abnormal ones, their reasons, and a map of their cells."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from streamrobust._formats.arrow import pyarrow
from streamrobust._io.kept import Kept, as_text
from streamrobust._kernels.floats import as_floats
from streamrobust._model.model import Model
from streamrobust._model.reasons import Reasons
from streamrobust._model.worst import Worst
from streamrobust._report import page
from streamrobust._report.causes import cause_words
from streamrobust._report.page import Html, number
from streamrobust._report.survey import Survey
from streamrobust._report.terms import Terms

NAMED_CELLS = 3  # of a row
MAPPED = 30  # columns fit across the page
FAR = 10.0  # deviations, from which a cell is drawn dark


def by_row(
    model: Model,
    offset: float,
    survey: Survey,
    names: Sequence[str],
    image_shape: tuple[int, ...] | None,
    kept: Kept | None,
) -> Iterator[Html]:
    worst = survey.worst
    spoilt = survey.spoilt
    labels = labels_of(np.append(worst.numbers, spoilt.numbers), image_shape, kept)
    terms = Terms.of(image_shape)
    counting = (
        "A pixel is given as (y, x), from (0, 0) at the top left, and bands count from 0."
        if image_shape
        else "Rows count from 0, below any header."
    )
    yield page.heading(f"The most abnormal {terms.row}s")
    yield page.paragraph(
        f"{counting} The lower its score, the more unusual a {terms.row} is, and below "
        f"{-model.rule.level:,.4g} it is dropped. What is expected of a value follows from the rest of its "
        f"{terms.row}. In brackets is how many deviations it is off."
    )
    first = {name: cells[: len(worst.rows)] for name, cells in labels}
    reasons = _reasons(model, offset, worst)
    table = {
        "score": [f"{score:,.4g}" for score in worst.scores],
        "cause": cause_words(reasons.causes),
        "cluster": [str(n) if n >= 0 else "" for n in reasons.clusters],
        "reasons": in_words(reasons, names),
    }
    yield _table(first, table)
    if len(worst.rows):
        place, *kept_cells = first.values()
        ids = [cells for cells in kept_cells if all(cells) and len(set(cells)) == len(cells)]
        yield from _cell_map(reasons, ids[0] if ids else place, names, terms)
    if len(spoilt.rows):
        yield page.heading(f"The {terms.row}s with the worst single {terms.cell}s")
        second = {name: cells[len(worst.rows) :] for name, cells in labels}
        reasons = _reasons(model, offset, spoilt)
        yield _table(second, {"cause": cause_words(reasons.causes), "reasons": in_words(reasons, names)})


def _table(labels: dict[str, list[str]], facts: dict[str, list[str]]) -> Html:
    """A column of `facts` that is empty for every row is left out."""
    shown = {name: cells for name, cells in facts.items() if any(cells)}
    return page.table([*labels, *shown], zip(*labels.values(), *shown.values(), strict=True))


def _reasons(model: Model, offset: float, worst: Worst) -> Reasons:
    rows = as_floats(worst.rows)
    return Reasons.of(model, rows, model.scorer(rows), offset)


def labels_of(
    numbers: np.ndarray, image_shape: tuple[int, ...] | None, kept: Kept | None, longest: int = page.LONGEST
) -> list[tuple[str, list[str]]]:
    """The rows' places, and their kept cells; each under its heading."""
    places = [str(divmod(n, image_shape[1])) if image_shape else f"{n:,}" for n in numbers.tolist()]
    place_heading = "pixel" if image_shape else "row"
    labels = [(place_heading, places)]
    if kept:
        columns = next(kept.rows(numbers).batches())
        for name, column in zip(kept.names, columns, strict=True):
            heading = f"{name} (kept)" if name == place_heading else page.shorten(name)
            labels.append((heading, shown_cells(column, longest)))
    return labels


def shown_cells(column: Any, longest: int = page.LONGEST) -> list[str]:
    """Those of a kept column, shortened. Times in whole seconds have no decimals."""
    if pyarrow(".types").is_timestamp(column.type):
        with suppress(ValueError):  # Arrow refuses a cast that would lose a fraction
            column = column.cast(pyarrow().timestamp("s", column.type.tz))
    return [page.shorten(cell or "", longest) for cell in as_text(column).to_pylist()]


def _against(name: str, value: float, expected: float) -> str:
    gap = abs(float(value) - float(expected))
    return f"{name} is {number(value, gap)}, expected {number(expected, gap)}"


def in_words(reasons: Reasons, names: Sequence[str]) -> list[str]:
    """For each row, a text about its worst cells."""
    count = len(reasons.rows)
    lines = reasons.lines(np.arange(count), needed=np.count_nonzero(reasons.far, 1) == 0)
    texts = []
    for i in range(count):
        own = lines[lines["row"] == i]
        parts = [
            f"{_against(names[j], value, expected)} ({_signed(deviations)})"
            for _, j, value, expected, deviations, *_ in own[:NAMED_CELLS].tolist()
        ]
        if len(own) > NAMED_CELLS:
            parts.append(f"and {len(own) - NAMED_CELLS:,} more")
        if reasons.far[i].any():
            parts.append("otherwise far out but consistent:" if parts else "far out but consistent:")
            parts += _far_cells(reasons, i, names)
        texts.append("\n".join(parts))
    return texts


def _signed(deviations: float) -> str:
    return f"{deviations:+,.0f}" if 100 <= abs(deviations) < 1e9 else f"{deviations:+.3g}"


def _far_cells(reasons: Reasons, i: int, names: Sequence[str]) -> Iterator[str]:
    sizes = abs(reasons.far[i])
    for j in np.argsort(-sizes, kind="stable")[: min(NAMED_CELLS, np.count_nonzero(sizes))]:
        value = float(reasons.rows[i, j])
        mean = float(reasons.means[j])
        gap = abs(value - mean)
        yield f"{names[j]} is {number(value, gap)}, on average {number(mean, gap)}"


def _cell_map(reasons: Reasons, labels: Sequence[str], names: Sequence[str], terms: Terms) -> Iterator[Html]:
    sizes = np.nan_to_num(abs(reasons.deviations))
    blame = (np.minimum(sizes, FAR) * reasons.at_fault).sum(0)
    shown = np.sort(np.argsort(-blame, kind="stable")[:MAPPED])
    some = f" It shows the {MAPPED} {terms.column}s that are most at fault." if len(names) > MAPPED else ""
    yield page.heading(f"Which of their {terms.cell}s are off")
    yield page.paragraph(
        f"A {terms.cell} at fault is red with ▲ if it is higher than expected, and blue with ▼ if it is "
        f"lower. It is dark from {FAR:g} deviations on. A missing {terms.cell} has a dot.{some}"
    )

    def cell(i: int, j: int) -> tuple[str, str, str]:
        deviations = reasons.deviations[i, j]
        if np.isnan(deviations):
            return "gap", "·", f"{names[j]} is missing"
        hint = _against(names[j], reasons.rows[i, j], reasons.expected[i, j])
        if not reasons.at_fault[i, j]:
            return "usual", "", hint
        kind, sign = ("high", "▲") if deviations > 0 else ("low", "▼")
        classes = f"{kind} far" if sizes[i, j] >= FAR else kind
        return classes, sign, hint

    yield page.cell_map(
        [names[j] for j in shown], labels, [[cell(i, j) for j in shown] for i in range(len(labels))]
    )
