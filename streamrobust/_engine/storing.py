"""Write an entry for each row of a source to Zarr, Parquet or CSV, in one pass."""

import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.task_spec import DataNode, Task, TaskRef

from streamrobust._engine.layout import plan
from streamrobust._engine.progress import Reporter
from streamrobust._engine.rowwise import RowFunction, map_table
from streamrobust._engine.scheduling import capacity, run_graph
from streamrobust._errors import MissingPathError
from streamrobust._formats.locations import is_url, shown
from streamrobust._io.output import MARK, staged
from streamrobust._io.sources import Source
from streamrobust._io.writers import FORMAT_VERSION, RESULT_KIND, TABLE_KIND, Writer, result_kind


def write_results(
    source: Source,
    function: RowFunction,
    attributes: dict,
    out: str,
    overwrite: bool,
    limit: int,
    report: Reporter,
) -> Counter[str]:
    """Write each row's record, and count the rows that are set in each Boolean field."""
    attributes = {MARK: RESULT_KIND, "format_version": FORMAT_VERSION, **attributes}
    with staged(out, result_kind(out), overwrite) as place:
        if result_kind(out) == RESULT_KIND:
            return _store_rows(source, function, place, attributes, limit, report)[1]
        # Chunks finish in any order, and a file must be written in order.
        with tempfile.TemporaryDirectory(dir=place.parent) as folder:
            writer, counts = _store_rows(source, function, folder, attributes, limit, report)
            writer.export(place, Path(out).suffix.lower())
            return counts


def write_copy(source: Source, out: str, overwrite: bool, limit: int, report: Reporter) -> None:
    attributes: dict[str, Any] = {MARK: TABLE_KIND, "format_version": FORMAT_VERSION}
    if source.names:
        attributes["columns"] = list(source.names)
    with staged(out, TABLE_KIND, overwrite) as place:
        _store_rows(source, np.asarray, place, attributes, limit, report)


def _store_rows(
    source: Source, function: RowFunction, place: Any, attributes: dict, memory_limit: int, report: Reporter
) -> tuple[Writer, Counter[str]]:
    """Also return the sum of the writer's counts. An output chunk has one task: two would lose rows."""
    rows = da.asarray(map_table(source, function, memory_limit))
    writer = Writer(
        place, attributes, source.image_shape or (source.n_rows,), rows._meta.reshape(0, *rows.shape[1:])
    )
    rows = rows.rechunk({0: writer.chunk_rows}, method="tasks")
    name, shared = f"store-{rows.name}", TaskRef(f"writer-{rows.name}")
    graph = {**rows.__dask_graph__(), shared.key: DataNode(shared.key, writer)}
    keys = [(name, i) for i in range(rows.npartitions)]
    for key, chunk in zip(keys, flatten(rows.__dask_keys__()), strict=True):
        graph[key] = Task(key, _write, shared, str(place), key[1] * writer.chunk_rows, TaskRef(chunk))
    graph[name] = Task(name, _sum_counts, *map(TaskRef, keys))

    threads = plan(source, memory_limit, *capacity(source)).threads
    return writer, run_graph(graph, name, source, threads, set(keys), partial(report, "writing"))


def _write(writer: Writer, place: str, start: int, block: Any) -> dict[str, int]:
    if (
        not is_url(place) and not Path(place, "zarr.json").exists()
    ):  # the chunk would go to the worker's own disk
        raise MissingPathError(
            f"A worker cannot see the output at {shown(place)}. Write to a shared file system or to a URL."
        )
    return writer(start, block)


def _sum_counts(*counts: dict[str, int]) -> Counter[str]:
    return sum(map(Counter, counts), Counter())
