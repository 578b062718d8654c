"""The options of a fit, checked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from streamrobust._engine.memory import parse_memory
from streamrobust._errors import BadValueError, listed
from streamrobust._formats.contents import as_name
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
class PCAOptions:
    n_components: Any
    whiten: bool
    max_contamination: float
    min_separation: float | str
    false_alarm_rate: float | None
    sample_size: int | str
    max_passes: int
    nan_policy: str
    flag_cells: bool
    memory_limit: int | str
    checkpoint: Any
    progress: bool | str
    random_state: Any

    def __post_init__(self) -> None:
        count = self.n_components
        is_valid = count is None or is_count(count, 1) or _is_within(count, 0, 1)
        demands = {
            "n_components": (is_valid, "None, an integer from 1 up or a share below 1"),
            "whiten": one_of(self.whiten, True, False),
        }
        check_options(self, demands)
        self.robust()

    def robust(self) -> Options:
        """Those of the robust fit within."""
        return Options(**shared_options(vars(self)))


@dataclass(frozen=True)
class MonitorOptions:
    false_alarm_rate: float
    time: str | None
    max_contamination: float
    memory_limit: int | str
    progress: bool | str
    random_state: Any

    def __post_init__(self) -> None:
        demands = {
            "false_alarm_rate": (self.false_alarm_rate is not None, "a share above 0 and below 1"),
            "time": (self.time is None or isinstance(self.time, str), "None or the name of a column"),
        }
        check_options(self, demands)
        self.robust()

    @property
    def aside(self) -> list[str]:
        """The columns that are not fitted."""
        return [] if self.time is None else [self.time]

    def robust(self) -> Options:
        """Those of the robust fit within."""
        return Options(nan_policy="use", **shared_options(vars(self)))


def shared_options(params: Mapping[str, Any]) -> dict[str, Any]:
    """Those of another model's options that a covariance fit has too."""
    return {field.name: params[field.name] for field in fields(Options) if field.name in params}


def by_columns(by: Any) -> list[Any]:
    """The columns of categories, as a list. A tuple is one column's label of several levels."""
    return by if isinstance(by, list) else [by]


def named_by(by: Any) -> str | list[str]:
    """`by`, with each column under its name."""
    return [str(as_name(column)) for column in by] if isinstance(by, list) else str(as_name(by))


def check_per_category(by: Any, options: Any, sample_weight: Any) -> None:
    """Refuse what a model for each combination of the columns `by` cannot have."""
    columns = by_columns(by)
    if not columns or not all(isinstance(j, str | tuple) or is_count(j, 0) for j in columns):
        raise BadValueError(
            f"by must be a column's name, its position from 0, or a list of those, but is {by!r}."
        )
    names = named_by(columns)
    if len(set(names)) < len(names):
        raise BadValueError(f"by lists a column twice: {listed(names)}. Name each once.")
    for name in NOT_PER_CATEGORY:
        if getattr(options, name) is not None:
            raise BadValueError(
                f"PerCategory does not support {name}. Leave it out, or fit each category by itself."
            )
    if sample_weight is not None:
        raise BadValueError("PerCategory does not support sample_weight. Fit each category by itself.")


def _is_within(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high
