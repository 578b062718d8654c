"""Excel workbooks. A sheet is streamed into a temporary text table, and read as any other."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from typing import IO, Any

from streamrobust._errors import BadValueError, listed, require
from streamrobust._formats.contents import Chooser, Table, check_member
from streamrobust._formats.files import COPIED_BYTES, File, Scratch, opening
from streamrobust._formats.formulas import lacks_results
from streamrobust._formats.text.reader import open_text

MOST_TEXT_BYTES = 10**8  # of a workbook's distinct texts, which are loaded whole


def open_workbook(file: File, choice: Chooser) -> Table:
    openpyxl = require("openpyxl", "tables", "Reading Excel workbooks")
    with opening(file, "an Excel workbook"), file.open() as stream:
        _check_text_size(file, stream)
        is_calculated = not lacks_results(zipfile.ZipFile(stream))
        with closing(openpyxl.load_workbook(stream, read_only=True, data_only=is_calculated)) as book:
            text = _as_text(_sheet_rows(file, book))
    if not is_calculated:
        warnings.warn(
            f"The formulas in {file.name} were saved without their results, so they are read as text. To "
            "use them, open the workbook in a spreadsheet program, calculate it, and save it.",
            stacklevel=2,
        )
    return open_text(replace(file, copy=text, inner=""), choice, written=("utf_8", "\t"))


def _check_text_size(file: File, stream: IO[bytes]) -> None:
    members = zipfile.ZipFile(stream).infolist()
    size = sum(member.file_size for member in members if "sharedStrings" in member.filename)
    if size > MOST_TEXT_BYTES:
        raise BadValueError(
            f"{file.name} holds {size / 1e6:,.0f} MB of text, and the limit is "
            f"{MOST_TEXT_BYTES / 1e6:.0f} MB. Save the sheet as CSV."
        )


def _sheet_rows(file: File, book: Any) -> Iterable[Any]:
    """The rows of the sheet that the path names, or else of the only one that holds anything."""
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    check_member(file.name, file.inner, sheets)
    for sheet in sheets.values():
        sheet.reset_dimensions()  # which some writers give wrongly
    if file.inner:
        return sheets[file.inner].values
    names = [name for name, sheet in sheets.items() if any(map(_filled_columns, sheet.values))]
    if len(names) > 1:
        raise BadValueError(
            f"{file.name} has several sheets: {listed(names)}. Add a sheet's name to the path, as in "
            "'data.xlsx/name'."
        )
    return sheets[names[0]].values if names else ()


def _filled_columns(row: Iterable[Any]) -> list[int]:
    return [j for j, cell in enumerate(row) if cell not in (None, "")]


def _as_text(rows: Iterable[Any]) -> Scratch:
    """Each row gets the columns from the first to the last that hold anything in any row."""
    used: set[int] = set()

    def note_columns(row: Any) -> Any:
        used.update(_filled_columns(row))
        return row

    ragged = _write_rows(map(note_columns, rows))
    start = min(used, default=0)
    stop = max(used, default=0) + 1
    with io.TextIOWrapper(ragged.open(), "utf_8", newline="") as text:
        padded = (row + [""] * stop for row in csv.reader(text, delimiter="\t"))
        return _write_rows(row[start:stop] for row in padded)


def _write_rows(rows: Iterable[Any]) -> Scratch:
    scratch = Scratch()
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t")
    for row in rows:
        writer.writerow(row)
        if text.tell() > COPIED_BYTES:
            scratch.append(text.getvalue().encode())
            text.seek(0)
            text.truncate()
    scratch.append(text.getvalue().encode())
    return scratch
