"""The commands' outputs: results beside the input's own columns, and plain copies."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from streamrobust._engine.history import Trailing
from streamrobust._engine.in_order import records_in_order
from streamrobust._engine.maps import write_result_map
from streamrobust._engine.rowwise import RowFunction, on_blocks
from streamrobust._engine.storing import Job, store_rows
from streamrobust._errors import BadValueError, listed
from streamrobust._io.kept import Kept
from streamrobust._io.output import FILE, MARK, check_array_name, staged
from streamrobust._io.result_formats import (
    RESULT_KIND,
    TABLE_KIND,
    is_geotiff,
    is_text,
    output_kind,
    table_module,
)
from streamrobust._io.sources import Source
from streamrobust._io.tables import write_file, write_vectors
from streamrobust._io.writers import (
    CAUSE,
    CAUSES,
    FILLED,
    FIRST_GAP,
    FORMAT_VERSION,
    GRID_VERSION,
    WORST_COLUMN,
    Shape,
    Writer,
    as_records,
    consolidate,
    counts_of,
    fields_of,
    stored_fields,
)

Fields = dict[str, np.ndarray]  # of some rows' records


def write_copy(source: Source, job: Job) -> None:
    shape = Shape(source.image_shape or (source.n_rows,), None, source.labels)
    with staged(job.out, TABLE_KIND, job.overwrite) as place:
        store_rows(source, _whole_rows, place, marks_of(TABLE_KIND), shape, job)


def _whole_rows(rows: np.ndarray) -> np.ndarray:
    return as_records({FILLED: rows})


def marks_of(kind: str) -> dict[str, Any]:
    return {MARK: kind, "format_version": FORMAT_VERSION}


def _is_file(job: Job) -> bool:
    """Whether the output is Parquet or text, and not a Zarr store."""
    return output_kind(job.out, "") == FILE


def shape_of(source: Source, job: Job) -> Shape:
    grid = None if _is_file(job) else source.grid
    return Shape(source.image_shape or (source.n_rows,), grid, source.labels)


def write_results(
    source: Source, function: RowFunction, attributes: dict, kept: Kept | None, job: Job
) -> Counter:
    """Each row's record. Returns the writer's counts."""
    if not isinstance(function, Trailing):  # a monitor scores rows with gaps, so no gap needs to be named
        function = partial(_with_first_gaps, function)
    if is_geotiff(job.out):
        return write_result_map(source, function, attributes, job)
    _, empty = on_blocks(source, function)
    fields = [*fields_of(empty), *(["row", "column"] if source.image_shape else ["row"])]
    if _is_file(job):
        counts: Counter = Counter()
        blocks = _counted(records_in_order(source, function, job), counts)
        if source.image_shape:
            blocks = _with_places(blocks, source.image_shape)
        _write_table(blocks, fields, source.labels, kept, job)
        return counts
    shape = shape_of(source, job)
    if kept and source.image_shape:
        _require_coordinates(kept, shape)
        kept = None  # the writer copies the grid's coordinates anyway
    attributes = marks_of(RESULT_KIND) | attributes
    if shape.grid:
        attributes["format_version"] = GRID_VERSION
    with _result_store(job, shape, fields, kept) as (place, finish):
        writer, counts = store_rows(source, function, place, attributes, shape, job)
        finish(writer)
    return counts


def _counted(pieces: Iterable[np.ndarray], counts: Counter) -> Iterator[Fields]:
    """The fields that are to be written. The `counts` grow meanwhile."""
    for records in pieces:
        counts.update(counts_of(records))
        yield stored_fields(records)


def _with_places(blocks: Iterable[Fields], image_shape: tuple[int, ...]) -> Iterator[Fields]:
    """An image's pixels get their row and column."""
    start = 0
    for block in blocks:
        stop = start + len(block["missing"])
        rows, columns = np.divmod(np.arange(start, stop), image_shape[1])
        yield {"row": rows, "column": columns, **block}
        start = stop


def _require_coordinates(kept: Kept, shape: Shape) -> None:
    coordinates = shape.grid.coordinates if shape.grid else {}
    others = [name for name in kept.names if name not in coordinates]
    if others:
        raise BadValueError(
            f"An image's result in Zarr keeps only its coordinates, not {listed(others)}. "
            "Write Parquet or CSV."
        )


def write_chosen(
    source: Source, numbers: np.ndarray, records: np.ndarray, attributes: dict, kept: Kept | None, job: Job
) -> None:
    """The records of the rows with these numbers, which come first among the fields."""
    places = np.unravel_index(numbers, source.image_shape or source.n_rows or 1)
    fields = dict(zip(("row", "column"), places, strict=False)) | fields_of(records)
    records = as_records(fields)
    shape = Shape((len(numbers),), None, source.labels)
    if kept:
        kept = kept.rows(numbers)
    if _is_file(job):
        _write_table(iter([stored_fields(records)]), list(fields), source.labels, kept, job)
        return
    with _result_store(job, shape, list(fields), kept) as (place, finish):
        writer = Writer(place, marks_of(RESULT_KIND) | attributes, shape, records[:0])
        writer(0, records)
        finish(writer)


def _with_first_gaps(function: RowFunction, rows: np.ndarray) -> np.ndarray:
    """The function's records, with the position of the first gap in each row that it calls missing."""
    fields = fields_of(function(rows))
    missing = fields["missing"]
    gaps = ~np.isfinite(rows[missing])
    first_gaps = np.full(len(rows), -1, "i4")
    first_gaps[missing] = np.where(gaps.any(1), gaps.argmax(1), -1)
    return as_records(fields | {FIRST_GAP: first_gaps})


@contextmanager
def _result_store(
    job: Job, shape: Shape, fields: Sequence[str], kept: Kept | None
) -> Iterator[tuple[Any, Callable[[Writer], None]]]:
    """A place for the writer, and the function that then adds the kept columns to what it wrote."""
    kept_names = _avoid_clashes(kept.names if kept else (), fields)
    for name in kept_names:
        check_array_name(name)
    if kept:
        kept = kept.typed()

    def finish(writer: Writer) -> None:
        if kept:
            write_vectors(writer.group, shape.rows[0], kept_names, kept.batches)
        if kept or shape.grid:
            consolidate(writer.group)

    with staged(job.out, RESULT_KIND, job.overwrite) as place:
        yield place, finish


def _write_table(
    blocks: Iterator[Fields], fields: Sequence[str], labels: Sequence[str | int], kept: Kept | None, job: Job
) -> None:
    """Write Parquet or text as the blocks come. No kept column may be named as one of the `fields`."""
    kept_names = _avoid_clashes(kept.names if kept else (), fields)
    if kept and not is_text(job.out):
        kept = kept.typed()
    with staged(job.out, FILE, job.overwrite) as place:
        first = next(blocks)
        pieces = partial(_result_pieces, chain([first], blocks), labels, kept)
        floats = [name for name, values in first.items() if values.dtype.kind == "f"]
        write_file(place, job.out, [*kept_names, *first], pieces, distinct=floats)


def _result_pieces(
    blocks: Iterable[Fields], labels: Sequence[str | int], kept: Kept | None
) -> Iterator[list[Any]]:
    """The kept columns and the result's own, with names in place of the codes of columns and causes."""
    pa = table_module()
    take_kept = _in_step(kept)
    for block in blocks:
        if WORST_COLUMN in block:
            worst = block[WORST_COLUMN].copy()
            block[WORST_COLUMN] = pa.array(list(labels)).take(pa.array(worst, mask=worst < 0))
        if CAUSE in block:
            block[CAUSE] = pa.array(CAUSES).take(_arrow(block[CAUSE]))
        columns = [*take_kept(len(block["missing"])), *block.values()]
        yield [_arrow(column) for column in columns]


def _in_step(kept: Kept | None) -> Callable[[int], list[Any]]:
    return kept.in_step() if kept else lambda count: []


def _arrow(column: Any) -> Any:
    """A field lies strided and unaligned among its records, so it is copied first."""
    return table_module().array(column.copy()) if isinstance(column, np.ndarray) else column


def _avoid_clashes(names: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The kept columns' names, with a prefix for each that the result has too."""
    result = []
    for name in names:
        new = name
        while new in taken or (new != name and new in names):
            new = f"input_{new}"
        if new != name:
            warnings.warn(f"The result has its own {name!r}, so the input's is named {new!r}.", stacklevel=2)
        result.append(new)
    return result
