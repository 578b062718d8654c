"""Keep BLAS to one thread while Dask's threads are at work."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the search for it)
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_users = 0
_before: list[int] = []


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(counts: list[int]) -> None:
    # From 3.8 on, threadpoolctl's own setter silently ignores all threads but the first that called it.
    for library, count in zip(_libraries(), counts, strict=True):
        getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is process-wide, so the first user sets it and the last one, on any thread, restores it."""
    global _users
    with _lock:
        if _users == 0:
            _before[:] = [library.num_threads for library in _libraries()]
            _set_threads([1] * len(_before))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _set_threads(_before)
