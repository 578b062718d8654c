"""Choose the event loop on which a Zarr store is read and written.

Zarr runs all its work on one loop of its own, and hands each chunk to a pool of threads. That loop limits a
pass on many cores, and each thread of the pool keeps the memory of the chunks that it once held, beyond what
`memory_limit` allows. So a local store is read on the calling thread. A remote store's connections belong to
Zarr's loop, so it is read there.
"""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.buffer import default_buffer_prototype
from zarr.core.array_spec import ArrayConfig, ArraySpec  # codecs take these, which have no public name
from zarr.storage import LocalStore, MemoryStore, ZipStore

from streamrobust._formats.contents import Index
from streamrobust._formats.zarr_shards import ShardStore

T = TypeVar("T")


def is_local(store: Store) -> bool:
    if isinstance(store, ShardStore):
        return is_local(store.inner)
    return isinstance(store, LocalStore | MemoryStore | ZipStore)


def read_slice(array: zarr.Array, index: Index) -> np.ndarray:
    """`array[index]`, decoded on the calling thread if the store is local."""
    if _can_run_here(array.store):
        return np.asarray(_run_here(array.async_array.getitem(index)))
    return np.asarray(array[index])


def read_chunk(array: zarr.Array, place: tuple[int, ...]) -> np.ndarray | None:
    """A whole chunk as its codecs give it, which saves the copy that a slice makes. None if it is missing."""

    async def decoded() -> Any:
        prototype = default_buffer_prototype()
        config = ArrayConfig.from_dict({"order": array.order})
        spec = ArraySpec(array.chunks, array.metadata.dtype, array.fill_value, config, prototype)
        stored = await (array.store_path / array.metadata.encode_chunk_key(place)).get(prototype)
        (chunk,) = await array.async_array.codec_pipeline.decode([(stored, spec)])
        return chunk

    chunk = run_for_store(array.store, decoded())
    return None if chunk is None else np.asarray(chunk.as_numpy_array(), array.dtype)


def write_slice(array: zarr.Array, index: Index, values: np.ndarray) -> None:
    """`array[index] = values`, encoded on the calling thread if the store is local."""
    if _can_run_here(array.store):
        _run_here(array.async_array.setitem(index, values))
    else:
        array[index] = values


def run_for_store(store: Store, work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that uses the store. Zarr gives a store's keys and bytes only to coroutines."""
    if _can_run_here(store):
        return _run_here(work)
    return asyncio.run_coroutine_threadsafe(work, _loop_of_zarr()).result()


def _can_run_here(store: Store) -> bool:
    """A thread that already runs a loop, as a notebook's does, cannot start another."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return is_local(store)
    return False


def _run_here(work: Coroutine[Any, Any, T]) -> T:
    results = []

    async def keep_result() -> None:  # on the main thread, asyncio would make a text of a returned array
        results.append(await work)

    with closing(asyncio.new_event_loop()) as loop:  # `asyncio.run` would start a thread to end the executor
        loop.set_default_executor(_InlineExecutor())
        try:
            loop.run_until_complete(keep_result())
        finally:
            _cancel_the_rest(loop)
    return results.pop()


def _cancel_the_rest(loop: asyncio.AbstractEventLoop) -> None:
    """After one chunk's error, those of the others may be under way."""
    tasks = asyncio.all_tasks(loop)
    for task in tasks:
        task.cancel()
    if tasks:
        loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
    loop.run_until_complete(loop.shutdown_asyncgens())


class _InlineExecutor(ThreadPoolExecutor):
    """Calls each function at once. asyncio accepts no other base class for a loop's executor."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        future: Future = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def _loop_of_zarr() -> asyncio.AbstractEventLoop:
    """Zarr has no public name for its loop, but a store sees the loop that calls it."""
    store = _LoopRecorder()
    zarr.create_group(store)
    return store.loop


class _LoopRecorder(MemoryStore):
    loop: asyncio.AbstractEventLoop

    async def set(self, *args: Any, **kwargs: Any) -> None:
        self.loop = asyncio.get_running_loop()
        await super().set(*args, **kwargs)
