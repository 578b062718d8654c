"""Learn from rows in memory what to expect of a cell, and from how far off it is bad."""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.conditional import Conditional
from streamrobust._core.imputer import GaussianImputer, bad_rows
from streamrobust._core.ridge import add_ridge, fitted_ridge
from streamrobust._core.sample import FAR_CELL, LARGEST, QUARTILE
from streamrobust._core.ties import Marginals, dithered_whitener
from streamrobust._missing.cell_cuts import LOWEST, cell_cuts
from streamrobust._missing.em import MOST_STEPS, AcceleratedEM, maximized, whitened, whitener_of, with_prior
from streamrobust._search.partition import Limits
from streamrobust._search.prune import STEPS

ROUGHLY = 0.3  # of the sampling error: nearer its fixed point than this, a law fills gaps no better


@dataclass(frozen=True)
class CellFit:
    theta: np.ndarray  # the Gaussian of the good cells
    marginals: Marginals
    cuts: np.ndarray | None
    uses_gaps: bool
    ridged: bool = False  # for rows that are too few for their columns

    def law(self) -> Conditional:
        return Conditional.of(whitener_of(self.theta))

    def imputer(self) -> GaussianImputer:
        """Tied columns are dithered as in the search, so that a rare level is no bad cell."""
        whitener = dithered_whitener(self.theta[0], self.theta[1:], self.marginals.steps)[0]
        return GaussianImputer(Conditional.of(whitener), self.cuts, self.uses_gaps)

    def fitted(self, rows: np.ndarray, most_steps: int = MOST_STEPS) -> "CellFit":
        if self.ridged:
            return replace(self, theta=_ridged_em(rows, self.theta))
        em = AcceleratedEM(self.theta, ROUGHLY)
        for _ in range(most_steps):
            em.step(em.law().expectation(rows))
            if em.settled:
                break
        return replace(self, theta=em.theta)


def _ridged_em(rows: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """Schneider's regularized EM. The ridge is chosen anew in each step, as the gaps are filled better."""
    for _ in range(STEPS):
        law = Conditional.of(whitener_of(theta))
        expected = law.expectation(rows)
        theta = maximized(expected.moments, False)
        add_ridge(theta[1:], fitted_ridge(law.filled(rows)[0]) / len(rows))
        theta = with_prior(theta, expected)
    return theta


def first_fit(rows: np.ndarray, flag_cells: bool, uses_gaps: bool, limits: Limits, ridged: bool) -> CellFit:
    """From rows with NaN in their gaps, of which some may be bad."""
    rows = np.clip(rows, -LARGEST, LARGEST, dtype=float)
    marginals = Marginals.of(rows, np.arange(len(rows)))
    theta = np.vstack([marginals.medians, np.diag((marginals.spreads / QUARTILE) ** 2)])
    if not flag_cells:
        far = abs(rows - marginals.medians) > FAR_CELL * marginals.spreads
        return CellFit(theta, marginals, None, uses_gaps, ridged).fitted(np.where(far, np.nan, rows))
    cuts = np.full(rows.shape[1], LOWEST)
    fit = CellFit(theta, marginals, cuts, uses_gaps)
    for _ in range(STEPS):
        flagged = fit.imputer().law.examined(rows, cuts).flagged
        good = ~bad_rows(rows, flagged)
        fit = fit.fitted(np.where(flagged, np.nan, rows)[good], 1)
    return refitted(fit, rows[good], limits)


def refitted(fit: CellFit, rows: np.ndarray, limits: Limits) -> CellFit:
    """To rows among which no bad one is known. Cells are flagged and the law is fitted, in turn."""
    rows = np.clip(rows, -LARGEST, LARGEST, dtype=float)
    cuts = fit.cuts
    if cuts is None:
        return fit.fitted(rows)
    dithered = rows + np.random.default_rng(0).standard_normal(rows.shape) * fit.marginals.steps / 2
    for _ in range(STEPS):
        law = fit.imputer().law
        before = fit.theta
        residuals = law.examined(rows, cuts).residuals(dithered)
        tied = fit.marginals.steps * np.sqrt(law.precision.diagonal()) > law.scales
        cuts = cell_cuts(residuals, tied, limits.n_rows, limits.max_contamination)
        fit = replace(fit, cuts=cuts).fitted(np.where(law.examined(rows, cuts).flagged, np.nan, rows), 1)
        change = np.linalg.norm(whitened(fit.theta - before, law.whitener))
        if change < ROUGHLY * len(before) / np.sqrt(len(rows)):
            break
    return fit
