"""Where to part scores in two, from their quantiles and their histogram."""

import numpy as np

from streamrobust._kernels.jit import kernel

BINS = 128


@kernel
def order_statistic(keys: np.ndarray, rank: int) -> int:
    """The int32 key with `rank` others below it, by bisection. Counting vectorizes, which beats sorting."""
    low, high = -(2**31), 2**31 - 1
    while low < high:
        middle, count = np.int32((low + high) >> 1), np.int32(0)
        for i in range(len(keys)):
            count = np.int32(count + (keys[i] <= middle))
        low, high = (low, (low + high) >> 1) if count > rank else (((low + high) >> 1) + 1, high)
    return low


@kernel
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
    counts, places = np.empty(BINS), np.empty(scores.shape[1], np.int32)
    for k in range(len(scores)):
        for i in range(len(places)):
            score = scores[k, i] - members[k, i] * lengths2[i] / totals[k]
            places[i] = np.minimum(np.maximum(np.int32((score + reach) / width), 0), BINS - 1)
        counts[:] = 0
        for i in range(len(places)):
            counts[np.uint32(places[i])] += weights[i]
        total = first = second = 0.0
        for b in range(BINS):
            total, first, second = total + counts[b], first + counts[b] * b, second + counts[b] * b * b
        floor, least, best = floors[k] / width**2 + 0.25, np.inf, BINS
        share = sums = squares = 0.0
        for b in range(BINS - 1, 0, -1):
            share, sums, squares = share + counts[b], sums + counts[b] * b, squares + counts[b] * b * b
            if 2 * share > total:
                break
            if counts[b] > 0:
                rest = total - share
                upper = squares / share - (sums / share) ** 2 + floor
                lower = (second - squares) / rest - ((first - sums) / rest) ** 2 + floor
                misfit = share * np.log(upper / share**2) + rest * np.log(lower / rest**2)
                if misfit < least:
                    least, best = misfit, b
        for i in range(len(places)):
            members[k, i] = weights[i] if places[i] >= best else 0


@kernel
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
    for i in range(len(scores)):
        if scores[i] > origin + unit and among[i]:
            end = 1 + int(min(np.log((scores[i] - origin) / unit) / width, n_bins - 1))
            sums[0, end] += weights[i]
            sums[1, end] += weights[i] ** 2
    for end in range(n_bins):
        sums[0, end + 1] += sums[0, end]
        sums[1, end + 1] += sums[1, end]
    return sums


@kernel
def scan_windows(sums: np.ndarray, null: np.ndarray, contrast: float) -> tuple[float, int, int]:
    """Find the window of a `log_histogram` that is most evidently sparse beside a later one.

    Densities are relative to the cumulative masses `null`, and the later window's must be `contrast` times
    as high. Returns the log-likelihood ratio, and the first bin of each window.
    """
    weights, squares, n = sums[0], sums[1], sums.shape[1] - 1
    while n > 1 and weights[n - 1] == weights[n]:
        n -= 1
    evidence, start, peak = 0.0, 0, 0
    densest, width = np.empty(n, np.int64), 1
    while width < 2 * n:
        best, most = n - 1, -1.0
        for b in range(n - 1, -1, -1):  # the densest window of this width from each bin on
            weight = weights[min(b + width, n)] - weights[b]
            merit = weight * np.log(null[n] / (null[min(b + width, n)] - null[b]) + 1)
            if merit > most:
                best, most = b, merit
            densest[b] = best
        span = 1
        while span < n:
            for low in range(0, n - span, max(span // 4, 1)):
                high, first = low + span, densest[low + span]
                last = min(first + width, n)
                sparse, dense = weights[high] - weights[low], weights[last] - weights[first]
                before, after = null[high] - null[low], null[last] - null[first]
                if dense * before > contrast * sparse * after:
                    rate = (sparse + dense) / (before + after)
                    gain = dense * np.log(dense / after / rate)
                    gain += sparse * np.log(sparse / before / rate) if sparse > 0 else 0.0
                    gain *= (sparse + dense) / (squares[high] - squares[low] + squares[last] - squares[first])
                    if gain > evidence:
                        evidence, start, peak = gain, low, first
            span *= 2
        width *= 2
    return evidence, start, peak


@kernel
def sparsest_window(sums: np.ndarray, null: np.ndarray, start: int, stop: int) -> float:
    """The middle of the window, between these bins, whose density has the lowest upper bound."""
    weights, one = sums[0], (sums[1, -1] - sums[1, start]) / (sums[0, -1] - sums[0, start])
    least, middle = np.inf, 0.0
    for low in range(start, stop):
        for high in range(low + 1, stop + 1):
            weight = max(weights[high] - weights[low], 0.0)
            density = (weight + one + np.sqrt(weight * one)) / (null[high] - null[low])
            if density < least:
                least, middle = density, (low + high) / 2
    return middle
