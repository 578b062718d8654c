"""Parquet files, alone or as the parts of one table."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, StorageError, UserError, listed
from streamrobust._formats import arrow
from streamrobust._formats.categories import codes_of
from streamrobust._formats.contents import COPIED_ROWS, Chooser, Copies, Table, pick
from streamrobust._formats.files import File, Scratch
from streamrobust._formats.locations import check_unchanged
from streamrobust._formats.mapped import Mapped
from streamrobust._formats.sequential import BATCH_VALUES, Sequential

SUFFIXES, MAGIC = (".parquet", ".parq", ".pq"), b"PAR1"
COLUMN_BYTES = 3 * 2**20  # that the reader of a column holds at most: its dictionary and a page
FEWEST_AT_ONCE = 4  # columns; fewer would save less than the buffers take
BUFFER_BYTES = {True: 2**16, False: 2**20}  # read at once for each column, from a local file or not


@dataclass(frozen=True)
class Part:
    file: File
    constants: Mapping[str, Any] = field(default_factory=dict)  # the values of columns that it does not store
    keys: Mapping[str, str] = field(default_factory=dict)  # the same as text, from its folders' names


@dataclass(frozen=True, repr=False)
class RowGroups(Sequential):
    parts: tuple[Part, ...]
    first_groups: np.ndarray  # of each part, and the number of all
    fields: tuple[tuple[str, int], ...]  # each one's name, and the length of its vectors
    bounds: np.ndarray
    shape: tuple[int, ...]
    dtype: np.dtype
    reader_bytes: int  # columns that need more are decoded in turns, by way of a temporary file

    def within(self, room: int) -> "RowGroups":
        return replace(self, reader_bytes=min(self.reader_bytes, room))

    @property
    def portable(self) -> bool:
        return all(part.file.copy is None for part in self.parts)

    def batches(self, first: int) -> Iterator[np.ndarray]:
        for i in range(int(np.searchsorted(self.first_groups, first, "right")) - 1, len(self.parts)):
            part, (start, stop) = self.parts[i], self.first_groups[i : i + 2].tolist()
            with _parquet_file(part.file) as file:
                height = int(self.bounds[stop] - self.bounds[start])
                check_unchanged(part.file.name, (height,), (file.metadata.num_rows,))
                for number in range(max(first - start, 0), stop - start):
                    yield from self._group(part, file, number)

    def _group(self, part: Part, file: Any, number: int) -> Iterator[np.ndarray]:
        height, size = file.metadata.row_group(number).num_rows, max(BATCH_VALUES // self.shape[1], 64)
        at_once = max(self.reader_bytes // _column_bytes(height), FEWEST_AT_ONCE)
        if len(self.fields) <= at_once:
            yield from self._decoded(part, file, number, self.fields, size)
            return
        scratch, tables, offset = Scratch(), [], 0
        for j in range(0, len(self.fields), at_once):
            fields = self.fields[j : j + at_once]
            width = sum(length or 1 for _, length in fields)
            table = Mapped(scratch, (0, width), self.dtype, offset)
            for rows in self._decoded(part, file, number, fields, max(BATCH_VALUES // width, 64)):
                table, offset = table.extended(rows), offset + rows.nbytes
            tables.append(table)
        for start in range(0, height, size):
            yield np.hstack([table[(slice(start, start + size),)] for table in tables])

    def _decoded(
        self, part: Part, file: Any, number: int, fields: Sequence[tuple[str, int]], size: int
    ) -> Iterator[np.ndarray]:
        stored = list(dict.fromkeys(name for name, _ in fields if name not in part.constants))
        for batch in file.iter_batches(size, [number], stored, use_threads=False):
            yield arrow.side_by_side(
                np.full((len(batch), length or 1), part.constants[name], self.dtype)
                if name in part.constants
                else arrow.numbers(batch[name], name, length, self.dtype)
                for name, length in fields
            )


@dataclass(frozen=True, repr=False, kw_only=True)
class Codes(RowGroups):
    """Those of the categories in one column, which may be named by the parts' folders."""

    codes: Mapping[str, int]

    @classmethod
    def of(
        cls,
        parts: tuple[Part, ...],
        groups: np.ndarray,
        bounds: np.ndarray,
        names: Sequence[str],
        j: int,
        codes: Mapping[str, int],
    ) -> "Codes":
        return cls(
            parts, groups, ((names[j], 0),), bounds, (int(bounds[-1]), 1), np.dtype("i2"), 0, codes=codes
        )

    def _decoded(
        self, part: Part, file: Any, number: int, fields: Sequence[tuple[str, int]], size: int
    ) -> Iterator[np.ndarray]:
        stored = [name] if (name := fields[0][0]) in file.schema_arrow.names else []
        given = {**part.keys, **part.constants}.get(name)
        for batch in file.iter_batches(COPIED_ROWS, [number], stored, use_threads=False):
            column = batch[name] if stored else arrow.pyarrow().repeat(given, len(batch))
            yield codes_of(column, self.codes)[:, None]


def _column_bytes(height: int) -> int:
    return int(np.clip(32 * height, 2**12, COLUMN_BYTES))


def open_parquet(parts: Sequence[Part], choice: Chooser, schema: Any = None) -> Table:
    """Without a `schema`, the first part has the table's columns, and the others must have the chosen ones.

    With one, a column that a part lacks is empty there.
    """
    kinds: list[dict[str, Any]] = []
    heights: list[list[int]] = []
    repeated: set[str] = set()
    every: dict[str, dict[Any, None]] = defaultdict(dict)  # the types that each column has, an index too
    for part in parts:
        with _parquet_file(part.file) as file:
            stored, metadata = list(arrow.data_fields(file.schema_arrow).values()), file.metadata
            for one in file.schema_arrow if schema is None else ():
                every[one.name][one.type] = None
        own = {field.name: field for field in stored}
        repeated |= {field.name for field in stored if own[field.name] is not field}
        kinds.append(kinds[-1] if kinds and own == kinds[-1] else own)
        heights.append([metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)])
    known = kinds[0] if schema is None else {field.name: field for field in schema}
    # A column without a value in one part has no type there.
    known = {
        name: next((own[name] for own in kinds if name in own and own[name].type != "null"), first)
        if first.type == "null"
        else first
        for name, first in known.items()
    }
    names = list(known)
    lengths = [arrow.vector_length(known[name], _pieces(parts, kinds, name)) for name in names]
    chosen = choice.fields(names, lengths)
    fields = tuple((names[j], lengths[j] or 0) for j in chosen.positions)
    if twice := [name for name, _ in fields if name in repeated]:
        raise BadValueError(f"Several columns are named {twice[0]!r}. Rename them, or choose others.")
    for one in schema or ():
        every[one.name][one.type] = None
    for key in dict.fromkeys(key for part in parts for key in part.keys if key not in every):
        every[key][arrow.pyarrow().string()] = None
    bounds = np.cumsum([0, *(height for part in heights for height in part)])
    groups = np.cumsum([0, *map(len, heights)])
    coded = partial(Codes.of, tuple(parts), groups, bounds, tuple(every))
    copies = Copies(tuple(every), partial(_copied, tuple(parts), dict(every)), coded=coded)
    if schema is None:
        _check_parts(parts, kinds, fields, choice)
    else:
        parts = [
            Part(part.file, {name: part.constants.get(name) for name, _ in fields if name not in own})
            for part, own in zip(parts, kinds, strict=True)
        ]
    dtype = arrow.common_dtype(own.get(name, known[name]) for own in [known, *kinds] for name, _ in fields)
    shape = int(bounds[-1]), sum(length or 1 for _, length in fields)
    held = len(fields) * _column_bytes(int(np.diff(bounds).max(initial=0)))
    array = RowGroups(tuple(parts), groups, fields, bounds, shape, dtype, held)
    return Table(array, chosen.names, chosen.columns, copies)


def _copied(parts: Sequence[Part], every: Mapping[str, Any], positions: Sequence[int]) -> Iterator[list[Any]]:
    """Each column has the type that holds those of all parts, or else is text."""
    pa, types = arrow.pyarrow(), {}
    for name in pick(list(every), positions):
        try:
            schemas = [pa.schema([(name, kind)]) for kind in every[name]]
            types[name] = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except (TypeError, ValueError):
            types[name] = pa.string()
    yield [pa.nulls(0, kind) for kind in types.values()]
    for part in parts:
        with _parquet_file(part.file) as file:
            stored, given = (
                [name for name in types if name in file.schema_arrow.names],
                {**part.keys, **part.constants},
            )
            for batch in file.iter_batches(COPIED_ROWS // 8, columns=stored, use_threads=False):
                columns = (
                    batch[name] if name in stored else pa.repeat(given.get(name), len(batch))
                    for name in types
                )
                yield [column.cast(kind) for column, kind in zip(columns, types.values(), strict=True)]


def _pieces(parts: Sequence[Part], kinds: Sequence[dict[str, Any]], name: str) -> Iterator[Any]:
    for part, own in zip(parts, kinds, strict=True):
        if name in own and arrow.is_list(own[name].type):
            with _parquet_file(part.file) as file:
                batches = file.iter_batches(arrow.MEASURED_ROWS, columns=[name], use_threads=False)
                yield from (batch[name] for batch in batches)


def _check_parts(
    parts: Sequence[Part], kinds: Sequence[dict[str, Any]], fields: Sequence[tuple[str, int]], choice: Chooser
) -> None:
    def fits(field: Any, length: int) -> bool:
        numeric = arrow.number_type(field) is not None and arrow.is_list(field.type) == bool(length)
        return numeric or field.type == "null"

    further: dict[str, None] = {}
    for part, own in islice(zip(parts, kinds, strict=True), 1, None):
        if unfit := [name for name, length in fields if name not in own or not fits(own[name], length)]:
            raise BadValueError(
                f"{part.file.name} has no numbers in {listed(unfit)}, though the folder's first file has. "
                "Choose other columns, or move that file away."
            )
        further |= dict.fromkeys(name for name in own if name not in kinds[0])
    if further and not choice.is_given:
        warnings.warn(f"Columns that only some files have were left out: {listed(further)}.", stacklevel=2)


@contextmanager
def _parquet_file(file: File) -> Iterator[Any]:
    parquet = arrow.pyarrow(".parquet")
    try:
        with file.open() as stream:
            yield parquet.ParquetFile(
                stream,
                buffer_size=BUFFER_BYTES[file.is_local],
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
