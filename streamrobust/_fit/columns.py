"""What any fit has to say about single columns."""

from collections.abc import Sequence

import numpy as np

from streamrobust._core.sample import WeightedSample
from streamrobust._errors import BadValueError, listed

NAMED = 8  # columns with gaps, in a message
FEWEST_NUMBERED = 20  # fewer rows may hold consecutive integers by chance


def gappy_columns(gaps: np.ndarray, labels: Sequence[str | int]) -> str:
    """For a message: the columns with the most gaps, each with its count."""
    order = np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]
    named = ", ".join(f"{labels[j]!r} ({gaps[j]:,})" for j in order[:NAMED].tolist())
    more = f" and {len(order) - NAMED:,} more" if len(order) > NAMED else ""
    return f"The gaps are in the columns {named}{more}"


def check_coverage(together: np.ndarray, labels: Sequence[str | int], ridged: bool) -> None:
    """`together` counts the rows that have each pair of columns. Refuse what those cannot determine."""
    counts = together.diagonal()
    d = len(together)
    if empty := [labels[j] for j in np.flatnonzero(counts == 0).tolist()]:
        raise BadValueError(f"The columns {listed(empty)} have no values. Choose the others.")
    if not ridged and (rare := [labels[j] for j in np.flatnonzero(counts <= d).tolist()]):
        raise BadValueError(
            f"The columns {listed(rare)} have at most {d:,} values each, and a covariance needs more than "
            "there are columns. Choose the others."
        )
    if pairs := [(labels[j], labels[k]) for j, k in np.argwhere(np.triu(together == 0)).tolist()]:
        raise BadValueError(
            f"These pairs of columns are never seen together in a row, so nothing tells their covariance: "
            f"{listed(pairs, NAMED)}. Leave out one of each pair, or fit the parts of the table separately."
        )


def check_sampled(rows: np.ndarray, labels: Sequence[str | int]) -> None:
    if rare := [labels[j] for j in np.flatnonzero(np.isfinite(rows).sum(0) <= rows.shape[1]).tolist()]:
        raise BadValueError(
            f"The columns {listed(rare)} have too few values in a sample of {len(rows):,} rows. Choose the "
            "others, or raise sample_size."
        )


def about_rows(sample: WeightedSample, n_counted: int, n_rows: int, labels: Sequence[str | int]) -> list[str]:
    """Warnings of what is odd about a sample of a table's `n_counted` rows that count."""
    rows = sample.rows[sample.even]
    messages = row_numbers(rows, n_counted, n_rows, labels)
    share = (rows == sample.marginals.medians).all(1).mean()
    if 0.5 < share < 1:
        messages.append(
            f"About {share:.0%} of the rows are duplicates of one row, which shrinks the covariance and "
            "blunts the flags. If that row stands for missing data, remove it or set it to NaN."
        )
    return messages


def row_numbers(rows: np.ndarray, n_complete: int, n_rows: int, labels: Sequence[str | int]) -> list[str]:
    """A warning of the columns that count the rows: distinct integers that span as many as there are rows."""
    if len(rows) < FEWEST_NUMBERED:
        return []
    spans = rows.max(0) / 2 - rows.min(0) / 2  # halved, so that it cannot overflow
    spanning = np.flatnonzero((spans < n_rows / 2) & (spans > 0.45 * n_complete))
    columns = [
        labels[j]
        for j in spanning.tolist()
        if not (rows[:, j] % 1).any() and len(np.unique(rows[:, j])) == len(rows)
    ]
    message = f"The columns {listed(columns)} only number the rows, yet were used as data. Choose the others."
    return [message] if columns else []
