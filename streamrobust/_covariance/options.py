"""The options of a fit, checked."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from streamrobust._engine.memory import parse_memory
from streamrobust._errors import BadValueError

FEWEST_PASSES = 2  # one to draw the sample and one to sum the moments


@dataclass(frozen=True)
class Options:
    max_contamination: float
    model: str
    assume_centered: bool
    sample_size: int | str
    max_passes: int
    nan_policy: str
    memory_limit: int | str
    progress: bool | str
    random_state: Any

    def __post_init__(self) -> None:
        share = self.max_contamination
        demands = {
            "max_contamination": (isinstance(share, Real) and 0 < share < 0.5, "above 0 and below 0.5"),
            "model": _one_of(self.model, "auto", "gaussian", "heavy-tailed"),
            "assume_centered": _one_of(self.assume_centered, True, False),
            "sample_size": (
                _one_of(self.sample_size, "auto")[0] or is_count(self.sample_size, 0),
                "'auto', a number of rows, or 0 for no sample",
            ),
            "max_passes": (is_count(self.max_passes, FEWEST_PASSES), f"an integer from {FEWEST_PASSES} up"),
            "nan_policy": _one_of(self.nan_policy, "omit", "raise"),
            "progress": _one_of(self.progress, "auto", True, False),
        }
        for name, (met, demand) in demands.items():
            if not met:
                raise BadValueError(f"{name} must be {demand}, but is {getattr(self, name)!r}.")
        parse_memory(self.memory_limit)


def make_rng(state: Any) -> np.random.Generator:
    """A generator of the caller's own, seeded from a `random_state`."""
    if isinstance(state, np.random.Generator | np.random.RandomState):
        return np.random.default_rng(int.from_bytes(state.bytes(16)))
    if state is None or is_count(state, 0):
        return np.random.default_rng(state)
    raise BadValueError(
        f"random_state must be None, an integer from 0 up or a NumPy generator, not {state!r}."
    )


def is_count(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _one_of(value: Any, *choices: str | bool) -> tuple[bool, str]:
    met = isinstance(value, str | bool | np.bool_) and value in choices
    return met, " or ".join(map(repr, choices))
