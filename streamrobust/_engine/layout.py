"""Divide a source's rows into leaves, blocks and tasks.

A *leaf* is what a kernel sees. Leaves follow from the table's width and chunks alone, so results do not
depend on threads or memory. A *block* is a run of leaves that is read at once, and a *task* a run of blocks.

Where a leaf's result is large, a tree of them would not fit in memory. Then the tasks too follow from the
table alone, and results are *chained*: added up in order within each task, and then across the tasks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from streamrobust._engine.memory import PASS_SHARE, READER_SHARE, require_memory
from streamrobust._io.sources import DaskSource, Source

LEAF_VALUES = 2**18  # 2 MiB of float64: it stays in cache, yet dwarfs the cost of calling a kernel
LEAF_ROWS = (1024, 8192)  # enough rows to outweigh a d×d result, and few enough to share out among threads
LEAF_COPIES = 3  # a kernel holds a leaf converted, whitened and filtered
READ_COPIES = 3  # a read holds a block compressed, decoded and assembled
BLOCK_BYTES = 2**23  # larger reads are no faster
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

    def only(self, bands: np.ndarray) -> "Layout":
        """A pass over these bands, with a task for each."""
        like, starts, stops = self.tasks[0], self.bounds[bands], self.bounds[bands + 1]
        first_leaves = np.append(0, np.cumsum(-(-(stops - starts) // like.leaf_rows)))
        tasks = [
            replace(like, starts=[start], stop=stop, first_leaf=first)
            for start, stop, first in np.column_stack([starts, stops, first_leaves[:-1]]).tolist()
        ]
        return replace(self, tasks=tasks, bands=bands)


def leaf_rows(n_columns: int, n_categories: int = 1) -> int:
    """Each category has a call and a result of its own, so a leaf of many is taller."""
    usual = int(np.clip(LEAF_VALUES // n_columns, *LEAF_ROWS))
    return max(usual, min(PART_ROWS * n_categories, TALL_LEAF_VALUES // n_columns))


def plan(source: Source, memory_limit: int, threads: int, workers: int = 0) -> Layout:
    """Lay out a pass so that `threads` threads, or fewer if need be, stay within their share of memory.

    On a cluster each of the `workers` has that many. Its tasks cost more to schedule, so they are fewer.
    """
    source, leaf = (
        source.within(int(READER_SHARE * memory_limit)),
        leaf_rows(source.n_columns, source.n_categories),
    )
    result = source.n_categories * (8 * source.n_columns**2 + COUNTS_BYTES)
    chained = result > LARGE_RESULT
    buffers = LEAF_COPIES * 8 * min(leaf, source.n_rows) * source.n_columns
    require_memory(
        buffers + 2 * source.chunk_bytes,
        memory_limit,
        f"chunks of {source.chunk_bytes / 1e6:,.3g} MB" if source.chunk_bytes else "a block of rows",
        source.remedy if source.chunk_bytes else "use fewer columns",
    )
    bounds = source.bands(leaf)
    tallest = int(np.diff(bounds).max(initial=1))
    if source.streams:
        tallest = min(tallest, leaf)
    share, buffers = int(PASS_SHARE * memory_limit), buffers + source.reader_bytes
    buffers += RESULT_COPIES * result * chained
    threads = int(np.clip(share // (buffers + READ_COPIES * tallest * source.row_bytes), 1, threads))
    if isinstance(source, DaskSource):
        block_rows, cuts = tallest, np.arange(len(bounds))
    else:
        room = max(share // threads - buffers, 0) // (READ_COPIES * source.row_bytes)
        block_rows = max(leaf, min(room, max(tallest, BLOCK_BYTES // source.row_bytes)))
        if 2 * source.chunk_bytes >= tallest * source.row_bytes:  # reading less would decode no less
            block_rows = max(block_rows, tallest)
        n_tasks, slots = source.n_rows * source.row_bytes // TASK_BYTES, threads * max(workers, 1)
        n_tasks = max(n_tasks // slots, 1 if workers else TASKS_PER_THREAD) * slots
        if chained:
            n_tasks = int(np.clip(source.n_rows // (CHAINED_LEAVES * leaf), 1, MAX_CHAINED))
        cuts = np.unique(np.linspace(0, len(bounds) - 1, min(n_tasks, MAX_TASKS) + 1).astype(int))
    first_leaves = np.append(0, np.cumsum(-(-np.diff(bounds) // leaf)))
    tasks = [
        Span(_compact(bounds[i:j]), int(bounds[j]), int(first_leaves[i]), leaf, block_rows, chained)
        for i, j in pairwise(cuts)
    ]
    reads = 1 if tallest <= block_rows else -(-tallest // (block_rows // leaf * leaf))
    return Layout(source, tasks, threads, reads, bounds, cuts[:-1])


def _compact(starts: np.ndarray) -> Sequence[int]:
    steps = np.diff(starts)
    if len(steps) and steps.min() == steps.max() > 0:
        return range(starts[0], starts[-1] + 1, steps[0])
    return starts.tolist()
