"""The one test: does a valley part some rows from the rest, along a score?

Distances z are counted from the rest's median, in its upper spreads. The heaviest tail that passes as honest
is Cauchy's, with P(Z > z) ∝ 1/z. A *valley* is a stretch that holds evidently fewer rows than that law would
put there, given those in some stretch beyond it. So an honest tail has none.
"""

from dataclasses import dataclass

import numpy as np

from streamrobust._core.sample import WeightedSample, upper_spread
from streamrobust._core.ties import HANDFUL
from streamrobust._kernels.cuts import log_histogram, scan_windows, sparsest_window

NEAREST = 2.0  # spreads; nearer than this, honest rows need not thin out at all
FAR = 7.0  # spreads; honest classes seldom lie farther apart
CONTRAST = 2.0  # the stretch beyond a valley is at least this many times as dense, relative to that law
EVIDENCE = 7.0  # the log-likelihood ratio that the best of many stretches can reach by chance
CLEAR = 0.5  # the evidence for each row beyond a clear valley, as of a Gaussian group five deviations off
DOUBT = 16  # so few rows have half of their true spread in some direction
BIN = 0.025  # of log z: resolves a spike a tenth of a deviation wide
STARTS = np.exp(BIN * np.arange(321))  # the bins reach 6,000 spreads, and the last takes all beyond
CAUCHY = 1 - 1 / STARTS
ROUNDING = float(np.finfo(np.float32).eps)  # the least spread of scores, which are in deviations


@dataclass(frozen=True)
class Valley:
    usual: float  # the rest's median score
    spread: float
    cut: float
    evidence: float  # at least half of EVIDENCE: refitting the score may add the rest


def dithered_scores(
    sample: WeightedSample, scores: np.ndarray, rest: np.ndarray, dither: float
) -> np.ndarray:
    """The scores of the typical rows of a mask, with the noise that tied columns add."""
    chosen = sample.typical(rest)
    return scores[chosen] + dither * sample.noise[chosen] if dither else scores[chosen]


def usual_and_spread(
    sample: WeightedSample, scores: np.ndarray, rest: np.ndarray, dither: float
) -> tuple[float, float]:
    """The median and the upper spread of the rest's dithered scores."""
    usual, spread = upper_spread(dithered_scores(sample, scores, rest, dither))
    return usual, max(spread, ROUNDING)


def find_valley(
    sample: WeightedSample, scores: np.ndarray, among: np.ndarray, group: np.ndarray, dither: float
) -> Valley | None:
    """Look among the rows of a mask, of which `group` is a guess at those beyond the valley."""
    rest = among & ~group
    n_rest = np.count_nonzero(rest)
    if n_rest < HANDFUL:
        return None
    dithered = scores + dither * sample.noise if dither else scores
    usual, spread = usual_and_spread(sample, scores, rest, dither)
    nearest = NEAREST * spread * (1 + DOUBT / n_rest)
    sums = log_histogram(dithered, sample.weights, among, usual, nearest, BIN, len(CAUCHY) - 1)
    evidence, start, peak = scan_windows(sums, CAUCHY, CONTRAST)
    if evidence < EVIDENCE / 2:
        return None
    middle = sparsest_window(sums, CAUCHY, start, peak)
    return Valley(usual, spread, float(usual + nearest * np.exp(BIN * middle)), evidence)
