"""What becomes of a row's missing and bad cells before the rule sees it."""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.conditional import Conditional
from streamrobust._core.whitener import Whitener
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.rows import complete_rows


@dataclass(frozen=True)
class Imputed:
    """Rows as the rule sees them. A row that counts as missing keeps a gap, so that its results are NaN."""

    trusted: np.ndarray  # the rows with NaN in their bad cells
    filled: np.ndarray  # the trusted rows with conditional means in all gaps
    n_gaps: np.ndarray | None = None  # in each trusted row; None if no row has a gap


@dataclass(frozen=True)
class Imputer:
    """The identity: every cell is trusted, and an incomplete row does not count."""

    def __call__(self, rows: np.ndarray, law: Conditional | None = None) -> Imputed:
        """Any gaps are filled by `law`, or else by the imputer's own law."""
        return Imputed(rows, rows)

    def bad(self, rows: np.ndarray) -> np.ndarray:
        """The mask of the bad cells."""
        return np.zeros(rows.shape, bool)

    def drawn(self, rows: np.ndarray, first_row: int, loudness: float = 1.0) -> np.ndarray:
        """The rows as the search sees them: with noise in their gaps, so that they look complete."""
        return rows

    def under(self, whitener: Whitener) -> "Imputer":
        """This imputer, with the whitener's mean and covariance as its law."""
        return self


@dataclass(frozen=True)
class GaussianImputer(Imputer):
    """Gives each gap, and each bad cell, its mean given the row's other cells."""

    law: Conditional
    cuts: np.ndarray | None  # for each column, if bad cells are flagged
    uses_gaps: bool  # whether an incomplete row counts

    def __call__(self, rows: np.ndarray, law: Conditional | None = None) -> Imputed:
        trusted = self._without_bad_cells(rows)
        if complete_rows(trusted).all():
            return Imputed(rows, rows)
        filled, n_gaps = (law or self.law).filled(trusted)
        ignored = self._missing_rows(rows)
        if ignored.any():
            filled = as_floats(np.where(ignored[:, None], np.nan, filled))
        return Imputed(trusted=trusted, filled=filled, n_gaps=n_gaps)

    def bad(self, rows: np.ndarray) -> np.ndarray:
        """A row in which most cells would be flagged has no bad cell: the rule keeps or drops it whole."""
        if self.cuts is None:
            return super().bad(rows)
        flagged = self.law.examined(rows, self.cuts).flagged
        flagged[bad_rows(rows, flagged)] = False
        return flagged

    def drawn(self, rows: np.ndarray, first_row: int, loudness: float = 1.0) -> np.ndarray:
        drawn = self.law.drawn(self._without_bad_cells(rows), first_row, loudness)
        drawn[self._missing_rows(rows)] = np.nan
        return as_floats(drawn)

    def under(self, whitener: Whitener) -> "GaussianImputer":
        return replace(self, law=Conditional.of(whitener))

    def _without_bad_cells(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.cuts is None else as_floats(np.where(self.bad(rows), np.nan, rows))

    def _missing_rows(self, rows: np.ndarray) -> np.ndarray:
        """The mask of the rows that count as missing."""
        if not self.uses_gaps:
            return ~complete_rows(rows)
        empty = ~np.isfinite(rows[:, 0])  # the first column rules out most rows
        empty[empty] = ~np.isfinite(rows[empty]).any(1)
        return empty


def bad_rows(rows: np.ndarray, flagged: np.ndarray) -> np.ndarray:
    """The mask of the rows in which more than half of the present cells are flagged."""
    return 2 * flagged.sum(1) > np.isfinite(rows).sum(1)
