"""The one test: does a valley part some rows from the rest, along a score?

Distances z are counted from the rest's median, in its upper spreads. The heaviest tail that passes as honest
is Cauchy's, with P(Z > z) ∝ 1/z. A *valley* is a stretch that holds evidently fewer rows than that law would
put there, given those in some stretch beyond it. So a smooth tail has none.
"""

from dataclasses import dataclass

import numpy as np

from streamrobust._kernels.cuts import log_histogram, scan_windows, sparsest_window
from streamrobust._stats.sample import WeightedSample, upper_spread
from streamrobust._stats.ties import HANDFUL

NEAREST = 2.0  # spreads; nearer than this, honest rows need not thin out at all
FAR = 7.0  # spreads; honest classes seldom lie farther apart
CONTRAST = 2.0  # the stretch beyond a valley is at least this many times as dense, relative to that law
EVIDENCE = 7.0  # the log-likelihood ratio that the best of many stretches can reach by chance
CLEAR = 0.5  # the evidence for each row beyond a clear valley, as of a Gaussian group five deviations off
WILD = 1.5  # a column whose far values have a lower Pareto index has no variance to speak of
RARE = 0.05  # more far values than this are the bulk of a skewed column, and no stray ones
DRAWN_OUT = 2.0  # a Gaussian group has its median less than this many times as far out as its nearest decile
DOUBT = 16  # so few rows have half of their true spread in some direction
BIN = 0.025  # of log z: resolves a spike a tenth of a deviation wide
COARSE = 8  # bins at a time show the valley before a drawn-out group, with few chances of a false one
STARTS = np.exp(BIN * np.arange(321))  # the bins reach 6,000 spreads, and the last takes all beyond
CAUCHY = 1 - 1 / STARTS


@dataclass(frozen=True)
class Valley:
    usual: float  # the rest's median score
    spread: float
    cut: float
    evidence: float  # at least half of EVIDENCE: refitting the score may raise it
    smooth: bool = False  # whether it is only the start of a tail that is heavier than Cauchy's


def usual_and_spread(
    sample: WeightedSample, scores: np.ndarray, rest: np.ndarray, blur: float
) -> tuple[float, float]:
    """The median and the upper spread of the rest's blurred scores."""
    chosen = sample.typical(rest)
    usual, spread = upper_spread(scores[chosen] + blur * sample.noise[chosen] if blur else scores[chosen])
    return usual, max(
        spread, float(np.finfo(np.float32).eps)
    )  # scores are in deviations, so that is rounding


def find_valley(
    sample: WeightedSample,
    scores: np.ndarray,
    among: np.ndarray,
    group: np.ndarray,
    blur: float,
    column: bool,
) -> Valley | None:
    """Look among the rows of a mask, of which `group` is a guess at those beyond the valley.

    A `column` whose tail leaves it no variance is cut at `FAR` even without a clear valley. Its few largest
    values would decide the covariance, and any cut that the data chose would move from fit to fit.
    """
    if np.count_nonzero(rest := among & ~group) < HANDFUL:
        return None
    blurred = scores + blur * sample.noise if blur else scores
    usual, spread = usual_and_spread(sample, scores, rest, blur)
    nearest = NEAREST * spread * (1 + DOUBT / np.count_nonzero(rest))
    sums = log_histogram(blurred, sample.weights, among, usual, nearest, BIN, len(CAUCHY) - 1)
    evidence, start, peak = scan_windows(sums, CAUCHY, CONTRAST)
    valley = None
    if evidence >= EVIDENCE / 2:
        middle = sparsest_window(sums, CAUCHY, start, peak)
        cut = float(usual + nearest * np.exp(BIN * middle))
        valley = Valley(usual, spread, cut, evidence, _is_smooth(sums, int(middle), max(usual, 0) / nearest))
    if not column or (valley and evidence >= CLEAR * np.count_nonzero(among & (scores > valley.cut))):
        return valley
    far = among & (scores > usual + FAR * spread)
    if far.sum() >= HANDFUL and sample.weights @ far <= RARE:
        # Hill's estimate, and its log-likelihood ratio to the index 2, from which a variance is finite.
        index = 1 / np.average(np.log((scores[far] - usual) / (FAR * spread)), weights=sample.weights[far])
        if index < WILD:
            evidence = far.sum() * (np.log(index / 2) + 2 / index - 1)
            return Valley(usual, spread, usual + FAR * spread, evidence)
    return valley


def _is_smooth(sums: np.ndarray, cut: int, offset: float) -> bool:
    """Whether the rows beyond the bin `cut` are drawn out, with no valley in the logarithm of their scores.

    The first bin starts at the score `offset` + 1.
    """
    first, total = sums[0, cut], sums[0, -1]
    decile, median = np.searchsorted(sums[0], [first + (total - first) / 10, (first + total) / 2])
    if STARTS[median] <= DRAWN_OUT * STARTS[decile]:
        return False
    coarse = np.arange(0, median + 1, COARSE)
    logs = np.log1p((STARTS[coarse] - 1) / (offset + 1))
    return scan_windows(np.ascontiguousarray(sums[:, coarse]), logs, CONTRAST)[0] < EVIDENCE
