"""Rank the kept rows, and turn their scores into p-values."""

from dataclasses import dataclass

import numpy as np

from streamrobust._core.whitener import Whitener

SCALE = 5.0  # gives a typical row an abnormality near 0.1, as the rule does
LONGEST = 500.0  # the logarithm of a squared distance that is far from overflowing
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
    return np.where(abnormality <= 1, grade_of(ranking.distances(rows, n_gaps), ranking.rank), abnormality)


def grade_of(distances: np.ndarray, rank: int) -> np.ndarray:
    """Squared distances in a ranking whitener, on a scale from 0 to 1."""
    lengths = np.log1p(np.minimum(distances, 1e300) / max(rank, 1))
    return lengths / (SCALE + lengths)


def distance_of(grades: np.ndarray, rank: int) -> np.ndarray:
    """The inverse of `grade_of`."""
    lengths = SCALE * grades / np.maximum(1 - grades, SCALE / LONGEST)
    return np.expm1(lengths) * max(rank, 1)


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
    def of(cls, scores: np.ndarray, level: float, n_rows: float) -> "Quantiles":
        """From a `histogram` whose bins up to `level` hold `n_rows` kept rows.

        The row to be scored counts as one more, at the level. That makes the p-values conformal: a new row's
        is at most any rate with no more than that chance, however few the rows.
        """
        counts = scores[: np.searchsorted(EDGES, level, "right")].astype(float)
        counts[-1] += counts.sum() / n_rows
        bins = np.append(0, np.flatnonzero(counts[1:]) + 1)  # the share changes at no other edge
        beyond = np.append(np.cumsum(counts[bins[:0:-1]])[::-1], 0)
        shares = beyond / (beyond[0] + counts[0] or 1)
        # Only one edge is kept for each step of `RESOLUTION` in the share.
        grades = np.floor((np.log(np.maximum(shares, 1e-300)) + 9 * shares) / RESOLUTION)
        chosen = np.append(True, grades[1:] != grades[:-1])
        return cls(EDGES[bins[chosen]], shares[chosen])

    def p_values(self, abnormality: np.ndarray) -> np.ndarray:
        """The share of the kept rows that are at least as abnormal, rounded up."""
        p = np.append(1.0, self.shares)[np.searchsorted(self.values, abnormality)]
        return np.where(np.isnan(abnormality), np.nan, p)

    def least_rate(self, level: float) -> float:
        """The p-value of the most abnormal row that a rule of this level keeps. No lower rate can be told."""
        return float(self.p_values(np.array(level)))

    def threshold(self, rate: float) -> float:
        """The abnormality above which p is at most `rate`."""
        return float(self.values[np.argmax(self.shares <= rate)])
