"""NumPy and Dask arrays, all that slices as they do, and all that NumPy can convert."""

from collections.abc import Collection, Mapping
from typing import Any

import dask
import numpy as np
import scipy.sparse

from streamrobust._errors import BadTypeError, BadValueError
from streamrobust._formats.contents import Variable
from streamrobust._formats.npy import MemoryMap

ACCEPTED = "an array or a data frame, or the path of a file such as Zarr, Parquet, CSV or HDF5"
TIMES = np.datetime64, np.timedelta64  # which NumPy would convert to numbers


def is_dask_array(data: Any) -> bool:
    """`dask.array` is slow to import, so it is imported only where such an array is met or made."""
    if not hasattr(data, "__dask_graph__"):
        return False
    import dask.array as da

    return isinstance(data, da.Array)


def open_array(data: Any) -> Variable:
    if is_dask_array(data):
        return Variable(data)
    if isinstance(data, np.memmap) and data.mode is not None:  # a map's copies keep its class, not its mode
        # joblib hands its worker processes the caller's arrays as maps.
        return Variable(np.asarray(data) if "joblib_memmapping" in str(data.filename) else MemoryMap(data))
    if scipy.sparse.issparse(data):
        raise BadTypeError("Sparse matrices are not supported. Pass dense data, such as X.toarray().")
    if dask.is_dask_collection(data):
        raise BadTypeError(f"A lazy {type(data).__name__} is not supported. Pass its Dask array instead.")
    if isinstance(getattr(data, "dtype", None), np.dtype) and hasattr(data, "shape") and data.dtype != object:
        return Variable(data)
    return _convert(data)


def _convert(data: Any) -> Variable:
    """Nested lists, object arrays and other libraries' tables, which are in memory already."""
    if data is None or isinstance(data, Mapping):
        raise BadTypeError(f"The data is a {type(data).__name__}. Pass {ACCEPTED}.")
    try:
        array = np.asarray(data)
        if array.dtype == object:
            if any(isinstance(cell, TIMES) for cell in array.flat):
                raise ValueError("it holds dates or durations")
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        kind = BadTypeError if isinstance(error, TypeError) else BadValueError
        raise kind(f"The data is not a table of numbers ({error}). Pass {ACCEPTED}.") from error
    return Variable(array, labels=getattr(data, "column_names", None) or getattr(data, "columns", None))


def as_numbers(cells: np.ndarray, missing: Collection[str] = ()) -> np.ndarray | None:
    """A column of Python objects, such as decimals or numbers with None, as floats if none is text."""
    others = bytes, list, tuple, np.ndarray, *TIMES
    if any(cell not in missing if isinstance(cell, str) else isinstance(cell, others) for cell in cells):
        return None
    try:
        return np.array([None if isinstance(cell, str) else cell for cell in cells], object).astype(float)
    except (TypeError, ValueError):
        return None


def as_vectors(cells: np.ndarray) -> np.ndarray | None:
    """A column of lists of numbers as a table, if they have one length. None or an empty list becomes NaN."""
    if not all(cell is None or isinstance(cell, list | tuple | np.ndarray) for cell in cells):
        return None
    given = np.array([cell is not None and np.shape(cell[:1]) != (0,) for cell in cells], bool)
    try:
        vectors = np.array(list(cells[given]))
    except ValueError:
        return None
    values = as_numbers(vectors.ravel()) if vectors.dtype == object else vectors
    if values is None or values.dtype.kind not in "biuf" or vectors.ndim != 2:
        return None
    table = np.full((len(cells), vectors.shape[1]), np.nan, "f4" if values.dtype == "f4" else "f8")
    table[given] = values.reshape(vectors.shape)
    return table
