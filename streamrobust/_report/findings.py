"""What was found, in a few plain sentences."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamrobust._model.model import Model
from streamrobust._monitor.batches import Batches
from streamrobust._report.causes import cause_sentences
from streamrobust._report.columns import Comparison
from streamrobust._report.page import name_list, number, share
from streamrobust._report.survey import Survey

NAMED = 3  # columns, in a sentence
NOTABLE = 0.05  # of a deviation; a mean or a deviation that differs by less is not worth a sentence


def findings(
    model: Model, survey: Survey, comparison: Comparison, names: Sequence[str], batches: Batches | None
) -> Iterator[str]:
    """The paragraphs that open the page."""
    yield " ".join(_rows(model, survey, names))
    if batches is not None:
        yield _batches(batches, names)
    yield " ".join(_cells(model, survey, comparison, names))
    yield _effect(comparison, names)


def _count_of(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _rows(model: Model, survey: Survey, names: Sequence[str]) -> Iterator[str]:
    n_dropped = survey.n_dropped
    if n_dropped:
        stand, are = ("stands", "is") if n_dropped == 1 else ("stand", "are")
        count = f"{_count_of(n_dropped, 'row')} ({share(n_dropped, survey.n_rows)})"
        yield f"{count} {stand} apart from the rest, and {are} left out of the robust figures."
        yield from cause_sentences(survey.causes)
    else:
        yield "No row stands far enough apart to be left out."
    size, telling = _largest_cluster(model, survey.losses, names, dropped=True)
    if size:
        yield f"The largest such group has {_count_of(size, 'row')}, and differs mainly in {telling}."
    size, telling = _largest_cluster(model, survey.examples.sizes, names, dropped=False)
    if size:
        yield f"A group of {_count_of(size, 'row')} differs mainly in {telling}, and is kept."
    n_alarms = survey.worst.n_flagged - n_dropped
    if n_alarms > 0:
        yield f"A further {n_alarms:,} are unusual enough to be flagged for a look."


def _largest_cluster(model: Model, sizes: np.ndarray, names: Sequence[str], dropped: bool) -> tuple[int, str]:
    """The size and the telling columns of the largest dropped, or kept, cluster; 0 if there is none."""
    candidates = [
        (int(sizes[i]), cluster.columns)
        for i, cluster in enumerate(model.clusters or ())
        if cluster.dropped == dropped
    ]
    size, columns = max(candidates, default=(0, ()))
    return size, name_list(columns[:NAMED], names)


def _batches(batches: Batches, names: Sequence[str]) -> str:
    n_odd = int(batches.odd.sum())
    every = f"of the {len(batches.scores):,} batches of {batches.size:,} rows"
    if not n_odd:
        return f"None {every} is odd as a whole."
    counts = np.bincount(batches.columns[:, 0] + 1)[1:]  # how often each column is the first at fault
    where = f", mainly in {_most(counts, names)}" if counts.any() else ""
    return f"{n_odd:,} {every} {'is' if n_odd == 1 else 'are'} odd as a whole{where}."


def _cells(model: Model, survey: Survey, comparison: Comparison, names: Sequence[str]) -> Iterator[str]:
    n_rows = survey.n_rows
    if survey.n_incomplete:
        fate = (
            "Such rows count with the cells that they have." if model.uses_gaps else "Such rows are left out."
        )
        yield (
            f"Cells are missing in {_count_of(survey.n_incomplete, 'row')} "
            f"({share(survey.n_incomplete, n_rows)}), most often in {_most(comparison.gaps, names)}. {fate}"
        )
        if model.uses_gaps and survey.n_missing:
            yield f"Those without any value, {survey.n_missing:,} in all, are left out."
    else:
        yield "No cell is missing in the examined columns."
    n_bad = int(survey.bad_cells.sum())
    if n_bad:
        yield (
            f"{_count_of(n_bad, 'single cell')} ({share(n_bad, n_rows * len(names))}), most often in "
            f"{_most(survey.bad_cells, names)}, did not fit the rest of the row, and had to be set aside."
        )
    elif model.flags_cells:
        yield "No single cell had to be set aside."


def _most(counts: np.ndarray, names: Sequence[str]) -> str:
    """The names of the few columns with the highest counts."""
    order = np.argsort(-counts, kind="stable")
    return name_list(order[: min(NAMED, np.count_nonzero(counts))].tolist(), names)


def _effect(comparison: Comparison, names: Sequence[str]) -> str:
    j = int(comparison.changes.argmax())
    if comparison.changes[j] < NOTABLE:
        return "The robust means and deviations are much the same as the plain ones."
    unit = comparison.deviations[0, j] / 10
    mean, plain_mean = (number(value, unit) for value in comparison.means[:, j])
    deviation, plain_deviation = (number(value, unit) for value in comparison.deviations[:, j])
    return (
        f"The robust and the plain figures differ most in {names[j]}: its mean is {mean} against a plain "
        f"{plain_mean}, and its standard deviation {deviation} against {plain_deviation}."
    )
