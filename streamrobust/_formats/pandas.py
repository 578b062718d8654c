"""pandas and Dask frames and series."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from streamrobust._formats.arrays import as_numbers, as_vectors
from streamrobust._formats.categories import codes_of
from streamrobust._formats.contents import Chooser, Copies, Table, as_name, as_names, pick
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
    if is_lazy:
        copies = Copies(
            names=tuple(labels),
            batches=partial(_lazy_copy_batches, frame),
            used=used,
            coded=partial(_lazy_codes, frame),
        )
    else:
        copies = Copies((*labels, *_index_names(frame.index)), partial(_copy_batches, frame), used=used)
    return Table(array, chosen.names, chosen.columns, copies)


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


def _lazy_codes(frame: Any, position: int, codes: Mapping[str, int]) -> Any:
    return lazy_array(frame.iloc[:, [position]], partial(_codes, codes), 1, np.int16)


def _codes(codes: Mapping[str, int], frame: Any) -> np.ndarray:
    """Those of the categories in the frame's one column."""
    return codes_of(as_arrow(frame.iloc[:, 0]), codes)[:, None]


def _index_names(index: Any) -> list[str]:
    """The names that `reset_index` would give to the levels."""
    if index.nlevels == 1:
        return [str(index.names[0] or "index")]
    return [str(name or f"level_{j}") for j, name in enumerate(index.names)]


def _copy_batches(frame: Any, positions: Sequence[int]) -> Iterator[list[Any]]:
    """The index's levels count as further columns."""
    width = len(frame.columns)
    columns = (frame.iloc[:, j] if j < width else frame.index.get_level_values(j - width) for j in positions)
    yield [as_arrow(column) for column in columns]


def _lazy_copy_batches(frame: Any, positions: Sequence[int]) -> Iterator[list[Any]]:
    for partition in frame.iloc[:, list(positions)].to_delayed():
        yield from _copy_batches(partition.compute(), range(len(positions)))
