"""A sample of rows in time order: all of them, or segments of consecutive rows from all over the table."""

import math
from dataclasses import dataclass

import numpy as np

from streamrobust._engine.history import Window, Windowed
from streamrobust._engine.memory import SAMPLE_SHARE, joined
from streamrobust._engine.passes import Passes
from streamrobust._engine.steps import Steps, one_pass
from streamrobust._monitor.pace import Timed

MOST_ROWS = 250_000  # tell a rate of 1 in 10,000 to within a third,
ALARMS = 100  # and a lower rate gets a sample with so many false alarms, if there is room
COPIES = 4  # of the sample at once, where its pairs count as two
ROW_BYTES = 64  # of masks, distances and levels, for each of its rows
SEGMENTS = 40  # at least, so that each fold has rows from several times
SEGMENT_ROWS = (256, 2048)  # the longest holds any healthy run that matters


@dataclass(frozen=True)
class Series:
    rows: np.ndarray
    steps: np.ndarray  # the seconds since the row before, which may not be in the sample
    begins: np.ndarray  # the mask of each segment's first row
    n_rows: int  # that it was drawn from

    @property
    def weight(self) -> float:
        """The number of rows that each stands for."""
        return self.n_rows / len(self.rows)


@dataclass(frozen=True)
class Segments:
    rows: list[np.ndarray]
    steps: list[np.ndarray]


@dataclass(frozen=True)
class Segmenting(Windowed[Segments]):
    """Takes `length` rows from each of the `starts`, and checks the times of all rows."""

    name = "rows"
    n_columns: int
    starts: np.ndarray
    length: int

    @property
    def history(self) -> int:
        return 1

    def of_window(self, window: Window) -> Segments:
        timed = Timed.of(window, self.n_columns)
        places = np.arange(window.n_earlier, len(window.x))
        numbers = window.first_row + places
        n_begun = np.searchsorted(self.starts, numbers, side="right")
        places = places[(n_begun > 0) & (numbers < self.starts[n_begun - 1] + self.length)]
        if not len(places):
            return Segments([], [])
        return Segments([timed.rows[places].astype(float)], [timed.steps()[places]])


def draw_series(data: Passes, n_columns: int, rate: float, rng: np.random.Generator) -> Steps[Series]:
    """In one pass. Each segment lies at a random place within its share of the rows, to miss no cycle."""
    n_rows = data.source.n_rows
    room = SAMPLE_SHARE * data.memory_limit / (8 * n_columns * COPIES + ROW_BYTES) * 2
    size = int(min(max(MOST_ROWS, ALARMS / rate), room))
    if n_rows <= size:
        length = n_rows
        starts = np.zeros(1, int)
    else:
        length = min(int(np.clip(size // SEGMENTS, *SEGMENT_ROWS)), size)
        bounds = np.linspace(0, n_rows, math.floor(size / length) + 1).astype(int)
        starts = rng.integers(bounds[:-1], bounds[1:] - length, endpoint=True)
    segments = (yield from one_pass(data, Segmenting(n_columns, starts, length))).result
    assert segments is not None
    rows = joined(segments.rows)
    return Series(rows, joined(segments.steps), np.arange(len(rows)) % length == 0, n_rows)
