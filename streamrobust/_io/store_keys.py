"""Tell the keys that an output's Zarr store consists of from the files that a user has put among them."""

import json
import re
from collections.abc import Collection
from typing import Any

from streamrobust._errors import PathTakenError

MARK = "streamrobust"  # the attribute that says what kind of output a store is
ARRAYS = "arrays"  # the attribute in which a store may list its arrays
ROOT = "zarr.json"
LOCK = ".streamrobust-lock"  # the suffix of the lock that lies beside an output while it takes its place
ZARR_KEY = re.compile(r"(?:(?P<array>[^/]+)/)??(?:zarr\.json|c(?:/\d+)*)")  # of metadata, or of a chunk


def read_metadata(filesystem: Any, node: str) -> dict[str, Any]:
    """That of a Zarr array or group. Empty if there is none, or if it is not a JSON object."""
    try:
        metadata = json.loads(filesystem.cat_file(f"{node}/{ROOT}"))
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return {}
    return metadata if isinstance(metadata, dict) else {}


def read_attributes(filesystem: Any, node: str) -> dict[str, Any]:
    attributes = read_metadata(filesystem, node).get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def own_arrays(filesystem: Any, store: str) -> set[str]:
    """The names of the arrays that the store lists, or else of all that lie directly within the store."""
    attributes = read_attributes(filesystem, store)
    if ARRAYS in attributes:
        return set(attributes[ARRAYS])
    if MARK not in attributes:
        return set()
    members = [path.rstrip("/") for path in filesystem.ls(store, detail=False)]
    arrays = [path for path in members if read_metadata(filesystem, path).get("node_type") == "array"]
    return {path.rpartition("/")[2] for path in arrays}


def in_the_way(key: str) -> PathTakenError:
    return PathTakenError(
        f"The output's folder holds your own {key!r}, and the new output needs that name. Move it elsewhere."
    )


def is_own(key: str, arrays: Collection[str]) -> bool:
    """Whether the key is metadata or a chunk, of the store's root or of one of these arrays."""
    match = ZARR_KEY.fullmatch(key)
    return match is not None and (match["array"] is None or match["array"] in arrays)
