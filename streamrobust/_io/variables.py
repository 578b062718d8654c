"""Turn what a format holds into a source, and read Zarr, HDF5 and xarray's arrays as xarray would."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import dask.array as da
import numpy as np

from streamrobust._errors import BadValueError, listed
from streamrobust._formats.contents import Contents, Copies, Group, Index, Table, Variable, as_names, pick
from streamrobust._formats.copies import vector_batches
from streamrobust._formats.packing import Packing, is_time
from streamrobust._io.bands import band_axis
from streamrobust._io.columns import Choice
from streamrobust._io.grids import Grid
from streamrobust._io.sources import DaskSource, Source, Stack, StackSource, check_array, source_of

MOST_NAMES = 2**16  # a longer coordinate is not read for column names


def as_source(contents: Contents, choice: Choice) -> Source:
    if isinstance(contents, Table):
        return replace(
            source_of(contents.array), columns=contents.columns, names=contents.names, copies=contents.copies
        )
    if isinstance(contents, Group):
        return _data_of(contents, choice)
    return choice.of(_located(contents, {}, choice.reading.band_axis))


def _located(variable: Variable, siblings: Mapping[str, Variable], given_axis: int | None) -> Source:
    """With its coordinates. A table's own columns can be copied too."""
    source, shape = _decoded(variable, siblings, given_axis), variable.array.shape
    axes = [axis for axis in range(len(shape)) if len(shape) == 1 or axis != source.band_axis % len(shape)]
    dimensions = tuple((variable.dimensions or [None] * 3)[axis] or f"axis {axis}" for axis in axes)
    grid = Grid.of(variable, dimensions, {**siblings, **variable.siblings})
    own = {
        str(label): Variable(_Column(source, j), dimensions)
        for j, label in enumerate(source.labels if len(shape) == 2 and source.width <= MOST_NAMES else ())
    }
    source = _placed(source, grid, tuple(shape[axis] for axis in axes), {**grid.coordinates, **own})
    if source.copies and len(own) == source.width and source.copies.names[-len(own) :] == tuple(own):
        return replace(
            source, copies=replace(source.copies, first_stored=len(source.copies.names) - len(own))
        )
    return source


@dataclass(frozen=True)
class _Column:
    source: Source
    number: int

    def __getitem__(self, index: Index) -> np.ndarray:
        return self.source.read(index[0].start, index[0].stop)[:, self.number]


def _placed(source: Source, grid: Grid, shape: tuple[int, ...], variables: Mapping[str, Variable]) -> Source:
    vectors = {name: variable for name, variable in variables.items() if variable.dimensions}
    copies = Copies(tuple(vectors), partial(vector_batches, list(vectors.values()), grid.dimensions, shape))
    return replace(source, copies=copies, grid=grid if len(shape) == 2 and grid.coordinates else None)


def _decoded(variable: Variable, siblings: Mapping[str, Variable], given_axis: int | None) -> Source:
    """The source, unpacked, and with the names that its attributes or its columns' coordinate give."""
    array, dimensions, siblings = variable.array, variable.dimensions, {**siblings, **variable.siblings}
    check_array(array, (1, 2, 3))
    if is_time(variable.attributes):
        raise BadValueError(
            "The data holds dates or durations. Convert them to numbers of your own choosing."
        )
    axis, packing = band_axis(array.shape, dimensions, given_axis), Packing.of(variable.attributes)
    if packing is not None and isinstance(array, da.Array):
        array, packing = array.map_blocks(packing.decode, dtype=float), None
    source = replace(source_of(array), band_axis=axis, packing=packing)
    labels = variable.attributes.get("columns") if variable.labels is None else list(variable.labels)
    if len(dimensions) > 1 and dimensions[axis] in siblings and source.width <= MOST_NAMES:
        labels = source_of(siblings[dimensions[axis]].array).read(0, source.width).tolist()
    if not isinstance(labels, list | np.ndarray) or len(labels) != source.width:
        return source
    texts = (label.decode(errors="replace") if isinstance(label, bytes) else label for label in labels)
    return replace(source, names=as_names(texts))


def _data_of(group: Group, choice: Choice) -> Source:
    """A group's one array, or its arrays along the same named dimensions side by side.

    Vectors are a table's columns, and matrices a cube's bands. Coordinates do not count.
    """
    variables = group.variables
    coordinates = {
        name
        for v in variables.values()
        for role in ("coordinates", "bounds", "grid_mapping")
        for name in str(v.attributes.get(role, "")).split()
    }
    coordinates |= {name for v in variables.values() for name in v.dimensions}
    data = {name: v for name, v in variables.items() if name not in coordinates and v.array.shape}
    names, layouts = list(data), {(v.dimensions, v.array.shape) for v in data.values()}
    along = layouts.pop()[0] if len(layouts) == 1 else ()
    if all(along) and (len(along) == 1 or (len(along) == 2 and len(data) > 1)):
        usable = [v.array.dtype.kind in "biuf" and not is_time(v.attributes) for v in data.values()]
        chosen = pick(names, choice.numeric(names, usable))
        source, first = (
            _side_by_side([_decoded(data[name], {}, None) for name in chosen], chosen),
            data[chosen[0]],
        )
        grid = Grid.of(first, along, {**variables, **first.siblings})
        return _placed(source, grid, first.array.shape, {**grid.coordinates, **data})
    if len(data) != 1:
        raise BadValueError(
            f"The data is a group, not an array (its arrays: {listed(names)}). {group.remedy}."
        )
    return choice.of(_located(data[names[0]], variables, choice.reading.band_axis))


def _side_by_side(parts: list[Source], names: tuple[str, ...]) -> Source:
    if all(isinstance(part, DaskSource) for part in parts):
        return DaskSource(da.stack([part.array for part in parts], axis=-1), names=names)
    stack = Stack(tuple(parts))
    if all(part.in_memory for part in parts):
        return Source(stack[(slice(0, stack.shape[0]),)], names=names)
    return StackSource(stack, names=names)
