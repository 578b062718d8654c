"""Turn whatever the user passes into a checked source."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, NotNumbersError
from streamrobust._formats.contents import as_name
from streamrobust._formats.locations import is_url
from streamrobust._formats.packing import Packing
from streamrobust._formats.registry import open_contents
from streamrobust._formats.text.layout import Layout
from streamrobust._io.columns import Choice
from streamrobust._io.kept import kept_positions
from streamrobust._io.origin import file_name
from streamrobust._io.reading import Reading
from streamrobust._io.sources import DaskSource, Source, check_array
from streamrobust._io.variables import as_source


def open_data(
    data: Any,
    *,
    columns: Sequence[Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    missing_values: Any = None,
    band_axis: int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    comment: str | None = None,
) -> Source:
    """Open data for reading in blocks, and say how it is to be read.

    Estimators open their data by themselves, so call this only to give one of its options. A model keeps the
    options from `missing_values` on, and reads new data by them. The last four state the layout of a text
    file or a sheet, which by default is worked out from the file.

    Parameters
    ----------
    data : path, URL, array or frame
        A file or a store, such as Zarr, Parquet, CSV, HDF5 or GeoTIFF; or a NumPy, Dask, Zarr, h5py, pandas,
        Polars, Arrow or xarray object. It is a table with a row for each observation, a vector of targets, or
        an image whose pixels are the rows.
    columns : list of str or list of int, default=None
        The names or positions of the columns to use, in order. By default, all that hold numbers. A column
        of text must be given by name, and the model must take it as its categories or its times.
    storage_options : dict, default=None
        Options for the `fsspec` file system behind a URL, such as credentials.
    missing_values : list, default=None
        Numbers or words that stand for no data, such as ``[-9999, "n.d."]``.
    band_axis : int, default=None
        The axis of an image that holds its bands. By default it is found by name, or else is the last.
    encoding : str, default=None
        The encoding of a text file, if it is not UTF-8, UTF-16 or Windows-1252.
    separator : str, default=None
        The character between cells. A space stands for any run of spaces and tabs.
    header : bool, default=None
        Whether the table begins with a row of names.
    skip_rows : int, default=None
        The number of lines above the header, or above the data if there is no header.
    comment : str, default=None
        The text that begins a line which is to be skipped.

    Returns
    -------
    object
        A handle to pass as `X`, `y` or `sample_weight`. Its attributes are not public.

    Examples
    --------
    >>> from pathlib import Path
    >>> from streamrobust import RobustCovariance, open_data
    >>> lines = [f"{i};{i % 7};{i % 11 or -9999}" for i in range(100)]
    >>> _ = Path("log.csv").write_text("\\n".join(["id;flow;heat", *lines]))
    >>> data = open_data("log.csv", columns=["flow", "heat"], missing_values=[-9999])
    >>> RobustCovariance(nan_policy="use").fit(data).location_.round(1).tolist()
    [3.0, 5.5]
    """
    if storage_options and not is_url(data):
        raise BadValueError("storage_options applies to URLs only. Leave it out for local data.")
    reading = Reading.of(missing_values, band_axis, encoding, separator, header, skip_rows, comment)
    try:
        return _open(data, storage_options, Choice(columns, reading=reading), (1, 2, 3))
    except NotNumbersError as error:
        texts = error.names
        asked = [] if columns is None or isinstance(columns, str) else columns
        others = [column for column in asked if as_name(column) not in texts]
        if not others:
            raise
    source = _open(data, storage_options, Choice(others, reading=reading, kept=texts), (1, 2, 3))
    return replace(source, texts=texts)


def open_typed(
    location: str,
    words: Sequence[str] | None,
    reading: Reading,
    kept: Sequence[str] = (),
    text_remedy: str = "",
) -> Source:
    """As `open_data`, for typed columns: a number is a position, unless a column has it as its name."""
    return _open(
        location,
        None,
        Choice(words, typed=True, reading=reading, kept=kept, text_remedy=text_remedy),
        (1, 2, 3),
    )


def open_table(
    data: Any,
    fitted_names: Sequence[str] = (),
    reading: Reading | None = None,
    kept: Sequence[str] = (),
    by_name: bool = False,
    text_remedy: str = "",
) -> Source:
    """Rows of data. From a file, or any table if `by_name`, a model's own columns are taken."""
    is_file = isinstance(data, str | os.PathLike)
    by_name = bool(len(fitted_names)) and (by_name or is_file)
    reading = reading or Reading()
    if not is_file:
        reading = reading.without_positions()
    if isinstance(data, Source):  # which keeps its axes, and any codes of its own
        if unused := [name for name in data.texts if name not in kept]:
            raise NotNumbersError.of(unused)
        has_own_codes = data.reading.missing_values is not None
        reading = Reading() if has_own_codes else Reading(reading.missing_values)
    columns = list(fitted_names) if by_name else None
    choice = Choice(
        columns, if_named=True, reading=reading, fitted=fitted_names, kept=kept, text_remedy=text_remedy
    )
    return _open(data, None, choice, (2, 3))


def open_targets(y: Any) -> Source:
    """A vector, or a table of one column."""
    if y is None:
        raise BadValueError(
            "This estimator requires y to be passed, but the target y is None. Pass a vector."
        )
    source = open_data(y)
    if source.n_columns != 1:
        raise BadValueError(
            f"y must hold one number for each row, but has {source.n_columns} columns. "
            "Pass one of them, and fit a model for each."
        )
    if source.in_memory and source.array.ndim == 2 and not isinstance(y, Source):
        from sklearn.exceptions import DataConversionWarning  # slow, and no command comes here

        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    return source


def open_weights(weights: Any, X: Any, reading: Reading, n_rows: int) -> Source:
    """A vector, one number for all rows, or the name of a column of `X`, which is read as the others are."""
    if isinstance(weights, str):
        if isinstance(X, Source):  # which has been read by its own options
            reading = Reading()
        return _open(X, None, Choice([weights], reading=reading), (2, 3))
    if isinstance(weights, Real):
        weights = np.broadcast_to(float(weights), n_rows)
    source = open_data(weights)
    if source.n_columns != 1:
        raise BadValueError(
            f"sample_weight must hold one number for each row, but has {source.n_columns} columns. "
            "Pass a vector."
        )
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


def _open(
    data: Any, storage_options: Mapping[str, Any] | None, choice: Choice, dimensions: tuple[int, ...]
) -> Source:
    if not isinstance(data, Source):
        source = as_source(open_contents(data, storage_options, choice), choice)
        source = replace(source, file_name=file_name(data))
    elif not choice.if_named and (
        choice.missing_words
        or choice.reading.band_axis is not None
        or choice.encoding
        or choice.layout != Layout()
    ):
        raise BadValueError(
            "The data is open already. Give encoding, layout, band_axis and words to the first open_data."
        )
    else:
        source = choice.of(data)
    if len(source.array.shape) == 2 and choice.reading.band_axis not in (None, 1, -1) and not choice.if_named:
        raise BadValueError(
            "band_axis is for cubes, and the data is a table. Transpose it, or set band_axis=1."
        )
    if len(choice.kept):
        kept_positions(source, choice.kept)  # refuses a wrong name
    if isinstance(data, str | os.PathLike) and not source.names and (choice.is_given or choice.kept):
        choice = replace(choice, reading=_with_positions(choice.reading, source))
    source = _with_codes(_as_table(source, dimensions), choice.reading.codes)
    return replace(source, reading=choice.reading.over(source.reading)) if choice.reading.given() else source


def _with_positions(reading: Reading, source: Source) -> Reading:
    """Note which of a file's columns are in use, since no names tell."""
    copies = source.copies
    if copies is not None and copies.used is not None:
        positions = tuple(map(copies.names.index, copies.used))
        width = len(copies.names)
    else:
        positions = source.columns or tuple(range(source.width))
        width = source.width
    if positions == tuple(range(width)):
        return reading.without_positions()
    return replace(reading, positions=positions, width=width)


def _with_codes(source: Source, codes: tuple[float, ...]) -> Source:
    if not codes:
        return source
    stored, packing = source.as_stored()
    packing = packing or Packing()
    return stored.packed(replace(packing, codes=packing.codes + codes))


def _as_table(source: Source, dimensions: tuple[int, ...]) -> Source:
    """A source of numbers with one of these numbers of dimensions. A cube becomes the table of its pixels."""
    check_array(source.array, dimensions)
    if len(source.array.shape) < 3:
        return source
    image_shape = tuple(map(int, np.delete(source.array.shape, source.band_axis)))
    if not isinstance(source, DaskSource):
        return replace(source, image_shape=image_shape)
    import dask.array as da

    stored, packing = source.as_stored()
    cube = da.moveaxis(stored.array, source.band_axis, -1)
    heights = "auto" if cube.numblocks[1] > 1 else cube.chunks[0]
    lines = cube.rechunk({0: heights, 1: -1}, method="tasks", block_size_limit=2**24)
    pixels = lines.reshape(-1, source.width)
    return replace(stored, array=pixels, image_shape=image_shape, band_axis=-1).packed(packing)
