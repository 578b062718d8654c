"""pyarrow parses a text file once, into a temporary file of floats that every pass then reads."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, StorageError, UserError
from streamrobust._formats.arrow import pyarrow
from streamrobust._formats.contents import Chooser, Copies, Footer, Inventory, Table, find, pick
from streamrobust._formats.files import File, Scratch
from streamrobust._formats.mapped import Mapped
from streamrobust._formats.text.dialect import Dialect, sniff
from streamrobust._formats.text.layout import Layout
from streamrobust._formats.text.lines import (
    Lines,
    decompressed,
    detect_encoding,
    detect_encoding_past_ascii,
    head_of,
    text_below,
)
from streamrobust._formats.text.numerals import QUOTED, Numerals, are_quantities
from streamrobust._formats.text.spool import Spool

MOST_READ = 16_384  # columns, as in a spreadsheet: four times as many as can be fitted

Opener = Callable[..., AbstractContextManager[Lines]]


def open_text(file: File, choice: Chooser, written: tuple[str, str] | None = None) -> Table:
    """`written` gives the encoding and the separator, where they are known."""
    encoding, separator = written or (choice.encoding, choice.layout.separator)
    layout = replace(choice.layout, separator=separator)
    try:
        if encoding is None:
            return _read_in_any_encoding(file, choice, layout)
        return _read(file, choice, layout, encoding, errors="replace")
    except (UserError, MemoryError, Warning):
        raise
    except Exception as error:  # each file system and codec has errors of its own
        raise StorageError(
            f"{file.name} could not be read ({error}). Check that it is reachable, and restore it if it is "
            "damaged."
        ) from (error if file.is_local else None)


def _read_in_any_encoding(file: File, choice: Chooser, layout: Layout) -> Table:
    with decompressed(file) as stream:
        encoding = detect_encoding(stream, file.name)
    with suppress(UnicodeDecodeError):  # a head that is all ASCII does not tell the encoding
        return _read(file, choice, layout, encoding, errors="strict")
    with decompressed(file) as stream:
        encoding = detect_encoding_past_ascii(stream) or encoding
    return _read(file, choice, layout, encoding, errors="replace")


def _read(file: File, choice: Chooser, layout: Layout, encoding: str, errors: str) -> Table:
    with text_below(file, encoding, layout.skip_rows or 0) as text:
        head, whole = head_of(text, encoding, file.name)
    dialect = sniff(head, whole, file.name, layout, choice.missing_words)
    open_lines = partial(_open_lines, file, encoding, dialect)
    with open_lines(errors) as lines:
        return _parse(lines, choice, open_lines)


@contextmanager
def _open_lines(file: File, encoding: str, dialect: Dialect, errors: str = "replace") -> Iterator[Lines]:
    """A byte that the encoding lacks makes a cell no number, and does no harm in a column that is unused."""
    with text_below(file, encoding, dialect.skipped, errors) as text:
        yield Lines(text, dialect, file.name)


@dataclass(frozen=True)
class _Parsed:
    """The columns that were read. The counts have an entry for each of the file's columns."""

    array: Mapped
    n_numbers: np.ndarray
    n_texts: np.ndarray
    first_texts: dict[int, list[tuple[int, str]]]  # by column, each text with its row's number from 1


def _parse(lines: Lines, choice: Chooser, open_lines: Opener) -> Table:
    dialect = lines.dialect
    labels = [name or f"column {j}" for j, name in enumerate(dialect.names)]  # as messages give them
    titles = labels if dialect.has_header else [str(j) for j in range(len(labels))]  # as outputs do
    if (
        choice.layout.skip_rows
        and choice.layout.header is None
        and len(choice.fitted)
        and not dialect.has_header
    ):
        raise BadValueError(
            f"{lines.name} has no header below the {choice.layout.skip_rows:,} lines of skip_rows, and the "
            "model's data had one. Open it with its own skip_rows, or with header=False."
        )
    aside = {find(kept, titles) for kept in choice.kept}  # a wrong name is refused before the file is parsed
    if dialect.has_time_index:
        aside.add(0)
    spool = Spool(sorted(aside))
    asked = choice.positions(labels if dialect.has_header else None, len(labels))
    read = list(range(len(labels))) if asked is None else sorted(set(asked))
    if len(read) > MOST_READ:
        raise BadValueError(
            f"{lines.name} has {len(read):,} columns, and {MOST_READ:,} at most are read from text. Choose "
            "some, or transpose the table if it is the wrong way round."
        )
    numerals = Numerals(dialect.separator, lines.name, choice.missing_words)
    try:
        parsed = _parse_columns(lines, read, numerals, spool)
        if asked is None:
            _refuse_unparted_rows(parsed, dialect, lines.name)
        if asked is None and dialect.has_unnamed_fractions and titles[0] not in choice.kept:
            _check_unnamed_fractions(parsed, lines.name)
        chosen = _choose(parsed, dialect, labels, choice, takes_all=asked is None)
        _refuse_words(parsed, chosen, labels, lines.name)
    except BadValueError:
        _refuse_second_table(open_lines)  # which would be the real cause
        raise
    if lines.may_have_second_table:
        _refuse_second_table(open_lines)
    for notice in lines.notices():
        warnings.warn(notice, stacklevel=2)

    names = pick(labels, chosen)
    are_default_names = names == tuple(str(j) for j in range(len(chosen)))  # as pandas writes them
    columns = None if chosen == read else tuple(map(read.index, chosen))
    copied = _columns_to_copy(dialect, titles, chosen, choice.kept)
    batches = partial(_copy_batches, open_lines, spool, copied)
    footer = _footer(lines, copied, numerals)
    copies = Copies(
        pick(titles, copied),
        batches,
        are_text=True,
        used=pick(titles, chosen),
        footer=footer,
        time_index=0 if dialect.has_time_index else None,
    )
    shown_names = names if dialect.has_header and not are_default_names else None
    return Table(parsed.array, shown_names, columns, copies, _inventory(parsed, dialect, titles, copied))


def _inventory(parsed: _Parsed, dialect: Dialect, titles: list[str], copied: Sequence[int]) -> Inventory:
    """Of a column that was not read, the first rows tell whether it holds text."""
    offered = [j for j in copied if dialect.names[j] or j >= dialect.n_labels]
    texts = set(dialect.texts)
    has_numbers = parsed.n_numbers >= np.maximum(parsed.n_texts, 1)
    are_numbers = [has_numbers[j] if j in parsed.first_texts else j not in texts for j in offered]
    return Inventory.of(pick(titles, offered), are_numbers)


def _footer(lines: Lines, copied: Sequence[int], numerals: Numerals) -> Footer | None:
    if lines.footer is None:
        return None
    cells = [lines.footer.column(j) for j in copied]
    return Footer(cells, np.column_stack([numerals.convert(column)[0] for column in cells]))


def _check_unnamed_fractions(parsed: _Parsed, name: str) -> None:
    """An unnamed first column of fractions is an index if it is in order, and else may be measurements."""
    steps = np.diff(parsed.array[(slice(0, QUOTED), slice(0, 1))][:, 0])
    remedy = "Give it a name in the header, or choose the columns with columns= (--columns)."
    if (steps > 0).any() and (steps < 0).any():
        raise BadValueError(
            f"The first column of {name} has no name, as the rows' labels have, but holds fractions, as "
            f"measurements do. {remedy}"
        )
    warnings.warn(
        f"The unnamed first column of {name} was taken for the rows' labels, and left out. {remedy}",
        stacklevel=2,
    )


def _refuse_words(parsed: _Parsed, chosen: list[int], labels: list[str], name: str) -> None:
    for j in chosen:
        if not parsed.n_texts[j]:
            continue
        row, text = parsed.first_texts[j][0]
        remedy = "list a word for no data in missing_values, or choose other columns"
        if j == 0 and not text.lstrip()[0].isalnum():
            remedy = f"pass the mark of comment lines as comment=, {remedy}"
        raise BadValueError(
            f"In {name}, {labels[j]!r} holds numbers, but row {row:,} of the data has {text!r} "
            f"({parsed.n_texts[j]:,} such in all). Leave only the number in such cells, {remedy}."
        )


def _refuse_unparted_rows(parsed: _Parsed, dialect: Dialect, name: str) -> None:
    """A table without any number may have been parted by the wrong separator."""
    texts = [text for found in parsed.first_texts.values() for _, text in found[:1]]
    unparted = [text for text in texts if re.search(r"\d[^\w.]+\.?\d", text)]
    if unparted and not parsed.n_numbers.any():
        raise BadValueError(
            f"No column holds numbers in {name}, whose cells are like {unparted[0]!r} when "
            f"{dialect.separator!r} parts them. Name what parts them, as in separator=':' (--separator :)."
        )


def _refuse_second_table(open_lines: Opener) -> None:
    with open_lines() as lines:
        lines.refuse_second_table()


def _parse_columns(lines: Lines, read: list[int], numerals: Numerals, spool: Spool) -> _Parsed:
    array = Mapped(Scratch(), (0, len(read)), np.dtype(float))
    n_numbers = np.zeros(len(lines.dialect.names), int)
    n_texts = np.zeros_like(n_numbers)
    first_texts: dict[int, list[tuple[int, str]]] = {j: [] for j in read}
    for batch in lines.batches():
        spool.add(batch)
        numerals.learn([batch.column(j) for j in read])
        rows = np.empty((len(batch), len(read)))
        for i, j in enumerate(read):
            cells = batch.column(j)
            values, is_text = numerals.convert(cells)
            rows[:, i] = values
            n_numbers[j] += (~np.isnan(values)).sum()
            n_texts[j] += is_text.sum()
            for row in np.flatnonzero(is_text)[: QUOTED - len(first_texts[j])].tolist():
                first_texts[j].append((array.shape[0] + row + 1, cells[row].as_py()[:80]))
        array = array.extended(rows)
    return _Parsed(array, n_numbers, n_texts, first_texts)


def _choose(
    parsed: _Parsed, dialect: Dialect, labels: list[str], choice: Chooser, takes_all: bool
) -> list[int]:
    """The positions of the columns to use. `takes_all` tells that none was asked for."""
    usable = parsed.n_numbers >= parsed.n_texts
    for j, texts in parsed.first_texts.items():  # quantities are then refused, and not left out
        usable[j] |= are_quantities([text for _, text in texts])
    if not takes_all:
        return choice.numeric(labels, usable.tolist(), dialect.has_header)
    empty = (parsed.n_numbers + parsed.n_texts == 0) & (parsed.array.shape[0] > 0)
    usable &= ~empty
    # An unnamed column is a stray separator's if it is empty, and the rows' labels if first.
    shown = [j for j, name in enumerate(dialect.names) if name or not (empty[j] or j < dialect.n_labels)]
    chosen = choice.numeric(pick(labels, shown), usable[shown].tolist(), dialect.has_header)
    return [shown[i] for i in chosen]


def _columns_to_copy(
    dialect: Dialect, titles: list[str], chosen: list[int], kept: Sequence[str]
) -> list[int]:
    """All but the unnamed columns that stray separators add at the right of a table with a header."""
    if not dialect.has_header:
        return list(range(len(titles)))
    n_leading = max(dialect.n_labels, chosen[-1] + 1)
    return [j for j, name in enumerate(dialect.names) if name or j < n_leading or titles[j] in kept]


def _copy_batches(
    open_lines: Opener, spool: Spool, copied: Sequence[int], positions: Sequence[int]
) -> Iterator[list[Any]]:
    yield [pyarrow().array([], "string") for _ in positions]
    columns = [copied[i] for i in positions]
    if columns and spool.holds(columns):
        yield from spool.batches(columns)
        return
    with open_lines(errors="strict") as lines:
        try:
            for batch in lines.batches():
                yield [batch.column(j) for j in columns]
        except UnicodeDecodeError as error:
            raise BadValueError(
                f"{lines.name} has bytes that are not {error.encoding}, so its text cannot be copied. Name "
                "its encoding, as in encoding='cp1252' (--encoding cp1252)."
            ) from error
