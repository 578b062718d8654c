"""Tell whether a saved model has been replaced. Its revision is a hash of its root's metadata."""

import hashlib
import json
import os
from typing import Any, NamedTuple

from streamrobust._errors import StorageError
from streamrobust._formats.locations import is_url, reaching, shown
from streamrobust._io.output import locate, normal_location
from streamrobust._io.remote_output import PREVIOUS
from streamrobust._io.store_keys import read_metadata


class ModelChangedError(StorageError):
    pass


class LastWhole(NamedTuple):
    place: str | os.PathLike
    revision: str | None  # None if no whole model is there


def last_whole(path: str | os.PathLike) -> LastWhole:
    """In object storage, the earlier model lies beside its place until a write has finished."""
    revision = revision_at(path)
    if revision is None and is_url(path):
        previous = normal_location(path) + PREVIOUS
        earlier_revision = revision_at(previous)
        if earlier_revision is not None:
            return LastWhole(previous, earlier_revision)
    return LastWhole(path, revision)


def revision_at(place: Any) -> str | None:
    if not isinstance(place, str | os.PathLike):  # a Zarr store, to which no model can be saved
        return None
    with reaching(place):
        metadata = read_metadata(*locate(place))
    if "node_type" not in metadata:
        return None
    return hashlib.sha256(json.dumps(metadata).encode()).hexdigest()


def check_revision(path: str | os.PathLike, expected: str | None) -> None:
    """Refuse to replace any model but the one that an update began from."""
    if expected is not None and last_whole(path).revision not in (expected, None):
        raise ModelChangedError(
            f"{shown(path)} has been replaced since this model was loaded or saved, and saving would lose "
            "that change. Nothing was written. Load it again and repeat the update, or choose another path."
        )
