"""Choose the Dask scheduler, and run a graph on it."""

import math
import sys
import warnings
from collections.abc import Callable, Hashable, Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING, Any

import dask
import dask.local
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.blockwise import Blockwise
from dask.callbacks import Callback
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT

from streamrobust._engine.layout import plan
from streamrobust._engine.memory import RESULT_SHARE, release_threads
from streamrobust._errors import StorageError, require
from streamrobust._formats.locations import shown
from streamrobust._io.sources import Source

if TYPE_CHECKING:
    import dask.array as da

CONNECT_SECONDS = 10  # a scheduler that is up answers at once

Chunks = tuple["da.Array", list]  # an array, and the keys of some of its chunks


def chosen_scheduler() -> Any:
    """Dask's choice, or None. Dask would import `distributed` to look for a client, though none can exist."""
    if "distributed" in sys.modules or dask.config.get("scheduler", None):
        return get_scheduler()
    return None


def capacity(source: Source) -> tuple[int, int]:
    """The threads that share one `memory_limit`, and the cluster's workers, or 0 for a local run."""
    scheduler = chosen_scheduler() if source.portable else None
    client: Any = getattr(scheduler, "__self__", None)  # a cluster's scheduler is its client's method
    if hasattr(client, "nthreads"):
        threads = client.nthreads()
        if threads:
            return max(threads.values()), len(threads)
    return dask.config.get("num_workers", None) or CPU_COUNT, 0


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Run passes on the cluster whose scheduler is at `address`, if there is one."""
    if address is None:
        yield
        return
    distributed = require("distributed", "distributed", "A cluster")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise StorageError(
            f"No Dask scheduler answers at {shown(address)}. Start one with `dask scheduler`, and pass "
            "its address."
        ) from error
    with client:
        if not client.nthreads():
            warnings.warn("The cluster has no workers yet, so the first pass waits for one.", stacklevel=1)
        yield


def graph_of(chunks: list[Chunks]) -> dict:
    """The tasks that these chunks need. A task that several arrays share runs once, so they stay in step."""
    if not chunks:
        return {}
    import dask.array as da

    graph = HighLevelGraph.merge(*(array.__dask_graph__() for array, _ in chunks))
    keys = list(flatten([keys for _, keys in chunks]))
    return dict(da.Array.__dask_optimize__(graph, keys))


def is_blockwise(array: "da.Array") -> bool:
    """Whether the chunks share no costly task, such as a mean, that each part of a pass would repeat."""
    graph = array.__dask_graph__()
    return all(
        isinstance(layer, Blockwise) or not graph.dependencies[name] for name, layer in graph.layers.items()
    )


def run_graph(
    graph: dict,
    key: Hashable,
    source: Source,
    threads: int,
    steps: Set[Hashable],
    report: Callable[[float], None],
) -> Any:
    """Compute `key`, and report the share of the tasks `steps` that a local run has finished.

    Dask's own choice stands (an active client, or its `scheduler` setting), unless that would send rows
    that exist only in this process to others.
    """
    report(0.0)
    chosen = chosen_scheduler()
    if source.portable and chosen not in (None, dask.threaded.get, dask.local.get_sync):
        # A client would hash every value of a plain dict, and so pickle each several times.
        return chosen(HighLevelGraph.from_collections("tasks", graph), key)
    done = count(1)

    def after_task(task: Hashable, *_: Any) -> None:
        if task in steps:
            report(next(done) / len(steps))

    # Dask takes each callback as (start, start_state, pretask, posttask, finish).
    callbacks = [*Callback.active, (None, None, None, after_task, None)]
    if min(threads, len(steps)) == 1 or chosen is dask.local.get_sync:
        return dask.local.get_sync(graph, key, callbacks=callbacks)
    with ThreadPoolExecutor(threads) as pool:  # in Dask's own, tasks would run on after another's error
        result = dask.threaded.get(graph, key, pool=pool, callbacks=callbacks)
        release_threads(pool, threads, source.stored_bytes)
    return result


def lazy_runs(source: Source, empty: np.ndarray, memory_limit: int) -> tuple[Source, list[np.ndarray]]:
    """The source as tasks are to read it, and for each chunk of a lazy result the bounds of its blocks.

    `empty` is the result for no rows.
    """
    layout = plan(source, memory_limit, *capacity(source))
    source.warn_of_gaps()
    runs = []
    # Each task opens the source, and a stream's decodes from its start. So it takes all that has room.
    result_bytes = empty.itemsize * math.prod(empty.shape[1:])  # of one row
    most_rows = RESULT_SHARE * memory_limit / layout.threads / result_bytes
    for span in layout.tasks:
        blocks = np.array([(leaves[0], leaves[-1]) for leaves in span.blocks()])
        step = max(int(most_rows // span.block_rows), 1)
        runs += [blocks[i : i + step] for i in range(0, len(blocks), step)]
    return layout.source, runs
