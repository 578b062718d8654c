"""Classic NetCDF files, and what they share with NetCDF-4, which is HDF5."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy  # it imports `io` on first use

from streamrobust._formats.contents import Group, Index, Stored, Variable, check_member, decode_bytes
from streamrobust._formats.files import File, opening
from streamrobust._formats.locations import check_unchanged
from streamrobust._formats.stamps import file_stamp, joined_stamp

# What the library puts where nothing was written. For a byte, NetCDF's guide says to take it as data.
DEFAULT_FILLS = {"i2": -(2**15) + 1, "i4": -(2**31) + 1, "i8": -(2**63) + 2, "f4": 15 * 2.0**119}
DEFAULT_FILLS |= {"u2": 2**16 - 1, "u4": 2**32 - 1, "u8": 2**64 - 2, "f8": 15 * 2.0**119}
OWN = "data", "dimensions", "maskandscale"  # the members of SciPy's variable that are no attributes


def default_fill(dtype: np.dtype) -> Any:
    return DEFAULT_FILLS.get(dtype.str[1:])


def decoded_texts(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: decode_bytes(value) for name, value in attributes.items()}


@dataclass(frozen=True)
class ClassicVariable(Stored):
    """Its file is mapped anew for each read, so that it travels to workers as a path."""

    file: File
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: Index) -> np.ndarray:
        with opening(self.file, "NetCDF"), scipy.io.netcdf_file(self.file.path) as dataset:
            values = np.array(dataset.variables[self.name].data[index], order="C")
        return values.view(self.dtype).reshape(values.shape[: len(self.shape)])

    def stamp(self) -> str | None:
        return joined_stamp([file_stamp(self.file), self.name])

    def verify(self) -> None:
        now = _variables(self.file).get(self.name) if Path(self.file.path).exists() else None
        check_unchanged(self.file.name, self.shape, now and now.array.shape)


def open_classic(file: File) -> Variable | Group:
    variables = _variables(file)
    check_member(file.name, file.inner, variables)
    if file.inner:
        return replace(variables[file.inner], siblings=variables)
    return Group.in_file(variables, "nc")


def _variables(file: File) -> dict[str, Variable]:
    with opening(file, "NetCDF"), scipy.io.netcdf_file(file.path) as dataset:
        return {name: _variable(file, name, dataset.variables[name]) for name in sorted(dataset.variables)}


def _variable(file: File, name: str, stored: Any) -> Variable:
    shape = stored.shape
    dtype = stored.data.dtype
    if dtype.kind == "S" and shape:  # a text's characters lie along the last dimension
        dtype = np.dtype(f"S{shape[-1]}")
        shape = shape[:-1]
    given = {key: value for key, value in vars(stored).items() if key not in OWN and not key.startswith("_")}
    given |= {key: getattr(stored, key) for key in ("_FillValue", "_Unsigned") if hasattr(stored, key)}
    attributes = {"_FillValue": default_fill(dtype), **decoded_texts(given)}
    return Variable(ClassicVariable(file, name, shape, dtype), stored.dimensions[: len(shape)], attributes)
