"""Divide a source's rows into leaves, blocks and tasks.

A *band* is a run of rows that cuts no stored chunk.

A *leaf* is what a kernel sees. Leaves follow from the table's width and chunks alone, so results do not
depend on threads or memory. A *block* is a run of leaves that is read at once, and a *task* a run of blocks.

Where a leaf's result is large, a tree of them would not fit in memory. Then the tasks too follow from the
table alone, and results are *chained*: added up in order within each task, and then across the tasks.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from streamrobust._engine.memory import PASS_SHARE, READER_SHARE, require_memory
from streamrobust._io.sources import DaskSource, Source

LEAF_VALUES = 2**18  # 2 MiB of float64: it stays in cache, yet dwarfs the cost of calling a kernel
LEAF_ROWS = (1024, 8192)  # enough rows to outweigh a d×d result, and few enough to share out among threads
LONG_TABLE = 2**26  # values; so many have leaves enough to share out, even if those are taller:
LONG_LEAF_VALUES = 2**19  # the Python between a leaf's kernels holds the GIL, so fewer leaves scale better
LONG_LEAF_ROWS = (1024, 32768)
AMPLE_MEMORY = 2**26  # bytes; under a lower limit, taller leaves would crowd out threads or chunks
LEAF_COPIES = 3  # a kernel holds a leaf converted, whitened and filtered
READ_COPIES = 3  # a read holds a block compressed, decoded and assembled
BLOCK_BYTES = 2**22  # larger reads leave the cache, and join chunks or batches that would need no copy
REMOTE_BLOCK_BYTES = 2**23  # but the requests for one block's chunks wait together
TASKS_PER_THREAD = 4  # evens out the threads' loads
TASK_BYTES = 2**27  # about a quarter of a second of work, which keeps the progress bar moving
MAX_TASKS = 8192  # bounds the graph for any number of rows
PART_ROWS = 256  # of each category in a leaf outweigh the cost of a call,
TALL_LEAF_VALUES = 2**21  # as far as memory allows
COUNTS_BYTES = 50_000  # of a result's histograms, beside its d×d sums
LARGE_RESULT = 2**21  # bytes, as of the moments of 500 columns
RESULT_COPIES = 4  # a thread's total, its leaf's result, their sum, and one that waits for its turn
CHAINED_LEAVES = 4  # in a task, at least,
MAX_CHAINED = 1024  # and the most such tasks


@dataclass(frozen=True)
class Span:
    """A run of whole bands, or a part of one. Each band is cut into leaves from its own first row."""

    starts: Sequence[int]  # of the bands; a range where they are evenly spaced, which keeps a graph small
    stop: int
    first_leaf: int
    leaf_rows: int
    block_rows: int
    chained: bool = False

    def blocks(self) -> Iterator[list[int]]:
        """The bounds of the leaves in each block."""
        block = [self.starts[0]]
        for start, stop in pairwise([*self.starts, self.stop]):
            if stop - block[0] > self.block_rows and len(block) > 1:  # begin a band with a new block
                yield block
                block = [start]
            for first in range(start, stop, self.leaf_rows):
                last = min(first + self.leaf_rows, stop)
                if last - block[0] > self.block_rows and len(block) > 1:
                    yield block
                    block = [first]
                block.append(last)
        if len(block) > 1:
            yield block


@dataclass(frozen=True)
class Layout:
    source: Source  # as the tasks are to read it
    tasks: list[Span]
    threads: int  # as many as the memory allows
    reads: int  # how often a pass decodes a chunk: more than once if a band is too large to hold
    bounds: np.ndarray  # of the bands
    bands: np.ndarray  # that of each task, for a Dask array

    @property
    def n_rows(self) -> int:
        return sum(task.stop - task.starts[0] for task in self.tasks)

    def only(self, bands: np.ndarray, head: int | None = None) -> "Layout":
        """A pass over these bands, with a task for each. Given a `head`, it reads so many rows of each."""
        starts = self.bounds[bands]
        stops = self.bounds[bands + 1]
        source = self.source
        if head is not None:
            stops = np.minimum(stops, starts + head)
            source = source.heads(head)
        first_leaves = _first_leaves(stops - starts, self.tasks[0].leaf_rows)
        tasks = [
            replace(self.tasks[0], starts=[int(start)], stop=int(stop), first_leaf=int(first_leaf))
            for start, stop, first_leaf in zip(starts, stops, first_leaves[:-1], strict=True)
        ]
        return replace(self, source=source, tasks=tasks, bands=bands)


def leaf_rows(n_columns: int, n_categories: int = 1) -> int:
    """Each category has a call and a result of its own, so a leaf of many is taller."""
    fewest, most = LEAF_ROWS
    usual = min(max(LEAF_VALUES // n_columns, fewest), most)
    return max(usual, min(PART_ROWS * n_categories, TALL_LEAF_VALUES // n_columns))


def plan(source: Source, memory_limit: int, threads: int, workers: int = 0, is_lean: bool = False) -> Layout:
    """Lay out a pass so that `threads` threads, or fewer if need be, stay within their share of memory.

    On a cluster each of the `workers` has that many. Its tasks cost more to schedule, so they are fewer.
    If the work `is_lean`, holding only a few copies of each row, a long table gets taller leaves.
    """
    source = source.within(int(READER_SHARE * memory_limit))
    leaf = leaf_rows(source.n_columns, source.n_categories)
    if is_lean and source.n_rows * source.n_columns >= LONG_TABLE and memory_limit >= AMPLE_MEMORY:
        leaf = int(np.clip(LONG_LEAF_VALUES // source.n_columns, *LONG_LEAF_ROWS))
    leaf_bytes = LEAF_COPIES * 8 * min(leaf, source.n_rows) * source.n_columns
    _require_room(source, leaf_bytes, memory_limit)
    result_bytes = source.n_categories * (8 * source.n_columns**2 + COUNTS_BYTES)
    chained = result_bytes > LARGE_RESULT
    buffer_bytes = leaf_bytes + source.reader_bytes  # what a thread holds beside its block
    if chained:
        buffer_bytes += RESULT_COPIES * result_bytes

    bounds = source.bands(leaf)
    if source.in_memory and len(bounds) == 2 and source.n_rows <= leaf:  # one leaf leaves nothing to choose
        return Layout(source, [Span([0], source.n_rows, 0, leaf, leaf, chained)], 1, 1, bounds, bounds[:1])
    band_rows = int(np.diff(bounds).max(initial=1))  # the most that are decoded together
    if source.streams:
        band_rows = min(band_rows, leaf)
    share = int(PASS_SHARE * memory_limit)
    thread_bytes = buffer_bytes + READ_COPIES * band_rows * source.row_bytes
    threads = int(np.clip(share // thread_bytes, 1, threads))

    if isinstance(source, DaskSource):  # each of its chunks is one task and one block
        block_rows = band_rows
        cuts = np.arange(len(bounds))
    else:
        block_rows = _block_rows(source, leaf, band_rows, room=share // threads - buffer_bytes)
        n_tasks = _chained_task_count(source, leaf) if chained else _task_count(source, threads, workers)
        if not chained and len(bounds) <= 2 * n_tasks:  # or some tasks would take twice as long as others
            n_tasks = max(n_tasks, min(len(bounds) - 1, MAX_TASKS))
        cuts = np.unique(np.linspace(0, len(bounds) - 1, n_tasks + 1).astype(int))
    first_leaves = _first_leaves(np.diff(bounds), leaf)
    tasks = [
        Span(_compact(bounds[i:j]), int(bounds[j]), int(first_leaves[i]), leaf, block_rows, chained)
        for i, j in pairwise(cuts)
    ]
    rows_in_whole_leaves = block_rows // leaf * leaf
    reads = 1 if band_rows <= block_rows else math.ceil(band_rows / rows_in_whole_leaves)
    return Layout(source, tasks, threads, reads, bounds, cuts[:-1])


def _require_room(source: Source, leaf_bytes: int, memory_limit: int) -> None:
    """One thread must hold a leaf, and a stored chunk both compressed and decoded."""
    needed = leaf_bytes + 2 * source.chunk_bytes
    if source.chunk_bytes:
        require_memory(needed, memory_limit, f"chunks of {source.chunk_bytes / 1e6:,.3g} MB", source.remedy)
    else:
        require_memory(needed, memory_limit, "a block of rows", "use fewer columns")


def _block_rows(source: Source, leaf: int, band_rows: int, room: int) -> int:
    """The rows to read at once, for a thread that has `room` bytes for them."""
    wanted = max(band_rows, (REMOTE_BLOCK_BYTES if source.is_remote else BLOCK_BYTES) // source.row_bytes)
    affordable = max(room, 0) // (READ_COPIES * source.row_bytes)
    block_rows = max(leaf, min(wanted, affordable))
    if 2 * source.chunk_bytes >= band_rows * source.row_bytes:  # reading less would decode no less
        return max(block_rows, band_rows)
    return block_rows


def _task_count(source: Source, threads: int, workers: int) -> int:
    """The same number for each thread, with about `TASK_BYTES` in each task."""
    all_threads = threads * max(workers, 1)
    per_thread = source.n_rows * source.row_bytes // TASK_BYTES // all_threads
    fewest_per_thread = 1 if workers else TASKS_PER_THREAD
    return min(max(per_thread, fewest_per_thread) * all_threads, MAX_TASKS)


def _chained_task_count(source: Source, leaf: int) -> int:
    """The count follows from the table alone, since the order of the sums depends on it."""
    return int(np.clip(source.n_rows // (CHAINED_LEAVES * leaf), 1, MAX_CHAINED))


def _first_leaves(band_heights: np.ndarray, leaf: int) -> np.ndarray:
    """The number of each band's first leaf, and then the count of all leaves."""
    leaves_in_band = -(-band_heights // leaf)
    return np.append(0, np.cumsum(leaves_in_band))


def _compact(starts: np.ndarray) -> Sequence[int]:
    steps = np.diff(starts)
    if len(steps) and steps.min() == steps.max() > 0:
        return range(starts[0], starts[-1] + 1, steps[0])
    return starts.tolist()
