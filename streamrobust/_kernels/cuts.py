"""Where to part scores in two, from their histogram."""

import math

import numpy as np

from streamrobust._kernels.jit import kernel

BINS = 128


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
    firsts = np.empty(len(scores), np.uint8)
    _best_splits(counts, (floors / width**2 + 0.25).astype(float), firsts)
    np.multiply(places >= firsts[:, None], weights, out=members)


@kernel
def _best_splits(counts: np.ndarray, floors: np.ndarray, firsts: np.ndarray) -> None:
    """For each histogram, the first bin of its upper part; or `BINS`, if no upper part is the lighter one."""
    for k in range(len(counts)):
        all0 = all1 = all2 = 0.0  # the weight, and the first and second moments
        for b in range(BINS):
            all0 += counts[k, b]
            all1 += counts[k, b] * b
            all2 += counts[k, b] * b * b
        upper0 = upper1 = upper2 = 0.0
        least = math.inf
        firsts[k] = BINS
        for b in range(BINS - 1, -1, -1):
            upper0 += counts[k, b]
            upper1 += counts[k, b] * b
            upper2 += counts[k, b] * b * b
            lower0 = all0 - upper0
            if upper0 > lower0:
                break
            if counts[k, b] > 0:
                above = upper2 / upper0 - (upper1 / upper0) * (upper1 / upper0) + floors[k]
                mean = (all1 - upper1) / lower0
                below = (all2 - upper2) / lower0 - mean * mean + floors[k]
                misfit = upper0 * math.log(above / upper0 / upper0)
                misfit += lower0 * math.log(below / lower0 / lower0)
                if misfit < least:
                    least = misfit
                    firsts[k] = b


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
    sums = np.zeros((2, n_bins + 1))
    beyond = ((scores > origin + unit) & among).nonzero()[0]
    places = np.log((scores[beyond] - origin) / unit) / width
    _accumulate(places.astype(float, copy=False), weights[beyond], sums)
    return sums


@kernel
def _accumulate(places: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    last = sums.shape[1] - 2
    for i in range(len(places)):
        end = 1 + (last if places[i] > last else int(places[i]) if places[i] > 0 else 0)
        sums[0, end] += weights[i]
        sums[1, end] += weights[i] * weights[i]
    for end in range(1, last + 2):
        sums[0, end] += sums[0, end - 1]
        sums[1, end] += sums[1, end - 1]


def scan_windows(sums: np.ndarray, null: np.ndarray, contrast: float) -> tuple[float, int, int]:
    """Find the window of a `log_histogram` that is most evidently sparse beside a later one.

    Densities are relative to the cumulative masses `null`, and the later window's must be `contrast` times
    as high. Returns the log-likelihood ratio, and the first bin of each window.
    """
    n = max(int(sums[0].searchsorted(sums[0, -1])), 1)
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
            inside = weights[end] - weights[b]
            merit = inside * math.log(null[n] / (null[end] - null[b]) + 1) if inside > 0 else 0.0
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
                    count = (sparse + dense) / (squares[high] - squares[low] + squares[last] - squares[first])
                    surplus = dense * before - sparse * after
                    if count * surplus * surplus < evidence * (sparse + dense) * before * after:
                        continue  # Pearson's χ² bounds the gain, and takes no logarithm
                    rate = (sparse + dense) / (before + after)
                    gain = dense * math.log(dense / after / rate)
                    gain += sparse * math.log(sparse / before / rate) if sparse > 0 else 0.0
                    gain *= count
                    if gain > evidence:
                        evidence = gain
                        start = low
                        peak = first
            span *= 2
        width *= 2
    return evidence, start, peak


@kernel
def sparsest_window(sums: np.ndarray, null: np.ndarray, start: int, stop: int) -> float:
    """The middle of the window, between these bins, whose density has the lowest upper bound."""
    one = (sums[1, -1] - sums[1, start]) / (sums[0, -1] - sums[0, start])
    least = math.inf
    middle = float(start)
    for low in range(start, stop):
        for high in range(low + 1, stop + 1):
            weight = sums[0, high] - sums[0, low]
            mass = null[high] - null[low]
            if weight < least * mass:
                density = (weight + one + math.sqrt(weight * one)) / mass
                if density < least:
                    least = density
                    middle = (low + high) / 2
    return middle
