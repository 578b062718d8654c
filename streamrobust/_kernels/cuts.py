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
    _cut_each(
        scores, weights, lengths2, totals, floors, members, np.empty(len(weights), np.uint8), np.empty(BINS)
    )


@kernel
def _cut_each(
    scores: np.ndarray,
    weights: np.ndarray,
    lengths2: np.ndarray,
    totals: np.ndarray,
    floors: np.ndarray,
    members: np.ndarray,
    places: np.ndarray,
    counts: np.ndarray,
) -> None:
    zero = np.float32(0)
    last = np.float32(BINS - 1)
    longest2 = zero
    for i in range(len(weights)):
        longest2 = lengths2[i] if lengths2[i] > longest2 else longest2
    reach = np.float32(math.sqrt(longest2) + 1e-6)
    width = np.float32(2 / BINS) * reach
    for k in range(len(scores)):
        total = totals[k]
        for i in range(len(weights)):
            place = (scores[k, i] - members[k, i] * lengths2[i] / total + reach) / width
            places[i] = np.int32(last if place > last else place if place > zero else zero)
        for b in range(BINS):
            counts[b] = 0
        for i in range(len(weights)):
            counts[places[i]] += weights[i]
        first = np.uint8(_best_split(counts, floors[k] / (width * width) + 0.25))
        for i in range(len(weights)):
            members[k, i] = np.float32(places[i] >= first) * weights[i]


@kernel
def _best_split(counts: np.ndarray, floor: float) -> int:
    """The first bin of a histogram's upper part; or `BINS`, if no upper part is the lighter one."""
    all0 = all1 = all2 = 0.0  # the weight, and the first and second moments
    for b in range(BINS):
        all0 += counts[b]
        all1 += counts[b] * b
        all2 += counts[b] * b * b
    upper0 = upper1 = upper2 = 0.0
    least = math.inf
    first = BINS
    for b in range(BINS - 1, -1, -1):
        if not counts[b] > 0:
            continue
        upper0 += counts[b]
        upper1 += counts[b] * b
        upper2 += counts[b] * b * b
        lower0 = all0 - upper0
        if upper0 > lower0:
            break
        above = upper2 / upper0 - (upper1 / upper0) * (upper1 / upper0) + floor
        mean = (all1 - upper1) / lower0
        below = (all2 - upper2) / lower0 - mean * mean + floor
        misfit = upper0 * math.log(above / upper0 / upper0) + lower0 * math.log(below / lower0 / lower0)
        if misfit < least:
            least = misfit
            first = b
    return first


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
    _accumulate(scores, weights, among, origin, unit, width, sums)
    return sums


@kernel
def _accumulate(
    scores: np.ndarray,
    weights: np.ndarray,
    among: np.ndarray,
    origin: float,
    unit: float,
    width: float,
    sums: np.ndarray,
) -> None:
    last = sums.shape[1] - 2
    for i in range(len(scores)):
        if scores[i] > origin + unit and among[i]:
            place = math.log((scores[i] - origin) / unit) / width
            end = 1 + (last if place > last else int(place) if place > 0 else 0)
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
    return _scan(sums[0], sums[1], null, contrast, np.empty(len(null), int))


@kernel
def _scan(
    weights: np.ndarray, squares: np.ndarray, null: np.ndarray, contrast: float, densest: np.ndarray
) -> tuple[float, int, int]:
    evidence = 0.0
    start = 0
    peak = 0
    n = 1  # the bins up to the last that holds a row
    while weights[n] < weights[-1]:
        n += 1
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
