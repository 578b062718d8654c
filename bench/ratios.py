"""What a ratio of times needs: works that take turns, and a plain pass to compare with."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import zarr
from threadpoolctl import threadpool_limits


def in_turn(works: list[Callable[[], object]], repeats: int, clock: Callable[[], float]) -> list[float]:
    """Each one's median time. Taking turns evens out the host's load."""
    times = np.empty((repeats, len(works)))
    for i, j in np.ndindex(times.shape):
        started = clock()
        works[j]()
        times[i, j] = clock() - started
    return np.median(times, axis=0).tolist()


def gram_pass(path: Path) -> np.ndarray:
    """A thread for each core reads chunks and multiplies them, in the store's own type."""
    array = zarr.open_array(path, mode="r")

    def gram(start: int) -> np.ndarray:
        block = array[start : start + array.chunks[0]]
        block = block - block.mean(0)
        return (block.T @ block).astype(float)

    with threadpool_limits(1), ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return sum(pool.map(gram, range(0, array.shape[0], array.chunks[0])))
