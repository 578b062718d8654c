"""Gather a bounded, weighted sample in which the suspect rows are plentiful, for work in memory."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from streamrobust._covariance.moments import NEAR, Estimate
from streamrobust._covariance.operator import Lift, as_forms
from streamrobust._covariance.scores import Spectrum
from streamrobust._engine.passes import Passes
from streamrobust._kernels.hashing import row_uniforms


@dataclass(frozen=True)
class Held:
    """Rows in memory. Each stands for the share of the source's complete rows that is its weight."""

    rows: np.ndarray
    weights: np.ndarray

    @classmethod
    def uniform(cls, rows: np.ndarray) -> "Held":
        return cls(rows, np.full(len(rows), 1 / len(rows)))


def gather(
    data: Passes, estimate: Estimate, lift: Lift, large: Spectrum, size: int, rng: np.random.Generator
) -> Held:
    """Take about `size` rows in one pass.

    They are divided equally among all rows, the rows near or beyond the rule's cuts, and the kept rows in
    proportion to their squared projections on the vectors of `large`.
    """
    forms, seed = as_forms(large.vectors, lift.d), int(rng.integers(2**63))
    share = size / (1 + (estimate.n_near > 0) + (len(forms) > 0))
    rates = (
        1.0 if estimate.n_complete <= size else share / estimate.n_complete,
        share / max(estimate.n_near, 1),
        share / max(estimate.n_kept * large.values.sum(), 1),
    )
    rows, chances = data.reduce(partial(_gather_leaf, lift, forms, rates, seed), "scoring")
    weights = 1 / np.concatenate(chances)
    return Held(np.concatenate(rows), weights / weights.sum())


def _gather_leaf(
    lift: Lift,
    forms: np.ndarray,
    rates: tuple[float, float, float],
    seed: int,
    rows: np.ndarray,
    first_row: int,
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    white, distances, abnormality = lift.rule.judge(rows)
    chances = np.where(np.isnan(abnormality), 0, rates[0] + rates[1] * (abnormality > NEAR))
    if len(forms) and rates[0] < 1:
        kept = np.flatnonzero(abnormality <= lift.rule.level)
        chances[kept] += rates[2] * (lift.project(white, distances, kept, forms) ** 2).sum(1)
    taken = row_uniforms(seed, first_row, len(rows)) < chances
    return [rows[taken]], [np.minimum(chances[taken], 1)]
