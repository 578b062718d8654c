"""An image's coordinates and reference system, by the CF conventions: find them, and write them again."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr

from streamrobust._formats.contents import Variable, coordinate_names
from streamrobust._formats.copies import in_steps, lines_at_once
from streamrobust._formats.packing import Packing
from streamrobust._io.output import ARRAY_OPTIONS, check_array_name

# Attributes that tell how an array was stored, or point at another that is not copied
OMITTED = {"CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST", "bounds", "coordinates"}
OMITTED |= {"missing_value", "scale_factor", "add_offset", "valid_range", "valid_min", "valid_max"}


@dataclass(frozen=True)
class Grid:
    dimensions: tuple[str, ...]
    coordinates: Mapping[str, Variable]
    mapping: str | None  # the name of the one that holds the reference system

    @classmethod
    def of(cls, variable: Variable, dimensions: tuple[Any, ...], siblings: Mapping[str, Variable]) -> "Grid":
        """The coordinates of a variable that lie along these of its dimensions, or along none."""
        mapping = str(variable.attributes.get("grid_mapping", "")).partition(":")[0]
        coordinates = {
            name: siblings[name]
            for name in coordinate_names(variable)
            if name in siblings and _lies_along(siblings[name], dimensions)
        }
        return cls(dimensions, coordinates, mapping if mapping in coordinates else None)

    def attributes(self) -> dict[str, str]:
        """Those by which an array on the grid names its coordinates."""
        others = " ".join(name for name in self.coordinates if name not in self.dimensions)
        attributes = {"coordinates": others, "grid_mapping": self.mapping}
        return {key: value for key, value in attributes.items() if value}

    def write(self, group: zarr.Group) -> None:
        for name, variable in self.coordinates.items():
            check_array_name(name, group)
            shape = variable.array.shape
            packing = Packing.of(variable.attributes)
            # The reference system lies in its array's attributes, and the value means nothing.
            first = np.asarray(0) if name == self.mapping else _read(variable, packing, slice(0, 1))
            array = group.create_array(
                name,
                shape=shape,
                dtype=str if first.dtype.kind in "SOTU" else first.dtype,
                chunks=_chunk_shape(shape),
                dimension_names=variable.dimensions,
                attributes=_json_attributes(variable.attributes),
                **ARRAY_OPTIONS,
            )
            if not shape:
                array[()] = first
                continue
            for lines in in_steps(shape[0], lines_at_once(shape)):
                array[lines] = _read(variable, packing, lines)


def coordinate_values(coordinate: Variable) -> np.ndarray:
    """All of them, unpacked."""
    return _read(coordinate, Packing.of(coordinate.attributes), slice(0, coordinate.array.shape[0]))


def _lies_along(coordinate: Variable, dimensions: tuple[Any, ...]) -> bool:
    # NetCDF-4 stores a dimension without values as an array that says so.
    is_mere_dimension = "not a netCDF variable" in str(coordinate.attributes.get("NAME"))
    names_all_axes = len(coordinate.dimensions) == len(coordinate.array.shape)
    return names_all_axes and set(coordinate.dimensions) <= set(dimensions) and not is_mere_dimension


def _chunk_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    if not shape:
        return ()
    lines = min(shape[0], lines_at_once(shape))
    return tuple(max(int(size), 1) for size in (lines, *shape[1:]))


def _read(variable: Variable, packing: Packing | None, lines: slice) -> np.ndarray:
    """Integers that are not scaled keep their type."""
    index = (lines,) if variable.array.shape else ()
    values = np.asarray(variable.array[index])
    kind = values.dtype.kind
    if kind in "SO":
        return values.astype(str)
    if packing is not None and (kind == "f" or (kind in "iu" and not packing.marks_only_gaps)):
        values = packing.decode(values)
    return values.astype(values.dtype.newbyteorder("="))


def _json_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes that are copied, as JSON can hold them."""
    plain = {}
    for key, value in attributes.items():
        if key in OMITTED or key.startswith("_"):
            continue
        array = np.asarray(value)
        if array.dtype.kind in "biufU":
            plain[key] = array.item() if array.size == 1 else array.tolist()
    return plain
