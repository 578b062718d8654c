"""A text file's bytes as batches of cells."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any
from urllib.parse import urlsplit
from zipfile import ZipFile

import numpy as np
from charset_normalizer import from_bytes
from fsspec.compression import compr
from fsspec.utils import infer_compression

from streamrobust._errors import BadValueError, UserError, listed
from streamrobust._formats.arrow import pyarrow
from streamrobust._formats.files import COPIED_BYTES, File
from streamrobust._formats.text.comments import CommentFilter, has_usual_mark
from streamrobust._formats.text.dialect import Dialect
from streamrobust._formats.text.footer import FooterFilter
from streamrobust._formats.text.numerals import is_gap, is_number
from streamrobust._formats.text.records import holds_several_numbers, single_spaced
from streamrobust._formats.text.second_table import HeadingScreen, refuse_second_table

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # among which a file's is found
HEAD_SIZE = 2**20  # bytes that tell the encoding, and at least as many characters tell the dialect
HEAD_LINES = 4  # at least, in those characters
BLOCK = 2**20  # characters that are parsed at once; pyarrow reads a few dozen blocks ahead
LONGEST_LINE = 2**22  # characters: forty for each of the most columns
FEWEST_SWALLOWED = 3  # numbers in a cell's lines that are like rows; an address may have one or two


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


def detect_encoding(stream: IO[bytes], name: str) -> str:
    head = stream.read(HEAD_SIZE)
    if len(head) == HEAD_SIZE:  # end it at a line's end, and at an even byte for UTF-16, so in no character
        end = max(head.rfind(b"\n"), head.rfind(b"\r")) + 1
        head = head[: end // 2 * 2] or head + stream.readline(4 * LONGEST_LINE)
    encoding = _first_valid_encoding(head)
    if encoding is None:
        raise _not_text(name, "UTF-8, UTF-16 or Windows-1252")
    return encoding


def detect_encoding_past_ascii(stream: IO[bytes]) -> str | None:
    """The encoding of the first block of lines that is not ASCII."""
    blocks = iter(lambda: stream.read(HEAD_SIZE) + stream.readline(4 * LONGEST_LINE), b"")
    return _first_valid_encoding(next((block for block in blocks if not block.isascii()), b""))


def _first_valid_encoding(data: bytes) -> str | None:
    """A table is no prose, so no chunk is rated for how it reads."""
    match = from_bytes(data, steps=1, chunk_size=0, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
    return None if match is None else match.encoding


@contextmanager
def text_below(file: File, encoding: str, n_lines: int, errors: str = "replace") -> Iterator[IO[str]]:
    """The file's text below its first lines, without a byte-order mark."""
    codec = "utf_8_sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    with decompressed(file) as stream, io.TextIOWrapper(stream, codec, errors) as text:
        for _ in range(n_lines):
            if not _read_line(text, file.name):
                break
        yield text


def head_of(text: IO[str], encoding: str, name: str) -> tuple[str, bool]:
    """The whole lines that the text begins with, and whether those are all."""
    head = text.read(HEAD_SIZE)
    if "\0" in head:
        raise _not_text(name, encoding)
    head += "".join(_read_line(text, name) for _ in range(HEAD_LINES + 1))
    return head.removeprefix("\ufeff"), not text.read(1)


def _read_line(text: IO[str], name: str) -> str:
    line = text.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        raise _too_long(name)
    return line


def _not_text(name: str, encodings: str) -> BadValueError:
    return BadValueError(
        f"{name} is not a text table in {encodings}, nor a file of another known format. Name its encoding "
        "if it is text, unpack it if it is an archive, or else save it as CSV or Parquet."
    )


def _too_long(name: str) -> BadValueError:
    return BadValueError(
        f"{name} has a line of more than {LONGEST_LINE:,} characters, which is the limit. Check that it is a "
        "table, with a line for each row."
    )


class Lines:
    """The rows of a file as batches of text, without empty rows and notes. `text` begins at the first."""

    def __init__(self, text: IO[str], dialect: Dialect, name: str) -> None:
        self._text = text
        self.dialect = dialect
        self.name = name
        self._comments = CommentFilter(dialect.comment, dialect.separator) if dialect.comment else None
        self._screen = HeadingScreen(dialect)
        self._has_quotes = False
        self._n_rows = 0
        self._n_rows_above_note: int | None = None  # the first note, that is
        self._first_note: str | None = None
        self._ragged: Any = None  # the row of the wrong length at which the parser stopped
        self._footer_filter = FooterFilter()
        self._n_empty = 0  # rows of empty cells
        self._n_empty_at_end = 0

    def batches(self) -> Iterator[Any]:
        try:
            batches = map(self._refuse_swallowed_rows, self._open_parser())
            yield from self._footer_filter(map(self._drop_empty_rows, batches))
        except (UserError, UnicodeDecodeError):
            raise
        except ValueError as error:
            row = self._ragged
            if row is not None:
                raise BadValueError(
                    f"In {self.name}, a row has {row.actual_columns} cells and the others have "
                    f"{row.expected_columns}: {row.text[:80]!r}. Mend or remove it, or state the layout "
                    "with separator=, skip_rows= or comment=."
                ) from error
            if "Empty CSV" not in str(error):
                raise BadValueError(f"{self.name} is not a whole table ({error}). Mend it.") from error

    @property
    def footer(self) -> Any:
        """The batch of summaries below the rows, once those are read; None if there is none."""
        return self._footer_filter.footer

    @property
    def may_have_second_table(self) -> bool:
        """Whether a note, a comment, a row of empty cells or a header of numbers may be among the rows."""
        has_inner_note = self._n_rows_above_note is not None and self._n_rows_above_note < self._n_rows
        has_empty_row = self._n_empty > self._n_empty_at_end
        return has_inner_note or has_empty_row or self._first_comment is not None or self._screen.is_suspect

    @property
    def _first_comment(self) -> str | None:
        """Comments whose mark the user stated do not count."""
        if self._comments is None or self.dialect.is_comment_stated:
            return None
        return self._comments.first_comment

    def refuse_second_table(self) -> None:
        """Read the text for that purpose alone."""
        lines = iter(lambda: _read_line(self._text, self.name), "")
        if self._comments is not None:
            lines = map(self._comments if self.dialect.is_comment_stated else self._comments.unquote, lines)
        refuse_second_table(lines, self.dialect, self.name)

    def _read_block(self) -> str:
        """Whole lines, of which the comments are empty; nothing at the end of the file."""
        lines = self._text.read(BLOCK) + _read_line(self._text, self.name)
        if not lines:
            return lines
        if self.dialect.separator == " ":
            lines = single_spaced(lines)
        if self._comments is not None:
            lines = self._comments(lines)
        self._screen.add(lines)
        self._has_quotes |= '"' in lines
        return lines or "\n"

    def _open_parser(self) -> Any:
        """It leaves every cell as text, and an empty one as null."""
        csv = pyarrow(".csv")
        separator = self.dialect.separator
        names = [str(j) for j in range(len(self.dialect.names))]
        return csv.open_csv(
            _Recoded(self._read_block),
            csv.ReadOptions(column_names=names, block_size=4 * (BLOCK + LONGEST_LINE), use_threads=False),
            csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=self._on_ragged
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, "string"), null_values=[""], strings_can_be_null=True
            ),
        )

    def _refuse_swallowed_rows(self, batch: Any) -> Any:
        """A stray quote makes one cell of the rows down to the next quote, or to the end of the file."""
        if not self._has_quotes:
            return batch
        pc = pyarrow(".compute")
        for j in sorted(set(range(batch.num_columns)).difference(self.dialect.numeric)):
            cells = batch.column(j)
            for cell in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
                lines = cell.split("\n")
                if sum(map(self._count_numbers_of_row, lines)) >= FEWEST_SWALLOWED:
                    raise BadValueError(
                        f"In {self.name}, the quote before {lines[0][:80]!r} is not closed on its line, so "
                        "the rows below it are part of that cell. Close the quote, or remove it."
                    )
        return batch

    def _count_numbers_of_row(self, line: str) -> int:
        """Zero if the line is unlike a row."""
        cells = line.split(self.dialect.separator)
        if len(cells) != len(self.dialect.names):
            return 0
        values = [cells[j] for j in self.dialect.numeric if not is_gap(cells[j])]
        return len(values) if all(map(is_number, values)) else 0

    def _drop_empty_rows(self, batch: Any) -> Any:
        """In a table of one column, an empty row is a missing value, and stays."""
        pc = pyarrow(".compute")
        self._n_rows += len(batch)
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
        has_numbers = any(is_number(cell) or holds_several_numbers(cell) for cell in cells)
        is_comment = has_usual_mark(row.text) and "\n" not in row.text  # a stray quote joins the next lines
        if has_numbers and not is_comment:
            self._ragged = row
            return "error"
        if self._first_note is None and row.text.strip(f" \t\x1a{self.dialect.separator}"):
            self._first_note = row.text[:80]
            self._n_rows_above_note = row.number - 1
        return "skip"

    def notices(self) -> Iterator[str]:
        """Warnings of skipped rows, where they could put the results out of step with the file's lines."""
        n_within = self._n_empty - self._n_empty_at_end
        if n_within:
            yield f"{self.name} has {n_within:,} rows of empty cells, which were skipped and get no result."
        if self.footer is not None:
            labels = listed(self.footer.column(0).to_pylist())
            yield f"{self.name} ends with rows labelled as summaries, which are no observations: {labels}."
        yield from self.dialect.doubts
        note = self._first_note or self._first_comment
        if note is not None:
            yield f"{self.name} has lines that are not rows, which were skipped, such as {note[:80]!r}."


class _Recoded(io.RawIOBase):
    """Text as the UTF-8 that pyarrow reads."""

    def __init__(self, read_block: Callable[[], str]) -> None:
        self._read_block = read_block

    def read(self, size: int = -1) -> bytes:
        """Whole lines, which take fewer bytes than `size`."""
        return self._read_block().encode()

    def readable(self) -> bool:
        return True
