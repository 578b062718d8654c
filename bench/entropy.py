"""What the quantum-entropy scores contribute, beside the top eigenvector alone and beside no filter."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from measure import Table

from streamrobust import RobustCovariance
from streamrobust._search import filter as filtering
from streamrobust._search import tall
from streamrobust._search.scores import Scores, WeightedProjections
from streamrobust.datasets import CorruptedData, make_corrupted

ROWS = 30_000
COLUMNS = 32
FEWEST_ROWS = 500  # whatever the scale
GROUPED = 0.15  # the share of the rows in all the small groups together
SEEDS = 5


def spike(n: int, seed: int) -> CorruptedData:
    return make_corrupted(n, COLUMNS, corruption="spike", random_state=seed)


def small_groups(count: int, distance: float, width: float, n: int, seed: int) -> CorruptedData:
    """White rows, and `count` groups of this `width` at this `distance`, each in a random direction."""
    rng = np.random.default_rng(seed)
    n_bad = int(GROUPED * n)
    X = rng.standard_normal((n, COLUMNS))
    centres = rng.standard_normal((count, COLUMNS))
    centres *= distance / np.linalg.norm(centres, axis=1, keepdims=True)
    X[-n_bad:] = width * X[-n_bad:] + centres[rng.integers(count, size=n_bad)]
    return CorruptedData(X, n_bad, np.zeros(COLUMNS), np.eye(COLUMNS))


CASES: dict[str, Callable[[int, int], CorruptedData]] = {
    "one spike": spike,
    **{f"{k} wide groups at 8": partial(small_groups, k, 8, 1) for k in (8, 64)},
    **{f"{k} tight groups at 6": partial(small_groups, k, 6, 0.1) for k in (8, 64)},
}


def top_eigenvector_scores(rows: WeightedProjections, exponent: np.ndarray) -> Scores:
    """The classical filter's scores: U = vvᵀ, with v the top eigenvector of the present M(w)."""
    return Scores(rows, np.linalg.eigh(rows.covariance)[1].T[-1:])


def no_suspects(projections: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.zeros(len(weights), bool)


FILTERS: dict[str, Callable[[], AbstractContextManager]] = {
    "entropy": nullcontext,
    "eigenvector": partial(patch.object, filtering, "approximate_scores", top_eigenvector_scores),
    "none": partial(patch.object, tall, "multiplicative_weights_filter", no_suspects),
}


def draws(case: str, scale: float) -> list[CorruptedData]:
    n = max(int(ROWS * scale), FEWEST_ROWS)
    seeds = range(SEEDS if scale >= 1 else 1)
    return [CASES[case](n, seed) for seed in seeds]


def fitted(data: CorruptedData, **options: Any) -> RobustCovariance:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return RobustCovariance(progress=False, **options).fit(data.X)


def whole_fit(data: CorruptedData, variant: str, sample_size: int | str) -> tuple[float, int]:
    """The error over the oracle's; and the rounds, or the passes if streamed."""
    with FILTERS[variant]():
        model = fitted(data, sample_size=sample_size)
    effort = model.n_passes_ if sample_size == 0 else len(model.history_)
    return data.error(model.covariance_) / data.error(data.oracle_covariance()), effort


def entropy(scale: float) -> Table:
    """Whole fits. Each cell gives quantum-entropy scores / the top eigenvector / no filter."""
    yield "bad rows", "in memory: error / oracle's", "rounds", "streamed: error / oracle's", "passes"
    for case in CASES:
        tables = draws(case, scale)
        cells = []
        for size in "auto", 0:
            errors, efforts = np.mean([[whole_fit(data, v, size) for v in FILTERS] for data in tables], 0).T
            cells += [" / ".join(f"{e:.2f}" for e in errors), " / ".join(f"{e:.1f}" for e in efforts)]
        yield case, *cells


TABLES = (entropy,)
