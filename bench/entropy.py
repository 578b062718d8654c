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
from streamrobust._core.moments import weighted_moments
from streamrobust._fit import phases
from streamrobust._search import filter as filtering
from streamrobust._search import tall
from streamrobust._search.lift import Lift
from streamrobust._search.scores import Scores
from streamrobust.datasets import CorruptedData, make_corrupted

ROWS = 30_000
COLUMNS = 32
FEWEST_ROWS = 500  # whatever the scale
GROUPED = 0.15  # the share of the rows in all the small groups together
SEEDS = 5


def single_group(kind: str, n: int, seed: int) -> CorruptedData:
    return make_corrupted(n, COLUMNS, corruption=kind, random_state=seed)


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
    **{f"one {kind}": partial(single_group, kind) for kind in ("spike", "shell", "cluster")},
    **{f"{k} wide groups at 8": partial(small_groups, k, 8, 1) for k in (8, 24, 64)},
    **{f"{k} tight groups at 6": partial(small_groups, k, 6, 0.1) for k in (8, 24, 64)},
}


def top_eigenvector_scores(projections: np.ndarray, weights: np.ndarray, exponent: np.ndarray) -> Scores:
    """The classical filter's scores: U = vvᵀ, with v the top eigenvector of the present M(w)."""
    mean, covariance = weighted_moments(projections, weights)
    values, vectors = np.linalg.eigh(covariance)
    return Scores(((projections - mean) @ vectors[:, -1]) ** 2, values[-1], covariance, values[-1])


def no_suspects(projections: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.zeros(len(weights), bool)


SCORES: dict[str, Callable[[], AbstractContextManager]] = {
    "entropy": nullcontext,
    "eigenvector": partial(patch.object, filtering, "approximate_scores", top_eigenvector_scores),
}
FILTERS = SCORES | {"none": partial(patch.object, tall, "multiplicative_weights_filter", no_suspects)}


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


def first_round(data: CorruptedData) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The projections and weights that a fit's first round filters, and the mask of the bad rows."""
    with patch.object(phases, "search", wraps=phases.search) as rounds:
        fitted(data)
    known, sketch, sample = rounds.call_args_list[0].args[:3]
    forms = sketch.large if len(sketch.large) else sketch.extreme[:1]  # too few rows show no large one
    kept, projections = Lift(known.rule).project(known.rule.place(sample.rows, white=True), forms)
    bad = np.isin(sample.rows[kept, 0], data.X[-data.n_corrupted :, 0])
    return projections, sample.weights[kept], bad


def one_filter(projections: np.ndarray, weights: np.ndarray, bad: np.ndarray, variant: str) -> list[float]:
    """The bad and the honest suspects, the steps that dropped rows, and all steps."""
    with (
        SCORES[variant](),
        patch.object(filtering, "approximate_scores", wraps=filtering.approximate_scores) as steps,
        patch.object(filtering, "_top_scores", wraps=filtering._top_scores) as drops,
    ):
        found = filtering.multiplicative_weights_filter(projections, weights)
    return [found[bad].sum(), found[~bad].sum(), drops.call_count, steps.call_count]


def suspects(scale: float) -> Table:
    """The filter alone, in a fit's first round. Pairs are quantum-entropy scores / the top eigenvector."""
    yield "bad rows", "directions", "bad rows given", "bad suspects", "honest suspects", "drops", "steps"
    for case in CASES:
        inputs = [first_round(data) for data in draws(case, scale)]
        directions, n_bad = np.mean([(rows.shape[1], bad.sum()) for rows, _, bad in inputs], 0)
        pairs = np.mean([[one_filter(*given, variant) for variant in SCORES] for given in inputs], 0).T
        yield case, f"{directions:.1f}", f"{n_bad:,.0f}", *("{:,.0f} / {:,.0f}".format(*p) for p in pairs)


TABLES = entropy, suspects
