"""Arrow's columns of numbers and of vectors: in tables in memory, and in Feather and Arrow files."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, require
from streamrobust._formats.contents import COPIED_ROWS, Chooser, Conversion, Copies, Fields, Table
from streamrobust._formats.files import File, opening
from streamrobust._formats.locations import check_unchanged
from streamrobust._formats.sequential import BATCH_VALUES, Sequential
from streamrobust._formats.stamps import file_stamp, joined_stamp
from streamrobust._kernels.interleaving import interleaved

MEASURED_ROWS = 1024  # tell whether a column's lists are vectors of one length


def pyarrow(part: str = "") -> Any:
    return require(f"pyarrow{part}", "tables", "Reading Parquet, Arrow or text tables")


def data_fields(schema: Any) -> dict[int, Any]:
    """All but a pandas frame's index, by position."""
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    return {j: field for j, field in enumerate(schema) if field.name not in index}


def with_pandas_times(copies: Copies, schema: Any) -> Copies:
    """The copies, with what pandas noted in the schema of a frame's times."""
    frequencies = {field.name: frequency for field in schema if (frequency := _frequency(field))}
    copies = replace(copies, frequencies=frequencies)
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    if len(index) != 1 or index[0] not in copies.names or index[0] not in schema.names:
        return copies
    types = pyarrow(".types")
    kind = schema.field(index[0]).type
    has_times = types.is_timestamp(kind) or types.is_duration(kind) or index[0] in frequencies
    return replace(copies, time_index=copies.names.index(index[0])) if has_times else copies


def _frequency(field: Any) -> str | None:
    """That of a column of periods. Arrow knows their type only once pandas has converted some."""
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    return getattr(field.type, "freq", None)


def number_type(field: Any) -> Any:
    """The type of a column's numbers, or of those in its lists; None if it holds neither."""
    types = pyarrow(".types")
    if (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":  # stored as integers
        return None
    kind = _storage(field.type).value_type if is_list(field.type) else field.type
    tests = types.is_integer, types.is_floating, types.is_boolean, types.is_decimal
    return kind if any(test(kind) for test in tests) else None


def is_list(kind: Any) -> bool:
    types = pyarrow(".types")
    storage = _storage(kind)
    return types.is_list(storage) or types.is_large_list(storage) or types.is_fixed_size_list(storage)


def _storage(kind: Any) -> Any:
    """The plain type beneath an extension type."""
    return getattr(kind, "storage_type", kind)


def _lengths(column: Any) -> np.ndarray:
    lists = column.cast(_storage(column.type))
    return pyarrow(".compute").list_value_length(lists).fill_null(0).to_numpy()


def vector_length(field: Any, pieces: Iterable[Any]) -> int | None:
    """As `Chooser.fields` takes it. For a column of lists, the first piece that has a list tells."""
    if number_type(field) is None:
        return None
    if not is_list(field.type):
        return 0
    for piece in pieces:
        lengths = _lengths(piece)
        found = np.unique(lengths[lengths > 0][:MEASURED_ROWS])
        if len(found):
            return int(found[0]) if len(found) == 1 else None
    return None


def common_dtype(fields: Iterable[Any]) -> np.dtype:
    return np.dtype("f4" if all(number_type(field) == "float32" for field in fields) else "f8")


def numbers(column: Any, name: str, length: int, dtype: np.dtype) -> np.ndarray:
    """A row for each cell. A null, or an empty list, becomes NaN."""
    if not length or column.type == "null":
        kind = pyarrow().from_numpy_dtype(dtype)
        floats = column if column.type == kind else column.cast(kind, safe=False)
        values = floats.to_numpy(zero_copy_only=False)[:, None]
        return np.broadcast_to(values, (len(values), length)) if length else values
    lengths = _lengths(column)
    others = np.setdiff1d(lengths, [0, length])
    if len(others):
        raise BadValueError(
            f"The lists in {name!r} have {length:,} numbers, but one has {others[0]:,}. Mend it, or choose "
            "other columns."
        )
    flat = pyarrow(".compute").list_flatten(column.cast(_storage(column.type)))
    rows = np.full((len(column), length), np.nan, dtype)
    rows[lengths > 0] = numbers(flat, name, 0, dtype).reshape(-1, length)
    return rows


def _rows(batch: Any, fields: Sequence[tuple[int, int]], dtype: np.dtype) -> np.ndarray:
    """`fields` are positions, each with the length of its vectors."""
    return interleaved([numbers(batch.column(j), batch.field(j).name, length, dtype) for j, length in fields])


def _choose(
    schema: Any, pieces: Callable[[int], Iterable[Any]], choice: Chooser
) -> tuple[tuple[tuple[int, int], ...], np.dtype, Fields]:
    """The fields to read, as `_rows` takes them. `pieces` gives those of the column at a position."""
    shown = list(data_fields(schema))
    lengths = [vector_length(schema.field(j), pieces(j)) for j in shown]
    chosen = choice.fields([schema.field(j).name for j in shown], lengths)
    fields = tuple((shown[i], lengths[i] or 0) for i in chosen.positions)
    return fields, common_dtype(schema.field(j) for j, _ in fields), chosen


def open_arrow_table(data: Any, choice: Chooser) -> Table:
    """Any object that offers Arrow's stream interface."""
    table = pyarrow().table(data)
    fields, dtype, chosen = _choose(table.schema, lambda j: table.column(j).chunks, choice)
    copies = Copies(tuple(table.column_names), lambda positions: iter([table.select(positions).columns]))
    return Table(
        _rows(table, fields, dtype),
        chosen.names,
        chosen.columns,
        with_pandas_times(copies, table.schema),
        chosen.inventory,
    )


@dataclass(frozen=True, repr=False)
class RecordBatches(Sequential):
    file: File
    size: int  # of the file
    fields: tuple[tuple[int, int], ...]
    bounds: np.ndarray
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]
    remedy = "save it in smaller record batches, or as Parquet"

    def stamp(self) -> str | None:
        return joined_stamp([file_stamp(self.file), self.fields])

    def verify(self) -> None:
        path = Path(self.file.path)
        size_now = f"{path.stat().st_size:,} bytes" if path.exists() else None
        check_unchanged(self.file.name, f"{self.size:,} bytes", size_now)

    def batches(self, first: int) -> Iterator[np.ndarray]:
        self.verify()
        step = max(BATCH_VALUES // self.shape[1], 1)
        read = sorted({j for j, _ in self.fields})
        fields = [(read.index(j), length) for j, length in self.fields]
        with _reader(self.file, read) as reader:
            for batch in _batches(reader, first):
                for start in range(0, len(batch), step):
                    yield _rows(batch[start : start + step], fields, self.dtype)


class ConvertedBatches(Sequential):
    """What a conversion makes of one column of the file that `table` is read from."""

    def __init__(self, table: RecordBatches, position: int, conversion: Conversion) -> None:
        self._table = table
        self._position = position
        self._conversion = conversion
        self.bounds = table.bounds
        self.shape = (table.shape[0], conversion.width)
        self.chunks = (table.chunks[0], conversion.width)
        self.dtype = conversion.dtype

    def batches(self, first: int) -> Iterator[np.ndarray]:
        self._table.verify()
        with _reader(self._table.file, [self._position]) as reader:
            for batch in _batches(reader, first):
                for start in range(0, len(batch), COPIED_ROWS):
                    yield self._conversion(batch.column(0)[start : start + COPIED_ROWS])


@contextmanager
def _reader(file: File, columns: Sequence[int] = ()) -> Iterator[Any]:
    ipc = pyarrow(".ipc")
    with opening(file, "Arrow"), pyarrow().OSFile(file.path) as stream:
        is_file = stream.read_at(6, 0) == b"ARROW1"
        stream.seek(0)
        options = ipc.IpcReadOptions(included_fields=list(columns), use_threads=False)
        open_reader = ipc.open_file if is_file else ipc.open_stream
        yield open_reader(stream, options=options)


def _batches(reader: Any, first: int = 0) -> Iterator[Any]:
    if hasattr(reader, "get_batch"):
        return map(reader.get_batch, range(first, reader.num_record_batches))
    return iter(reader)


def open_feather(file: File, choice: Chooser) -> Table:
    """A file in Arrow's stream format has no index, and so is one run of rows."""

    def pieces(j: int) -> Iterator[Any]:
        with _reader(file, [j]) as reader:
            yield from (batch.column(0) for batch in _batches(reader))

    with _reader(file) as reader:
        schema = reader.schema
        has_index = hasattr(reader, "get_batch")
    fields, dtype, chosen = _choose(schema, pieces, choice)
    narrowest, _ = min(fields, key=lambda field: field[1])
    heights = [len(piece) for piece in pieces(narrowest)]
    run_heights = heights if has_index else [sum(heights)]
    width = sum(length or 1 for _, length in fields)
    array = RecordBatches(
        file=file,
        size=Path(file.path).stat().st_size,
        fields=fields,
        bounds=np.cumsum([0, *run_heights]),
        shape=(sum(heights), width),
        dtype=dtype,
        chunks=(max(heights, default=1), width),
    )
    copies = Copies(
        tuple(schema.names), partial(_copy_batches, file), converted=partial(ConvertedBatches, array)
    )
    return Table(array, chosen.names, chosen.columns, with_pandas_times(copies, schema), chosen.inventory)


def _copy_batches(file: File, positions: Sequence[int]) -> Iterator[list[Any]]:
    read = sorted(positions)
    with _reader(file, read) as reader:
        for batch in chain([reader.schema.empty_table()], _batches(reader)):
            yield [batch.column(read.index(j)) for j in positions]
