"""Polars frames and series."""

from typing import Any

import numpy as np

from streamrobust._errors import BadTypeError
from streamrobust._formats.arrays import as_vectors
from streamrobust._formats.contents import Chooser, Copies, Table
from streamrobust._formats.text.numerals import QUOTED, warn_of_spelling


def open_polars(frame: Any, choice: Chooser) -> Table:
    if hasattr(frame, "collect"):
        raise BadTypeError(
            "A LazyFrame is not supported. Call collect(), or sink_parquet() and pass the path."
        )
    if not hasattr(frame, "columns"):
        array = open_polars(frame.to_frame(), choice).array
        return Table(array[:, 0] if array.shape[1] == 1 else array, None)
    columns = frame.get_columns()
    vectors = {
        j: as_vectors(column.to_numpy())
        for j, column in enumerate(columns)
        if hasattr(column.dtype, "inner") and _is_number(column.dtype.inner)
    }
    lengths: list[int | None] = [0 if _is_number(column.dtype) else None for column in columns]
    for j, values in vectors.items():
        lengths[j] = None if values is None else values.shape[1]
    chosen = choice.fields(frame.columns, lengths)
    for column, length in zip(columns, lengths, strict=True):
        if length is None and not choice.is_given and column.name not in choice.kept:
            warn_of_spelling(column.name, column[:QUOTED])
    parts = [vectors[j] if j in vectors else _floats(columns[j]) for j in chosen.positions]
    copies = Copies(
        tuple(frame.columns), lambda positions: iter([[columns[j].to_arrow() for j in positions]])
    )
    return Table(np.column_stack(parts), chosen.names, chosen.columns, copies, chosen.inventory)  # type: ignore[arg-type]


def _is_number(dtype: Any) -> bool:
    return dtype.is_numeric() or dtype.to_python() is bool


def _floats(column: Any) -> np.ndarray:
    return (column if column.dtype.is_float() else column.cast(float)).to_numpy()
