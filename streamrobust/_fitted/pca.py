"""Fitted principal components, with the covariance model that chose their rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from streamrobust._core.principal import Components
from streamrobust._engine.passes import Passes
from streamrobust._engine.rowwise import RowFunction
from streamrobust._fit.options import PCAOptions
from streamrobust._fitted.base import Fitted, Ranking
from streamrobust._fitted.covariance import FittedCovariance
from streamrobust._fitted.kinds import PCA
from streamrobust._io.kept import Kept
from streamrobust._model.records import principal_results

if TYPE_CHECKING:
    from streamrobust._report.page import Page


@dataclass(frozen=True)
class FittedPCA(Fitted):
    KIND = PCA
    ESTIMATOR = "RobustPCA"
    OPTIONS = PCAOptions

    detector: FittedCovariance
    components: Components

    @property
    def n_features(self) -> int:
        return self.detector.n_features

    def explained_shares(self) -> np.ndarray:
        """Of the total variance, for each component."""
        return self.components.variances / (self.components.total or 1)

    def imputer(self) -> RowFunction:
        return self.detector.imputer()

    def ranking(self) -> Ranking:
        return self.detector.ranking()

    def records(self, extra: Sequence[str]) -> tuple[RowFunction, dict[str, Any]]:
        results, attributes = self.detector.records(extra)
        whiten = self.params["whiten"]
        return partial(principal_results, results, self.detector.model, self.components, whiten), attributes

    def _page(self, data: Passes, y: Any, names: Sequence[str], kept: Kept | None) -> "Page":
        from streamrobust._report.covariance import covariance_page

        about = replace(self.detector.about(names), components=self.components)
        return replace(covariance_page(self.detector.model, about, data, kept), title="Robust PCA report")
