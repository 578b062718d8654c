"""Write a record for each row of a source to Zarr, in one pass."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.task_spec import DataNode, Task, TaskRef

from streamrobust._engine.layout import plan
from streamrobust._engine.memory import release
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
    if _writes_as_it_reads(source, height):
        source.warn_of_gaps()
        graph = {shared.key: DataNode(shared.key, (writer, layout.source, on_block))}
        stops = {min(math.ceil(span.stop / height) * height, source.n_rows) for span in layout.tasks}
        calls = [
            (_write_run, shared, str(place), start, stop, layout.tasks[0].block_rows)
            for start, stop in pairwise(sorted({0, *stops}))
        ]
    else:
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


def _writes_as_it_reads(source: Source, height: int) -> bool:
    """Whether rows can be read for one output chunk at a time, which takes the least memory.

    Otherwise they are read by the source's own chunks, and the records are cut anew.
    """
    if isinstance(source, DaskSource):
        return False
    return source.streams or source.chunk_rows * SHORT_BANDS <= height


def _write_run(
    shared: tuple[Writer, Source, RowFunction], place: str, start: int, stop: int, block_rows: int
) -> Counter:
    writer, source, on_block = shared
    read = source.reader()
    counts: Counter = Counter()
    for first, last in pairwise([*range(start, stop, writer.chunk_rows), stop]):
        blocks = [on_block(read(*ends)) for ends in pairwise([*range(first, last, block_rows), last])]
        counts.update(_write(writer, place, first, np.concatenate(blocks)))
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
