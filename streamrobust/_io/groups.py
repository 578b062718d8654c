"""Zarr and HDF5: find the data in a group, and read it as xarray would."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, listed
from streamrobust._io.columns import Choice, as_names, pick
from streamrobust._io.packing import Packing, band_axis, is_time
from streamrobust._io.sources import Source, Stack, StackSource

MOST_NAMES = 2**16  # a longer coordinate is not read for column names


@dataclass(frozen=True)
class Variable:
    """A stored array with its metadata."""

    source: Source
    dimensions: tuple[Any, ...]
    attributes: Mapping[str, Any]

    def opened(self, siblings: Mapping[str, "Variable"]) -> Source:
        """The source, decoded, and with the names that its attributes or its columns' coordinate give."""
        axis = band_axis(self.dimensions)
        source = replace(self.source, band_axis=axis, packing=Packing.of(self.attributes))
        labels = self.attributes.get("columns")
        if len(self.dimensions) > 1 and self.dimensions[axis] in siblings and source.width <= MOST_NAMES:
            labels = siblings[self.dimensions[axis]].source.read(0, source.width).tolist()
        if not isinstance(labels, list | np.ndarray) or len(labels) != source.width:
            return source
        texts = (label.decode(errors="replace") if isinstance(label, bytes) else label for label in labels)
        return replace(source, names=as_names(texts))

    @property
    def is_numeric(self) -> bool:
        return self.source.dtype.kind in "biuf" and not is_time(self.attributes)


def data_of(variables: Mapping[str, Variable], choice: Choice, example: str) -> Source:
    """A group's one array, or its vectors along one named dimension as a table. Coordinates do not count."""
    coordinates = {
        name for v in variables.values() for name in str(v.attributes.get("coordinates", "")).split()
    }
    coordinates |= {name for v in variables.values() for name in v.dimensions}
    data = {n: v for n, v in sorted(variables.items()) if n not in coordinates and v.source.array.shape}
    names, layouts = list(data), {(v.dimensions, v.source.array.shape) for v in data.values()}
    if len(layouts) == 1 and all(len(along) == 1 and along[0] for along, _ in layouts):
        chosen = pick(names, choice.numeric(names, [v.is_numeric for v in data.values()]))
        return StackSource(Stack(tuple(data[name].opened({}) for name in chosen)), names=chosen)
    if len(data) != 1:
        raise BadValueError(
            f"The data is a group, not an array (its arrays: {listed(names)}). "
            f"Add an array's name to the path, as in {example!r}."
        )
    return choice.of(data[names[0]].opened(variables))
