"""Compare a Zarr array with what its store holds: its shape, and chunks that are missing or damaged."""

import json
import re
from collections.abc import Iterator
from itertools import islice, pairwise, product
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import RangeByteRequest, SuffixByteRequest
from zarr.core.sync import sync  # a store gives its keys and bytes only to a coroutine, on Zarr's own loop

from streamrobust._formats.contents import Index
from streamrobust._formats.locations import is_http

NAMED = 5  # missing chunks that a warning names
MOST_TRIED = 256  # chunks that are read singly to find a damaged one
ABSENT = 2**64 - 1  # a shard's index gives this as the offset of a chunk that it lacks


def can_list(store: Any) -> bool:
    return store.supports_listing and not is_http(getattr(store, "fs", None))


def stored_shape(array: zarr.Array) -> tuple[int, ...] | None:
    """The shape that the store gives now; None if it holds no such array."""
    metadata = sync(
        (array.store_path / ("zarr.json" if array.metadata.zarr_format == 3 else ".zarray")).get()
    )
    return None if metadata is None else tuple(json.loads(metadata.to_bytes())["shape"])


def missing_chunks(array: zarr.Array) -> tuple[int, list[str]]:
    """How many chunks are absent, as far as can be known, and the first keys that lack any."""
    if not can_list(array.store):
        return 0, []
    grid = _grid(array.shape, _unit(array))
    try:
        numbers = np.unique(sync(_present(array, grid))).astype(int)
        partial = sync(_partial_shards(array, grid, numbers)) if array.shards else {}
    except OSError:  # reading may be allowed where listing is not
        return 0, []
    total = int(np.prod(grid))
    first = np.union1d(np.setdiff1d(np.arange(min(len(numbers) + NAMED, total)), numbers), list(partial))
    keys = [_key(array, grid, int(number)) for number in first[:NAMED]]
    return total - len(numbers) + sum(partial.values()), keys


async def _present(array: zarr.Array, grid: tuple[int, ...]) -> list[int]:
    prefix, numbers = f"{array.path}/" if array.path else "", []
    pattern = re.compile("(?:c[./])?" + "[./]".join([r"(\d+)"] * array.ndim))
    async for key in array.store.list_prefix(prefix):
        if match := pattern.fullmatch(key.removeprefix(prefix)):
            index = tuple(map(int, match.groups()))
            if all(i < size for i, size in zip(index, grid, strict=True)):
                numbers.append(int(np.ravel_multi_index(index, grid)))
    return numbers


async def _partial_shards(array: zarr.Array, grid: tuple[int, ...], numbers: np.ndarray) -> dict[int, int]:
    """How many chunks each of these shards lacks, by the index that the format puts at one of its ends."""
    metadata: Any = array.metadata.to_dict()
    sharding, inner, shards = metadata["codecs"][0]["configuration"], _grid(_unit(array), array.chunks), {}
    size, at_end = 16 * int(np.prod(inner)), sharding["index_location"] == "end"
    checked = 4 * any(codec["name"] == "crc32c" for codec in sharding["index_codecs"])
    request = SuffixByteRequest(size + checked) if at_end else RangeByteRequest(0, size)
    for number in numbers.tolist():
        index = await (array.store_path / _key(array, grid, number)).get(byte_range=request)
        if index is not None and len(index) >= size:  # a damaged one is named when it is read
            offsets = np.frombuffer(index.to_bytes()[:size], "<u8")[::2].reshape(inner)
            left = np.subtract(array.shape, np.multiply(np.unravel_index(number, grid), _unit(array)))
            if count := int((offsets[tuple(map(slice, _grid(left, array.chunks)))] == ABSENT).sum()):
                shards[number] = count
    return shards


def chunk_pieces(array: zarr.Array, index: Index) -> list[list[slice]]:
    """For each axis, the parts of a slice that lie in one chunk each."""

    def pieces(part: slice, size: int, step: int) -> Iterator[slice]:
        start, stop, _ = part.indices(size)
        cuts = range((start // step + 1) * step, stop, step)
        return (slice(*ends) for ends in pairwise([start, *cuts, stop]))

    whole = index + (slice(None),) * (array.ndim - len(index))
    return [list(pieces(*axis)) for axis in zip(whole, array.shape, array.chunks, strict=True)]


def damaged_chunk(array: zarr.Array, index: Index) -> str | None:
    """The key of the first chunk within `index` that cannot be read."""
    for piece in islice(product(*chunk_pieces(array, index)), MOST_TRIED):
        try:
            array[piece]
        except Exception:  # each store and codec has errors of its own
            place = (part.start // step for part, step in zip(piece, _unit(array), strict=True))
            return array.metadata.encode_chunk_key(tuple(place))
    return None


def _grid(shape: Any, steps: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(-(-size // step)) for size, step in zip(shape, steps, strict=True))


def _key(array: zarr.Array, grid: tuple[int, ...], number: int) -> str:
    return array.metadata.encode_chunk_key(tuple(map(int, np.unravel_index(number, grid))))


def _unit(array: zarr.Array) -> tuple[int, ...]:
    return array.shards or array.chunks
