"""Zarr arrays and groups, of format 2 or 3."""

import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from fsspec.implementations.local import LocalFileSystem
from zarr.storage import FsspecStore, LocalStore, MemoryStore

from streamrobust._errors import BadValueError, MissingPathError, StorageError, listed
from streamrobust._formats.contents import Group, Index, Stored, Variable, coordinate_names
from streamrobust._formats.locations import (
    check_unchanged,
    is_url,
    no_such_path,
    reaching,
    retried,
    shown,
    without_listings_cache,
)
from streamrobust._formats.stamps import folder_stamp
from streamrobust._formats.zarr_chunks import (
    can_list,
    chunk_pieces,
    damaged_chunk,
    missing_chunks,
    stored_shape,
)
from streamrobust._formats.zarr_loops import is_local, read_chunk, read_slice
from streamrobust._formats.zarr_shards import with_checked_shards

METADATA = "zarr.json", ".zarray", ".zgroup"
TOGETHER_BYTES = 2**25  # of chunks that are decoded at once, beyond the rows that were asked for


class ZarrArray(Stored):
    """In a sharded array, the inner chunks are the unit of reading."""

    def __init__(self, array: zarr.Array) -> None:
        self.array = array
        self._values = with_checked_shards(array)
        self.shape = array.shape
        self.dtype = array.dtype
        self.chunks = array.chunks

    @property
    def portable(self) -> bool:
        return not isinstance(self.array.store, MemoryStore)

    @property
    def is_remote(self) -> bool:
        return not is_local(self.array.store)

    @property
    def _name(self) -> str:
        return shown(_location(self.array))

    def stamp(self) -> str | None:
        store = self.array.store
        if isinstance(store, LocalStore):
            return folder_stamp(LocalFileSystem(), str(store.root / self.array.path))
        if not isinstance(store, FsspecStore):
            return None
        with reaching(_location(self.array)):
            return folder_stamp(_blocking(store.fs), f"{store.path}/{self.array.path}".rstrip("/"))

    def verify(self) -> None:
        with reaching(_location(self.array)):
            check_unchanged(self._name, self.array.shape, retried(partial(stored_shape, self.array)))

    def warn_of_gaps(self) -> None:
        with reaching(_location(self.array)):
            count, keys = retried(partial(missing_chunks, self.array))
        if count:
            warnings.warn(
                f"{count:,} chunk(s) of {self._name} are not stored, beginning with {listed(keys)}, and "
                f"read as the fill value {self.array.fill_value}. That is right if they hold only that "
                "value. If they were lost, restore them.",
                stacklevel=2,
            )

    def __getitem__(self, index: Index) -> np.ndarray:
        try:
            return self._read(index)
        except MemoryError:
            raise
        except Exception as error:  # each store and codec has errors of its own
            key = damaged_chunk(self._values, index)
            chunk = "A chunk" if key is None else f"The chunk {key!r}"
            raise StorageError(
                f"{chunk} of {self._name} could not be read ({type(error).__name__}). Check that the store "
                "is reachable, and restore it if it is damaged."
            ) from (None if self.is_remote else error)

    def _read(self, index: Index) -> np.ndarray:
        """Few rows of many large chunks are read chunk by chunk: Zarr would hold all of those at once."""
        axes = chunk_pieces(self.array, index, self.array.chunks)
        shape = [pieces[-1].stop - pieces[0].start for pieces in axes]
        corner = [pieces[0].start for pieces in axes]
        if self._is_chunk(corner, shape):
            chunk = retried(partial(read_chunk, self.array, tuple(np.floor_divide(corner, shape).tolist())))
            if chunk is not None:
                return chunk
        surplus = math.prod(map(len, axes)) * math.prod(self.array.chunks) - math.prod(shape)
        if surplus * self.dtype.itemsize <= TOGETHER_BYTES:
            return retried(partial(read_slice, self._values, index))
        result = np.empty(shape, self.dtype)
        for piece in product(*axes):
            place = tuple(slice(p.start - at, p.stop - at) for p, at in zip(piece, corner, strict=True))
            result[place] = retried(partial(read_slice, self._values, piece))
        return result

    def _is_chunk(self, corner: list[int], shape: list[int]) -> bool:
        """Whether these cells are just those of one chunk that has a local key of its own."""
        has_key = not self.array.shards and not self.is_remote
        return has_key and tuple(shape) == self.array.chunks and not np.mod(corner, shape).any()


def _blocking(filesystem: Any) -> Any:
    """The file system of a Zarr store serves only coroutines. This is its twin for ordinary calls."""
    if hasattr(filesystem, "sync_fs"):  # a wrapper around one
        return filesystem.sync_fs
    options = {**filesystem.storage_options, "asynchronous": False}
    return type(filesystem)(*filesystem.storage_args, **options)


def _location(node: zarr.Array | zarr.Group) -> str:
    store = node.store
    if isinstance(store, FsspecStore):
        return f"{store.fs.unstrip_protocol(store.path)}/{node.path}".rstrip("/")
    return str(node.store_path).removeprefix("file://")


def open_node(location: Any, storage_options: Mapping[str, Any] | None = None) -> zarr.Array | zarr.Group:
    """The array or group at a path or URL, or in a store."""
    name = shown(location)
    options = without_listings_cache(storage_options) if is_url(location) else {}
    if is_url(location) and location.startswith("http") and "?" in location:  # each request needs it
        location, query = location.split("?", 1)
        options["params"] = query
    if isinstance(location, str | os.PathLike) and not is_url(location):
        if not Path(location).expanduser().exists():
            raise no_such_path(location)
        location = Path(location).expanduser().resolve()
    with reaching(location):
        try:
            return retried(partial(zarr.open, location, mode="r", storage_options=options or None))
        except FileNotFoundError as error:
            raise MissingPathError(
                f"{name} holds no Zarr array or group. Name the folder that holds zarr.json or .zarray."
            ) from (None if is_url(location) else error)
        except (ValueError, KeyError, TypeError) as error:
            raise BadValueError(
                f"{name} cannot be opened as Zarr ({error}). Check the location, or restore its metadata."
            ) from (None if is_url(location) else error)


def open_zarr(node: zarr.Array | zarr.Group) -> Variable | Group:
    if isinstance(node, zarr.Group):
        with reaching(_location(node)):
            members = retried(partial(_members, node))
        variables = {name: _variable(one) for name, one in members.items() if isinstance(one, zarr.Array)}
        inner = [name for name in members if name not in variables]
        if inner:
            warnings.warn(
                f"The groups {listed(inner)} within {shown(_location(node))} were left out. To read one, "
                "add its name to the path.",
                stacklevel=2,
            )
        return Group.in_file(variables, "zarr")
    variable = _variable(node)
    with reaching(_location(node)):
        return replace(variable, siblings=retried(partial(_coordinates, node, variable)))


def _members(group: zarr.Group) -> dict[str, Any]:
    """Consolidated metadata may be stale, so it only names the members where the store cannot be listed."""
    metadata = replace(group.metadata, consolidated_metadata=None)
    fresh = zarr.Group(zarr.AsyncGroup(metadata, group.store_path))
    listing = fresh if can_list(group.store) else group
    names = sorted(name for name, _ in listing.members())
    return {name: fresh[name] for name in names}


def _variable(array: zarr.Array) -> Variable:
    attributes = dict(array.attrs)
    dimensions = attributes.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    if "_ARRAY_DIMENSIONS" in attributes and array.metadata.zarr_format == 2 and array.dtype.kind in "iuf":
        attributes.setdefault("_FillValue", array.fill_value)  # where xarray keeps it in that format
    names = tuple(dimensions) if isinstance(dimensions, list | tuple) else ()
    return Variable(ZarrArray(array), names, attributes)


def _coordinates(array: zarr.Array, variable: Variable) -> dict[str, Variable]:
    """The arrays beside this one that are named after its dimensions, or in its attributes."""
    if len(variable.dimensions) < 2:
        return {}
    store = array.store
    parent = array.path.rpartition("/")[0]
    if not array.path and isinstance(store, LocalStore):
        store = LocalStore(store.root.parent, read_only=True)
    try:
        group = zarr.open_group(store, path=parent, mode="r", use_consolidated=False)
    except (FileNotFoundError, ValueError):
        return {}
    found = {name: group.get(name) for name in coordinate_names(variable) if isinstance(name, str)}
    return {name: _variable(node) for name, node in found.items() if isinstance(node, zarr.Array)}
