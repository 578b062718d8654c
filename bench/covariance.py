"""Accuracy, time and memory beside MinCovDet and a plain one-pass covariance."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measure import measure

from streamrobust.datasets import CorruptedData, make_corrupted

HEADER = "data", "method", "error / oracle's", "wall s", "CPU s", "peak MiB", "passes"
LARGE = {"n_features": 64, "corruption": "spike", "dtype": np.float32, "random_state": 0}
LARGE_ROWS = 2**24  # 4 GiB

Row = tuple[str, ...]


def compare(label: str, truth: CorruptedData, data: str | dict, repeats: dict[str, int]) -> Iterator[Row]:
    oracle = truth.error(truth.oracle_covariance())
    for method, count in repeats.items():
        result = measure(method, data, count)
        yield label, method, f"{truth.error(result.estimate) / oracle:.2f}", *result.costs()


def memory(scale: float) -> Iterator[Row]:
    """100,000 × 32 in memory, with 10% bad rows of each kind."""
    yield HEADER
    for kind in "scatter", "spike", "shell", "cluster":
        recipe = {"n_samples": int(100_000 * scale), "n_features": 32, "corruption": kind, "random_state": 0}
        repeats = {"plain": 5, "streamrobust": 5, "MinCovDet": 1}
        yield from compare(kind, make_corrupted(**recipe), recipe, repeats)


def store(scale: float) -> Iterator[Row]:
    """A 4 GiB float32 Zarr store with 64 columns and a 10% spike in its last chunks."""
    yield HEADER
    with tempfile.TemporaryDirectory() as folder:
        path, n = str(Path(folder) / "data.zarr"), int(LARGE_ROWS * scale)
        truth = make_corrupted(n, store=path, **LARGE)
        yield from compare(f"{n:,} rows", truth, path, {"plain": 3, "streamrobust": 3})


def growth(scale: float) -> Iterator[Row]:
    """The same rows, and ten times as many, generated as they are read."""
    yield HEADER
    for factor in 1, 10:
        recipe = {"n_samples": int(factor * LARGE_ROWS * scale), "lazy": True, **LARGE}
        label = f"{recipe['n_samples']:,} rows"
        yield from compare(label, make_corrupted(**recipe), recipe, {"streamrobust": 1})


TABLES = memory, store, growth
