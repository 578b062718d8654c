"""An image's coordinates and reference system, by the CF conventions: find them, and write them again."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr

from streamrobust._formats.contents import COPIED_ROWS, Variable, coordinate_names
from streamrobust._formats.copies import in_steps
from streamrobust._formats.packing import Packing
from streamrobust._io.output import ARRAY_OPTIONS, check_array_name

# Attributes that tell how an array was stored, or point at another that is not copied
OMITTED = {"CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST", "bounds", "coordinates"}
OMITTED |= {"missing_value", "scale_factor", "add_offset"}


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
            name: one
            for name in coordinate_names(variable)
            if (one := siblings.get(name)) is not None
            and len(one.dimensions) == len(one.array.shape)
            and set(one.dimensions) <= set(dimensions)
            and "not a netCDF variable" not in str(one.attributes.get("NAME"))
        }
        return cls(dimensions, coordinates, mapping if mapping in coordinates else None)

    def attributes(self) -> dict[str, str]:
        """Those by which an array on the grid names its coordinates."""
        others = " ".join(name for name in self.coordinates if name not in self.dimensions)
        return {
            key: value for key, value in (("coordinates", others), ("grid_mapping", self.mapping)) if value
        }

    def write(self, group: zarr.Group) -> None:
        for name, variable in self.coordinates.items():
            check_array_name(name, group)
            shape, packing = variable.array.shape, Packing.of(variable.attributes)
            like = np.asarray(0) if name == self.mapping else _read(variable, packing, slice(0, 1))
            lines = max(COPIED_ROWS // max(int(np.prod(shape[1:])), 1), 1)
            array = group.create_array(
                name,
                shape=shape,
                dtype=str if like.dtype.kind in "SOTU" else like.dtype,
                chunks=tuple(max(size, 1) for size in np.minimum(shape, (lines, *shape[1:])).tolist())
                if shape
                else (),
                dimension_names=variable.dimensions,
                attributes=_plain(variable.attributes),
                **ARRAY_OPTIONS,
            )
            if not shape:
                array[()] = like
            for part in in_steps(shape[0], lines) if shape else ():
                array[part] = _read(variable, packing, part)


def _read(variable: Variable, packing: Packing | None, lines: slice) -> np.ndarray:
    values = np.asarray(variable.array[(lines,)[: len(variable.array.shape)]])
    if values.dtype.kind in "SO":
        return values.astype(str)
    if packing is not None and values.dtype.kind in "iuf":
        values = (
            values
            if values.dtype.kind != "f" and packing == Packing(packing.gaps)
            else packing.decode(values)
        )
    return values.astype(values.dtype.newbyteorder("="))


def _plain(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON can hold them."""
    plain = {}
    for key, value in attributes.items():
        if (
            key not in OMITTED
            and not key.startswith("_")
            and (array := np.asarray(value)).dtype.kind in "biufU"
        ):
            plain[key] = array.item() if array.size == 1 else array.tolist()
    return plain
