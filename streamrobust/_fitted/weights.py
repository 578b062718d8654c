"""The weights of a covariance fit, as its caller gives them."""

from dataclasses import dataclass
from typing import Any, Self

from streamrobust._engine.passes import Passes
from streamrobust._engine.targets import aligned
from streamrobust._io.opening import open_weights


@dataclass(frozen=True)
class Weights:
    given: Any = None  # a vector, one number for all rows, or the name of a column of `table`
    table: Any = None
    column: str | None = None  # the name that the model remembers

    @classmethod
    def of(cls, sample_weight: Any, X: Any) -> Self:
        return cls(sample_weight, X, sample_weight if isinstance(sample_weight, str) else None)

    @property
    def aside(self) -> list[str]:
        """The columns of `table` that are not to be fitted."""
        return [self.given] if isinstance(self.given, str) else []

    def attach_to(self, data: Passes) -> None:
        if self.given is not None:
            n_rows = data.source.n_rows
            weights = open_weights(self.given, self.table, data.source.reading, n_rows)
            data.weights = aligned(weights, n_rows, data.memory_limit, "sample_weight")


NO_WEIGHTS = Weights()
