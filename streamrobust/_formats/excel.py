"""Excel workbooks. A sheet is streamed into a temporary text table, and read as any other."""

import csv
import io
import zipfile
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from typing import Any

from streamrobust._errors import BadValueError, listed, require
from streamrobust._formats.contents import Chooser, Table, check_member
from streamrobust._formats.files import COPIED_BYTES, File, Scratch, opening
from streamrobust._formats.text.reader import open_text

MOST_TEXT_BYTES = 10**8  # of a workbook's distinct texts, which are loaded whole


def open_workbook(file: File, choice: Chooser) -> Table:
    openpyxl = require("openpyxl", "tables", "Reading Excel workbooks")
    with opening(file, "an Excel workbook"), file.open() as stream:
        sizes = [i.file_size for i in zipfile.ZipFile(stream).infolist() if "sharedStrings" in i.filename]
        if sum(sizes) > MOST_TEXT_BYTES:
            raise BadValueError(
                f"{file.name} holds {sum(sizes) / 1e6:,.0f} MB of text, and the limit is "
                f"{MOST_TEXT_BYTES / 1e6:.0f} MB. Save the sheet as CSV."
            )
        with closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book:
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            check_member(file.name, file.inner, sheets)
            for sheet in sheets.values():
                sheet.reset_dimensions()  # which some writers give wrongly
            names = (
                [file.inner]
                if file.inner
                else [name for name in sheets if any(map(_filled, sheets[name].values))]
            )
            if len(names) > 1:
                raise BadValueError(
                    f"{file.name} has several sheets: {listed(names)}. Add a sheet's name to the path, as in "
                    "'data.xlsx/name'."
                )
            text = _as_text(sheets[names[0]].values if names else ())
    return open_text(replace(file, copy=text, inner=""), choice, written=("utf_8", "\t"))


def _filled(row: Iterable[Any]) -> list[int]:
    return [j for j, cell in enumerate(row) if cell not in (None, "")]


def _as_text(rows: Iterable[Any]) -> Scratch:
    """Each row has the columns from the first to the last that hold anything."""
    used: set[int] = set()
    ragged = _written(used.update(_filled(row)) or row for row in rows)  # type: ignore[func-returns-value]
    first, width = min(used, default=0), max(used, default=0) + 1
    with io.TextIOWrapper(ragged.open(), "utf_8", newline="") as text:
        return _written((row + [""] * width)[first:width] for row in csv.reader(text, delimiter="\t"))


def _written(rows: Iterable[Any]) -> Scratch:
    scratch, text = Scratch(), io.StringIO()
    writer = csv.writer(text, delimiter="\t")
    for row in rows:
        writer.writerow(row)
        if text.tell() > COPIED_BYTES:
            scratch.append(text.getvalue().encode())
            text.seek(0)
            text.truncate()
    scratch.append(text.getvalue().encode())
    return scratch
