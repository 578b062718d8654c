"""Sources whose rows end with their time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from streamrobust._errors import BadValueError
from streamrobust._formats.contents import Copies, find
from streamrobust._formats.copies import in_steps
from streamrobust._formats.files import Scratch
from streamrobust._formats.mapped import Mapped
from streamrobust._io.clocks import (
    STAMP_COLUMNS,
    Clock,
    Dates,
    Durations,
    Numbers,
    Periods,
    Timestamps,
    as_series,
)
from streamrobust._io.extended import Extension, extended
from streamrobust._io.sources import Source, source_of
from streamrobust._io.time_text import DateText, begins_with_date, settle_spelling

__all__ = ["STAMP_COLUMNS", "Clock", "TimedTable", "unused_times", "with_times"]


@dataclass(frozen=True)
class TimedTable:
    source: Source  # the features; and if there are times, each row's whole seconds and nanoseconds
    features: Source
    clock: Clock | None

    @property
    def date_format(self) -> str | None:
        """That of times which are written as text, if they tell it."""
        clock = self.clock
        return clock.date_format if isinstance(clock, DateText) and not clock.is_guess else None


def with_times(features: Source, name: str | None, usual_format: str | None = None) -> TimedTable:
    """The rows with the times in the column or index `name`; by default, in an index that holds times.

    Dates that could have the day or the month first are read in the `usual_format`.
    """
    copies = features.copies
    if name is not None and features.image_shape:
        raise BadValueError("An image's pixels have no times. Pass a table with a row for each time.")
    if name is not None and copies is None:
        raise BadValueError("This kind of data has no column of times. Save it as Parquet or CSV.")
    position = None
    if copies is not None:
        position = copies.time_index if name is None else find(name, copies.names)
    if copies is None or position is None:
        features.require_order(
            "without times nothing tells which row follows which",
            "Or sort it by a column of times, and name that with `time`.",
        )
        return TimedTable(features, features, None)
    clock = _clock_of(copies, position, usual_format)
    stamps = _stamps(features, position, clock)
    return TimedTable(extended(features, stamps, _Stamping(copies.names[position])), features, clock)


def unused_times(features: Source) -> list[str]:
    """The columns of dates that were left out of a table whose index holds no times."""
    copies = features.copies
    if copies is None or copies.time_index is not None or features.inventory is None:
        return []
    left_out = [j for j, name in enumerate(copies.names) if name in features.inventory.not_numbers]
    firsts = {copies.names[j]: next(filter(len, _pieces(copies, j)), None) for j in left_out}
    return [name for name, cells in firsts.items() if cells is not None and begins_with_date(cells)]


def _pieces(copies: Copies, position: int) -> Iterator[pd.Series]:
    """The column, a few rows at a time; at least one piece."""
    columns = copies.series(position) if copies.series else (cells for (cells,) in copies.batches([position]))
    for column in map(as_series, columns):
        for rows in in_steps(len(column)):
            yield column.iloc[rows].reset_index(drop=True)


def _clock_of(copies: Copies, position: int, usual_format: str | None) -> Clock:
    """The column's type tells. For text and Python's objects, its first cells do."""
    name = copies.names[position]
    if name in copies.frequencies:
        return Periods(copies.frequencies[name])
    pieces = _pieces(copies, position)
    first = next(pieces)
    dtype = first.dtype
    if isinstance(dtype, pd.PeriodDtype):
        return Periods(first.array.freqstr)
    if dtype.kind == "M":
        return Timestamps(first.dt.tz)
    if dtype.kind == "m":
        return Durations()
    if dtype.kind in "iuf":
        return Numbers(are_floats=dtype.kind == "f")
    first = next((piece for piece in chain([first], pieces) if piece.notna().any()), first)
    if pd.api.types.infer_dtype(first) == "date":
        return Dates()
    return settle_spelling(chain([first], pieces), name, usual_format)


def _stamps(features: Source, position: int, clock: Clock) -> Source:
    """Tasks read the times by themselves if they can. Those of a text file go into a temporary file."""
    copies = features.copies
    assert copies is not None
    if copies.converted and not features.in_memory:
        return source_of(copies.converted(position, clock))
    blocks = _checked_stamps(copies, position, clock)
    if features.in_memory:
        return Source(np.concatenate(list(blocks)))
    stamps = Mapped(Scratch(), (0, STAMP_COLUMNS), clock.dtype)
    for block in blocks:
        stamps = stamps.extended(block)
    return source_of(stamps)


def _checked_stamps(copies: Copies, position: int, clock: Clock) -> Iterator[np.ndarray]:
    first_row = 0
    for cells in _pieces(copies, position):
        stamps = clock.stamps(cells)
        _refuse_unreadable(stamps, first_row, copies.names[position], cells)
        first_row += len(cells)
        yield stamps


@dataclass(frozen=True)
class _Stamping(Extension):
    name: str  # of the column of times
    width = STAMP_COLUMNS

    def dtype(self, of_rows: np.dtype) -> np.dtype:
        return np.dtype(float)

    def join(self, rows: np.ndarray, further: np.ndarray | None, first_row: int) -> np.ndarray:
        assert further is not None
        _refuse_unreadable(further, first_row, self.name)
        return np.column_stack([rows, further])


def _refuse_unreadable(stamps: np.ndarray, first_row: int, name: str, cells: Any = None) -> None:
    """The message quotes the cell, if the `cells` are at hand."""
    unreadable = np.flatnonzero(np.isinf(stamps[:, 0]))
    if not len(unreadable):
        return
    row = int(unreadable[0])
    quoted = "" if cells is None else f": {str(cells.iloc[row])[:80]!r}"
    raise BadValueError(
        f"In {name!r}, the time of row {first_row + row:,} (rows count from 0) cannot be read{quoted}. Write "
        "all times in one way, such as 2026-12-31 14:00:00, and all with an offset from UTC or all without."
    )
