"""A saved model is a Zarr group of plain arrays and JSON attributes."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import zarr

from streamrobust._errors import BadValueError
from streamrobust._formats.locations import is_url, reaching, shown, url_filesystem
from streamrobust._formats.zarr import open_node
from streamrobust._io.output import ARRAY_OPTIONS, MARK, PREVIOUS, is_whole, staged


def write_model(
    path: str | os.PathLike,
    kind: str,
    version: int,
    arrays: Mapping[str, np.ndarray],
    attributes: Mapping[str, Any],
    overwrite: bool,
) -> None:
    with staged(path, kind, overwrite) as folder:
        header = {MARK: kind, "format_version": version, "arrays": list(arrays)}
        group = zarr.create_group(folder, attributes={**header, **attributes}, zarr_format=3)
        for name, array in arrays.items():
            chunks = tuple(max(size, 1) for size in array.shape)
            # A lost chunk then reads as NaN, which `read_model` refuses.
            group.create_array(name, data=array, chunks=chunks, fill_value=np.nan, **ARRAY_OPTIONS)


def read_model(
    path: str | os.PathLike, newest: Mapping[str, int]
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """A model's arrays and attributes. `newest` gives the last format version of each kind of model."""
    group = open_node(_last_whole(path))
    attributes: dict[str, Any] = dict(group.attrs)
    kind = str(attributes.get(MARK))
    if kind not in newest:
        raise BadValueError(f"{shown(path)} is not a saved model. Pass a store that `save` or `--out` wrote.")
    version = attributes.get("format_version")
    if not isinstance(version, int) or version > newest[kind]:
        raise BadValueError(
            f"{shown(path)} has format version {version!r}, and this release reads up to {newest[kind]}. "
            "Upgrade streamrobust."
        )
    try:
        arrays = {name: np.ascontiguousarray(group[name]) for name in attributes["arrays"]}
        if lost := [name for name, array in arrays.items() if np.isnan(array).any()]:
            raise ValueError(f"values are missing from {', '.join(lost)}")
    except Exception as error:  # each codec has errors of its own
        raise damaged(path, error) from error
    return arrays, attributes


def packed(
    models: Sequence[tuple[Mapping[str, np.ndarray], Mapping[str, Any]]],
) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
    """Many models' arrays of each name as one vector; and their attributes, with those arrays' shapes."""
    names = dict.fromkeys(name for arrays, _ in models for name in arrays)
    vectors = {
        name: np.concatenate([own[name].ravel() for own, _ in models if name in own]) for name in names
    }
    return vectors, [
        {**rest, "shapes": {name: array.shape for name, array in own.items()}} for own, rest in models
    ]


def unpacked(
    vectors: Mapping[str, np.ndarray], attributes: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[dict[str, np.ndarray], Mapping[str, Any]]]:
    left = dict(vectors)
    for own in attributes:
        arrays = {}
        for name, shape in own["shapes"].items():
            values, left[name] = np.split(left[name], [math.prod(shape)])
            arrays[name] = values.reshape(shape).copy()
        yield arrays, own


def _last_whole(path: str | os.PathLike) -> str | os.PathLike:
    """In object storage, a write that was cut short leaves the earlier model beside its place."""
    if not is_url(path):
        return path
    with reaching(path):
        filesystem, store = url_filesystem(str(path).rstrip("/"), None)
        cut_short = not is_whole(filesystem, store) and is_whole(filesystem, store + PREVIOUS)
    return str(path).rstrip("/") + PREVIOUS if cut_short else path


def damaged(path: str | os.PathLike, error: Exception) -> BadValueError:
    return BadValueError(f"The model at {shown(path)} is damaged ({error!r}). Restore it, or fit it again.")
