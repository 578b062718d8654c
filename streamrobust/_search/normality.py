"""Whether the honest rows are Gaussian. The bulk decides that, so that bad rows cannot."""

import numpy as np
from scipy.special import chdtrc, chdtri, ndtr
from scipy.stats import normaltest

from streamrobust._core.fence import within
from streamrobust._core.moments import weighted_moments
from streamrobust._core.sample import effective_count
from streamrobust._core.whitener import Whitener
from streamrobust._search.candidates import Candidate, union
from streamrobust._search.prune import GAP, Whitened, gaussian_radius2

# The share of Gaussian tables that each test rejects, from 100 rows to 1,000. A small table gains little by
# passing, and a heavy-tailed one that passes loses up to a tenth of its rows.
SIZES = 100, 1000
SIGNIFICANCES = 1e-2, 1e-4
FEWEST_ROWS = 20  # SciPy's test of a column's kurtosis needs so many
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
    real = sample.rows[np.unique(sample.typical(bulk))[:TESTED_ROWS]]
    if len(real) < FEWEST_ROWS:
        return True
    tested = real
    if groups or far.any():
        for _ in range(REFITS):
            tested = np.vstack([real, _stand_ins(tested, rows, groups, radius2)])
    significance = np.exp(np.interp(np.log(len(real)), np.log(SIZES), np.log(SIGNIFICANCES)))
    return bool(_p_value(tested[:, np.ptp(real, axis=0) > 0]) > significance)


def _stand_ins(x: np.ndarray, rows: Whitened, groups: list[Candidate], radius2: float) -> np.ndarray:
    """Draw as many Gaussian rows as `x` has, with its moments, and return those that lie beyond a cut."""
    law = Whitener.of(*weighted_moments(x, np.ones(len(x))))
    noise = np.random.default_rng(0).standard_normal((len(x), law.rank))
    drawn = law.centre + noise @ law.root[: law.rank]
    white, distances = rows.whitener.whiten(drawn)
    beyond = (distances > radius2) | ~within(rows.fences, drawn)
    for group in groups:
        beyond |= group.discriminant.scores(white, distances) > 1
    return drawn[beyond]


def _p_value(x: np.ndarray) -> float:
    """The least of the tests of the third and fourth moments: by column, and as Mardia and Móri do."""
    if not x.size:
        return 1.0
    n = len(x)
    whitener = Whitener.of(*weighted_moments(x, np.ones(n)))
    d = whitener.rank
    white = whitener.whiten(x)[0][:, :d]
    lengths2 = np.einsum("ij,ij->i", white, white)
    skewness = n * ((lengths2 @ white / n) ** 2).sum() / (2 * (d + 2))
    kurtosis = ((lengths2**2).mean() - d * (d + 2) * (n - 1) / (n + 1)) / np.sqrt(8 * d * (d + 2) / n)
    freedom = n * d * (d + 2) / (d + 8) ** 2  # of the χ² that is as skewed as the kurtosis
    heavy = chdtrc(freedom, max(freedom + kurtosis * np.sqrt(2 * freedom), 0))
    columns = normaltest((x - whitener.centre) / np.ptp(x, axis=0)).pvalue.min() * x.shape[1]
    return float(min(chdtrc(d, skewness), 2 * heavy, 2 * ndtr(kurtosis), columns))
