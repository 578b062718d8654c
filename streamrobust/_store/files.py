"""A saved model is a Zarr group of plain arrays and JSON attributes."""

import os
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import zarr

from streamrobust._engine.blas import single_threaded_blas
from streamrobust._errors import BadValueError, UserError
from streamrobust._fitted.base import Fitted
from streamrobust._formats.locations import shown
from streamrobust._formats.zarr import open_node
from streamrobust._io.output import ARRAY_OPTIONS, staged
from streamrobust._io.store_keys import ARRAYS, MARK
from streamrobust._store.document import VERSIONS, Arrays, Document, not_a_model
from streamrobust._store.migrate import migrate
from streamrobust._store.revisions import check_revision, last_whole, revision_at
from streamrobust._store.schema import schema_of


class SavedModel(NamedTuple):
    fitted: Fitted
    revision: str | None


def write_model(
    path: str | os.PathLike, fitted: Fitted, overwrite: bool, replaces: str | None = None
) -> str | None:
    """Write the present format, and return the new revision. With `replaces`, no other revision is lost."""
    kind = fitted.KIND
    arrays, attributes = schema_of(kind).encode(fitted)
    with staged(path, kind, overwrite, partial(check_revision, path, replaces)) as folder:
        root_attributes = {MARK: kind, ARRAYS: list(arrays), **attributes}
        group = zarr.create_group(folder, attributes=root_attributes, zarr_format=3)
        for name, array in arrays.items():
            chunks = tuple(max(size, 1) for size in array.shape)
            # A lost chunk then reads as NaN, which `_read_arrays` refuses.
            group.create_array(name, data=array, chunks=chunks, fill_value=np.nan, **ARRAY_OPTIONS)
        return revision_at(folder)


def read_model(path: str | os.PathLike) -> SavedModel:
    """A model in any format up to the present one. One that is replaced meanwhile is read again."""
    while True:
        found = last_whole(path)
        try:
            fitted = _read_fitted(found.place, path)
        except UserError:
            if last_whole(path) == found:
                raise
        else:
            if last_whole(path) == found:
                return SavedModel(fitted, found.revision)


def _read_fitted(place: str | os.PathLike, path: str | os.PathLike) -> Fitted:
    """Messages name the `path` that the user gave."""
    group = open_node(place)
    kind = str(group.attrs.get(MARK))
    if kind not in VERSIONS:
        raise not_a_model(path)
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
        with single_threaded_blas():
            fitted = schema_of(kind).decode(migrate(kind, document))
        with suppress(BadValueError):  # `set_params` can mend a wrong value, but not an unknown option
            fitted.OPTIONS(**fitted.params)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, error) from error
    return fitted


def damaged(path: str | os.PathLike, error: Exception) -> BadValueError:
    return BadValueError(f"The model at {shown(path)} is damaged ({error!r}). Restore it, or fit it again.")


def _read_arrays(group: Any) -> Arrays:
    arrays = {name: np.ascontiguousarray(group[name]) for name in group.attrs[ARRAYS]}
    lost = [name for name, array in arrays.items() if np.isnan(array).any()]
    if lost:
        raise ValueError(f"values are missing from {', '.join(lost)}")
    return arrays
