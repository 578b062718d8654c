"""The one compilation policy."""

from collections.abc import Callable
from typing import TypeVar

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., object])
INTERPRETED = bool(numba.config.DISABLE_JIT)

# Sums may be reordered and fused so that they vectorize. Full `fastmath` would also delete NaN checks.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def kernel(function: F) -> F:
    """Compile `function` as a serial kernel that frees the GIL; Dask supplies the threads."""
    if INTERPRETED:  # compiled arithmetic gives no warnings
        return np.errstate(all="ignore")(function)
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder that could hold the cache is writable
        return numba.njit(**_OPTIONS)(function)
