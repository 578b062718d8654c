"""What a fit of any kind tells about itself."""

from dataclasses import dataclass, fields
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


FACTS = [field.name for field in fields(Status) if field.name != "warnings"]  # attributes of the estimator
