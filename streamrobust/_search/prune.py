"""Naive pruning (Lemma 3.1): whiten the rows, and find the radius beyond which they are dropped.

The paper prunes the lifted rows by their distance from a central one. As ‖y⊗y‖ = ‖y‖², that is a bound on
‖y‖ once the rows are centred and whitened. The plain covariance whitens them: it is unique, and no tight
cluster can capture it as one captures a minimum-determinant subset.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import betainccinv

from streamrobust._core.fence import Fence, within
from streamrobust._core.ridge import add_ridge
from streamrobust._core.sample import GROSS, LARGEST, WeightedSample, effective_count, median_of, upper_spread
from streamrobust._core.ties import BOUND, dithered_whitener
from streamrobust._core.whitener import Whitener
from streamrobust._kernels.directions import shorten
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.rows import moments

SPREADS = 5.0  # upper spreads of log distance: beyond honest log-normal and t₅ rows, short of gross errors
GAP = 1.25  # a distance this many times another is clearly beyond it
FALSE_ALARMS = 0.5  # Gaussian rows expected beyond a radius or a wide cut, whatever their number
MOST_ALARMS = 0.005  # of the rows; pruning more would shrink the covariance, and so lead to more pruning
STEPS = 8  # of any refit to its own result, which usually stops moving after three
FEW_STEPS = 4  # of a refit that is costly, or that is made for each of many guesses


class Frame(NamedTuple):
    """The coordinates that whiten some rows of a sample, and all of its rows in them."""

    whitener: Whitener
    white: np.ndarray
    distances: np.ndarray  # squared, and each as if its row had been left out of the whitener
    dither: np.ndarray  # a matrix B, such that the ties dither a unit direction a by ‖B a‖


@dataclass(frozen=True)
class Whitened:
    """A sample, in the `Frame` of its kept rows."""

    sample: WeightedSample
    ungrouped: np.ndarray  # the mask of the rows in no dropped cluster,
    kept: np.ndarray  # and of those of them within the radius and the fences
    whitener: Whitener
    white: np.ndarray
    distances: np.ndarray
    dither: np.ndarray
    radius2: float
    fences: tuple[Fence, ...]
    ridge: np.ndarray | None = None  # what the whitener of wide rows adds to their scatter's diagonal
    bulk: np.ndarray | None = None  # among tall rows, the mask of those whose frame gave the fences

    @cached_property
    def usual_distance2(self) -> float:
        return median_of(self.distances[self.sample.typical(self.kept)])

    @property
    def short(self) -> np.ndarray:
        """The rows, shortened to the radius: a far one shows a direction, and must not outweigh the rest."""
        return self._shortened[0]

    @property
    def leverages(self) -> np.ndarray:
        """Each row's weight, times its own part in any sum of the short rows."""
        return self._shortened[1]

    @cached_property
    def _shortened(self) -> tuple[np.ndarray, np.ndarray]:
        short = np.empty(self.white.shape, np.float32)
        products = np.empty(len(short))
        shorten(self.white, self.radius2, short, products)
        return short, self.sample.weights * products


def naive_prune(
    sample: WeightedSample, n_rows: int, ungrouped: np.ndarray, start: np.ndarray, fences: tuple[Fence, ...]
) -> Whitened:
    """Whiten and prune the `ungrouped` rows within the fences until nothing moves, beginning with `start`.

    The sample is from `n_rows` rows.
    """
    inside = ungrouped & within(fences, sample.rows)
    kept = inside & start
    for _ in range(STEPS):
        frame = whitened_by(sample, kept)
        least = gaussian_radius2(frame.whitener.rank, effective_count(sample.weights[kept]), n_rows)
        radius2 = tail_radius2(frame.distances[sample.typical(kept)], least)
        near = inside & (frame.distances <= radius2)
        if np.array_equal(near, kept):
            break
        kept = near
    return Whitened(sample, ungrouped, kept, *frame, radius2, fences)


def whitened_by(
    sample: WeightedSample, kept: np.ndarray, ridge: np.ndarray | None = None, bound: float = BOUND
) -> Frame:
    """The frame of the dithered rows `kept`."""
    rows = as_floats(sample.rows)
    numbers = kept.nonzero()[0]
    shares = sample.weights[numbers]
    shares /= shares.sum()
    mean, covariance = moments(rows, numbers, shares)
    scale = 1.0
    if ridge is None:
        whitener, moves = dithered_whitener(mean, covariance, sample.marginals.steps, bound)
    else:  # which includes the dither
        scale = add_ridge(covariance, ridge / np.count_nonzero(kept))
        whitener = Whitener.of(mean, covariance)
        moves = np.empty((0, len(mean)))
    white, distances = whitener.whiten(rows)
    if distances.max() > LARGEST**2:
        white = np.clip(np.nan_to_num(white, nan=LARGEST), -LARGEST, LARGEST)
        distances = np.einsum("ij,ij->i", white, white)
    fitted = distances[numbers]
    distances[numbers] = fitted / np.maximum(1 - shares * (1 + scale * fitted), 1 / GROSS**2)
    return Frame(whitener, white, distances, moves @ whitener.whitening)


def tail_radius2(typical: np.ndarray, least: float) -> float:
    """The squared radius `SPREADS` beyond these squared distances, and no nearer than `least`."""
    median, spread = upper_spread(np.log(np.maximum(typical, median_of(typical) / GROSS + 1 / LARGEST)))
    log_radius2 = median + max(SPREADS * spread, 2 * np.log(GAP))
    return max(least, float(np.exp(min(log_radius2, 2 * np.log(LARGEST)))))


def gaussian_radius2(rank: int, n_fitted: float, n_rows: int) -> float:
    """The squared distance beyond which `FALSE_ALARMS` of `n_rows` new Gaussian rows lie.

    This is Hotelling's law for a whitener fitted to `n_fitted` rows; with many rows it is χ².
    """
    if rank == 0:
        return 1.0
    n = max(n_fitted, rank + 2)
    alarm_rate = min(FALSE_ALARMS / n_rows, MOST_ALARMS)
    ratio = min(betainccinv(rank / 2, (n - rank) / 2, alarm_rate), 1 - 1e-9)  # 1 would divide by zero
    return float((n - 1) * (n + 1) / n * ratio / (1 - ratio))
