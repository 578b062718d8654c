"""Find a heading among the rows of a text file: a second table's, or the true header below a preamble."""

from collections.abc import Iterable, Iterator

from streamrobust._errors import BadValueError
from streamrobust._formats.text.comments import has_usual_mark
from streamrobust._formats.text.dialect import Dialect
from streamrobust._formats.text.numerals import is_gap, is_number
from streamrobust._formats.text.records import Record, parse_records


def refuse_second_table(lines: Iterable[str], dialect: Dialect, name: str) -> None:
    """`lines` begin with the first row of data."""
    heading = next(_headings(parse_records(lines, dialect.separator), dialect), None)
    if heading is None:
        return
    n_above = dialect.skipped + heading.line
    text = dialect.separator.join(heading.cells)[:80]
    raise BadValueError(
        f"In {name}, line {n_above + 1:,} is a heading below rows of numbers: {text!r}. If it begins a "
        "second table, save each table in a file of its own. If the lines above it are a preamble, pass "
        f"skip_rows={n_above} (--skip-rows {n_above})."
    )


def _headings(records: Iterable[Record], dialect: Dialect) -> Iterator[Record]:
    """Rows without numbers that come between rows of numbers, and are names or follow an empty line."""
    title = None
    names = None
    last_line = None
    for record in records:
        if has_usual_mark(record.cells[0]):
            last_line = record.line
            continue
        if any(map(is_number, record.cells)):
            if names is not None and len(names.cells) == len(record.cells):
                yield names
            elif title is not None:
                yield title
            title = None
            names = None
        elif last_line is not None:
            if _are_names(record.cells, dialect):
                names = record
            if title is None and record.line > last_line + 1 and _is_title(record.cells, dialect):
                title = record
        last_line = record.line


def _are_names(cells: list[str], dialect: Dialect) -> bool:
    """Distinct words where there should be numbers, or the header once more."""
    if [cell.strip() for cell in cells] == list(dialect.names):
        return True
    if len(cells) == len(dialect.names):
        cells = [cells[j] for j in dialect.numeric]
    words = [cell for cell in cells if not is_gap(cell)]
    return len(words) > 1 and len(set(words)) == len(words)


def _is_title(cells: list[str], dialect: Dialect) -> bool:
    """A line of other length than a row, or one that a spreadsheet has padded with empty cells."""
    is_padded = not any(cell.strip() for cell in cells[1:])
    return not is_gap(cells[0]) and (is_padded or len(cells) != len(dialect.names))
