"""Fit the principal components of the rows that the covariance filter keeps."""

from dataclasses import replace
from typing import Any

from streamrobust._core.principal import Components
from streamrobust._errors import BadValueError
from streamrobust._fit.options import PCAOptions
from streamrobust._fitted.base import Header, required, working
from streamrobust._fitted.fit_covariance import fit_covariance
from streamrobust._fitted.pca import FittedPCA
from streamrobust._io.opening import open_table
from streamrobust._io.sources import DaskSource, Source


def fit_pca(X: Any, options: PCAOptions) -> FittedPCA:
    source = open_table(X)
    _check_n_components(options.n_components, source)
    detector = fit_covariance(source, replace(options.robust(), shrinkage="auto"))
    pooled = required(detector.state, "give components").pooled  # before shrinkage
    with working(options.progress):
        components = Components.of(
            pooled.location, pooled.covariance, pooled.weight, detector.status.n_samples, options.n_components
        )
    return FittedPCA(Header.of(options, detector.status, source), detector, components)


def _check_n_components(n_components: float | None, source: Source) -> None:
    knows_n_rows = not isinstance(source, DaskSource) or source.sized
    most = min(source.n_rows, source.n_columns) if knows_n_rows else source.n_columns
    if n_components is not None and n_components > most:
        raise BadValueError(
            f"n_components={n_components} must be at most min(n_samples, n_features)={most}. Ask for fewer."
        )
