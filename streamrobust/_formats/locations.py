"""Reach paths and URLs, with errors that say what is wrong."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import fsspec
import numpy as np

from streamrobust._errors import MissingPathError, StorageError, UserError, missing_extra, without_secrets

T = TypeVar("T")

PAUSES = 0.1, 0.4, 1.6  # seconds before each further try of a read


def is_url(location: Any) -> bool:
    return isinstance(location, str) and "://" in location


def shown(location: Any) -> str:
    """A location as messages give it: quoted, escaped, and without a URL's password or query."""
    return repr(without_secrets(str(location)))


def no_such_path(location: Any) -> MissingPathError:
    return MissingPathError(f"{shown(location)} does not exist. Check the path.")


def is_http(filesystem: Any) -> bool:
    return bool({"http", "https"} & set(np.ravel(getattr(filesystem, "protocol", ()))))


def is_remote_file(filesystem: Any, path: str) -> bool:
    """`isfile` would take any failure of a web server for a missing file."""
    try:
        return retried(lambda: filesystem.info(path))["type"] == "file"
    except FileNotFoundError as error:
        if getattr(error.__cause__, "status", 404) != 404:
            raise error.__cause__ or error from None
        return False


def without_listings_cache(storage_options: Mapping[str, Any] | None) -> dict[str, Any]:
    """By default `fsspec` keeps its listings as long as the process lives, and misses others' new files."""
    return {"use_listings_cache": False, **(storage_options or {})}


def url_filesystem(url: str, storage_options: Mapping[str, Any] | None) -> tuple[Any, str]:
    """The `fsspec` file system behind a URL, and the path within it."""
    return fsspec.url_to_fs(url, **without_listings_cache(storage_options))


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
        ) from None  # its message may quote a password


def retried(read: Callable[[], T]) -> T:
    """Try again after an error that may pass. A codec's will not."""
    for pause in PAUSES:
        try:
            return read()
        except Exception as error:
            if not _may_pass(error):
                raise
        time.sleep(pause)
    return read()


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, FileNotFoundError):  # fsspec reports a web server's other errors as that too
        return getattr(error.__cause__, "status", 0) >= 500
    remote = type(error).__module__.startswith(("aiohttp", "botocore", "aiobotocore", "fsspec"))
    return (remote or isinstance(error, OSError)) and not isinstance(error, PermissionError | UserError)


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
