"""xarray's arrays and datasets."""

from typing import Any

import numpy as np

from streamrobust._formats.contents import Group, Index, Stored, Variable
from streamrobust._formats.netcdf import default_fill


class _Unloaded(Stored):
    """A variable that is still on disk."""

    portable = False

    def __init__(self, variable: Any) -> None:
        self._variable, self.shape, self.dtype = variable, variable.shape, variable.dtype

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
    else:
        array = data.values if data.variable._in_memory else _Unloaded(data.variable)
    coordinates = {
        str(name): Variable(one.values if name in data.dims else _Unloaded(one.variable), one.dims, one.attrs)
        for name, one in data.coords.items()
    }
    attributes, stored = dict(data.attrs), data.encoding  # the first lacks those that xarray has decoded by
    attributes["coordinates"] = " ".join(coordinates)
    if str(stored.get("source")).endswith(".nc") and not stored.keys() & {"_FillValue", "scale_factor"}:
        attributes.setdefault("_FillValue", default_fill(np.dtype(stored.get("dtype", data.dtype))))
    return Variable(array, data.dims, attributes, coordinates)
