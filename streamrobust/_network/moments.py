"""The Hermite moments of y in white x, in two passes: M1 and M2, then the tensors within M2's subspace.

For K neurons, M_k = (1/K) Σ sign_j·ψ_k·‖w_j‖^p·w̄_j^⊗k. Here w̄_j is the direction of the weights w_j, p the
activation's degree, and ψ_k its k-th Hermite coefficient.

Each pass takes its moments of what the lower orders leave of y. That changes none of the higher ones, and
removes most of their noise.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from streamrobust._engine.reduction import Block, Reduction
from streamrobust._errors import BadValueError
from streamrobust._kernels.network import projected_moments, second_moments
from streamrobust._network.loss import FINEST_SCALE, linear_fit
from streamrobust._network.options import StartOptions
from streamrobust._network.table import Table

TRIM = 6.0  # scales, times φ's power; a larger residual counts as zero. Less would cut a neuron's own tail
PILOT_ROWS = 32_768  # the pilot's error adds d/PILOT_ROWS of the noise
FAINTEST = 1e-6  # of y's spread: an eigenvalue below this may be rounding


@dataclass(frozen=True)
class Polynomial:
    """mean + slope·x + ½ Σ_k curvatures[k]·(z_k² − 1), for white x and z = x @ axes."""

    mean: float
    slope: np.ndarray
    curvatures: np.ndarray
    axes: np.ndarray
    cut: float = np.inf

    def residuals(self, white: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What is left of y, or zero beyond the cut; and z."""
        z = white @ self.axes
        left = y - self.mean - white @ self.slope - (z * z - 1) @ self.curvatures / 2
        return np.where(abs(left) <= self.cut, left, 0.0), z


@dataclass(frozen=True)
class LowMoments:
    mean: float
    first: np.ndarray  # M1
    values: np.ndarray  # M2's eigenvalues, by falling magnitude
    vectors: np.ndarray  # and its eigenvectors, as columns
    edge: float  # the largest magnitude that noise gives an eigenvalue
    n_rows: int

    @property
    def n_standing(self) -> int:
        return int((abs(self.values) > self.edge).sum())


@dataclass(frozen=True)
class HighMoments:
    mean: float
    first: np.ndarray  # M1
    cross: np.ndarray  # M2 @ axes, (d, K)
    tensors: dict[int, np.ndarray]  # the orders 2, 3 and 4 in z; the last is damped
    damping: float


def low_moments(table: Table, options: StartOptions) -> LowMoments:
    rows = table.sample.head(PILOT_ROWS)
    white = rows.x @ table.geometry.whitening
    n, d = white.shape
    line, _ = linear_fit(np.column_stack([white, np.ones(n)]), rows, options.robust)
    shrunk = line[:d] * n**2 / (n**2 + (2 * d) ** 2)  # few rows would be interpolated, and leave nothing
    pilot = Polynomial(mean=line[d], slope=shrunk, curvatures=np.empty(0), axes=np.empty((d, 0)))
    pilot = _with_cut(pilot, table, options)
    summed = table.reduce(SecondMoments(_whitening(table), pilot))
    low = summarize(summed.sums, summed.noise, summed.n_rows)
    edge = low.edge
    if options.robust and low.n_rows > n:  # trimming turns the pilot's error into a faint false curvature
        edge += pilot.cut / TRIM * d / n
    return replace(low, mean=pilot.mean + low.mean, first=pilot.slope + low.first, edge=edge)


def summarize(sums: np.ndarray, noise: float, n: int) -> LowMoments:
    """The moments of the residuals whose sums `second_moments` gave."""
    _check_finite(sums, np.array(noise))
    d = len(sums) - 1
    means = (sums + sums.T) / (2 * n)
    values, vectors = np.linalg.eigh(means[:d, :d] - means[d, d] * np.eye(d))
    order = np.argsort(-abs(values))
    entry_noise = np.sqrt(noise / n / max(d * (d + 2), 1) / n)
    edge = max(entry_noise * max(2.6 * np.sqrt(d), 2 * np.sqrt(d) + 3.5), FAINTEST)
    return LowMoments(
        mean=means[d, d],
        first=means[d, :d],
        values=values[order],
        vectors=vectors[:, order],
        edge=edge,
        n_rows=n,
    )


def high_moments(table: Table, low: LowMoments, k: int, options: StartOptions) -> HighMoments:
    """The moments within the span of M2's first `k` eigenvectors."""
    axes = np.ascontiguousarray(low.vectors[:, :k])
    damping = 1 / np.sqrt(k)
    fit = Polynomial(mean=low.mean, slope=low.first, curvatures=low.values[:k], axes=axes)
    sums = table.reduce(Tensors(_whitening(table), _with_cut(fit, table, options), damping))
    mixed = sums.mixed / low.n_rows
    third = sums.third / low.n_rows
    fourth = sums.fourth / low.n_rows
    _check_finite(mixed, third, fourth)

    # The sums have one entry for each pair i ≤ j. `pair[i, j]` is that entry's position.
    pair = np.zeros((k + 1, k + 1), int)
    pair[np.triu_indices(k + 1)] = np.arange(len(third))
    pair = np.maximum(pair, pair.T)
    mean_residual = third[-1, -1]
    cross = axes * (low.values[:k] - mean_residual) + mixed[:, :k]
    tensors = {
        2: (axes.T @ cross + cross.T @ axes) / 2,
        3: hermite_tensor(third[pair], 1.0),
        4: hermite_tensor(fourth[pair][..., pair], np.sqrt(1 + damping)),
    }
    return HighMoments(
        mean=low.mean + mean_residual,
        first=low.first + mixed[:, k],
        cross=cross,
        tensors=tensors,
        damping=damping,
    )


def hermite_tensor(raw: np.ndarray, stretch: float) -> np.ndarray:
    """E[r·He(stretch·z)] of order 3 or 4, from the raw moments of (z, 1) of that order."""
    order = raw.ndim
    identity = np.eye(len(raw) - 1)
    letters = "ijkl"[:order]

    def moment(degree: int) -> np.ndarray:
        return stretch**degree * raw[(slice(-1),) * degree + (-1,) * (order - degree)]

    tensor = moment(order)
    for two in map("".join, combinations(letters, 2)):
        rest = "".join(letter for letter in letters if letter not in two)
        lower = moment(order - 2) - (moment(0) * identity / 2 if order == 4 else 0)
        tensor -= np.einsum(f"{two},{rest}->{letters}", identity, lower)
    return tensor


def _whitening(table: Table) -> np.ndarray | None:
    return None if table.geometry.is_identity else table.geometry.whitening


def _with_cut(fit: Polynomial, table: Table, options: StartOptions) -> Polynomial:
    """Under `robust`, the polynomial with a cut, beyond which a residual counts as zero."""
    if not options.robust:
        return fit
    rows = table.sample.head(PILOT_ROWS)
    residuals, _ = fit.residuals(rows.x @ table.geometry.whitening, rows.y)
    return replace(fit, cut=TRIM * options.phi.power * max(rows.scale(residuals), FINEST_SCALE))


@dataclass(frozen=True)
class SecondSums:
    sums: np.ndarray
    noise: float
    n_rows: int


@dataclass(frozen=True)
class SecondMoments(Reduction[SecondSums]):
    name = "second-moments"
    whitening: np.ndarray | None
    fit: Polynomial

    def chunk(self, block: Block) -> SecondSums:
        white = block.x if self.whitening is None else block.x @ self.whitening
        residuals, _ = self.fit.residuals(white, block.targets)
        sums, noise = second_moments(white, residuals)
        return SecondSums(sums=sums, noise=noise, n_rows=len(white))


@dataclass(frozen=True)
class TensorSums:
    mixed: np.ndarray
    third: np.ndarray
    fourth: np.ndarray


@dataclass(frozen=True)
class Tensors(Reduction[TensorSums]):
    name = "tensors"
    whitening: np.ndarray | None
    fit: Polynomial
    damping: float

    def chunk(self, block: Block) -> TensorSums:
        white = block.x if self.whitening is None else block.x @ self.whitening
        residuals, z = self.fit.residuals(white, block.targets)
        mixed = white.T @ np.column_stack([z * residuals[:, None], residuals])
        third, fourth = projected_moments(z, residuals, self.damping)
        return TensorSums(mixed=mixed, third=third, fourth=fourth)


def _check_finite(*sums: np.ndarray) -> None:
    if not all(np.isfinite(part).all() for part in sums):
        raise BadValueError("The moments overflow, because some rows hold huge values. Use robust=True.")
