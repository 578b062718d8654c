"""The speed targets. Each is a ratio of two times that are measured in turn, in one run."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import zarr
from measure import CountingStore, Table, cov_mcd, fit, pinned, store
from threadpoolctl import threadpool_limits

from streamrobust import cli
from streamrobust.datasets import make_corrupted

ROOT, RELEASE = Path(__file__).parent.parent, "d474ce9"
IN_MEMORY = (100_000, 32, "scatter"), (50_000, 100, "scatter"), (50_000, 32, "cluster"), (50_000, 32, "spike")
FIRST_FIT = "from streamrobust import *; RobustCovariance().fit(datasets.make_corrupted(20_000, 16).X)"

Rows = Iterator[tuple[str, float, float, str]]  # what is measured, the two amounts, and the target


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


def _in_memory(scale: float) -> Rows:
    for n, d, kind in IN_MEMORY:
        X, name = make_corrupted(int(n * scale), d, corruption=kind, random_state=0).X, f"{n:,} × {d}, {kind}"
        with pinned(1), threadpool_limits(1):
            ours, plain = in_turn([partial(fit, X), partial(np.cov, X, rowvar=False)], 15, time.process_time)
            peer = cov_mcd(X, 3).cpu if shutil.which("Rscript") else None
        yield f"{name}: a fit / `np.cov`, CPU s", ours, plain, "≤ 18"
        if peer:
            yield f"{name}: `covMcd` / a fit, CPU s", peer, ours, "≥ 10"


def _reads(path: Path) -> tuple[int, int]:
    CountingStore.reads.clear()
    fit(array := zarr.open_array(CountingStore(path), mode="r"))
    return len(CountingStore.reads), array.nchunks


def _on_disk(scale: float) -> Rows:
    with store(int(scale * 2**24), 64, fraction=0) as path:
        yield "4 GiB, clean: chunks read / stored", *_reads(path), "≤ 1.2"
    with store(int(scale * 2**24), 64) as path:
        yield "4 GiB, spike: chunks read / stored", *_reads(path), "≤ 1.2"
        fit(path).save(model := path.with_name("model"))
        line = ["apply", str(model), str(path), "--out", str(path.with_name("result.zarr")), "--overwrite"]
        works = [partial(gram_pass, path), partial(fit, path), partial(cli.app, line, standalone_mode=False)]
        with redirect_stdout(io.StringIO()):
            plain, ours, applied = in_turn(works, 3, time.process_time)
        yield "4 GiB, spike: a fit / a Gram pass, CPU s", ours, plain, "≤ 1.6"
        yield "4 GiB, spike: `apply` to Zarr / a Gram pass, CPU s", applied, plain, "≤ 1.5"

        def on(count: int, work: Callable[[], object]) -> None:
            with pinned(count):
                work()

        walls = in_turn([partial(on, count, work) for work in works[:2] for count in (1, 2)], 3, time.time)
        yield "4 GiB, spike: a fit on one core / on two, wall s", *walls[2:], "≥ 1.8"
        yield "The same for the Gram pass", *walls[:2], ""


def _first_fit(source: Path) -> None:
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
        subprocess.run([sys.executable, "-c", FIRST_FIT], cwd=source, env=environment, check=True)


def _uncompiled() -> Rows:
    """This needs the repository's history."""
    archive = subprocess.run(["git", "archive", RELEASE, "streamrobust"], cwd=ROOT, capture_output=True)
    if archive.returncode == 0:
        with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
            tar.extractall(folder, filter="data")
            walls = in_turn([partial(_first_fit, ROOT), partial(_first_fit, Path(folder))], 5, time.time)
        yield f"A process's first fit, with nothing compiled / that of `{RELEASE}`, wall s", *walls, "≤ 0.5"


def ratios(scale: float) -> Table:
    """In memory on one core, and from a float32 store of 64 columns on all."""
    yield "measure", "amounts", "ratio", "target", "met"
    for rows in _in_memory(scale), _on_disk(scale), _uncompiled():
        for name, first, second, target in rows:
            met = target and (first / second - float(target[2:])) * (1 if "≥" in target else -1) >= 0
            yield (
                name,
                f"{first:.4g} / {second:.4g}",
                f"{first / second:.3g}",
                target,
                {True: "yes", False: "no", "": ""}[met],
            )


TABLES = (ratios,)
