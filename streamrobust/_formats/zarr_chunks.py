"""Compare a Zarr array with what its store holds: its shape, and chunks that are missing or damaged.

A store has one key for each shard of a sharded array, and for each chunk of any other. The keys form a
*grid*, and are numbered along it in C order.
"""

import asyncio
import json
import math
import re
from contextlib import suppress
from itertools import islice, pairwise, product
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import RangeByteRequest, SuffixByteRequest

from streamrobust._formats.contents import Index
from streamrobust._formats.locations import is_http
from streamrobust._formats.zarr_loops import run_for_store

NAMED = 5  # missing chunks that a warning names
MOST_TRIED = 256  # keys that are read singly to find a damaged one
ASKED_AT_ONCE = 16  # keys of a store that cannot be listed; few enough for a small web server
ABSENT = 2**64 - 1  # a shard's index gives this as the offset of a chunk that it lacks
INDEX_ENTRY_BYTES = 16  # a chunk's offset and length in its shard
CHECKSUM_BYTES = 4


def can_list(store: Any) -> bool:
    return store.supports_listing and not is_http(getattr(store, "fs", None))


def stored_shape(array: zarr.Array) -> tuple[int, ...] | None:
    """The shape that the store gives now; None if it holds no such array."""
    key = "zarr.json" if array.metadata.zarr_format == 3 else ".zarray"
    metadata = run_for_store(array.store, (array.store_path / key).get())
    if metadata is None:
        return None
    return tuple(json.loads(metadata.to_bytes())["shape"])


def missing_chunks(array: zarr.Array) -> tuple[int, list[str]]:
    """How many chunks are absent, and the first keys that lack any."""
    grid = _grid(array.shape, _key_shape(array))
    present = run_for_store(array.store, _present_keys(array, grid))
    holes: dict[int, int] = {}
    if array.shards:
        holes = run_for_store(array.store, _holes_in_shards(array, grid, present))
    n_keys = math.prod(grid)
    first_absent = np.setdiff1d(np.arange(min(len(present) + NAMED, n_keys)), present)
    named = np.union1d(first_absent, list(holes))[:NAMED]
    count = n_keys - len(present) + sum(holes.values())
    return count, [_key(array, grid, int(number)) for number in named]


async def _present_keys(array: zarr.Array, grid: tuple[int, ...]) -> np.ndarray:
    """The numbers of the keys that the store holds, in order."""
    if can_list(array.store):
        with suppress(OSError):  # reading may be allowed where listing is not
            return await _listed_keys(array, grid)
    return await _asked_keys(array, grid)


async def _asked_keys(array: zarr.Array, grid: tuple[int, ...]) -> np.ndarray:
    """Ask the store for each key in turn."""

    async def is_stored(number: int) -> bool:
        path = array.store_path / _key(array, grid, number)
        # `exists` fetches no values, but also answers no if the server fails. Then `get` raises an error.
        return await path.exists() or await path.get() is not None

    answers = np.empty(math.prod(grid), bool)
    for start in range(0, len(answers), ASKED_AT_ONCE):
        stop = min(start + ASKED_AT_ONCE, len(answers))
        answers[start:stop] = await asyncio.gather(*map(is_stored, range(start, stop)))
    return np.flatnonzero(answers)


async def _listed_keys(array: zarr.Array, grid: tuple[int, ...]) -> np.ndarray:
    prefix = f"{array.path}/" if array.path else ""
    pattern = re.compile("(?:c[./])?" + "[./]".join([r"(\d+)"] * array.ndim))
    numbers = []
    async for key in array.store.list_prefix(prefix):
        match = pattern.fullmatch(key.removeprefix(prefix))
        if match is None:
            continue
        place = tuple(map(int, match.groups()))
        if all(i < size for i, size in zip(place, grid, strict=True)):
            numbers.append(int(np.ravel_multi_index(place, grid)))
    return np.unique(numbers).astype(int)


async def _holes_in_shards(array: zarr.Array, grid: tuple[int, ...], numbers: np.ndarray) -> dict[int, int]:
    """How many chunks each of these shards lacks, by the index that the format puts at one of its ends."""
    shard_shape = _key_shape(array)
    chunks_in_shard = _grid(shard_shape, array.chunks)
    index_bytes = INDEX_ENTRY_BYTES * math.prod(chunks_in_shard)
    request = _index_request(array, index_bytes)
    holes = {}
    for number in numbers.tolist():
        index = await (array.store_path / _key(array, grid, number)).get(byte_range=request)
        if index is None or len(index) < index_bytes:  # a damaged shard is named when it is read
            continue
        if isinstance(request, SuffixByteRequest):  # a web server without ranges sends the whole shard
            index = index[-request.suffix :]
        offsets = np.frombuffer(index.to_bytes()[:index_bytes], "<u8")[::2].reshape(chunks_in_shard)
        # A shard at the array's edge has room for chunks that lie beyond it.
        corner = np.multiply(np.unravel_index(number, grid), shard_shape)
        within_array = tuple(map(slice, _grid(np.subtract(array.shape, corner), array.chunks)))
        count = int((offsets[within_array] == ABSENT).sum())
        if count:
            holes[number] = count
    return holes


def _index_request(array: zarr.Array, index_bytes: int) -> RangeByteRequest | SuffixByteRequest:
    """The range of a shard's bytes that begins with its index."""
    metadata: Any = array.metadata.to_dict()
    sharding = metadata["codecs"][0]["configuration"]
    if sharding["index_location"] != "end":
        return RangeByteRequest(0, index_bytes)
    if any(codec["name"] == "crc32c" for codec in sharding["index_codecs"]):
        return SuffixByteRequest(index_bytes + CHECKSUM_BYTES)
    return SuffixByteRequest(index_bytes)


def chunk_pieces(array: zarr.Array, index: Index, chunks: tuple[int, ...]) -> list[list[slice]]:
    """For each axis, the parts of a slice that lie in one chunk of this shape each."""

    def pieces(part: slice, size: int, step: int) -> list[slice]:
        start, stop, _ = part.indices(size)
        cuts = range((start // step + 1) * step, stop, step)
        return [slice(*ends) for ends in pairwise([start, *cuts, stop])]

    every_axis = index + (slice(None),) * (array.ndim - len(index))
    return [pieces(*axis) for axis in zip(every_axis, array.shape, chunks, strict=True)]


def damaged_chunk(array: zarr.Array, index: Index) -> str | None:
    """The key of the first chunk or shard within `index` that cannot be read."""
    for piece in islice(product(*chunk_pieces(array, index, _key_shape(array))), MOST_TRIED):
        try:
            array[piece]
        except Exception:  # each store and codec has errors of its own
            place = (part.start // step for part, step in zip(piece, _key_shape(array), strict=True))
            return array.metadata.encode_chunk_key(tuple(place))
    return None


def _grid(shape: Any, steps: tuple[int, ...]) -> tuple[int, ...]:
    """How many steps cover each axis."""
    return tuple(int(-(-size // step)) for size, step in zip(shape, steps, strict=True))


def _key(array: zarr.Array, grid: tuple[int, ...], number: int) -> str:
    place = np.unravel_index(number, grid)
    return array.metadata.encode_chunk_key(tuple(map(int, place)))


def _key_shape(array: zarr.Array) -> tuple[int, ...]:
    """The shape of the part of the array that one key holds."""
    return array.shards or array.chunks
