"""Turn what a format holds into a source, and read Zarr, HDF5 and xarray's arrays as xarray would."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, listed
from streamrobust._formats.contents import (
    Contents,
    Copies,
    Group,
    Index,
    Inventory,
    Table,
    Variable,
    as_names,
    decode_bytes,
    pick,
)
from streamrobust._formats.copies import ConvertedVector, vector_batches
from streamrobust._formats.packing import Packing, is_time
from streamrobust._io.bands import band_axis
from streamrobust._io.columns import Choice
from streamrobust._io.grids import Grid
from streamrobust._io.sources import DaskSource, Source, Stack, StackSource, check_array, source_of

MOST_NAMES = 2**16  # a longer coordinate is not read for column names


def as_source(contents: Contents, choice: Choice) -> Source:
    if isinstance(contents, Table):
        return replace(
            source_of(contents.array),
            columns=contents.columns,
            names=contents.names,
            copies=contents.copies,
            inventory=contents.inventory,
        )
    if isinstance(contents, Group):
        return _open_group(contents, choice)
    return choice.of(_open_variable(contents, {}, choice.reading.band_axis))


def _open_variable(variable: Variable, siblings: Mapping[str, Variable], given_axis: int | None) -> Source:
    """The variable's source, with its coordinates. A table's own columns can be copied too."""
    source = _decode(variable, siblings, given_axis)
    shape = variable.array.shape
    row_axes = list(range(len(shape)))
    if len(shape) > 1:
        del row_axes[source.band_axis]
    axis_names = variable.dimensions or (None,) * len(shape)
    dimensions = tuple(axis_names[axis] or f"axis {axis}" for axis in row_axes)
    grid = Grid.of(variable, dimensions, {**siblings, **variable.siblings})
    own = {}
    if len(shape) == 2 and source.width <= MOST_NAMES:
        own = {str(label): Variable(_Column(source, j), dimensions) for j, label in enumerate(source.labels)}
    row_shape = tuple(shape[axis] for axis in row_axes)
    source = _with_grid(source, grid, row_shape, {**grid.coordinates, **own})
    copies = source.copies
    if copies and len(own) == source.width and copies.names[-len(own) :] == tuple(own):
        return replace(source, copies=replace(copies, first_stored=len(copies.names) - len(own)))
    return source


@dataclass(frozen=True)
class _Column:
    source: Source
    number: int

    def __getitem__(self, index: Index) -> np.ndarray:
        return self.source.read(index[0].start, index[0].stop)[:, self.number]


def _with_grid(
    source: Source, grid: Grid, shape: tuple[int, ...], variables: Mapping[str, Variable]
) -> Source:
    """`shape` is that of the source's rows or pixels, and `variables` are those that an output may copy."""
    vectors = {name: variable for name, variable in variables.items() if variable.dimensions}
    copies = Copies(tuple(vectors), partial(vector_batches, list(vectors.values()), grid.dimensions, shape))
    if len(shape) == 1:
        converted = partial(ConvertedVector, list(vectors.values()), shape[0])
        copies = replace(copies, converted=converted, time_index=_time_index(vectors, grid))
    return replace(source, copies=copies, grid=grid if len(shape) == 2 and grid.coordinates else None)


def _time_index(vectors: Mapping[str, Variable], grid: Grid) -> int | None:
    """The position of the coordinate that is named as the rows' dimension is, if it holds times."""
    (name,) = grid.dimensions
    coordinate = grid.coordinates.get(name)
    if coordinate is None or not (coordinate.array.dtype.kind in "Mm" or is_time(coordinate.attributes)):
        return None
    return list(vectors).index(name)


def _decode(variable: Variable, siblings: Mapping[str, Variable], given_axis: int | None) -> Source:
    """The source, unpacked, and with the names that its attributes or its columns' coordinate give."""
    array = variable.array
    dimensions = variable.dimensions
    siblings = {**siblings, **variable.siblings}
    check_array(array, (1, 2, 3))
    if is_time(variable.attributes):
        raise BadValueError(
            "The data holds dates or durations. Convert them to numbers of your own choosing."
        )
    axis = band_axis(array.shape, dimensions, given_axis)
    source = replace(source_of(array), band_axis=axis).packed(Packing.of(variable.attributes))
    labels = variable.attributes.get("columns") if variable.labels is None else list(variable.labels)
    if len(dimensions) > 1 and dimensions[axis] in siblings and source.width <= MOST_NAMES:
        labels = source_of(siblings[dimensions[axis]].array).read(0, source.width).tolist()
    if not isinstance(labels, list | np.ndarray) or len(labels) != source.width:
        return source
    return replace(source, names=as_names(map(decode_bytes, labels)))


def _open_group(group: Group, choice: Choice) -> Source:
    """A group's one array, or its arrays along the same named dimensions side by side.

    Vectors are a table's columns, and matrices a cube's bands. Coordinates do not count.
    """
    variables = group.variables
    data = _data_variables(variables)
    names = list(data)
    dimensions = _shared_dimensions(data)
    are_columns = len(dimensions) == 1
    are_bands = len(dimensions) == 2 and len(data) > 1
    if are_columns or are_bands:
        usable = [one.array.dtype.kind in "biuf" and not is_time(one.attributes) for one in data.values()]
        chosen = pick(names, choice.numeric(names, usable))
        source = _side_by_side([_decode(data[name], {}, None) for name in chosen], chosen)
        source = replace(source, inventory=Inventory.of(names, usable))
        first = data[chosen[0]]
        grid = Grid.of(first, dimensions, {**variables, **first.siblings})
        return _with_grid(source, grid, first.array.shape, {**grid.coordinates, **data})
    if len(data) != 1:
        raise BadValueError(
            f"The data is a group, not an array (its arrays: {listed(names)}). {group.remedy}."
        )
    return choice.of(_open_variable(data[names[0]], variables, choice.reading.band_axis))


def _data_variables(variables: Mapping[str, Variable]) -> dict[str, Variable]:
    """All but the coordinates and the single numbers."""
    coordinates: set[Any] = set()
    for variable in variables.values():
        coordinates.update(variable.dimensions)
        for role in "coordinates", "bounds", "grid_mapping":
            coordinates.update(str(variable.attributes.get(role, "")).split())
    return {name: one for name, one in variables.items() if name not in coordinates and one.array.shape}


def _shared_dimensions(variables: Mapping[str, Variable]) -> tuple[Any, ...]:
    """Empty unless all the variables have one shape, along the same named dimensions."""
    layouts = {(variable.dimensions, variable.array.shape) for variable in variables.values()}
    if len(layouts) != 1:
        return ()
    dimensions, _ = layouts.pop()
    return dimensions if all(dimensions) else ()


def _side_by_side(parts: list[Source], names: tuple[str, ...]) -> Source:
    if all(isinstance(part, DaskSource) for part in parts):
        import dask.array as da

        return DaskSource(da.stack([part.array for part in parts], axis=-1), names=names)
    stack = Stack(tuple(parts))
    if all(part.in_memory for part in parts):
        return Source(stack[(slice(0, stack.shape[0]),)], names=names)
    return StackSource(stack, names=names)
