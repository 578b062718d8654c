"""Score rows in time order. A row's score depends on that row and a bounded number of earlier ones."""

from dataclasses import dataclass

import numpy as np

from streamrobust._core.sample import LARGEST
from streamrobust._engine.history import Window
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.series import sensor_states, trailing_means
from streamrobust._monitor.dynamics import Dynamics
from streamrobust._monitor.pace import Timed
from streamrobust._monitor.runs import LONGEST

SMOOTHED = 5  # pairs in a level. More would show fainter shifts, but show them later.
DEAD_SCORE = 1e6  # the least for a row with a stuck or silent sensor; it is above every threshold


@dataclass(frozen=True)
class Watched:
    """All rows of a window. The results of its earlier rows are not to be trusted."""

    stamps: np.ndarray
    breaks: np.ndarray  # the mask of the rows that come after a long gap in time
    states: np.ndarray  # of each watched cell: 0, `STUCK` or `SILENT`
    rows: np.ndarray  # of the watched columns, with gaps in place of those cells
    levels: np.ndarray

    def alarms(self, threshold: float) -> np.ndarray:
        """The mask of the rows whose level is above the threshold, or that have a dead sensor."""
        alarms = self.levels > threshold
        if self.states.any():
            alarms |= self.states.any(1)
        return alarms


@dataclass(frozen=True)
class Watch:
    n_columns: int
    columns: np.ndarray  # that are watched; the others had too few healthy values
    limits: np.ndarray  # (2, watched columns): the lengths from which equal and empty cells are a fault
    longest_step: float  # in seconds, between two rows that are joined
    dynamics: Dynamics
    usual: float  # the median level

    @property
    def history(self) -> int:
        return int(self.limits[self.limits <= LONGEST].max(initial=0)) + SMOOTHED

    def __call__(self, window: Window) -> Watched:
        timed = Timed.of(window, self.n_columns)
        breaks = timed.steps() > self.longest_step
        rows = timed.rows if len(self.columns) == self.n_columns else timed.rows.take(self.columns, 1)
        rows, states = without_dead_cells(rows, breaks, self.limits)
        n_unscored = self.history - SMOOTHED + 1 if window.first_row else 0  # these only tell the runs
        levels = levels_of(self.dynamics.distances(rows, breaks, n_unscored), breaks, self.usual)
        return Watched(timed.stamps, breaks, states, rows, levels)

    def scores(self, window: Window) -> np.ndarray:
        """Minus the smoothed squared distance of each of the window's own rows."""
        watched = self(window)
        sizes = np.exp(watched.levels) - 1
        if watched.states.any():
            sizes[watched.states.any(1)] += DEAD_SCORE
        return -sizes[window.n_earlier :]

    def labels(self, threshold: float, window: Window) -> np.ndarray:
        return np.where(self(window).alarms(threshold)[window.n_earlier :], -1, 1)


def without_dead_cells(
    rows: np.ndarray, breaks: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows with gaps for the cells of stuck sensors, which would hide other faults; and the states."""
    states = sensor_states(rows, breaks, np.where(limits > LONGEST, np.inf, limits))
    return as_floats(np.where(states, np.nan, rows)) if states.any() else rows, states


def levels_of(distances: np.ndarray, breaks: np.ndarray, usual: float) -> np.ndarray:
    return trailing_means(np.log(1 + np.minimum(distances, LARGEST)), breaks, SMOOTHED, usual)
