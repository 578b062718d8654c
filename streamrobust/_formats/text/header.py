"""Find the header among a text table's first rows, and the row at which the data begins."""

import re
from dataclasses import dataclass
from itertools import takewhile

from streamrobust._formats.contents import as_name
from streamrobust._formats.text.comments import (
    commented_names,
    is_prose,
)
from streamrobust._formats.text.head import Head, stripped
from streamrobust._formats.text.headings import are_units, is_header_of_numbers, may_be_units
from streamrobust._formats.text.layout import Layout
from streamrobust._formats.text.numerals import is_gap, is_number
from streamrobust._formats.text.records import Record

MOST_LEVELS = 4  # of column names
LEADING_ROWS = 100  # within which the header must lie


@dataclass(frozen=True)
class Header:
    last_row: int  # among the records; for a comment, the record above it, or −1
    names: list[str]
    n_labels: int
    is_comment: bool = False


def find_header(head: Head, layout: Layout, lines: list[str], separator: str) -> Header | None:
    """A row of names above numbers; or else a comment with a name for each column; or else as stated."""
    if layout.header is False:
        return None
    row = _find_row_of_names(head, separator)
    commented = _header_in_comment(head, row, layout, lines, separator) if layout.comment is None else None
    if commented is not None:
        return commented
    if layout.skip_rows is not None and row is not None:  # the header, and no title, follows those lines
        row = 0 if layout.header or head.may_be_names(head.records[0].cells) else row
    if row is not None:
        return _header_at(head, row)
    if not layout.header:
        return None
    if layout.skip_rows is not None:
        return _header_at(head, 0)
    rows = (row for row, (_, cells) in enumerate(head.records) if head.may_be_names(cells))
    return _header_at(head, next(rows, 0))


def _header_in_comment(
    head: Head, row_of_names: int | None, layout: Layout, lines: list[str], separator: str
) -> Header | None:
    """A line with a comment's mark, if it lies above units or the data, or the user says where it lies."""
    is_first_line = layout.header and layout.skip_rows is not None and head.records[0].line > 0
    if is_first_line and is_parted_into_names(lines[0], separator, head.width):
        row = 0
        above = lines[:1]
    elif row_of_names is None or _is_row_of_units(head, row_of_names, lines, separator):
        rows = (row for row, (_, cells) in enumerate(head.records) if len(cells) == head.width)
        row = next(rows) if row_of_names is None else row_of_names
        above = lines[: head.records[row].line]
    else:
        return None
    names = commented_names(above, separator, head.width, is_stated=bool(layout.header))
    return None if names is None else Header(row - 1, names, n_labels=1, is_comment=True)


def _is_row_of_units(head: Head, row: int, lines: list[str], separator: str) -> bool:
    """Letters such as `V,A,W` could be names too. They are units if the line above has the names."""
    line, cells = head.records[row]
    if are_units(cells):
        return True
    is_below_names = line > 0 and is_parted_into_names(lines[line - 1], separator, head.width)
    return is_below_names and all(may_be_units([cell]) for cell in cells)


def _header_at(head: Head, row: int) -> Header:
    return _header_of_levels(head, row) or Header(row, stripped(head.records[row].cells), n_labels=1)


def _find_row_of_names(head: Head, separator: str) -> int | None:
    """The fullest of the leading rows that have words above numbers. The others are titles or units."""
    # For each such row: the cells that it fills, whether none is a number, and the empty lines above it.
    candidates: dict[int, tuple[int, bool, int]] = {}
    n_filled_last = 0
    is_double_spaced = head.records[-1].line >= 2 * (len(head.records) - 1)
    for row, (line, cells) in enumerate(head.records[:LEADING_ROWS]):
        if not head.may_be_names(cells):
            continue
        n_filled = sum(map(bool, stripped(cells)))
        has_word = not all(is_number(cell) or is_gap(cell) for cell in head.in_numeric_columns(cells))
        has_number = head.has_number(cells)
        if has_word or (not candidates and _has_numbers_for_names(head, row)):
            if has_number and n_filled <= n_filled_last:
                break  # a row of data with a wrong cell
            n_filled_last = n_filled
            candidates[row] = (n_filled, not has_number, 0 if is_double_spaced else line - row)
        elif has_number:
            break  # the data has begun
    rows = [row for row in candidates if not (row + 1 in candidates and _is_title(head, row, separator))]
    return max(rows, key=lambda row: candidates[row], default=None)


def _is_title(head: Head, row: int, separator: str) -> bool:
    """Whether a row is a sentence or has too many words, and the row below it has a name for each column."""
    cells = head.records[row].cells
    below = stripped(head.records[row + 1].cells)
    if len(set(below) - {""}) != head.width or may_be_units(below) or head.has_number(below):
        return False
    if not any(map(head.has_number, head.full_rows)):  # every row may be like a sentence
        return False
    is_too_long = separator == " " and len(cells) > head.width
    return is_too_long or (all(cells) and is_prose(separator.join(cells), stripped(cells)))


def _has_numbers_for_names(head: Head, row: int) -> bool:
    below = [cells for _, cells in head.records[row + 1 : row + 1 + LEADING_ROWS]]
    return is_header_of_numbers(head.records[row].cells, below) or _is_default_header_of_pandas(head, row)


def _is_default_header_of_pandas(head: Head, row: int) -> bool:
    """Whether a row is 0, 1, 2, … as pandas names columns by default, and not a row of small counts."""
    cells = head.records[row].cells
    filled = [cell for cell in stripped(cells) if cell]
    if filled != [str(j) for j in range(len(filled))]:
        return False
    has_fractions = any(re.search("[.,]", cell) for below in head.records[row + 1 :] for cell in below.cells)
    return len(cells) > 4 or not cells[0] or has_fractions


def _header_of_levels(head: Head, row: int) -> Header | None:
    """A header of several levels around this row of names, as pandas writes it; None if there is none."""
    rows = [stripped(cells) for _, cells in head.records[: row + MOST_LEVELS + 1]]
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


def _levels_above_index_name(head: Head, levels: list[list[str]], top: int) -> Header | None:
    """Below the levels, pandas writes a row with only the names of the index."""
    for n_levels in range(2, len(levels)):
        cells = levels[n_levels]
        n_labels = len(list(takewhile(bool, cells)))
        is_index = 0 < n_labels < head.width and not any(cells[n_labels:]) and not re.search(r"\d", cells[0])
        above = levels[:n_levels]
        if is_index and (head.repeats_a_name(levels[0]) or not any(map(head.has_number, above))):
            return Header(top + n_levels, _join_levels(above, n_labels), n_labels)
    return None


def _levels_that_tell_names_apart(head: Head, levels: list[list[str]], top: int) -> Header | None:
    """The fewest levels whose joined names do not repeat."""
    for last, cells in enumerate(levels[1:MOST_LEVELS], 1):
        has_index = not levels[0][0] and not cells[0]
        if not has_index and head.has_number(cells):
            return None
        n_labels = int(has_index)
        names = _join_levels(levels[: last + 1], n_labels)
        if not head.repeats_a_name(names):
            return Header(top + last, names, n_labels)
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


def name_each_cell(names: list[str], full_rows: list[list[str]]) -> list[str]:
    """R leaves out the name above its row names, and other programs end each row with a separator."""
    width = len(full_rows[0])
    names = [names[0].removeprefix("#").strip(), *names[1:]]
    if len(names) > width:
        return names[:width]
    unnamed = [""] * (width - len(names))
    is_last_column_empty = not any(cells[-1].strip() for cells in full_rows[1:])
    return names + unnamed if is_last_column_empty else unnamed + names


def rows_before_data(head: Head, below_header: list[Record], layout: Layout, has_header: bool) -> int:
    """How many of these rows are titles or units."""
    if layout.header is False and layout.skip_rows is not None:
        return 0
    for row, (_, cells) in enumerate(below_header):
        is_stated_row = layout.header is False and len(cells) == head.width and head.may_be_names(cells)
        if is_stated_row or _begins_data(head, cells, has_header):
            return row
    return 0


def _begins_data(head: Head, cells: list[str], has_header: bool) -> bool:
    if set(stripped(cells)) in ({"-"}, {"-", ""}):  # a row of units, or a rule
        return False
    if has_header:
        values = head.in_numeric_columns(cells)
        return head.has_number(cells) or (len(values) > 0 and all(map(is_gap, values)))
    if len(cells) != head.width:
        return len(cells) > 1 and all(map(is_number, cells))
    return head.has_number(cells) or all(map(is_gap, cells))


def is_parted_into_names(comment: str, separator: str, width: int) -> bool:
    """Spaces do not count, as they part the words of any comment."""
    names = commented_names([comment], separator, width, is_stated=False)
    return names is not None and separator != " " and separator.join(names) in comment
