"""What a Gaussian expects of a row's cells, given the others."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from streamrobust._core.moments import Moments
from streamrobust._core.whitener import Whitener
from streamrobust._kernels.cells import FARTHEST, fill_gaps, flag_cells
from streamrobust._kernels.fills import WILD, robust_means
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.hashing import row_draws
from streamrobust._kernels.rows import complete_rows

NORMALS = ndtri((np.arange(4096) + 0.5) / 4096)  # noise is drawn from this table, which stays in the cache


@dataclass(frozen=True)
class Expectation:
    """The result of an E-step."""

    moments: Moments  # of the rows, in expectation over their gaps
    unseen: np.ndarray  # the part of that scatter which comes from the gaps' conditional covariance


@dataclass(frozen=True)
class Examined:
    """Which cells are flagged, and what is expected of each. Every array has an entry for each cell."""

    flagged: np.ndarray
    expected: np.ndarray  # the cell's mean, given the row's other unflagged cells
    spreads: np.ndarray  # the cell's standard deviation, given those cells

    @np.errstate(over="ignore")
    def residuals(self, rows: np.ndarray) -> np.ndarray:
        """How many deviations each cell lies from its expected value; NaN for a gap."""
        return np.where(np.isfinite(rows), (rows - self.expected) / self.spreads, np.nan)


@dataclass(frozen=True)
class Conditional:
    """A Gaussian, in the form that gives the law of some cells of a row given the other cells."""

    whitener: Whitener
    scales: np.ndarray  # the columns' standard deviations
    precision: np.ndarray  # the inverse of the correlation matrix

    @classmethod
    def of(cls, whitener: Whitener) -> "Conditional":
        scales = np.hypot.reduce(whitener.root, axis=0)
        half = whitener.whitening * scales[:, None]
        return cls(whitener, scales, half @ half.T)

    def _fill(
        self, rows: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        weights = np.ones(len(rows)) if weights is None else weights
        return fill_gaps(as_floats(rows), weights, self.whitener.centre, self.scales, self.precision)

    def filled(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows with conditional means in their gaps, and each row's number of gaps."""
        filled, n_gaps, _, _ = self._fill(rows)
        return as_floats(filled), n_gaps

    @np.errstate(over="ignore", invalid="ignore")
    def drawn(self, rows: np.ndarray, first_row: int, loudness: float) -> np.ndarray:
        """The rows with conditional draws in their gaps, which follow from the rows' numbers.

        By Matheron's rule, a draw is noise plus the conditional mean of the row less that noise. So dependent
        columns stay exactly so. A `loudness` below 1 shrinks the draws toward the mean.
        """
        incomplete = np.flatnonzero(~complete_rows(rows))
        rank = self.whitener.rank
        noise = row_draws(first_row + incomplete, rank, loudness * NORMALS) @ self.whitener.root[:rank]
        given = rows[incomplete]
        noise += self.filled(given - noise)[0]
        result = rows.astype(float)
        result[incomplete] = np.where(np.isfinite(given), given, noise)
        return result

    @np.errstate(over="ignore", invalid="ignore")
    def expectation(self, rows: np.ndarray, weights: np.ndarray | None = None) -> Expectation:
        """The E-step of the EM algorithm: the rows' moments, in expectation over their gaps."""
        whitener = self.whitener
        filled, _, spread, _ = self._fill(rows, weights)
        spread *= np.outer(self.scales, self.scales)
        if whitener.rank < len(spread):  # the whitener's tiny unit off the subspace is no variance
            onto = whitener.whitening[:, : whitener.rank] @ whitener.root[: whitener.rank]
            spread = onto.T @ spread @ onto
        summed = Moments.of(as_floats(filled), np.ones(len(rows), bool), weights)
        return Expectation(replace(summed, scatter=summed.scatter + spread), spread)

    def log_volume_of_gaps(self, rows: np.ndarray) -> float:
        """The sum over the rows of log det 2πC, where C is the covariance of a row's gaps given its cells."""
        log_variances = np.log(2 * np.pi) + 2 * np.log(self.scales)
        gaps_by_column = (~np.isfinite(rows)).sum(0)
        _, _, _, log_precision = self._fill(rows)
        return float(gaps_by_column @ log_variances - log_precision)

    @np.errstate(over="ignore", invalid="ignore")
    def standardized(self, rows: np.ndarray) -> np.ndarray:
        """Each cell's deviations from its column's mean; NaN for a gap."""
        z = np.clip((rows - self.whitener.centre) / self.scales, -FARTHEST, FARTHEST)
        z[np.isinf(rows)] = np.nan
        return z

    def robustly_filled(self, rows: np.ndarray) -> np.ndarray:
        """As `filled`, but a cell counts less as it grows wild, or as the other cells contradict it."""
        z = self.standardized(rows)
        pulls = np.where(abs(z) <= WILD, z, 0) @ self.precision
        means = self.whitener.centre + robust_means(z, pulls, self.precision) * self.scales
        return np.where(np.isnan(z), means, rows)

    @np.errstate(over="ignore", invalid="ignore")
    def examined(
        self, rows: np.ndarray, cuts: np.ndarray, suspects: np.ndarray | None = None, usual: float = np.inf
    ) -> Examined:
        """Flag the cells that lie beyond their columns' cuts from what the other cells lead one to expect.

        The search starts from the `suspects`, or else from the cells that lie so far from their means.
        Cells beyond `usual` deviations from their means widen the spreads of the cells that go with them.
        """
        z = self.standardized(rows)
        aside = ~(abs(z) <= cuts) if suspects is None else suspects | np.isnan(z)
        pulls = np.where(aside, 0, z) @ self.precision
        flagged, means, variances = flag_cells(z, aside, pulls, self.precision, cuts, usual)
        return Examined(
            flagged=flagged,
            expected=self.whitener.centre + means * self.scales,
            spreads=np.sqrt(variances) * self.scales,
        )
