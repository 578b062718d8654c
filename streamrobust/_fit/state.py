"""All that a fit knows, from which a model follows and an update goes on. It holds no row."""

from dataclasses import dataclass

import numpy as np

from streamrobust._core.extent import Extent
from streamrobust._core.scorer import Scorer
from streamrobust._core.shrinkage import Target, shrunk
from streamrobust._errors import BadValueError
from streamrobust._fit.options import Options
from streamrobust._fit.pooled import Pooled
from streamrobust._fit.sizes import are_few
from streamrobust._monitor.baseline import Baseline
from streamrobust._search.decision import Description
from streamrobust._search.reference import Reference

FIXED_OPTIONS = "assume_centered", "uses_gaps", "flag_cells", "batch_size"  # an update cannot change them


@dataclass(frozen=True)
class Group:
    about: Description
    n_rows: int
    n_lost: int
    recent: float  # its rows, with those of each earlier update counting for less


@dataclass(frozen=True)
class State:
    scorer: Scorer
    gaussian: bool
    pooled: Pooled  # not shrunk
    extent: Extent  # of the kept rows so far
    scale: float  # the unit of its weights
    n_counted: int
    scores: np.ndarray  # the `histogram` of the rows so far, as new rows would give it; in float32
    groups: tuple[Group, ...]  # in the rule's order
    reference: Reference
    target: Target | None
    baseline: Baseline | None
    fixed: dict[str, object]  # the values of `FIXED_OPTIONS`

    @property
    def n_ranked(self) -> float:
        """How many rows the quantiles of the scores rest on. A row of weight 3 is still one row."""
        return min(self.pooled.n_effective, self.n_counted)

    def covariance(self, options: Options) -> tuple[np.ndarray, float]:
        """Shrunk as the options say; and the amount."""
        pooled = self.pooled
        if self.target is not None and wants_target(options, pooled.n_effective, len(pooled.location)):
            return self.target.shrunk(pooled.covariance, pooled.n_effective)
        amount = 0.0 if options.shrinkage in (None, "auto") else float(options.shrinkage or 0)
        return shrunk(pooled.covariance, amount) if amount else pooled.covariance, amount


def wants_target(options: Options, n_rows: float, d: int) -> bool:
    return options.shrinkage == "auto" or (options.shrinkage is None and are_few(n_rows, d))


def check_update(state: State, options: Options) -> None:
    changed = [name for name, value in fixed_options(options).items() if state.fixed[name] != value]
    if changed:
        names = ", ".join(changed).replace("uses_gaps", "nan_policy")
        raise BadValueError(f"An update cannot change {names}. Set it back, or fit the model again.")


def fixed_options(options: Options) -> dict[str, object]:
    return {name: np.asarray(getattr(options, name)).tolist() for name in FIXED_OPTIONS}
