"""Hand over a table's columns as they are stored, whatever their type, so that they can join a result."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamrobust._formats.arrow import pyarrow
from streamrobust._formats.contents import COPIED_ROWS, Variable
from streamrobust._formats.packing import Packing

# The CF conventions' units of time, in microseconds
MICROSECONDS = {
    "day": 864e8,
    "hour": 36e8,
    "minute": 6e7,
    "second": 1e6,
    "millisecond": 1e3,
    "microsecond": 1,
}
CALENDARS = "standard", "gregorian", "proleptic_gregorian"


def in_steps(n_rows: int, step: int = COPIED_ROWS) -> Iterator[slice]:
    return (slice(start, min(start + step, n_rows)) for start in range(0, max(n_rows, 1), step))


def as_arrow(values: Any, attributes: Mapping[str, Any] | None = None) -> Any:
    """A vector of NumPy or pandas, read by the CF conventions. Objects of mixed types become text."""
    pa, attributes = pyarrow(), attributes or {}
    if isinstance(values, np.ndarray) and values.ndim > 1:
        values = values.tolist()
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        values, packing = values.astype(values.dtype.newbyteorder("=")), Packing.of(attributes) or Packing()
        decoded = packing.decode(values)
        whole = packing == Packing(packing.gaps)
        return pa.array(_dates(values if whole else decoded, attributes), mask=np.isnan(decoded))
    if isinstance(values, np.ndarray) and values.dtype.kind in "SOTU":
        values = [
            cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in values.tolist()
        ]
    try:
        return pa.array(values, from_pandas=True)
    except (TypeError, ValueError, OverflowError):
        return pa.array([None if cell is None or cell != cell else str(cell) for cell in values], "string")


@np.errstate(invalid="ignore")
def _dates(values: np.ndarray, attributes: Mapping[str, Any]) -> np.ndarray:
    """Counts since a date, in the usual calendar, as dates. Any other numbers stay as they are."""
    import pandas as pd

    match = re.fullmatch(r"(\w+?)s? since (1[6-9]\d\d-.*|2\d\d\d-.*)", str(attributes.get("units")).strip())
    if not match or str(attributes.get("calendar", "standard")).lower() not in CALENDARS:
        return values
    origin = pd.Timestamp(match[2]).to_datetime64()
    if match[1] == "nanosecond":
        return origin + values.astype("m8[ns]")
    if (unit := MICROSECONDS.get(match[1].lower())) is None:
        return values
    counts = (
        np.rint(values.astype(float) * unit) if values.dtype.kind == "f" else values.astype(int) * int(unit)
    )
    return origin + counts.astype("m8[us]")


def vector_batches(
    vectors: Sequence[Variable], dimensions: tuple[Any, ...], shape: tuple[int, ...], positions: Sequence[int]
) -> Iterator[list[Any]]:
    """Of variables along a table's rows. Those along an image's sides are repeated for each pixel."""
    for lines in in_steps(shape[0], max(COPIED_ROWS // max(int(np.prod(shape[1:])), 1), 1)):
        block, columns = (lines.stop - lines.start, *shape[1:]), []
        for variable in (vectors[j] for j in positions):
            axes = [dimensions.index(name) for name in variable.dimensions]
            values = np.asarray(variable.array[tuple(slice(None) if axis else lines for axis in axes)])
            values = values.transpose(np.argsort(axes)).reshape(
                [n if i in axes else 1 for i, n in enumerate(block)]
            )
            columns.append(as_arrow(np.broadcast_to(values, block).ravel(), variable.attributes))
        yield columns
