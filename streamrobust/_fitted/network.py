"""A fitted network with one hidden layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from streamrobust._engine.passes import Passes
from streamrobust._engine.rowwise import RowFunction
from streamrobust._engine.targets import aligned
from streamrobust._errors import BadValueError, no_complete_rows
from streamrobust._fitted.base import Fitted
from streamrobust._fitted.kinds import NETWORK
from streamrobust._io.kept import Kept
from streamrobust._io.opening import open_targets
from streamrobust._network.network import Network, results
from streamrobust._network.objective import SquaredError
from streamrobust._network.options import Options

if TYPE_CHECKING:
    from streamrobust._report.page import Page


@dataclass(frozen=True)
class FittedNetwork(Fitted):
    KIND = NETWORK
    ESTIMATOR = "ShallowNetRegressor"
    OPTIONS = Options

    network: Network

    @property
    def n_features(self) -> int:
        return self.network.weights.shape[1]

    def r_squared(self, X: Any, y: Any) -> float:
        data = Passes(self.columns.open(X), self.memory_limit)
        targets = aligned(open_targets(y), data.source.n_rows, data.memory_limit)
        misfit = data.reduce(SquaredError(self.network), targets) if targets.n_rows else None
        if misfit is None or not misfit.targets.count:
            raise no_complete_rows()
        total = float(misfit.targets.scatter[0, 0])
        if total == 0:  # y is constant
            return 1.0 if misfit.squares == 0 else 0.0
        return 1 - misfit.squares / total

    def records(self, extra: Sequence[str]) -> tuple[RowFunction, dict[str, Any]]:
        return partial(results, self.network), {}

    def _page(self, data: Passes, y: Any, names: Sequence[str], kept: Kept | None) -> "Page":
        from streamrobust._report.network import network_page

        if kept is not None:
            raise BadValueError("A network's report lists no rows, so it keeps no columns. Leave keep out.")
        targets = None if y is None else aligned(open_targets(y), data.source.n_rows, data.memory_limit)
        return network_page(self.network, self.status, data, targets, names)
