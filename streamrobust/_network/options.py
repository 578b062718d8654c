"""The options of `tensor_init` and of the regressor, checked."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from streamrobust._engine.memory import parse_memory
from streamrobust._errors import BadValueError
from streamrobust._network.activations import NAMES, Activation
from streamrobust._options import check_options, is_count, one_of, valid_state


@dataclass(frozen=True)
class StartOptions:
    n_neurons: Any
    activation: str
    negative_slope: float
    mask: Any
    whiten: bool
    fit_bias: bool
    robust: bool
    memory_limit: int | str
    checkpoint: Any
    progress: bool | str
    random_state: Any

    def __post_init__(self) -> None:
        slope = self.negative_slope
        demands = {
            "n_neurons": (
                one_of(self.n_neurons, "auto")[0] or is_count(self.n_neurons, 1),
                "'auto' or an integer from 1 up",
            ),
            "activation": one_of(self.activation, *NAMES),
            "negative_slope": (isinstance(slope, Real) and 0 <= float(slope) < 1, "from 0 to below 1"),
            "whiten": one_of(self.whiten, True, False),
            "fit_bias": one_of(self.fit_bias, True, False),
            "robust": one_of(self.robust, True, False),
            "random_state": valid_state(self.random_state),
            "progress": one_of(self.progress, "auto", True, False),
        }
        check_options(self, demands)
        parse_memory(self.memory_limit)

    @property
    def limit(self) -> int:
        return parse_memory(self.memory_limit)

    @property
    def phi(self) -> Activation:
        return Activation.named(self.activation, self.negative_slope)

    def mask_for(self, d: int) -> np.ndarray | None:
        """Which weights each neuron may use; None if the number of neurons is left to the spectrum."""
        k = None if self.n_neurons == "auto" else int(self.n_neurons)
        mask = None if self.mask is None else _as_mask(self.mask, k, d)
        k = k if mask is None else len(mask)
        if k is not None and k > d:
            raise BadValueError(
                f"{k} neurons were asked for, but X has n_features={d}, and its moments can show no more "
                f"neurons than columns. Use n_neurons={d} or fewer."
            )
        return np.ones((k, d), bool) if mask is None and k is not None else mask


@dataclass(frozen=True)
class Options(StartOptions):
    solver: str
    tol: float
    max_iter: int
    prune: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        demands = {
            "solver": one_of(self.solver, "newton", "heavy-ball", "gd"),
            "tol": (isinstance(self.tol, Real) and 0 <= float(self.tol) < np.inf, "a number from 0 up"),
            "max_iter": (is_count(self.max_iter, 1), "an integer from 1 up"),
            "prune": (
                self.prune is None or one_of(self.prune, "auto")[0] or is_count(self.prune, 1),
                "None, 'auto', or how many weights each neuron keeps",
            ),
        }
        check_options(self, demands)


def _as_mask(given: Any, k: int | None, d: int) -> np.ndarray:
    try:
        mask = np.asarray(given)
    except ValueError:  # rows of unequal length
        mask = np.empty(0)
    if mask.ndim != 2 or mask.shape[1] != d or not len(mask) or k not in (None, len(mask)):
        raise BadValueError(
            f"mask must have shape ({k or 'n_neurons'}, {d}), a row for each neuron and a column for each of "
            f"X's, but has shape {mask.shape}."
        )
    if mask.dtype.kind not in "biuf" or not np.isin(mask, (0, 1)).all():
        raise BadValueError("mask must hold only True and False, or 1 and 0. For weights W, pass W != 0.")
    if not mask.any(1).all():
        raise BadValueError(
            f"Row {mask.any(1).argmin()} of mask leaves its neuron no weight. Remove it, or allow a column."
        )
    return mask.astype(bool)
