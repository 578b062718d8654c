"""NumPy and Dask arrays, all that slices as they do, and all that NumPy can convert."""

from collections.abc import Mapping
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse

from streamrobust._errors import BadTypeError, BadValueError
from streamrobust._formats.contents import Variable
from streamrobust._formats.npy import MemoryMap

ACCEPTED = "an array or a data frame, or the path of a Zarr, Parquet, CSV, HDF5 or .npy file"


def open_array(data: Any) -> Variable:
    if isinstance(data, da.Array):
        return Variable(data)
    if isinstance(data, np.memmap) and data.mode is not None:  # a map's copies keep its class, not its mode
        return Variable(MemoryMap(data))
    if scipy.sparse.issparse(data):
        raise BadTypeError("Sparse matrices are not supported. Pass dense data, such as X.toarray().")
    if dask.is_dask_collection(data):
        raise BadTypeError(f"A lazy {type(data).__name__} is not supported. Pass its Dask array instead.")
    if isinstance(getattr(data, "dtype", None), np.dtype) and hasattr(data, "shape") and data.dtype != object:
        return Variable(data)
    return _converted(data)


def _converted(data: Any) -> Variable:
    """Nested lists, object arrays and other libraries' tables, which are in memory already."""
    if data is None or isinstance(data, Mapping):
        raise BadTypeError(f"The data is a {type(data).__name__}. Pass {ACCEPTED}.")
    try:
        array = np.asarray(data)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        kind = BadTypeError if isinstance(error, TypeError) else BadValueError
        raise kind(f"The data is not a table of numbers ({error}). Pass {ACCEPTED}.") from error
    return Variable(array, labels=getattr(data, "column_names", None) or getattr(data, "columns", None))
