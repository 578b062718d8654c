"""Gaps and bad cells, beside pairwise deletion, IterativeImputer and robpy's CellMCD."""

import os
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from measure import Table, in_robpy, pinned
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from speed import seconds
from threadpoolctl import threadpool_limits

from streamrobust import RobustCovariance

CELL_MCD = "from robpy.covariance import CellMCD; result = CellMCD().fit(X).covariance"


def ours(X: np.ndarray, flag_cells: bool = False) -> np.ndarray:
    return RobustCovariance(nan_policy="use", flag_cells=flag_cells, progress=False).fit(X).covariance_


PEERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "pairwise deletion": lambda X: pd.DataFrame(X).cov().to_numpy(),
    "IterativeImputer": lambda X: np.cov(IterativeImputer(random_state=0).fit_transform(X).T),
}


def timed(method: Callable[[np.ndarray], np.ndarray], X: np.ndarray) -> tuple[np.ndarray, float]:
    started, estimate = time.perf_counter(), method(X)
    wall = time.perf_counter() - started
    return estimate, wall if wall > 10 else seconds(partial(method, X), 3)


def cells(scale: float) -> Table:
    """In memory, on one core. Each cell is the error over the oracle's, and then the time."""
    with_robpy = "ROBPY_PYTHON" in os.environ
    yield "data", "streamrobust", *PEERS, *["CellMCD"] * with_robpy
    cases = [  # rows, columns, and the shares of gaps, bad cells and bad rows
        (5000, 10, 0, 0.05, 0),
        (5000, 10, 0.05, 0.05, 0),
        (20_000, 32, 0.05, 0, 0),
        (20_000, 32, 0.2, 0, 0),
        (20_000, 32, 0.2, 0, 0.1),
    ]
    for n, d, *shares in cases:
        rng, n = np.random.default_rng(0), max(int(n * scale), 500)
        root = np.linalg.cholesky((-0.9) ** abs(np.subtract.outer(range(d), range(d))))
        white, bad = rng.standard_normal((n, d)), np.arange(n) < shares[2] * n
        axis = np.ones(d) / np.sqrt(d)
        white[bad] += np.outer(5 * rng.choice([-1, 1], bad.sum()) - white[bad] @ axis, axis)
        gaps, wrong = (rng.random((n, d)) < share for share in shares[:2])
        X = np.where(gaps, np.nan, np.where(wrong, 3.0, white @ root.T))
        with pinned(1), threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            oracle = ours(np.where(wrong, np.nan, X)[~bad])
            results = [timed(one, X) for one in (partial(ours, flag_cells=wrong.any()), *PEERS.values())]
            results += [in_robpy(CELL_MCD, X)] if with_robpy and wrong.any() else []
        inverse = np.linalg.inv(root)
        best, *errors = (
            np.linalg.norm(inverse @ C @ inverse.T - np.eye(d)) for C in (oracle, *(r[0] for r in results))
        )
        faults = zip(shares, ("gaps", "cells at 3 deviations", "rows in a spike"), strict=True)
        name = ", ".join([f"{n:,} × {d}", *(f"{share:.0%} {kind}" for share, kind in faults if share)])
        figures = [
            f"{error / best:.2f}, {wall:.3g} s" for error, (_, wall) in zip(errors, results, strict=True)
        ]
        yield name, *figures, *[""] * (with_robpy and not wrong.any())


TABLES = (cells,)
