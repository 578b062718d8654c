"""Wide data, beside Ledoit-Wolf, PCA, nearest neighbours and robpy's ROBPCA."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from measure import Table, fit, in_robpy, measure, pinned, store
from ratios import gram_pass, in_turn
from scipy.linalg import subspace_angles
from sklearn.covariance import LedoitWolf
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from streamrobust import RobustPCA, scan

ROBPCA = "from robpy.pca import ROBPCA; result = ROBPCA(n_components=5, random_seed=0).fit(X).components_.T"


def timed(work: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    with pinned(1), threadpool_limits(1):
        started = time.perf_counter()
        return work(), time.perf_counter() - started


def factor_rows(n: int, d: int, kind: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows with five strong axes, of which a tenth may be bad; their mask; and a root of the covariance."""
    rng = np.random.default_rng(0)
    white, bad = rng.standard_normal((n, d)), (np.arange(n) < n // 10) & (kind != "clean")
    if kind == "cluster":  # at the usual distance
        white[bad] = np.sqrt(0.7) * white[bad] + np.sqrt(0.3 * d) * np.eye(d)[5]
    else:
        white[bad, 5:8] *= 25
    root = np.r_[np.linspace(8, 4, 5), np.ones(d - 5)][:, None] * np.linalg.qr(rng.standard_normal((d, d)))[0]
    return white @ root, bad, root


def _factor_cases(scale: float) -> list[tuple[int, int, str]]:
    shapes = (100, 200), (max(int(2000 * scale), 200), 300)
    return [(n, d, kind) for n, d in shapes for kind in ("clean", "off the subspace", "cluster")]


def shrinkage(scale: float) -> Table:
    """Each cell is ‖Σ^(−1/2) C Σ^(−1/2) − I‖, and then the time on one core."""
    yield "data", "streamrobust", "`LedoitWolf`", "`LedoitWolf` of the honest rows"
    fit(factor_rows(100, 200, "cluster")[0])  # loads the kernels
    for n, d, kind in _factor_cases(scale):
        X, bad, root = factor_rows(n, d, kind)
        inverse = np.linalg.inv(root)
        fits = (fit, X), (LedoitWolf().fit, X), (LedoitWolf().fit, X[~bad])
        results = [timed(partial(*one)) for one in fits]
        errors = [np.linalg.norm(inverse.T @ model.covariance_ @ inverse - np.eye(d)) for model, _ in results]
        yield (
            f"{n:,} × {d}, {kind}",
            *(f"{e:.1f}, {t:.2g} s" for e, (_, t) in zip(errors, results, strict=True)),
        )


def components(scale: float) -> Table:
    """Each cell is the largest angle to the five true axes, in degrees, and then the time on one core."""
    yield "data", "`RobustPCA`", "`PCA`", "`PCA` of the honest rows", "`ROBPCA`"
    for n, d, kind in _factor_cases(scale):
        X, bad, root = factor_rows(n, d, kind)
        fits = (RobustPCA(5, progress=False).fit, X), (PCA(5).fit, X), (PCA(5).fit, X[~bad])
        results = [(model.components_, wall) for model, wall in (timed(partial(*one)) for one in fits)]
        results += filter(None, [in_robpy(ROBPCA, X)])
        cells = [f"{np.degrees(subspace_angles(a.T, root[:5].T).max()):.0f}°, {t:.2g} s" for a, t in results]
        yield f"{n:,} × {d}, {kind}", *cells, *[""] * (4 - len(cells))


def topic_rows(n: int, kind: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unit vectors about 60 topics: trusted ones, as many of which 2% are bad, and the mask of those."""
    rng, d = np.random.default_rng(0), 384
    X = rng.standard_normal((60, d))[rng.integers(60, size=2 * n)] + rng.standard_normal((2 * n, d))
    bad = np.arange(2 * n) >= 2 * n - n // 50
    if kind == "a shared trigger":  # each stays on its topic
        X[bad] += 0.35 * rng.standard_normal(d)
    else:
        X[bad] = np.sqrt(2) * rng.standard_normal((bad.sum(), d))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return X[:n], X[n:], bad[n:]


def _in_best_cluster(X: np.ndarray, bad: np.ndarray) -> tuple[str, float]:
    model, wall = timed(partial(fit, X))
    overlaps = [(rows & bad).sum() / (rows | bad).sum() for rows in (c.contains(X) for c in model.clusters_)]
    found = max(overlaps, default=0) > 0.5
    listing = f"cluster {np.argmax(overlaps) + 1} of {len(overlaps)}" if found else "no cluster"
    return f"{roc_auc_score(bad, -model.score_samples(X)):.2f}, {listing}", wall


def embeddings(scale: float) -> Table:
    """Unit vectors about 60 topics, 2% of them bad. Cells are the ROC-AUC, and the time on one core."""
    yield "bad rows in 12,000 × 384", "a fit", "`scan`", "`LedoitWolf`'s distance", "10th nearest neighbour"
    for kind in "a shared trigger", "strays":
        trusted, X, bad = topic_rows(max(int(12_000 * scale), 1000), kind)
        works = (
            lambda X=X, trusted=trusted: scan(X, reference=trusted, progress=False).scores,
            lambda X=X: LedoitWolf().fit(X).mahalanobis(X),
            lambda X=X: NearestNeighbors(n_neighbors=10).fit(X).kneighbors()[0][:, -1],
        )
        peers = [(f"{roc_auc_score(bad, scores):.2f}", wall) for scores, wall in map(timed, works)]
        yield kind, *(f"{text}, {wall:.2g} s" for text, wall in [_in_best_cluster(X, bad), *peers])


def wide_store(scale: float) -> Table:
    """A float32 store of 1,000,000 × 768 with a cluster of 10%, on all cores."""
    yield "a fit, CPU s", "a Gram pass, CPU s", "ratio", "passes", "peak MiB"
    with store(int(scale * 10**6), 768, corruption="cluster") as path:
        ours, (plain,) = (
            measure("streamrobust", str(path), 1),
            in_turn([partial(gram_pass, path)], 3, time.process_time),
        )
    yield f"{ours.cpu:.3g}", f"{plain:.3g}", f"{ours.cpu / plain:.1f}", *ours.costs()[:1:-1]


TABLES = shrinkage, components, embeddings, wide_store
