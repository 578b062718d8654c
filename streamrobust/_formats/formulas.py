"""Tell whether a workbook holds the results of its formulas.

A library that writes a formula does not calculate it. openpyxl stores no result, and XlsxWriter stores 0.
Both set `fullCalcOnLoad`, which asks a spreadsheet program to calculate the workbook when it opens it.
"""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile


def lacks_results(book: ZipFile) -> bool:
    """Whether the workbook has formulas, and none of them has been calculated."""
    placeholders = (None, "", "0") if _asks_for_calculation(book) else (None,)
    has_formulas = False
    for result in _results(book):
        if result not in placeholders:
            return False
        has_formulas = True
    return has_formulas


def _asks_for_calculation(book: ZipFile) -> bool:
    settings = _elements(book, "xl/workbook", "calcPr")
    return any(setting.get("fullCalcOnLoad") in ("1", "true") for setting in settings)


def _results(book: ZipFile) -> Iterator[str | None]:
    """The stored value `v` of each cell `c` that has a formula `f`."""
    for row in _elements(book, "xl/worksheets/", "row"):
        for cell in row.iterfind("{*}c/{*}f/.."):
            yield cell.findtext("{*}v")


def _elements(book: ZipFile, prefix: str, tag: str) -> Iterator[Element]:
    """Those with this tag, one at a time, in the XML files whose names begin with `prefix`."""
    for name in book.namelist():
        if not (name.startswith(prefix) and name.endswith(".xml")):
            continue
        with book.open(name) as stream:
            for _, element in iterparse(stream):
                if element.tag.endswith("}" + tag):
                    yield element
                    element.clear()
