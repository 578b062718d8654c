"""Columns of text that are put aside while a file is parsed, so that it need not be parsed again for them."""

from collections.abc import Iterator, Sequence
from typing import Any

from streamrobust._formats.arrow import pyarrow
from streamrobust._formats.files import Scratch


class Spool:
    """The columns lie in a temporary file, as Arrow's record batches."""

    def __init__(self, columns: Sequence[int]) -> None:
        self._columns = list(columns)  # their positions in the text file
        self._scratch = Scratch()
        self._schema: Any = None
        self._altered: set[int] = set()  # the columns in which a byte could not be decoded

    def add(self, batch: Any) -> None:
        if self._columns:
            chosen = batch.select(self._columns)
            self._schema = chosen.schema
            self._scratch.append(chosen.serialize())
        for j in self._columns:
            if pyarrow(".compute").match_substring(batch.column(j), "\N{REPLACEMENT CHARACTER}").true_count:
                self._altered.add(j)

    def holds(self, columns: Sequence[int]) -> bool:
        """Whether it has these columns as the file has them."""
        return set(columns) <= set(self._columns) - self._altered

    def batches(self, columns: Sequence[int]) -> Iterator[list[Any]]:
        ipc = pyarrow(".ipc")
        with self._scratch.open() as stream:
            for message in ipc.MessageReader.open_stream(stream):
                batch = ipc.read_record_batch(message, self._schema)
                yield [batch.column(self._columns.index(j)) for j in columns]
