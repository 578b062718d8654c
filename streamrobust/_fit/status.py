"""What a fit of any kind tells about itself."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Status:
    converged: bool
    n_samples: int
    n_outliers: int
    n_missing: int
    n_passes: int
    history: list[dict[str, Any]]
    warnings: list[str]
    problems: list[str] = field(default_factory=list, compare=False)  # why it has not converged; not saved
    n_reads: float = field(default=0.0, compare=False)  # the passes and any part of one; it is not saved


NO_ROWS = Status(True, 0, 0, 0, 0, [], [])
