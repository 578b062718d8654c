"""xarray's arrays and datasets."""

from typing import Any

import numpy as np

from streamrobust._formats.contents import Group, Index, Stored, Variable
from streamrobust._formats.netcdf import default_fill


class _Unloaded(Stored):
    """A variable that is still on disk."""

    portable = False

    def __init__(self, variable: Any) -> None:
        self._variable = variable
        self.shape = variable.shape
        self.dtype = variable.dtype

    def __getitem__(self, index: Index) -> np.ndarray:
        return np.asarray(self._variable[index].values)


def open_xarray(data: Any) -> Variable | Group:
    if hasattr(data, "data_vars"):
        variables = {str(name): _variable(array) for name, array in data.data_vars.items()}
        return Group(variables, "Pass one, as in data['name'], or give all the same one or two dimensions")
    return _variable(data)


def _variable(data: Any) -> Variable:
    if data.chunks is not None:
        array = data.data
    elif _is_loaded(data.variable):
        array = data.values
    else:
        array = _Unloaded(data.variable)
    coordinates = {}
    for name, coordinate in data.coords.items():
        values = coordinate.values if name in data.dims else _Unloaded(coordinate.variable)
        coordinates[str(name)] = Variable(values, coordinate.dims, coordinate.attrs)
    attributes = dict(data.attrs)
    attributes["coordinates"] = " ".join(coordinates)
    encoding = data.encoding  # xarray moves here the attributes that it has decoded by
    is_netcdf = str(encoding.get("source")).endswith(".nc")
    if is_netcdf and "_FillValue" not in encoding and "scale_factor" not in encoding:
        stored_dtype = np.dtype(encoding.get("dtype", data.dtype))
        attributes.setdefault("_FillValue", default_fill(stored_dtype))
    return Variable(array, data.dims, attributes, coordinates)


def _is_loaded(variable: Any) -> bool:
    """Two slices of a loaded variable are views of one array. Empty slices tell that without a read."""
    if not isinstance(variable.dtype, np.dtype):  # one of pandas' own types, which no file holds
        return True
    nothing = (slice(0, 0),) * variable.ndim
    first = variable[nothing].values
    second = variable[nothing].values
    return first.base is not None and first.base is second.base
