"""Choose each skewed column's power so that its bulk is Gaussian, and outliers have no say.

This follows Raymaekers and Rousseeuw's "Transforming variables to central normality": a robust first choice,
and then maximum likelihood on the values that are not outlying under it.
"""

import numpy as np
from scipy.special import ndtri

from streamrobust._core.power import Power, PowerTransform
from streamrobust._core.sample import LARGEST, QUARTILE

EXPONENTS = 0.75, 0.5, 0.25, 0.0  # finer steps change no flag, and a negative one would bound a huge value
QUANTILES = 2048  # stand for a column; more choose the same power
FEWEST_LEVELS = 8  # between a column's quartiles; fewer are codes or small counts, which a power distorts
LEAST_SKEW = 0.15  # as of a lognormal column that varies by an eighth, which a power hardly bends
STRONG_SKEW = 0.5  # as of one that varies by half
SKEW_NOISE = 5.0  # over √n: three deviations of the skewness of a Gaussian column's inlying values
ONE_SIGN_NOISE = 2.5  # for amounts, where a skew that is overlooked costs more than one that is imagined
SKEW_ROWS = 4096  # tell a strong skew to within a twentieth of it
OWN_SIGN = 0.25  # of the values must have the sign of a long tail, or else it leads toward zero
DEPTH = 8  # times as far below the median as the quartile is, in logarithms: 5.4 lognormal deviations
ZERO_REACH = 4  # positive values for each zero lie before the knee; with fewer, the zeros part from them
BIWEIGHT = 0.5  # deviations, from which a quantile's misfit counts no more; as in the paper
INLYING = float(ndtri(0.995))  # deviations; as in the paper
EVIDENCE = 4.5  # in log-likelihood, or three deviations
TRIMMED = 0.9616  # of a Gaussian's deviation is that of its inlying values
REWEIGHTINGS = 2  # as in the paper


def fit_transform(rows: np.ndarray) -> PowerTransform:
    """The transform for a sample's rows, which may have gaps."""
    powers = {}
    for j, column in enumerate(rows.T):
        values, skewness = _profile(column)
        if abs(skewness) > LEAST_SKEW:
            sign = int(np.sign(skewness))
            powers[j] = Power(_exponent(sign * values[::sign]), sign * _knee(sign * _finite(column)))
    return PowerTransform(powers)


def skewed_columns(rows: np.ndarray) -> list[int]:
    """The columns that a transform would change much, the most skewed first. The rows are a fair sample."""
    sizes = np.array([abs(_profile(column)[1]) for column in rows[:: len(rows) // SKEW_ROWS or 1].T])
    return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > STRONG_SKEW)].tolist()


def _finite(column: np.ndarray) -> np.ndarray:
    return np.clip(column[np.isfinite(column)], -LARGEST, LARGEST, dtype=float)


def _profile(column: np.ndarray) -> tuple[np.ndarray, float]:
    """Even quantiles of a column, and the skewness of those that are not outlying; 0 if no power mends it.

    Zeros are left out, since no power spreads them.
    """
    ordered = np.sort(_finite(column[column != 0]))
    n = min(len(ordered), QUANTILES)
    values = ordered[((np.arange(n) + 0.5) * (len(ordered) / max(n, 1))).astype(int)]
    if len(np.unique(values[n // 4 : n - n // 4])) < FEWEST_LEVELS:
        return values, 0.0
    inlying = values[_inlying(values)]
    skewness = _skewness(inlying)
    has_one_sign = inlying[0] > 0 or inlying[-1] < 0
    is_sure = abs(skewness) > (ONE_SIGN_NOISE if has_one_sign else SKEW_NOISE) / np.sqrt(len(ordered))
    return values, skewness if is_sure and np.mean(np.sign(skewness) * values > 0) >= OWN_SIGN else 0.0


def _skewness(ordered: np.ndarray) -> float:
    span = ordered[-1] - ordered[0]
    if not span:
        return 0.0
    offsets = (ordered - ordered.mean()) / span
    return float(np.mean(offsets**3) / offsets.std() ** 3)


def _inlying(ordered: np.ndarray) -> slice:
    """The sorted values near the mean, which is reweighted from the shortest half."""
    half = len(ordered) // 2
    lengths = ordered[half:] - ordered[: len(ordered) - half]
    start = int(np.argmin(lengths))
    centre = ordered[start] + lengths[start] / 2
    deviation = lengths[start] / 2 / QUARTILE
    for _ in range(REWEIGHTINGS + 1):
        reach = INLYING * deviation
        inlying = slice(ordered.searchsorted(centre - reach), ordered.searchsorted(centre + reach, "right"))
        offsets = (ordered[inlying] - centre) / (deviation or 1)  # in a unit whose squares do not underflow
        centre += deviation * offsets.mean()
        deviation *= offsets.std() / TRIMMED
    return inlying


def _knee(values: np.ndarray) -> float:
    """Far below the positive values, unless there are zeros or small negative ones.

    A logarithm would tear those away from the small positive values. So as many of these stay as they are.
    """
    positive = values[values > 0]
    quartile, median = np.quantile(positive, [0.25, 0.5])
    knees = [median * max((quartile / median) ** DEPTH, np.finfo(np.float32).eps * quartile / median)]
    n_zeros = np.count_nonzero(values == 0)
    if n_zeros:
        knees.append(np.quantile(positive, min(ZERO_REACH * n_zeros / len(positive), 0.5)))
    negative = values[(values < 0) & (values > -median)]
    if len(negative):
        knees.append(
            min(np.quantile(positive, min(len(negative) / len(positive), 0.5)), -np.median(negative))
        )
    return float(max(knees))


def _exponent(values: np.ndarray) -> float:
    """For the upper tail of sorted values: the lowest that they do not refute.

    Like columns then get the same one. Exponents that differed by chance would bend their relations.
    """
    knee = _knee(values)
    powers = [Power(exponent, knee) for exponent in EXPONENTS]
    transformed = np.array([power(values) for power in powers])
    log_slopes = np.array([power.log_slopes(values) for power in powers])
    rectified = _rectified(values, transformed, log_slopes)
    inlying = _inlying(rectified[np.argmin(_misfits(rectified))])
    for _ in range(REWEIGHTINGS):
        spreads = (transformed[:, inlying] / knee).std(1)
        likelihoods = (log_slopes[:, inlying] - np.log(spreads)[:, None]).sum(1)
        inlying = _inlying(transformed[np.argmax(likelihoods)])
    return EXPONENTS[np.flatnonzero(likelihoods >= likelihoods.max() - EVIDENCE)[-1]]


def _rectified(values: np.ndarray, transformed: np.ndarray, log_slopes: np.ndarray) -> np.ndarray:
    """Each transform goes on straight from the upper quartile, so that it cannot pull outliers in."""
    at = 3 * len(values) // 4
    straight = transformed[:, [at]] + np.exp(log_slopes[:, [at]]) * (values - values[at])
    return np.where(values > values[at], straight, transformed)


def _misfits(transformed: np.ndarray) -> np.ndarray:
    """Tukey's biweight of the sorted values' distances from a Gaussian's quantiles, for each transform."""
    n = transformed.shape[1]
    offsets = transformed - np.median(transformed, axis=1, keepdims=True)
    scores = offsets * QUARTILE / np.median(abs(offsets), axis=1, keepdims=True)
    gaps = np.minimum(abs(scores - ndtri((np.arange(n) + 2 / 3) / (n + 1 / 3))) / BIWEIGHT, 1)
    return (1 - (1 - gaps**2) ** 3).sum(1)
