"""A saved model is a Zarr group of plain arrays and JSON attributes."""

import os
from typing import Any

import numpy as np
import zarr

from streamrobust._errors import BadValueError
from streamrobust._formats.locations import is_url, reaching, shown, url_filesystem
from streamrobust._formats.zarr import open_node
from streamrobust._io.output import ARRAY_OPTIONS, MARK, PREVIOUS, is_whole, staged
from streamrobust._store.contents import Contents
from streamrobust._store.document import VERSIONS, Arrays, Document
from streamrobust._store.migrate import migrate
from streamrobust._store.schema.models import decode, encode


def write_model(path: str | os.PathLike, kind: str, contents: Contents, overwrite: bool) -> None:
    """Always in the present format."""
    arrays, attributes = encode(contents)
    with staged(path, kind, overwrite) as folder:
        root_attributes = {MARK: kind, "arrays": list(arrays), **attributes}
        group = zarr.create_group(folder, attributes=root_attributes, zarr_format=3)
        for name, array in arrays.items():
            chunks = tuple(max(size, 1) for size in array.shape)
            # A lost chunk then reads as NaN, which `_read_arrays` refuses.
            group.create_array(name, data=array, chunks=chunks, fill_value=np.nan, **ARRAY_OPTIONS)


def read_model(path: str | os.PathLike) -> tuple[str, Contents]:
    """The kind and the contents of a model in any format up to the present one."""
    group = open_node(_last_whole(path))
    kind = str(group.attrs.get(MARK))
    if kind not in VERSIONS:
        raise BadValueError(f"{shown(path)} is not a saved model. Pass a store that `save` or `--out` wrote.")
    version = group.attrs.get("format_version")
    if not isinstance(version, int) or version > VERSIONS[kind]:
        raise BadValueError(
            f"{shown(path)} has format version {version!r}, and this release reads up to {VERSIONS[kind]}. "
            "Upgrade streamrobust."
        )
    try:
        document = Document(_read_arrays(group), dict(group.attrs))
    except Exception as error:  # each codec has errors of its own
        raise damaged(path, error) from error
    try:
        return kind, decode(kind, migrate(kind, document))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, error) from error


def damaged(path: str | os.PathLike, error: Exception) -> BadValueError:
    return BadValueError(f"The model at {shown(path)} is damaged ({error!r}). Restore it, or fit it again.")


def _read_arrays(group: Any) -> Arrays:
    arrays = {name: np.ascontiguousarray(group[name]) for name in group.attrs["arrays"]}
    lost = [name for name, array in arrays.items() if np.isnan(array).any()]
    if lost:
        raise ValueError(f"values are missing from {', '.join(lost)}")
    return arrays


def _last_whole(path: str | os.PathLike) -> str | os.PathLike:
    """In object storage, a write that was cut short leaves the earlier model beside its place."""
    if not is_url(path):
        return path
    url = str(path).rstrip("/")
    with reaching(path):
        filesystem, store = url_filesystem(url, None)
        cut_short = not is_whole(filesystem, store) and is_whole(filesystem, store + PREVIOUS)
    return url + PREVIOUS if cut_short else path
