"""Folders of Parquet files: plain ones, and those whose log says which files count."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from streamrobust._errors import BadValueError, UserError, listed, require
from streamrobust._formats import arrow
from streamrobust._formats.contents import Chooser, Table
from streamrobust._formats.files import File
from streamrobust._formats.locations import reaching, shown
from streamrobust._formats.parquet import MAGIC, Part, open_parquet
from streamrobust._formats.suffixes import PARQUET_SUFFIXES

LOGS = {"Delta": "_delta_log/*", "Iceberg": "metadata/*.metadata.json", "Hudi": ".hoodie/*"}
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"  # stands in a folder's name for a key without a value
# fsspec's options for S3, as deltalake names them
S3_OPTIONS = {
    "key": "access_key_id",
    "secret": "secret_access_key",
    "token": "session_token",
    "endpoint_url": "endpoint_url",
    "region_name": "region",
    "anon": "skip_signature",
}


def open_folder(folder: File, paths: list[str], choice: Chooser) -> Table | None:
    """`paths` are those of all files within it. Returns None if none of them is Parquet."""
    members = {path.removeprefix(folder.path).lstrip("/"): path for path in sorted(paths, key=_natural_order)}
    if _is_delta(folder, list(members)):
        return _open_delta(folder, choice)
    parts = []
    others = []
    for name, path in members.items():
        file = _member(folder, path)
        is_hidden = re.search(r"(^|/)[._]", name)
        has_suffix = name.lower().endswith(PARQUET_SUFFIXES)
        if not is_hidden and (has_suffix or _begins_as_parquet(file)):
            parts.append(Part(file.seekable(), keys=_hive_keys(name)))
        elif not is_hidden or has_suffix:  # which passes over markers such as _SUCCESS
            others.append(name)
    if not parts:
        return None
    if others:
        warnings.warn(
            f"Files in {folder.name} that are hidden or not Parquet were left out: {listed(others)}.",
            stacklevel=2,
        )
    keys = dict.fromkeys(key for part in parts for key in part.keys if key not in choice.kept)
    table = open_parquet(parts, choice)
    lost = [key for key in keys if key not in (table.names or ())]
    if lost and not choice.is_given:
        warnings.warn(
            f"Columns that stand only in the folders' names were left out: {listed(lost)}.", stacklevel=2
        )
    return table


def _hive_keys(name: str) -> dict[str, str | None]:
    """The columns that a file's folders give it, as in `year=2020/part-0.parquet`."""
    pairs = re.findall(r"([^/=]+)=([^/]*)/", name)
    return {unquote(key): None if value == HIVE_NULL else unquote(value) for key, value in pairs}


def _natural_order(path: str) -> str:
    """A key by which `part-2` sorts before `part-10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)


def _member(folder: File, path: str) -> File:
    return File(folder.filesystem, path, shown(path))


def _begins_as_parquet(file: File) -> bool:
    if file.is_local and not Path(file.path).is_file():  # a link to a folder, or to nothing
        return False
    with reaching(file.path), file.seekable().open() as stream:
        return stream.read(len(MAGIC)) == MAGIC


def _is_delta(folder: File, names: list[str]) -> bool:
    """Refuses a folder that holds a table with a log or lies within one, unless it is a Delta table."""
    around = [Path(folder.path), *Path(folder.path).parents] if folder.is_local else ()
    for kind, log in LOGS.items():
        logs = [Path(name) for name in names if Path(name).match(log)]
        if kind == "Delta" and any(len(path.parts) == 2 for path in logs):
            return True
        # Iceberg's log has an ordinary name, and speaks only for the folder `data` beside it.
        roots = (inner.parent for inner in around if kind != "Iceberg" or inner.name == "data")
        if logs or any(next(root.glob(log), None) for root in roots):
            remedy = "Name the folder that holds _delta_log" if kind == "Delta" else "Export it to Parquet"
            raise BadValueError(
                f"The files in {folder.name} belong to a table in the {kind} format, and may hold deleted "
                f"rows. {remedy}."
            )
    return False


def _open_delta(folder: File, choice: Chooser) -> Table:
    """deltalake tells which files count. They are read in the order in which they were written."""
    deltalake = require("deltalake", "delta", "Reading a Delta table")
    pa = arrow.pyarrow()
    location = folder.path if folder.is_local else folder.filesystem.unstrip_protocol(folder.path)
    try:
        options = _delta_options(folder.filesystem.storage_options)
        table = deltalake.DeltaTable(location, storage_options=options)
        schema = pa.schema(table.schema().to_arrow())
        actions = pa.table(table.get_add_actions(flatten=True)).to_pylist()
        features = table.protocol().reader_features or ()
        masked = "deletionVectors" in features and any(batch.num_rows for batch in table.deletion_vectors())
        mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    except UserError:
        raise
    except Exception as error:  # deltalake has errors of its own
        raise BadValueError(
            f"{folder.name} cannot be read as a Delta table ({error}). Restore its log."
        ) from None
    if masked or mapped:
        feature = "deletion vectors" if masked else "column mapping"
        raise BadValueError(
            f"The Delta table {folder.name} uses {feature}, which cannot be read in order. Export it to "
            "Parquet."
        )
    actions.sort(key=lambda action: (action["modification_time"], _natural_order(action["path"])))
    return open_parquet([_delta_part(folder, action) for action in actions], choice, schema)


def _delta_part(folder: File, action: Mapping[str, Any]) -> Part:
    """The file that an action of the log added."""
    file = _member(folder, f"{folder.path}/{unquote(action['path'])}")
    prefix = "partition."
    constants = {key.removeprefix(prefix): value for key, value in action.items() if key.startswith(prefix)}
    return Part(file, constants)


def _delta_options(options: Mapping[str, Any]) -> dict[str, str]:
    given = {**options.get("client_kwargs", {}), **options}
    renamed = {f"aws_{theirs}": str(given[ours]) for ours, theirs in S3_OPTIONS.items() if given.get(ours)}
    if renamed.get("aws_endpoint_url", "").startswith("http:"):
        renamed["allow_http"] = "true"
    return renamed
