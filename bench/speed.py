"""The fourth-moment kernel against this machine's limits, and the time to start."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import zarr
from measure import Table

from streamrobust import open_data
from streamrobust._engine.blas import single_threaded_blas
from streamrobust._engine.passes import Passes, _map_tasks
from streamrobust._kernels.quadratic import fourth_moment_product

VECTORS = 8


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def _tiled_numpy(rows: np.ndarray, forms: np.ndarray, height: int) -> np.ndarray:
    m, total = forms.shape[1], np.zeros(forms.shape)
    for start in range(0, len(rows), height):
        tile = rows[start : start + height]
        values = np.einsum("nkj,nj->nk", (tile @ forms.T).reshape(len(tile), -1, m), tile)
        total += (values[:, :, None] * tile[:, None]).reshape(len(tile), -1).T @ tile
    return total


def product(scale: float) -> Table:
    """The fourth-moment product with 8 vectors, on one thread. It counts as 4·8·d² operations a row."""
    yield "columns", "GFLOP/s", "share of float32 GEMM's rate", "times the best tiled NumPy's speed"
    rng = np.random.default_rng(0)
    square = rng.standard_normal((2048, 2048), np.float32)
    with single_threaded_blas():
        peak = 2 * 2048**3 / seconds(lambda: square @ square)
        for d in 8, 32, 128, 512:
            n = max(int(scale * 2**22 / d**1.25), 4096)
            rows = np.column_stack([rng.standard_normal((n, d)), np.ones(n)]).astype(np.float32)
            forms = rng.standard_normal((VECTORS, d + 1, d + 1), np.float32)
            forms = forms + forms.transpose(0, 2, 1)
            ours, forms = seconds(partial(fourth_moment_product, rows, np.arange(n), forms)), np.vstack(forms)
            best = min(seconds(partial(_tiled_numpy, rows, forms, height), 3) for height in (256, 1024, 4096))
            rate = 4 * VECTORS * d * d * n / ours
            yield str(d), f"{rate / 1e9:.1f}", f"{rate / peak:.0%}", f"{best / ours:.1f}"


def startup(scale: float) -> Table:
    """Fixed costs."""
    yield "work", "wall s"
    run = partial(subprocess.run, check=True, capture_output=True)
    code = "from streamrobust import *; RobustCovariance().fit(datasets.make_corrupted(20_000, 16).X)"
    with tempfile.TemporaryDirectory() as cache:
        first = partial(run, [sys.executable, "-c", code], env={**os.environ, "NUMBA_CACHE_DIR": cache})
        yield "a process's first fit, with nothing compiled", f"{seconds(first, 1):.1f}"
        yield "the same with a warm cache", f"{seconds(first, 1):.1f}"
    huge = zarr.create_array({}, shape=(4 * 10**10, 64), chunks=(2**15, 64), dtype="f4")
    started = time.perf_counter()
    graph = _map_tasks(Passes(open_data(huge), 2**29)._layout, "pass", len, None, slice(None))[0]
    yield (
        f"building the {len(graph):,} reading tasks of a pass over 10 TB",
        f"{time.perf_counter() - started:.2f}",
    )


TABLES = product, startup
