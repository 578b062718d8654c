"""Where the rows' times break off, or run backwards."""

from dataclasses import dataclass

import numpy as np

from streamrobust._engine.history import Window
from streamrobust._errors import BadValueError

LONG_GAP = 10.0  # times the step that nine in ten stay within


@dataclass(frozen=True)
class Timed:
    """The rows of a window, apart from their times."""

    rows: np.ndarray
    stamps: np.ndarray  # with no columns if the rows have no times

    @classmethod
    def of(cls, window: Window, n_columns: int) -> "Timed":
        """Refuses times that are missing, or that run backwards."""
        timed = cls(np.ascontiguousarray(window.x[:, :n_columns]), window.x[:, n_columns:])
        if timed.stamps.size:
            _check_order(timed, window.first_row)
        return timed

    def steps(self) -> np.ndarray:
        """The seconds since the row before; 0 for the first row, and if there are no times."""
        steps = np.zeros(len(self.rows))
        if self.stamps.size:
            steps[1:] = np.diff(self.stamps[:, 0]) + np.diff(self.stamps[:, 1]) / 1e9
        return steps


def longest_step(steps: np.ndarray) -> float:
    """Rows that lie more seconds apart are not joined. Infinite if no two times differ."""
    positive = steps[steps > 0]
    return LONG_GAP * float(np.quantile(positive, 0.9, method="lower")) if len(positive) else np.inf


def _check_order(timed: Timed, first_row: int) -> None:
    missing = np.flatnonzero(np.isnan(timed.stamps[:, 0]))
    if len(missing):
        raise BadValueError(
            f"Row {first_row + missing[0]:,} has no time (rows count from 0). Give it one, or leave it out."
        )
    steps = timed.steps()
    backward = np.flatnonzero(steps < 0)
    if len(backward):
        raise BadValueError(
            f"The times run backwards at row {first_row + backward[0]:,} (rows count from 0), by "
            f"{-steps[backward[0]]:,.6g}. Sort the rows by time. If the clocks were set back there, give the "
            "times with their offset from UTC."
        )
