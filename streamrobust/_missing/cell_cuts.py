"""How far from its expected value a column's cell is bad.

The columns whose residuals have a Gaussian bulk are tested together for a valley, and if they show one, each
is cut by Gauss's law. Any other column's honest residuals may be heavier than Cauchy's, so it needs a valley
of its own in their logarithms, or a gap. The first phase then bounds the rows whose cells were left.
"""

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from streamrobust._core.sample import LARGEST, QUARTILE
from streamrobust._kernels.cuts import log_histogram, scan_windows, sparsest_window
from streamrobust._search.prune import FALSE_ALARMS, GAP
from streamrobust._search.valley import EVIDENCE

LOWEST = 2.5  # cut, in deviations: low enough to unmask cells that lie within their columns' own range
CONTRAST = 1.5  # the stretch beyond a valley is at least this many times as dense, relative to the null law
ODDS = 2.0  # at a cut, bad cells are as dense as honest ones
EVIDENT = 4.0  # Poisson deviations, by which the cells beyond a Gaussian cut must outnumber that
FLOOR = 0.15  # of a valley's distance, on either side of it, shows how dense the bad cells are
BIN, BINS = 0.1, np.arange(61.0)  # of the logarithm, which reach 1,000 deviations
CAUCHY = 1 - np.exp(-BIN * BINS)

# A law is fitted to the bulk, which bad cells hardly reach: to these bins, in deviations as the median tells.
BULK, WIDTHS = np.linspace(0, 2.5, 21), np.geomspace(0.4, 1.2, 111)
FREEDOMS = np.array([np.inf, 12, 7])  # of Student's law: Gauss's, one that passes as such, and one that fails
SHARES = -np.diff(stdtr(FREEDOMS[:, None, None], -BULK / WIDTHS[:, None]))
LOG_SHARES = np.log(SHARES / SHARES.sum(2, keepdims=True))


def cell_cuts(residuals: np.ndarray, tied: np.ndarray, n_rows: int, most: float) -> np.ndarray:
    """For a sample of `n_rows` rows, with NaN in its gaps. A column may lose the share `most` of its cells.

    The residuals of the `tied` columns are mostly their dither.
    """
    columns = [np.sort(np.minimum(abs(column[~np.isnan(column)]), LARGEST)) for column in residuals.T]
    rare = -ndtri(FALSE_ALARMS / (2 * n_rows * len(columns)))
    lowest = np.array([sizes[: int((1 - most) * len(sizes)) + 1].max(initial=0) for sizes in columns])
    cuts = np.sqrt([first_gap2(s**2, max(low, rare) ** 2) for s, low in zip(columns, lowest, strict=True)])
    deviations, heaviness = np.array(list(map(_bulk, columns))).T
    gaussian = ~tied & (heaviness < EVIDENCE / 2) & (np.median(heaviness) < 0)
    pooled = [sizes[sizes <= cuts[j]] / deviations[j] for j, sizes in enumerate(columns) if gaussian[j]]
    gaussian &= bool(pooled and _valley(np.concatenate(pooled) - QUARTILE, LOWEST - QUARTILE, CAUCHY))
    for j, sizes in enumerate(columns):
        if gaussian[j]:
            cut = _gaussian_cut(sizes / deviations[j], rare) * deviations[j]
        else:
            cut = _cut_before(_valley(sizes[sizes <= cuts[j]], LOWEST, BINS), sizes)
        cuts[j] = cut if lowest[j] <= cut < cuts[j] else cuts[j]
    return cuts


def first_gap2(distances: np.ndarray, bound: float) -> float:
    """The least squared distance, from `bound` up, that lies a `GAP` beyond all those within it."""
    tail = np.concatenate([[bound / GAP**2], np.sort(distances[distances > bound / GAP**2]), [np.inf]])
    return float(tail[np.argmax(tail[1:] > GAP**2 * tail[:-1])] * GAP**2)


def _bulk(sizes: np.ndarray) -> tuple[float, float]:
    """Its Gaussian deviation, and the log-likelihood ratio that it has a heavier tail than Gauss's."""
    if not len(sizes) or not (unit := sizes[len(sizes) // 2] / QUARTILE):
        return 1.0, np.inf
    fits = LOG_SHARES @ np.diff(np.searchsorted(sizes, BULK * unit))
    return unit * WIDTHS[fits[0].argmax()], fits[2].max() - fits[1].max()


def _valley(sizes: np.ndarray, start: float, null: np.ndarray) -> float:
    """Where one lies beyond `start`, relative to a law with these cumulative masses in the bins; or 0."""
    sums = log_histogram(sizes, np.ones(len(sizes)), sizes > 0, 0.0, start, BIN, len(null) - 1)
    evidence, first, peak = scan_windows(sums, null, CONTRAST)
    return (
        start * float(np.exp(BIN * sparsest_window(sums, null, first, peak))) if evidence >= EVIDENCE else 0
    )


def _gaussian_cut(sizes: np.ndarray, rare: float) -> float:
    """The one that gains most cells over Gauss's law, if it evidently does; or else `rare`."""
    cuts = np.linspace(LOWEST, max(rare, LOWEST), 50)
    beyond = len(sizes) - np.searchsorted(sizes, cuts)
    expected = (len(sizes) - beyond[0]) * 2 * ndtr(-cuts)
    best = (gains := beyond - ODDS * expected).argmax()
    return float(cuts[best if gains[best] >= EVIDENT * np.sqrt(expected[best] + 1) else -1])


def _cut_before(valley: float, sizes: np.ndarray) -> float:
    """Where most cells are bad, if those are as dense as on the valley's floor. Without a valley, nowhere."""
    if not valley:
        return np.inf
    cuts = np.geomspace(LOWEST, valley, 50)
    floor = (abs(sizes - valley) < FLOOR * valley).sum() / (2 * FLOOR * valley)
    return float(cuts[(ODDS * floor * (valley - cuts) + np.searchsorted(sizes, cuts, "right")).argmax()])
