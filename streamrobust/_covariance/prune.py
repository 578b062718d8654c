"""Naive pruning: a coarse frame from the pilot rows, and the radius beyond which rows are dropped.

The paper prunes the lifted rows by their distance from a central one. As ‖y⊗y‖ = ‖y‖², that is a bound on
‖y‖ once the rows are centred and whitened.
"""

import numpy as np
from scipy.special import betainccinv, chdtri, ndtri

from streamrobust._covariance.frame import Frame
from streamrobust._covariance.rule import Rule
from streamrobust._kernels.rows import moments

FALSE_ALARMS = 0.5  # honest Gaussian rows expected beyond a radius or a wide cut, whatever their number
SIGN_STEPS = 3  # each whitening of the spatial signs takes out more of the columns' correlation
CONCENTRATION_STEPS = 30  # a 40% group at a moderate distance leaves the core by a few percent a step
SETTLED = 0.005  # a core that changes by less than this share of its rows has stopped moving
REGROWTH_STEPS = 4  # a core of half the rows is noisy, so rows that fit it are taken back
REGROWTH_TAIL = 0.005  # the share of Gaussian rows that this leaves out
FLAT = 1e-8  # a core with less variance than this, beside all rows', has collapsed onto ties
SPREADS = 4.5  # upper spreads of log distance: beyond honest log-normal and t₅ rows, short of gross errors
UPPER_QUANTILES = (0.75, 0.9)  # the spread is the wider of those that these imply
FARTHEST = 1e100  # in column spreads; larger values are clipped in the pilot, so that squares stay finite


def naive_prune(pilot: np.ndarray, n_rows: int, assume_centered: bool) -> Rule:
    """A rule that drops only rows that are far out for any plausible distribution."""
    frame = robust_frame(pilot, assume_centered)
    radius2 = gaussian_radius2(frame.rank, len(pilot), FALSE_ALARMS / n_rows)
    return Rule(frame, _empirical_radius2(frame.whiten(pilot)[1], radius2))


def gaussian_radius2(rank: int, n_fitted: int, tail: float) -> float:
    """The squared distance that a new Gaussian row exceeds with probability `tail`.

    This is Hotelling's law for a frame fitted to `n_fitted` rows; with many rows it is χ².
    """
    if rank == 0:
        return 1.0
    n = max(n_fitted, rank + 2)
    ratio = min(betainccinv(rank / 2, (n - rank) / 2, tail), 1 - 1e-9)
    return float((n - 1) * (n + 1) / n * ratio / (1 - ratio))


def _empirical_radius2(distances: np.ndarray, least: float) -> float:
    """Grow the radius from `least` until it lies `SPREADS` upper spreads above the rows within it."""
    logs = np.sort(np.log(np.maximum(distances, 1e-12)))
    bound = max(np.log(least), logs[len(logs) // 2])
    while True:
        median, *upper = np.quantile(logs[logs <= bound], [0.5, *UPPER_QUANTILES])
        wider = median + SPREADS * np.max((upper - median) / ndtri(UPPER_QUANTILES))
        if wider <= bound:
            return float(np.exp(min(bound, 2 * np.log(FARTHEST))))
        bound = wider


def robust_frame(rows: np.ndarray, assume_centered: bool) -> Frame:
    """Whiten by a concentrated core of the rows, started from their medians and spatial signs."""
    medians, signs = _starts(rows, assume_centered)
    d, rank = rows.shape[1], signs.rank
    if rank == 0:
        return signs
    white, distances = signs.whiten(rows)
    # The core is found in the signs' coordinates, where a variance can be judged against 1.
    white = np.clip(np.nan_to_num(white[:, :rank], nan=FARTHEST), -FARTHEST, FARTHEST)
    starts = distances, medians.whiten(rows)[1]
    cores = [_concentrate(white, start, assume_centered) for start in starts]
    core = min(cores, key=lambda core: np.linalg.slogdet(_core_moments(white, core, assume_centered)[1])[1])
    for _ in range(REGROWTH_STEPS):
        distances = _distances(white, core, assume_centered)
        scale = np.median(distances) / chdtri(rank, 0.5)
        core = core | (distances <= scale * gaussian_radius2(rank, core.sum(), REGROWTH_TAIL))
    mean, covariance = np.zeros(d), np.zeros((d, d))
    mean[:rank], covariance[:rank, :rank] = _core_moments(white, core, assume_centered)
    return Frame.of(*signs.unwhiten(mean, covariance))


def _concentrate(white: np.ndarray, distances: np.ndarray, assume_centered: bool) -> np.ndarray:
    """Take the nearest half of the rows, then the half nearest to those, and so on."""
    half = min((len(white) + white.shape[1] + 1) // 2, len(white))
    core = _nearest(distances, half)
    for _ in range(CONCENTRATION_STEPS):
        core, before = _nearest(_distances(white, core, assume_centered), half), core
        if (core & ~before).sum() <= SETTLED * half:
            break
    return core


def _starts(rows: np.ndarray, assume_centered: bool) -> tuple[Frame, Frame]:
    """Two frames about the medians: by each column's spread, and by the spatial signs' covariance.

    The first is blind to correlation. The second sees it, but is stretched by a large far group.
    """
    n, d = rows.shape
    centre = np.zeros(d) if assume_centered else np.quantile(rows, 0.5, axis=0, method="lower").astype(float)
    with np.errstate(over="ignore"):
        offsets = rows - centre
        spreads = np.array([np.median(abs(c[c != 0])) if c.any() else 0.0 for c in offsets.T])
    offsets = np.clip(offsets, -FARTHEST * spreads, FARTHEST * spreads)
    frame = Frame.of(np.zeros(d), np.diag(spreads**2))
    for _ in range(SIGN_STEPS):
        distances = frame.whiten(offsets)[1]
        usual = np.median(distances[distances > 0]) if distances.any() else 1.0
        pulled = offsets * np.sqrt(usual / np.maximum(distances, usual))[:, None]
        covariance = pulled.T @ pulled / n
        frame = Frame.of(np.zeros(d), covariance)
    return Frame.of(centre, np.diag(spreads**2)), Frame.of(centre, covariance)


def _nearest(distances: np.ndarray, count: int) -> np.ndarray:
    chosen = np.zeros(len(distances), bool)
    chosen[np.argpartition(distances, count - 1)[:count]] = True
    return chosen


def _core_moments(
    white: np.ndarray, core: np.ndarray, assume_centered: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The core's mean and covariance. Where it is flat, the variance of all the rows stands in."""
    first, second = moments(white, np.flatnonzero(core))
    mean = np.zeros_like(first) if assume_centered else first / core.sum()
    variances, axes = np.linalg.eigh(second / core.sum() - np.outer(mean, mean))
    return mean, (axes * np.where(variances > FLAT, variances, 1.0)) @ axes.T


def _distances(white: np.ndarray, core: np.ndarray, assume_centered: bool) -> np.ndarray:
    return Frame.of(*_core_moments(white, core, assume_centered)).whiten(white)[1]
