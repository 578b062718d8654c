"""Batches, updates and categories."""

import pickle
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
from measure import Table, fit, pinned, store
from ratios import in_turn

from streamrobust import PerCategory, RobustCovariance
from streamrobust.datasets import make_corrupted


def batches(scale: float) -> Table:
    """100,000 × 32, of which the last tenth is a spike. Errors are over the oracle's."""
    yield "spike at", "plain covariance", "a fit", "with `batch_size=1000`", "odd batches"
    for size in 2, 2.5, 3, 4:
        data = make_corrupted(max(int(100_000 * scale), 20_000), 32, size=size, random_state=0)
        model = fit(data.X, batch_size=1000)
        estimates = data.plain_covariance(), fit(data.X).covariance_, model.covariance_
        errors = (f"{data.error(one) / data.error(data.oracle_covariance()):.2f}" for one in estimates)
        yield f"±{size}", *errors, f"{model.batches_['odd'].sum()} of {len(model.batches_)}"


def batch_cost(scale: float) -> Table:
    """What `batch_size=1000` adds to a fit of clean rows, on one core."""
    yield "data", "without, CPU s", "with, CPU s", "ratio"
    X = make_corrupted(max(int(100_000 * scale), 5000), 32, fraction=0, random_state=0).X
    with store(int(scale * 2**22), 64, fraction=0) as path, pinned(1):
        for name, data, repeats in (
            ("100,000 × 32 in memory", X, 21),
            ("1 GiB of 64 columns on disk", path, 5),
        ):
            works = [partial(fit, data), partial(fit, data, batch_size=1000)]
            plain, watched = in_turn(works, repeats, time.process_time)
            yield name, f"{plain:.3g}", f"{watched:.3g}", f"{watched / plain:.2f}"


def updates(scale: float) -> Table:
    """`partial_fit` of 2,000 × 16 rows at a time, a tenth of them in a spike. Times are medians of nine."""
    yield "update", "CPU ms", "peak MB that it allocates", "the model's kB", "error / oracle's"
    count, model, times = max(int(1000 * scale), 10), RobustCovariance(progress=False), []
    data = make_corrupted(2000 * count, 16, random_state=0)
    order = np.random.default_rng(0).permutation(len(data.X))
    for i, part in enumerate(order.reshape(count, -1), 1):
        if shown := i in (10, 100, 1000):
            tracemalloc.start()
        started = time.process_time()
        model.partial_fit(data.X[part])
        times.append(time.process_time() - started)
        if shown:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            seen = order[: 2000 * i]
            oracle = np.cov(data.X[seen[seen < len(order) - data.n_corrupted]].T)
            costs = np.median(times[-10:-1]) * 1e3, peak / 1e6, len(pickle.dumps(model)) / 1e3
            yield (
                f"{i:,}",
                *(f"{c:.3g}" for c in costs),
                f"{data.error(model.covariance_) / data.error(oracle):.2f}",
            )


def categories(scale: float) -> Table:
    """1,000,000 × 8 in memory. Each category has its own centre, and 3% of the rows another's."""
    yield "categories", "wall s", "passes", "misplaced rows flagged", "other rows flagged"
    rng, n = np.random.default_rng(0), max(int(scale * 10**6), 30_000)
    for count in 10, 100, 1000:
        site, bad = rng.integers(count, size=n), rng.random(n) < 0.03
        centres = 20 * rng.standard_normal((count, 8))
        X = np.column_stack([rng.standard_normal((n, 8)) + centres[(site + bad) % count], site])
        started = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            model = PerCategory(RobustCovariance(progress=False), by=8).fit(X)
        wall, flags = time.perf_counter() - started, model.predict(X) == -1
        yield (
            f"{count:,}",
            f"{wall:.3g}",
            str(model.n_passes_),
            f"{flags[bad].mean():.1%}",
            f"{flags[~bad].mean():.2%}",
        )


TABLES = batches, batch_cost, updates, categories
