"""Put further columns beside a table's own, wherever they are stored, so that one pass reads them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamrobust._engine.rowwise import map_table
from streamrobust._engine.targets import aligned, check_in_step
from streamrobust._formats.categories import NO_CODE
from streamrobust._io.categories import stored_codes
from streamrobust._io.extended import Extension, extended
from streamrobust._io.sources import DaskSource, Source, source_of
from streamrobust._kernels.floats import as_floats


@dataclass(frozen=True)
class Column:
    name: str  # for messages
    place: Source | int  # a source of its own, or its position among the table's stored columns
    codes: Mapping[str, int] | None = None  # of a category. A source of its own holds codes, and not keys.


def side_by_side(features: Source, columns: Sequence[Column], memory_limit: int) -> Source:
    """The rows of `features`, each followed by its cells in these columns."""
    stored = [column.place for column in columns if isinstance(column.place, int)]
    table = features
    if stored:
        table = replace(features, columns=(*(features.columns or range(features.width)), *stored), names=None)
    for column in columns:
        if isinstance(column.place, Source):
            further = aligned(column.place, features.n_rows, memory_limit, column.name)
            check_in_step(features, further)
            table = _beside(table, further, column.codes is not None, memory_limit)
    as_read = np.argsort([isinstance(column.place, Source) for column in columns], kind="stable")
    order = (*range(features.n_columns), *(features.n_columns + np.argsort(as_read)).tolist())
    codes = {
        j: column.codes
        for j, column in enumerate(columns, features.n_columns)
        if column.codes is not None and isinstance(column.place, int)
    }
    if codes or order != tuple(sorted(order)):
        table = extended(table, None, _Arranging(order, codes))
    return replace(
        table, features=features, names=features.names, image_shape=features.image_shape, grid=features.grid
    )


def _beside(table: Source, further: Source, are_codes: bool, memory_limit: int) -> Source:
    """Tasks cannot read a Dask array, so if either is one, both become one; or else both are in memory."""
    is_lazy = isinstance(table, DaskSource) or isinstance(further, DaskSource)
    if is_lazy and not table.in_memory:
        table = table if isinstance(table, DaskSource) else _plain(table, memory_limit)
        further = _plain(further, memory_limit)
    elif is_lazy:
        further = Source(np.asarray(_plain(further, memory_limit).array))
    joined = extended(table, further, _Appending(further.columns, are_codes))
    return replace(joined, image_shape=table.image_shape)


def _plain(source: Source, memory_limit: int) -> Source:
    """The same table as one array of its values: NumPy's if it is in memory, and else Dask's."""
    if len(source.array.shape) == 1 and (source.in_memory or isinstance(source, DaskSource)):
        source = replace(source, array=source.array[:, None])
    rows = map_table(source, _same, memory_limit)
    return replace(source_of(rows), reading=source.reading, copies=source.copies)


def _with_gaps(codes: np.ndarray) -> np.ndarray:
    return np.where(codes == NO_CODE, np.nan, codes)


def _same(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(len(rows), 1) if rows.ndim == 1 else rows


@dataclass(frozen=True)
class _Appending(Extension):
    columns: tuple[int, ...] | None  # of the further source
    are_codes: bool
    width = 1

    def dtype(self, of_rows: np.dtype) -> np.dtype:
        return np.dtype(float)

    def join(self, rows: np.ndarray, further: np.ndarray | None, first_row: int) -> np.ndarray:
        assert further is not None
        cells = as_floats(_same(further), self.columns)
        return np.concatenate([rows, _with_gaps(cells) if self.are_codes else cells], axis=1, dtype=float)


@dataclass(frozen=True)
class _Arranging(Extension):
    order: tuple[int, ...]
    codes: Mapping[int, Mapping[str, int]]  # by the position in the result
    width = 0

    def join(self, rows: np.ndarray, further: np.ndarray | None, first_row: int) -> np.ndarray:
        rows = rows[:, self.order]
        for j, codes in self.codes.items():
            rows[:, j] = _with_gaps(stored_codes(rows[:, j], codes))
        return rows
