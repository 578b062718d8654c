"""The search for the line whose residuals have the smallest M-scale, which is the S-estimate."""

import numpy as np

from streamrobust._regression import bisquare
from streamrobust._regression.joint import Joint
from streamrobust._regression.polish import Polish
from streamrobust._regression.reweighting import Problem

STEPS = 6  # from each start; by then the scales show which start is the best


def s_estimate(problem: Problem, joint: Joint, polish: Polish) -> np.ndarray:
    """The best of three starts: least squares on all rows, the same on their central half, and no slopes."""
    design = problem.design
    rows = joint.rows(design)
    sizes = abs(rows - np.median(rows, axis=0))
    spreads = np.quantile(sizes, 0.75, axis=0)
    distances = np.hypot.reduce(sizes / np.where(spreads > 0, spreads, 1), axis=1)
    subsets = np.ones(len(rows)), 1.0 * (distances <= np.median(distances))
    starts = [polish(design, problem.least_squares(subset)) for subset in subsets]
    found = [_descend(problem, start) for start in [*starts, joint.effects[:, -1]]]
    return min(found, key=lambda coefficients: problem.m_scale(design.residuals(coefficients)))


def _descend(problem: Problem, start: np.ndarray) -> np.ndarray:
    """Each step lowers the M-scale. The start may use terms that are not free, and the result does not."""
    residuals = problem.design.residuals(start)
    coefficients = np.zeros(len(start))
    for _ in range(STEPS):
        cut = bisquare.cut_for(0.5) * problem.m_scale(residuals)
        coefficients = problem.refit(coefficients, bisquare.weight(residuals, cut))
        residuals = problem.design.residuals(coefficients)
    return coefficients
