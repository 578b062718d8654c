"""Accuracy, time and memory beside MinCovDet and a plain one-pass covariance."""

import shutil
import tempfile
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from measure import measure, pinned
from sklearn.covariance import MinCovDet
from sklearn.metrics import roc_auc_score

from streamrobust import RobustCovariance
from streamrobust.datasets import CorruptedData, make_corrupted

HEADER = "data", "method", "error / oracle's", "wall s", "CPU s", "peak MiB", "passes"
LARGE = {"n_features": 64, "corruption": "spike", "dtype": np.float32, "random_state": 0}
LARGE_ROWS = 2**24  # 4 GiB
KINDS = {kind: {"corruption": kind} for kind in ("scatter", "spike", "shell", "cluster")}
KINDS |= {"faint spike": {"size": 2.5}, "clean": {"fraction": 0}}
IN_MEMORY = [(1000, 5, "scatter"), (100_000, 32, "scatter"), (50_000, 100, "scatter")]
IN_MEMORY += [(50_000, 32, kind) for kind in KINDS if kind != "scatter"]

Row = tuple[str, ...]


def compare(label: str, truth: CorruptedData, data: str | dict, repeats: dict[str, int]) -> Iterator[Row]:
    oracle = truth.error(truth.oracle_covariance())
    for i, (method, count) in enumerate(repeats.items()):
        result = measure(method, data, count)
        yield "" if i else label, method, f"{truth.error(result.estimate) / oracle:.2f}", *result.costs()


def peers(scale: float) -> Iterator[Row]:
    """In memory, on one core. Each cell is the error over the oracle's, and then the time."""
    with_r = bool(shutil.which("Rscript"))
    yield "data", "streamrobust", "`MinCovDet`", *["`covMcd`"] * with_r, "plain"
    for n, d, kind in IN_MEMORY:
        recipe = {"n_samples": int(n * scale), "n_features": d, "random_state": 0, **KINDS[kind]}
        repeats = {"streamrobust": 21, "MinCovDet": 5 if n < 10_000 else 1}
        if with_r:
            repeats["covMcd"] = 3
        repeats["plain"] = 5
        with pinned(1):
            rows = list(compare("", make_corrupted(**recipe), recipe, repeats))
        yield f"{n:,} × {d}, {kind}", *(f"{error}, {wall} s" for _, _, error, wall, *_ in rows)


def store(scale: float) -> Iterator[Row]:
    """A 4 GiB float32 zstd Zarr store with 64 columns and a 10% spike in its last chunks."""
    yield HEADER
    with tempfile.TemporaryDirectory() as folder:
        path, n = str(Path(folder) / "data.zarr"), int(LARGE_ROWS * scale)
        truth = make_corrupted(n, store=path, **LARGE)
        repeats = dict.fromkeys(("streamrobust", "plain"), 3 if scale >= 1 else 1)  # a trial needs no median
        for count, label in (2, "two cores"), (1, "one core"):
            with pinned(count):
                yield from compare(label, truth, path, repeats)


def clean(scale: float) -> Iterator[Row]:
    """The same store without bad rows."""
    yield HEADER
    with tempfile.TemporaryDirectory() as folder:
        path, n = str(Path(folder) / "data.zarr"), int(LARGE_ROWS * scale)
        truth = make_corrupted(n, store=path, fraction=0, **LARGE)
        yield from compare(f"{n:,} rows", truth, path, {"streamrobust": 3, "dask.array.cov": 3})


def growth(scale: float) -> Iterator[Row]:
    """As many rows as in 4 GiB, and ten times as many, generated as they are read."""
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
    """Mean ROC-AUC of 10 seeds, ours / MinCovDet's, for a group at 8 deviations and a cluster at 6."""
    cases = list(product(("shift", "cluster"), (0.2, 0.4)))
    yield "rows × columns", *(f"{kind} {fraction:.0%}" for kind, fraction in cases)
    ours = RobustCovariance(max_contamination=0.499, random_state=0)
    for n, d in product((20, 100, 1000), (2, 5)):
        cells = []
        for kind, fraction in cases:
            areas = []
            for X, bad in (_small_case(n, d, kind, fraction, seed) for seed in range(10)):
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    scores = -ours.fit(X).score_samples(X), MinCovDet(random_state=0).fit(X).mahalanobis(X)
                areas.append([roc_auc_score(bad, score) for score in scores])
            cells.append("{:.2f} / {:.2f}".format(*np.mean(areas, axis=0)))
        yield f"{n:,} × {d}", *cells


TABLES = peers, store, clean, growth, small
