"""Reach paths and URLs, with errors that say what is wrong."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

import fsspec

from streamrobust._errors import MissingPathError, StorageError, UserError, missing_extra

T = TypeVar("T")

PAUSES = 0.1, 0.4, 1.6  # seconds before each further try of a read


def is_url(location: Any) -> bool:
    return isinstance(location, str) and "://" in location


def shown(location: Any) -> str:
    """A location as messages give it: quoted, escaped, and without a URL's password or query."""
    if is_url(location):
        parts = urlsplit(location)
        location = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return repr(str(location))


def url_filesystem(url: str, storage_options: Mapping[str, Any] | None) -> tuple[Any, str]:
    """The `fsspec` file system behind a URL, and the path within it."""
    return fsspec.url_to_fs(url, **(storage_options or {}))


@contextmanager
def reaching(location: Any) -> Iterator[None]:
    """Turn what goes wrong on the way to a location into an error that a user can act on."""
    try:
        yield
    except UserError:
        raise
    except ImportError as error:
        raise missing_extra("cloud", f"Reaching {shown(location)}", error) from error
    except Exception as error:  # each remote file system has errors of its own
        raise StorageError(
            f"{shown(location)} cannot be reached ({type(error).__name__}). Check it, and your access."
        ) from error


def retried(read: Callable[[], T]) -> T:
    """Try again after an error that may pass. A codec's will not."""
    for pause in PAUSES:
        try:
            return read()
        except Exception as error:
            remote = type(error).__module__.startswith(("aiohttp", "botocore", "aiobotocore", "fsspec"))
            if not (remote or isinstance(error, OSError)) or isinstance(
                error, PermissionError | FileNotFoundError
            ):
                raise
        time.sleep(pause)
    return read()


def check_unchanged(name: str, opened: Any, now: Any) -> None:
    """Compare data's shape when it was opened with that which this process finds now, if it finds any."""
    if now is None:
        raise MissingPathError(
            f"{name} cannot be seen where it is being read. If a cluster's workers read it, put it on a "
            "shared file system or in object storage; otherwise it was removed meanwhile."
        )
    if now != opened:
        raise StorageError(
            f"{name} has changed its shape from {opened} to {now} since it was opened. Run again once "
            "nothing writes to it."
        )
