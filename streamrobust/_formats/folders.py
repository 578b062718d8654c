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
from streamrobust._formats.parquet import MAGIC, SUFFIXES, Part, open_parquet

LOGS = {"Delta": "_delta_log/*", "Iceberg": "metadata/*.metadata.json", "Hudi": ".hoodie/*"}
# fsspec's options for S3, as deltalake names them
S3_OPTIONS = {"key": "access_key_id", "secret": "secret_access_key", "token": "session_token"}
S3_OPTIONS |= {"endpoint_url": "endpoint_url", "region_name": "region", "anon": "skip_signature"}


def open_folder(folder: File, paths: list[str], choice: Chooser) -> Table | None:
    """`paths` are those of all files within it. Returns None if none of them is Parquet."""
    members = {path.removeprefix(folder.path).lstrip("/"): path for path in sorted(paths, key=_numbered)}
    if _is_delta(folder, list(members)):
        return _open_delta(folder, choice)
    parts, others = [], []
    for name, path in members.items():
        file, hidden = _member(folder, path), re.search(r"(^|/)[._]", name)
        if not hidden and (name.lower().endswith(SUFFIXES) or _begins_as_parquet(file)):
            parts.append(
                Part(
                    file.seekable(),
                    keys={key: unquote(value) for key, value in re.findall(r"([^/=]+)=([^/]*)/", name)},
                )
            )
        elif not hidden or name.lower().endswith(SUFFIXES):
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
    if (lost := [key for key in keys if key not in (table.names or ())]) and not choice.is_given:
        warnings.warn(
            f"Columns that stand only in the folders' names were left out: {listed(lost)}.", stacklevel=2
        )
    return table


def _numbered(path: str) -> str:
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
    deltalake, pa = require("deltalake", "delta", "Reading a Delta table"), arrow.pyarrow()
    location = folder.path if folder.is_local else folder.filesystem.unstrip_protocol(folder.path)
    try:
        table = deltalake.DeltaTable(
            location, storage_options=_delta_options(folder.filesystem.storage_options)
        )
        schema, actions = pa.schema(table.schema().to_arrow()), pa.table(table.get_add_actions(flatten=True))
        features = table.protocol().reader_features or ()
        masked = "deletionVectors" in features and any(batch.num_rows for batch in table.deletion_vectors())
        mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    except UserError:
        raise
    except Exception as error:  # it has errors of its own
        raise BadValueError(
            f"{folder.name} cannot be read as a Delta table ({error}). Restore its log."
        ) from None
    if masked or mapped:
        raise BadValueError(
            f"The Delta table {folder.name} uses {'deletion vectors' if masked else 'column mapping'}, which "
            "cannot be read in order. Export it to Parquet."
        )
    files = sorted(actions.to_pylist(), key=lambda file: (file["modification_time"], _numbered(file["path"])))
    parts = [
        Part(
            _member(folder, f"{folder.path}/{unquote(file['path'])}"),
            {
                key.removeprefix("partition."): value
                for key, value in file.items()
                if key.startswith("partition.")
            },
        )
        for file in files
    ]
    return open_parquet(parts, choice, schema)


def _delta_options(options: Mapping[str, Any]) -> dict[str, str]:
    given = {**options.get("client_kwargs", {}), **options}
    named = {f"aws_{theirs}": str(given[ours]) for ours, theirs in S3_OPTIONS.items() if given.get(ours)}
    return named | ({"allow_http": "true"} if named.get("aws_endpoint_url", "").startswith("http:") else {})
