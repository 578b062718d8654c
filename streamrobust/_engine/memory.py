"""How `memory_limit` is read and shared out."""

import ctypes
import math
import mmap
import sys
import threading
from concurrent.futures import Executor
from contextlib import suppress

import numpy as np
from dask.utils import parse_bytes

from streamrobust._errors import BadValueError

PASS_SHARE = 1 / 2  # the blocks that all threads have in hand, with their kernels' buffers
READER_SHARE = 1 / 5  # the pages that one thread's reader of Parquet holds, within that share
SAMPLE_SHARE = 1 / 4  # the sample, which is briefly held twice while its pieces are joined
RESULT_SHARE = 1 / 8  # the chunks of a lazy result that all threads are making, each briefly held twice
WAVE_SHARE = 1 / 5  # the records that wait for a writer of one file, which needs room of its own
GATHERED_SHARE = 1 / 30  # rows gathered for work in memory, which takes a few copies of them,
PILOT_SHARE = 1 / 16  # or up to this, if they would be fewer than a pilot needs
NOTABLE_BYTES = 2**24  # smaller amounts are not worth handing back
HEAP_BYTES = 2**26  # that glibc keeps at the end of a thread's heap, at most
PIECE_BYTES = 2**20  # of that are handed back at once
WAIT_SECONDS = 0.1  # for the other threads of a pool, which need not start them all
MAPPED_BYTES = 2**16  # smaller arrays would waste much of their last page


def parse_memory(limit: object) -> int:
    """The bytes in a limit such as "512MB", "2GiB" or 10**9."""
    text = str(limit)
    with suppress(ValueError, OverflowError):
        size = parse_bytes(text)
        if size > 0 and any(map(str.isdigit, text)):  # Dask would read "MB" as one megabyte
            return size
    raise BadValueError(f"memory_limit must be a size such as '512MB' or a count of bytes, but is {limit!r}.")


def require_memory(needed: int, limit: int, purpose: str, alternative: str) -> None:
    if needed > limit:
        raise BadValueError(
            f"memory_limit is {limit / 1e6:,.4g} MB, too little for {purpose}. "
            f"Set it to '{-(-needed // 10**6)}MB' or more, or {alternative}."
        )


def release(freed: int) -> None:
    """Hand freed memory back to the system.

    Arrow and glibc keep what a thread has freed. Without this call, the buffers of a finished pass would
    still count against `memory_limit` during the next step.
    """
    if freed <= NOTABLE_BYTES:
        return
    if "pyarrow" in sys.modules:
        sys.modules["pyarrow"].default_memory_pool().release_unused()
    if sys.platform != "linux":
        return
    c_library = ctypes.CDLL(None)
    if hasattr(c_library, "malloc_trim"):  # only glibc has it
        c_library.malloc_trim(0)


def release_threads(pool: Executor, threads: int, freed: int) -> None:
    """Hand back the end of each idle thread's heap, which `release` cannot reach.

    Later threads may be given other heaps, so these ends would add up from pass to pass.
    """
    if freed <= NOTABLE_BYTES or sys.platform != "linux":
        return
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    all_busy = threading.Barrier(threads, timeout=WAIT_SECONDS)  # so that each thread gets one call

    def release_heap(_: int) -> None:
        with suppress(threading.BrokenBarrierError):
            all_busy.wait()
        pieces = [np.empty(PIECE_BYTES, np.uint8) for _ in range(HEAP_BYTES // PIECE_BYTES)]
        for piece in pieces:
            first_page = piece.ctypes.data + -piece.ctypes.data % mmap.PAGESIZE
            madvise(first_page, PIECE_BYTES - mmap.PAGESIZE, mmap.MADV_DONTNEED)

    list(pool.map(release_heap, range(threads)))


def in_own_pages(rows: np.ndarray) -> np.ndarray:
    """The rows, in memory that goes back to the system when they are freed.

    This is for what a thread leaves behind after a pass, which would be freed too late for `release_threads`.
    """
    if rows.nbytes < MAPPED_BYTES or sys.platform != "linux":
        return rows
    pages = mmap.mmap(-1, rows.nbytes, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)  # cheaper than a fault for each
    copy = np.ndarray(rows.shape, rows.dtype, pages)
    copy[:] = rows
    return copy


def joined(pieces: list[np.ndarray], order: np.ndarray | None = None) -> np.ndarray:
    """Join a pass's pieces, with their rows in `order` if one is given.

    The list is left empty. The pass's result still refers to it, and would keep a second copy of the rows.
    """
    whole = np.concatenate(pieces) if order is None else _join_in_order(pieces, order)
    pieces.clear()
    release(whole.nbytes)
    return whole


def _as_items(rows: np.ndarray) -> np.ndarray:
    """A view with each row as one item, which NumPy moves twice as fast."""
    size = rows.itemsize * math.prod(rows.shape[1:])
    return np.ndarray(len(rows), np.dtype((np.void, size)), rows)


def _join_in_order(pieces: list[np.ndarray], order: np.ndarray) -> np.ndarray:
    """`np.concatenate(pieces)[order]` for a permutation `order`, without a third copy of the rows."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    whole = np.empty((len(order), *pieces[0].shape[1:]), pieces[0].dtype)
    start = 0
    for piece in pieces:
        stop = start + len(piece)
        _as_items(whole)[places[start:stop]] = _as_items(np.ascontiguousarray(piece, whole.dtype))
        start = stop
    return whole
