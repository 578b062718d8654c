"""A text file's bytes as batches of cells."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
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
HEAD_BYTES, HEAD_LINES = 2**20, 4  # at least, on which the dialect is worked out
BLOCK = 2**20  # characters that are parsed at once; pyarrow reads a few dozen blocks ahead
LONGEST_LINE = 2**22  # characters: forty for each of the most columns


@contextmanager
def decompressed(file: File) -> Iterator[IO[bytes]]:
    """The file, or its member `inner` if it is a zip archive."""
    path = file.inner or (file.path if file.is_local else urlsplit(file.path).path)
    with file.open(COPIED_BYTES) as whole, ZipFile(whole).open(path) if file.inner else whole as stream:
        yield compr[infer_compression(path)](stream, mode="rb")


def head_of(stream: IO[bytes], encoding: str | None, name: str) -> tuple[str, str, bool]:
    """The encoding, the text that the file begins with, and whether that is all."""
    head = stream.read(HEAD_BYTES)
    while len(head.splitlines()) <= HEAD_LINES and (more := stream.read(len(head))):
        if len(head := head + more) > 2 * HEAD_LINES * LONGEST_LINE:
            raise _too_long(name)
    if not (whole := not stream.read(1)):  # end it at a line's end, so within no character
        head = head[: (max(head.rfind(b"\n"), head.rfind(b"\r")) + 1) // 2 * 2]
    # A table is no prose, so nothing in it is too chaotic.
    encoding = encoding or getattr(
        from_bytes(head, threshold=np.inf, cp_isolation=ENCODINGS).best(), "encoding", None
    )
    if encoding is None or "\0" in (text := head.decode(encoding, "replace")):
        raise BadValueError(
            f"{name} is not a text table in {encoding or 'UTF-8, UTF-16 or Windows-1252'}, nor a file of "
            "another known format. Name its encoding if it is text, unpack it if it is an archive, or else "
            "save it as CSV or Parquet."
        )
    return encoding, text.removeprefix("\ufeff"), whole


def _too_long(name: str) -> BadValueError:
    return BadValueError(
        f"{name} has a line of more than {LONGEST_LINE:,} characters, which is the limit. Check that it is a "
        "table, with a line for each row."
    )


class Lines:
    """The rows of a file as batches of text, without empty rows and notes."""

    def __init__(self, text: IO[str], dialect: Dialect, name: str) -> None:
        self._text, self.dialect, self.name = text, dialect, name
        self._notes: list[str] = []
        self._ragged: Any = None
        self._total = False
        self._n_empty = self._n_last_empty = 0

    def batches(self) -> Iterator[Any]:
        csv, pc = pyarrow(".csv"), pyarrow(".compute")
        names = list(map(str, range(len(self.dialect.names))))
        for _ in range(self.dialect.skipped):
            self._text.readline(LONGEST_LINE)
        try:
            reader = csv.open_csv(
                _Recoded(self._text, self.dialect.separator == " ", self.name),
                csv.ReadOptions(column_names=names, block_size=4 * (BLOCK + LONGEST_LINE), use_threads=False),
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
        except UserError:
            raise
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

    def __init__(self, text: IO[str], spaced: bool, name: str) -> None:
        self._text, self._spaced, self._name = text, spaced, name

    def read(self, size: int = -1) -> bytes:
        """Whole lines, which take fewer bytes than `size`."""
        text, rest = self._text.read(BLOCK), self._text.readline(LONGEST_LINE)
        if len(rest) == LONGEST_LINE:
            raise _too_long(self._name)
        return (single_spaced(text + rest) if self._spaced else text + rest).encode()

    def readable(self) -> bool:
        return True
