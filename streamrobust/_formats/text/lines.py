"""A text file's bytes as batches of cells."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any
from urllib.parse import urlsplit
from zipfile import ZipFile

import numpy as np
from charset_normalizer import from_bytes
from fsspec.compression import compr
from fsspec.utils import infer_compression

from streamrobust._errors import BadValueError, UserError
from streamrobust._formats.arrow import pyarrow
from streamrobust._formats.files import COPIED_BYTES, File
from streamrobust._formats.text.dialect import Dialect, single_spaced
from streamrobust._formats.text.numerals import is_number

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # among which a file's is found
HEAD_BYTES = 2**20  # at least, on which the dialect is worked out
HEAD_LINES = 4  # at least, in those bytes
BLOCK = 2**20  # characters that are parsed at once; pyarrow reads a few dozen blocks ahead
LONGEST_LINE = 2**22  # characters: forty for each of the most columns
TOTALS = "total", "totals", "sum", "grand total"  # labels of a last row that is no observation


@contextmanager
def decompressed(file: File) -> Iterator[IO[bytes]]:
    """The file, or its member `inner` if it is a zip archive."""
    with ExitStack() as stack:
        stream = stack.enter_context(file.open(COPIED_BYTES))
        if file.inner:
            stream = stack.enter_context(ZipFile(stream).open(file.inner))
        path = file.inner or (file.path if file.is_local else urlsplit(file.path).path)
        decompress = compr[infer_compression(path)]
        yield decompress(stream, mode="rb")


def head_of(stream: IO[bytes], encoding: str | None, name: str) -> tuple[str, str, bool]:
    """The encoding, the text that the file begins with, and whether that is all."""
    head = _read_head(stream, name)
    whole = not stream.read(1)
    if not whole:  # end it at a line's end, and at an even byte for UTF-16, so within no character
        end = max(head.rfind(b"\n"), head.rfind(b"\r")) + 1
        head = head[: end // 2 * 2]
    encoding = encoding or _detect_encoding(head)
    text = head.decode(encoding, "replace") if encoding else ""
    if encoding is None or "\0" in text:
        raise BadValueError(
            f"{name} is not a text table in {encoding or 'UTF-8, UTF-16 or Windows-1252'}, nor a file of "
            "another known format. Name its encoding if it is text, unpack it if it is an archive, or else "
            "save it as CSV or Parquet."
        )
    return encoding, text.removeprefix("\ufeff"), whole


def _read_head(stream: IO[bytes], name: str) -> bytes:
    head = stream.read(HEAD_BYTES)
    while len(head.splitlines()) <= HEAD_LINES:
        more = stream.read(len(head))
        if not more:
            break
        head += more
        if len(head) > 2 * HEAD_LINES * LONGEST_LINE:
            raise _too_long(name)
    return head


def _detect_encoding(head: bytes) -> str | None:
    # A table is no prose, so nothing in it is too chaotic.
    match = from_bytes(head, threshold=np.inf, cp_isolation=ENCODINGS).best()
    return None if match is None else match.encoding


def _too_long(name: str) -> BadValueError:
    return BadValueError(
        f"{name} has a line of more than {LONGEST_LINE:,} characters, which is the limit. Check that it is a "
        "table, with a line for each row."
    )


class Lines:
    """The rows of a file as batches of text, without empty rows and notes."""

    def __init__(self, text: IO[str], dialect: Dialect, name: str) -> None:
        self._text = text
        self.dialect = dialect
        self.name = name
        self._first_note: str | None = None
        self._ragged: Any = None  # the row of the wrong length at which the parser stopped
        self._ends_with_total = False
        self._n_empty = 0  # rows of empty cells
        self._n_empty_at_end = 0

    def batches(self) -> Iterator[Any]:
        for _ in range(self.dialect.skipped):
            self._text.readline(LONGEST_LINE)
        try:
            for batch in self._open_parser():
                label = batch.column(0)[-1].as_py() if len(batch) else None
                self._ends_with_total = str(label).strip().lower() in TOTALS
                yield self._drop_empty_rows(batch)
        except UserError:
            raise
        except ValueError as error:
            row = self._ragged
            if row is not None:
                raise BadValueError(
                    f"In {self.name}, a row has {row.actual_columns} cells and the others have "
                    f"{row.expected_columns}: {row.text[:80]!r}. Mend or remove it."
                ) from error
            if "Empty CSV" not in str(error):
                raise BadValueError(f"{self.name} is not a whole table ({error}). Mend it.") from error

    def _open_parser(self) -> Any:
        """It leaves every cell as text, and an empty one as null."""
        csv = pyarrow(".csv")
        separator = self.dialect.separator
        names = [str(j) for j in range(len(self.dialect.names))]
        return csv.open_csv(
            _Recoded(self._text, separator == " ", self.name),
            csv.ReadOptions(column_names=names, block_size=4 * (BLOCK + LONGEST_LINE), use_threads=False),
            csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=self._on_ragged
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, "string"), null_values=[""], strings_can_be_null=True
            ),
        )

    def _drop_empty_rows(self, batch: Any) -> Any:
        """In a table of one column, an empty row is a missing value, and stays."""
        pc = pyarrow(".compute")
        empty = np.full(len(batch), batch.num_columns > 1)
        for column in batch.columns:
            if not empty.any():
                break
            lengths = pc.utf8_length(pc.utf8_trim_whitespace(column.fill_null("")))
            empty &= lengths.to_numpy() == 0
        self._n_empty += int(empty.sum())
        if empty.all():
            self._n_empty_at_end += len(batch)
        else:
            self._n_empty_at_end = int(empty[::-1].argmin())
        return batch.filter(~empty) if empty.any() else batch

    def _on_ragged(self, row: Any) -> str:
        """What to do with a row of the wrong length: a line without numbers is a note, and no observation."""
        cells = [cell.strip('"') for cell in row.text.split(self.dialect.separator)]
        is_comment = row.text.lstrip().startswith("#")
        if not is_comment and any(map(is_number, cells)):
            self._ragged = row
            return "error"
        if self._first_note is None and row.text.strip(f" \t\x1a{self.dialect.separator}"):
            self._first_note = row.text[:80]
        return "skip"

    def notices(self) -> Iterator[str]:
        """Warnings of skipped rows, where they could put the results out of step with the file's lines."""
        n_within = self._n_empty - self._n_empty_at_end
        if n_within:
            yield f"{self.name} has {n_within:,} rows of empty cells, which were skipped and get no result."
        if self._ends_with_total:
            yield f"The last row of {self.name} is labelled as a total, yet was read as data. Remove it."
        note = self._first_note
        if note is not None:
            yield f"{self.name} has lines that are not rows, which were skipped, such as {note!r}."


class _Recoded(io.RawIOBase):
    """Text as the UTF-8 that pyarrow reads."""

    def __init__(self, text: IO[str], spaced: bool, name: str) -> None:
        self._text = text
        self._spaced = spaced
        self._name = name

    def read(self, size: int = -1) -> bytes:
        """Whole lines, which take fewer bytes than `size`."""
        block = self._text.read(BLOCK)
        rest = self._text.readline(LONGEST_LINE)
        if len(rest) == LONGEST_LINE:
            raise _too_long(self._name)
        lines = block + rest
        if self._spaced:
            lines = single_spaced(lines)
        return lines.encode()

    def readable(self) -> bool:
        return True
