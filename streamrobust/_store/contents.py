"""What each kind of model consists of. An estimator hands this over to be saved, and is rebuilt from it."""

from dataclasses import dataclass
from typing import Any, TypeVar

from streamrobust._core.principal import Components
from streamrobust._errors import RefitError
from streamrobust._fit.plain import Plain
from streamrobust._fit.series.healthy import Healthy
from streamrobust._fit.state import State
from streamrobust._fit.status import Status
from streamrobust._formats.categories import Combination, Key
from streamrobust._io.reading import Reading
from streamrobust._model.causes import Dropped
from streamrobust._model.model import Model
from streamrobust._monitor.batches import Batches
from streamrobust._network.network import Network
from streamrobust._regression.line import Line
from streamrobust._regression.terms import Terms

Part = TypeVar("Part")


@dataclass(frozen=True)
class Header:
    """What every kind of model has."""

    params: dict[str, Any]  # the estimator's options, as JSON can hold them
    status: Status
    feature_names: tuple[str, ...]
    reading: Reading


@dataclass(frozen=True)
class CovarianceContents:
    header: Header
    by_name: bool  # whether the fitted table had further columns, such as its weights
    weight_column: str | None  # the name of the fit's column of weights
    parts: tuple[str, ...]  # the fingerprints of the latest parts that the commands have counted
    model: Model
    law: str  # "gaussian" or "heavy-tailed",
    reason: str  # and the report's sentence on why
    shrinkage: float
    n_bad_cells: int | None  # None unless cells are flagged
    offset: float | None  # None unless `offset_` was assigned
    batches: Batches | None  # None without `batch_size`
    dropped: Dropped | None  # None if the model was first stored before format 4
    plain: Plain | None  # None unless the command made the fit
    state: State | None  # None if the model was first stored before format 3


@dataclass(frozen=True)
class PCAContents:
    header: Header
    detector: CovarianceContents
    components: Components


@dataclass(frozen=True)
class CategoriesContents:
    header: Header
    models: dict[Key | Combination, CovarianceContents]


@dataclass(frozen=True)
class NetworkContents:
    header: Header
    network: Network


@dataclass(frozen=True)
class MonitorContents:
    header: Header
    parts: tuple[str, ...]  # the fingerprints of the latest parts that the commands have counted
    healthy: Healthy
    date_format: str | None  # of the fitted times, if they were text that told it


@dataclass(frozen=True)
class RegressionContents:
    header: Header
    line: Line
    terms: Terms


Contents = (
    CovarianceContents
    | PCAContents
    | CategoriesContents
    | NetworkContents
    | MonitorContents
    | RegressionContents
)


def required(part: Part | None, purpose: str) -> Part:
    """A part that models of early formats lack: the quantiles, the clusters, or the state for an update."""
    if part is None:
        raise RefitError(
            f"This model was stored by an earlier release, and needs a refit to {purpose}. "
            "Fit it again on its data."
        )
    return part
