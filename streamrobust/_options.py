"""Checks that all options share."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from streamrobust._errors import BadValueError


def check_options(options: Any, demands: Mapping[str, tuple[bool, str]]) -> None:
    """`demands` gives, for each option's name, whether it is valid and what it must be."""
    for name, (met, demand) in demands.items():
        if not met:
            raise BadValueError(f"{name} must be {demand}, but is {getattr(options, name)!r}.")


def plain_options(params: Mapping[str, Any]) -> dict[str, Any]:
    """The options as JSON can hold them, and without a path of this machine."""
    plain = {
        name: value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        for name, value in params.items()
    }
    if plain.get("mask") is not None:
        plain["mask"] = np.asarray(plain["mask"], bool).tolist()
    if not isinstance(plain["random_state"], Integral):
        plain["random_state"] = None  # a generator has no plain form
    if "checkpoint" in plain:
        plain["checkpoint"] = None
    return plain


def make_rng(state: Any) -> np.random.Generator:
    """A generator for new data, seeded from a `random_state`. With None, each call gives other numbers."""
    return np.random.default_rng(None if state is None else draw_seed(state))


def draw_seed(state: Any) -> int:
    """The seed of a fit. With None it is 0, so that two runs give the same bits."""
    if isinstance(state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(state.bytes(16))
    met, demand = valid_state(state)
    if not met:
        raise BadValueError(f"random_state must be {demand}, but is {state!r}.")
    return int(state or 0)


def valid_state(state: Any) -> tuple[bool, str]:
    met = (
        state is None or is_count(state, 0) or isinstance(state, np.random.Generator | np.random.RandomState)
    )
    return met, "None, an integer from 0 up or a NumPy generator"


def is_count(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def check_top(count: int) -> None:
    if not is_count(count, 1):
        raise BadValueError(f"top must be a number of rows from 1 up, but is {count!r}.")


def one_of(value: Any, *choices: str | bool) -> tuple[bool, str]:
    met = isinstance(value, str | bool | np.bool_) and value in choices
    return met, " or ".join(map(repr, choices))
