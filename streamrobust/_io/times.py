"""Sources whose rows end with their time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrobust._io.sources import Source

STAMP_COLUMNS = 2  # that end a timed row: its whole seconds, and its nanoseconds


@dataclass(frozen=True)
class Clock:
    """Turns stamps back into the times that the user gave."""

    def times(self, stamps: np.ndarray) -> Any:
        return (stamps[:, 0].astype("i8") * 10**9 + stamps[:, 1].astype("i8")).view("M8[ns]")


@dataclass(frozen=True)
class TimedTable:
    source: Source  # the features; and if there are times, each row's whole seconds and nanoseconds
    features: Source
    clock: Clock | None


def with_times(features: Source, name: str | None) -> TimedTable:
    if name is None:
        return TimedTable(features, features, None)
    copies = features.copies
    assert copies is not None
    cells = np.concatenate([c.to_numpy() for (c,) in copies.batches([copies.names.index(name)])])
    stamps = np.column_stack(np.divmod(cells.astype("M8[ns]").view("i8"), 10**9))
    rows = features.reader()(0, features.n_rows)
    rows = rows if features.columns is None else rows[:, features.columns]
    return TimedTable(Source(np.column_stack([rows, stamps])), features, Clock())
