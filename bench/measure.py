"""Run one method on one data set in a process of its own, so that its peak memory is its own."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any, ClassVar

import dask
import dask.array as da
import numpy as np
import zarr
from sklearn.covariance import MinCovDet
from zarr.storage import LocalStore

from streamrobust import Network, RobustCovariance, ShallowNetRegressor, tensor_init
from streamrobust.cli.demo import peak_memory
from streamrobust.datasets import make_corrupted, make_teacher

BLOCK_ROWS = 16_384
R_SCRIPT = (
    "a <- commandArgs(TRUE); n <- as.integer(a[2:4]); invisible(loadNamespace('robustbase'));"
    "X <- matrix(readBin(a[1], 'double', n[1] * n[2]), n[1]); set.seed(0);"
    "t <- replicate(n[3], system.time(fit <<- robustbase::covMcd(X)));"
    "cat(median(t[3, ]), median(t[1, ] + t[2, ]), sprintf('%.17g', fit$cov))"
)
# robpy needs an older NumPy, and so a Python of its own. The code sets `result` from `X`.
ROBPY_SCRIPT = (
    "import sys, time, numpy as np, robpy.pca, robpy.covariance; X = np.load(sys.argv[1]);"
    "t = time.perf_counter(); {}; print(time.perf_counter() - t); np.save(sys.argv[1], result)"
)

Table = Iterator[tuple[str, ...]]


@dataclass(frozen=True)
class Measurement:
    estimate: Any
    wall: float
    cpu: float
    peak_bytes: int | None
    passes: float | None

    def costs(self) -> tuple[str, ...]:
        peak = f"{self.peak_bytes / 2**20:.0f}" if self.peak_bytes else ""
        return _digits(self.wall), _digits(self.cpu), peak, f"{self.passes:.3g}" if self.passes else ""


def _digits(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, trim="-")


class CountingStore(LocalStore):
    reads: ClassVar[list[str]] = []

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if key.startswith("c/"):
            self.reads.append(key)
        return await super().get(key, prototype, byte_range)


def plain_covariance(X: Any) -> tuple[np.ndarray, int]:
    """One pass in NumPy, in the data's own type, about the first block's mean."""
    n, d = X.shape
    centre, first, second = None, np.zeros(d), np.zeros((d, d))
    height = X.chunks[0] if isinstance(X, zarr.Array) else BLOCK_ROWS
    for start in range(0, n, height):
        block = np.asarray(X[start : start + height])
        centre = block.mean(0) if centre is None else centre
        block = block - centre
        first += block.sum(0)
        second += block.T @ block
    return (second - np.outer(first, first) / n) / (n - 1), 1


@contextmanager
def store(n: int, d: int, **options: Any) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        make_corrupted(n, d, dtype=np.float32, store=Path(folder) / "data.zarr", random_state=0, **options)
        yield Path(folder) / "data.zarr"


def fit(data: Any, **options: Any) -> RobustCovariance:
    return RobustCovariance(progress=False, random_state=0, **options).fit(data)


def in_robpy(code: str, X: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The result and its time on one core, if `ROBPY_PYTHON` names a Python that has robpy."""
    if "ROBPY_PYTHON" not in os.environ:
        return None
    with tempfile.TemporaryDirectory() as folder, pinned(1):
        np.save(path := Path(folder, "x.npy"), X)
        line = [os.environ["ROBPY_PYTHON"], "-c", ROBPY_SCRIPT.format(code), path]
        wall = float(subprocess.run(line, capture_output=True, check=True).stdout)
        return np.load(path), wall


def robust_covariance(X: Any) -> tuple[np.ndarray, int]:
    model = fit(X)
    return model.covariance_, model.n_passes_


def min_cov_det(X: np.ndarray) -> tuple[np.ndarray, None]:
    return MinCovDet(random_state=0).fit(X).covariance_, None


def dask_covariance(X: Any) -> tuple[np.ndarray, None]:
    return da.cov(da.from_array(X, getattr(X, "chunks", -1), name=False), rowvar=False).compute(), None


def cov_mcd(X: np.ndarray, repeats: int) -> Measurement:
    """R times itself, so that neither its start nor the transfer counts."""
    with tempfile.NamedTemporaryFile() as file:
        X.T.tofile(file.name)
        line = ["Rscript", "-e", R_SCRIPT, file.name, *map(str, (*X.shape, repeats))]
        wall, cpu, *values = map(float, subprocess.run(line, capture_output=True, check=True).stdout.split())
    return Measurement(np.reshape(values, (X.shape[1], -1)), wall, cpu, None, None)


@contextmanager
def pinned(count: int) -> Iterator[None]:
    """Keep this process, and those that it starts, on `count` cores. Zarr's threads would use others."""
    cpus = os.sched_getaffinity(0)

    def pin(chosen: set[int]) -> None:
        for thread in os.listdir("/proc/self/task"):
            with suppress(ProcessLookupError):  # it has just ended
                os.sched_setaffinity(int(thread), chosen)

    pin(set(sorted(cpus)[:count]))
    with dask.config.set(num_workers=count):
        yield
    pin(cpus)


def paper_start(X: Any, y: Any) -> tuple[Network, None]:
    return tensor_init(X, y, whiten=False, fit_bias=False, robust=False, progress=False, random_state=0), None


def default_network(X: Any, y: Any) -> tuple[Network, int]:
    model = ShallowNetRegressor(progress=False, random_state=0).fit(X, y)
    return model.network_, model.n_passes_


METHODS: dict[str, Callable[..., tuple[Any, int | None]]] = {
    "plain": plain_covariance,
    "streamrobust": robust_covariance,
    "MinCovDet": min_cov_det,
    "dask.array.cov": dask_covariance,
    "tensor_init, the paper's setting": paper_start,
    "ShallowNetRegressor, defaults": default_network,
}


def measure(method: str, data: str | dict[str, Any], repeats: int, *targets: str) -> Measurement:
    """`data` is a store's path, or the arguments of `make_corrupted`. Times are medians."""
    if method == "covMcd":
        return cov_mcd(make_corrupted(**data).X, repeats)
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_measure, method, data, repeats, *targets).result()


def _measure(method: str, data: str | dict[str, Any], repeats: int, *targets: str) -> Measurement:
    stored = isinstance(data, str)
    X = zarr.open_array(CountingStore(data), mode="r") if stored else make_corrupted(**data).X
    small = make_teacher(2000, 4, 1, dtype=X.dtype, random_state=0)
    METHODS[method](*(small.X, small.y)[: 1 + len(targets)])  # loads the compiled kernels
    times = []
    for _ in range(repeats):
        started = np.array([time.perf_counter(), time.process_time()])
        estimate, passes = METHODS[method](X, *targets)
        times.append([time.perf_counter(), time.process_time()] - started)
    counted = len(CountingStore.reads) / X.nchunks / repeats if stored else passes
    return Measurement(estimate, *np.median(times, axis=0), peak_memory(), counted)
