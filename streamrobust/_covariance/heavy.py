"""Tell an honest heavy tail from corruption. A Gaussian fit would drop both, and then pass its own test."""

import numpy as np

from streamrobust._covariance.consistency import honest_loss
from streamrobust._covariance.gather import Held
from streamrobust._covariance.moments import Estimate
from streamrobust._covariance.rule import Rule
from streamrobust._covariance.settle import Finding

TAIL_LOSS = 0.04  # a cut through a heavy tail costs more than this share of the honest rows,
# or they make up more than this share of what it drops: by (the probe has axes, the excess is smooth).
TAIL_IMPURITY = {(True, False): 0.35, (True, True): 0.2, (False, False): 0.2, (False, True): 0.05}
SMOOTH = 0.53  # the lower quartile of an excess over its median: 0.42 in an exponential tail, more in a bump
JUST_BEYOND = 1.35  # a tail's rows mostly lie within this multiple of the squared radius
NOTABLE = 0.002  # a smaller share of lost rows does not shrink the covariance,
FEWEST = 8  # and fewer rows have no shape


def cut_into_tail(finding: Finding, held: Held, before: Estimate, after: Estimate) -> bool:
    """Whether a round's new cut lies within a smooth excess."""
    scores = finding.probe.scores(*finding.frame.whiten(held.rows[finding.members]))
    quartile, median = _quartiles(scores - 1, held.weights[finding.members])
    impurity = TAIL_IMPURITY[len(finding.probe.axes) > 0, bool(quartile < SMOOTH * median)]
    lost = honest_loss(after.rule) - honest_loss(before.rule)
    return lost > min(TAIL_LOSS, impurity * abs(after.dropped_share - before.dropped_share))


def trims_heavy_tail(gaussian: Rule, coarse: Rule, held: Held) -> bool:
    """Whether the Gaussian rule differs from the coarse one only by rows that crowd just beyond its radius."""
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
