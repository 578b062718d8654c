"""Where to part scores in two, from their quantiles and their histogram."""

import math

import numpy as np

from streamrobust._kernels.jit import kernel

BINS = 128


@kernel
def order_statistic(keys: np.ndarray, rank: int) -> int:
    """The int32 key with `rank` others below it, by bisection. Counting vectorizes, which beats sorting."""
    low = -(2**31)
    high = 2**31 - 1
    while low < high:
        middle = (low + high) >> 1
        key = np.int32(middle)
        count = np.int32(0)
        for i in range(len(keys)):
            count = np.int32(count + (keys[i] <= key))
        if count > rank:
            high = middle
        else:
            low = middle + 1
    return low


def minimum_error_cuts(
    scores: np.ndarray,
    weights: np.ndarray,
    lengths2: np.ndarray,
    totals: np.ndarray,
    floors: np.ndarray,
    members: np.ndarray,
) -> None:
    """Kittler and Illingworth's cut for each row of `scores`: where two Gaussians fit the two parts best.

    The scores are along the weighted sums of earlier groups, whose lengths are `totals`. `members` holds
    those groups' weights, so that each row's own part can be taken out, and gets those of the new upper
    parts, which are the lighter ones. `floors` are added to the parts' variances.
    """
    reach = np.float32(np.sqrt(lengths2.max()) + 1e-6)
    width = np.float32(2 / BINS) * reach
    counts = np.zeros((len(scores), BINS))
    places = np.empty(scores.shape, np.uint8)
    _count(scores, weights, lengths2, totals, members, reach, width, places, counts)
    # For each cut, from the top bin down: the weight of each part, and its first and second moments.
    powers = np.arange(BINS)[::-1] ** np.arange(3)[:, None, None]
    upper = np.cumsum(counts[:, ::-1] * powers, axis=2)
    parts = np.array([upper, upper[:, :, -1:] - upper])
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = parts[:, 0]
        means = parts[:, 1] / parts[:, 0]
        variances = parts[:, 2] / shares - means**2 + (floors / width**2 + 0.25)[:, None]
        misfits = (shares * np.log(variances / shares**2)).sum(0)
    allowed = (counts[:, ::-1] > 0) & (shares[0] <= shares[1])
    best_from_top = np.where(allowed, misfits, np.inf).argmin(1)
    first = np.where(allowed.any(1), BINS - 1 - best_from_top, BINS)
    np.multiply(places >= first.astype(np.uint8)[:, None], weights, out=members)


@kernel
def _count(
    scores: np.ndarray,
    weights: np.ndarray,
    lengths2: np.ndarray,
    totals: np.ndarray,
    members: np.ndarray,
    reach: np.float32,
    width: np.float32,
    places: np.ndarray,
    counts: np.ndarray,
) -> None:
    zero = np.float32(0)
    last = np.float32(BINS - 1)
    for k in range(len(scores)):
        total = totals[k]
        for i in range(len(weights)):
            place = (scores[k, i] - members[k, i] * lengths2[i] / total + reach) / width
            places[k, i] = np.int32(last if place > last else place if place > zero else zero)
        for i in range(len(weights)):
            counts[k, places[k, i]] += weights[i]


def log_histogram(
    scores: np.ndarray,
    weights: np.ndarray,
    among: np.ndarray,
    origin: float,
    unit: float,
    width: float,
    n_bins: int,
) -> np.ndarray:
    """The cumulative weights, and their squares, of the rows beyond one unit, in bins of log distance."""
    beyond = np.flatnonzero((scores > origin + unit) & among)
    ends = 1 + np.minimum(np.log((scores[beyond] - origin) / unit) / width, n_bins - 1).astype(int)
    own = weights[beyond]
    return np.cumsum([np.bincount(ends, part, n_bins + 1) for part in (own, own * own)], axis=1, dtype=float)


def scan_windows(sums: np.ndarray, null: np.ndarray, contrast: float) -> tuple[float, int, int]:
    """Find the window of a `log_histogram` that is most evidently sparse beside a later one.

    Densities are relative to the cumulative masses `null`, and the later window's must be `contrast` times
    as high. Returns the log-likelihood ratio, and the first bin of each window.
    """
    n = max(int(np.searchsorted(sums[0], sums[0, -1])), 1)
    return _scan(sums[0], sums[1], null, contrast, np.empty(n, int))


@kernel
def _scan(
    weights: np.ndarray, squares: np.ndarray, null: np.ndarray, contrast: float, densest: np.ndarray
) -> tuple[float, int, int]:
    evidence = 0.0
    start = 0
    peak = 0
    n = len(densest)
    width = 1
    while width < 2 * n:
        best = n - 1
        most = -1.0
        for b in range(n - 1, -1, -1):  # the densest window of this width from each bin on
            end = b + width if b + width < n else n
            merit = (weights[end] - weights[b]) * math.log(null[n] / (null[end] - null[b]) + 1)
            if merit > most:
                best = b
                most = merit
            densest[b] = best
        span = 1
        while span < n:
            for low in range(0, n - span, span // 4 or 1):
                high = low + span
                first = densest[low + span]
                last = first + width if first + width < n else n
                sparse = weights[high] - weights[low]
                dense = weights[last] - weights[first]
                before = null[high] - null[low]
                after = null[last] - null[first]
                if dense * before > contrast * sparse * after:
                    rate = (sparse + dense) / (before + after)
                    gain = dense * math.log(dense / after / rate)
                    gain += sparse * math.log(sparse / before / rate) if sparse > 0 else 0.0
                    gain *= (sparse + dense) / (squares[high] - squares[low] + squares[last] - squares[first])
                    if gain > evidence:
                        evidence = gain
                        start = low
                        peak = first
            span *= 2
        width *= 2
    return evidence, start, peak


def sparsest_window(sums: np.ndarray, null: np.ndarray, start: int, stop: int) -> float:
    """The middle of the window, between these bins, whose density has the lowest upper bound."""
    one = (sums[1, -1] - sums[1, start]) / (sums[0, -1] - sums[0, start])
    weights, masses = (part[start : stop + 1] - part[start : stop + 1, None] for part in (sums[0], null))
    weights = np.maximum(weights, 0)
    bounds = weights + one + np.sqrt(weights * one)
    densities = np.divide(bounds, masses, out=np.full(masses.shape, np.inf), where=masses > 0)
    low, high = divmod(int(densities.argmin()), len(masses))
    return start + (low + high) / 2
