"""Open Zarr stores for reading, with errors that say what is wrong."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import zarr

from streamrobust._errors import BadValueError, MissingExtraError, MissingPathError, StorageError


def is_url(location: Any) -> bool:
    return isinstance(location, str) and "://" in location


def shown(location: Any) -> str:
    """A location as messages give it: quoted, escaped, and without a URL's password or query."""
    if is_url(location):
        parts = urlsplit(location)
        location = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return repr(str(location))


def open_node(location: Any, storage_options: Mapping[str, Any] | None = None) -> zarr.Array | zarr.Group:
    """The array or group at a path or URL, or in a store."""
    name = shown(location)
    if isinstance(location, str | os.PathLike) and not is_url(location):
        location = Path(location).expanduser().resolve()
        if not location.exists():
            raise MissingPathError(f"{name} does not exist. Check the path.")
    try:
        return zarr.open(location, mode="r", storage_options=dict(storage_options or {}) or None)
    except ImportError as error:
        raise MissingExtraError(
            f"Reading {name} needs streamrobust's `cloud` extra ({error}). "
            "Install it, for example with: pip install '.[cloud]'"
        ) from error
    except FileNotFoundError as error:
        raise MissingPathError(
            f"{name} holds no Zarr array or group. Name the folder that holds zarr.json or .zarray."
        ) from error
    except (ValueError, KeyError, TypeError) as error:
        raise BadValueError(
            f"{name} cannot be opened as Zarr ({error}). Check the location, or restore its metadata."
        ) from error
    except Exception as error:  # each remote file system has errors of its own
        raise StorageError(
            f"{name} cannot be read ({type(error).__name__}). Check the address and your access to it."
        ) from error
