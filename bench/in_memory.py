"""Fits in memory, each beside the plain tool for its job."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from measure import Table, fit, pinned
from ratios import in_turn
from sklearn.covariance import LedoitWolf
from threadpoolctl import threadpool_limits

from streamrobust import PerCategory, RobustCovariance
from streamrobust.datasets import make_corrupted

Case = tuple[str, str, Callable[[], object], Callable[[], object], int]  # two names, two works, the repeats


def _rows(n: int, d: int, fraction: float) -> np.ndarray:
    return make_corrupted(n, d, corruption="scatter", fraction=fraction, random_state=0).X


def _cases(scale: float, fraction: float) -> Iterator[Case]:
    for n, d, repeats in (int(100_000 * scale), 32, 9), (int(50_000 * scale), 100, 5), (1000, 5, 51):
        X = _rows(n, d, fraction)
        yield f"{n:,} × {d}", "`np.cov`", partial(fit, X), partial(np.cov, X, rowvar=False), repeats

    X = _rows(int(2000 * scale), 768, fraction)
    yield f"{len(X):,} × 768", "`LedoitWolf`", partial(fit, X), partial(LedoitWolf().fit, X), 3

    count = int(1000 * scale)
    frame = pd.DataFrame(_rows(500 * count, 5, fraction)).add_prefix("c")
    frame["category"] = np.arange(len(frame)) % count
    model = PerCategory(RobustCovariance(progress=False, random_state=0), by="category")
    name = f"{count:,} categories of 500 × 5"
    yield name, "`groupby().cov()`", partial(model.fit, frame), lambda: frame.groupby("category").cov(), 1


def in_memory(scale: float) -> Table:
    """CPU time on one core, on clean rows and with a tenth of them five times as wide as the rest."""
    yield "table", "a fit, ms", "plain tool", "its time, ms", "ratio"
    fit(_rows(20_000, 16, 0.1))  # loads the kernels
    for rows, fraction in ("clean", 0.0), ("10% far", 0.1):
        for name, tool, *works, repeats in _cases(scale, fraction):
            with pinned(1), threadpool_limits(1):
                ours, plain = in_turn(works, repeats, time.process_time)
            yield (
                f"{name}, {rows}",
                f"{1000 * ours:,.1f}",
                tool,
                f"{1000 * plain:,.2f}",
                f"{ours / plain:.3g}",
            )


TABLES = (in_memory,)
