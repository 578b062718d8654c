"""Processes of their own that start at once: each is forked from a server that has done the slow imports."""

import multiprocessing.forkserver
import sys
from concurrent.futures import ProcessPoolExecutor

from cloudpickle import dumps, loads

# Only other people's libraries, so that a child imports of the product what a user's process would.
IMPORTED = [
    "dask.array",
    "numba.np.linalg",
    "pandas",
    "pyarrow.parquet",
    "pytest",
    "scipy.stats",
    "sklearn.covariance",
    "typer",
    "zarr",
]


def start_method():
    """The name of the way to start a process. Other systems' libraries do not all survive a fork."""
    if sys.platform != "linux":
        return "spawn"
    multiprocessing.set_forkserver_preload(IMPORTED)
    multiprocessing.forkserver.ensure_running()
    return "forkserver"


def in_child(function):
    """Call `function` in a new process with this one's working folder, and return its result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context(start_method())) as pool:
        return pool.submit(_call, dumps(function)).result()


def _call(pickled):
    return loads(pickled)()
