"""Zarr arrays and groups as sources."""

import warnings
from functools import partial

import numpy as np
import zarr
from zarr.storage import LocalStore, MemoryStore

from streamrobust._errors import StorageError, listed
from streamrobust._io.chunks import damaged_chunk, missing_chunks, stored_shape
from streamrobust._io.columns import Choice
from streamrobust._io.decoding import read_slice
from streamrobust._io.groups import Variable, data_of
from streamrobust._io.sources import ChunkedSource, Source
from streamrobust._io.stores import check_unchanged, reaching, retried, shown


class ZarrSource(ChunkedSource):
    """A Zarr array of format 2 or 3. In a sharded one, the inner chunks are the unit of reading."""

    array: zarr.Array

    @property
    def portable(self) -> bool:
        return not isinstance(self.array.store, MemoryStore)

    @property
    def _name(self) -> str:
        return shown(str(self.array.store_path).removeprefix("file://"))

    def verify(self) -> None:
        with reaching(str(self.array.store_path)):
            check_unchanged(self._name, self.array.shape, retried(partial(stored_shape, self.array)))

    def warn_of_gaps(self) -> None:
        count, keys = missing_chunks(self.array)
        if count:
            warnings.warn(
                f"{count:,} chunk(s) of {self._name} are not stored, beginning with {listed(keys)}, and "
                f"read as the fill value {self.array.fill_value}. That is right if they hold only that "
                "value. If they were lost, restore them.",
                stacklevel=2,
            )

    def _slice(self, index: tuple[slice, ...]) -> np.ndarray:
        try:
            return retried(partial(read_slice, self.array, index))
        except MemoryError:
            raise
        except Exception as error:  # each store and codec has errors of its own
            key = damaged_chunk(self.array, index)
            raise StorageError(
                f"{'A chunk' if key is None else f'The chunk {key!r}'} of {self._name} could not be read "
                f"({type(error).__name__}). Check that the store is reachable, and restore it if it is "
                "damaged."
            ) from error


def open_zarr(node: zarr.Array | zarr.Group, choice: Choice) -> Source:
    if isinstance(node, zarr.Group):
        return data_of({name: _variable(array) for name, array in node.arrays()}, choice, "data.zarr/name")
    variable = _variable(node)
    return choice.of(variable.opened(_coordinates(node, variable.dimensions)))


def _variable(array: zarr.Array) -> Variable:
    attributes = dict(array.attrs)
    dimensions = attributes.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    if "_ARRAY_DIMENSIONS" in attributes and array.metadata.zarr_format == 2 and array.dtype.kind in "iuf":
        attributes.setdefault("_FillValue", array.fill_value)  # where xarray keeps it in that format
    names = tuple(dimensions) if isinstance(dimensions, list | tuple) else ()
    return Variable(ZarrSource(array), names, attributes)


def _coordinates(array: zarr.Array, dimensions: tuple) -> dict[str, Variable]:
    """The arrays beside this one that are named after its dimensions."""
    if len(dimensions) < 2:
        return {}
    store, parent = array.store, array.path.rpartition("/")[0]
    if not array.path and isinstance(store, LocalStore):
        store = LocalStore(store.root.parent, read_only=True)
    try:
        group = zarr.open_group(store, path=parent, mode="r")
    except (FileNotFoundError, ValueError):
        return {}
    found = {name: group.get(name) for name in dimensions if isinstance(name, str)}
    return {name: _variable(node) for name, node in found.items() if isinstance(node, zarr.Array)}
