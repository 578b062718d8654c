"""A pass of any function, for tests of the engine and the readers."""

from dataclasses import dataclass

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Reduction


@dataclass(frozen=True)
class Summed(Reduction):
    name = "test"
    function: object

    def chunk(self, batch):
        return self.function(batch)


def rows_of(source, memory_limit=10**8):
    return np.vstack(Passes(source, memory_limit).reduce(Summed(lambda batch: [batch.x])))
