"""The commands' outputs: results and filled tables beside the input's own columns, and plain copies."""

import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import zarr

from streamrobust._engine.rowwise import RowFunction, on_blocks
from streamrobust._engine.storing import Job, store_rows
from streamrobust._errors import BadValueError, listed
from streamrobust._io.kept import Kept
from streamrobust._io.output import FILE, MARK, check_array_name, staged
from streamrobust._io.sources import Source
from streamrobust._io.tables import is_text, output_kind, table_module, write_file, write_vectors
from streamrobust._io.writers import (
    CAUSE,
    CAUSES,
    FILLED,
    FILLED_KIND,
    FIRST_GAP,
    FORMAT_VERSION,
    GRID_VERSION,
    RESULT_KIND,
    TABLE_KIND,
    WORST_COLUMN,
    Shape,
    Writer,
    as_records,
    consolidate,
    fields_of,
)


def write_copy(source: Source, job: Job) -> None:
    shape = Shape(source.image_shape or (source.n_rows,), None, source.labels)
    with staged(job.out, TABLE_KIND, job.overwrite) as place:
        store_rows(source, _whole_rows, place, _marks(TABLE_KIND), shape, job)


def _whole_rows(rows: np.ndarray) -> np.ndarray:
    return as_records({FILLED: rows})


def _marks(kind: str) -> dict[str, Any]:
    return {MARK: kind, "format_version": FORMAT_VERSION}


def _shape(source: Source, job: Job) -> Shape:
    grid = None if output_kind(job.out, "") == FILE else source.grid
    return Shape(source.image_shape or (source.n_rows,), grid, source.labels)


def write_results(
    source: Source, function: RowFunction, attributes: dict, kept: Kept | None, job: Job
) -> Counter:
    """Each row's record. Returns the writer's counts."""
    shape, function = _shape(source, job), partial(_with_first_gaps, function)
    if kept and source.image_shape and output_kind(job.out, "") != FILE:
        if others := [
            name for name in kept.names if name not in (shape.grid.coordinates if shape.grid else ())
        ]:
            raise BadValueError(
                f"An image's result in Zarr keeps only its coordinates, not {listed(others)}. "
                "Write Parquet or CSV."
            )
        kept = None
    attributes = _marks(RESULT_KIND) | attributes | ({"format_version": GRID_VERSION} if shape.grid else {})
    fields = on_blocks(source, function)[1].dtype.names or ()
    with _result(job, shape, [*fields, "row", *["column"] * bool(source.image_shape)], kept) as (
        place,
        finish,
    ):
        writer, counts = store_rows(source, function, place, attributes, shape, job)
        finish(writer)
    return counts


def write_chosen(
    source: Source, numbers: np.ndarray, records: np.ndarray, attributes: dict, kept: Kept | None, job: Job
) -> None:
    """The records of the rows with these numbers, which come first among the fields."""
    places = np.unravel_index(numbers, source.image_shape or source.n_rows or 1)
    fields = dict(zip(("row", "column"), places, strict=False)) | fields_of(records)
    records, shape = as_records(fields), Shape((len(numbers),), None, source.labels)
    with _result(job, shape, list(fields), kept and kept.rows(numbers)) as (place, finish):
        writer = Writer(place, _marks(RESULT_KIND) | attributes, shape, records[:0])
        writer(0, records)
        finish(writer)


def _with_first_gaps(function: RowFunction, rows: np.ndarray) -> np.ndarray:
    fields, first = fields_of(function(rows)), np.full(len(rows), -1, "i4")
    gaps = ~np.isfinite(rows[fields["missing"]])
    first[fields["missing"]] = np.where(gaps.any(1), gaps.argmax(1), -1)
    return as_records(fields | {FIRST_GAP: first})


@contextmanager
def _result(
    job: Job, shape: Shape, fields: Sequence[str], kept: Kept | None
) -> Iterator[tuple[Any, Callable[[Writer], None]]]:
    """A place for the writer, and the function that then makes the result of it."""
    names, kind = _renamed(kept.names if kept else (), fields), output_kind(job.out, RESULT_KIND)
    for name in names if kind != FILE else ():
        check_array_name(name)
    kept = kept.typed() if kept and not is_text(job.out) else kept

    def in_place(writer: Writer) -> None:
        if kept:
            write_vectors(writer.group, shape.rows[0], names, kept.batches)
        if kept or shape.grid:
            consolidate(writer.group)

    def exported(writer: Writer) -> None:
        def pieces() -> Iterator[list[Any]]:
            pa, take = table_module(), kept.in_step() if kept else lambda count: []
            for block in writer.blocks():
                if (worst := block.get(WORST_COLUMN)) is not None:
                    block[WORST_COLUMN] = pa.array(list(shape.columns)).take(pa.array(worst, mask=worst < 0))
                if CAUSE in block:
                    block[CAUSE] = pa.array(CAUSES).take(block[CAUSE])
                yield [*take(len(block["missing"])), *block.values()]

        own = list(next(writer.blocks()))
        write_file(place, job.out, [*names, *own], lambda: ([_arrow(c) for c in piece] for piece in pieces()))

    with staged(job.out, kind, job.overwrite) as place:
        if kind != FILE:
            yield place, in_place
        else:  # chunks finish in any order, and a file must be written in order
            with tempfile.TemporaryDirectory(dir=place.parent) as folder:
                yield folder, exported


def _arrow(column: Any) -> Any:
    return table_module().array(column) if isinstance(column, np.ndarray) else column


def _renamed(names: Sequence[str], taken: Sequence[str]) -> list[str]:
    result = []
    for name in names:
        new = name
        while new in taken or (new != name and new in names):
            new = f"input_{new}"
        if new != name:
            warnings.warn(f"The result has its own {name!r}, so the input's is named {new!r}.", stacklevel=2)
        result.append(new)
    return result


def write_filled(source: Source, function: RowFunction, keep: Sequence[str] | None, job: Job) -> Counter:
    """The filled columns in their places among the table's others, or among those that `keep` names."""
    shape, kind = _shape(source, job), output_kind(job.out, FILLED_KIND)
    names, origins, kept = _layout(source, () if keep is None and source.image_shape else keep)
    with staged(job.out, kind, job.overwrite) as place:
        if kind != FILE and (kept is None or source.image_shape):
            writer, counts = store_rows(source, function, place, _marks(kind), shape, job)
            if shape.grid:
                consolidate(writer.group)
            return counts
        for name in names if kind != FILE else ():
            check_array_name(name)
        kept = kept.typed() if kept and not is_text(job.out) else kept
        with tempfile.TemporaryDirectory(dir=getattr(place, "parent", None)) as folder:
            writer, counts = store_rows(source, function, folder, {}, shape, job)

            def pieces() -> Iterator[list[Any]]:
                take = kept.in_step() if kept else lambda count: []
                for block in writer.blocks():
                    filled = block.pop(FILLED)
                    columns = [*filled.T, *take(len(filled))]
                    yield [_arrow(column) for column in (*block.values(), *(columns[j] for j in origins))]

            if kind == FILE:
                write_file(place, job.out, ["row", "column"] * bool(source.image_shape) + names, pieces)
            else:
                group = zarr.create_group(place, attributes=_marks(kind), zarr_format=3)
                write_vectors(group, source.n_rows, names, pieces)
                consolidate(group)
    return counts


def _layout(source: Source, keep: Sequence[str] | None) -> tuple[list[str], list[int], Kept | None]:
    """The output's names, and where each comes from: among the filled columns, and then the kept ones."""
    used, stored = list(source.used), source.copies.names if source.copies else ()
    Kept.of(source, keep or ())
    origins: list[int] = []
    copied: list[int] = []
    for position, name in enumerate(stored):
        own = [j for j, one in enumerate(used) if name in (one, one.rpartition("[")[0]) and j not in origins]
        if own:
            origins += own[:1] if used[own[0]] == name else own
        elif keep is None or name in keep:
            origins.append(len(used) + len(copied))
            copied.append(position)
    origins += sorted(set(range(len(used))) - set(origins))
    names = used + [stored[position] for position in copied]
    return [names[j] for j in origins], origins, Kept.at(source, copied) if copied else None
