"""Write a record for each row of a source to Zarr, in one pass."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from dask.core import flatten
from dask.task_spec import DataNode, Task, TaskRef

from streamrobust._engine.history import Trailing
from streamrobust._engine.layout import Layout, plan
from streamrobust._engine.memory import RESULT_SHARE, release
from streamrobust._engine.progress import Reporter
from streamrobust._engine.rowwise import RowFunction, map_table, on_blocks
from streamrobust._engine.scheduling import capacity, run_graph
from streamrobust._errors import MissingPathError
from streamrobust._formats.locations import is_url, shown
from streamrobust._io.sources import DaskSource, Source
from streamrobust._io.writers import Shape, Writer

SHORT_BANDS = 8  # in an output chunk, of which the one that two such chunks share is decoded twice


@dataclass(frozen=True)
class Job:
    """Where a command's output goes, and how its pass is run."""

    out: str
    overwrite: bool
    memory_limit: int
    report: Reporter


def store_rows(
    source: Source, function: RowFunction, place: Any, attributes: dict, shape: Shape, job: Job
) -> tuple[Writer, Counter]:
    """Returns the writer, and the sum of its counts. An output chunk has one task: two would lose rows."""
    layout = plan(source, job.memory_limit, *capacity(source))
    on_block, empty = on_blocks(source, function)
    writer = Writer(place, attributes, shape, empty)
    height = writer.chunk_rows
    name = f"store-{uuid4().hex}"
    shared = TaskRef(f"writer-{name}")
    calls: list[tuple]
    needs_history = isinstance(function, Trailing)
    if not needs_history and _writes_as_it_reads(layout, height, empty.itemsize, job.memory_limit):
        source.warn_of_gaps()
        graph = {shared.key: DataNode(shared.key, (writer, layout.source, on_block))}
        calls = [(_write_run, shared, str(place), bounds) for bounds in _runs(layout, height)]
    else:
        import dask.array as da

        records = da.asarray(map_table(source, function, job.memory_limit))
        records = records.rechunk({0: height}, method="tasks")
        graph = {**records.__dask_graph__(), shared.key: DataNode(shared.key, writer)}
        chunks = flatten(records.__dask_keys__())
        calls = [(_write, shared, str(place), i * height, TaskRef(chunk)) for i, chunk in enumerate(chunks)]
    steps = {(name, i): Task((name, i), *call) for i, call in enumerate(calls)}
    graph.update(steps)
    graph[name] = Task(name, _sum_counts, *map(TaskRef, steps))
    counts = run_graph(graph, name, source, layout.threads, set(steps), partial(job.report, "writing"))
    release(source.n_rows * source.row_bytes)
    return writer, counts


def _writes_as_it_reads(layout: Layout, height: int, record_bytes: int, memory_limit: int) -> bool:
    """Whether each task makes its own output chunks one at a time, which takes the least memory.

    Otherwise the records of whole blocks are made and then cut anew, so no stored chunk is decoded twice.
    """
    source = layout.source
    if isinstance(source, DaskSource):
        return False
    if source.streams or source.chunk_rows * SHORT_BANDS <= height or not source.n_rows:
        return True
    band_rows = min(source.chunk_rows, layout.tasks[0].block_rows)
    return layout.threads * band_rows * record_bytes > RESULT_SHARE * memory_limit


def _runs(layout: Layout, height: int) -> Iterator[np.ndarray]:
    """For each task, the bounds of the blocks that it reads. It begins and ends with an output chunk."""
    n_rows = layout.source.n_rows
    block_starts = np.array([leaves[0] for span in layout.tasks for leaves in span.blocks()], int)
    stops = {min(math.ceil(span.stop / height) * height, n_rows) for span in layout.tasks}
    for start, stop in pairwise(sorted({0, *stops})):
        first, last = np.searchsorted(block_starts, [start + 1, stop])
        yield np.array([start, *block_starts[first:last], stop])


def _write_run(shared: tuple[Writer, Source, RowFunction], place: str, bounds: np.ndarray) -> Counter:
    writer, source, on_block = shared
    read = source.reader()
    height = writer.chunk_rows
    counts: Counter = Counter()
    records = []  # of the output chunk that is being made
    for start, stop in pairwise(bounds.tolist()):
        block = read(start, stop)
        next_chunk = (start // height + 1) * height
        for first, last in pairwise([start, *range(next_chunk, stop, height), stop]):
            records.append(on_block(block[first - start : last - start]))
            if last % height == 0 or last == source.n_rows:
                counts.update(_write(writer, place, first // height * height, np.concatenate(records)))
                records = []
        del block  # before the next one is read
    return counts


def _write(writer: Writer, place: str, start: int, block: Any) -> dict:
    # A worker that does not see the output would write the chunk to its own disk.
    if not is_url(place) and not Path(place, "zarr.json").exists():
        raise MissingPathError(
            f"A worker cannot see the output at {shown(place)}. Write to a shared file system or to a URL."
        )
    return writer(start, block)


def _sum_counts(*counts: dict) -> Counter:
    return sum(map(Counter, counts), Counter())
