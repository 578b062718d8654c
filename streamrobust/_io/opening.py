"""Turn whatever the user passes into a checked source."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse
import zarr
from sklearn.exceptions import DataConversionWarning
from zarr.abc.store import Store

from streamrobust._errors import BadTypeError, BadValueError
from streamrobust._io.columns import Choice, as_names
from streamrobust._io.files import open_location
from streamrobust._io.frames import open_frame, open_xarray
from streamrobust._io.hdf5 import open_hdf5_node
from streamrobust._io.sources import DaskSource, MappedSource, Source
from streamrobust._io.stores import is_url, open_node
from streamrobust._io.zarrs import open_zarr

ACCEPTED = "an array or a data frame, or the path of a Zarr, Parquet, CSV, HDF5 or .npy file"


def open_data(
    data: Any, *, columns: Sequence[int | str] | None = None, storage_options: Mapping[str, Any] | None = None
) -> Source:
    """Open data for reading in blocks. The result can be passed wherever data is expected.

    Parameters
    ----------
    data
        The path or URL of a Zarr store, a Parquet file or folder, or a CSV or TSV file; the path of an HDF5
        or `.npy` file; or a NumPy, Dask, Zarr, h5py, pandas or xarray object. It is a table with a row for
        each observation, a vector of targets, or an image cube of rows × columns × bands.
    columns
        The names or positions of the columns to use, in order. By default, all that hold numbers.
    storage_options
        Options for the `fsspec` file system behind a URL, such as credentials.
    """
    if storage_options and not is_url(data):
        raise BadValueError("storage_options applies to URLs only. Leave it out for local data.")
    return _checked(_open(data, storage_options, Choice(columns)), (1, 2, 3))


def open_typed(location: str, words: Sequence[str] | None) -> Source:
    """As `open_data`, for typed columns: a number is a position, unless a column has it as its name."""
    return _checked(_open(location, None, Choice(words, typed=True)), (1, 2, 3))


def open_table(data: Any, fitted_names: Sequence[str] = ()) -> Source:
    """Rows of data. From a file with named columns, those that a model was fitted on are taken."""
    by_name = len(fitted_names) and isinstance(data, str | os.PathLike)
    return _checked(_open(data, None, Choice(list(fitted_names) if by_name else None, if_named=True)), (2, 3))


def open_targets(y: Any) -> Source:
    """A vector, or a table of one column."""
    if y is None:
        raise BadValueError("The network requires y to be passed, but the target y is None. Pass a vector.")
    source = open_data(y)
    if source.n_columns != 1:
        raise BadValueError(
            f"y must hold one number for each row, but has {source.n_columns} columns. "
            "Pass one of them, and fit a network for each."
        )
    if source.in_memory and source.array.ndim == 2 and not isinstance(y, Source):
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    return source


def check_columns(source: Source, width: int, names: Sequence[str], owner: str) -> None:
    """New data must have the columns that `owner` was fitted on."""
    if source.n_columns != width:
        raise BadValueError(
            f"X has {source.n_columns} features, but {owner} is expecting {width} features as input. "
            "Pass the columns that it was fitted on."
        )
    if source.names and len(names) and source.names != tuple(names):
        raise BadValueError(
            f"The feature names should match those that were passed during fit: {list(names)}, "
            f"not {list(source.names)}. Pass the same columns in the same order."
        )


def _open(data: Any, storage_options: Mapping[str, Any] | None, choice: Choice) -> Source:
    library = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
    if isinstance(data, str | os.PathLike):
        return open_location(data, storage_options, choice)
    if isinstance(data, Store | zarr.Group | zarr.Array):
        return open_zarr(open_node(data) if isinstance(data, Store) else data, choice)
    if "h5py" in library and hasattr(data, "attrs"):
        return open_hdf5_node(data, choice)
    if "xarray" in library and hasattr(data, "coords"):
        return open_xarray(data, choice)
    if library & {"pandas", "dask"} and (hasattr(data, "iloc") or hasattr(data, "to_dask_array")):
        return open_frame(data, choice)
    return choice.of(_checked(_open_array(data), (1, 2, 3)))


def _open_array(data: Any) -> Source:
    if isinstance(data, Source):
        return data
    if isinstance(data, da.Array):
        return DaskSource(data)
    if isinstance(data, np.memmap) and data.mode is not None:  # a map's copies keep its class, not its mode
        return MappedSource(data)
    if scipy.sparse.issparse(data):
        raise BadTypeError("Sparse matrices are not supported. Pass dense data, such as X.toarray().")
    if dask.is_dask_collection(data):
        raise BadTypeError(f"A lazy {type(data).__name__} is not supported. Pass its Dask array instead.")
    if isinstance(getattr(data, "dtype", None), np.dtype) and hasattr(data, "shape") and data.dtype != object:
        return Source(data)
    return _from_array_like(data)


def _checked(source: Source, dimensions: tuple[int, ...]) -> Source:
    """A source of numbers with one of these numbers of dimensions. A cube becomes the table of its pixels."""
    _check_array(source.array, dimensions)
    if len(source.array.shape) < 3:
        return source
    image_shape = tuple(map(int, np.delete(source.array.shape, source.band_axis)))
    if not isinstance(source, DaskSource):
        return replace(source, image_shape=image_shape)
    cube = da.moveaxis(source.array, source.band_axis, -1)
    lines = cube.rechunk(
        {0: "auto" if cube.numblocks[1] > 1 else cube.chunks[0], 1: -1},
        method="tasks",
        block_size_limit=2**24,
    )
    return replace(source, array=lines.reshape(-1, source.width), image_shape=image_shape, band_axis=-1)


def _from_array_like(data: Any) -> Source:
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
    return Source(array, names=as_names(getattr(data, "column_names", None) or getattr(data, "columns", ())))


def _check_array(array: Any, dimensions: tuple[int, ...]) -> None:
    shape = tuple(array.shape)
    if array.dtype.kind == "c":
        raise BadValueError("Complex data not supported. Put real and imaginary parts in separate columns.")
    if array.dtype.kind not in "biuf":
        raise BadValueError(f"The data has type {array.dtype}, not a real number type. Convert it to floats.")
    if len(shape) not in dimensions:
        raise BadValueError(
            f"The data must be 2-D, rows by columns, or an image cube, but has shape {shape}. Reshape your "
            "data, for example with reshape(-1, 1) for one column or reshape(1, -1) for one row."
        )
    if np.isnan(shape[1:]).any():
        raise BadValueError("The Dask array's width is unknown. Call its compute_chunk_sizes() first.")
    if 0 in shape[1:]:
        raise BadValueError(
            f"The data has 0 feature(s) (shape={shape}) while a minimum of 1 is required. Add a column."
        )
