"""What was found, in a few plain sentences."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamrobust._model.model import Model
from streamrobust._monitor.batches import Batches
from streamrobust._report.causes import cause_sentences
from streamrobust._report.columns import Comparison
from streamrobust._report.page import named, number, share
from streamrobust._report.survey import Survey

NAMED = 3  # columns, in a sentence
NOTABLE = 0.05  # of a deviation; a mean or a deviation that differs by less is not worth a sentence


def findings(
    model: Model, found: Survey, compared: Comparison, names: Sequence[str], batches: Batches | None
) -> Iterator[str]:
    """Paragraphs."""
    yield " ".join(_rows(model, found, names))
    if batches is not None:
        yield _batches(batches, names)
    yield " ".join(_cells(model, found, compared, names))
    yield _effect(compared, names)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _rows(model: Model, found: Survey, names: Sequence[str]) -> Iterator[str]:
    n_rows, n_dropped, _ = found.stretches.sum(1).astype(int).tolist()
    yield f"The table has {_counted(n_rows, 'row')} and {_counted(len(names), 'column')}."
    if n_dropped:
        verbs = ("stands", "is") if n_dropped == 1 else ("stand", "are")
        count = f"{_counted(n_dropped, 'row')} ({share(n_dropped, n_rows)})"
        yield f"{count} {verbs[0]} apart from the rest, and {verbs[1]} left out of the robust figures."
        yield from cause_sentences(found.causes)
    else:
        yield "No row stands far enough apart to be left out."
    for dropped, counts in (True, found.losses), (False, found.examples.sizes):
        own = [
            (int(counts[i]), c.columns) for i, c in enumerate(model.clusters or ()) if c.dropped == dropped
        ]
        size, columns = max(own, default=(0, ()))
        rows, telling = _counted(size, "row"), named(columns[:NAMED], names)
        if size and dropped:
            yield f"The largest such group has {rows}, and differs mainly in {telling}."
        elif size:
            yield f"A group of {rows} differs mainly in {telling}, and is kept."
    if (more := found.worst.n_flagged - n_dropped) > 0:
        yield f"A further {more:,} are unusual enough to be flagged for a look."


def _batches(batches: Batches, names: Sequence[str]) -> str:
    n_odd, every = int(batches.odd.sum()), f"of the {len(batches.scores):,} batches of {batches.size:,} rows"
    if not n_odd:
        return f"None {every} is odd as a whole."
    counts = np.bincount(batches.columns[:, 0] + 1)[1:]
    where = f", mainly in {_most(counts, names)}" * bool(counts.any())
    return f"{n_odd:,} {every} {'is' if n_odd == 1 else 'are'} odd as a whole{where}."


def _cells(model: Model, found: Survey, compared: Comparison, names: Sequence[str]) -> Iterator[str]:
    n_rows, _, n_missing = found.stretches.sum(1).astype(int).tolist()
    if found.n_incomplete:
        fate = (
            "Such rows count with the cells that they have." if model.uses_gaps else "Such rows are left out."
        )
        yield (
            f"Cells are missing in {_counted(found.n_incomplete, 'row')} "
            f"({share(found.n_incomplete, n_rows)}), most often in {_most(compared.gaps, names)}. {fate}"
        )
        if model.uses_gaps and n_missing:
            yield f"Those without any value, {n_missing:,} in all, are left out."
    else:
        yield "No cell is missing."
    if n_bad := int(found.bad_cells.sum()):
        yield (
            f"{_counted(n_bad, 'single cell')} ({share(n_bad, n_rows * len(names))}), most often in "
            f"{_most(found.bad_cells, names)}, did not fit the rest of the row, and had to be set aside."
        )
    elif model.flags_cells:
        yield "No single cell had to be set aside."


def _most(counts: np.ndarray, names: Sequence[str]) -> str:
    return named(np.argsort(-counts, kind="stable")[: min(NAMED, np.count_nonzero(counts))].tolist(), names)


def _effect(compared: Comparison, names: Sequence[str]) -> str:
    if compared.changes[j := int(compared.changes.argmax())] < NOTABLE:
        return "The robust means and deviations are much the same as the plain ones."
    (mean, plain_mean), (deviation, plain_deviation) = (
        [number(value, compared.deviations[0, j] / 10) for value in pair[:, j]]
        for pair in (compared.means, compared.deviations)
    )
    return (
        f"The robust and the plain figures differ most in {names[j]}: its mean is {mean} against a plain "
        f"{plain_mean}, and its standard deviation {deviation} against {plain_deviation}."
    )
