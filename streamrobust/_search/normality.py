"""Whether the honest rows are Gaussian. The bulk decides that, so that bad rows cannot."""

import math

import numpy as np
from scipy.special import chdtrc, chdtri, ndtr

from streamrobust._core.fence import within
from streamrobust._core.sample import effective_count
from streamrobust._core.whitener import Whitener
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.rows import moments
from streamrobust._search.candidates import Candidate, union
from streamrobust._search.prune import GAP, Whitened, gaussian_radius2

# The share of Gaussian tables that each test rejects, from 100 rows to 1,000. A small table gains little by
# passing, and a heavy-tailed one that passes loses up to a tenth of its rows.
SIZES = 100, 1000
SIGNIFICANCES = 1e-2, 1e-4
FEWEST_ROWS = 20  # Anscombe and Glynn's test of a column's kurtosis needs so many
TESTED_ROWS = 4096  # more would also reject departures too slight to matter
HIDDEN = 0.5  # for each row that lies too far out, so many of the next are not trusted either
REFITS = 3  # of the law from which the stand-ins are drawn; each leaves a fifth of its shrinkage


def looks_gaussian(rows: Whitened, groups: list[Candidate], n_rows: int) -> bool:
    """Test the bulk, with simulated rows standing in for the honest ones beyond each cut.

    Where no row lies too far out, those just beyond the Gaussian radius take part, so that a tail cannot pass
    by being trimmed. Where many do, bad rows come in all sizes, and some hide among the outer honest ones.
    """
    sample = rows.sample
    whitener = rows.whitener
    far = (rows.ungrouped & ~rows.kept) | union((group for group in groups if group.is_drawn_out), sample)
    radius2 = GAP**2 * gaussian_radius2(whitener.rank, effective_count(sample.weights[rows.kept]), n_rows)
    radius2 = min(radius2, chdtri(max(whitener.rank, 1), HIDDEN * (sample.weights @ far)))
    bulk = (rows.distances <= radius2) & ~union(groups, sample) & within(rows.fences, sample.rows)
    is_typical = np.zeros(len(bulk), bool)  # a heavy row is typical many times
    is_typical[sample.typical(bulk)] = True
    real = sample.rows.take(is_typical.nonzero()[0][:TESTED_ROWS], 0)
    if len(real) < FEWEST_ROWS:
        return True
    tested = real
    if groups or far.any():
        rng = np.random.default_rng(0)
        noise = np.empty(0)  # each refit uses the same
        for _ in range(REFITS):
            noise = np.append(noise, rng.standard_normal(max(tested.size - len(noise), 0)))
            tested = np.vstack([real, _stand_ins(tested, noise, rows, groups, radius2)])
    significance = np.exp(np.interp(np.log(len(real)), np.log(SIZES), np.log(SIGNIFICANCES)))
    return bool(_p_value(tested.compress((real != real[0]).any(0), 1)) > significance)


def _stand_ins(
    x: np.ndarray, noise: np.ndarray, rows: Whitened, groups: list[Candidate], radius2: float
) -> np.ndarray:
    """Draw as many Gaussian rows as `x` has, with its moments, and return those that lie beyond a cut."""
    law = _own_whitener(x)
    drawn = noise[: len(x) * law.rank].reshape(len(x), law.rank) @ law.root[: law.rank]
    drawn += law.centre
    white, distances = rows.whitener.whiten(drawn)
    beyond = (distances > radius2) | ~within(rows.fences, drawn)
    for group in groups:
        beyond |= group.discriminant.scores(white, distances) > 1
    return drawn[beyond]


def _own_whitener(x: np.ndarray) -> Whitener:
    return Whitener.of(*moments(as_floats(x), np.arange(len(x)), np.full(len(x), 1 / len(x))))


def _p_value(x: np.ndarray) -> float:
    """The least of the tests of the third and fourth moments: by column, and as Mardia and Móri do."""
    if not x.size:
        return 1.0
    n = len(x)
    whitener = _own_whitener(x)
    d = whitener.rank
    white = whitener.whiten(x)[0][:, :d]
    lengths2 = np.einsum("ij,ij->i", white, white)
    skewness = n * ((lengths2 @ white / n) ** 2).sum() / (2 * (d + 2))
    kurtosis = ((lengths2**2).mean() - d * (d + 2) * (n - 1) / (n + 1)) / np.sqrt(8 * d * (d + 2) / n)
    freedom = n * d * (d + 2) / (d + 8) ** 2  # of the χ² that is as skewed as the kurtosis
    heavy = chdtrc(freedom, max(freedom + kurtosis * np.sqrt(2 * freedom), 0))
    columns = omnibus_p_values(x).min() * x.shape[1]
    return float(min(chdtrc(d, skewness), 2 * heavy, 2 * ndtr(kurtosis), columns))


def omnibus_p_values(x: np.ndarray) -> np.ndarray:
    """D'Agostino and Pearson's test of each column, none of which is constant."""
    n = len(x)
    scaled = x - x.mean(0)
    scaled /= abs(scaled).max(0)  # so that no power overflows
    squares = scaled * scaled
    variances = squares.mean(0)
    skewness = np.einsum("ij,ij->j", squares, scaled) / n / variances**1.5
    kurtosis = np.einsum("ij,ij->j", squares, squares) / n / variances**2
    return chdtrc(2, _skewness_score(skewness, n) ** 2 + _kurtosis_score(kurtosis, n) ** 2)


def _skewness_score(skewness: np.ndarray, n: int) -> np.ndarray:
    """D'Agostino's transform, which is standard normal for `n` Gaussian values."""
    standardized = skewness * math.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    own_kurtosis = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w2 = math.sqrt(2 * (own_kurtosis - 1)) - 1
    return np.arcsinh(standardized * math.sqrt((w2 - 1) / 2)) / math.sqrt(math.log(w2) / 2)


@np.errstate(divide="ignore")
def _kurtosis_score(kurtosis: np.ndarray, n: int) -> np.ndarray:
    """Anscombe and Glynn's transform, which is standard normal for `n` Gaussian values."""
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    standardized = (kurtosis - 3 * (n - 1) / (n + 1)) / math.sqrt(variance)
    own_skewness = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
    own_skewness *= math.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    a = 6 + 8 / own_skewness * (2 / own_skewness + math.sqrt(1 + 4 / own_skewness**2))
    root = np.cbrt((1 - 2 / a) / (1 + standardized * math.sqrt(2 / (a - 4))))
    return (1 - 2 / (9 * a) - root) / math.sqrt(2 / (9 * a))
