"""Find the bulk of the rows by C-steps, as the minimum covariance determinant does; and prune wide rows.

Far rows mask each other in the plain covariance, so the first phase starts from the nearest ones' frame.
Among wide rows that frame has a ridge, and also gives the radius. A wide frame is reweighted only once: if
that were repeated, each far row that came back would let the next one in.
"""

import numpy as np
from scipy.special import ndtri

from streamrobust._core.fence import Fence, within
from streamrobust._core.ridge import fitted_ridge
from streamrobust._core.sample import LARGEST, QUARTILE, WeightedSample
from streamrobust._core.ties import HANDFUL
from streamrobust._core.whitener import CONSTANT_SCALE
from streamrobust._search.candidates import is_still
from streamrobust._search.prune import FALSE_ALARMS, FEW_STEPS, Frame, Whitened, whitened_by

FEWEST_SPREADS = 3.0  # of the log distance; a small table would else be cut nearer, and lose honest rows
LEAST_LEFT_OUT = 0.25  # of the rows, so that a group that is too large to drop does not mask other rows


def bulk_share(contamination: float) -> float:
    return 1 - max(contamination, LEAST_LEFT_OUT)


def initial_subset(sample: WeightedSample, among: np.ndarray, bulk: float) -> np.ndarray:
    """The mask of the share `bulk` of some rows that lie nearest to the columns' medians."""
    return _nearest(sample, among, bulk, sample.median_distances())


def c_steps(
    sample: WeightedSample,
    among: np.ndarray,
    bulk: float,
    subset: np.ndarray,
    ridge: np.ndarray | None = None,
) -> tuple[Frame, np.ndarray]:
    """Whiten by `subset`, take the rows that lie nearest, and repeat. Returns the last frame and subset."""
    for _ in range(FEW_STEPS):
        # What a tied column's level explains must not count, or the subset would shed the rarer levels.
        frame = whitened_by(sample, subset, ridge, bound=np.inf)
        before = subset
        subset = _nearest(sample, among, bulk, frame.distances)
        if is_still(before, subset):
            break
    return frame, subset


def _nearest(sample: WeightedSample, among: np.ndarray, bulk: float, distances: np.ndarray) -> np.ndarray:
    typical = distances[sample.typical(among)]
    size = max(int(np.ceil(bulk * len(typical))), 2)  # one row would have no covariance
    last = min(size, len(typical)) - 1
    return among & (distances <= np.partition(typical, last)[last])


def column_ridge(sample: WeightedSample, subset: np.ndarray) -> np.ndarray:
    """The ridge of each column. A constant one gets next to none, so that any other value lies far out."""
    marginals = sample.marginals
    ridge = fitted_ridge(sample.rows.compress(subset, 0), marginals.steps)
    least = np.count_nonzero(subset) * np.square(CONSTANT_SCALE * np.maximum(abs(marginals.medians), 1))
    return np.where(marginals.constant, least, ridge)


def reweight(
    sample: WeightedSample,
    n_rows: int,
    ungrouped: np.ndarray,
    near: np.ndarray,
    fences: tuple[Fence, ...],
    ridge: np.ndarray | None,
) -> Whitened:
    """Whiten by those of the `near` rows that lie within the fences."""
    inside = ungrouped & within(fences, sample.rows)
    frame = whitened_by(sample, near & inside, ridge)
    radius2 = radius2_of(frame.distances[inside], sample.rows.shape[1], n_rows)
    kept = inside & (frame.distances <= radius2)
    return Whitened(sample, ungrouped, kept, *frame, radius2, fences, ridge)


def radius2_of(distances: np.ndarray, rank: int, n_rows: float) -> float:
    """Where a log-normal law with the bulk of these squared distances leaves `FALSE_ALARMS` of `n_rows`.

    The law's spread is at least that of a χ² with `rank` degrees, and is widened where few rows tell it.
    """
    logs = np.log(np.maximum(distances, 1 / LARGEST))
    median = float(np.median(logs))
    spread = max(np.median(abs(logs - median)) / QUARTILE, np.sqrt(2 / max(rank, 1)))
    spread *= 1 + HANDFUL / len(logs)
    spreads = max(FEWEST_SPREADS, -ndtri(FALSE_ALARMS / max(n_rows, 1)))
    return float(np.exp(min(median + spreads * spread, 2 * np.log(LARGEST))))
