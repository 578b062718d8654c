"""A pass of any function, for tests of the engine and the readers."""

from dataclasses import dataclass

import numpy as np

from streamrobust import open_data
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Reduction
from streamrobust._engine.rowwise import map_rows


@dataclass(frozen=True)
class Summed(Reduction):
    name = "test"
    function: object

    def chunk(self, batch):
        return self.function(batch)


def rows_of(source, memory_limit=10**8):
    return np.vstack(Passes(source, memory_limit).reduce(Summed(lambda batch: [batch.x])))


def read(data, **options):
    """The rows as a pass sees them, which must be those that `predict` sees; and their names."""
    source = open_data(data, **options)
    rows = rows_of(source)
    np.testing.assert_array_equal(np.asarray(map_rows(source, np.array, 10**8)).reshape(rows.shape), rows)
    return rows, source.names


def assert_reads(data, rows, names=None, **options):
    found = read(data, **options)
    np.testing.assert_array_equal(found[0], rows)
    assert found[1] == names
