"""Find the bulk of the rows by C-steps, as the minimum covariance determinant does; and prune wide rows.

Far rows mask each other in the plain covariance, so the first phase starts from the nearest ones' frame.
Among wide rows that frame has a ridge, and also gives the radius. It is reweighted only once: if that were
repeated, each far row that came back would let the next one in.
"""

import numpy as np
from scipy.special import ndtri

from streamrobust._core.fence import Fence, within
from streamrobust._core.ridge import fitted_ridge
from streamrobust._core.sample import GROSS, LARGEST, QUARTILE, WeightedSample
from streamrobust._core.ties import HANDFUL
from streamrobust._core.whitener import CONSTANT_SCALE
from streamrobust._search.prune import FALSE_ALARMS, Frame, Whitened, whitened_by

C_STEPS = 4  # the subset hardly changes after these
STILL = 0.01  # of the subset: with fewer new rows it has stopped moving
FEWEST_SPREADS = 3.0  # of the log distance, at which even a small table is cut
LEAST_LEFT_OUT = 0.25  # of the rows, so that a group that is too large to drop does not mask other rows


def bulk_share(contamination: float) -> float:
    return 1 - max(contamination, LEAST_LEFT_OUT)


def c_steps(
    sample: WeightedSample, among: np.ndarray, bulk: float, wide: bool
) -> tuple[Frame, np.ndarray | None]:
    """The frame of the share `bulk` of some rows that lie nearest in it; and its ridge, if they are wide."""
    typical = sample.typical(among)
    size = min(max(int(np.ceil(bulk * len(typical))), HANDFUL // 2), len(typical))

    def nearest(distances: np.ndarray) -> np.ndarray:
        return among & (distances <= np.partition(distances[typical], size - 1)[size - 1])

    deviations = np.nan_to_num(np.clip(sample.deviations, -GROSS, GROSS), copy=False)
    subset = nearest(np.einsum("ij,ij->i", deviations, deviations))
    del deviations
    ridge = _ridge(sample, subset) if wide else None
    for _ in range(C_STEPS):
        # What a tied column's level explains must not count, or the subset would shed the rarer levels.
        frame = whitened_by(sample, subset, ridge, bound=np.inf)
        before, subset = subset, nearest(frame.distances)
        if np.count_nonzero(subset & ~before) <= STILL * np.count_nonzero(subset):
            break
    if not wide and sample.marginals.steps.any():
        frame = whitened_by(sample, subset)
    return frame, ridge


def _ridge(sample: WeightedSample, subset: np.ndarray) -> np.ndarray:
    """A constant column gets next to none, so that any other value in it lies far out."""
    marginals = sample.marginals
    ridge = fitted_ridge(sample.rows.compress(subset, 0), marginals.steps)
    least = np.count_nonzero(subset) * np.square(CONSTANT_SCALE * np.maximum(abs(marginals.medians), 1))
    return np.where(marginals.constant, least, ridge)


def reweighted(
    sample: WeightedSample,
    n_rows: int,
    ungrouped: np.ndarray,
    near: np.ndarray,
    fences: tuple[Fence, ...],
    ridge: np.ndarray | None,
) -> Whitened:
    """Whitened by those of the `near` rows that lie within the fences."""
    inside = ungrouped & within(fences, sample.rows)
    frame = whitened_by(sample, near & inside, ridge)
    radius2 = radius2_of(frame.distances[inside], sample.rows.shape[1], n_rows)
    kept = inside & (frame.distances <= radius2)
    return Whitened(sample, ungrouped, kept, *frame, radius2, fences, ridge)


def radius2_of(distances: np.ndarray, rank: int, n_rows: float) -> float:
    """Where a log-normal law with the bulk of these squared distances leaves `FALSE_ALARMS` of `n_rows`.

    Its spread is at least that of a χ² with `rank` degrees, and is widened where few rows tell it.
    """
    logs = np.log(np.maximum(distances, 1 / LARGEST))
    median = float(np.median(logs))
    spread = max(np.median(abs(logs - median)) / QUARTILE, np.sqrt(2 / max(rank, 1))) * (
        1 + HANDFUL / len(logs)
    )
    spreads = max(FEWEST_SPREADS, -ndtri(FALSE_ALARMS / max(n_rows, 1)))
    return float(np.exp(min(median + spreads * spread, 2 * np.log(LARGEST))))
