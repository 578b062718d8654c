"""Tables that can be decoded only from the start of a run of rows, as Parquet's and Arrow's are."""

from collections.abc import Iterator

import numpy as np

from streamrobust._errors import StorageError
from streamrobust._formats.contents import Index, Reader, Stored

BATCH_VALUES = 2**19  # decoded at once: a run may be far larger than memory


class Sequential(Stored):
    bounds: np.ndarray  # of the runs
    reader_bytes = 0  # that one reader holds, beside its chunk

    def within(self, room: int) -> "Sequential":
        """The same table, with readers that hold at most `room` bytes if they can."""
        return self

    def heads(self, n_rows: int) -> "Sequential":
        """The same table, for readers that take at most the first `n_rows` of a run."""
        return self

    def batches(self, first: int) -> Iterator[np.ndarray]:
        """The rows from the run `first` on."""
        raise NotImplementedError

    def reader(self) -> Reader:
        """For one thread that reads in order."""
        return _Cursor(self)

    def __getitem__(self, index: Index) -> np.ndarray:
        start, stop, _ = index[0].indices(self.shape[0])
        return self.reader()(start, stop)


class _Cursor:
    """Goes on decoding where the last read ended."""

    def __init__(self, table: Sequential) -> None:
        self._table = table
        self._batches: Iterator[np.ndarray] = iter(())
        self._pending = np.empty((0, table.shape[1]), table.dtype)  # rows that are decoded and not yet taken
        self._position = -1  # the number of the first of those

    def __call__(self, start: int, stop: int) -> np.ndarray:
        """Rows that lie in one batch are not copied."""
        if start != self._position:
            self._restart_before(start)
        while self._position < start:
            self._take(start)
        first = self._take(stop) if start < stop else self._pending[:0]
        if self._position == stop:
            return np.asarray(first, self._table.dtype)
        rows = np.empty((stop - start, self._table.shape[1]), self._table.dtype)
        rows[: len(first)] = first
        del first  # before the next batch is decoded
        while self._position < stop:
            filled = self._position - start
            piece = self._take(stop)
            rows[filled : filled + len(piece)] = piece
        return rows

    def _restart_before(self, row: int) -> None:
        """Go to the start of the run that holds this row."""
        run = int(np.searchsorted(self._table.bounds, row, "right")) - 1
        self._batches = self._table.batches(run)
        self._position = int(self._table.bounds[run])
        self._pending = self._pending[:0]

    def _take(self, stop: int) -> np.ndarray:
        """The rows up to the end of a batch, or to the row `stop` if that comes first."""
        if not len(self._pending):
            self._pending = self._pending.copy()  # lets go of the last batch
            batch = next(self._batches, None)
            if batch is None:
                raise StorageError("The data has lost rows since it was opened. Run again once it is still.")
            self._pending = batch
        rows = self._pending[: stop - self._position]
        self._pending = self._pending[len(rows) :]
        self._position += len(rows)
        return rows
