"""Find the directions u_j in symmetric tensors Σ_j c_j·u_j^⊗k, by Kuleshov's joint diagonalization.

Every matrix slice of such a tensor is U·diag·Uᵀ for one U, so U is what diagonalizes them all.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.optimize import minimize

SWEEPS = 30  # of Jacobi rotations; about five usually do
STEPS = 200  # of FFDiag, and of the final fit
STILL = 1e-7  # a smaller rotation or shear has converged
LARGEST_SHEAR = 0.3  # keeps each of FFDiag's updates invertible
RIDGE = 1e-4  # keeps two directions from merging into one with huge, opposite coefficients


def decompose(tensors: Sequence[np.ndarray]) -> np.ndarray:
    """The unit columns U that the tensors share. Each tensor comes weighted by the inverse of its noise."""
    k = len(tensors[0])
    slices = np.concatenate([tensor.reshape(-1, k * k) for tensor in tensors])
    size = np.linalg.norm(slices)
    if k == 1 or not size:
        return np.eye(k)
    # The slices span K dimensions, but for noise.
    _, strengths, basis = np.linalg.svd(slices / size, full_matrices=False)
    slices = (strengths[:k, None] * basis[:k]).reshape(-1, k, k)
    rotation = jacobi(slices)
    starts = rotation.T, np.linalg.pinv(ffdiag(slices, rotation))
    scaled = [tensor / size for tensor in tensors]
    fits = [
        minimize(
            _misfit,
            _unit(start).ravel(),
            args=(scaled,),
            method="L-BFGS-B",
            jac=True,
            tol=1e-12,
            options={"maxiter": STEPS},
        )
        for start in starts
    ]
    best = min(fits, key=lambda fit: fit.fun)
    return _unit(best.x.reshape(k, k))


def jacobi(slices: np.ndarray) -> np.ndarray:
    """The rotation Q that makes Q·S·Qᵀ most diagonal for all slices S (Cardoso and Souloumiac)."""
    slices = slices.copy()
    rotation = np.eye(slices.shape[1])
    for _ in range(SWEEPS):
        largest = 0.0
        for i, j in combinations(range(len(rotation)), 2):
            gap = slices[:, i, i] - slices[:, j, j]
            off = 2 * slices[:, i, j]
            angle = np.arctan2(2 * gap @ off, gap @ gap - off @ off) / 4
            turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            slices[:, [i, j]] = turn @ slices[:, [i, j]]
            slices[:, :, [i, j]] = slices[:, :, [i, j]] @ turn.T
            rotation[[i, j]] = turn @ rotation[[i, j]]
            largest = max(largest, abs(angle))
        if largest < STILL:
            break
    return rotation


def ffdiag(slices: np.ndarray, start: np.ndarray) -> np.ndarray:
    """As `jacobi`, for a Q that need not be orthogonal (Ziehe, Laskov, Nolte and Müller)."""
    transform = start
    identity = np.eye(len(start))
    for _ in range(STEPS):
        current = transform @ slices @ transform.T
        diagonals = np.einsum("sii->si", current)
        overlap = diagonals.T @ diagonals
        pull = np.einsum("sj,sij->ij", diagonals, current)
        own = np.diag(overlap)
        determinant = np.outer(own, own) * (1 + RIDGE) - overlap**2 + np.finfo(float).tiny
        shear = (overlap * pull.T - own[:, None] * pull) * (1 - identity) / determinant
        size = np.linalg.norm(shear, 2)
        update = identity + shear / max(size / LARGEST_SHEAR, 1)
        transform = _unit((update @ transform).T).T
        if size < STILL:
            break
    return transform


def coefficients(tensor: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The c_j that fit the tensor best."""
    return _project(tensor, directions)[0]


def _project(tensor: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and the tensor applied to each direction along all its axes but one."""
    applied = tensor @ directions
    while applied.ndim > 2:
        applied = np.einsum("...ij,ij->...j", applied, directions)
    gram = (directions.T @ directions) ** tensor.ndim + RIDGE * np.eye(directions.shape[1])
    return np.linalg.solve(gram, (applied * directions).sum(0)), applied


def _misfit(flat: np.ndarray, tensors: Sequence[np.ndarray]) -> tuple[float, np.ndarray]:
    """The squared error of the best coefficients, less a constant, and its gradient in the directions."""
    raw = flat.reshape(len(tensors[0]), -1)
    directions = _unit(raw)
    value = 0.0
    gradient = np.zeros_like(raw)
    for tensor in tensors:
        fitted, applied = _project(tensor, directions)
        value -= fitted @ (applied * directions).sum(0)
        modelled = (directions * fitted) @ (directions.T @ directions) ** (tensor.ndim - 1)
        gradient += 2 * tensor.ndim * (modelled - applied) * fitted
    gradient -= directions * (gradient * directions).sum(0)
    return value, (gradient / np.linalg.norm(raw, axis=0)).ravel()


def _unit(columns: np.ndarray) -> np.ndarray:
    return columns / np.linalg.norm(columns, axis=0)
