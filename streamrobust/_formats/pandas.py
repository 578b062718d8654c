"""pandas and Dask frames and series."""

from typing import Any

import numpy as np

from streamrobust._formats.contents import Chooser, Table, as_names, pick


def open_frame(frame: Any, choice: Chooser) -> Table:
    if not hasattr(frame, "columns"):
        return Table(_table(frame.to_frame(), choice).array[:, 0], None)
    return _table(frame, choice)


def _table(frame: Any, choice: Chooser) -> Table:
    lazy, names = hasattr(frame, "map_partitions"), as_names(frame.columns)
    if not lazy and any(dtype == np.dtype(object) for dtype in frame.dtypes):
        frame = frame.infer_objects().apply(_as_numbers)
    usable = [dtype.kind in "biuf" for dtype in frame.dtypes]
    chosen = choice.numeric(list(map(str, frame.columns)), usable, named=bool(names))
    frame = frame if chosen == list(range(len(usable))) else frame.iloc[:, chosen]
    dtype = np.float32 if all(dtype == np.float32 for dtype in frame.dtypes) else np.float64
    array = frame.astype(dtype).to_dask_array() if lazy else frame.to_numpy(dtype, na_value=np.nan)
    return Table(array, names and pick(names, chosen))


def _as_numbers(column: Any) -> Any:
    """A column of Python objects, such as decimals or numbers with `None`, as floats if none is text."""
    if column.dtype != object or any(isinstance(value, str | bytes) for value in column):
        return column
    try:
        return column.where(column.notna(), np.nan).astype(float)
    except (TypeError, ValueError):
        return column
