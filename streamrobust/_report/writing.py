"""Write the report of either estimator."""

import os
from typing import Any

from streamrobust._engine.blas import single_threaded_blas
from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.progress import progress_bar
from streamrobust._engine.targets import aligned
from streamrobust._errors import BadValueError
from streamrobust._io.opening import open_targets
from streamrobust._io.output import FILE, check_target
from streamrobust._report.covariance import covariance_parts
from streamrobust._report.network import network_parts
from streamrobust._report.page import write_page
from streamrobust._report.plots import figure_module


def check_report(path: str | os.PathLike, overwrite: bool, *inputs: Any) -> None:
    """Refuse, before any pass, a report that could not be written."""
    check_target(path, FILE, overwrite, [place for place in inputs if isinstance(place, str | os.PathLike)])
    figure_module()


def write_report(estimator: Any, X: Any, path: str | os.PathLike, y: Any, overwrite: bool) -> None:
    check_report(path, overwrite, X, y)
    source = estimator._open(X)
    names = list(getattr(estimator, "feature_names_in_", source.names or ()))
    names = names or [f"column {j}" for j in source.columns or range(source.n_columns)]
    with progress_bar(estimator.progress) as report, single_threaded_blas():
        data = Passes(source, parse_memory(estimator.memory_limit), report=report)
        if not data.source.n_rows:
            raise BadValueError(
                "The data has no rows to report on. Pass the rows that were fitted, or new ones."
            )
        if hasattr(estimator, "network_"):
            targets = None if y is None else aligned(open_targets(y), data.source.n_rows, data.memory_limit)
            write_page(path, overwrite, "Network report", network_parts(estimator, data, targets, names))
        else:
            write_page(path, overwrite, "Robust covariance report", covariance_parts(estimator, data, names))
