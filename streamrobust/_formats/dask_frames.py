"""The columns of a Dask frame as Dask arrays that stay in step with one another.

A shuffled or merged frame may order a partition's rows differently each time that it is computed. So the
arrays that come from one frame, such as the rows and their weights, must share the tasks that fix the order.
Dask runs a task once for all the arrays in one graph that name it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.base import tokenize
from dask.core import get_deps
from dask.task_spec import Task, TaskRef

if TYPE_CHECKING:
    import dask.array as da

UNORDERED_STEPS = "diskshuffle", "p2pshuffle", "hashjoinp2p"  # as Dask begins their tasks' names
UNORDERED = "A shuffled or merged Dask frame may order its rows differently each time that it is computed"


def lazy_array(frame: Any, convert: Callable[[Any], np.ndarray], width: int, dtype: Any) -> "da.Array":
    """An array with a chunk for each partition, which `convert` makes of a pandas frame."""
    import dask.array as da

    # Dask's optimizer would give each choice of columns a shuffle of its own, and fuse it with later steps.
    if not _joins_partitions(frame):
        frame = frame.optimize(fuse=False)
    partitions = frame.__dask_keys__()
    name = f"columns-{tokenize(partitions, convert)}"
    graph = dict(frame.__dask_graph__())
    for i, partition in enumerate(partitions):
        graph[name, i, 0] = Task((name, i, 0), convert, TaskRef(partition))
    unknown_heights = (np.nan,) * len(partitions)
    return da.Array(graph, name, (unknown_heights, (width,)), meta=np.empty((0, width), dtype))


def _joins_partitions(frame: Any) -> bool:
    """Whether any of the frame's partitions draws on several others."""
    dependencies, _ = get_deps(dict(frame.optimize().__dask_graph__()))
    return any(len(needed) > 1 for needed in dependencies.values())


def unordered_shuffles(array: "da.Array") -> frozenset[str]:
    """The names of the steps behind an array that join pieces in the order in which those arrive.

    Such a step waits at a barrier for all its pieces. In a persisted frame, only its results are left.
    """
    names = set()
    for layer in array.__dask_graph__().layers.values():
        if not layer.is_materialized():  # a step for each chunk, whose tasks would be costly to list
            continue
        dependencies, _ = get_deps(dict(layer))
        for key, needed in dependencies.items():
            if any("barrier" in str(other) for other in needed):
                names.add(str(key[0]))
    return frozenset(name for name in names if name.startswith(UNORDERED_STEPS))
