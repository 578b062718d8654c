"""Write a record for each row of a source to disk, in one pass."""

from collections import Counter
from functools import partial

import dask.array as da
from dask.task_spec import Task, TaskRef

from streamrobust._engine.layout import plan
from streamrobust._engine.progress import Reporter
from streamrobust._engine.rowwise import RowFunction, map_rows
from streamrobust._engine.scheduling import available_threads, run_graph
from streamrobust._io.output import RecordWriter
from streamrobust._io.sources import Source


def store_rows(
    source: Source, function: RowFunction, writer: RecordWriter, memory_limit: int, report: Reporter
) -> Counter[str]:
    """Return the sum of the writer's counts. An output chunk has one task: two writers would lose rows."""
    records = da.asarray(map_rows(source, function, memory_limit)).rechunk(writer.CHUNK_ROWS, method="tasks")
    graph = dict(records.__dask_graph__())
    name = f"store-{records.name}"
    keys = [(name, i) for i in range(records.npartitions)]
    for key, chunk in zip(keys, records.__dask_keys__(), strict=True):
        graph[key] = Task(key, writer, key[1] * writer.CHUNK_ROWS, TaskRef(chunk))
    graph[name] = Task(name, _sum_counts, *map(TaskRef, keys))

    threads = plan(source, memory_limit, available_threads()).threads
    return run_graph(graph, name, source, threads, set(keys), partial(report, "scoring"))


def _sum_counts(*counts: dict[str, int]) -> Counter[str]:
    return sum(map(Counter, counts), Counter())
