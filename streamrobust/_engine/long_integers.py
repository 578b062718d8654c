"""Give a table's long integers, such as ids, their last digits back after they have passed through floats.

A table's own cells can only be read from its start. So one read notes each long integer's *remainder*, by
which it differs from the nearest float, and each chunk of the result takes its rows' remainders from memory.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from streamrobust._engine.memory import SAMPLE_SHARE, require_memory
from streamrobust._engine.rowwise import RowResult
from streamrobust._formats.arrow import pyarrow
from streamrobust._formats.contents import Copies
from streamrobust._io.sources import Source

LONG_INTEGER = r"^\s*[-+]?\d{16,}\s*$"  # a float holds any integer of 15 digits
OBJECT_SIZE = 5  # a Python number and its pointer take as much memory as so many floats


def with_long_integers(source: Source, filled: RowResult, memory_limit: int) -> RowResult:
    """`filled` itself if floats hold all the source's integers, and otherwise an array of Python numbers."""
    if filled.dtype != float or not source.copies or _is_array_of_floats(source) or source.image_shape:
        return filled
    remainders = _read_remainders(source, memory_limit)
    if not remainders:
        return filled
    places = list(remainders)
    columns = list(remainders.values())
    if isinstance(filled, np.ndarray):
        return _as_objects(places, filled, *columns)
    if np.isnan(filled.shape[0]):
        filled = filled.compute_chunk_sizes()
    filled = filled.rechunk({0: max(max(filled.chunks[0]) // OBJECT_SIZE, 1)}, method="tasks")
    lazy_columns = [da.from_array(column[:, None], (filled.chunks[0], 1)) for column in columns]
    return da.map_blocks(partial(_as_objects, places), filled, *lazy_columns, meta=np.empty((0, 0), object))


def _is_array_of_floats(source: Source) -> bool:
    stored, _ = (source.features or source).as_stored()
    return stored.copies is not None and stored.copies.first_stored >= 0 and stored.array.dtype.kind == "f"


def _read_remainders(source: Source, memory_limit: int) -> dict[int, np.ndarray]:
    """Those of each column that floats would change, by its place among the fitted columns."""
    assert source.copies is not None
    positions = _wide_columns(source.copies, source.used)
    pieces: dict[int, list[tuple[int, np.ndarray]]] = {}  # each with its first row
    start = 0
    for batch in source.copies.batches(list(positions.values())) if positions else ():
        for place, cells in zip(positions, batch, strict=True):
            remainders = _remainders(cells)
            if remainders.any():
                pieces.setdefault(place, []).append((start, remainders))
        start += len(batch[0])
        require_memory(
            int(2 * start * len(pieces) / SAMPLE_SHARE),
            memory_limit,
            f"the last digits of the long integers in the first {start:,} rows",
            "write the filled table with `streamrobust impute`",
        )
    return {place: _join(pieces.pop(place), start) for place in list(pieces)}


def _wide_columns(copies: Copies, used: Sequence[str]) -> dict[int, int]:
    """For each fitted column whose type allows long integers, by its place: its position in the table."""
    positions = {place: copies.names.index(name) for place, name in enumerate(used) if name in copies.names}
    first_batch = next(iter(copies.batches(list(positions.values()))), None) if positions else None
    if first_batch is None:
        return {}
    places = [place for place, cells in zip(positions, first_batch, strict=True) if _is_wide(cells.type)]
    return {place: positions[place] for place in places}


def _is_wide(kind: Any) -> bool:
    types = pyarrow().types
    is_text = types.is_string(kind) or types.is_large_string(kind)
    return is_text or types.is_decimal(kind) or types.is_int64(kind) or types.is_uint64(kind)


def _remainders(cells: Any) -> np.ndarray:
    """In the smallest type that holds them, which for 64-bit integers has at most two bytes."""
    texts = cells.cast("string")
    is_long = pyarrow(".compute").match_substring_regex(texts, LONG_INTEGER).fill_null(False)
    integers = map(int, texts.filter(is_long).to_pylist())
    found = [integer - int(float(integer)) for integer in integers]
    largest = max(map(abs, found), default=0)
    remainders = np.zeros(len(cells), np.min_scalar_type(-largest - 1))
    remainders[np.asarray(is_long)] = found
    return remainders


def _join(pieces: list[tuple[int, np.ndarray]], n_rows: int) -> np.ndarray:
    whole = np.zeros(n_rows, np.result_type(*{piece.dtype for _, piece in pieces}))
    for start, piece in pieces:
        whole[start : start + len(piece)] = piece
    return whole


def _as_objects(places: Sequence[int], filled: np.ndarray, *remainders: np.ndarray) -> np.ndarray:
    cells = filled.astype(object)
    for place, own in zip(places, remainders, strict=True):
        cells[:, place] = list(map(_exact, filled[:, place].tolist(), own.ravel().tolist()))
    return cells


def _exact(value: float, remainder: int) -> float | int:
    """A fill that has replaced a bad cell is too far from that cell to take its remainder."""
    if not value.is_integer():
        return value
    integer = int(value) + remainder
    return integer if float(integer) == value else int(value)
