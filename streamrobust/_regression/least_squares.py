"""The normal equations of weighted least squares."""

import numpy as np

DEPENDENT = 1e-11  # of a column's sum of squares; if the earlier columns leave less, that is mostly rounding
RIDGE = 1e-12  # relative; lets equal or idle columns be solved for


def unit_gram(gram: np.ndarray, ridge: float = RIDGE) -> tuple[np.ndarray, np.ndarray]:
    """The Gram matrix of the columns at unit length, made invertible; and their lengths."""
    lengths = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))
    return gram / lengths / lengths[:, None] + ridge * np.eye(len(gram)), lengths


def solve(gram: np.ndarray, right: np.ndarray, ridge: float = RIDGE) -> np.ndarray:
    unit, lengths = unit_gram(gram, ridge)
    return np.linalg.solve(unit, right / lengths) / lengths


def inverse(gram: np.ndarray) -> np.ndarray:
    unit, lengths = unit_gram(gram)
    return np.linalg.inv(unit) / lengths / lengths[:, None]


def independent(gram: np.ndarray) -> np.ndarray:
    """The mask of the columns that are no combination of earlier ones, by Cholesky's elimination."""
    unit, _ = unit_gram(gram, 0.0)
    factor = np.zeros(unit.shape)
    for j in range(len(unit)):
        left = unit[j:, j] - factor[j:, :j] @ factor[j, :j]
        if left[0] > DEPENDENT:
            factor[j:, j] = left / np.sqrt(left[0])
    return factor.diagonal() > 0
