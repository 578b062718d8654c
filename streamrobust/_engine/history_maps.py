"""The lazy results of a function that looks back at earlier rows."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING
from uuid import uuid4

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from streamrobust._engine.blas import single_threaded_blas
from streamrobust._engine.history import Collecting, Stretch, Trailing
from streamrobust._engine.layout import leaf_rows
from streamrobust._engine.reduction import Block
from streamrobust._engine.scheduling import lazy_runs
from streamrobust._io.sources import DaskSource, Source
from streamrobust._kernels.floats import as_floats

if TYPE_CHECKING:
    import dask.array as da


def map_lazily(source: Source, trailing: Trailing, empty: np.ndarray, memory_limit: int) -> "da.Array":
    """Each chunk is read once, by a task of its own. A second task adds the results of its first rows."""
    import dask.array as da

    name = f"rows-{uuid4().hex}"
    collecting = TaskRef(f"collecting-{name}")
    graph: dict = {collecting.key: DataNode(collecting.key, Collecting(trailing))}
    dependencies = []
    calls: list[tuple]
    if isinstance(source, DaskSource):
        array = (source if source.sized else source.measured()).array.rechunk({1: -1})
        dependencies.append(array)
        heights = array.chunks[0]
        starts = np.cumsum((0, *heights[:-1])).tolist()
        calls = [
            (stretch_of, collecting, TaskRef(key), start, source.columns)
            for (key,), start in zip(array.__dask_keys__(), starts, strict=True)
        ]
    else:
        source, runs = lazy_runs(source, empty, memory_limit)
        stored = TaskRef(f"source-{name}")
        graph[stored.key] = DataNode(stored.key, source)
        heights = tuple(int(run[-1, 1] - run[0, 0]) for run in runs)
        calls = [(_of_run, collecting, stored, run) for run in runs]

    before: TaskRef | None = None  # the rows before the chunk
    for i, (call, height) in enumerate(zip(calls, heights, strict=True)):
        key = (name, i, 0)[: 1 + empty.ndim]
        if not height:
            graph[key] = DataNode(key, empty)
            continue
        own = _add(graph, (f"read-{name}", i), *call)
        _add(graph, key, _finish, collecting, before, own)
        is_short = height < trailing.history  # only then does a chunk wait for those before the last
        before = _add(
            graph, (f"history-{name}", i), _as_history, collecting, before if is_short else None, own
        )
    layers = HighLevelGraph.from_collections(name, graph, dependencies)
    return da.Array(layers, name, (heights, *((size,) for size in empty.shape[1:])), meta=empty)


def finished(collecting: Collecting, stretches: Iterable[Stretch]) -> Iterator[np.ndarray]:
    """All results of each stretch. The stretches follow one another from the table's first row."""
    before = None
    for own in stretches:
        yield _finish(collecting, before, own)
        before = _as_history(collecting, before, own)


def _add(graph: dict, key: Hashable, *call: object) -> TaskRef:
    graph[key] = Task(key, *call)
    return TaskRef(key)


def stretch_of(
    collecting: Collecting, band: np.ndarray, start: int, columns: tuple[int, ...] | None
) -> Stretch:
    return _collect(collecting, _leaves(band, start, columns))


def _of_run(collecting: Collecting, source: Source, blocks: np.ndarray) -> Stretch:
    read = source.reader()
    leaves = (
        leaf for start, stop in blocks.tolist() for leaf in _leaves(read(start, stop), start, source.columns)
    )
    return _collect(collecting, leaves)


def _leaves(rows: np.ndarray, first_row: int, columns: tuple[int, ...] | None) -> Iterator[Block]:
    step = leaf_rows(rows.shape[1] if columns is None else len(columns))
    for start in range(0, len(rows), step):
        yield Block(as_floats(rows[start : start + step], columns), first_row + start)


def _collect(collecting: Collecting, leaves: Iterable[Block]) -> Stretch:
    with single_threaded_blas():
        return reduce(collecting.combine, map(collecting.chunk, leaves))


def _as_history(collecting: Collecting, before: Stretch | None, own: Stretch) -> Stretch:
    """All rows up to the end of a chunk, as a stretch that has no results left to give."""
    tail = own.tail if before is None else np.concatenate([before.tail, own.tail])[-collecting.history :]
    return replace(own, first_row=0, head=own.head[:0], tail=tail, result=None)


def _finish(collecting: Collecting, before: Stretch | None, own: Stretch) -> np.ndarray:
    with single_threaded_blas():
        whole = own if before is None else collecting.combine(before, own)
    assert whole.result is not None
    return np.concatenate(whole.result)
