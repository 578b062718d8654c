"""Naive pruning: a coarse frame from the pilot rows, and the radius beyond which rows are dropped.

The paper prunes the lifted rows by their distance from a central one. As ‖y⊗y‖ = ‖y‖², that is a bound on
‖y‖ once the rows are centred and whitened.
"""

import numpy as np
from scipy.special import ndtri

from streamrobust._stats.core import FARTHEST, gaussian_radius2, robust_frame
from streamrobust._stats.rule import Rule
from streamrobust._stats.whitener import Whitener

FALSE_ALARMS = 0.5  # honest Gaussian rows expected beyond a radius or a wide cut, whatever their number
FEW_ROWS = 500  # with so few, the Gaussian radius is wide enough to let a group mask itself
SPREADS = 4.5  # upper spreads of log distance: beyond honest log-normal and t₅ rows, short of gross errors
UPPER_QUANTILES = (0.75, 0.9)  # the spread is the wider of those that these imply


def naive_prune(pilot: np.ndarray, n_rows: int, assume_centered: bool, most: float) -> Rule:
    """A rule that drops only rows that are far out for any plausible distribution."""
    frame = robust_frame(pilot, assume_centered, most)
    radius2 = gaussian_radius2(frame.rank, len(pilot), FALSE_ALARMS / n_rows)
    return Rule(frame, _empirical_radius2(frame.whiten(pilot)[1], radius2))


def ranking_frame(pilot: np.ndarray, rule: Rule, assume_centered: bool, most: float) -> Whitener | None:
    """A frame in which to rank the rows that `rule` keeps: a core of all but the share `most` of the pilot.

    Where rows are not Gaussian, or few, the kept ones still hold odd rows that mask each other. A rare value
    of a tied column is no reason to drop a row, but it is one to look at it, so this core has no floor.
    """
    kept = pilot[rule.abnormality(pilot) <= 1]
    if len(kept) <= kept.shape[1] + 1:
        return None
    size = int((1 - most) * len(pilot))
    # With many rows, a group that lies apart and was kept all the same is part of the data's shape.
    groups = max(1 - size / len(kept), 0) if len(pilot) <= FEW_ROWS else 0.0
    return robust_frame(kept, assume_centered, groups, size, for_ranking=True)


def _empirical_radius2(distances: np.ndarray, least: float) -> float:
    """Grow the radius from `least` until it lies `SPREADS` upper spreads above the rows within it."""
    logs = np.sort(np.log(np.clip(distances, 1e-12, FARTHEST**2)))
    bound = max(np.log(least), logs[len(logs) // 2])
    while True:
        median, *upper = np.quantile(logs[logs <= bound], [0.5, *UPPER_QUANTILES])
        wider = median + SPREADS * np.max((upper - median) / ndtri(UPPER_QUANTILES))
        if wider <= bound:
            return float(np.exp(min(bound, 2 * np.log(FARTHEST))))
        bound = wider
