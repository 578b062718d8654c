"""The one compilation policy.

The kernels of a plain fit get their buffers from their callers. Each array function that a kernel uses is
compiled with it, and takes as long as the kernel itself.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba
import numpy as np

from streamrobust._kernels.cache import CachedKernel

F = TypeVar("F", bound=Callable[..., object])
INTERPRETED = bool(numba.config.DISABLE_JIT)

# Sums may be reordered and fused so that they vectorize. Full `fastmath` would also delete NaN checks.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_OPTIONS |= {"nopython": True, "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile `function` as a serial kernel that frees the GIL; Dask supplies the threads."""
    if INTERPRETED:  # compiled arithmetic gives no warnings
        return np.errstate(all="ignore")(function)
    compiled = CachedKernel(function, targetoptions=dict(_OPTIONS))
    with suppress(RuntimeError):  # no folder that could hold the cache is writable
        compiled.enable_caching()
    return cast(F, compiled)
