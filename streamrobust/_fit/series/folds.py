"""Score each pair by the law of the other folds. Folds are consecutive rows, since neighbours are alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np

from streamrobust._core.conditional import Conditional
from streamrobust._core.moments import Moments
from streamrobust._fit.pooled import Pooled
from streamrobust._fit.series.faults import held
from streamrobust._fit.sizes import GATHERED_ROWS
from streamrobust._kernels.rows import complete_rows
from streamrobust._missing.em import AcceleratedEM, maximized
from streamrobust._monitor.dynamics import Dynamics, pairs_of

FOLDS = 5
SETTLED = 0.5  # of the sampling error, for EM


@dataclass(frozen=True)
class Validated:
    pooled: Pooled  # the pairs of all folds, and the earlier ones
    distances: np.ndarray  # of each row's pair, under the law of the other folds and the earlier pairs


def cross_validate(
    rows: np.ndarray,
    breaks: np.ndarray,
    counted: np.ndarray,
    weight: float,
    past: Pooled,
    law: Conditional,
    steps: np.ndarray,
) -> Validated:
    """The `counted` pairs give the moments, and each stands for `weight` pairs. `law` fills their gaps."""
    pairs = pairs_of(rows, breaks)
    places = np.flatnonzero(counted)
    inner = places[np.arange(1, FOLDS) * len(places) // FOLDS]
    folds = [slice(start, stop) for start, stop in pairwise(np.unique([0, *inner, len(pairs)]))]
    moments = [_moments(pairs[fold], counted[fold], law) for fold in folds]
    pooled = _pool(past, moments, weight)
    distances = np.empty(len(pairs))
    for number, fold in enumerate(folds):
        others = _pool(past, moments[:number] + moments[number + 1 :], weight)
        dynamics = dynamics_of(others, steps, pooled.n_effective)
        distances[fold] = dynamics.distances(rows[: fold.stop], breaks[: fold.stop], fold.start)[fold]
    return Validated(pooled, distances)


def dynamics_of(pooled: Pooled, steps: np.ndarray, n_spanned: float) -> Dynamics:
    return Dynamics.of(pooled.location, pooled.covariance, steps, pooled.n_effective, n_spanned)


def first_law(rows: np.ndarray, breaks: np.ndarray, counted: np.ndarray) -> Conditional:
    """The Gaussian of the `counted` pairs. With gaps it is found by EM, from each column's held values."""
    chosen = np.flatnonzero(counted)
    chosen = chosen[:: -(-len(chosen) // GATHERED_ROWS)]
    filled = pairs_of(held(rows), breaks, chosen)
    em = AcceleratedEM(maximized(Moments.of(filled, np.ones(len(filled), bool)), False), SETTLED)
    pairs = pairs_of(rows, breaks, chosen)
    while not em.has_ended:
        em.step(em.law().expectation(pairs))
    return em.law()


def _moments(pairs: np.ndarray, counted: np.ndarray, law: Conditional) -> Moments:
    if complete_rows(pairs)[counted].all():
        return Moments.of(pairs, counted)
    return law.expectation(pairs[counted]).moments


def _pool(past: Pooled, parts: Sequence[Moments], weight: float) -> Pooled:
    if not any(part.count for part in parts):
        return past
    new = reduce(add, parts)
    both = past.moments_with(Moments(weight * new.count, new.mean, weight * new.scatter), False)
    return Pooled.of(maximized(both, False), both.count, past.squares + weight**2 * new.count, False)
