"""A first frame, from a concentrated core of the pilot rows. It replaces most of the paper's log κ rounds."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betainccinv, chdtri

from streamrobust._kernels.concentration import tightest_core
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.rows import moments
from streamrobust._stats.gaps import parted_group
from streamrobust._stats.ties import column_medians, column_spreads
from streamrobust._stats.whitener import Whitener

SIGN_STEPS = 3  # each whitening of the spatial signs takes out more of the columns' correlation
CONCENTRATION_STEPS = 30  # a 40% group at a moderate distance leaves the core by a few percent a step
SETTLED = 0.005  # a core that changes by less than this share of its rows has stopped moving
REGROWTH_STEPS = 4  # a core of half the rows is noisy, so rows that fit it are taken back
REGROWTH_TAIL = 0.005  # the share of Gaussian rows that this leaves out
RANDOM_STARTS = 150  # of d + 1 rows each: with 40% bad rows in 5 columns, all hold one once in 1,000 tables
RANDOM_STEPS = 2  # of concentration, after which a clean start is the tightest
RANDOM_COLUMNS = 8  # with more, hardly any is clean
RANDOM_ROWS = 150  # on which they are compared
GROUPS = 3  # that may be taken out of the core, one after the other
NEAR = 10.0  # groups are sought within this multiple of the upper quartile of the squared lengths,
SAME = 0.9  # unless the core has this share of those rows
FLAT = 1e-8  # a core with less variance than this, beside the spatial signs', has collapsed onto ties
TIED_FLOOR = 0.5  # the least deviation of a tied column, in its steps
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


def robust_frame(
    rows: np.ndarray, assume_centered: bool, most: float, size: int = 0, for_ranking: bool = False
) -> Whitener:
    """Concentrate from several starts, keep the tightest core, and let it grow back.

    The core has `size` rows, and at least half. It holds no group that lies apart, up to the share `most`.
    """
    medians, signs, tied = _starts(rows, assume_centered)
    (n, d), rank = rows.shape, signs.rank
    if rank == 0:
        return signs
    white, distances = signs.whiten(rows)
    white = np.clip(np.nan_to_num(white[:, :rank], nan=FARTHEST), -FARTHEST, FARTHEST)
    steps = medians.root @ signs.whitening[:, :rank]
    gauges = signs.root[:rank, tied] / np.linalg.norm(medians.root[:, tied], axis=0)
    pilot = _Pilot(
        as_floats(white), steps, steps[tied], gauges, for_ranking, assume_centered, np.ones(n, bool)
    )
    size = min(max((n + rank + 1) // 2, size), n)
    starts = [distances, medians.whiten(rows)[1]]
    if rank <= RANDOM_COLUMNS and n > rank + 1:
        starts.append(pilot.distances(_tightest_random_core(pilot.white, size / n)))
    cores = [pilot.concentrate(start, size) for start in starts]
    core = pilot.regrow(min(cores, key=lambda core: np.linalg.slogdet(pilot.moments(core)[1])[1]))
    for _ in range(GROUPS):
        if (without := pilot.without_group(core, most)) is None:
            break
        pilot, core = (
            without,
            without.regrow(without.concentrate(np.where(without.open, distances, np.inf), size)),
        )
    mean, covariance = np.zeros(d), np.zeros((d, d))
    mean[:rank], covariance[:rank, :rank] = pilot.moments(core)
    return Whitener.of(*signs.unwhiten(mean, covariance))


def _tightest_random_core(white: np.ndarray, share: float) -> np.ndarray:
    """The minimum covariance determinant's search on a few rows, which starts free of any large group."""
    core, n = np.zeros(len(white), bool), min(len(white), RANDOM_ROWS)
    size = max(round(share * n), white.shape[1] + 1)
    core[:n] = tightest_core(white[:n].T.copy(), size, RANDOM_STARTS, RANDOM_STEPS)
    return core


def _starts(rows: np.ndarray, assume_centered: bool) -> tuple[Whitener, Whitener, np.ndarray]:
    """Two frames about the medians, by each column's spread and by the spatial signs; and the tied columns.

    The first is blind to correlation. The second sees it, but is stretched by a large far group.
    """
    n, d = rows.shape
    centre = np.zeros(d) if assume_centered else column_medians(rows)
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = rows - centre
        spreads, tied = column_spreads(abs(offsets))
    spreads = np.fmin(spreads, FARTHEST)
    offsets = np.clip(offsets, -FARTHEST * spreads, FARTHEST * spreads)
    frame = Whitener.of(np.zeros(d), np.diag(spreads**2))
    for _ in range(SIGN_STEPS):
        distances = frame.whiten(offsets)[1]
        usual = np.median(distances[distances > 0]) if distances.any() else 1.0
        pulled = offsets * np.sqrt(usual / np.maximum(distances, usual))[:, None]
        covariance = pulled.T @ pulled / n
        frame = Whitener.of(np.zeros(d), covariance)
    return Whitener.of(centre, np.diag(spreads**2)), Whitener.of(centre, covariance), tied & (n > 10)


@dataclass(frozen=True)
class _Pilot:
    """The pilot in the spatial signs' coordinates, where a variance can be judged against 1."""

    white: np.ndarray
    steps: np.ndarray  # where a step of one spread in each column leads
    tied_steps: np.ndarray  # the same for the tied columns,
    gauges: np.ndarray  # and how many of its steps each of those takes along each coordinate
    for_ranking: bool  # then nothing is dropped, so there is no need to be lenient with ties or few rows
    assume_centered: bool
    open: np.ndarray  # the mask of the rows that a core may hold

    def concentrate(self, distances: np.ndarray, size: int) -> np.ndarray:
        """Take the `size` nearest rows, then those nearest to these, and so on."""
        core, size = np.zeros(len(distances), bool), min(size, self.open.sum())
        for _ in range(CONCENTRATION_STEPS):
            core, before = np.zeros_like(core), core
            core[np.argpartition(distances, size - 1)[:size]] = True
            if (core & ~before).sum() <= SETTLED * size:
                break
            distances = self.distances(core)
        return core

    def regrow(self, core: np.ndarray) -> np.ndarray:
        rank = self.white.shape[1]
        for _ in range(REGROWTH_STEPS):
            distances = self.distances(core)
            scale = np.median(distances[self.open]) / chdtri(rank, 0.5)
            radius2 = (
                chdtri(rank, REGROWTH_TAIL)
                if self.for_ranking
                else gaussian_radius2(rank, core.sum(), REGROWTH_TAIL)
            )
            core, before = core | (distances <= scale * radius2), core
            if (core & ~before).sum() <= SETTLED * core.sum():
                break
        return core

    def without_group(self, core: np.ndarray, most: float) -> "_Pilot | None":
        """The pilot without a group of the core that lies apart, if there is one."""
        lengths2 = np.einsum("ij,ij->i", self.white, self.white)
        near = self.open & (core | (lengths2 <= NEAR * np.quantile(lengths2, 0.75)))
        # A large tight group makes up most of the core, and shows only beside all the other rows.
        for rows in (near, core) if core.sum() < SAME * near.sum() else (core,):
            frame = Whitener.of(*self.moments(rows))
            steps = TIED_FLOOR * self.tied_steps @ frame.whitening
            share = min((most - 1 + self.open.mean()) / rows.mean(), 0.9)
            if (group := parted_group(frame.whiten(self.white[rows])[0], steps.T @ steps, share)) is not None:
                rest = self.open.copy()
                rest[rows] = ~group
                if (core & ~rest).any():
                    return replace(self, open=rest)
        return None

    def moments(self, core: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The core's mean and covariance. Where it is flat, the columns' own spreads stand in.

        A floor taken from a covariance of all the rows would hide a far group.
        """
        mean, scatter = moments(self.white, np.flatnonzero(core))
        covariance = scatter / core.sum()
        lacking = np.maximum(TIED_FLOOR**2 - (covariance @ self.gauges * self.gauges).sum(0), 0)
        covariance += self.tied_steps.T * (0 if self.for_ranking else lacking) @ self.tied_steps
        if self.assume_centered:
            mean, covariance = np.zeros_like(mean), covariance + np.outer(mean, mean)
        variances, axes = np.linalg.eigh(covariance)
        floor = self.steps.T @ np.linalg.qr(self.steps @ axes[:, variances <= FLAT])[0]
        return mean, covariance + floor @ floor.T

    def distances(self, core: np.ndarray) -> np.ndarray:
        return np.where(self.open, Whitener.of(*self.moments(core)).whiten(self.white)[1], np.inf)
