"""What a `RobustCovariance` remembers from one part of a stream to the next, beside its estimates."""

from dataclasses import dataclass, field
from typing import Any

from streamrobust._fit.status import NO_ROWS, Status
from streamrobust._io.reading import Reading
from streamrobust._io.sources import Source
from streamrobust._model.causes import Dropped


@dataclass(frozen=True)
class Earlier:
    """What an estimator carries over an update: how it reads its columns, and its counts so far."""

    names: tuple[str, ...] | None
    reading: Reading
    by_name: bool = False
    weight_column: str | None = None
    parts: tuple[str, ...] = ()
    status: Status = NO_ROWS
    dropped: Dropped | None = field(default_factory=Dropped)  # None if a stored model lacked these counts
    n_bad_cells: int = 0


@dataclass(frozen=True)
class WeightColumn:
    """A column of weights that the command has opened by itself, and the name that the model remembers."""

    name: str
    values: Source


def weight_column(sample_weight: Any) -> str | None:
    if isinstance(sample_weight, WeightColumn):
        return sample_weight.name
    return sample_weight if isinstance(sample_weight, str) else None


def columns_aside(sample_weight: Any) -> list[str]:
    return [sample_weight] if isinstance(sample_weight, str) else []
