"""How far from its expected value a column's cell is bad.

The columns whose residuals have a Gaussian bulk are tested together for a valley, and if they show one, each
is cut by Gauss's law. Any other column's honest residuals may be heavier than Cauchy's, so that column needs
a valley of its own in their logarithms, or a gap. The first phase then bounds the rows whose cells were left.
"""

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from streamrobust._core.sample import LARGEST, QUARTILE
from streamrobust._kernels.cuts import log_histogram, scan_windows, sparsest_window
from streamrobust._search.prune import FALSE_ALARMS, GAP
from streamrobust._search.valley import EVIDENCE

LOWEST = 2.5  # the lowest cut, in deviations: it unmasks cells that lie within their columns' own range
CONTRAST = 1.5  # the stretch beyond a valley is at least this many times as dense, relative to the null law
ODDS = 2.0  # at a cut, bad cells are as dense as honest ones
EVIDENT = 4.0  # Poisson deviations, by which the cells beyond a Gaussian cut must exceed those odds
FLOOR = 0.15  # of a valley's distance, on either side of it, shows how dense the bad cells are

# Valleys are sought in a histogram of the residuals' logarithms, against a flat law or Cauchy's.
BIN = 0.1  # a bin's width
BINS = np.arange(61.0)  # the bins' edges, which reach 1,000 deviations; and so the flat law's masses
CAUCHY = 1 - np.exp(-BIN * BINS)

# Student's law is fitted to the bulk of the residuals, which bad cells hardly reach.
BULK = np.linspace(0, 2.5, 21)  # the edges of the bulk's bins, in the deviations that the median gives
WIDTHS = np.geomspace(0.4, 1.2, 111)  # the scales that are tried
FREEDOMS = np.array([np.inf, 12, 7])  # Gauss's law, one that passes as Gauss's, and one that does not
SHARES = -np.diff(stdtr(FREEDOMS[:, None, None], -BULK / WIDTHS[:, None]))
LOG_SHARES = np.log(SHARES / SHARES.sum(2, keepdims=True))


def cell_cuts(residuals: np.ndarray, tied: np.ndarray, n_rows: int, most: float) -> np.ndarray:
    """Each column's cut, in deviations, from the residuals of a sample. They have NaN in the gaps.

    The source has `n_rows` rows, and a column may lose the share `most` of its cells. The residuals of the
    `tied` columns are mostly their dither.
    """
    columns = [np.sort(np.minimum(abs(column[~np.isnan(column)]), LARGEST)) for column in residuals.T]
    rare = -ndtri(FALSE_ALARMS / (2 * n_rows * len(columns)))  # hardly any Gaussian cell lies beyond this
    lowest = np.array([sizes[: int((1 - most) * len(sizes)) + 1].max(initial=0) for sizes in columns])

    # Every column is cut at its first gap, if not lower.
    gaps2 = [first_gap2(sizes**2, max(low, rare) ** 2) for sizes, low in zip(columns, lowest, strict=True)]
    cuts = np.sqrt(gaps2)

    deviations, heaviness = np.array([_bulk(sizes) for sizes in columns]).T
    gaussian = ~tied & (heaviness < EVIDENCE / 2) & (np.median(heaviness) < 0)
    pooled = [sizes[sizes <= cuts[j]] / deviations[j] for j, sizes in enumerate(columns) if gaussian[j]]
    has_valley = bool(pooled) and _valley(np.concatenate(pooled) - QUARTILE, LOWEST - QUARTILE, CAUCHY) > 0
    for j, sizes in enumerate(columns):
        if gaussian[j] and has_valley:
            cut = _gaussian_cut(sizes / deviations[j], rare) * deviations[j]
        else:
            valley = _valley(sizes[sizes <= cuts[j]], LOWEST, BINS)
            cut = _cut_before(valley, sizes)
        if lowest[j] <= cut < cuts[j]:
            cuts[j] = cut
    return cuts


def first_gap2(distances: np.ndarray, bound: float) -> float:
    """The least squared distance, from `bound` up, that is a factor `GAP` beyond every smaller distance."""
    start = bound / GAP**2
    tail = np.concatenate([[start], np.sort(distances[distances > start]), [np.inf]])
    last_before_gap = np.argmax(tail[1:] > GAP**2 * tail[:-1])
    return float(tail[last_before_gap] * GAP**2)


def _bulk(sizes: np.ndarray) -> tuple[float, float]:
    """The Gaussian deviation of the sorted sizes' bulk, and the log-likelihood ratio of a heavier tail."""
    unit = sizes[len(sizes) // 2] / QUARTILE if len(sizes) else 0
    if not unit:
        return 1.0, np.inf
    counts = np.diff(np.searchsorted(sizes, BULK * unit))
    gaussian, light, heavy = LOG_SHARES @ counts  # log-likelihoods, for each of `WIDTHS`
    return unit * WIDTHS[gaussian.argmax()], heavy.max() - light.max()


def _valley(sizes: np.ndarray, start: float, null: np.ndarray) -> float:
    """Where a valley lies beyond `start`, or 0. `null` has the null law's cumulative masses in the bins."""
    sums = log_histogram(sizes, np.ones(len(sizes)), sizes > 0, 0.0, start, BIN, len(null) - 1)
    evidence, first, peak = scan_windows(sums, null, CONTRAST)
    if evidence >= EVIDENCE:
        return start * float(np.exp(BIN * sparsest_window(sums, null, first, peak)))
    return 0


def _gaussian_cut(sizes: np.ndarray, rare: float) -> float:
    """The cut with most cells beyond it in excess of Gauss's law, if the excess is evident; else `rare`."""
    cuts = np.linspace(LOWEST, max(rare, LOWEST), 50)
    beyond = len(sizes) - np.searchsorted(sizes, cuts)
    expected = (len(sizes) - beyond[0]) * 2 * ndtr(-cuts)
    gains = beyond - ODDS * expected
    best = gains.argmax()
    is_evident = gains[best] >= EVIDENT * np.sqrt(expected[best] + 1)
    return float(cuts[best] if is_evident else cuts[-1])


def _cut_before(valley: float, sizes: np.ndarray) -> float:
    """The cut beyond which most cells are bad, if bad cells are as dense as on the valley's floor."""
    if not valley:
        return np.inf
    cuts = np.geomspace(LOWEST, valley, 50)
    density = (abs(sizes - valley) < FLOOR * valley).sum() / (2 * FLOOR * valley)
    gains = ODDS * density * (valley - cuts) + np.searchsorted(sizes, cuts, "right")
    return float(cuts[gains.argmax()])
