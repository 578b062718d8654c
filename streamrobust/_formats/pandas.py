"""pandas and Dask frames and series."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from streamrobust._formats.arrays import as_numbers, as_vectors
from streamrobust._formats.contents import Chooser, Copies, Table, as_name, as_names, pick
from streamrobust._formats.copies import as_arrow
from streamrobust._formats.text.numerals import QUOTED, warn_of_spelling


def open_frame(frame: Any, choice: Chooser) -> Table:
    if hasattr(frame, "columns"):
        return _table(frame, choice)
    array = _table(frame.to_frame(), choice).array
    return Table(array[:, 0] if array.shape[1] == 1 else array, None)


def _table(frame: Any, choice: Chooser) -> Table:
    lazy, whole = hasattr(frame, "map_partitions"), frame
    lengths: list[int | None] = [0 if dtype.kind in "biuf" else None for dtype in frame.dtypes]
    converted: dict[int, np.ndarray] = {}
    for j, dtype in enumerate(frame.dtypes):
        if (
            not lazy
            and dtype.kind == "O"
            and (isinstance(dtype, np.dtype) or hasattr(dtype, "pyarrow_dtype"))
        ):
            column = frame.iloc[:, j]
            cells = column.astype(object).where(column.notna(), None).to_numpy()
            if (values := as_numbers(cells, choice.missing_words)) is not None:
                converted[j], lengths[j] = values, 0
            elif (values := as_vectors(cells)) is not None:
                converted[j], lengths[j] = values, values.shape[1]
    labels = [str(as_name(label)) for label in frame.columns]
    chosen = choice.fields(labels, lengths, named=bool(as_names(frame.columns)))
    for j, length in enumerate(lengths):
        if length is None and not (lazy or choice.is_given or labels[j] in choice.kept):
            warn_of_spelling(labels[j], frame.iloc[:QUOTED, j])
    dtypes = list(frame.dtypes)
    single = all(
        (converted[j].dtype if j in converted else dtypes[j]) == np.float32 for j in chosen.positions
    )
    dtype = np.float32 if single else np.float64
    if any(j in converted for j in chosen.positions):
        parts = (
            converted[j] if j in converted else frame.iloc[:, j].to_numpy(dtype, na_value=np.nan)
            for j in chosen.positions
        )
        array = np.column_stack(list(parts)).astype(dtype, copy=False)
    else:
        frame = frame if chosen.positions == list(range(len(labels))) else frame.iloc[:, chosen.positions]
        array = frame.astype(dtype).to_dask_array() if lazy else frame.to_numpy(dtype, na_value=np.nan)
    index = (
        []
        if lazy
        else [
            name or f"level_{j}" if frame.index.nlevels > 1 else name or "index"
            for j, name in enumerate(frame.index.names)
        ]
    )
    names = *labels, *map(str, index)
    copies = Copies(names, partial(_copied, whole), used=chosen.names or pick(labels, chosen.positions))
    return Table(array, chosen.names, chosen.columns, copies)


def _copied(frame: Any, positions: Sequence[int]) -> Iterator[list[Any]]:
    """The index's levels count as further columns."""
    width = len(frame.columns)
    for part in (one.compute() for one in frame.partitions) if hasattr(frame, "partitions") else [frame]:
        yield [
            as_arrow(part.iloc[:, j] if j < width else part.index.get_level_values(j - width))
            for j in positions
        ]
