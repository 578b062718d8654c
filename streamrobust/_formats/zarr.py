"""Zarr arrays and groups, of format 2 or 3."""

import asyncio
import json
import os
import re
import threading
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.core.sync import sync
from zarr.storage import LocalStore, MemoryStore, WrapperStore

from streamrobust._errors import BadValueError, MissingPathError, StorageError, listed
from streamrobust._formats.contents import Group, Index, Stored, Variable
from streamrobust._formats.locations import check_unchanged, is_url, reaching, retried, shown

METADATA = "zarr.json", ".zarray", ".zgroup"
NAMED = 5  # missing chunks that a warning names
MOST_TRIED = 256  # chunks that are read singly to find a damaged one


class ZarrArray(Stored):
    """In a sharded array, the inner chunks are the unit of reading."""

    def __init__(self, array: zarr.Array) -> None:
        self.array, self.shape, self.dtype, self.chunks = array, array.shape, array.dtype, array.chunks
        self.portable = not isinstance(array.store, MemoryStore)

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

    def __getitem__(self, index: Index) -> np.ndarray:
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


def open_node(location: Any, storage_options: Mapping[str, Any] | None = None) -> zarr.Array | zarr.Group:
    """The array or group at a path or URL, or in a store."""
    name = shown(location)
    if isinstance(location, str | os.PathLike) and not is_url(location):
        location = Path(location).expanduser().resolve()
        if not location.exists():
            raise MissingPathError(f"{name} does not exist. Check the path.")
    with reaching(location):
        try:
            return zarr.open(location, mode="r", storage_options=dict(storage_options or {}) or None)
        except FileNotFoundError as error:
            raise MissingPathError(
                f"{name} holds no Zarr array or group. Name the folder that holds zarr.json or .zarray."
            ) from error
        except (ValueError, KeyError, TypeError) as error:
            raise BadValueError(
                f"{name} cannot be opened as Zarr ({error}). Check the location, or restore its metadata."
            ) from error


def open_zarr(node: zarr.Array | zarr.Group) -> Variable | Group:
    if isinstance(node, zarr.Group):
        variables = {
            name: _variable(array) for name, array in sorted(node.arrays(), key=lambda item: item[0])
        }
        return Group(variables, "Add an array's name to the path, as in 'data.zarr/name'")
    variable = _variable(node)
    return replace(variable, siblings=_coordinates(node, variable.dimensions))


def _variable(array: zarr.Array) -> Variable:
    attributes = dict(array.attrs)
    dimensions = attributes.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    if "_ARRAY_DIMENSIONS" in attributes and array.metadata.zarr_format == 2 and array.dtype.kind in "iuf":
        attributes.setdefault("_FillValue", array.fill_value)  # where xarray keeps it in that format
    names = tuple(dimensions) if isinstance(dimensions, list | tuple) else ()
    return Variable(ZarrArray(array), names, attributes)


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


def stored_shape(array: zarr.Array) -> tuple[int, ...] | None:
    """The shape that the store gives now; None if it holds no such array."""
    metadata = sync(
        (array.store_path / ("zarr.json" if array.metadata.zarr_format == 3 else ".zarray")).get()
    )
    return None if metadata is None else tuple(json.loads(metadata.to_bytes())["shape"])


def missing_chunks(array: zarr.Array) -> tuple[int, list[str]]:
    """How many of the stored chunks or shards are absent, as far as can be known, and the first keys."""
    store, grid = (
        array.store,
        [-(-size // step) for size, step in zip(array.shape, _unit(array), strict=True)],
    )
    protocols = np.ravel(getattr(getattr(store, "fs", None), "protocol", ()))
    if not store.supports_listing or "http" in protocols or "https" in protocols:
        return 0, []
    prefix = f"{array.path}/" if array.path else ""
    pattern = re.compile("(?:c[./])?" + "[./]".join([r"(\d+)"] * array.ndim))

    async def present() -> list[int]:
        numbers = []
        async for key in store.list_prefix(prefix):
            if match := pattern.fullmatch(key.removeprefix(prefix)):
                index = tuple(map(int, match.groups()))
                if all(i < size for i, size in zip(index, grid, strict=True)):
                    numbers.append(int(np.ravel_multi_index(index, grid)))
        return numbers

    try:
        numbers, total = np.unique(sync(present())), int(np.prod(grid))
    except OSError:  # reading may be allowed where listing is not
        return 0, []
    first = np.setdiff1d(np.arange(min(len(numbers) + NAMED, total)), numbers)[:NAMED]
    keys = [
        array.metadata.encode_chunk_key(tuple(map(int, np.unravel_index(number, grid)))) for number in first
    ]
    return total - len(numbers), keys


def damaged_chunk(array: zarr.Array, index: tuple[slice, ...]) -> str | None:
    """The key of the first chunk within `index` that cannot be read."""
    whole = index + (slice(None),) * (array.ndim - len(index))
    spans = (part.indices(size)[:2] for part, size in zip(whole, array.shape, strict=True))
    starts = [
        range(start // step * step, stop, step)
        for (start, stop), step in zip(spans, array.chunks, strict=True)
    ]
    for corner in islice(product(*starts), MOST_TRIED):
        try:
            array[tuple(slice(i, i + step) for i, step in zip(corner, array.chunks, strict=True))]
        except Exception:  # each store and codec has errors of its own
            return array.metadata.encode_chunk_key(
                tuple(i // step for i, step in zip(corner, _unit(array), strict=True))
            )
    return None


def _unit(array: zarr.Array) -> tuple[int, ...]:
    return array.shards or array.chunks


class _Inline(ThreadPoolExecutor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        future: Future = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def read_slice(array: zarr.Array, index: tuple[slice, ...]) -> np.ndarray:
    """`array[index]`, decoded on the calling thread.

    Zarr's own way hands each chunk to a pool, and assembles all results on one thread. That thread limits a
    pass on many cores, and the pool's threads each keep the memory of the chunks that they once held. A
    remote store's connections belong to Zarr's thread, so it is read there.
    """
    if not _is_local(array.store) or not _can_run_loop():
        return np.asarray(array[index])
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.get_loop().set_default_executor(_Inline())
        return np.asarray(runner.run(array.async_array.getitem(index)))


def _is_local(store: Any) -> bool:
    if isinstance(store, WrapperStore):
        return _is_local(store._store)
    return isinstance(store, LocalStore | MemoryStore)


def _can_run_loop() -> bool:
    """Not within another loop; nor on the main thread, where it would take over Ctrl-C and gain nothing."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return threading.current_thread() is not threading.main_thread()
    return False
