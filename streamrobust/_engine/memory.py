"""How `memory_limit` is read and shared out."""

import ctypes
import sys

import numpy as np
from dask.utils import parse_bytes

from streamrobust._errors import BadValueError

PASS_SHARE = 1 / 2  # the blocks that all threads have in hand, with their kernels' buffers
READER_SHARE = 1 / 5  # the pages that one thread's reader of Parquet holds, within that share
SAMPLE_SHARE = 1 / 4  # the sample, which is briefly held twice while its pieces are joined
RESULT_SHARE = 1 / 8  # the chunks of a lazy result that all threads are making, each briefly held twice
GATHERED_SHARE = 1 / 30  # rows gathered for work in memory, which takes a few copies of them
NOTABLE_BYTES = 2**24  # smaller amounts are not worth handing back


def parse_memory(limit: object) -> int:
    """The bytes in a limit such as "512MB", "2GiB" or 10**9."""
    try:
        if any(map(str.isdigit, str(limit))) and (size := parse_bytes(str(limit))) > 0:
            return size
    except (ValueError, OverflowError):
        pass
    raise BadValueError(f"memory_limit must be a size such as '512MB' or a count of bytes, but is {limit!r}.")


def require_memory(needed: int, limit: int, purpose: str, alternative: str) -> None:
    if needed > limit:
        raise BadValueError(
            f"memory_limit is {limit / 1e6:,.4g} MB, too little for {purpose}. "
            f"Set it to '{-(-needed // 10**6)}MB' or more, or {alternative}."
        )


def release(freed: int) -> None:
    """Hand freed memory back to the system. glibc would keep it for the threads that had it."""
    if freed > NOTABLE_BYTES and sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)


def joined(pieces: list[np.ndarray], order: np.ndarray | None = None) -> np.ndarray:
    """Join a pass's pieces, and let them go. Their rows can be put in an order without a third copy."""
    if order is None:
        whole = np.concatenate(pieces)
    else:
        whole, places = np.empty((len(order), *pieces[0].shape[1:]), pieces[0].dtype), np.empty_like(order)
        places[order] = np.arange(len(order))
        for piece, own in zip(pieces, np.split(places, np.cumsum(list(map(len, pieces)))), strict=False):
            whole[own] = piece
    pieces.clear()
    release(whole.nbytes)
    return whole
