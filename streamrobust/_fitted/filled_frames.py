"""The result of `impute` in Python: a table comes back as one of its own library, with its columns' types."""

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from streamrobust._engine.filling import filled_rows
from streamrobust._engine.long_integers import with_long_integers
from streamrobust._engine.memory import parse_memory
from streamrobust._engine.rowwise import RowFunction
from streamrobust._fitted.columns import Columns
from streamrobust._fitted.frames import is_frame
from streamrobust._formats.contents import as_name
from streamrobust._io.fills import are_replaced, arrow_with_fills, in_type
from streamrobust._io.sources import Source

# What makes a fill like the other cells of a column of Python objects, by pandas' word for those
OBJECT_TYPES: dict[str, Callable[[float], Any]] = {
    "integer": round,
    "boolean": lambda fill: fill > 0.5,
    "decimal": lambda fill: Decimal(repr(fill)),
}


def imputed(X: Any, columns: Columns, impute: RowFunction) -> Any:
    """`X` with fills from the function `impute`, of a model that was fitted on these `columns`."""
    source = columns.open(X)
    if hasattr(X, "map_partitions"):  # a Dask frame
        return X.map_partitions(imputed, columns=columns, impute=impute, meta=X)
    memory_limit = parse_memory(columns.memory_limit)
    filled: Any = filled_rows(source, impute, memory_limit)
    if is_frame(X):
        result = X.copy()
        names = [str(as_name(label)) for label in X.columns]
        for position, values, replaced in _changed_columns(names, source, filled):
            result.isetitem(position, _pandas_column(X.iloc[:, position], values, replaced))
        return result
    if hasattr(X, "replace_column"):  # a Polars frame
        result = X.clone()
        for position, values, replaced in _changed_columns(X.columns, source, filled):
            result.replace_column(position, _polars_column(X.to_series(position), values, replaced))
        return result
    if hasattr(X, "set_column"):  # an Arrow table
        for position, values, _ in _changed_columns(X.column_names, source, filled):
            field = X.field(position)
            cells = arrow_with_fills(X.column(position), values.reshape(len(values), -1), field.name)
            X = X.set_column(position, field, cells)
        return X
    return with_long_integers(source, filled, memory_limit)


def _changed_columns(
    names: Sequence[str], source: Source, filled: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each column that gets a fill: its position, its filled values, and the mask of those rows."""
    features = source.features or source
    before = features.read(0, features.n_rows)[:, features.columns or slice(None)]
    replaced = are_replaced(before, filled)
    places: dict[str, list[int]] = {}  # in `filled`, of each name; a frame's columns may share one
    for place, name in enumerate(source.used):
        places.setdefault(name, []).append(place)
    for position, name in enumerate(names):
        if places.get(name):
            place = places[name].pop(0)
            if replaced[:, place].any():
                yield position, filled[:, place], replaced[:, place]
        elif f"{name}[0]" in places and f"{name}[0]" not in names:  # a column of vectors
            entries = [place for place, entry in enumerate(source.used) if entry.rpartition("[")[0] == name]
            if replaced[:, entries].any():
                yield position, filled[:, entries], replaced[:, entries].any(1)


def _pandas_column(column: Any, values: np.ndarray, replaced: np.ndarray) -> Any:
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        cells = column.array.__arrow_array__()
        cells = arrow_with_fills(cells, values.reshape(len(values), -1), str(column.name))
        return pd.arrays.ArrowExtensionArray(cells)
    if dtype.kind == "O":
        cells = column.to_numpy(copy=True)
        cells[replaced] = _objects(values[replaced], cells[~replaced])
        return pd.Series(cells, column.index, object)
    numbers = np.dtype(dtype.type)
    cells = column.to_numpy(numbers, copy=True, na_value=np.nan if dtype.kind == "f" else 0)
    cells[replaced] = in_type(values[replaced], numbers)
    still_missing = column.isna().to_numpy() & ~replaced
    return pd.Series(cells, column.index).astype(dtype).mask(still_missing)


def _objects(fills: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Fills as Python objects of the type that the column's `others` have. Vectors become arrays."""
    import pandas as pd

    if fills.ndim == 2:
        example = next((vector for vector in others if vector is not None), fills)
        return np.fromiter(in_type(fills, np.asarray(example).dtype), object, len(fills))
    convert = OBJECT_TYPES.get(pd.api.types.infer_dtype(others), float)
    return np.fromiter(map(convert, fills.tolist()), object, len(fills))


def _polars_column(column: Any, values: np.ndarray, replaced: np.ndarray) -> Any:
    import polars as pl

    numbers = pl.Series(dtype=getattr(column.dtype, "inner", column.dtype)).to_numpy().dtype
    fills = np.zeros_like(values)
    fills[replaced] = values[replaced]
    typed_fills = pl.Series(column.name, in_type(fills, numbers)).cast(column.dtype)
    return typed_fills.zip_with(pl.Series(replaced), column)
