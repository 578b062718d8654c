"""The one compilation policy."""

from collections.abc import Callable
from typing import TypeVar

import numba

F = TypeVar("F", bound=Callable[..., object])

# Sums may be reordered and fused so that they vectorize. Full `fastmath` would also delete NaN checks.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def kernel(function: F) -> F:
    """Compile `function` as a serial kernel that frees the GIL; Dask supplies the threads."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder that could hold the cache is writable
        return numba.njit(**_OPTIONS)(function)
