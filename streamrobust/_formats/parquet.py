"""Parquet files and folders."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, StorageError, UserError, listed, require
from streamrobust._formats.contents import Chooser, Reader, Sequential, Table, pick
from streamrobust._formats.locations import check_unchanged, retried, shown

SUFFIXES = ".parquet", ".parq", ".pq"
BATCH_VALUES = 2**19  # decoded at once: a row group may be far larger than memory
BUFFER_BYTES = 2**16  # read at once for each column


@dataclass(frozen=True, repr=False)
class RowGroups(Sequential):
    filesystem: Any
    groups: tuple[tuple[str, int], ...]  # each one's file, and its number there
    file_rows: tuple[int, ...]  # the height of each one's file
    bounds: np.ndarray
    fields: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype

    def batches(self, first: int) -> Iterator[np.ndarray]:
        """The rows from the group `first` on. A null becomes NaN."""
        size = max(BATCH_VALUES // len(self.fields), 1024)
        for i, (path, number) in enumerate(self.groups[first:], first):
            with _parquet_file(self.filesystem, path) as file:
                now = file.metadata.num_rows
                check_unchanged(shown(path), (self.file_rows[i],), (now,))
                for batch in file.iter_batches(
                    size, [number], list(dict.fromkeys(self.fields)), use_threads=False
                ):
                    columns = (batch[name].cast(self.dtype.name, safe=False) for name in self.fields)
                    yield np.array([column.to_numpy(zero_copy_only=False) for column in columns]).T

    def reader(self) -> Reader:
        return _Cursor(self)


class _Cursor:
    """Goes on decoding where the last read ended."""

    def __init__(self, table: RowGroups) -> None:
        self._table = table
        self._batches: Iterator[np.ndarray] = iter(())
        self._position, self._left = -1, np.empty((0, table.shape[1]), table.dtype)

    def __call__(self, start: int, stop: int) -> np.ndarray:
        table = self._table
        if start != self._position:
            group = int(np.searchsorted(table.bounds, start, "right")) - 1
            self._batches, self._position, self._left = (
                table.batches(group),
                int(table.bounds[group]),
                self._left[:0],
            )
        rows = np.empty((stop - start, table.shape[1]), table.dtype)
        while self._position < stop:
            if not len(self._left) and (batch := next(self._batches, None)) is not None:
                self._left = batch
            elif not len(self._left):
                raise StorageError(
                    "The Parquet data has lost rows since it was opened. Run again once it is still."
                )
            at = self._position - start
            count = min(len(self._left), -at if at < 0 else len(rows) - at)
            if at >= 0:
                rows[at : at + count] = self._left[:count]
            self._position, self._left = self._position + count, self._left[count:]
        return rows


def parquet_files(filesystem: Any, folder: str) -> list[str]:
    """A folder's files, in the order of their numbered names."""
    paths = [path for path in filesystem.find(folder) if path.lower().endswith(SUFFIXES)]
    visible = [path for path in paths if not re.search(r"/[._]", path.removeprefix(folder))]
    return sorted(visible, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path))


def open_parquet(filesystem: Any, paths: list[str], choice: Chooser) -> Table:
    types = require("pyarrow.types", "tables", "Reading Parquet")
    groups, heights, sizes, fields, single = [], [], [0], None, True
    for path in paths:
        with _parquet_file(filesystem, path) as file:
            schema, metadata = file.schema_arrow, file.metadata
        index = (schema.pandas_metadata or {}).get("index_columns", ())
        kinds = {field.name: field.type for field in schema if field.name not in index}
        tests = types.is_integer, types.is_floating, types.is_boolean, types.is_decimal
        usable = {name: any(test(kind) for test in tests) for name, kind in kinds.items()}
        fields = fields or pick(list(kinds), choice.numeric(list(kinds), list(usable.values())))
        if unfit := [f for f in fields if f not in kinds or not (usable[f] or types.is_null(kinds[f]))]:
            raise BadValueError(
                f"{shown(path)} has no numbers in {listed(unfit)}, though the folder's first file has. "
                "Choose other columns, or move that file away."
            )
        single &= all(types.is_float32(kinds[name]) for name in fields)
        groups += [(path, number) for number in range(metadata.num_row_groups)]
        heights += [metadata.num_rows] * metadata.num_row_groups
        sizes += [metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)]
    dtype = np.dtype("f4" if single else "f8")
    bounds, fields = np.cumsum(sizes), fields or ()
    shape = int(bounds[-1]), len(fields)
    return Table(RowGroups(filesystem, tuple(groups), tuple(heights), bounds, fields, shape, dtype), fields)


@contextmanager
def _parquet_file(filesystem: Any, path: str) -> Iterator[Any]:
    parquet = require("pyarrow.parquet", "tables", "Reading Parquet")
    try:
        with retried(lambda: filesystem.open(path, "rb")) as stream:
            yield parquet.ParquetFile(
                stream, buffer_size=BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
    except (UserError, MemoryError):
        raise
    except FileNotFoundError:
        check_unchanged(shown(path), (), None)
    except Exception as error:  # each file system and codec has errors of its own
        raise StorageError(
            f"{shown(path)} could not be read as Parquet ({type(error).__name__}). Check that it is "
            "reachable, and restore it if it is damaged."
        ) from error
