"""The options of a fit, checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from streamrobust._engine.memory import parse_memory
from streamrobust._errors import BadValueError, listed
from streamrobust._options import check_options, is_count, one_of, valid_state

FEWEST_PASSES = 2  # one to draw the sample and one to sum the moments
NOT_PER_CATEGORY = "batch_size", "half_life", "checkpoint"


@dataclass(frozen=True)
class Options:
    max_contamination: float = 0.25
    model: str = "auto"
    min_separation: float | str = "auto"
    false_alarm_rate: float | None = None
    assume_centered: bool = False
    shrinkage: float | str | None = None
    sample_size: int | str = "auto"
    max_passes: int = 200
    nan_policy: str = "omit"
    flag_cells: bool = False
    power_transform: bool = False
    batch_size: int | None = None
    half_life: float | None = None
    memory_limit: int | str = "512MB"
    checkpoint: Any = None
    progress: bool | str = "auto"
    random_state: Any = None

    def __post_init__(self) -> None:
        demands = {
            "max_contamination": (_is_within(self.max_contamination, 0, 0.5), "above 0 and below 0.5"),
            "model": one_of(self.model, "auto", "gaussian", "heavy-tailed"),
            "min_separation": (
                one_of(self.min_separation, "auto")[0] or _is_within(self.min_separation, 0, math.inf),
                "'auto' or a finite number of deviations above 0",
            ),
            "false_alarm_rate": (
                self.false_alarm_rate is None or _is_within(self.false_alarm_rate, 0, 1),
                "None or a share above 0 and below 1",
            ),
            "assume_centered": one_of(self.assume_centered, True, False),
            "shrinkage": (
                self.shrinkage is None
                or one_of(self.shrinkage, "auto")[0]
                or _is_within(self.shrinkage, -math.ulp(0), 1 + math.ulp(1)),
                "None, 'auto' or a number from 0 to 1",
            ),
            "sample_size": (
                one_of(self.sample_size, "auto")[0] or is_count(self.sample_size, 0),
                "'auto', a number of rows, or 0 for no sample",
            ),
            "max_passes": (is_count(self.max_passes, FEWEST_PASSES), f"an integer from {FEWEST_PASSES} up"),
            "nan_policy": one_of(self.nan_policy, "omit", "use", "raise"),
            "flag_cells": one_of(self.flag_cells, True, False),
            "power_transform": one_of(self.power_transform, True, False),
            "batch_size": (
                self.batch_size is None or is_count(self.batch_size, 2),
                "None or a number of rows from 2 up",
            ),
            "half_life": (
                self.half_life is None or _is_within(self.half_life, math.nextafter(1, 0), math.inf),
                "None or a finite number of rows from 1 up",
            ),
            "random_state": valid_state(self.random_state),
            "progress": one_of(self.progress, "auto", True, False),
        }
        check_options(self, demands)
        parse_memory(self.memory_limit)
        if self.power_transform and self.assume_centered:
            raise BadValueError(
                "power_transform moves a skewed column's mean, which assume_centered fixes at zero. "
                "Leave out one of the two."
            )

    @property
    def uses_gaps(self) -> bool:
        return self.nan_policy == "use"

    @property
    def least_separation(self) -> float | None:
        return None if self.min_separation == "auto" else float(self.min_separation)


@dataclass(frozen=True)
class ComponentOptions:
    """What a PCA has beside the options of its robust fit."""

    n_components: Any
    whiten: bool

    def __post_init__(self) -> None:
        count = self.n_components
        is_valid = count is None or is_count(count, 1) or _is_within(count, 0, 1)
        demands = {
            "n_components": (is_valid, "None, an integer from 1 up or a share below 1"),
            "whiten": one_of(self.whiten, True, False),
        }
        check_options(self, demands)


def check_per_category(by: Sequence[str], options: Any) -> None:
    """Refuse what a model for each combination of the columns `by` cannot have."""
    if len(set(by)) < len(by):
        raise BadValueError(f"by lists a column twice: {listed(by)}. Name each once.")
    for name in NOT_PER_CATEGORY:
        if getattr(options, name) is not None:
            raise BadValueError(
                f"PerCategory does not support {name}. Leave it out, or fit each category by itself."
            )


def _is_within(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high
