"""The law of a row together with the row before it, as in dynamic PCA.

The distance of such a *pair* shows both a row that lies far out, and one that has moved too fast.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from streamrobust._core.conditional import Conditional
from streamrobust._core.whitener import Whitener
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.whitening import squared_lengths_of_pairs

SETTLING = 200.0  # memories of a direction that the rows must span before they tell how far it wanders
WIDEST = 50.0  # times its variance, so that a gross shift shows even along a direction that drifts


def pairs_of(rows: np.ndarray, breaks: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
    """Each row, or each `chosen` one, after the row before. That is empty at the start, and at a break."""
    places = np.arange(len(rows)) if chosen is None else chosen
    d = rows.shape[1]
    pairs = rows[np.column_stack([places - 1, places])].reshape(-1, 2 * d)
    pairs[breaks[places] | (places == 0), :d] = np.nan
    return pairs


@dataclass(frozen=True)
class Dynamics:
    """A Gaussian for new pairs."""

    law: Conditional

    @classmethod
    def of(
        cls, mean: np.ndarray, covariance: np.ndarray, steps: np.ndarray, n_pairs: float, n_spanned: float
    ) -> "Dynamics":
        """From the moments of `n_pairs` of the `n_spanned` healthy pairs. `steps` are the tied columns'."""
        d = len(steps)
        before = slice(d)
        now = slice(d, None)
        level = (covariance[now, now] + covariance[before, before]) / 2
        change = 2 * level - covariance[now, before] - covariance[before, now]

        # A tied column that seldom moves gets the noise of its rounding, so that a step is no fault.
        # Among few pairs, every column gets a ridge: some of its change from one row to the next.
        jitter = change.diagonal().clip(0) / 2
        noise = np.maximum(steps**2 / 12 - jitter, 0) + (2 * d / n_pairs) ** 4 * jitter
        wander = _unseen_wander(level + np.diag(noise), change + 2 * np.diag(noise), n_spanned)
        widened = covariance + np.diag(np.tile(noise, 2)) + np.tile(wander, (2, 2))

        # New pairs lie farther out than the fitted ones. This keeps their scale whatever the pairs' number.
        whitening = Whitener.of(mean, widened).whitening
        freedom = np.vdot(covariance @ whitening, whitening)
        return cls(Conditional.of(Whitener.of(mean, widened / max(1 - freedom / n_pairs, 1 / n_pairs))))

    def distances(self, rows: np.ndarray, breaks: np.ndarray, first: int = 0) -> np.ndarray:
        """Of each row's pair: squared, and on the cells that are there. NaN if empty, or before `first`."""
        whitener = self.law.whitener
        start = max(first, 1)
        distances = np.full(len(rows), np.nan)
        distances[start:] = squared_lengths_of_pairs(
            as_floats(rows[start - 1 :]), whitener.centre, whitener.whitening
        )
        gappy = first + np.flatnonzero(breaks[first:] | ~np.isfinite(distances[first:]))
        if len(gappy):
            filled, n_gaps = self.law.filled(pairs_of(rows, breaks, gappy))
            has_values = np.isfinite(rows[gappy]).any(1)
            distances[gappy] = np.where(has_values, whitener.distances(filled, n_gaps), np.nan)
        return distances

    @np.errstate(over="ignore", invalid="ignore")
    def contributions(self, pairs: np.ndarray) -> np.ndarray:
        """For each pair and column, by how much the squared distance falls without the column's two cells.

        These are Alcala and Qin's reconstruction-based contributions.
        """
        law = self.law
        d = pairs.shape[1] // 2
        filled, _ = law.filled(pairs)
        pulls = (filled - law.whitener.centre) / law.scales @ law.precision
        own = law.precision.diagonal()
        shared = law.precision.diagonal(d)
        rest = pulls[:, d:] - shared / own[:d] * pulls[:, :d]  # of the later cell, given the earlier one
        return pulls[:, :d] ** 2 / own[:d] + rest**2 / (own[d:] - shared**2 / own[:d])


def _unseen_wander(level: np.ndarray, change: np.ndarray, n_rows: float) -> np.ndarray:
    """The covariance to add along the directions that move too slowly to have shown their whole range.

    Slow feature analysis gives the directions: those that diagonalize the covariances of the rows (`level`)
    and of their differences (`change`). One with autocorrelation ρ has a memory of ρ/(1 − ρ) rows.
    """
    whitener = Whitener.of(np.zeros(len(level)), level)
    whitening = whitener.whitening[:, : whitener.rank]
    speeds, directions = scipy.linalg.eigh(whitening.T @ change @ whitening / 2)  # each is 1 − ρ
    speeds = np.clip(speeds, np.finfo(float).eps, 1)
    memories = (1 - speeds) / speeds
    growths = np.minimum((SETTLING * memories / n_rows) ** 2, WIDEST)
    axes = directions.T @ whitener.root[: whitener.rank]
    return (axes.T * growths) @ axes
