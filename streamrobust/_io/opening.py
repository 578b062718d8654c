"""Turn whatever the user passes into a checked source, without reading its rows."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse
import zarr
from sklearn.exceptions import DataConversionWarning
from zarr.abc.store import Store

from streamrobust._errors import BadTypeError, BadValueError
from streamrobust._io.sources import DaskSource, MappedSource, NpyFile, NpySource, Source, ZarrSource
from streamrobust._io.stores import is_url, open_node, shown

ACCEPTED = "a Zarr array or its path or URL, a .npy file, a Dask array or a NumPy array"


def open_data(
    data: Any, *, columns: Sequence[int] | None = None, storage_options: Mapping[str, Any] | None = None
) -> Source:
    """Open a table for reading in blocks. The result can be passed wherever data is expected.

    Parameters
    ----------
    data
        A Zarr array, or its path or URL; the path of a `.npy` file; a Dask array; a NumPy array or memory
        map. It holds real numbers: a row for each observation, or a vector of targets.
    columns
        The positions of the columns to use, in order. All by default.
    storage_options
        Options for the `fsspec` file system behind a URL, such as credentials.
    """
    if storage_options and not is_url(data):
        raise BadValueError("storage_options applies to URLs only. Leave it out for local data.")
    source = _open(data, storage_options)
    _check_array(source.array, (1, 2) if columns is None else (2,))
    return source if columns is None else _select(source, columns)


def open_table(data: Any) -> Source:
    source = open_data(data)
    _check_array(source.array, (2,))
    return source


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


def _open(data: Any, storage_options: Mapping[str, Any] | None) -> Source:
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike) and not is_url(data) and Path(data).expanduser().is_file():
        return _open_npy(Path(data).expanduser())
    if isinstance(data, str | os.PathLike | Store):
        data = open_node(data, storage_options)
    if isinstance(data, zarr.Group):
        data = _only_array(data)
    if isinstance(data, zarr.Array):
        return ZarrSource(data)
    if isinstance(data, da.Array):
        return DaskSource(data)
    if isinstance(data, np.memmap) and data.mode is not None:  # a map's copies keep its class, not its mode
        return MappedSource(data)
    if scipy.sparse.issparse(data):
        raise BadTypeError("Sparse matrices are not supported. Pass dense data, such as X.toarray().")
    if dask.is_dask_collection(data):
        raise BadTypeError(f"A lazy {type(data).__name__} is not supported. Pass its Dask array instead.")
    sliceable = isinstance(getattr(data, "dtype", None), np.dtype) and hasattr(data, "shape")
    if sliceable and data.dtype != object and not hasattr(data, "iloc"):  # a series may slice by label
        return Source(data)
    return _from_array_like(data)


def _open_npy(path: Path) -> Source:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OSError) as error:
        raise BadValueError(
            f"{shown(path)} is not a whole .npy file of numbers ({error}). Pass {ACCEPTED}."
        ) from error
    return NpySource(NpyFile(path.resolve(), array.shape, array.dtype))


def _only_array(group: zarr.Group) -> zarr.Array:
    arrays = dict(group.arrays())
    if len(arrays) != 1:
        listed = ", ".join(map(repr, sorted(arrays))) or "none"
        raise BadValueError(
            f"The data is a Zarr group, not an array (its arrays: {listed}). "
            "Add an array's name to the path, as in 'data.zarr/name'."
        )
    return next(iter(arrays.values()))


def _from_array_like(data: Any) -> Source:
    """Nested lists, data frames and object arrays, which are in memory already."""
    if data is None or isinstance(data, Mapping):
        raise BadTypeError(f"The data is a {type(data).__name__}. Pass {ACCEPTED}.")
    try:
        array = np.asarray(data)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        kind = BadTypeError if isinstance(error, TypeError) else BadValueError
        raise kind(f"The data is not a table of numbers ({error}). Pass {ACCEPTED}.") from error
    names = tuple(getattr(data, "columns", ()))
    return Source(array, names=names if names and all(isinstance(name, str) for name in names) else None)


def _check_array(array: Any, dimensions: tuple[int, ...]) -> None:
    shape = tuple(array.shape)
    if array.dtype.kind == "c":
        raise BadValueError("Complex data not supported. Put real and imaginary parts in separate columns.")
    if array.dtype.kind not in "biuf":
        raise BadValueError(f"The data has type {array.dtype}, not a real number type. Convert it to floats.")
    if len(shape) not in dimensions:
        raise BadValueError(
            f"The data must be 2-D, rows by columns, but has shape {shape}. Reshape your data, for example "
            "with reshape(-1, 1) for one column or reshape(1, -1) for one row."
        )
    if np.isnan(shape[1:]).any():
        raise BadValueError("The Dask array's width is unknown. Call its compute_chunk_sizes() first.")
    if 0 in shape[1:]:
        raise BadValueError(
            f"The data has 0 feature(s) (shape={shape}) while a minimum of 1 is required. Add a column."
        )


def _select(source: Source, columns: Sequence[int]) -> Source:
    width = source.n_columns
    chosen = list(columns) if np.iterable(columns) else []
    if not chosen or not all(
        isinstance(j, Integral) and not isinstance(j, bool) and -width <= j < width for j in chosen
    ):
        raise BadValueError(f"columns must list positions from 0 to {width - 1}, but is {columns!r}.")
    present = source.columns or range(width)
    names = source.names and tuple(source.names[j] for j in chosen)
    return replace(source, columns=tuple(present[j] for j in chosen), names=names)
