"""Rank the kept rows, and turn their scores into p-values."""

from dataclasses import dataclass

import numpy as np

from streamrobust._core.whitener import Whitener

SCALE = 5.0  # gives a typical row an abnormality near 0.1, as the rule does
ORDINARY_BINS = 4096
# The upper ends of the bins in which abnormalities are counted. Those from 1 up are also the values that a
# rule's level may be raised to.
EDGES = np.append(
    np.linspace(0, 1, ORDINARY_BINS + 1)[1:] ** 2, np.exp(np.geomspace(1e-6, 345, ORDINARY_BINS // 2))
)
RESOLUTION = 0.01  # the relative error of a small p-value; near 1 the error is a tenth of this


def ranked(
    abnormality: np.ndarray, rows: np.ndarray, ranking: Whitener | None, n_gaps: np.ndarray | None = None
) -> np.ndarray:
    """The abnormality. Given a `ranking` whitener, values up to 1 are replaced by a scaled distance in it."""
    if ranking is None:
        return abnormality
    lengths = np.log1p(np.minimum(ranking.distances(rows, n_gaps), 1e300) / max(ranking.rank, 1))
    return np.where(abnormality <= 1, lengths / (SCALE + lengths), abnormality)


def histogram(abnormality: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The rows, or their weights, in each bin of `EDGES` and beyond the last. NaN is not counted."""
    bins = np.ceil(np.sqrt(np.fmin(abnormality, 1)) * ORDINARY_BINS).astype(int)
    others = np.flatnonzero(~(abnormality <= 1))  # above 1, or NaN
    bins[others] = np.searchsorted(EDGES, abnormality[others]) + 1
    bins[np.isnan(abnormality)] = len(EDGES) + 2  # a bin of its own, which is cut off below
    counts = np.bincount(bins, weights, len(EDGES) + 3)
    counts[1] += counts[0]  # an abnormality of exactly 0 belongs to the first bin
    return counts[1:-1]


@dataclass(frozen=True)
class Quantiles:
    """The share of the kept rows whose abnormality exceeds each of some rising values. No row is stored."""

    values: np.ndarray
    shares: np.ndarray  # the last is zero

    @classmethod
    def of(cls, counts: np.ndarray) -> "Quantiles":
        """From the kept rows' `histogram`. The values are dense in the tail."""
        beyond = np.append(np.cumsum(counts[:0:-1], dtype=float)[::-1], 0)
        shares = beyond / (beyond[0] + counts[0] or 1)
        # Only one edge is kept for each step of `RESOLUTION` in the share.
        grades = np.floor((np.log(np.maximum(shares, 1e-300)) + 9 * shares) / RESOLUTION)
        chosen = np.flatnonzero(np.diff(grades, prepend=np.inf))
        return cls(EDGES[chosen], shares[chosen])

    def p_values(self, abnormality: np.ndarray) -> np.ndarray:
        """The share of the kept rows that are at least as abnormal, rounded up."""
        p = np.append(1.0, self.shares)[np.searchsorted(self.values, abnormality)]
        return np.where(np.isnan(abnormality), np.nan, p)

    def threshold(self, rate: float) -> float:
        """The abnormality above which p is at most `rate`."""
        return float(self.values[np.argmax(self.shares <= rate)])
