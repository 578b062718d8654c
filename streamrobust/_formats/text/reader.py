"""pyarrow parses a text file once, into a temporary file of floats that every pass then reads."""

import io
import os
import tempfile
import warnings
import weakref
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import numpy as np

from streamrobust._errors import BadValueError, StorageError, UserError, require
from streamrobust._formats.contents import Chooser, Index, Stored, Table, pick
from streamrobust._formats.text.dialect import Dialect, single_spaced, sniff
from streamrobust._formats.text.numerals import Numerals, is_number

HEAD_BYTES = 2**20  # on which the dialect is worked out
BLOCK_BYTES = 2**23  # an eighth of it is parsed at once, and pyarrow reads a few dozen blocks ahead


class Spill(Stored):
    """A table of floats in a temporary file, which goes when this object does."""

    dtype = np.dtype(float)
    portable = False

    def __init__(self, width: int) -> None:
        handle, self.path = tempfile.mkstemp(prefix="streamrobust-", suffix=".f8")
        os.close(handle)
        weakref.finalize(self, os.remove, self.path)
        self.shape = 0, width

    def append(self, rows: np.ndarray) -> None:
        with open(self.path, "ab") as file:
            file.write(rows.tobytes())
        self.shape = self.shape[0] + len(rows), self.shape[1]

    def __getitem__(self, index: Index) -> np.ndarray:
        (start, stop, _), width = index[0].indices(self.shape[0]), self.shape[1]
        return np.fromfile(self.path, float, (stop - start) * width, offset=8 * start * width).reshape(
            -1, width
        )


def open_text(filesystem: Any, path: str, name: str, choice: Chooser) -> Table:
    """`name` is the file's in messages."""
    require("pyarrow", "tables", "Reading text tables")
    try:
        with filesystem.open(path, "rb", compression="infer") as stream:
            head = stream.read(HEAD_BYTES)
        dialect = sniff(head, len(head) < HEAD_BYTES, name)
        with filesystem.open(path, "rb", compression="infer") as stream:
            return _parse(_Lines(stream, dialect, name), choice)
    except (OSError, EOFError) as error:
        if isinstance(error, UserError):
            raise
        raise StorageError(
            f"{name} could not be read into a temporary file ({error}). Check the file, and the free "
            f"space in {tempfile.gettempdir()!r} or set TMPDIR."
        ) from error


def _parse(table: "_Lines", choice: Chooser) -> Table:
    dialect, name, named = table.dialect, table.name, table.dialect.has_header
    labels = [label or f"column {j}" for j, label in enumerate(dialect.names)]
    asked = choice.positions(labels if named else None, len(labels))
    read = list(range(len(labels))) if asked is None else sorted(set(asked))
    numerals, spill = Numerals(dialect.separator, name), Spill(len(read))
    n_numbers, n_texts = np.zeros((2, len(labels)), int)
    first_text: dict[int, tuple[int, str]] = {}
    for batch in table.batches():
        numerals.learn([batch.column(j) for j in read])
        rows = np.empty((len(batch), len(read)))
        for i, j in enumerate(read):
            rows[:, i], texts = numerals.convert(batch.column(j))
            n_numbers[j] += (~np.isnan(rows[:, i])).sum()
            n_texts[j] += texts.sum()
            if texts.any() and j not in first_text:
                first_text[j] = (
                    spill.shape[0] + int(texts.argmax()) + 1,
                    batch.column(j)[int(texts.argmax())].as_py(),
                )
        spill.append(rows)

    empty = (n_numbers + n_texts == 0) & (spill.shape[0] > 0)
    usable = (n_numbers >= n_texts) & ~(empty & (asked is None))
    if asked is None:
        # An unnamed column is a stray separator's if it is empty, and the rows' labels if first.
        shown = [j for j, given in enumerate(dialect.names) if given or not (empty[j] or (j == 0 and named))]
        chosen = [shown[i] for i in choice.numeric(pick(labels, shown), usable[shown].tolist(), named)]
    else:
        chosen = choice.numeric(labels, usable.tolist(), named)
    for j in chosen:
        if j in first_text:
            raise BadValueError(
                f"In {name}, {labels[j]!r} holds numbers, but row {first_text[j][0]:,} of the data has "
                f"{first_text[j][1]!r} ({n_texts[j]:,} such in all). Mend or empty those cells, or choose "
                "other columns."
            )
    for notice in table.notices():
        warnings.warn(notice, stacklevel=2)
    counted = labels[chosen[0]].isdecimal() and pick(labels, chosen) == tuple(map(str, range(len(chosen))))
    names = pick(labels, chosen) if named and not counted else None
    return Table(spill, names, None if chosen == read else tuple(map(read.index, chosen)))


class _Lines:
    """The rows of a file as batches of text, without empty rows and notes."""

    def __init__(self, stream: IO[bytes], dialect: Dialect, name: str) -> None:
        self.dialect, self.name = dialect, name
        self._text = io.TextIOWrapper(stream, dialect.encoding, errors="replace")
        self._notes: list[str] = []
        self._ragged: Any = None
        self._total = False
        self._n_empty = self._n_last_empty = 0

    def batches(self) -> Iterator[Any]:
        csv, pc = (require(f"pyarrow.{part}", "tables", "Reading text tables") for part in ("csv", "compute"))
        names = list(map(str, range(len(self.dialect.names))))
        for _ in islice(self._text, self.dialect.skipped):
            pass
        try:
            reader = csv.open_csv(
                _Recoded(self._text, self.dialect.separator == " "),
                csv.ReadOptions(
                    column_names=names, block_size=max(BLOCK_BYTES, 2**10 * len(names)), use_threads=False
                ),
                csv.ParseOptions(
                    delimiter=self.dialect.separator, newlines_in_values=True, invalid_row_handler=self._odd
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(names, "string"), null_values=[""], strings_can_be_null=True
                ),
            )
            for batch in reader:
                empty = np.full(len(batch), len(names) > 1)
                for column in batch.columns:
                    if empty.any():
                        lengths = pc.utf8_length(pc.utf8_trim_whitespace(column.fill_null("")))
                        empty &= lengths.to_numpy() == 0
                label = batch.column(0)[-1].as_py() if len(batch) else None
                self._total = str(label).strip().lower() in ("total", "totals", "sum", "grand total")
                self._n_empty += int(empty.sum())
                self._n_last_empty = (
                    self._n_last_empty + len(batch) if empty.all() else int(empty[::-1].argmin())
                )
                yield batch.filter(~empty) if empty.any() else batch
        except ValueError as error:
            if (row := self._ragged) is not None:
                raise BadValueError(
                    f"In {self.name}, a row has {row.actual_columns} cells and the others have "
                    f"{row.expected_columns}: {row.text[:80]!r}. Mend or remove it."
                ) from error
            if "Empty CSV" not in str(error):
                raise BadValueError(f"{self.name} is not a whole table ({error}). Mend it.") from error

    def _odd(self, row: Any) -> str:
        """What to do with a row of the wrong length: a line without numbers is a note, and no observation."""
        cells = [cell.strip('"') for cell in row.text.split(self.dialect.separator)]
        if row.text.lstrip().startswith("#") or not any(map(is_number, cells)):
            if row.text.strip(f" \t\x1a{self.dialect.separator}") and len(self._notes) < 3:
                self._notes.append(row.text[:80])
            return "skip"
        self._ragged = row
        return "error"

    def notices(self) -> Iterator[str]:
        """Of skipped rows, where they could put the results out of step with the file's lines."""
        if n_within := self._n_empty - self._n_last_empty:
            yield f"{self.name} has {n_within:,} rows of empty cells, which were skipped and get no result."
        if self._total:
            yield f"The last row of {self.name} is labelled as a total, yet was read as data. Remove it."
        if self._notes:
            yield f"{self.name} has lines that are not rows, which were skipped, such as {self._notes[0]!r}."


class _Recoded(io.RawIOBase):
    """Text as the UTF-8 that pyarrow reads."""

    def __init__(self, text: IO[str], spaced: bool) -> None:
        self._text, self._spaced = text, spaced

    def read(self, size: int = -1) -> bytes:
        text = self._text.read(size // 8)  # a character takes up to four bytes, and the last line is finished
        return (single_spaced(text + self._text.readline()) if self._spaced else text).encode()

    def readable(self) -> bool:
        return True
