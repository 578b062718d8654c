"""A fit of a large file: its cost beside a plain pass, and the share of it that only one core can do."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import Table, fit, pinned, store
from ratios import gram_pass, in_turn

from streamrobust.datasets import make_corrupted

# Arrow's default reads, and rows stacked in C order, would take more than twice as long.
PLAIN_PASS = """
import sys, numpy as np, pyarrow.parquet as pq
file = pq.ParquetFile(sys.argv[1], buffer_size=2**16, pre_buffer=False)
for batch in file.iter_batches(8192, use_threads=False):
    columns = np.stack([column.to_numpy() for column in batch.columns])
    columns -= columns.mean(1, keepdims=True)
    columns @ columns.T
"""


def children_time() -> float:
    """The CPU time of the processes that this one has waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def with_bytecode() -> dict[str, str]:
    """An environment in which a first run keeps its bytecode, as an installation does."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


@contextmanager
def parquet_file(n: int, d: int) -> Iterator[Path]:
    """As pandas writes it, in row groups of a million rows."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.parquet"
        pd.DataFrame(make_corrupted(n, d, random_state=0).X).add_prefix("c").to_parquet(path)
        yield path


def parquet(scale: float) -> Table:
    """10,000,000 × 16 with a spike, as pandas writes it. Each time is that of a whole process on one core."""
    yield "`streamrobust covariance`, CPU s", "a plain pass with pyarrow, CPU s", "ratio"
    run = partial(subprocess.run, check=True, capture_output=True, env=with_bytecode())
    with parquet_file(int(scale * 10**7), 16) as path, pinned(1):
        command = ["-m", "streamrobust", "covariance", path, "--out", path.with_name("model"), "--overwrite"]
        works = [partial(run, [sys.executable, *line]) for line in (command, ["-c", PLAIN_PASS, path])]
        works[0]()  # compiles the kernels
        ours, plain = in_turn(works, 5, children_time)
    yield f"{ours:.2f}", f"{plain:.2f}", f"{ours / plain:.2f}"


def _on_cores(count: int, work: partial) -> tuple[float, float, float]:
    """The wall time, the CPU time, and that of the calling thread."""
    clocks = time.perf_counter, time.process_time, time.thread_time
    with pinned(count):
        started = [clock() for clock in clocks]
        work()
        return tuple(clock() - start for clock, start in zip(clocks, started, strict=True))


def _scaling(name: str, work: partial) -> tuple[str, ...]:
    work()
    one, two = np.median([[_on_cores(count, work) for count in (1, 2)] for _ in range(3)], axis=0)
    wall, cpu, serial = two
    return name, f"{one[1]:.1f}", f"{cpu:.1f}", f"{serial / cpu:.0%}", f"{one[0] / wall:.2f}"


def threads(scale: float) -> Table:
    """One core and two. Serial is the calling thread's share of the CPU time on two, as for the search."""
    yield "work", "one core, CPU s", "two, CPU s", "serial", "wall time on one / on two"
    with store(int(scale * 2**24), 64) as path:
        yield _scaling("4 GiB of Zarr: a fit", partial(fit, path))
        yield _scaling("4 GiB of Zarr: a Gram pass", partial(gram_pass, path))
    with parquet_file(int(scale * 10**7), 16) as path:
        yield _scaling("10,000,000 × 16 of Parquet: a fit", partial(fit, path))


TABLES = parquet, threads
