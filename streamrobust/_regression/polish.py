"""Tukey's median polish, for the terms that few rows decide: levels, and columns with few values.

A search would drop a rare level as a group of outliers. So those terms are fitted by medians, as in Maronna
and Yohai's M-S estimator.
"""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.sample import EVEN_ROWS
from streamrobust._regression.bisquare import quantile
from streamrobust._regression.design import Design

SWEEPS = 2  # the second mends what overlapping levels left


@dataclass(frozen=True)
class Polish:
    medians: np.ndarray  # of the dense columns
    discrete: np.ndarray  # the numeric terms that have one value in most rows, or only two values
    continuous: np.ndarray  # and the others

    @classmethod
    def of(cls, design: Design) -> "Polish":
        dense = design.dense[:EVEN_ROWS]
        medians = np.quantile(dense, 0.5, axis=0, method="lower")
        has_two_values = ((dense == dense.min(0)) | (dense == dense.max(0))).all(0)
        is_discrete = has_two_values | ((dense == medians).mean(0) > 0.5)
        return cls(medians, np.flatnonzero(is_discrete)[1:], np.flatnonzero(~is_discrete))

    def effects(self, design: Design) -> np.ndarray:
        """Those of the constant and the polished terms: a column for each continuous term, and last for y."""
        effects = np.zeros((design.n_terms, len(self.continuous) + 1))
        effects[0] = [*self.medians[self.continuous], quantile(design.y, design.weights, 0.5)]
        for j, values in enumerate([*(design.dense[:, term] for term in self.continuous), design.y]):
            effects[:, j] = self(replace(design, y=values), effects[:, j])
        return effects

    def __call__(self, design: Design, coefficients: np.ndarray) -> np.ndarray:
        """Coefficients that leave each level a median residual of zero. Any term may change, free or not."""
        coefficients = coefficients.copy()
        residuals = design.residuals(coefficients)
        for _ in range(SWEEPS):
            for levels in design.levels.T:
                effects = _medians(residuals, design.weights, levels, design.n_terms)
                coefficients += effects
                residuals -= effects[levels]
            for term in self.discrete:
                offsets = design.dense[:, term] - self.medians[term]
                rows = np.flatnonzero(offsets)
                if len(rows):
                    slope = quantile(residuals[rows] / offsets[rows], design.weights[rows], 0.5)
                    coefficients[term] += slope
                    coefficients[0] -= slope * self.medians[term]
                    residuals -= slope * offsets
        return coefficients


def _medians(values: np.ndarray, weights: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Each group's weighted median, which is one of its values; zero if it has none."""
    totals = np.bincount(groups, weights, n_groups)
    order = np.lexsort((values, groups))
    shares = np.cumsum(weights[order] / totals[groups[order]])  # each group adds 1
    medians = np.zeros(n_groups)
    medians[totals > 0] = values[order[np.searchsorted(shares, np.arange(np.count_nonzero(totals)) + 0.5)]]
    return medians
