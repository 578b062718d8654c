"""Bring each row's record to this process in the rows' order, for a writer of one file.

The pass goes in *waves*: runs of whole bands whose records fit in memory together. Threads or a cluster's
workers share out a wave, and its records are handed on before the next one begins.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any
from uuid import uuid4

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from streamrobust._engine.history import Collecting, Trailing
from streamrobust._engine.history_maps import finished, stretch_of
from streamrobust._engine.layout import Layout, Span, plan
from streamrobust._engine.memory import WAVE_SHARE, release
from streamrobust._engine.rowwise import RowFunction, on_blocks
from streamrobust._engine.scheduling import capacity, run_graph
from streamrobust._engine.storing import Job
from streamrobust._io.sources import Source
from streamrobust._io.writers import CHUNK_BYTES


@dataclass(frozen=True)
class _Mapping:
    """What a task does with a span of rows."""

    source: Source
    work: Callable[[np.ndarray, int], Any]  # given some rows, and the number of the first
    piece_rows: int  # the most that it is given; a block's records may be far larger than the block

    def pieces(self, span: Span) -> Iterator[Any]:
        read = self.source.reader()
        for start, *_, stop in span.blocks():
            block = read(start, stop)
            for first in range(0, len(block), self.piece_rows):
                yield self.work(block[first : first + self.piece_rows], start + first)
            del block  # before the next one is read


def records_in_order(source: Source, function: RowFunction, job: Job) -> Iterator[np.ndarray]:
    """In pieces whose heights follow from the records' type alone; at least one. Each row is read once."""
    on_block, empty = on_blocks(source, function)
    height = max(CHUNK_BYTES // empty.itemsize, 1)
    threads, workers = capacity(source)
    layout = plan(source, job.memory_limit, threads, workers)
    source.warn_of_gaps()
    wave_rows = int(WAVE_SHARE * job.memory_limit / empty.itemsize)
    in_waves = partial(_in_waves, layout, layout.threads * max(workers, 1), wave_rows, job)
    if isinstance(function, Trailing):
        collecting = Collecting(function)
        work = partial(stretch_of, collecting, columns=source.columns)
        pieces = finished(collecting, in_waves(_Mapping(layout.source, work, height)))
    else:
        pieces = in_waves(_Mapping(layout.source, partial(_anywhere, on_block), height))
    return _in_heights(pieces, height) if source.n_rows else iter([empty])


def _anywhere(on_block: RowFunction, rows: np.ndarray, first_row: int) -> np.ndarray:
    return on_block(rows)


def _in_waves(layout: Layout, n_tasks: int, wave_rows: int, job: Job, mapping: _Mapping) -> Iterator[Any]:
    """The mapping's pieces. `n_tasks` can run at once."""

    def report(start: int, stop: int, share: float) -> None:
        job.report("writing", (start + share * (stop - start)) / layout.source.n_rows)

    for bounds in _waves(layout.bounds, wave_rows, n_tasks):
        start, stop = int(bounds[0]), int(bounds[-1])
        cuts = np.unique(np.linspace(0, len(bounds) - 1, n_tasks + 1).astype(int))
        spans = [
            replace(layout.tasks[0], starts=bounds[i:j].tolist(), stop=int(bounds[j]))
            for i, j in pairwise(cuts)
        ]
        if stop - start <= wave_rows:
            pieces = _run(mapping, spans, layout.threads, partial(report, start, stop))[::-1]
            while pieces:
                yield pieces.pop()
        else:  # one band, which is read here as it is written: tasks would each decode it from its start
            for i, piece in enumerate(mapping.pieces(spans[0])):
                report(start, stop, min(i * mapping.piece_rows / (stop - start), 1))
                yield piece
        release((stop - start) * layout.source.row_bytes)


def _waves(bounds: np.ndarray, wave_rows: int, n_tasks: int) -> Iterator[np.ndarray]:
    """The bounds of each wave's bands: at least one band, and if possible as many for each task."""
    while len(bounds) > 1:
        count = max(int(np.searchsorted(bounds, bounds[0] + wave_rows, "right")) - 1, 1)
        if n_tasks < count < len(bounds) - 1:
            count -= count % n_tasks
        yield bounds[: count + 1]
        bounds = bounds[count:]


def _run(mapping: _Mapping, spans: list[Span], threads: int, report: Callable[[float], None]) -> list[Any]:
    name = f"records-{uuid4().hex}"
    shared = TaskRef(f"mapping-{name}")
    steps = {(name, i): Task((name, i), _pieces_of, shared, span) for i, span in enumerate(spans)}
    graph = {shared.key: DataNode(shared.key, mapping), name: Task(name, _chained, *map(TaskRef, steps))}
    return run_graph(graph | steps, name, mapping.source, threads, set(steps), report)


def _pieces_of(mapping: _Mapping, span: Span) -> list[Any]:
    return list(mapping.pieces(span))


def _chained(*lists: list[Any]) -> list[Any]:
    return [piece for pieces in lists for piece in pieces]


def _in_heights(pieces: Iterable[np.ndarray], height: int) -> Iterator[np.ndarray]:
    """So a Parquet file's row groups do not depend on the threads, or on the input's chunks."""
    held: list[np.ndarray] = []
    room = height
    for piece in pieces:
        while len(piece) >= room:
            yield np.concatenate([*held, piece[:room]])
            piece = piece[room:]
            held = []
            room = height
        held.append(piece)
        room -= len(piece)
    if room < height:
        yield np.concatenate(held)
