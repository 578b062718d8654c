"""Prune wide rows, by their distances from an h-subset under a ridge.

Among hundreds of columns a far row hardly stands out, and a few dozen of them mask each other. So C-steps
whiten by the nearest rows only, as the minimum regularized covariance determinant does. It is reweighted
only once: if that were repeated, each far row that came back would let the next one in.
"""

import numpy as np
from scipy.special import ndtri

from streamrobust._stats.cell_cuts import QUARTILE
from streamrobust._stats.prune import FALSE_ALARMS, STEPS, Whitened, whitened_by
from streamrobust._stats.ridge import fitted_ridge
from streamrobust._stats.sample import GROSS, LARGEST, WeightedSample
from streamrobust._stats.ties import HANDFUL

STILL = 0.01  # of the subset: with fewer new rows it has stopped moving
FEWEST_SPREADS = 3.0  # of the log distance, at which even a small table is cut
LEAST_LEFT_OUT = 0.25  # of the rows, so that a group that is too large to drop does not mask other rows


def concentrated(
    sample: WeightedSample, n_rows: int, contamination: float, ungrouped: np.ndarray
) -> Whitened:
    """The sample is unweighted, and from `n_rows` rows, of which that share may be bad."""
    among, d = np.flatnonzero(ungrouped), sample.rows.shape[1]
    size = max(int(np.ceil((1 - max(contamination, LEAST_LEFT_OUT)) * len(among))), HANDFUL // 2)

    def nearest(distances: np.ndarray) -> np.ndarray:
        subset = np.zeros(len(ungrouped), bool)
        subset[among[np.argsort(distances[among], kind="stable")[:size]]] = True
        return subset

    deviations = np.nan_to_num(np.clip(sample.deviations, -GROSS, GROSS), copy=False)
    subset = nearest(np.einsum("ij,ij->i", deviations, deviations))
    del deviations
    ridge = fitted_ridge(sample.rows.compress(subset, 0), sample.marginals.steps)
    for _ in range(STEPS // 2):
        distances, before = whitened_by(sample, subset, ridge)[2], subset
        if np.count_nonzero((subset := nearest(distances)) & ~before) <= STILL * size:
            break
    within = ungrouped & (distances <= radius2_of(distances[among], d, n_rows))
    return reweighted(sample, n_rows, ungrouped, within, ridge)


def reweighted(
    sample: WeightedSample, n_rows: int, ungrouped: np.ndarray, within: np.ndarray, ridge: np.ndarray | None
) -> Whitened:
    """Whitened by the rows `within`."""
    whitener, white, distances, blur = whitened_by(sample, within, ridge)
    radius2 = radius2_of(distances[ungrouped], sample.rows.shape[1], n_rows)
    kept = ungrouped & (distances <= radius2)
    return Whitened(sample, ungrouped, kept, whitener, white, distances, blur, radius2, ridge)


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
