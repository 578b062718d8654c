"""The output of `impute`: the input's table, with fills in its gaps and every other cell as it was."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import zarr

from streamrobust._engine.filling import filled_records
from streamrobust._engine.maps import write_filled_map
from streamrobust._engine.outputs import marks_of, shape_of
from streamrobust._engine.rowwise import RowFunction
from streamrobust._engine.storing import Job, store_rows
from streamrobust._formats.arrow import is_list, number_type
from streamrobust._formats.contents import Footer
from streamrobust._io.fills import arrow_with_fills
from streamrobust._io.kept import Kept
from streamrobust._io.output import FILE, check_array_name, staged
from streamrobust._io.result_formats import FILLED_KIND, is_geotiff, is_text, output_kind, table_module
from streamrobust._io.sources import Source
from streamrobust._io.tables import write_file, write_vectors
from streamrobust._io.text_fills import (
    TextKind,
    text_kinds,
    text_with_fills,
    typed_with_fills,
    write_verbatim,
)
from streamrobust._io.writers import FILLED, Writer, consolidate


@dataclass(frozen=True)
class Column:
    """One column of the output. It is copied from the input, taken from the filled rows, or made of both."""

    name: str
    position: int | None = None  # among the input's columns, if its cells are read again
    place: int | list[int] | None = None  # in the filled rows; a list for a column of vectors
    merge: Callable[[Any, np.ndarray], Any] | None = None  # puts the fills into the input's cells
    arrow_type: Any = None  # to which it is cast

    def cells(self, copied: dict[int, Any], filled: np.ndarray) -> Any:
        if self.position is None:
            cells = table_module().array(filled[:, self.place])
        elif self.merge is None:
            cells = copied[self.position]
        else:
            cells = self.merge(copied[self.position], filled[:, self.place])
        return cells if self.arrow_type is None else cells.cast(self.arrow_type)


def write_filled(
    source: Source, impute: RowFunction, keep: Sequence[str] | None, job: Job, is_workbook: bool
) -> Counter:
    """The filled columns in their places among the table's others, or among those that `keep` names.

    A workbook is read as text, but its texts are no formulas, and would become some if copied into a CSV.
    """
    rows, function = filled_records(source, impute)
    if is_geotiff(job.out):
        return write_filled_map(rows, function, job)
    shape = shape_of(source, job)
    kind = output_kind(job.out, FILLED_KIND)
    is_verbatim = bool(source.copies and source.copies.are_text) and is_text(job.out) and not is_workbook
    footer = source.copies.footer if source.copies else None
    # A column's type must hold its summaries too, but text has no types.
    columns = _output_columns(source if is_verbatim else _with_footer(source), keep, job.out, is_verbatim)
    names = [column.name for column in columns]
    is_one_array = source.image_shape or (not footer and all(column.position is None for column in columns))
    with staged(job.out, kind, job.overwrite) as place:
        if kind != FILE and is_one_array:
            writer, counts = store_rows(rows, function, place, marks_of(kind), shape, job)
            if shape.grid:
                consolidate(writer.group)
            return counts
        if kind != FILE:
            for name in names:
                check_array_name(name)
        with tempfile.TemporaryDirectory(dir=getattr(place, "parent", None)) as folder:
            writer, counts = store_rows(rows, function, folder, {}, shape, job)
            pieces = partial(_pieces, source, writer, columns, is_verbatim)
            if is_verbatim:
                write_verbatim(place, job.out, names, pieces)
            elif kind == FILE:
                places = ["row", "column"] if source.image_shape else []
                write_file(place, job.out, places + names, pieces)
            else:
                group = zarr.create_group(place, attributes=marks_of(kind), zarr_format=3)
                n_rows = source.n_rows + (len(footer.values) if footer else 0)
                write_vectors(group, n_rows, names, pieces)
                consolidate(group)
    return counts


def _pieces(
    source: Source, writer: Writer, columns: Sequence[Column], is_verbatim: bool
) -> Iterator[list[Any]]:
    """An image's row and column, and then the output's columns."""
    positions = [column.position for column in columns if column.position is not None]
    take = Kept.at(source, positions).in_step() if positions else lambda count: []
    for block in writer.blocks():
        filled = block.pop(FILLED)
        copied = dict(zip(positions, take(len(filled)), strict=True))
        places = [table_module().array(values) for values in block.values()]
        yield places + [column.cells(copied, filled) for column in columns]
    if source.copies and source.copies.footer:
        yield _footer_piece(source, source.copies.footer, columns, is_verbatim)


def _with_footer(source: Source) -> Source:
    """The source, with copies that end with the summaries below its rows."""
    copies = source.copies
    if copies is None or copies.footer is None:
        return source
    footer = copies.footer

    def batches(positions: Sequence[int]) -> Iterator[list[Any]]:
        yield from copies.batches(positions)
        yield [footer.cells[j] for j in positions]

    return replace(source, copies=replace(copies, batches=batches))


def _footer_piece(source: Source, footer: Footer, columns: Sequence[Column], is_verbatim: bool) -> list[Any]:
    """Summaries come back as they were, and their gaps are not filled."""
    assert source.copies is not None
    if is_verbatim:
        return [footer.cells[column.position] for column in columns if column.position is not None]
    values = footer.values[:, [source.copies.names.index(name) for name in source.used]]
    return [column.cells(dict(enumerate(footer.cells)), values) for column in columns]


def _output_columns(source: Source, keep: Sequence[str] | None, out: str, is_verbatim: bool) -> list[Column]:
    """`is_verbatim` tells that a text file's cells are copied into a text file."""
    columns = _arranged(source, () if keep is None and source.image_shape else keep)
    copies = source.copies
    if copies is not None and copies.are_text:
        return _of_text(source, columns, out, is_verbatim)
    has_stored_type = copies is None or (copies.first_stored >= 0 and source.features is None)
    if has_stored_type or source.image_shape:  # the filled rows need not be cast
        return [part for column in columns for part in _from_filled_rows(source, column)]
    is_parquet = output_kind(out, FILLED_KIND) == FILE and not is_text(out)
    return _of_typed_table(source, columns, has_lists=is_parquet)


def _arranged(source: Source, keep: Sequence[str] | None) -> list[Column]:
    """The fitted and the kept columns, in the input's order."""
    Kept.of(source, keep or ())  # refuses a wrong name
    unplaced = dict(enumerate(source.used))
    columns = []
    for position, name in enumerate(source.copies.names if source.copies else ()):
        own = [j for j, label in unplaced.items() if label == name][:1]
        # The entries of a column of vectors `v` are fitted as `v[0]`, `v[1]` and so on.
        entries = [j for j, label in unplaced.items() if "[" in label and label.rpartition("[")[0] == name]
        entries = [j for j in entries if source.copies and unplaced[j] not in source.copies.names]
        if own or entries:
            columns.append(Column(name, position, own[0] if own else entries))
        elif keep is None or name in keep:
            columns.append(Column(name, position))
        for j in own or entries:
            del unplaced[j]
    return columns + [Column(label, place=j) for j, label in unplaced.items()]


def _from_filled_rows(source: Source, column: Column, arrow_type: Any = None) -> list[Column]:
    """A fitted column that is not read again. Each entry of its vectors becomes a column."""
    if column.place is None:
        return [column]
    places = column.place if isinstance(column.place, list) else [column.place]
    return [Column(source.used[j], place=j, arrow_type=arrow_type) for j in places]


def _of_typed_table(source: Source, columns: list[Column], has_lists: bool) -> list[Column]:
    """Floats come through the filled rows unchanged. Columns of other types are read again.

    `has_lists` tells whether the output's format can hold a column of vectors.
    """
    fitted = _positions(columns, fitted=True)
    if not fitted:
        return columns
    pa = table_module()
    first_batch = next(Kept.at(source, fitted).batches())
    stored_types = {position: cells.type for position, cells in zip(fitted, first_batch, strict=True)}
    result = []
    for column in columns:
        if column.position not in stored_types:
            result.append(column)
            continue
        stored_type = stored_types[column.position]
        numbers = number_type(pa.field(column.name, stored_type))
        if is_list(stored_type) and has_lists and _is_whole_vector(source, column):
            result.append(replace(column, merge=partial(arrow_with_fills, name=column.name)))
        elif numbers is None or is_list(stored_type):
            result += _from_filled_rows(source, column)
        elif pa.types.is_floating(numbers):
            result += _from_filled_rows(source, column, numbers)
        else:
            assert isinstance(column.place, int)
            merge = partial(arrow_with_fills, name=column.name)
            result.append(replace(column, place=[column.place], merge=merge))
    return result


def _is_whole_vector(source: Source, column: Column) -> bool:
    """Whether the model has all of the entries, in their order. Otherwise `source.columns` picks some."""
    return (source.features or source).columns is None and isinstance(column.place, list)


def _of_text(source: Source, columns: list[Column], out: str, is_verbatim: bool) -> list[Column]:
    """Text has no types, so a read finds them."""
    fitted = _positions(columns, fitted=True)
    kinds = dict(zip(fitted, text_kinds(Kept.at(source, fitted), source.reading.words), strict=True))
    others = [] if is_text(out) else _positions(columns, fitted=False)
    types = dict(zip(others, Kept.at(source, others).plain_types(), strict=True)) if others else {}
    result = []
    for column in columns:
        assert column.position is not None
        kind = kinds.get(column.position)
        if kind is None:
            result.append(replace(column, arrow_type=types.get(column.position)))
        elif is_verbatim:
            result.append(replace(column, merge=partial(text_with_fills, kind=kind)))
        elif kind is TextKind.FLOATS:
            result += _from_filled_rows(source, column)
        else:
            result.append(replace(column, merge=partial(typed_with_fills, kind=kind)))
    return result


def _positions(columns: Sequence[Column], fitted: bool) -> list[int]:
    """Among the input's columns, those of the fitted ones or else of the kept ones."""
    chosen = [column for column in columns if (column.place is not None) == fitted]
    return [column.position for column in chosen if column.position is not None]
