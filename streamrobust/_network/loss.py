"""The losses, the scale of residuals that sets their cuts, and robust linear fits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamrobust._engine.reduction import Block, R, Reduction
from streamrobust._kernels.network import HUBER, SQUARES, TUKEY, penalties
from streamrobust._regression.bisquare import EFFICIENT_CUT
from streamrobust._regression.least_squares import solve, unit_gram

CUTS = {SQUARES: 1.0, HUBER: 1.345, TUKEY: EFFICIENT_CUT}  # in scales: 95% efficient under Gaussian noise
FINEST_SCALE = 1e-4  # of y's spread; without a floor, an exact fit would trim rows for their rounding
TIED = 0.1  # a value of y that more than this share of the rows have can be fitted exactly by doing nothing
ON_A_GRID = 0.5  # y is on a grid if this share of its distinct values occur more than once
REWEIGHTINGS = 8  # of a Huber fit, which then moves by far less than its sampling error
RIDGE = 1e-10  # relative; lets equal or idle features be solved for


@dataclass(frozen=True)
class Rows:
    """Centred x and standardized y in memory, in random order."""

    x: np.ndarray
    y: np.ndarray

    def head(self, n: int) -> "Rows":
        return self if n >= len(self.y) else Rows(self.x[:n], self.y[:n])

    def where(self, mask: np.ndarray) -> "Rows":
        return self if mask.all() else Rows(self.x[mask], self.y[mask])

    def reduce(self, reduction: Reduction[R]) -> R:
        return reduction.chunk(Block(x=self.x, first_row=0, y=self.y))

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.y, return_counts=True)

    @cached_property
    def _untied_rows(self) -> np.ndarray | None:
        """If many rows, but not all, share one value of y: the mask of the other rows."""
        values, counts = self._distinct
        if TIED < counts.max() / len(self.y) < 1:
            return self.y != values[counts.argmax()]
        return None

    @cached_property
    def _rounding(self) -> float:
        """If y lies on a grid, the deviation that rounding to it adds."""
        values, counts = self._distinct
        common = values[counts > 1]
        if len(common) < 2 or np.mean(counts > 1) < ON_A_GRID:
            return 0.0
        return float(np.median(np.diff(common)) / np.sqrt(12))

    def scale(self, residuals: np.ndarray) -> float:
        """A deviation of these rows' residuals that wrong targets cannot inflate, nor tied ones collapse."""
        scale = max(_robust_size(residuals), self._rounding)
        return scale if self._untied_rows is None else max(scale, _robust_size(residuals[self._untied_rows]))


def _robust_size(values: np.ndarray) -> float:
    """The upper quartile allows for a neuron that is still off on half of the rows; the median bounds it."""
    sizes = np.sort(abs(values))  # several times faster than np.quantile
    return float(min(_quantile(sizes, 0.75) / 1.1503, 3 * _quantile(sizes, 0.5) / 0.6745))


def _quantile(ordered: np.ndarray, share: float) -> float:
    place = share * (len(ordered) - 1)
    low = ordered[int(place)]
    high = ordered[int(np.ceil(place))]
    return low + place % 1 * (high - low)


@dataclass(frozen=True)
class Loss:
    kind: int
    scale: float  # the residuals' deviation

    @classmethod
    def of(cls, kind: int, rows: Rows, residuals: np.ndarray) -> "Loss":
        scale = float(np.sqrt(np.mean(residuals**2))) if kind == SQUARES else rows.scale(residuals)
        return cls(kind, scale)

    @property
    def cut(self) -> float:
        return CUTS[self.kind] * max(self.scale, FINEST_SCALE)

    def mean(self, residuals: np.ndarray) -> float:
        return float(self.each(residuals).mean())

    def each(self, residuals: np.ndarray) -> np.ndarray:
        return penalties(residuals, self.kind, self.cut)[0]

    def weights(self, residuals: np.ndarray) -> np.ndarray:
        return penalties(residuals, self.kind, self.cut)[1]

    def bending(self, residuals: np.ndarray) -> float:
        """The loss's mean second derivative over its mean weight, but not so low that steps overshoot."""
        weights = self.weights(residuals)
        second = 5 * weights - 4 * np.sqrt(weights) if self.kind == TUKEY else weights == 1
        return max(float(second.sum() / (weights.sum() or 1.0)), 0.6)


def linear_fit(features: np.ndarray, rows: Rows, robust: bool) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients for `rows.y` by least squares or Huber's loss, and their features' weighted Gram."""
    residuals = rows.y
    for _ in range(REWEIGHTINGS if robust else 1):
        weights = Loss.of(HUBER if robust else SQUARES, rows, residuals).weights(residuals)
        weighted = features * weights[:, None]
        gram = weighted.T @ features
        coefficients = solve(gram, rows.y @ weighted, RIDGE)
        residuals = rows.y - features @ coefficients
    unit, sizes = unit_gram(gram, RIDGE)
    return coefficients, unit * sizes * sizes[:, None]
