"""How a fit's time falls with more cores, and how well the cost model predicts it."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import zarr
from distributed import Client, get_task_stream
from measure import Table, fit, pinned, store
from speed import seconds

from streamrobust import RobustCovariance, open_data
from streamrobust._engine.blas import single_threaded_blas
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Count, Reduction

LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}


class Reading(Reduction[Count]):
    name = "reading"

    def chunk(self, block: Block) -> Count:
        return Count(len(block.x))


def read(path: Path) -> None:
    Passes(open_data(path), 512 * 10**6).reduce(Reading())


def cores(scale: float) -> Table:
    """The 4 GiB store with its spike. Idle is the share of a pass that only reads in which workers wait."""
    yield "cores", "threads: wall s", "speed-up", "worker processes: wall s", "speed-up", "idle"
    with store(int(scale * 2**24), 64) as path:
        times = []
        for count in (count for count in (1, 2, 4, 8, 16) if count <= len(os.sched_getaffinity(0))):
            with pinned(count):
                threads = seconds(partial(fit, path), 3)
                with Client(n_workers=count, threads_per_worker=1, **LOOPBACK):
                    workers = seconds(partial(fit, path), 3)
                    with get_task_stream() as stream:
                        wall = seconds(partial(read, path), 1)
            busy = sum(part["stop"] - part["start"] for task in stream.data for part in task["startstops"])
            times.append((threads, workers))
            cells = [(f"{t:.1f}", f"{one / t:.2f}") for t, one in zip(times[-1], times[0], strict=True)]
            yield str(count), *cells[0], *cells[1], f"{1 - busy / (count * wall):.0%}"


def costs(scale: float) -> Table:
    """The cost model's terms for float32 stores with a spike, on all cores, in seconds."""
    yield "store", "sample", "one read", "arithmetic", "predicted", "measured"
    count, square = len(os.sched_getaffinity(0)), np.ones((1024, 1024))
    with single_threaded_blas():
        rate = 2 * 1024**3 / seconds(lambda: square @ square)
    for size, d in (1, 16), (1, 64), (4, 64):
        n = int(scale * size * 2**28 / d)
        with store(n, d) as path:
            sample = zarr.open_array(path)[:: max(n // 250_000, 1)]
            learning = RobustCovariance(sample_size=min(len(sample), 250_000), progress=False, random_state=0)
            terms = (
                1.5 * seconds(partial(learning.fit, sample[-250_000:]), 3),
                seconds(partial(read, path), 3),
                n * (3 * d * d + 150 * d) / rate / count,
            )
            measured = seconds(partial(fit, path), 3)
        yield f"{size} GiB, {d} columns", *(f"{t:.1f}" for t in (*terms, sum(terms), measured))


TABLES = cores, costs
