"""Decode a local Zarr array's chunks on the thread that wants them.

Zarr's own way hands each chunk to a pool, and assembles all results on one thread. That thread limits a pass
on many cores, and the pool's threads each keep the memory of the chunks that they once held.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore, MemoryStore, WrapperStore


class _Inline(ThreadPoolExecutor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        future: Future = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def read_slice(array: zarr.Array, index: tuple[slice, ...]) -> np.ndarray:
    """`array[index]`. A remote store's connections belong to Zarr's thread, so it is read there."""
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
