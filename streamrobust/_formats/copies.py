"""Hand over a table's columns as they are stored, whatever their type, so that they can join a result."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamrobust._formats.arrow import pyarrow
from streamrobust._formats.contents import COPIED_ROWS, Conversion, Index, Stored, Variable, decode_bytes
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
    """Slices that cover the rows; at least one."""
    return (slice(start, min(start + step, n_rows)) for start in range(0, max(n_rows, 1), step))


def lines_at_once(shape: tuple[int, ...]) -> int:
    """How many entries along an array's first axis are copied in one step."""
    line_size = max(math.prod(shape[1:]), 1)
    return max(COPIED_ROWS // line_size, 1)


def as_arrow(values: Any, attributes: Mapping[str, Any] | None = None) -> Any:
    """A vector of NumPy or pandas, read by the CF conventions. Objects of mixed types become text."""
    pa = pyarrow()
    if isinstance(values, np.ndarray):
        if values.ndim > 1:
            values = values.tolist()
        elif values.dtype.kind in "iuf":
            return _numbers_as_arrow(values, attributes or {})
        elif values.dtype.kind in "SOTU":
            values = [decode_bytes(cell) for cell in values.tolist()]
    try:
        return pa.array(values, from_pandas=True)
    except (TypeError, ValueError, OverflowError):
        return pa.array([None if cell is None or cell != cell else str(cell) for cell in values], "string")


def _numbers_as_arrow(stored: np.ndarray, attributes: Mapping[str, Any]) -> Any:
    """Numbers that are not scaled keep their type."""
    stored = stored.astype(stored.dtype.newbyteorder("="))
    packing = Packing.of(attributes) or Packing()
    decoded = packing.decode(stored)
    values = stored if packing.marks_only_gaps else decoded
    return pyarrow().array(_dates(values, attributes), mask=np.isnan(decoded))


@np.errstate(invalid="ignore")
def _dates(values: np.ndarray, attributes: Mapping[str, Any]) -> np.ndarray:
    """Counts since a date, in the usual calendar, as dates. Any other numbers stay as they are."""
    import pandas as pd

    units = str(attributes.get("units")).strip()
    calendar = str(attributes.get("calendar", "standard")).lower()
    match = re.fullmatch(r"(?P<unit>\w+?)s? since (?P<origin>1[6-9]\d\d-.*|2\d\d\d-.*)", units)
    if not match or calendar not in CALENDARS:
        return values
    origin = pd.Timestamp(match["origin"]).to_datetime64()
    if match["unit"] == "nanosecond":
        return origin + values.astype("m8[ns]")
    unit = MICROSECONDS.get(match["unit"].lower())
    if unit is None:
        return values
    if values.dtype.kind == "f":
        microseconds = np.rint(values.astype(float) * unit)
    else:
        microseconds = values.astype(int) * int(unit)
    return origin + microseconds.astype("m8[us]")


def vector_batches(
    vectors: Sequence[Variable], dimensions: tuple[Any, ...], shape: tuple[int, ...], positions: Sequence[int]
) -> Iterator[list[Any]]:
    """Batches of variables along a table's rows. Those along an image's sides are repeated for each pixel."""
    for lines in in_steps(shape[0], lines_at_once(shape)):
        yield [_column(vectors[j], dimensions, shape, lines) for j in positions]


class ConvertedVector(Stored):
    """What a conversion makes of one of the variables along a table's rows."""

    def __init__(
        self, vectors: Sequence[Variable], n_rows: int, position: int, conversion: Conversion
    ) -> None:
        self._array = vectors[position].array
        self._attributes = vectors[position].attributes
        self._conversion = conversion
        self.shape = (n_rows, conversion.width)
        self.dtype = conversion.dtype

    @property
    def portable(self) -> bool:
        return getattr(self._array, "portable", True)

    def __getitem__(self, index: Index) -> np.ndarray:
        return self._conversion(as_arrow(np.asarray(self._array[index[:1]]), self._attributes))


def _column(variable: Variable, dimensions: tuple[Any, ...], shape: tuple[int, ...], lines: slice) -> Any:
    """The variable's value for each row or pixel in these lines."""
    block_shape = (lines.stop - lines.start, *shape[1:])
    axes = [dimensions.index(name) for name in variable.dimensions]
    index = tuple(lines if axis == 0 else slice(None) for axis in axes)
    values = np.asarray(variable.array[index]).transpose(np.argsort(axes))
    values = values.reshape([size if axis in axes else 1 for axis, size in enumerate(block_shape)])
    return as_arrow(np.broadcast_to(values, block_shape).ravel(), variable.attributes)
