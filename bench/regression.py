"""`RobustLinearRegression` beside R's `lmrob`, statsmodels' `RLM`, `HuberRegressor` and least squares."""

import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
from measure import Table, pinned
from sklearn.linear_model import HuberRegressor, LinearRegression
from threadpoolctl import threadpool_limits

from streamrobust import RobustLinearRegression

N_TABLES = 10
BAD_SHARE = 0.15
SHAPES = (1000, 5), (10_000, 10), (100_000, 20)
# The file holds x and then y, by columns. R times itself, so that neither its start nor the transfer counts.
R_SCRIPT = (
    "a <- commandArgs(TRUE); invisible(loadNamespace('robustbase'));"
    "v <- matrix(readBin(a[1], 'double', file.size(a[1]) / 8), as.integer(a[2])); set.seed(0);"
    "x <- v[, -ncol(v)]; y <- v[, ncol(v)]; t <- system.time(fit <- robustbase::lmrob(y ~ x));"
    "cat(t[1] + t[2], sprintf('%.17g', coef(fit)))"
)
FAULTS = "none", "y", "x", "x, of all sizes", "x and y", "a tight group", "another line"

Fitted = tuple[np.ndarray, float]  # the intercept and the slopes, and the CPU time


def planted(n: int, d: int, fault: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """y is the sum of the columns and of standard noise. The first rows are the bad ones."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    y = X.sum(1) + rng.standard_normal(n)
    m = int(BAD_SHARE * n)
    if fault in ("y", "x and y"):
        y[:m] += 20
    if fault in ("x", "x and y"):
        X[:m, 0] -= 10
    if fault == "x, of all sizes":
        X[:m, 0] += 1000 ** rng.random(m)
    if fault == "a tight group":
        X[:m] = 1 + 0.1 * X[:m]
        y[:m] = d + 10
    if fault == "another line":
        y[:m] = 20 - X[:m].sum(1)
    return X, y


def error(coefficients: np.ndarray) -> float:
    """The root mean square error of the line at a new honest row, in deviations of the noise."""
    return float(np.hypot(coefficients[0], np.linalg.norm(coefficients[1:] - 1)))


def estimator(make: Callable, X: np.ndarray, y: np.ndarray) -> Fitted:
    started = time.process_time()
    model = make().fit(X, y)
    return np.append(model.intercept_, model.coef_), time.process_time() - started


def rlm(X: np.ndarray, y: np.ndarray) -> Fitted:
    from statsmodels.robust.norms import TukeyBiweight
    from statsmodels.robust.robust_linear_model import RLM

    started = time.process_time()
    result = RLM(y, np.column_stack([np.ones(len(y)), X]), TukeyBiweight()).fit()
    return result.params, time.process_time() - started


def lmrob(X: np.ndarray, y: np.ndarray) -> Fitted:
    with tempfile.NamedTemporaryFile() as file:
        np.vstack([X.T, y]).tofile(file.name)
        line = ["Rscript", "-e", R_SCRIPT, file.name, str(len(y))]
        cpu, *coefficients = map(float, subprocess.run(line, capture_output=True, check=True).stdout.split())
    return np.array(coefficients), cpu


def methods() -> dict[str, Callable[[np.ndarray, np.ndarray], Fitted]]:
    """Those that are installed."""
    return {
        "streamrobust": partial(estimator, partial(RobustLinearRegression, progress=False)),
        **({"`lmrob`": lmrob} if shutil.which("Rscript") else {}),
        **({"`RLM`, bisquare": rlm} if find_spec("statsmodels") else {}),
        "`HuberRegressor`": partial(estimator, HuberRegressor),
        "least squares": partial(estimator, LinearRegression),
    }


def regression(scale: float) -> Table:
    """The error at a new honest row, in deviations of the noise: the median of 10 tables of 2,000 × 8."""
    fits = methods()
    yield "15% of the rows are wrong in", *fits
    for fault in FAULTS:
        tables = [planted(int(2000 * scale), 8, fault, seed) for seed in range(N_TABLES)]
        with warnings.catch_warnings(action="ignore"):
            errors = [np.median([error(fit(*table)[0]) for table in tables]) for fit in fits.values()]
        yield fault, *(f"{value:.3f}" for value in errors)


def regression_speed(scale: float) -> Table:
    """The median CPU time of three fits on one core, and then the error, with 15% of the rows wrong in x."""
    fits = methods()
    yield "table", *fits
    with pinned(1), threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for n, d in SHAPES:
            n = max(int(n * scale), 20 * d)
            table = planted(n, d, "x", 0)
            cells = []
            for fit in fits.values():
                coefficients, times = zip(*(fit(*table) for _ in range(3)), strict=True)
                cells.append(f"{np.median(times):.3g} s, {error(coefficients[0]):.3f}")
            yield f"{n:,} × {d}", *cells


TABLES = regression, regression_speed
