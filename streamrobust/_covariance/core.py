"""A first frame, from a concentrated core of the pilot rows. It replaces most of the paper's log κ rounds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainccinv, chdtri

from streamrobust._covariance.frame import Frame
from streamrobust._io.sources import as_floats
from streamrobust._kernels.rows import moments

SIGN_STEPS = 3  # each whitening of the spatial signs takes out more of the columns' correlation
CONCENTRATION_STEPS = 30  # a 40% group at a moderate distance leaves the core by a few percent a step
SETTLED = 0.005  # a core that changes by less than this share of its rows has stopped moving
REGROWTH_STEPS = 4  # a core of half the rows is noisy, so rows that fit it are taken back
REGROWTH_TAIL = 0.005  # the share of Gaussian rows that this leaves out
FLAT = 1e-8  # a core with less variance than this, beside the spatial signs', has collapsed onto ties
FARTHEST = 1e50  # bounds the pilot's spreads, and its values in spreads, so that squares stay finite


def gaussian_radius2(rank: int, n_fitted: int, tail: float) -> float:
    """The squared distance that a new Gaussian row exceeds with probability `tail`.

    This is Hotelling's law for a frame fitted to `n_fitted` rows; with many rows it is χ².
    """
    if rank == 0:
        return 1.0
    n = max(n_fitted, rank + 2)
    ratio = min(betainccinv(rank / 2, (n - rank) / 2, tail), 1 - 1e-9)
    return float((n - 1) * (n + 1) / n * ratio / (1 - ratio))


def robust_frame(rows: np.ndarray, assume_centered: bool) -> Frame:
    """Concentrate from two starts, keep the tighter core, and let it grow back."""
    medians, signs = _starts(rows, assume_centered)
    d, rank = rows.shape[1], signs.rank
    if rank == 0:
        return signs
    white, distances = signs.whiten(rows)
    white = np.clip(np.nan_to_num(white[:, :rank], nan=FARTHEST), -FARTHEST, FARTHEST)
    pilot = _Pilot(as_floats(white), medians.root @ signs.whitening[:, :rank], assume_centered)
    cores = [pilot.concentrate(start) for start in (distances, medians.whiten(rows)[1])]
    core = min(cores, key=lambda core: np.linalg.slogdet(pilot.moments(core)[1])[1])
    for _ in range(REGROWTH_STEPS):
        distances = pilot.distances(core)
        scale = np.median(distances) / chdtri(rank, 0.5)
        core = core | (distances <= scale * gaussian_radius2(rank, core.sum(), REGROWTH_TAIL))
    mean, covariance = np.zeros(d), np.zeros((d, d))
    mean[:rank], covariance[:rank, :rank] = pilot.moments(core)
    return Frame.of(*signs.unwhiten(mean, covariance))


def _starts(rows: np.ndarray, assume_centered: bool) -> tuple[Frame, Frame]:
    """Two frames about the medians: by each column's spread, and by the spatial signs' covariance.

    The first is blind to correlation. The second sees it, but is stretched by a large far group.
    """
    n, d = rows.shape
    centre = np.zeros(d) if assume_centered else np.quantile(rows, 0.5, axis=0, method="lower").astype(float)
    with np.errstate(over="ignore"):
        offsets = rows - centre
        spreads = np.minimum([_spread(abs(column)) for column in offsets.T], FARTHEST)
    offsets = np.clip(offsets, -FARTHEST * spreads, FARTHEST * spreads)
    frame = Frame.of(np.zeros(d), np.diag(spreads**2))
    for _ in range(SIGN_STEPS):
        distances = frame.whiten(offsets)[1]
        usual = np.median(distances[distances > 0]) if distances.any() else 1.0
        pulled = offsets * np.sqrt(usual / np.maximum(distances, usual))[:, None]
        covariance = pulled.T @ pulled / n
        frame = Frame.of(np.zeros(d), covariance)
    return Frame.of(centre, np.diag(spreads**2)), Frame.of(centre, covariance)


def _spread(deviations: np.ndarray) -> float:
    """The median deviation. Where most values are tied, a low quantile of the others, which may be bad."""
    others = deviations[deviations > 0]
    return float(np.median(deviations) or (np.quantile(others, 0.1, method="lower") if len(others) else 0))


@dataclass(frozen=True)
class _Pilot:
    """The pilot in the spatial signs' coordinates, where a variance can be judged against 1."""

    white: np.ndarray
    steps: np.ndarray  # where a step of one spread in each column leads
    assume_centered: bool

    def concentrate(self, distances: np.ndarray) -> np.ndarray:
        """Take the nearest half of the rows, then the half nearest to those, and so on."""
        n, d = self.white.shape
        half = min((n + d + 1) // 2, n)
        core = np.zeros(n, bool)
        for _ in range(CONCENTRATION_STEPS):
            core, before = np.zeros(n, bool), core
            core[np.argpartition(distances, half - 1)[:half]] = True
            if (core & ~before).sum() <= SETTLED * half:
                break
            distances = self.distances(core)
        return core

    def moments(self, core: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The core's mean and covariance. Where it is flat, the columns' own spreads stand in.

        A floor taken from a covariance of all the rows would hide a far group.
        """
        mean, scatter = moments(self.white, np.flatnonzero(core))
        covariance = scatter / core.sum()
        if self.assume_centered:
            mean, covariance = np.zeros_like(mean), covariance + np.outer(mean, mean)
        variances, axes = np.linalg.eigh(covariance)
        floor = self.steps.T @ np.linalg.qr(self.steps @ axes[:, variances <= FLAT])[0]
        return mean, covariance + floor @ floor.T

    def distances(self, core: np.ndarray) -> np.ndarray:
        return Frame.of(*self.moments(core)).whiten(self.white)[1]
