"""All that a fit knows, from which a model follows and an update goes on. It holds no row."""

from dataclasses import dataclass, field, replace

import numpy as np

from streamrobust._core.extent import Extent
from streamrobust._core.power import PowerTransform
from streamrobust._core.scorer import Scorer
from streamrobust._core.shrinkage import Target, shrunk
from streamrobust._errors import BadValueError
from streamrobust._fit.options import Options
from streamrobust._fit.pooled import Pooled
from streamrobust._fit.sizes import are_few
from streamrobust._monitor.baseline import Baseline
from streamrobust._search.decision import Description
from streamrobust._search.reference import Reference

# An update cannot change these.
FIXED_OPTIONS = "assume_centered", "uses_gaps", "flag_cells", "power_transform", "batch_size"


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
    extent: Extent  # of the kept rows so far, in their own units
    scale: float  # the unit of its weights
    n_counted: int
    scores: np.ndarray  # the `histogram` of the rows so far, as new rows would give it; in float32
    groups: tuple[Group, ...]  # in the rule's order
    reference: Reference
    target: Target | None
    baseline: Baseline | None
    fixed: dict[str, object]  # the values of `FIXED_OPTIONS`
    transform: PowerTransform = field(default_factory=PowerTransform)  # the scorer and `pooled` see its rows
    untransformed: Pooled | None = None  # the same rows in their own units, if there is a transform

    @property
    def n_ranked(self) -> float:
        """How many rows the quantiles of the scores rest on. A row of weight 3 is still one row."""
        return min(self.pooled.n_effective, self.n_counted)

    def covariance(self, options: Options) -> tuple[np.ndarray, float]:
        """In the columns' own units, and shrunk as the options say; and the amount."""
        return self._shrunk((self.untransformed or self.pooled).covariance, options)

    def transformed_covariance(self, options: Options) -> np.ndarray:
        """It is shrunk with the columns' own variances, so that both covariances are shrunk alike."""
        units = np.outer(self._units, self._units)
        covariance, amount = self._shrunk(self.pooled.covariance * units, options)
        return covariance / units if amount else self.pooled.covariance

    @property
    def _units(self) -> np.ndarray:
        """Each column's own deviation, over that of its transformed values."""
        own = np.sqrt(np.maximum((self.untransformed or self.pooled).covariance.diagonal(), 0))
        transformed = np.sqrt(np.maximum(self.pooled.covariance.diagonal(), 0))
        return np.divide(own, transformed, out=np.ones(len(own)), where=(own > 0) & (transformed > 0))

    def _shrunk(self, covariance: np.ndarray, options: Options) -> tuple[np.ndarray, float]:
        n_rows = self.pooled.n_effective
        if self.target is not None and wants_target(options, n_rows, len(covariance)):
            target = replace(self.target, factors=self.target.factors / self._units[:, None])
            return target.shrunk(covariance, n_rows)
        amount = 0.0 if options.shrinkage in (None, "auto") else float(options.shrinkage or 0)
        return shrunk(covariance, amount) if amount else covariance, amount


def wants_target(options: Options, n_rows: float, d: int) -> bool:
    return options.shrinkage == "auto" or (options.shrinkage is None and are_few(n_rows, d))


def check_update(state: State, options: Options) -> None:
    changed = [name for name, value in fixed_options(options).items() if state.fixed[name] != value]
    if changed:
        names = ", ".join(changed).replace("uses_gaps", "nan_policy")
        raise BadValueError(f"An update cannot change {names}. Set it back, or fit the model again.")


def fixed_options(options: Options) -> dict[str, object]:
    return {name: np.asarray(getattr(options, name)).tolist() for name in FIXED_OPTIONS}
