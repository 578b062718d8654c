"""How long a healthy sensor stays at one value, or stays silent."""

from dataclasses import dataclass

import numpy as np

SHORTEST = 10  # rows in a run that is a fault
MARGIN = 4  # times the usual longest run, and one more row: healthy runs stay short of that
LONGEST = 1000  # rows that a score looks back; a column that would need more is never at fault
PERIODS = 5  # of the healthy rows. Faults in two of them do not move the median.


@dataclass(frozen=True)
class Runs:
    """Each column's longest runs of equal and of empty cells, in some consecutive periods of healthy rows."""

    sizes: np.ndarray  # the periods' numbers of rows
    longest: np.ndarray  # (periods, 2, columns): of equal cells, and of empty ones

    @classmethod
    def of(
        cls, rows: np.ndarray, breaks: np.ndarray, weight: float, limits: np.ndarray | None = None
    ) -> "Runs":
        """Each of the rows stands for `weight` rows. Runs that reach earlier rows' `limits` do not count."""
        starts = np.unique(np.arange(PERIODS) * len(rows) // PERIODS)
        unbroken = _run_lengths(breaks)
        longest = np.empty((len(starts), 2, rows.shape[1]))
        for j, column in enumerate(rows.T):
            is_empty = ~np.isfinite(column)
            cells = np.where(is_empty, np.inf, column)
            lengths = _run_lengths(breaks | np.append(True, cells[1:] != cells[:-1]))
            # A run that fills most of the rows between two breaks may well have gone on for much longer.
            lengths = np.where((lengths >= SHORTEST) & (2 * lengths > unbroken), LONGEST, lengths)
            if limits is not None:
                lengths = lengths * (lengths < limits[is_empty.astype(int), j])
            longest[:, 0, j] = np.maximum.reduceat(lengths * ~is_empty, starts)
            longest[:, 1, j] = np.maximum.reduceat(lengths * is_empty, starts)
        return cls(weight * np.diff(starts, append=len(rows)), longest)

    def __add__(self, later: "Runs") -> "Runs":
        """The shortest neighbouring periods are joined, so that there are never more than `PERIODS`."""
        sizes = [*self.sizes, *later.sizes]
        longest = [*self.longest, *later.longest]
        while len(sizes) > PERIODS:
            i = int(np.argmin(np.add(sizes[:-1], sizes[1:])))
            sizes[i : i + 2] = [sizes[i] + sizes[i + 1]]
            longest[i : i + 2] = [np.maximum(longest[i], longest[i + 1])]
        return Runs(np.array(sizes), np.array(longest))

    def limits(self) -> np.ndarray:
        """(2, columns): the lengths from which a run is a fault. One above `LONGEST` stands for never."""
        usual = np.quantile(self.longest, 0.5, axis=0, weights=self.sizes, method="inverted_cdf")
        return np.maximum(MARGIN * (usual + 1), SHORTEST)


def _run_lengths(begins: np.ndarray) -> np.ndarray:
    """For each row, the whole length of its run. `begins` marks each run's first row."""
    numbers = np.cumsum(begins)
    return np.bincount(numbers)[numbers]
