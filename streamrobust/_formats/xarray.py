"""xarray's arrays and datasets."""

from typing import Any

import numpy as np

from streamrobust._formats.contents import Group, Index, Stored, Variable
from streamrobust._formats.netcdf import default_fill
from streamrobust._formats.packing import VALID, Packing

DECODED_BY = "scale_factor", "add_offset", "_Unsigned"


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
        coordinates[str(name)] = Variable(values, coordinate.dims, _attributes(coordinate))
    attributes = _attributes(data)
    attributes["coordinates"] = " ".join(coordinates)
    encoding = data.encoding  # xarray moves here the attributes that it has decoded by
    is_netcdf = str(encoding.get("source")).endswith(".nc")
    if is_netcdf and "_FillValue" not in encoding and "scale_factor" not in encoding:
        stored_dtype = np.dtype(encoding.get("dtype", data.dtype))
        attributes.setdefault("_FillValue", default_fill(stored_dtype))
    return Variable(array, data.dims, attributes, coordinates)


def _attributes(data: Any) -> dict[str, Any]:
    """xarray unpacks the values and leaves their valid range as it was stored. This unpacks the range too."""
    encoding = data.encoding
    decoded_by = {name: encoding[name] for name in DECODED_BY if name in encoding}
    limits = {name: data.attrs[name] for name in VALID if name in data.attrs}
    packing = Packing.of(decoded_by | limits) if decoded_by and limits else None
    if packing is None:
        return dict(data.attrs)
    least, greatest = packing.valid_values(np.dtype(encoding.get("dtype", data.dtype)))
    others = {name: value for name, value in data.attrs.items() if name not in VALID}
    return others | {"valid_range": [least.item(), greatest.item()]}


def _is_loaded(variable: Any) -> bool:
    """Two slices of a loaded variable are views of one array. Empty slices tell that without a read."""
    if not isinstance(variable.dtype, np.dtype):  # one of pandas' own types, which no file holds
        return True
    nothing = (slice(0, 0),) * variable.ndim
    first = variable[nothing].values
    second = variable[nothing].values
    return first.base is not None and first.base is second.base
