"""Put fills into a text file's columns, so that every other cell keeps its spelling."""

import csv
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from streamrobust._formats.arrow import pyarrow
from streamrobust._formats.text.numerals import GAPS
from streamrobust._io.fills import are_replaced, in_type, replace_cells
from streamrobust._io.kept import Kept
from streamrobust._io.result_formats import TEXT_SEPARATORS
from streamrobust._io.tables import Pieces

PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"


class TextKind(Enum):
    """What a fitted column of text holds, with its Arrow type. A column is of the first kind that fits."""

    TRUTHS = "bool"
    INTEGERS = "int64"
    DIGITS = "string"  # whole numbers that an integer would change, such as 007
    FLOATS = "float64"


def text_kinds(columns: Kept, missing_words: Sequence[str]) -> list[TextKind]:
    """The kind of each column, from one read. Gaps do not count, and a column of gaps holds floats."""
    pc = pyarrow(".compute")
    gaps = pyarrow().array([*GAPS, *(word.strip().lower() for word in missing_words)])
    fitting = [list(TextKind) for _ in columns.names]
    has_values = [False] * len(columns.names)
    for batch in columns.batches():
        for j, column in enumerate(batch):
            cells = _tidy(column)
            cells = cells.filter(pc.invert(pc.is_in(cells, gaps)))
            has_values[j] |= len(cells) > 0
            fitting[j] = [kind for kind in fitting[j] if _all_fit(cells, kind)]
    return [kinds[0] if found else TextKind.FLOATS for kinds, found in zip(fitting, has_values, strict=True)]


def _all_fit(cells: Any, kind: TextKind) -> bool:
    if kind is TextKind.TRUTHS:
        return bool(_matches(cells, "^(true|false)$").all())
    if kind is TextKind.DIGITS:
        return bool(_matches(cells, r"^[-+]?\d+$").all())
    if kind is TextKind.INTEGERS:
        return bool(_matches(cells, r"^[-+]?(0|[1-9]\d*)$").all()) and _fit_64_bits(cells)
    return True


def _fit_64_bits(cells: Any) -> bool:
    try:
        _as_type(cells, "int64")
    except ValueError:
        return False
    return True


def text_with_fills(cells: Any, filled: np.ndarray, kind: TextKind) -> Any:
    """The column as text. A number in a local spelling, such as 1.234,5, is written plainly, as fills are."""
    pa = pyarrow()
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    before = _values(cells, "bool" if kind is TextKind.TRUTHS else "float64").cast("float64")
    replaced = are_replaced(before.to_numpy(zero_copy_only=False), filled)
    fills = filled[replaced]
    if kind is TextKind.FLOATS:
        texts = pa.array(fills).cast("string")
    elif kind is TextKind.TRUTHS:
        texts = pa.array(in_type(fills, np.dtype(bool))).cast("string")
    elif kind is TextKind.INTEGERS:
        texts = pa.array(in_type(fills, np.dtype("i8"))).cast("string")
    else:
        texts = pa.array([str(round(fill)) for fill in fills.tolist()], "string")
    return replace_cells(cells, replaced, texts)


def typed_with_fills(cells: Any, filled: np.ndarray, kind: TextKind) -> Any:
    """The column in the type of its kind."""
    texts = text_with_fills(cells, filled, kind)
    return texts if kind is TextKind.DIGITS else _values(texts, kind.value)


def _values(cells: Any, arrow_type: str) -> Any:
    """Null for a gap, and for a number that is not written plainly."""
    cells = _tidy(cells)
    is_plain = _matches(cells, "^(true|false)$" if arrow_type == "bool" else PLAIN_NUMBER)
    return _as_type(pyarrow(".compute").if_else(is_plain, cells, None), arrow_type)


def _as_type(cells: Any, arrow_type: str) -> Any:
    return pyarrow(".compute").utf8_ltrim(cells, "+").cast(arrow_type)


def _tidy(cells: Any) -> Any:
    pc = pyarrow(".compute")
    return pc.utf8_lower(pc.utf8_trim_whitespace(cells.fill_null("")))


def _matches(cells: Any, pattern: str) -> np.ndarray:
    return pyarrow(".compute").match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def write_verbatim(path: Path, out: str, names: Sequence[str], pieces: Pieces) -> None:
    """Cells of text, as they are. Arrow's writer would put each in quotes, and so make numbers text."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=TEXT_SEPARATORS[Path(out).suffix.lower()], lineterminator="\n")
        writer.writerow(names)
        for piece in pieces():
            writer.writerows(zip(*(column.to_pylist() for column in piece), strict=True))
