"""pandas, Dask and xarray objects as sources. None of these libraries is imported unless its object came."""

from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from streamrobust._errors import BadValueError, listed
from streamrobust._io.columns import Choice, as_names, pick
from streamrobust._io.packing import Packing, band_axis
from streamrobust._io.sources import DaskSource, Source, Stack, StackSource


def open_frame(frame: Any, choice: Choice) -> Source:
    """A pandas or Dask data frame or series."""
    if not hasattr(frame, "columns"):
        source = open_frame(frame.to_frame(), Choice())
        return replace(source, array=source.array[:, 0], names=None)
    lazy, names = hasattr(frame, "map_partitions"), as_names(frame.columns)
    if not lazy and any(dtype == np.dtype(object) for dtype in frame.dtypes):
        frame = frame.infer_objects().apply(_as_numbers)
    usable = [dtype.kind in "biuf" for dtype in frame.dtypes]
    chosen = choice.numeric(list(map(str, frame.columns)), usable, named=bool(names))
    frame = frame if chosen == list(range(len(usable))) else frame.iloc[:, chosen]
    dtype = np.float32 if all(dtype == np.float32 for dtype in frame.dtypes) else np.float64
    names = names and pick(names, chosen)
    if lazy:
        return DaskSource(frame.astype(dtype).to_dask_array(), names=names)
    return Source(frame.to_numpy(dtype, na_value=np.nan), names=names)


def _as_numbers(column: Any) -> Any:
    """A column of Python objects, such as decimals or numbers with `None`, as floats if none is text."""
    if column.dtype != object or any(isinstance(value, str | bytes) for value in column):
        return column
    try:
        return column.where(column.notna(), np.nan).astype(float)
    except (TypeError, ValueError):
        return column


def open_xarray(data: Any, choice: Choice) -> Source:
    """A `DataArray`; or a `Dataset` of one variable, or of vectors along one dimension."""
    if hasattr(data, "data_vars"):
        variables = {str(name): v for name, v in data.data_vars.items() if v.ndim}
        names, dimensions = list(variables), {v.dims for v in variables.values()}
        if len(dimensions) == 1 and len(dimensions.pop()) == 1:
            chosen = pick(names, choice.numeric(names, [v.dtype.kind in "biuf" for v in variables.values()]))
            return _side_by_side([open_xarray(variables[name], Choice()) for name in chosen], chosen)
        if len(names) != 1:
            raise BadValueError(
                f"The dataset has the variables {listed(names)}. Pass one, as in data['name']."
            )
        data = variables[names[0]]
    axis = band_axis(data.dims)
    names_ = (
        as_names(data[data.dims[axis]].values) if data.ndim > 1 and data.dims[axis] in data.coords else None
    )
    packing = Packing.of(data.attrs)  # xarray takes these attributes away once it has decoded
    if data.chunks is not None:
        array = data.data if packing is None else data.data.map_blocks(packing.decode, dtype=float)
        return choice.of(DaskSource(array, names=names_, band_axis=axis))
    array = data.values if data.variable._in_memory else _Unloaded(data.variable)
    return choice.of(Source(array, names=names_, band_axis=axis, packing=packing))


def _side_by_side(parts: list[Source], names: tuple[str, ...]) -> Source:
    if all(isinstance(part, DaskSource) for part in parts):
        return DaskSource(da.stack([part.array for part in parts], axis=1), names=names)
    stack = Stack(tuple(parts))
    in_memory = all(part.in_memory for part in parts)
    return Source(stack[0 : stack.shape[0]], names=names) if in_memory else StackSource(stack, names=names)


class _Unloaded:
    """An xarray variable that is still on disk."""

    def __init__(self, variable: Any) -> None:
        self._variable, self.shape, self.dtype = variable, variable.shape, variable.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(self._variable[index].values)
