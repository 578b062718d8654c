"""Refuse a shard of no bytes, as an interrupted copy leaves it. Zarr would read it as the fill value."""

from typing import Any

import zarr
from zarr.abc.store import Store
from zarr.storage import StorePath, WrapperStore


class ShardStore(WrapperStore):
    """Every shard holds at least its index, so a whole value of no bytes is damaged."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.inner = store

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        value = await self.inner.get(key, prototype, byte_range)
        if value is not None and byte_range is None and len(value) == 0:
            raise EOFError(f"The shard {key!r} has no bytes.")
        return value


def with_checked_shards(array: zarr.Array) -> zarr.Array:
    """The same array, for reading its values. An empty chunk outside a shard fails in its codec."""
    if not array.shards:
        return array
    return zarr.Array(zarr.AsyncArray(array.metadata, StorePath(ShardStore(array.store), array.path)))
