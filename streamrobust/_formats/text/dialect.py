"""Work out, from the head of a text table, how it was saved: separator, title rows and header."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from streamrobust._errors import BadValueError
from streamrobust._formats.categories import ISO_TIME
from streamrobust._formats.text.comments import (
    USUAL_MARK,
    CommentFilter,
    has_usual_mark,
    stated_mark,
)
from streamrobust._formats.text.doubts import (
    doubts_of_comment,
    doubts_of_header,
    doubts_of_units,
    refuse_parted_names,
    refuse_table_above,
)
from streamrobust._formats.text.head import Head, has_fraction, head_of, text_columns
from streamrobust._formats.text.header import (
    Header,
    find_header,
    name_each_cell,
    rows_before_data,
)
from streamrobust._formats.text.layout import Layout
from streamrobust._formats.text.records import SEPARATORS, Record, find_separator, first_records

MOST_CELLS = 100_000  # in a row: six times a spreadsheet's, and more than there are genes


@dataclass(frozen=True)
class Dialect:
    separator: str
    skipped: int  # lines before the first row of data
    names: tuple[str, ...]  # one for each cell of a row; empty where the header gives none
    has_header: bool
    is_header_a_comment: bool
    n_labels: int  # leading columns that hold the rows' labels, if they have no name
    has_unnamed_fractions: bool  # in the first column, under an empty cell of the header
    has_time_index: bool  # whether that column holds times instead, as pandas writes an unnamed index
    numeric: tuple[int, ...]  # the columns that hold numbers, or all if none does
    texts: tuple[int, ...]  # the others, as far as the first rows have anything in them
    comment: str | None  # a pattern for the start of a line that is passed over
    is_comment_stated: bool
    doubts: tuple[str, ...]  # warnings of what could have been meant otherwise, with the options that tell


def sniff(text: str, whole: bool, name: str, layout: Layout, missing: Collection[str]) -> Dialect:
    """`text` is the start of the file below the lines to skip, or all the rest if `whole`."""
    mark = USUAL_MARK if layout.comment is None else stated_mark(layout.comment)
    separator = layout.separator or find_separator(_without_marked_lines(text, mark), whole)
    records, comment = _rows_and_comment(text, whole, separator, mark)
    if not records:
        below = f" below the {layout.skip_rows:,} lines of skip_rows" if layout.skip_rows else ""
        raise BadValueError(f"{name} has no rows{below}. Pass a table with a row for each observation.")
    records = [
        Record(line, ["NA" if cell.strip() in missing else cell for cell in cells]) for line, cells in records
    ]
    head = head_of(records)
    if head.width > MOST_CELLS:
        raise BadValueError(
            f"{name} has {head.width:,} columns, and the limit is {MOST_CELLS:,}. Transpose the table if it "
            "is the wrong way round, or save it as Zarr."
        )
    lines = text.split("\n")
    header = find_header(head, layout, lines, separator)
    below_header = records if header is None else records[header.last_row + 1 :]
    n_passed = rows_before_data(head, below_header, layout, has_header=header is not None)
    first_line = below_header[n_passed].line if below_header else len(lines)
    n_skipped = layout.skip_rows or 0
    refuse_table_above(head, header, first_line, n_skipped, name)
    doubts: list[str] = []
    if header is not None:
        refuse_parted_names(header, head.width, separator, name)
        doubts += doubts_of_header(head, header, layout, name)
        doubts += doubts_of_units(below_header[:n_passed], layout, separator, name)
        if layout.comment is None and not header.is_comment:
            doubts += doubts_of_comment(head, lines[: records[header.last_row].line], separator, name)
    return Dialect(
        separator=separator,
        skipped=n_skipped + first_line,
        names=("",) * head.width if header is None else tuple(name_each_cell(header.names, head.full_rows)),
        has_header=header is not None,
        is_header_a_comment=header is not None and header.is_comment,
        n_labels=0 if header is None else header.n_labels,
        has_unnamed_fractions=header is not None and _has_unnamed_fractions(header, head, below_header),
        has_time_index=header is not None and _has_time_index(header, below_header[n_passed:]),
        numeric=tuple(head.numeric),
        texts=text_columns(head),
        comment=comment,
        is_comment_stated=layout.comment is not None,
        doubts=tuple(doubts),
    )


def _without_marked_lines(text: str, mark: str) -> str:
    """For finding the separator. If the usual mark begins every line with a digit, it begins the rows."""
    rest = CommentFilter(mark, SEPARATORS)(text)
    return text if mark == USUAL_MARK and not _has_rows(rest) else rest


def _has_rows(text: str) -> bool:
    """Whether a line begins with a number, or one below the first has a digit."""
    first, _, below = text.strip().partition("\n")
    return re.match(r"[-+.]?\d", first) is not None or re.search(r"\d", below) is not None


def _rows_and_comment(text: str, whole: bool, separator: str, mark: str) -> tuple[list[Record], str | None]:
    """The records that are no comments, and the mark if every line that has it is a comment."""
    comments = CommentFilter(mark, separator)
    rest = comments(text)
    unmarked = first_records(rest, separator, whole)
    if mark != USUAL_MARK:
        return unmarked, mark
    if comments.first_comment is None:
        return unmarked, None
    records = first_records(text, separator, whole)
    if not records:
        return records, None
    head = head_of(unmarked if unmarked and _has_rows(rest) else records)
    rows = [record for record in records if not has_usual_mark(record.cells[0]) or head.is_row(record.cells)]
    # The first column may hold labels that begin with the mark, as `#12` does.
    has_labels = len(rows) > 0 and head_of(rows).numeric[0] > 0
    return (rows, None) if has_labels else (unmarked, mark)


def _has_unnamed_fractions(header: Header, head: Head, below_header: list[Record]) -> bool:
    first_cells = (cells[0] for _, cells in below_header)
    return not header.names[0] and head.numeric[0] == 0 and any(map(has_fraction, first_cells))


def _has_time_index(header: Header, rows: list[Record]) -> bool:
    is_one_unnamed = not header.names[0] and header.n_labels == 1
    return is_one_unnamed and len(rows) > 0 and ISO_TIME.fullmatch(rows[0].cells[0]) is not None
