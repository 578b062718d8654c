"""Work out, from the head of a text table, how it was saved: separator, title rows and header."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import takewhile

from streamrobust._errors import BadValueError
from streamrobust._formats.categories import ISO_TIME
from streamrobust._formats.contents import as_name
from streamrobust._formats.text.comments import (
    USUAL_MARK,
    CommentFilter,
    commented_names,
    has_usual_mark,
    is_prose,
    stated_mark,
)
from streamrobust._formats.text.headings import are_units, is_header_of_numbers, may_be_units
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
    is_header_a_comment: bool
    n_labels: int  # leading columns that hold the rows' labels, if they have no name
    has_unnamed_fractions: bool  # in the first column, under an empty cell of the header
    has_time_index: bool  # whether that column holds times instead, as pandas writes an unnamed index
    numeric: tuple[int, ...]  # the columns that hold numbers, or all if none does
    texts: tuple[int, ...]  # the others, as far as the first rows have anything in them
    comment: str | None  # a pattern for the start of a line that is passed over
    is_comment_stated: bool
    doubts: tuple[str, ...]  # warnings of what could have been meant otherwise, with the options that tell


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
        if self.width == len(cells) == 2 and not cells[0]:  # one name, beside that of an unnamed index
            return bool(cells[1].strip())
        fewest_names = (self.width + 1) // 2 if self.width > 2 else self.width // 2 + 1
        return abs(len(cells) - self.width) <= 1 and sum(map(bool, _stripped(cells))) >= fewest_names

    def repeats_a_name(self, names: list[str]) -> bool:
        return len(set(self.in_numeric_columns(names))) < len(self.numeric)


@dataclass(frozen=True)
class _Header:
    last_row: int  # among the records; for a comment, the record above it, or −1
    names: list[str]
    n_labels: int
    is_comment: bool = False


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
    doubts: list[str] = []
    if header is not None:
        _refuse_parted_names(header, head.width, separator, name)
        doubts += _doubts_of_header(head, header, layout, name)
        doubts += _doubts_of_units(below_header[:n_passed], layout, separator, name)
        if layout.comment is None and not header.is_comment:
            doubts += _doubts_of_comment(head, lines[: records[header.last_row].line], separator, name)
    return Dialect(
        separator=separator,
        skipped=n_skipped + first_line,
        names=("",) * head.width if header is None else tuple(_name_each_cell(header.names, head.full_rows)),
        has_header=header is not None,
        is_header_a_comment=header is not None and header.is_comment,
        n_labels=0 if header is None else header.n_labels,
        has_unnamed_fractions=header is not None and _has_unnamed_fractions(header, head, below_header),
        has_time_index=header is not None and _has_time_index(header, below_header[n_passed:]),
        numeric=tuple(head.numeric),
        texts=_text_columns(head),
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
        n_above = n_skipped + (first_line if header is None else _line_of(header, head))
        raise BadValueError(
            f"In {name}, a second table begins at line {n_above + 1:,}, below rows of another length. Save "
            f"each table in a file of its own, or pass skip_rows={n_above} (--skip-rows {n_above}) to read "
            "the second."
        )


def _line_of(header: _Header, head: _Head) -> int:
    if header.is_comment:
        return head.records[header.last_row + 1].line - 1
    return head.records[header.last_row].line


def _refuse_parted_names(header: _Header, width: int, separator: str, name: str) -> None:
    """Where spaces part the cells, a name with a space would shift the names after it."""
    if separator == " " and len(header.names) > width:
        raise BadValueError(
            f"In {name}, the line {' '.join(header.names)[:80]!r} has {len(header.names)} words, above "
            f"{width} columns. If it is the header, put each name that has a space in quotes. If not, pass "
            "over it with skip_rows= and header=False, or with comment=."
        )


def _doubts_of_header(head: _Head, header: _Header, layout: Layout, name: str) -> Iterator[str]:
    names = head.in_numeric_columns(header.names)
    fractions = list(filter(_has_fraction, names))
    if layout.header is None and fractions and is_number(names[0]):
        yield (
            f"In {name}, the row with {fractions[0]!r} was taken for the header, as it has a word among its "
            "numbers. Pass header=True if it is the header, or header=False if it is data."
        )
    first_cells = (cells[0] for cells in head.full_rows)
    is_first_unnamed = len(header.names) < head.width and not _name_each_cell(header.names, head.full_rows)[0]
    if is_first_unnamed and any(map(_has_fraction, first_cells)):
        yield (
            f"The header of {name} has a name too few, so the first column was taken for the rows' labels, "
            "as R writes them. Name that column if it is data."
        )


def _has_unnamed_fractions(header: _Header, head: _Head, below_header: list[Record]) -> bool:
    first_cells = (cells[0] for _, cells in below_header)
    return not header.names[0] and head.numeric[0] == 0 and any(map(_has_fraction, first_cells))


def _has_time_index(header: _Header, rows: list[Record]) -> bool:
    is_one_unnamed = not header.names[0] and header.n_labels == 1
    return is_one_unnamed and len(rows) > 0 and ISO_TIME.fullmatch(rows[0].cells[0]) is not None


def _has_fraction(cell: str) -> bool:
    return is_number(cell) and re.search(r"[.,]\d", cell) is not None


def _doubts_of_units(skipped: list[Record], layout: Layout, separator: str, name: str) -> Iterator[str]:
    """`skipped` are the rows between the header and the data."""
    worded = [cells for _, cells in skipped if any(re.search(r"\w", cell) for cell in cells)]
    unlike_units = [cells for cells in worded if not may_be_units(cells)]
    if len(worded) > 1 or (unlike_units and layout.skip_rows is None):
        text = separator.join((unlike_units or worded)[-1])[:80]
        yield (
            f"{name} has rows of words below its header, which were skipped, such as {text!r}. If that is "
            "the header, give the lines above it as skip_rows. If not, give those above the header."
        )


def _doubts_of_comment(head: _Head, above: list[str], separator: str, name: str) -> Iterator[str]:
    """The comment right above the header could be the header itself, if the separator parts it alike."""
    if above and _is_parted_into_names(above[-1], separator, head.width):
        yield (
            f"In {name}, {above[-1][:80]!r} was skipped as a comment. If it is the header, pass header=True "
            "and the lines above it as skip_rows. If not, pass its mark as comment."
        )


def _is_parted_into_names(comment: str, separator: str, width: int) -> bool:
    """Spaces do not count, as they part the words of any comment."""
    names = commented_names([comment], separator, width, is_stated=False)
    return names is not None and separator != " " and separator.join(names) in comment


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    """The later half of the rows tells, since titles and headers lie above it."""
    columns = list(zip(*rows[len(rows) // 2 :], strict=True))
    numeric = [j for j, cells in enumerate(columns) if _mostly_numbers(cells)]
    return numeric or list(range(len(columns)))


def _text_columns(head: _Head) -> tuple[int, ...]:
    columns = zip(*head.full_rows[len(head.full_rows) // 2 :], strict=True)
    filled = {j for j, cells in enumerate(columns) if not all(map(is_gap, cells))}
    return tuple(sorted(filled - set(head.numeric)))


def _mostly_numbers(cells: tuple[str, ...]) -> bool:
    return 2 * sum(map(is_number, cells)) > sum(not is_gap(cell) for cell in cells)


def _stripped(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _header(head: _Head, layout: Layout, lines: list[str], separator: str) -> _Header | None:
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
    head: _Head, row_of_names: int | None, layout: Layout, lines: list[str], separator: str
) -> _Header | None:
    """A line with a comment's mark, if it lies above units or the data, or the user says where it lies."""
    is_first_line = layout.header and layout.skip_rows is not None and head.records[0].line > 0
    if is_first_line and _is_parted_into_names(lines[0], separator, head.width):
        row = 0
        above = lines[:1]
    elif row_of_names is None or _is_row_of_units(head, row_of_names, lines, separator):
        rows = (row for row, (_, cells) in enumerate(head.records) if len(cells) == head.width)
        row = next(rows) if row_of_names is None else row_of_names
        above = lines[: head.records[row].line]
    else:
        return None
    names = commented_names(above, separator, head.width, is_stated=bool(layout.header))
    return None if names is None else _Header(row - 1, names, n_labels=1, is_comment=True)


def _is_row_of_units(head: _Head, row: int, lines: list[str], separator: str) -> bool:
    """Letters such as `V,A,W` could be names too. They are units if the line above has the names."""
    line, cells = head.records[row]
    if are_units(cells):
        return True
    is_below_names = line > 0 and _is_parted_into_names(lines[line - 1], separator, head.width)
    return is_below_names and all(may_be_units([cell]) for cell in cells)


def _header_at(head: _Head, row: int) -> _Header:
    return _header_of_levels(head, row) or _Header(row, _stripped(head.records[row].cells), n_labels=1)


def _find_row_of_names(head: _Head, separator: str) -> int | None:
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
        if has_word or (not candidates and _has_numbers_for_names(head, row)):
            if has_number and n_filled <= n_filled_last:
                break  # a row of data with a wrong cell
            n_filled_last = n_filled
            candidates[row] = (n_filled, not has_number, 0 if is_double_spaced else line - row)
        elif has_number:
            break  # the data has begun
    rows = [row for row in candidates if not (row + 1 in candidates and _is_title(head, row, separator))]
    return max(rows, key=lambda row: candidates[row], default=None)


def _is_title(head: _Head, row: int, separator: str) -> bool:
    """Whether a row is a sentence or has too many words, and the row below it has a name for each column."""
    cells = head.records[row].cells
    below = _stripped(head.records[row + 1].cells)
    if len(set(below) - {""}) != head.width or may_be_units(below) or head.has_number(below):
        return False
    if not any(map(head.has_number, head.full_rows)):  # every row may be like a sentence
        return False
    is_too_long = separator == " " and len(cells) > head.width
    return is_too_long or (all(cells) and is_prose(separator.join(cells), _stripped(cells)))


def _has_numbers_for_names(head: _Head, row: int) -> bool:
    below = [cells for _, cells in head.records[row + 1 : row + 1 + LEADING_ROWS]]
    return is_header_of_numbers(head.records[row].cells, below) or _is_default_header_of_pandas(head, row)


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
