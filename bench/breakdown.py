"""How far bad rows can move the covariance, beside MinCovDet, R's covMcd and the plain one."""

import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from measure import fit
from plots import Panels, Plot
from sklearn.covariance import MinCovDet
from spoiled import FAULTS, LAWS, SIZE_LAWS, Spoiled, scaled, spoiled

LARGEST = 1e4  # deviations
SIZES = 1, 3, 10, 30, 100, 1000, LARGEST
PERCENTS = 0, 1, 5, 10, 15, 20, 24, 30  # streamrobust and covMcd are set to stand a quarter
PERCENT = 10  # of the rows are bad while their size grows
PLOTTED_LAWS = {"Gaussian": "Gaussian", "Skewed": "log-normal"}
N_SPOILED, N_CLEAN = 200, 30  # random tables; MinCovDet's time on them bounds their number
# Each file starts with its table's shape. The answer is the share of dropped rows, and the covariance.
R_SCRIPT = (
    "invisible(loadNamespace('robustbase'));"
    "for (path in commandArgs(TRUE)) {"
    "v <- readBin(path, 'double', file.size(path) / 8); X <- matrix(v[-(1:2)], v[1]); set.seed(0);"
    "fit <- try(robustbase::covMcd(X, alpha = 0.75), silent = TRUE);"
    "ok <- !inherits(fit, 'try-error');"
    "writeBin(if (ok) c(1 - mean(fit$mcd.wt), fit$cov) else rep(NaN, 1 + v[2]^2), path) }"
)

Row = tuple[str, ...]


@dataclass(frozen=True)
class Result:
    covariance: np.ndarray
    dropped: float  # the share of the rows


def ours(tables: Sequence[Spoiled]) -> Iterator[Result]:
    for table in tables:
        model = fit(table.X)
        yield Result(model.covariance_, model.n_outliers_ / model.n_samples_)


def min_cov_det(tables: Sequence[Spoiled]) -> Iterator[Result]:
    for table in tables:
        model = MinCovDet(random_state=0).fit(table.X)
        yield Result(model.covariance_, 1 - model.support_.mean())


def cov_mcd(tables: Sequence[Spoiled]) -> Iterator[Result]:
    """One process of R fits all tables. One that it refuses gets NaN, and so an infinite error."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(len(tables))]
        for table, path in zip(tables, paths, strict=True):
            np.append(table.X.shape, table.X.T).tofile(path)
        subprocess.run(["Rscript", "-e", R_SCRIPT, *paths], capture_output=True, check=True)
        for table, path in zip(tables, paths, strict=True):
            values = np.fromfile(path)
            yield Result(values[1:].reshape(table.X.shape[1], -1), values[0])


def plain(tables: Sequence[Spoiled]) -> Iterator[Result]:
    return (Result(np.cov(table.X.T), 0.0) for table in tables)


Method = Callable[[Sequence[Spoiled]], Iterator[Result]]


def methods() -> dict[str, Method]:
    in_r = {"covMcd(alpha = 0.75)": cov_mcd} if shutil.which("Rscript") else {}
    return {"streamrobust": ours, "MinCovDet": min_cov_det, **in_r, "plain": plain}


def results(method: Method, tables: Sequence[Spoiled]) -> list[Result]:
    with warnings.catch_warnings(action="ignore"):
        return list(method(tables))


def errors(method: Method, tables: Sequence[Spoiled]) -> list[float]:
    pairs = zip(tables, results(method, tables), strict=True)
    return [table.error(result.covariance) for table, result in pairs]


def factor(error: float) -> str:
    return f"{error:.2f}" if error < 10 else f"{error:,.0f}"


def scaled_rows(law: str, n: int, percent: int, largest: float) -> Spoiled:
    """The honest rows are the same for every share and size."""
    sizes = SIZE_LAWS["log-uniform"](np.random.default_rng(1), n * percent // 100, largest)
    return spoiled(np.random.default_rng(0), (n, 8), law, scaled, sizes)


def curves(tables: dict[float, Spoiled]) -> dict[str, dict[float, float]]:
    return {
        name: dict(zip(tables, errors(method, list(tables.values())), strict=True))
        for name, method in methods().items()
    }


def breakdown(scale: float) -> Iterator[Row | Panels]:
    """The factor by which the worst variance is off, in 4,000 × 8 with rows multiplied by 1 to 10,000."""
    yield "honest rows", "method", *(f"{percent}% bad" for percent in PERCENTS)
    n, y, rows = max(int(4000 * scale), 200), "factor by which a variance is off", []
    for label, law in PLOTTED_LAWS.items():
        by_size = curves({size: scaled_rows(law, n, PERCENT, size) for size in SIZES})
        by_share = curves({percent: scaled_rows(law, n, percent, LARGEST) for percent in PERCENTS})
        for i, (name, points) in enumerate(by_share.items()):
            yield "" if i else label, name, *map(factor, points.values())
        size_title = f"{label} rows, {PERCENT}% of them bad"
        share_title = f"{label} rows, sizes from 1 to {LARGEST:,.0f}"
        rows.append(
            [
                Plot("largest size of a bad row, in deviations", y, by_size, title=size_title),
                Plot("bad rows, %", y, by_share, ("linear", "log"), share_title),
            ]
        )
    yield Panels("error by the size and the share of the bad rows", rows)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def random_table(seed: int, scale: float, is_clean: bool) -> Spoiled:
    """Of 2 to 24 columns and 200 to 5,000 rows, but at least 20 rows a column."""
    rng = np.random.default_rng(seed)
    d = round(log_uniform(rng, 2, 24))
    n = max(round(scale * log_uniform(rng, 200, 5000)), 20 * d)
    n_bad = 0 if is_clean else max(int(n * rng.uniform(0, 0.2)), 1)
    size_law = SIZE_LAWS[rng.choice(list(SIZE_LAWS))]
    sizes = size_law(rng, n_bad, log_uniform(rng, 3, LARGEST))
    return spoiled(rng, (n, d), rng.choice(list(LAWS)), rng.choice(FAULTS), sizes)


def bound(scale: float) -> Iterator[Row]:
    """The worst variance's factor in 200 random tables with up to a fifth of bad rows; 30 more are clean."""
    yield "method", "tables beyond 3", "beyond 10", "median", "worst", "rows dropped from clean tables"
    tables = [random_table(seed, scale, False) for seed in range(N_SPOILED)]
    clean = [random_table(N_SPOILED + seed, scale, True) for seed in range(N_CLEAN)]
    for name, method in methods().items():
        found = np.array(errors(method, tables))
        dropped = np.mean([result.dropped for result in results(method, clean)])
        beyond = (str((found > limit).sum()) for limit in (3, 10))
        yield name, *beyond, factor(np.median(found)), factor(found.max()), f"{dropped:.1%}"


TABLES = breakdown, bound
