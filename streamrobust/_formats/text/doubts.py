"""Refuse a text table whose first rows would be misread, and warn where they could be meant otherwise."""

import re
from collections import Counter
from collections.abc import Iterator

from streamrobust._errors import BadValueError
from streamrobust._formats.text.head import Head, has_fraction
from streamrobust._formats.text.header import (
    Header,
    is_parted_into_names,
    name_each_cell,
)
from streamrobust._formats.text.headings import may_be_units
from streamrobust._formats.text.layout import Layout
from streamrobust._formats.text.numerals import is_number
from streamrobust._formats.text.records import Record

FEWEST_TABLE_ROWS = 3  # like rows of numbers make a table; a preamble may have one or two


def refuse_table_above(head: Head, header: Header | None, first_line: int, n_skipped: int, name: str) -> None:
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


def _line_of(header: Header, head: Head) -> int:
    if header.is_comment:
        return head.records[header.last_row + 1].line - 1
    return head.records[header.last_row].line


def refuse_parted_names(header: Header, width: int, separator: str, name: str) -> None:
    """Where spaces part the cells, a name with a space would shift the names after it."""
    if separator == " " and len(header.names) > width:
        raise BadValueError(
            f"In {name}, the line {' '.join(header.names)[:80]!r} has {len(header.names)} words, above "
            f"{width} columns. If it is the header, put each name that has a space in quotes. If not, pass "
            "over it with skip_rows= and header=False, or with comment=."
        )


def doubts_of_header(head: Head, header: Header, layout: Layout, name: str) -> Iterator[str]:
    names = head.in_numeric_columns(header.names)
    fractions = list(filter(has_fraction, names))
    if layout.header is None and fractions and is_number(names[0]):
        yield (
            f"In {name}, the row with {fractions[0]!r} was taken for the header, as it has a word among its "
            "numbers. Pass header=True if it is the header, or header=False if it is data."
        )
    first_cells = (cells[0] for cells in head.full_rows)
    is_first_unnamed = len(header.names) < head.width and not name_each_cell(header.names, head.full_rows)[0]
    if is_first_unnamed and any(map(has_fraction, first_cells)):
        yield (
            f"The header of {name} has a name too few, so the first column was taken for the rows' labels, "
            "as R writes them. Name that column if it is data."
        )


def doubts_of_units(skipped: list[Record], layout: Layout, separator: str, name: str) -> Iterator[str]:
    """`skipped` are the rows between the header and the data."""
    worded = [cells for _, cells in skipped if any(re.search(r"\w", cell) for cell in cells)]
    unlike_units = [cells for cells in worded if not may_be_units(cells)]
    if len(worded) > 1 or (unlike_units and layout.skip_rows is None):
        text = separator.join((unlike_units or worded)[-1])[:80]
        yield (
            f"{name} has rows of words below its header, which were skipped, such as {text!r}. If that is "
            "the header, give the lines above it as skip_rows. If not, give those above the header."
        )


def doubts_of_comment(head: Head, above: list[str], separator: str, name: str) -> Iterator[str]:
    """The comment right above the header could be the header itself, if the separator parts it alike."""
    if above and is_parted_into_names(above[-1], separator, head.width):
        yield (
            f"In {name}, {above[-1][:80]!r} was skipped as a comment. If it is the header, pass header=True "
            "and the lines above it as skip_rows. If not, pass its mark as comment."
        )
