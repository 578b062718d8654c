"""Columns of the input that are copied into an output, in step with its rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, StorageError
from streamrobust._formats.arrow import pyarrow
from streamrobust._formats.contents import find, pick
from streamrobust._io.clocks import as_periods, as_series
from streamrobust._io.sources import Source

# A text file's column is given a type only if no cell loses by it, as `007` or a long number would. All cells
# must follow one way of writing decimals, or `1.1` and `1.10` would become the same number.
DECIMALS = [r"(\.\d*[1-9])?", r"\.(0|\d*[1-9])", *(rf"\.\d{{{places}}}" for places in range(1, 19))]
NUMERALS = {
    r"^(0|-?[1-9]\d{0,17})$": "int64",
    **{rf"^-?(0|[1-9]\d{{0,14}})({decimals}|(\.\d+)?[eE][-+]\d+)$": "float64" for decimals in DECIMALS},
}


@dataclass(frozen=True)
class Kept:
    names: tuple[str, ...]
    batches: Callable[[], Iterator[list[Any]]]  # of Arrow's arrays
    are_text: bool = False  # whether their types are unknown

    @classmethod
    def of(cls, source: Source, names: Sequence[str]) -> "Kept | None":
        return cls.at(source, kept_positions(source, names)) if len(names) else None

    @classmethod
    def at(cls, source: Source, positions: Sequence[int]) -> "Kept":
        copies = source.copies
        assert copies is not None
        pyarrow()  # or refuse at once
        return cls(pick(copies.names, positions), partial(_batches, source, positions), copies.are_text)

    def tables(self) -> Iterator[Any]:
        pa = pyarrow()
        return (pa.table(columns, list(map(str, range(len(columns))))) for columns in self.batches())

    def in_step(self) -> Callable[[int], list[Any]]:
        """A function that gives the columns of so many further rows."""
        tables = self.tables()
        held: list[Any] = []

        def take(count: int) -> list[Any]:
            while not held or sum(len(table) for table in held) < count:
                table = next(tables, None)
                if table is None:
                    raise StorageError(
                        "The data has lost rows since it was opened. Run again once it is still."
                    )
                held.append(table)
            table = pyarrow().concat_tables(held)
            held[:] = [table.slice(count)]
            return table.slice(0, count).columns

        return take

    def rows(self, numbers: np.ndarray) -> "Kept":
        """Only these rows, in this order, and in memory."""
        ordered = np.sort(numbers)
        start = 0
        pieces: list[Any] = []
        for table in self.tables():
            first, last = np.searchsorted(ordered, [start, start + len(table)])
            if last > first or not pieces:
                pieces.append(table.take(ordered[first:last] - start))
            start += len(table)
            if start > ordered.max(initial=-1):
                break
        columns = pyarrow().concat_tables(pieces).take(np.searchsorted(ordered, numbers)).columns
        return Kept(self.names, lambda: iter([columns]), self.are_text)

    def typed(self) -> "Kept":
        """With the columns of a text file that hold only plain numbers as numbers. That takes a read."""
        if not self.are_text:
            return self
        types = self.plain_types()

        def batches() -> Iterator[list[Any]]:
            for columns in self.batches():
                yield [column.cast(kind) for column, kind in zip(columns, types, strict=True)]

        return Kept(self.names, batches)

    def plain_types(self) -> list[str]:
        """For each column of text, the type of the first of the `NUMERALS` that all its cells match."""
        pc = pyarrow(".compute")

        def fits(column: Any, pattern: str) -> bool:
            return pc.all(pc.match_substring_regex(column, pattern), min_count=0).as_py()

        fitting = [list(NUMERALS) for _ in self.names]
        for columns in self.batches():
            for j, column in enumerate(columns):
                fitting[j] = [pattern for pattern in fitting[j] if fits(column, pattern)]
        return [NUMERALS[patterns[0]] if patterns else "string" for patterns in fitting]


def kept_positions(source: Source, names: Sequence[str]) -> list[int]:
    """Among the source's copies. A wrong name is refused."""
    if source.copies is None:
        raise BadValueError("This kind of data has no columns to keep. Save it as Parquet or CSV.")
    if not source.copies.names and len(source.array.shape) == 3:
        raise BadValueError(
            f"The data is an image, whose pixels have no column {names[0]!r}. Pass a table, or an image "
            "with that coordinate."
        )
    return [find(name, source.copies.names) for name in dict.fromkeys(names)]


def _batches(source: Source, positions: Sequence[int]) -> Iterator[list[Any]]:
    source.require_order("kept columns would go with the wrong rows")
    assert source.copies is not None
    frequencies = [source.copies.frequencies.get(name) for name in pick(source.copies.names, positions)]
    return (list(map(_with_periods, columns, frequencies)) for columns in source.copies.batches(positions))


def _with_periods(column: Any, frequency: str | None) -> Any:
    """Arrow reads periods as their ordinals, unless pandas happens to have told it their type."""
    if frequency is None:
        return column
    return pyarrow().array(as_periods(as_series(column), frequency).array)


def as_text(column: Any) -> Any:
    """Any of Arrow's arrays as one of strings."""
    if pyarrow(".types").is_duration(column.type) or hasattr(column.type, "freq"):  # Arrow would give counts
        times = as_series(column)
        return pyarrow().array(list(map(str, times)), "string", mask=times.isna().to_numpy())
    try:
        return column.cast("string")
    except (NotImplementedError, ValueError):
        return pyarrow().array([None if cell is None else str(cell) for cell in column.to_pylist()], "string")
