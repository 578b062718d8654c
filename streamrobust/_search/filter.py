"""The matrix multiplicative-weights filter (Lemmas 3.3 and 3.4), on the rows' projections."""

import numpy as np

from streamrobust._search.scores import WeightedProjections, approximate_scores

CEILING = 1.05  # the filter goes on below the noise edge, to find enough suspects to fit a shape to
EPOCH_GAIN = 2 / 3  # an epoch ends when λ has fallen to this share of its first value
EPOCH_STEPS = 12  # U has found the large eigenvalues after about log k steps
ALIGNED = 0.5  # rows are dropped only once ⟨M − I, U⟩ is this share of λ, so that U points at the excess
STEP_GAIN = 0.6  # one step drops rows until ⟨M − I, U⟩ has fallen to this share


def multiplicative_weights_filter(
    projections: np.ndarray, weights: np.ndarray, ceiling: float = CEILING, budget: float = 0.5
) -> np.ndarray:
    """Drop rows until no eigenvalue of M(w) exceeds `ceiling` > 1, and return the dropped rows' mask.

    The dropped rows have at most the share `budget` of the weights.
    """
    remaining = weights.copy()
    droppable = budget * weights.sum()
    projections = np.asfortranarray(projections)  # NumPy is slow along short rows
    rows = WeightedProjections.of(projections, remaining)
    while rows.top_eigenvalue > ceiling:
        before = remaining.sum()
        rows = _epoch(projections, remaining, rows, droppable - (weights.sum() - before))
        if remaining.sum() == before:
            break
    return (remaining == 0) & (weights > 0)


def _epoch(
    projections: np.ndarray, weights: np.ndarray, rows: WeightedProjections, budget: float
) -> WeightedProjections:
    """Zero some of `weights`, so that λ falls by a constant factor. Returns `rows` under the new weights."""
    excess = rows.top_eigenvalue - 1  # λ
    alpha = 1 / (1.1 * excess)  # the paper's step size
    exponent = np.zeros_like(rows.covariance)
    for _ in range(EPOCH_STEPS):
        if rows.top_eigenvalue - 1 <= EPOCH_GAIN * excess:
            break
        scores = approximate_scores(rows, exponent)
        exponent += alpha * rows.covariance
        mean_excess = scores.mean - 1
        if mean_excess >= ALIGNED * excess:
            dropped = _top_scores(scores.tau, weights, 1 + STEP_GAIN * mean_excess, budget)
            if not len(dropped):
                break
            budget -= weights[dropped].sum()
            weights[dropped] = 0
            rows = WeightedProjections.of(projections, weights)
    return rows


def _top_scores(tau: np.ndarray, weights: np.ndarray, target: float, budget: float) -> np.ndarray:
    """The fewest top rows whose loss brings the mean score down to `target`, as far as `budget` allows."""
    order = (-tau).argsort()
    order = order[weights[order] > 0]
    ordered = weights[order]
    surplus = (ordered * (tau[order] - target)).cumsum()
    needed = int((surplus >= surplus[-1]).argmax()) + 1
    return order[: ordered[:needed].cumsum().searchsorted(budget, side="right")]
