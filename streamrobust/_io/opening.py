"""Turn whatever the user passes into a checked source."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
from sklearn.exceptions import DataConversionWarning

from streamrobust._errors import BadValueError
from streamrobust._formats.locations import is_url
from streamrobust._formats.registry import open_contents
from streamrobust._io.columns import Choice
from streamrobust._io.sources import DaskSource, Source, check_array
from streamrobust._io.variables import as_source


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
    if isinstance(data, Source):
        return choice.of(data)
    return as_source(open_contents(data, storage_options, choice), choice)


def _checked(source: Source, dimensions: tuple[int, ...]) -> Source:
    """A source of numbers with one of these numbers of dimensions. A cube becomes the table of its pixels."""
    check_array(source.array, dimensions)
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
