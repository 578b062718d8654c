"""Steadiness, flags and ranking on real tables, beside MinCovDet."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
from measure import Table
from scipy.stats import chi2
from sklearn.covariance import EmpiricalCovariance, MinCovDet
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.preprocessing import scale as standardized

from streamrobust import RobustCovariance

MOST_ROWS = 5000  # keep MinCovDet to seconds a fit
FEWEST_ROWS = 200  # whatever the scale
FITS, FITTED_SHARE = 5, 0.95
TYPO_SHARE = 0.01
CODES = -999, 9999  # that stand for no data
MCD_QUANTILE = 0.975  # of χ², at which MinCovDet itself reweights

Named = tuple[str, np.ndarray, np.ndarray | None]  # a name, the rows, and the mask of the labelled outliers
Method = Callable[[np.ndarray, np.ndarray, int], tuple[np.ndarray, np.ndarray]]  # gives flags and scores


def robust_covariance(fitted: np.ndarray, X: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    model = RobustCovariance(progress=False, random_state=seed).fit(fitted)
    return model.predict(X) == -1, -model.score_samples(X)


def min_cov_det(fitted: np.ndarray, X: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    distances = MinCovDet(random_state=seed).fit(fitted).mahalanobis(X)
    return distances > chi2.ppf(MCD_QUANTILE, X.shape[1]), distances


def figures(method: Method, X: np.ndarray, bad: np.ndarray | None) -> list[float]:
    """The largest disagreement; and the means of the rows flagged, the outliers flagged and the AUC."""
    parts = (np.random.default_rng(seed).permutation(X)[: int(FITTED_SHARE * len(X))] for seed in range(FITS))
    try:
        with warnings.catch_warnings(action="ignore"):
            flags, scores = zip(*(method(part, X, seed) for seed, part in enumerate(parts)), strict=True)
    except ValueError as error:  # as MinCovDet's, when half of the rows are alike
        print(f"{method.__name__}: {error}", file=sys.stderr)
        return [np.nan] * 4
    unlabelled = [max((a != b).mean() for a, b in combinations(flags, 2)), np.mean(flags)]
    if bad is None:
        return [*unlabelled, np.nan, np.nan]
    return [*unlabelled, np.array(flags)[:, bad].mean(), np.mean([roc_auc_score(bad, s) for s in scores])]


def cells(values: np.ndarray) -> Iterator[str]:
    """`values` are both methods' `figures`, in turn for each figure, and then the plain AUC."""
    for part, form in zip(np.split(values, [2, 4, 6]), (".1%", ".1%", ".0%", ".3f"), strict=True):
        yield "" if np.isnan(part).all() else " / ".join("–" if np.isnan(v) else f"{v:{form}}" for v in part)


def compare(tables: Iterable[Named], scale: float) -> Table:
    yield "table", "rows × columns", "outliers", "disagreement", "rows flagged", "outliers flagged", "ROC-AUC"
    labelled = []
    for name, X, bad in tables:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(X).all(1)))
        rows = rows[: max(int(MOST_ROWS * scale), FEWEST_ROWS)]
        X, bad = X[rows].astype(float), None if bad is None or np.unique(bad[rows]).size < 2 else bad[rows]
        values = np.append(
            np.column_stack([figures(m, X, bad) for m in (robust_covariance, min_cov_det)]), np.nan
        )
        if bad is not None:
            values[-1] = roc_auc_score(bad, EmpiricalCovariance().fit(Z := standardized(X)).mahalanobis(Z))
            labelled += [values] if np.isfinite(values).all() else []
        yield name, f"{len(X):,} × {X.shape[1]}", "" if bad is None else f"{bad.mean():.1%}", *cells(values)
    if len(labelled) > 2:
        yield f"mean of {len(labelled)}", "", "", *cells(np.mean(labelled, 0))


def _stored(path: Path) -> Iterator[Named]:
    for file in sorted(path.glob("*.npz")):
        with np.load(file) as arrays:
            if "X" in arrays and arrays["X"].ndim == 2:
                yield file.stem, arrays["X"], arrays["y"].ravel() == 1 if "y" in arrays else None
            else:
                print(f"{file.name} holds no table X, and was left out.", file=sys.stderr)


def folder(scale: float, path: Path) -> Table:
    """Labelled tables. Cells are ours / MinCovDet's / plain distance's."""
    return compare(_stored(path), scale)


def _with_typos(X: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows with one nonzero cell mistyped in some of them, and the mask of those."""
    rng = np.random.default_rng(seed)
    X = X.copy()
    bad = rng.random(len(X)) < TYPO_SHARE
    for row in np.flatnonzero(bad):
        column = rng.choice(np.flatnonzero(X[row]))
        value = X[row, column]
        X[row, column] = rng.choice([value * 10 ** rng.integers(1, 4), value / 10, -value, rng.choice(CODES)])
    return X, bad


def typos(scale: float, path: Path) -> Table:
    """Means of five seeds. Cells are without / with `power_transform`."""
    yield "table", "size", "average precision", "mistyped rows dropped", "other rows dropped"
    for file in filter(Path.exists, (path / "diamonds.parquet", path / "taxis.parquet")):
        table = pd.read_parquet(file).select_dtypes("number").to_numpy(float)
        results = np.zeros((3, 2))
        for seed, transforms in product(range(FITS), (False, True)):
            X, bad = _with_typos(table, seed)
            model = RobustCovariance(power_transform=transforms, progress=False).fit(X)
            precision = average_precision_score(bad, -model.score_samples(X))
            dropped = ~model.support_
            results[:, int(transforms)] += np.array([precision, dropped[bad].mean(), dropped[~bad].mean()])
        texts = (
            " / ".join(format(value, form) for value in pair)
            for pair, form in zip(results / FITS, (".2f", ".0%", ".2%"), strict=True)
        )
        yield file.stem, f"{len(table):,} × {table.shape[1]}", *texts


TABLES = folder, typos
