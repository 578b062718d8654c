"""Parquet files, alone or as the parts of one table."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, StorageError, UserError, listed
from streamrobust._formats import arrow
from streamrobust._formats.contents import COPIED_ROWS, Chooser, Conversion, Copies, Table, pick
from streamrobust._formats.files import File, Scratch
from streamrobust._formats.locations import check_unchanged
from streamrobust._formats.mapped import Mapped
from streamrobust._formats.sequential import BATCH_VALUES, Sequential
from streamrobust._formats.stamps import file_stamp, joined_stamp
from streamrobust._kernels.interleaving import interleaved

MAGIC = b"PAR1"
COLUMN_BYTES = 3 * 2**20  # that the reader of a column holds at most: its dictionary and a page
FEWEST_AT_ONCE = 4  # columns; fewer would save less than the buffers take
FEWEST_BATCH_ROWS = 64  # however wide the table is
CONVERTED_ROWS = 2**14  # at once; text takes some hundred bytes a cell while it is parsed
LOCAL_BUFFER_BYTES = 2**16  # read at once for each column
REMOTE_BUFFER_BYTES = 2**20

Column = tuple[str, int]  # its name, and the length of its vectors or 0 for single numbers


@dataclass(frozen=True)
class Part:
    """One of a table's files."""

    file: File
    constants: Mapping[str, Any] = field(default_factory=dict)  # the values of columns that it does not store
    keys: Mapping[str, str | None] = field(default_factory=dict)  # the same as text, from its folders' names

    def unstored_value(self, name: str) -> Any:
        """The value in all rows of a column that the file does not store; None if there is none."""
        return self.constants.get(name, self.keys.get(name))


@dataclass(frozen=True, repr=False)
class RowGroups(Sequential):
    """Columns of numbers, read through the row groups of all parts in order."""

    parts: tuple[Part, ...]
    first_groups: np.ndarray  # the number of each part's first row group, and then the count of all
    fields: tuple[Column, ...]
    bounds: np.ndarray
    shape: tuple[int, ...]
    dtype: np.dtype
    reader_bytes: int  # columns that need more are decoded in turns, by way of a temporary file
    head: int | None = None  # the most rows that will be taken from a row group

    def heads(self, n_rows: int) -> "RowGroups":
        return replace(self, head=n_rows)

    def within(self, room: int) -> "RowGroups":
        return replace(self, reader_bytes=min(self.reader_bytes, room))

    @property
    def portable(self) -> bool:
        return all(part.file.copy is None for part in self.parts)

    def stamp(self) -> str | None:
        files = [file_stamp(part.file) for part in self.parts]
        return joined_stamp([*files, [part.constants for part in self.parts], self.fields])

    def batches(self, first: int) -> Iterator[np.ndarray]:
        first_part = int(np.searchsorted(self.first_groups, first, "right")) - 1
        for i in range(first_part, len(self.parts)):
            part = self.parts[i]
            start, stop = self.first_groups[i : i + 2].tolist()
            height = int(self.bounds[stop] - self.bounds[start])
            with _parquet_file(part.file) as file:
                check_unchanged(part.file.name, (height,), (file.metadata.num_rows,))
                for group in range(max(first - start, 0), stop - start):
                    yield from self._read_group(part, file, group)

    def _read_group(self, part: Part, file: Any, group: int) -> Iterator[np.ndarray]:
        height = file.metadata.row_group(group).num_rows
        at_once = max(self.reader_bytes // _column_bytes(height), FEWEST_AT_ONCE)
        if len(self.fields) <= at_once:
            yield from self._decode(part, file, group, self.fields)
            return
        tables = self._decode_in_turns(part, file, group, at_once)
        step = _batch_rows(self.fields)
        for start in range(0, tables[0].shape[0], step):
            rows = (slice(start, start + step),)
            yield np.hstack([table[rows] for table in tables])

    def _decode_in_turns(self, part: Part, file: Any, group: int, at_once: int) -> list[Mapped]:
        """A table of each `at_once` columns, one after another in a temporary file."""
        scratch = Scratch()
        tables = []
        offset = 0
        for j in range(0, len(self.fields), at_once):
            fields = self.fields[j : j + at_once]
            table = Mapped(scratch, (0, _width(fields)), self.dtype, offset)
            for rows in self._decode(part, file, group, fields):
                if self.head is not None:
                    rows = rows[: self.head - table.shape[0]]
                table = table.extended(rows)
                offset += rows.nbytes
                if table.shape[0] == self.head:
                    break
            tables.append(table)
            arrow.pyarrow().default_memory_pool().release_unused()  # or it keeps several turns' buffers
        return tables

    def _decode(self, part: Part, file: Any, group: int, fields: Sequence[Column]) -> Iterator[np.ndarray]:
        def numbers(batch: Any, name: str, length: int) -> np.ndarray:
            if name in part.constants:
                return np.full((len(batch), length or 1), part.constants[name], self.dtype)
            return arrow.numbers(batch[name], name, length, self.dtype)

        stored = list(dict.fromkeys(name for name, _ in fields if name not in part.constants))
        for batch in file.iter_batches(_batch_rows(fields), [group], stored, use_threads=False):
            yield interleaved([numbers(batch, name, length) for name, length in fields])


@dataclass(frozen=True, repr=False, kw_only=True)
class Converted(RowGroups):
    """What a conversion makes of one column, which may be named by the parts' folders."""

    conversion: Conversion

    def _decode(self, part: Part, file: Any, group: int, fields: Sequence[Column]) -> Iterator[np.ndarray]:
        name, _ = fields[0]
        stored = [name] if name in file.schema_arrow.names else []
        for batch in file.iter_batches(CONVERTED_ROWS, [group], stored, use_threads=False):
            yield self.conversion(_column(part, batch, name))


def _column(part: Part, batch: Any, name: str) -> Any:
    if batch.schema.get_all_field_indices(name):
        return batch[name]
    return arrow.pyarrow().repeat(part.unstored_value(name), len(batch))


def _width(fields: Sequence[Column]) -> int:
    return sum(length or 1 for _, length in fields)


def _batch_rows(fields: Sequence[Column]) -> int:
    return max(BATCH_VALUES // _width(fields), FEWEST_BATCH_ROWS)


def _column_bytes(height: int) -> int:
    """What the reader of one column of a row group holds."""
    return int(np.clip(32 * height, 2**12, COLUMN_BYTES))


@dataclass(frozen=True)
class _Footers:
    """What the parts' footers tell."""

    fields: list[dict[str, Any]]  # each part's Arrow fields by name, without a pandas index
    repeated: set[str]  # the names that a part gives to several columns
    types: dict[str, list[Any]]  # those that each column has in any part, an index too
    first_groups: np.ndarray
    bounds: np.ndarray  # of the row groups of all parts
    first_schema: Any


def open_parquet(parts: Sequence[Part], choice: Chooser, schema: Any = None) -> Table:
    """Without a `schema`, the first part has the table's columns, and the others must have the chosen ones.

    With one, a column that a part lacks is empty there.
    """
    footers = _read_footers(parts)
    table_fields = _table_fields(footers, schema)
    names = list(table_fields)
    lengths = [arrow.vector_length(table_fields[name], _list_pieces(parts, footers, name)) for name in names]
    chosen = choice.fields(names, lengths)
    fields = tuple((names[j], lengths[j] or 0) for j in chosen.positions)
    for name, _ in fields:
        if name in footers.repeated:
            raise BadValueError(f"Several columns are named {name!r}. Rename them, or choose others.")
    copies = _copies(tuple(parts), footers, schema)
    if schema is None:
        _check_parts(parts, footers, fields, choice)
    else:
        parts = [
            Part(part.file, {name: part.constants.get(name) for name, _ in fields if name not in stored})
            for part, stored in zip(parts, footers.fields, strict=True)
        ]
    dtype = arrow.common_dtype(
        stored[name] for stored in [table_fields, *footers.fields] for name, _ in fields if name in stored
    )
    tallest = int(np.diff(footers.bounds).max(initial=0))
    array = RowGroups(
        parts=tuple(parts),
        first_groups=footers.first_groups,
        fields=fields,
        bounds=footers.bounds,
        shape=(int(footers.bounds[-1]), _width(fields)),
        dtype=dtype,
        reader_bytes=len(fields) * _column_bytes(tallest),
    )
    return Table(array, chosen.names, chosen.columns, copies, chosen.inventory)


def _read_footers(parts: Sequence[Part]) -> _Footers:
    fields: list[dict[str, Any]] = []
    repeated: set[str] = set()
    types: dict[str, list[Any]] = {}
    group_counts = []
    heights: list[int] = []
    first_schema = None
    for part in parts:
        with _parquet_file(part.file) as file:
            schema = file.schema_arrow
            stored = arrow.data_fields(schema).values()
            metadata = file.metadata
        if first_schema is None:
            first_schema = schema
        by_name = {column.name: column for column in stored}
        repeated.update(column.name for column in stored if by_name[column.name] is not column)
        if fields and by_name == fields[-1]:  # share one copy among thousands of like parts
            by_name = fields[-1]
        fields.append(by_name)
        for column in schema:
            seen = types.setdefault(column.name, [])
            if column.type not in seen:
                seen.append(column.type)
        group_counts.append(metadata.num_row_groups)
        heights.extend(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
    return _Footers(
        fields, repeated, types, np.cumsum([0, *group_counts]), np.cumsum([0, *heights]), first_schema
    )


def _table_fields(footers: _Footers, schema: Any) -> dict[str, Any]:
    """The table's Arrow fields by name. A column without a value in one part has its type from another."""
    fields = dict(footers.fields[0]) if schema is None else {column.name: column for column in schema}
    for name, column in fields.items():
        if column.type == "null":
            in_parts = (stored[name] for stored in footers.fields if name in stored)
            fields[name] = next((other for other in in_parts if other.type != "null"), column)
    return fields


def _list_pieces(parts: Sequence[Part], footers: _Footers, name: str) -> Iterator[Any]:
    """A column of lists, a few rows at a time."""
    for part, stored in zip(parts, footers.fields, strict=True):
        if name in stored and arrow.is_list(stored[name].type):
            with _parquet_file(part.file) as file:
                for batch in file.iter_batches(arrow.MEASURED_ROWS, columns=[name], use_threads=False):
                    yield batch[name]


def _check_parts(parts: Sequence[Part], footers: _Footers, fields: Sequence[Column], choice: Chooser) -> None:
    """Each later part must have numbers where the first has."""

    def fits(column: Any, length: int) -> bool:
        numeric = arrow.number_type(column) is not None and arrow.is_list(column.type) == bool(length)
        return numeric or column.type == "null"

    further: dict[str, None] = {}
    for part, stored in zip(parts[1:], footers.fields[1:], strict=True):
        unfit = [name for name, length in fields if name not in stored or not fits(stored[name], length)]
        if unfit:
            raise BadValueError(
                f"{part.file.name} has no numbers in {listed(unfit)}, though the folder's first file has. "
                "Choose other columns, or move that file away."
            )
        further |= dict.fromkeys(name for name in stored if name not in footers.fields[0])
    if further and not choice.is_given:
        warnings.warn(f"Columns that only some files have were left out: {listed(further)}.", stacklevel=2)


def _copies(parts: tuple[Part, ...], footers: _Footers, schema: Any) -> Copies:
    """Every column of any part, and the keys in the folders' names as text."""
    types = dict(footers.types) if schema is None else {column.name: [column.type] for column in schema}
    for part in parts:
        for key in part.keys:
            types.setdefault(key, [arrow.pyarrow().string()])
    names = tuple(types)
    converted = partial(_converted, parts, footers.first_groups, footers.bounds, names)
    copies = Copies(names, partial(_copy_batches, parts, types), converted=converted)
    return arrow.with_pandas_times(copies, footers.first_schema if schema is None else schema)


def _converted(
    parts: tuple[Part, ...],
    first_groups: np.ndarray,
    bounds: np.ndarray,
    names: Sequence[str],
    position: int,
    conversion: Conversion,
) -> Converted:
    return Converted(
        parts=parts,
        first_groups=first_groups,
        fields=((names[position], 0),),
        bounds=bounds,
        shape=(int(bounds[-1]), conversion.width),
        dtype=conversion.dtype,
        reader_bytes=_column_bytes(int(np.diff(bounds).max(initial=0))),
        conversion=conversion,
    )


def _copy_batches(
    parts: Sequence[Part], types: Mapping[str, list[Any]], positions: Sequence[int]
) -> Iterator[list[Any]]:
    common = {name: _common_type(types[name]) for name in pick(list(types), positions)}
    yield [arrow.pyarrow().nulls(0, kind) for kind in common.values()]
    for part in parts:
        with _parquet_file(part.file) as file:
            stored = [name for name in common if name in file.schema_arrow.names]
            for batch in file.iter_batches(COPIED_ROWS // 8, columns=stored, use_threads=False):
                yield [_column(part, batch, name).cast(kind) for name, kind in common.items()]


def _common_type(types: Sequence[Any]) -> Any:
    """The Arrow type that holds all of these, or else text."""
    pa = arrow.pyarrow()
    schemas = [pa.schema([("column", kind)]) for kind in types]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except (TypeError, ValueError):
        return pa.string()


@contextmanager
def _parquet_file(file: File) -> Iterator[Any]:
    parquet = arrow.pyarrow(".parquet")
    try:
        is_native = file.is_local and file.copy is None  # then Arrow reads it without the GIL
        with arrow.pyarrow().OSFile(file.path) if is_native else file.open() as stream:
            yield parquet.ParquetFile(
                stream,
                buffer_size=LOCAL_BUFFER_BYTES if file.is_local else REMOTE_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )
    except (UserError, MemoryError):
        raise
    except FileNotFoundError:
        check_unchanged(file.name, (), None)
    except Exception as error:  # each file system and codec has errors of its own
        raise StorageError(
            f"{file.name} could not be read as Parquet ({type(error).__name__}). Check that it is "
            "reachable, and restore it if it is damaged."
        ) from (error if file.is_local else None)
