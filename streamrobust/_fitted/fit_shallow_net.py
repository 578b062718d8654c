"""Fit a network with one hidden layer."""

from typing import Any

from streamrobust._fit.status import Status
from streamrobust._fitted.base import Header, working
from streamrobust._fitted.network import FittedNetwork
from streamrobust._io.opening import open_table, open_targets
from streamrobust._network.fit import SAMPLE_ROWS, fit_network
from streamrobust._network.options import Options
from streamrobust._network.start import find_start, remarks


def fit_shallow_net(X: Any, y: Any, options: Options) -> FittedNetwork:
    source = open_table(X)
    targets = open_targets(y)
    with working(options.progress) as report:
        start = find_start(source, targets, options, SAMPLE_ROWS, True, report)
        fit = fit_network(start, options)
        network = start.restore(fit.network)
    data = start.table.data
    n_complete = start.table.n_complete
    n_outliers = n_complete - fit.n_used
    problems = []
    if not fit.converged:
        remedy = "Raise it" if options.solver == "newton" else "Raise it, or use solver='newton'"
        problems = [f"Refinement had not converged after max_iter={options.max_iter} passes. {remedy}."]
    status = Status(
        converged=fit.converged,
        n_samples=data.source.n_rows,
        n_outliers=n_outliers,
        n_missing=data.source.n_rows - n_complete,
        n_passes=data.n_passes,
        history=fit.history,
        warnings=remarks(start, options, n_outliers) + fit.warnings + problems,
        problems=problems,
    )
    return FittedNetwork(Header.of(options, status, source), network)
