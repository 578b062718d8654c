"""Tell an honest heavy tail from corruption. A Gaussian fit would drop both, and then pass its own test."""

import numpy as np

from streamrobust._fit.estimate import Estimate
from streamrobust._stats.consistency import honest_loss
from streamrobust._stats.rule import Rule
from streamrobust._stats.sample import WeightedSample

TAIL_LOSS = 0.04  # a cut through a heavy tail costs more than this share of the honest rows,
# or they make up more than this share of what it drops: by (the probe is more than radial, it is smooth).
TAIL_IMPURITY = {(True, False): 0.35, (True, True): 0.2, (False, False): 0.2, (False, True): 0.05}
SMOOTH = 0.53  # the lower quartile of an excess over its median: 0.42 in an exponential tail, more in a bump
NEAR_CUT = 0.5  # a radial excess whose median score is less than this beyond the cut is smooth too
JUST_BEYOND = 1.35  # a tail's rows mostly lie within this multiple of the squared radius
NOTABLE = 0.002  # a smaller share of lost rows does not shrink the covariance,
FEWEST = 8  # and fewer rows have no shape


def cut_into_tail(held: WeightedSample, before: Estimate, after: Estimate) -> bool:
    """Whether a round's new cut lies within a smooth excess."""
    if not after.rule.probes:
        return False
    probe, frame = after.rule.probes[0], after.rule.frame  # the newest comes first
    scores = probe.scores(*frame.whiten(held.rows))
    beyond = (scores > 1) & (before.rule.abnormality(held.rows) <= 1)
    quartile, median = _quartiles(scores[beyond] - 1, held.weights[beyond])
    along_axes = 2 * probe.curvature @ probe.curvature + probe.slope @ probe.slope
    radial = bool(2 * probe.radial**2 * frame.rank > along_axes)
    impurity = TAIL_IMPURITY[not radial, bool(quartile < SMOOTH * median or (radial and median < NEAR_CUT))]
    lost = honest_loss(after.rule) - honest_loss(before.rule)
    return lost > min(TAIL_LOSS, impurity * abs(after.dropped_share - before.dropped_share))


def trims_heavy_tail(gaussian: Rule, coarse: Rule, held: WeightedSample) -> bool:
    """Whether all that the Gaussian rule adds to the coarse one is rows just beyond its radius."""
    if gaussian.probes:
        return False
    ratios = gaussian.abnormality(held.rows)
    trimmed = (ratios > 1) & (coarse.abnormality(held.rows) <= 1)
    if trimmed.sum() < FEWEST or held.weights[trimmed].sum() < NOTABLE:
        return False
    return bool(_quartiles(ratios[trimmed], held.weights[trimmed])[1] < JUST_BEYOND)


def _quartiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (
        np.quantile(values, [0.25, 0.5], weights=weights, method="inverted_cdf")
        if len(values)
        else np.ones(2)
    )
