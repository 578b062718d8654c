"""Give each task of a pass the targets of its rows, however they are stored and chunked."""

import math
from typing import Any

import numpy as np
from dask.core import flatten
from dask.task_spec import DataNode, Task, TaskRef

from streamrobust._engine.layout import Span
from streamrobust._engine.memory import require_memory
from streamrobust._engine.scheduling import Chunks
from streamrobust._errors import BadValueError
from streamrobust._formats.dask_frames import UNORDERED
from streamrobust._io.sources import DaskSource, Source
from streamrobust._kernels.floats import as_floats

WINDOW_VALUES = 2**17  # read at once: few enough to hold, and enough to outweigh the cost of a read


def aligned(targets: Source, n_rows: int, memory_limit: int, name: str = "y") -> Source:
    """Check that there is a target for each row, and that a task can hold a chunk of them."""
    if isinstance(targets, DaskSource) and not targets.sized:
        targets = targets.measured()
    if targets.n_rows != n_rows:
        raise BadValueError(
            f"X has {n_rows:,} rows and {name} has {targets.n_rows:,}. Pass one value for each row, in order."
        )
    require_memory(
        4 * targets.chunk_bytes, memory_limit, f"the chunks of {name}", f"give {name} smaller chunks"
    )
    targets.warn_of_gaps()
    return targets


def check_in_step(source: Source, targets: Source) -> None:
    """Rows and their targets are paired by position, so one shuffle must order both, or none either."""
    is_one_number = targets.in_memory and not any(targets.array.strides)
    if source.shuffles != targets.shuffles and not is_one_number:
        raise BadValueError(
            f"{UNORDERED}, so its rows would get the wrong targets or weights. Pass those as a column of the "
            "same frame, as in frame['y']; or call the frame's persist() first."
        )


class TargetReader:
    """Reads a task's targets in order, and keeps the last chunks so that none is decoded for each leaf."""

    def __init__(self, source: Source, first_row: int, stop: int) -> None:
        """`source` begins at the table's row `first_row`, and the task ends before the row `stop`."""
        self._source = source
        self._first_row = first_row
        self._stop = stop - first_row
        self._read = source.reader()
        self._window = np.empty(0)  # the targets that were read last
        self._window_start = 0

    def read(self, start: int, stop: int) -> np.ndarray:
        """A vector of float64."""
        start -= self._first_row
        stop -= self._first_row
        if not self._window_start <= start < stop <= self._window_start + len(self._window):
            self._move_window(start, stop)
        return self._window[start - self._window_start : stop - self._window_start]

    def _move_window(self, start: int, stop: int) -> None:
        """Begin the window at `start`, and end it with a stored chunk at `stop` or later."""
        source = self._source
        wanted = max(stop, start + WINDOW_VALUES // source.width)
        end = min(math.ceil(wanted / source.chunk_rows) * source.chunk_rows, self._stop)
        held = self._window[start - self._window_start :] if self._window_start <= start else np.empty(0)
        rows = self._read(start + len(held), end)
        more = as_floats(rows.reshape(len(rows), -1), source.columns)[:, 0]
        self._window = np.concatenate([held, more])
        self._window_start = start


def target_tasks(
    name: str, targets: Source | None, spans: list[Span]
) -> tuple[dict, list[Any], list[Chunks]]:
    """A graph; for each span the argument that becomes its reader; and the Dask chunks that those need."""
    if targets is None:
        return {}, [None] * len(spans), []
    bounds = [(span.starts[0], span.stop) for span in spans]
    if isinstance(targets, DaskSource):
        import dask.array as da

        array = targets.array if targets.columns is None else targets.array[:, targets.columns[0]]
        pieces = da.rechunk(array, {0: tuple(stop - start for start, stop in bounds)}, method="tasks")
        keys = list(flatten(pieces.__dask_keys__()))
        readers = [Task(None, _piece_reader, TaskRef(k), *ends) for k, ends in zip(keys, bounds, strict=True)]
        return {}, readers, [(pieces, keys)]
    key = f"targets-{name}"
    readers = [Task(None, TargetReader, TaskRef(key), 0, span.stop) for span in spans]
    return {key: DataNode(key, targets)}, readers, []


def _piece_reader(piece: np.ndarray, start: int, stop: int) -> TargetReader:
    if len(piece) != stop - start:
        raise BadValueError(
            "y's blocks differ from its declared chunks. Call its compute_chunk_sizes() first."
        )
    return TargetReader(Source(piece), start, stop)
