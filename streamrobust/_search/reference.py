"""What is remembered of the search, so that a rule can be fitted again without the rows that it saw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.ridge import add_ridge
from streamrobust._core.rule import QuadraticDiscriminant
from streamrobust._core.ties import dithered_whitener
from streamrobust._core.whitener import Whitener
from streamrobust._search.concentration import radius2_of
from streamrobust._search.partition import NEAR, Partition
from streamrobust._search.prune import tail_radius2

LENGTHS = np.exp(np.arange(-12, 24, 0.04))  # the upper ends of bins of squared distance
MOST_ROWS = 250_000  # are remembered, as in a fit's sample, so that the law can follow a long stream
QUANTILES = 1024  # stand for them when the radius is placed
REACH = 0.995  # of the rows; a few hundred of them tell this quantile
DIRECTIONS = 512  # of the rows that stand in for the remembered ones of a bin,
BINS = 16  # which are drawn for so many bins at once


@dataclass(frozen=True)
class Reference:
    lengths: np.ndarray  # the kept rows, in each bin of `LENGTHS`
    steps: np.ndarray  # of the tied columns
    ridge: np.ndarray  # that a wide frame adds to its scatter; or else empty
    margin: float  # from which groups are dropped
    rescales: bool = True  # whether a wide frame is scaled back after its ridge, as `lengths` then assume

    @classmethod
    def of(cls, found: Partition, n_rows: int) -> "Reference":
        """From a search of `n_rows` rows."""
        rows = found.rows
        lengths = _binned(rows.distances[rows.kept], rows.sample.weights[rows.kept] * n_rows)
        ridge = np.empty(0) if rows.ridge is None else rows.ridge
        return cls(lengths, rows.sample.marginals.steps, ridge, found.margin)

    def extended(self, distances: np.ndarray, left: float) -> "Reference":
        """By new rows. At most the share `left` of the earlier ones stays."""
        left = min(left, max(MOST_ROWS - len(distances), 0) / max(float(self.lengths.sum()), 1))
        return replace(self, lengths=np.float32(left) * self.lengths + _binned(distances, None))

    def narrowed(self) -> "Reference":
        """For a frame that has come to need no ridge."""
        return replace(self, ridge=np.empty(0), margin=NEAR)

    def n_rows(self, n_effective: float) -> float:
        """How many rows the frame rests on, given how many the estimates do."""
        return min(float(self.lengths.sum()), n_effective)

    def reach2(self, min_separation: float | None) -> float:
        """The squared distance that nearly all remembered rows lay within, or the margin's if more."""
        counts = np.cumsum(self.lengths, dtype=float)
        reach2 = float(LENGTHS[np.searchsorted(counts, REACH * counts[-1])])
        return max(reach2, (min_separation or self.margin) ** 2)

    def radius2(self, least: float, rank: int, n_rows: int) -> float:
        """As the search would place it among the remembered rows, and no nearer than `least`."""
        counts = np.cumsum(self.lengths, dtype=float)
        size = int(np.clip(counts[-1], 1, QUANTILES))
        typical = LENGTHS[np.searchsorted(counts, (np.arange(size) + 0.5) / size * counts[-1])]
        if len(self.ridge):
            return radius2_of(typical, rank, n_rows)
        return tail_radius2(typical, least)

    def shares(self, cuts: Sequence[QuadraticDiscriminant], d: int) -> np.ndarray:
        """Beyond each cut, of white rows that have the remembered lengths and point in any direction."""
        units = np.random.default_rng(0).standard_normal((DIRECTIONS, d))
        units /= np.linalg.norm(units, axis=1, keepdims=True)
        counts = np.zeros(len(cuts))
        filled = np.flatnonzero(self.lengths)
        for first in range(0, len(filled), BINS):
            bins = filled[first : first + BINS]
            white = np.multiply.outer(np.sqrt(LENGTHS[bins]), units).reshape(-1, d)
            weights = self.lengths[bins].repeat(DIRECTIONS)
            distances = LENGTHS[bins].repeat(DIRECTIONS)
            counts += [weights @ (cut.scores(white, distances) > 1) for cut in cuts]
        return counts / (DIRECTIONS * max(float(self.lengths.sum()), 1))

    def whitener(self, location: np.ndarray, covariance: np.ndarray, n_rows: float) -> Whitener:
        if not len(self.ridge):
            return dithered_whitener(location, covariance, self.steps)[0]
        ridged = covariance.copy()
        scale = add_ridge(ridged, self.ridge / n_rows + self.steps**2 / 4)
        return Whitener.of(location, ridged if self.rescales else ridged / scale)


def _binned(distances: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return np.bincount(np.searchsorted(LENGTHS[:-1], distances), weights, len(LENGTHS)).astype(np.float32)
