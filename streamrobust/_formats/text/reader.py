"""pyarrow parses a text file once, into a temporary file of floats that every pass then reads."""

import io
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError, StorageError, UserError
from streamrobust._formats.arrow import pyarrow
from streamrobust._formats.contents import Chooser, Copies, Table, find, pick
from streamrobust._formats.files import File, Scratch
from streamrobust._formats.mapped import Mapped
from streamrobust._formats.text.dialect import Dialect, sniff
from streamrobust._formats.text.lines import Lines, decompressed, head_of
from streamrobust._formats.text.numerals import QUOTED, Numerals, are_quantities

MOST_READ = 16_384  # columns, as in a spreadsheet: four times as many as can be fitted

Opener = Callable[[], AbstractContextManager[Lines]]


def open_text(file: File, choice: Chooser, written: tuple[str, str] | None = None) -> Table:
    """`written` gives the encoding and the separator, where they are known."""
    encoding, separator = written or (choice.encoding, None)
    try:
        with decompressed(file) as stream:
            encoding, text, whole = head_of(stream, encoding, file.name)
        dialect = sniff(text, whole, file.name, separator, choice.missing_words)
        lines = partial(_lines, file, encoding, dialect)
        with lines() as table:
            return _parse(table, choice, lines)
    except (UserError, MemoryError, Warning):
        raise
    except Exception as error:  # each file system and codec has errors of its own
        raise StorageError(
            f"{file.name} could not be read ({error}). Check that it is reachable, and restore it if it is "
            "damaged."
        ) from (error if file.is_local else None)


@contextmanager
def _lines(file: File, encoding: str, dialect: Dialect) -> Iterator[Lines]:
    with decompressed(file) as stream, io.TextIOWrapper(stream, encoding, errors="replace") as text:
        yield Lines(text, dialect, file.name)


def _cells(lines: Opener, shown: Sequence[int], positions: Sequence[int]) -> Iterator[list[Any]]:
    yield [pyarrow().array([], "string")] * len(positions)
    with lines() as table:
        yield from ([batch.column(shown[i]) for i in positions] for batch in table.batches())


def _parse(table: Lines, choice: Chooser, lines: Opener) -> Table:
    dialect, name, named = table.dialect, table.name, table.dialect.has_header
    labels = [label or f"column {j}" for j, label in enumerate(dialect.names)]
    titles = labels if named else list(map(str, range(len(labels))))
    for kept in choice.kept:  # before the file is parsed
        find(kept, titles)
    asked = choice.positions(labels if named else None, len(labels))
    read = list(range(len(labels))) if asked is None else sorted(set(asked))
    if len(read) > MOST_READ:
        raise BadValueError(
            f"{name} has {len(read):,} columns, and {MOST_READ:,} at most are read from text. Choose some, "
            "or transpose the table if it is the wrong way round."
        )
    numerals = Numerals(dialect.separator, name, choice.missing_words)
    spill = Mapped(Scratch(), (0, len(read)), np.dtype(float))
    n_numbers, n_texts = np.zeros((2, len(labels)), int)
    first_texts: dict[int, list[tuple[int, str]]] = defaultdict(list)  # each with the number of its row
    for batch in table.batches():
        numerals.learn([batch.column(j) for j in read])
        rows = np.empty((len(batch), len(read)))
        for i, j in enumerate(read):
            rows[:, i], texts = numerals.convert(batch.column(j))
            n_numbers[j] += (~np.isnan(rows[:, i])).sum()
            n_texts[j] += texts.sum()
            for row in np.flatnonzero(texts)[: QUOTED - len(first_texts[j])].tolist():
                first_texts[j].append((spill.shape[0] + row + 1, batch.column(j)[row].as_py()[:80]))
        spill = spill.extended(rows)

    empty = (n_numbers + n_texts == 0) & (spill.shape[0] > 0)
    usable = (n_numbers >= n_texts) & ~(empty & (asked is None))
    for j in read:  # which are then refused, and not left out
        usable[j] |= are_quantities([text for _, text in first_texts[j]])
    if asked is None:
        # An unnamed column is a stray separator's if it is empty, and the rows' labels if first.
        shown = [
            j for j, given in enumerate(dialect.names) if given or not (empty[j] or j < dialect.n_labels)
        ]
        chosen = [shown[i] for i in choice.numeric(pick(labels, shown), usable[shown].tolist(), named)]
    else:
        chosen = choice.numeric(labels, usable.tolist(), named)
    for j in chosen:
        for row, text in first_texts[j][:1]:
            raise BadValueError(
                f"In {name}, {labels[j]!r} holds numbers, but row {row:,} of the data has {text!r} "
                f"({n_texts[j]:,} such in all). Leave only the number in such cells, list a word for no data "
                "in missing_values, or choose other columns."
            )
    for notice in table.notices():
        warnings.warn(notice, stacklevel=2)
    counted = labels[chosen[0]].isdecimal() and pick(labels, chosen) == tuple(map(str, range(len(chosen))))
    names = pick(labels, chosen) if named and not counted else None
    copied = [
        j
        for j, given in enumerate(dialect.names)
        if given or not named or j < max(dialect.n_labels, chosen[-1] + 1) or titles[j] in choice.kept
    ]
    copies = Copies(pick(titles, copied), partial(_cells, lines, copied), True, pick(titles, chosen))
    return Table(spill, names, None if chosen == read else tuple(map(read.index, chosen)), copies)
