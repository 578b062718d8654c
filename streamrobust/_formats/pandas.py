"""pandas and Dask frames and series."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from streamrobust._formats.arrays import as_numbers, as_vectors
from streamrobust._formats.contents import Chooser, Conversion, Copies, Table, as_name, as_names, pick
from streamrobust._formats.copies import as_arrow
from streamrobust._formats.dask_frames import lazy_array
from streamrobust._formats.text.numerals import QUOTED, warn_of_spelling


def open_frame(frame: Any, choice: Chooser) -> Table:
    if frame.ndim == 2:
        return _table(frame, choice)
    array = _table(frame.to_frame(), choice).array
    return Table(array[:, 0] if array.shape[1] == 1 else array, None)


def _table(frame: Any, choice: Chooser) -> Table:
    is_lazy = _is_lazy(frame)
    converted = {} if is_lazy else _object_columns_as_numbers(frame, choice)
    lengths: list[int | None] = [0 if dtype.kind in "biuf" else None for dtype in frame.dtypes]
    for j, values in converted.items():
        lengths[j] = values.shape[1] if values.ndim == 2 else 0
    labels = [str(as_name(label)) for label in frame.columns]
    chosen = choice.fields(labels, lengths, named=bool(as_names(frame.columns)))
    if not is_lazy and not choice.is_given:
        for j, length in enumerate(lengths):
            if length is None and labels[j] not in choice.kept:
                warn_of_spelling(labels[j], frame.iloc[:QUOTED, j])
    array = _as_array(frame, chosen.positions, converted)
    used = chosen.names or pick(labels, chosen.positions)
    index = _empty_like(frame).index if is_lazy else frame.index
    has_times = index.dtype.kind in "Mm" or isinstance(index.dtype, pd.PeriodDtype)
    # Each partition of a Dask frame has an index of its own, which counts only if it has times or a name.
    has_index = not is_lazy or has_times or index.name is not None
    index_names = _index_names(index) if has_index else []
    index_position = len(labels)
    if len(index_names) == 1 and index.name in labels:  # as `set_index(drop=False)` leaves it
        index_names = []
        index_position = labels.index(index.name)
    copies = Copies(
        names=(*labels, *index_names),
        batches=partial(_lazy_copy_batches if is_lazy else _copy_batches, frame),
        used=used,
        converted=partial(_lazy_converted, frame) if is_lazy else None,
        series=partial(_series, frame),
        time_index=index_position if has_times else None,
    )
    return Table(array, chosen.names, chosen.columns, copies, chosen.inventory)


def _is_lazy(frame: Any) -> bool:
    return hasattr(frame, "map_partitions")


def _object_columns_as_numbers(frame: Any, choice: Chooser) -> dict[int, np.ndarray]:
    """By position, the columns of Python objects that hold numbers, or vectors of one length."""
    converted = {}
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind != "O" or not (isinstance(dtype, np.dtype) or hasattr(dtype, "pyarrow_dtype")):
            continue
        column = frame.iloc[:, j]
        cells = column.astype(object).where(column.notna(), None).to_numpy()
        values = as_numbers(cells, choice.missing_words)
        if values is None:
            values = as_vectors(cells)
        if values is not None:
            converted[j] = values
    return converted


def _as_array(frame: Any, positions: list[int], converted: Mapping[int, np.ndarray]) -> Any:
    """The columns at these positions as float32 if all are, and else as float64."""
    dtypes = list(frame.dtypes)
    for j, values in converted.items():
        dtypes[j] = values.dtype
    dtype = np.float32 if all(dtypes[j] == np.float32 for j in positions) else np.float64
    if any(j in converted for j in positions):
        columns = [
            converted[j] if j in converted else frame.iloc[:, j].to_numpy(dtype, na_value=np.nan)
            for j in positions
        ]
        return np.column_stack(columns).astype(dtype, copy=False)
    if positions != list(range(len(dtypes))):
        frame = frame.iloc[:, positions]
    if _is_lazy(frame):
        return lazy_array(frame, partial(_floats, dtype), len(positions), dtype)
    return _floats(dtype, frame)


def _floats(dtype: Any, frame: Any) -> np.ndarray:
    return frame.to_numpy(dtype, na_value=np.nan)


def _empty_like(frame: Any) -> Any:
    """A pandas frame with the types of a Dask frame."""
    from dask.dataframe.utils import make_meta

    return make_meta(frame)


def _narrowed(frame: Any, positions: Sequence[int]) -> tuple[Any, list[int]]:
    """A Dask frame of only these columns, and their positions in it. The index's levels come after those."""
    width = len(frame.columns)
    stored = [j for j in positions if j < width] or [0]
    places = [stored.index(j) if j < width else len(stored) + j - width for j in positions]
    return frame.iloc[:, stored], places


def _lazy_converted(frame: Any, position: int, conversion: Conversion) -> Any:
    narrow, (place,) = _narrowed(frame, [position])
    return lazy_array(narrow, partial(_converted, conversion, place), conversion.width, conversion.dtype)


def _converted(conversion: Conversion, position: int, frame: Any) -> np.ndarray:
    return conversion(_column(frame, position))


def _series(frame: Any, position: int) -> Iterator[Any]:
    """Of a Dask frame, the first piece is empty, and tells the type at no cost."""
    if not _is_lazy(frame):
        yield _column(frame, position)
        return
    narrow, (place,) = _narrowed(frame, [position])
    yield _column(_empty_like(narrow), place)
    for partition in narrow.to_delayed():
        yield _column(partition.compute(), place)


def _index_names(index: Any) -> list[str]:
    """The names that `reset_index` would give to the levels."""
    if index.nlevels == 1:
        return [str(index.names[0] or "index")]
    return [str(name or f"level_{j}") for j, name in enumerate(index.names)]


def _column(frame: Any, position: int) -> Any:
    """The index's levels count as further columns."""
    width = len(frame.columns)
    return frame.iloc[:, position] if position < width else frame.index.get_level_values(position - width)


def _copy_batches(frame: Any, positions: Sequence[int]) -> Iterator[list[Any]]:
    yield [as_arrow(_column(frame, j)) for j in positions]


def _lazy_copy_batches(frame: Any, positions: Sequence[int]) -> Iterator[list[Any]]:
    narrow, places = _narrowed(frame, positions)
    for partition in narrow.to_delayed():
        yield from _copy_batches(partition.compute(), places)
