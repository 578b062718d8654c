"""What becomes of a row's missing and bad cells before the rule judges it."""

from dataclasses import dataclass

import numpy as np

from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.rows import complete_rows
from streamrobust._stats.conditional import Conditional


@dataclass(frozen=True)
class Seen:
    """Rows as the rule sees them. One that does not count keeps a gap, so that its results are NaN."""

    trusted: np.ndarray  # with NaN in their bad cells,
    filled: np.ndarray  # and then conditional means in all gaps
    n_gaps: np.ndarray | None = None  # that each row had, if any had some


@dataclass(frozen=True)
class Cells:
    law: Conditional
    cuts: np.ndarray | None  # for each column, if bad cells are flagged
    uses_gaps: bool  # whether an incomplete row counts

    def bad(self, rows: np.ndarray) -> np.ndarray:
        """The mask of the bad cells. One of the `bad_rows` has none, and is left to the rule."""
        if self.cuts is None:
            return np.zeros(rows.shape, bool)
        flagged = self.law.examined(rows, self.cuts).flagged
        flagged[bad_rows(rows, flagged)] = False
        return flagged

    def trusted(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.cuts is None else as_floats(np.where(self.bad(rows), np.nan, rows))

    def ignored(self, rows: np.ndarray) -> np.ndarray:
        """The mask of the rows that count as missing."""
        if not self.uses_gaps:
            return ~complete_rows(rows)
        empty = ~np.isfinite(rows[:, 0])  # the first column rules out most rows
        empty[empty] = ~np.isfinite(rows[empty]).any(1)
        return empty

    def drawn(self, rows: np.ndarray, first_row: int, loudness: float = 1.0) -> np.ndarray:
        """The rows as the search sees them: with noise in their gaps, so that they look complete."""
        drawn = self.law.drawn(self.trusted(rows), first_row, loudness)
        drawn[self.ignored(rows)] = np.nan
        return as_floats(drawn)


def bad_rows(rows: np.ndarray, flagged: np.ndarray) -> np.ndarray:
    """The mask of those with more flagged cells than others."""
    return 2 * flagged.sum(1) > np.isfinite(rows).sum(1)


def seen(rows: np.ndarray, cells: Cells | None, law: Conditional | None = None) -> Seen:
    """The gaps are filled by `law`, or else by that of `cells`."""
    trusted = rows if cells is None else cells.trusted(rows)
    if cells is None or complete_rows(trusted).all():
        return Seen(rows, rows)
    filled, n_gaps = (law or cells.law).filled(trusted)
    if (ignored := cells.ignored(rows)).any():
        filled = as_floats(np.where(ignored[:, None], np.nan, filled))
    return Seen(trusted, filled, n_gaps)
