"""Results with one entry for each row: NumPy for input in memory, and lazy for anything else."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeAlias
from uuid import uuid4

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from streamrobust._engine.blas import single_threaded_blas
from streamrobust._engine.history import Collecting, Trailing
from streamrobust._engine.history_maps import map_lazily
from streamrobust._engine.layout import leaf_rows
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Count, Reduction
from streamrobust._engine.scheduling import lazy_runs
from streamrobust._errors import no_complete_rows
from streamrobust._io.sources import DaskSource, Source
from streamrobust._kernels.floats import as_floats

if TYPE_CHECKING:
    import dask.array as da

RowFunction = Callable[[np.ndarray], np.ndarray]
RowResult: TypeAlias = "np.ndarray | da.Array"


@dataclass(frozen=True)
class OnStoredRows:
    """A function that is given rows in the type in which the source reads them, and not as floats."""

    function: RowFunction

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.function(rows)


def map_rows(source: Source, function: RowFunction, memory_limit: int) -> RowResult:
    """Apply `function`, which maps rows to as many results, to every row. An image's come in its shape."""
    source.require_order(
        "the results would go with the wrong rows",
        "Or give each partition its own, as in "
        "frame.map_partitions(lambda part: part.assign(flag=model.predict(part))).",
    )
    result = map_table(source, function, memory_limit)
    if not source.image_shape:
        return result
    if not isinstance(result, np.ndarray):  # each chunk must hold whole lines of the image
        import dask.array as da

        line = source.image_shape[1]
        lines = max(max(result.chunks[0]) // line, 1)
        result = da.rechunk(result, {0: lines * line}, method="tasks")
    return result.reshape(*source.image_shape, *result.shape[1:])


def on_blocks(source: Source, function: RowFunction) -> tuple[RowFunction, np.ndarray]:
    """The function for blocks as the source reads them, and its result for no rows."""
    empty = _call(function, np.empty((0, source.n_columns), source.dtype), None)
    step = leaf_rows(source.n_columns, source.n_categories)
    return partial(_map_block, function, source.columns, empty, step), empty


def map_table(source: Source, function: RowFunction, memory_limit: int) -> RowResult:
    """The results in the order in which the rows are read."""
    on_block, empty = on_blocks(source, function)
    if isinstance(function, Trailing) and (isinstance(source, DaskSource) or source.n_rows):
        return _with_history(source, function, empty, memory_limit)
    if isinstance(source, DaskSource):
        import dask.array as da

        index = "ik"[: empty.ndim]
        new_axes = dict(zip(index[1:], empty.shape[1:], strict=True))
        return da.blockwise(
            on_block, index, source.array, "ij", concatenate=True, new_axes=new_axes, meta=empty
        )
    if source.n_rows == 0:
        import dask.array as da

        return empty if source.in_memory else da.from_array(empty)
    if source.in_memory and isinstance(function, OnStoredRows):
        return on_block(source.read(0, source.n_rows))
    if source.in_memory:
        result = np.empty((source.n_rows, *empty.shape[1:]), empty.dtype)
        Passes(source, memory_limit).reduce(_Filling(function, result))
        return result
    return _lazy(source, on_block, empty, memory_limit)


def _with_history(source: Source, function: Trailing, empty: np.ndarray, memory_limit: int) -> RowResult:
    if not source.in_memory:
        return map_lazily(source, function, empty, memory_limit)
    pieces = Passes(source, memory_limit).reduce(Collecting(function)).result
    assert pieces is not None
    return np.concatenate(pieces)


def _lazy(source: Source, on_block: RowFunction, empty: np.ndarray, memory_limit: int) -> "da.Array":
    import dask.array as da

    source, runs = lazy_runs(source, empty, memory_limit)
    name = f"rows-{uuid4().hex}"
    shared = TaskRef(f"reader-{name}")
    graph: dict = {shared.key: DataNode(shared.key, (source, on_block))}
    for i, run in enumerate(runs):
        key = (name, i, 0)[: 1 + empty.ndim]
        graph[key] = Task(key, _read_and_map, shared, run)
    heights = tuple(int(run[-1, 1] - run[0, 0]) for run in runs)
    chunks = (heights, *((size,) for size in empty.shape[1:]))
    return da.Array(graph, name, chunks, meta=empty)


def _read_and_map(shared: tuple[Source, RowFunction], blocks: np.ndarray) -> np.ndarray:
    source, on_block = shared
    read = source.reader()
    return np.concatenate([on_block(read(start, stop)) for start, stop in blocks.tolist()])


def _map_block(
    function: RowFunction, columns: tuple[int, ...] | None, empty: np.ndarray, step: int, block: np.ndarray
) -> np.ndarray:
    result = np.empty((len(block), *empty.shape[1:]), empty.dtype)
    with single_threaded_blas():
        for start in range(0, len(block), step):
            result[start : start + step] = _call(function, block[start : start + step], columns)
    return result


def _call(function: RowFunction, rows: np.ndarray, columns: tuple[int, ...] | None) -> np.ndarray:
    if isinstance(function, OnStoredRows):
        return function(rows if columns is None else rows[:, columns])
    return function(as_floats(rows, columns))


def mean_over_rows(data: Passes, function: RowFunction) -> float:
    """That of the results which are not NaN, in one pass."""
    found = data.reduce(_Summing(function)) if data.source.n_rows else None
    if found is None or not found.count:
        raise no_complete_rows()
    return found.total / found.count


@dataclass(frozen=True)
class _Sum:
    total: float
    count: int


@dataclass(frozen=True)
class _Summing(Reduction[_Sum]):
    name = "likelihood"
    function: RowFunction

    def chunk(self, block: Block) -> _Sum:
        values = self.function(block.x)
        return _Sum(float(np.nansum(values)), int((~np.isnan(values)).sum()))


@dataclass(frozen=True)
class _Filling(Reduction[Count]):
    """Rows in memory are read in this process, so their results can be written in place."""

    name = "scores"
    function: RowFunction
    result: np.ndarray

    def chunk(self, block: Block) -> Count:
        self.result[block.first_row : block.first_row + len(block.x)] = self.function(block.x)
        return Count(len(block.x))
