"""Keep BLAS to one thread while Dask's threads are at work."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, which the kernels call, before the search for it)
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_users = 0
_libraries = cache(ThreadpoolController)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is process-wide, so the first user sets it and the last one restores it."""
    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()
