"""Work out, from the head of a text table, how it was saved: separator, title rows and header."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile

from streamrobust._errors import BadValueError
from streamrobust._formats.contents import as_name
from streamrobust._formats.text.comments import (
    USUAL_MARK,
    CommentFilter,
    commented_names,
    has_usual_mark,
    stated_mark,
)
from streamrobust._formats.text.layout import Layout
from streamrobust._formats.text.numerals import is_gap, is_number
from streamrobust._formats.text.records import SEPARATORS, Record, find_separator, first_records, usual_width

MOST_CELLS = 100_000  # in a row: six times a spreadsheet's, and more than there are genes
MOST_LEVELS = 4  # of column names
LEADING_ROWS = 100  # within which the header must lie
FEWEST_TABLE_ROWS = 3  # like rows of numbers make a table; a preamble may have one or two


@dataclass(frozen=True)
class Dialect:
    separator: str
    skipped: int  # lines before the first row of data
    names: tuple[str, ...]  # one for each cell of a row; empty where the header gives none
    has_header: bool
    n_labels: int  # leading columns that hold the rows' labels, if they have no name
    numeric: tuple[int, ...]  # the columns that hold numbers, or all if none does
    comment: str | None  # a pattern for the start of a line that is passed over
    is_comment_stated: bool
    n_below_header: int  # rows between the header and the data, such as one of units


@dataclass(frozen=True)
class _Head:
    """The first rows of a table."""

    records: list[Record]
    width: int  # the usual number of cells in a row
    full_rows: list[list[str]]  # those with that number
    numeric: list[int]  # the columns that hold numbers, or all if none does

    def in_numeric_columns(self, cells: list[str]) -> list[str]:
        return [cells[j] for j in self.numeric if j < len(cells)]

    def has_number(self, cells: list[str]) -> bool:
        return any(map(is_number, self.in_numeric_columns(cells)))

    def is_row(self, cells: list[str]) -> bool:
        """Whether the cells are those of a row of data, whatever the first of them holds."""
        values = self.in_numeric_columns(["", *cells[1:]])
        is_whole = len(cells) == self.width > 1
        return is_whole and any(map(is_number, values)) and all(is_number(v) or is_gap(v) for v in values)

    def may_be_names(self, cells: list[str]) -> bool:
        """Whether a row is about as long and as full as a header."""
        fewest_names = (self.width + 1) // 2 if self.width > 2 else self.width // 2 + 1
        return abs(len(cells) - self.width) <= 1 and sum(map(bool, _stripped(cells))) >= fewest_names

    def repeats_a_name(self, names: list[str]) -> bool:
        return len(set(self.in_numeric_columns(names))) < len(self.numeric)


@dataclass(frozen=True)
class _Header:
    last_row: int  # among the records; −1 for a comment above them
    names: list[str]
    n_labels: int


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
    head = _head_of(records)
    if head.width > MOST_CELLS:
        raise BadValueError(
            f"{name} has {head.width:,} columns, and the limit is {MOST_CELLS:,}. Transpose the table if it "
            "is the wrong way round, or save it as Zarr."
        )
    lines = text.split("\n")
    header = _header(head, layout, lines, separator)
    below_header = records if header is None else records[header.last_row + 1 :]
    n_passed = _rows_before_data(head, below_header, layout, has_header=header is not None)
    first_line = below_header[n_passed].line if below_header else len(lines)
    n_skipped = layout.skip_rows or 0
    _refuse_table_above(head, header, first_line, n_skipped, name)
    return Dialect(
        separator=separator,
        skipped=n_skipped + first_line,
        names=("",) * head.width if header is None else tuple(_name_each_cell(header.names, head.full_rows)),
        has_header=header is not None,
        n_labels=0 if header is None else header.n_labels,
        numeric=tuple(head.numeric),
        comment=comment,
        is_comment_stated=layout.comment is not None,
        n_below_header=0 if header is None else n_passed,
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
    head = _head_of(unmarked if unmarked and _has_rows(rest) else records)
    rows = [record for record in records if not has_usual_mark(record.cells[0]) or head.is_row(record.cells)]
    # The first column may hold labels that begin with the mark, as `#12` does.
    has_labels = len(rows) > 0 and _head_of(rows).numeric[0] > 0
    return (rows, None) if has_labels else (unmarked, mark)


def _head_of(records: list[Record]) -> _Head:
    width, _ = usual_width(records)
    full_rows = [cells for _, cells in records if len(cells) == width]
    return _Head(records, width, full_rows, _numeric_columns(full_rows))


def _refuse_table_above(
    head: _Head, header: _Header | None, first_line: int, n_skipped: int, name: str
) -> None:
    """Rows of numbers above the data would be lost as a title is."""
    above = [record for record in head.records if record.line < first_line]
    widths = Counter(len(cells) for _, cells in above if sum(map(is_number, cells)) > 1)
    del widths[head.width]  # levels of the header
    if max(widths.values(), default=0) >= FEWEST_TABLE_ROWS:
        n_above = n_skipped + (first_line if header is None else head.records[max(header.last_row, 0)].line)
        raise BadValueError(
            f"In {name}, a second table begins at line {n_above + 1:,}, below rows of another length. Save "
            f"each table in a file of its own, or pass skip_rows={n_above} (--skip-rows {n_above}) to read "
            "the second."
        )


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    """The later half of the rows tells, since titles and headers lie above it."""
    columns = list(zip(*rows[len(rows) // 2 :], strict=True))
    numeric = [j for j, cells in enumerate(columns) if _mostly_numbers(cells)]
    return numeric or list(range(len(columns)))


def _mostly_numbers(cells: tuple[str, ...]) -> bool:
    return 2 * sum(map(is_number, cells)) > sum(not is_gap(cell) for cell in cells)


def _stripped(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _header(head: _Head, layout: Layout, lines: list[str], separator: str) -> _Header | None:
    """A row of words above numbers; or else a comment with a name for each column; or else as stated."""
    if layout.header is False:
        return None
    row = _find_row_of_names(head)
    if layout.skip_rows is not None and row is not None:  # the header, and no title, follows those lines
        row = 0 if layout.header or head.may_be_names(head.records[0].cells) else row
    if row is not None:
        return _header_at(head, row)
    if layout.comment is None:
        above = lines[: head.records[0].line]
        names = commented_names(above, separator, head.width, is_stated=bool(layout.header))
        if names is not None:
            return _Header(-1, names, n_labels=1)
    if not layout.header:
        return None
    if layout.skip_rows is not None:
        return _header_at(head, 0)
    rows = (row for row, (_, cells) in enumerate(head.records) if head.may_be_names(cells))
    return _header_at(head, next(rows, 0))


def _header_at(head: _Head, row: int) -> _Header:
    return _header_of_levels(head, row) or _Header(row, _stripped(head.records[row].cells), n_labels=1)


def _find_row_of_names(head: _Head) -> int | None:
    """The fullest of the leading rows that have words above numbers. The others are titles or units."""
    # For each such row: the cells that it fills, whether none is a number, and the empty lines above it.
    candidates: dict[int, tuple[int, bool, int]] = {}
    n_filled_last = 0
    is_double_spaced = head.records[-1].line >= 2 * (len(head.records) - 1)
    for row, (line, cells) in enumerate(head.records[:LEADING_ROWS]):
        if not head.may_be_names(cells):
            continue
        n_filled = sum(map(bool, _stripped(cells)))
        has_word = not all(is_number(cell) or is_gap(cell) for cell in head.in_numeric_columns(cells))
        has_number = head.has_number(cells)
        if has_word or (not candidates and _is_default_header_of_pandas(head, row)):
            if has_number and n_filled <= n_filled_last:
                break  # a row of data with a wrong cell
            n_filled_last = n_filled
            candidates[row] = (n_filled, not has_number, 0 if is_double_spaced else line - row)
        elif has_number:
            break  # the data has begun
    return max(candidates, key=lambda row: candidates[row], default=None)


def _is_default_header_of_pandas(head: _Head, row: int) -> bool:
    """Whether a row is 0, 1, 2, … as pandas names columns by default, and not a row of small counts."""
    cells = head.records[row].cells
    filled = [cell for cell in _stripped(cells) if cell]
    if filled != [str(j) for j in range(len(filled))]:
        return False
    has_fractions = any(re.search("[.,]", cell) for below in head.records[row + 1 :] for cell in below.cells)
    return len(cells) > 4 or not cells[0] or has_fractions


def _header_of_levels(head: _Head, row: int) -> _Header | None:
    """A header of several levels around this row of names, as pandas writes it; None if there is none."""
    rows = [_stripped(cells) for _, cells in head.records[: row + MOST_LEVELS + 1]]
    if len(rows[row]) != head.width:
        return None
    # A spreadsheet merges the cells of the top level, which then is not the fullest row.
    is_merged = row > 0 and len(rows[row - 1]) == head.width and head.repeats_a_name(rows[row])
    top = row - 1 if is_merged else row
    levels = list(takewhile(lambda cells: len(cells) == head.width, rows[top:]))
    if is_merged:
        levels[0] = _fill_forward(levels[0])
    header = _levels_above_index_name(head, levels, top)
    if header is None and head.repeats_a_name(rows[row]):
        header = _levels_that_tell_names_apart(head, levels, top)
    return header


def _levels_above_index_name(head: _Head, levels: list[list[str]], top: int) -> _Header | None:
    """Below the levels, pandas writes a row with only the names of the index."""
    for n_levels in range(2, len(levels)):
        cells = levels[n_levels]
        n_labels = len(list(takewhile(bool, cells)))
        is_index = 0 < n_labels < head.width and not any(cells[n_labels:]) and not re.search(r"\d", cells[0])
        above = levels[:n_levels]
        if is_index and (head.repeats_a_name(levels[0]) or not any(map(head.has_number, above))):
            return _Header(top + n_levels, _join_levels(above, n_labels), n_labels)
    return None


def _levels_that_tell_names_apart(head: _Head, levels: list[list[str]], top: int) -> _Header | None:
    """The fewest levels whose joined names do not repeat."""
    for last, cells in enumerate(levels[1:MOST_LEVELS], 1):
        has_index = not levels[0][0] and not cells[0]
        if not has_index and head.has_number(cells):
            return None
        n_labels = int(has_index)
        names = _join_levels(levels[: last + 1], n_labels)
        if not head.repeats_a_name(names):
            return _Header(top + last, names, n_labels)
    return None


def _fill_forward(cells: list[str]) -> list[str]:
    """Each empty cell takes the text of its left neighbour."""
    filled = cells[:1]
    for cell in cells[1:]:
        filled.append(cell or filled[-1])
    return filled


def _join_levels(levels: list[list[str]], n_labels: int) -> list[str]:
    names = [as_name(labels) for labels in zip(*levels, strict=True)]
    return [""] * n_labels + names[n_labels:]


def _name_each_cell(names: list[str], full_rows: list[list[str]]) -> list[str]:
    """R leaves out the name above its row names, and other programs end each row with a separator."""
    width = len(full_rows[0])
    names = [names[0].removeprefix("#").strip(), *names[1:]]
    if len(names) > width:
        return names[:width]
    unnamed = [""] * (width - len(names))
    is_last_column_empty = not any(cells[-1].strip() for cells in full_rows[1:])
    return names + unnamed if is_last_column_empty else unnamed + names


def _rows_before_data(head: _Head, below_header: list[Record], layout: Layout, has_header: bool) -> int:
    """How many of these rows are titles or units."""
    if layout.header is False and layout.skip_rows is not None:
        return 0
    for row, (_, cells) in enumerate(below_header):
        is_stated_row = layout.header is False and len(cells) == head.width and head.may_be_names(cells)
        if is_stated_row or _begins_data(head, cells, has_header):
            return row
    return 0


def _begins_data(head: _Head, cells: list[str], has_header: bool) -> bool:
    if set(_stripped(cells)) in ({"-"}, {"-", ""}):  # a row of units, or a rule
        return False
    if has_header:
        values = head.in_numeric_columns(cells)
        return head.has_number(cells) or (len(values) > 0 and all(map(is_gap, values)))
    if len(cells) != head.width:
        return len(cells) > 1 and all(map(is_number, cells))
    return head.has_number(cells) or all(map(is_gap, cells))
