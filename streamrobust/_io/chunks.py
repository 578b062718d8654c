"""A Zarr array's stored keys: whether they are all there, and which one is damaged."""

import json
import re
from itertools import islice, product

import numpy as np
import zarr
from zarr.core.sync import sync

NAMED = 5  # missing chunks that a warning names
MOST_TRIED = 256  # chunks that are read singly to find a damaged one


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
