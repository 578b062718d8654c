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

    def batches(self, first: int) -> Iterator[np.ndarray]:
        """The rows from the run `first` on."""
        raise NotImplementedError

    def reader(self) -> Reader:
        """For one thread that reads in order."""
        return _Cursor(self)

    def __getitem__(self, index: Index) -> np.ndarray:
        return self.reader()(*index[0].indices(self.shape[0])[:2])


class _Cursor:
    """Goes on decoding where the last read ended."""

    def __init__(self, table: Sequential) -> None:
        self._table = table
        self._batches: Iterator[np.ndarray] = iter(())
        self._position, self._left = -1, np.empty((0, table.shape[1]), table.dtype)

    def __call__(self, start: int, stop: int) -> np.ndarray:
        table = self._table
        if start != self._position:
            run = int(np.searchsorted(table.bounds, start, "right")) - 1
            self._batches, self._position = table.batches(run), int(table.bounds[run])
            self._left = self._left[:0]
        rows = np.empty((stop - start, table.shape[1]), table.dtype)
        while self._position < stop:
            if not len(self._left) and (batch := next(self._batches, None)) is not None:
                self._left = batch
            elif not len(self._left):
                raise StorageError("The data has lost rows since it was opened. Run again once it is still.")
            at = self._position - start
            count = min(len(self._left), -at if at < 0 else len(rows) - at)
            if at >= 0:
                rows[at : at + count] = self._left[:count]
            self._position, self._left = self._position + count, self._left[count:]
        return rows
