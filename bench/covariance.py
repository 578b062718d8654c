"""Accuracy, time and memory beside MinCovDet and a plain one-pass covariance."""

import tempfile
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from measure import measure
from sklearn.covariance import MinCovDet
from sklearn.metrics import roc_auc_score

from streamrobust import RobustCovariance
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


def _small_case(n: int, d: int, kind: str, fraction: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    size = 6 / np.sqrt(d) if kind == "cluster" else 8 / np.sqrt(d)
    data = make_corrupted(n, d, corruption=kind, size=size, fraction=fraction, random_state=seed)
    return data.X, np.arange(n) >= n - data.n_corrupted


def small(scale: float) -> Iterator[Row]:
    """Mean ROC-AUC over 10 seeds, ours / MinCovDet's, for a group at 8 deviations and a tight cluster at 6."""
    cases = list(product(("shift", "cluster"), (0.2, 0.4)))
    yield "rows × columns", *(f"{kind} {fraction:.0%}" for kind, fraction in cases)
    ours = RobustCovariance(max_contamination=0.45, random_state=0)
    for n, d in product((20, 50, 100, 1000), (2, 3, 5)):
        cells = []
        for kind, fraction in cases:
            areas = []
            for X, bad in (_small_case(n, d, kind, fraction, seed) for seed in range(10)):
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    scores = -ours.fit(X).score_samples(X), MinCovDet(random_state=0).fit(X).mahalanobis(X)
                areas.append([roc_auc_score(bad, score) for score in scores])
            cells.append("{:.2f} / {:.2f}".format(*np.mean(areas, axis=0)))
        yield f"{n:,} × {d}", *cells


TABLES = memory, store, growth, small
