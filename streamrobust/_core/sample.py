"""Rows in memory that stand for those of a source."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from streamrobust._core.ties import HANDFUL, Marginals
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.hashing import value_hashes

EVEN_ROWS = 8192  # give a quantile to about 2% of a spread
FAR_CELL = 10.0  # quartile spreads, or nearly seven deviations: worth testing as a group
GROSS = 1e3  # quartile spreads; the square of this leaves a float64 covariance ten good digits
LARGEST = 1e100  # values are cut to this, so that their squares stay finite
OVERRUN = 0.02  # a sample's bad rows may pass max_contamination by this; the last pass enforces the limit
USUAL_COPIES = 0.95  # this quantile of the distinct rows' counts is how often a table repeats its rows
CACHED_VALUES = 2**15  # are worked on at once, so that they stay in the processor's cache
FLOAT32 = float(np.finfo(np.float32).max)
QUARTILE = float(ndtri(0.75))  # of a Gaussian
DECILE = float(ndtri(0.9))


@dataclass(frozen=True)
class WeightedSample:
    """Rows in random order. Each stands for the share of the source's complete rows that is its weight."""

    rows: np.ndarray
    weights: np.ndarray
    n_drawn: int  # before copies were merged

    @classmethod
    def of(cls, rows: np.ndarray, chances: np.ndarray | float = 1.0) -> "WeightedSample":
        """From rows that were drawn with these chances. Copies of one observation become one row."""
        weights = np.ones(len(rows)) / chances
        if not -LARGEST <= float(rows.min(initial=0)) <= float(rows.max(initial=0)) <= LARGEST:
            rows = np.clip(rows, -LARGEST, LARGEST, dtype=float)
        rows = np.ascontiguousarray(rows, float)
        observations = observation_numbers(rows)
        merged = np.bincount(observations, weights, len(rows))
        chosen = observations == np.arange(len(rows))
        return cls(
            rows=rows if chosen.all() else rows[chosen],
            weights=merged[chosen] / weights.sum(),
            n_drawn=len(rows),
        )

    @cached_property
    def even(self) -> np.ndarray:
        """The numbers of some rows, picked in proportion to their weights, so that they count equally."""
        n = min(len(self.rows), EVEN_ROWS)
        return np.searchsorted(np.cumsum(self.weights), (np.arange(n) + 0.5) / n)

    @cached_property
    def _is_even(self) -> bool:
        return np.array_equal(self.even, np.arange(len(self.rows)))

    @cached_property
    def marginals(self) -> Marginals:
        stride = math.ceil(len(self.even) * 4 / EVEN_ROWS)
        return Marginals.of(self.rows, self.even[::stride])

    @cached_property
    def deviations(self) -> np.ndarray:
        """Each value's distance from its column's median, in the column's spreads."""
        marginals = self.marginals
        deviations = np.empty(self.rows.shape, np.float32)
        step = CACHED_VALUES // self.rows.shape[1] + 1
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):  # NaN on a constant
            for start in range(0, len(deviations), step):
                part = slice(start, start + step)
                np.divide(self.rows[part] - marginals.medians, marginals.spreads, out=deviations[part])
        return deviations

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def _lengths2(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.deviations, self.deviations)

    def _longer(self, length: float) -> np.ndarray:
        """The numbers of the only rows that can have a deviation beyond this length, or one that is NaN."""
        return np.flatnonzero(~(self._lengths2 < length**2))

    def median_distances(self) -> np.ndarray:
        """Each row's sum of squared `deviations`, of which none counts for more than a gross one."""
        long = self._longer(GROSS)
        clipped = np.clip(self.deviations[long], -GROSS, GROSS)
        clipped[np.isnan(clipped)] = 0
        distances = self._lengths2.copy()
        distances[long] = np.einsum("ij,ij->i", clipped, clipped)
        return distances

    @cached_property
    def far_cells(self) -> list[tuple[int, float, np.ndarray]]:
        """Each side of a column on which a handful of rows lie far out: column, sign, and the rows' mask."""
        sides = []
        long = self._longer(FAR_CELL)
        deviations = self.deviations[long]
        for sign, far in (1.0, deviations > FAR_CELL), (-1.0, deviations < -FAR_CELL):
            by_column = far.T.copy()
            for column in np.flatnonzero(np.count_nonzero(by_column, axis=1) >= HANDFUL):
                mask = np.zeros(len(self.rows), bool)
                mask[long.compress(by_column[column])] = True
                sides.append((int(column), sign, mask))
        return sides

    @cached_property
    def gross(self) -> np.ndarray:
        """The mask of the rows with a value so far out that it would ruin a covariance's precision."""
        long = self._longer(GROSS)
        mask = np.zeros(len(self.rows), bool)
        mask[long] = (abs(self.deviations[long]) > GROSS).any(1)
        return mask

    @cached_property
    def noise(self) -> np.ndarray:
        """A fixed Gaussian number for each row."""
        return np.random.default_rng(0).standard_normal(len(self.rows))

    def typical(self, mask: np.ndarray) -> np.ndarray:
        """The numbers in `even` that the mask has; or all of the mask's rows, if that leaves too few."""
        if self._is_even:
            return mask.nonzero()[0]
        chosen = self.even.compress(mask.take(self.even))
        return chosen if len(chosen) >= HANDFUL else np.flatnonzero(mask)


def observation_numbers(rows: np.ndarray) -> np.ndarray:
    """For each row, the first row of the same observation.

    Weights, joins and bootstraps repeat rows, and a repeat is no further evidence of a group. So as many
    equal rows as a table usually has are one observation, apart from those that its tied columns give by
    chance. A row that is repeated far more often than that can still be a group.
    """
    hashes = value_hashes(rows)
    numbers = np.arange(len(rows))
    usual = _usual_copies(hashes)
    if usual == 1:
        return numbers
    shuffled = np.random.default_rng(0).permuted(rows, axis=0)
    size = round(usual / _usual_copies(value_hashes(shuffled)))
    order = np.argsort(hashes, kind="stable")
    places_in_observation = _copy_numbers(hashes[order]) % max(size, 1)
    numbers[order] = order[numbers - places_in_observation]
    return numbers


def _usual_copies(hashes: np.ndarray) -> float:
    rising = np.sort(hashes)
    if (rising[1:] != rising[:-1]).all():
        return 1.0
    return float(np.quantile(np.unique(rising, return_counts=True)[1], USUAL_COPIES, method="lower"))


def _copy_numbers(hashes: np.ndarray) -> np.ndarray:
    """For each of some sorted hashes, how many equal hashes precede it."""
    positions = np.arange(len(hashes))
    is_first = hashes != np.roll(hashes, 1)
    return positions - np.maximum.accumulate(np.where(is_first, positions, 0))


def canonical_order(*pieces: np.ndarray) -> np.ndarray:
    """A random order that follows from the rows' values, and not from their positions."""
    hashes = np.concatenate([value_hashes(as_floats(rows)) for rows in pieces])
    order = np.argsort(hashes)
    hashes = hashes[order]
    if (hashes[1:] == hashes[:-1]).any():  # equal rows would otherwise stay together
        order = order[np.argsort(value_hashes(np.column_stack([hashes, _copy_numbers(hashes)])))]
    return order


def effective_count(weights: np.ndarray) -> float:
    """The number of equally weighted rows that would be as informative."""
    return float(weights.sum() ** 2 / (weights @ weights))


def median_of(values: np.ndarray) -> float:
    """Of values with no NaN. `numpy.median` takes five times as long."""
    upper = len(values) // 2
    parted = values.copy()
    parted.partition(upper)
    return float(parted[upper] if len(values) % 2 else (parted[:upper].max() + parted[upper]) / 2)


def upper_spread(values: np.ndarray) -> tuple[float, float]:
    """The median, and the deviation of the Gaussian whose upper decile lies as far from it; as float32."""
    middle = (len(values) - 1) // 2
    high = round(0.9 * (len(values) - 1))
    parted = values.copy()
    parted.partition(high)  # NumPy's vectorized selection takes one rank at a time
    decile = _as_float32(parted[high])
    parted[: high + 1].partition(middle)
    median = _as_float32(parted[middle])
    return median, (decile - median) / DECILE


def _as_float32(value: float) -> float:
    return float(np.float32(min(max(float(value), -FLOAT32), FLOAT32)))
