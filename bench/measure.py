"""Run one method on one data set in a process of its own, so that its peak memory is its own."""

import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any

import numpy as np
import zarr
from sklearn.covariance import MinCovDet
from zarr.storage import LocalStore, WrapperStore

from streamrobust import RobustCovariance
from streamrobust._demo import peak_memory
from streamrobust.datasets import make_corrupted

BLOCK_ROWS = 16_384


@dataclass(frozen=True)
class Measurement:
    covariance: np.ndarray
    wall: float
    cpu: float
    peak_bytes: int | None
    passes: float | None


class CountingStore(WrapperStore):
    reads = 0

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        CountingStore.reads += key.startswith("c/")
        return await super().get(key, prototype, byte_range)


def plain_covariance(X: Any) -> tuple[np.ndarray, int]:
    """One pass in NumPy, in the data's own type, about the first block's mean."""
    n, d = X.shape
    centre, first, second = None, np.zeros(d), np.zeros((d, d))
    for start in range(0, n, BLOCK_ROWS):
        block = np.asarray(X[start : start + BLOCK_ROWS])
        centre = block.mean(0) if centre is None else centre
        block = block - centre
        first += block.sum(0)
        second += block.T @ block
    return (second - np.outer(first, first) / n) / (n - 1), 1


def robust_covariance(X: Any) -> tuple[np.ndarray, int]:
    model = RobustCovariance(progress=False, random_state=0).fit(X)
    return model.covariance_, model.n_passes_


def min_cov_det(X: np.ndarray) -> tuple[np.ndarray, None]:
    return MinCovDet(random_state=0).fit(X).covariance_, None


METHODS: dict[str, Callable[[Any], tuple[np.ndarray, int | None]]] = {
    "plain": plain_covariance,
    "streamrobust": robust_covariance,
    "MinCovDet": min_cov_det,
}


def measure(method: str, data: str | dict[str, Any], repeats: int) -> Measurement:
    """`data` is a store's path, or the arguments of `make_corrupted`. Times are medians."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_measure, method, data, repeats).result()


def _measure(method: str, data: str | dict[str, Any], repeats: int) -> Measurement:
    stored = isinstance(data, str)
    X = zarr.open_array(CountingStore(LocalStore(data)), mode="r") if stored else make_corrupted(**data).X
    METHODS[method](make_corrupted(2000, 4, dtype=X.dtype, random_state=0).X)  # loads the compiled kernels
    times = []
    for _ in range(repeats):
        started = np.array([time.perf_counter(), time.process_time()])
        covariance, passes = METHODS[method](X)
        times.append([time.perf_counter(), time.process_time()] - started)
    counted = CountingStore.reads / X.nchunks / repeats if stored else passes
    return Measurement(covariance, *np.median(times, axis=0), peak_memory(), counted)
