"""From the tensor start to the fitted network: fit a sample, refine on all rows, prune, and refit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamrobust._network.linear import is_line
from streamrobust._network.network import Network
from streamrobust._network.objective import Objective, Point
from streamrobust._network.options import Options
from streamrobust._network.outliers import flagged_rows_need_a_line
from streamrobust._network.pruning import largest_weights, significant_weights
from streamrobust._network.refinement import Refined, refine
from streamrobust._network.sample_fit import FEWEST_ROWS, SampleFit, beats_a_line, fit_on_sample, rows_for
from streamrobust._network.space import Space
from streamrobust._network.start import Start

SAMPLE_ROWS = 131_072  # drawn before the number of parameters is known
CLOSENESS = 0.05  # of the sampling error; refining further changes nothing that matters


@dataclass(frozen=True)
class Fit:
    network: Network  # of the cleaned x and y
    converged: bool
    n_used: int  # rows that had a weight in the last pass
    history: list[dict[str, Any]]
    warnings: list[str]


def fit_network(start: Start, options: Options) -> Fit:
    sample_fit = fit_on_sample(start, options)
    search = sample_fit.search
    network = sample_fit.network
    if _is_the_papers(options) and not (is_line(network) or search.moved or start.doubtful):
        network = start.network

    space = search.space
    objective = sample_fit.objective(space)
    last = _refine(objective, network, options)
    stages = {"refine": last}
    if options.prune is not None:
        if options.prune == "auto":
            mask = significant_weights(last, objective, rows_for(sample_fit.table.sample, space))
        else:
            mask = largest_weights(last.point.network.weights, space, options.prune)
        if not np.array_equal(mask, space.mask):
            space = space.with_mask(mask)
            last = _refit(sample_fit, last.point, space, options)
            stages["refit"] = last

    history: list[dict[str, Any]] = [
        {"stage": stage, **entry} for stage, refined in stages.items() for entry in refined.history
    ]
    history[0] |= {"spectrum": start.low.values.tolist(), "edge": float(start.low.edge)}
    network = last.point.network
    gains = sample_fit.gains
    if gains and "refit" in stages:  # pruning may have cost the gain
        gains = beats_a_line(sample_fit, space, network)
    messages = [] if start.linear or start.table.constant else _remarks(sample_fit, network, gains)
    return Fit(
        network=start.as_neurons(network, space.metric, options),
        converged=all(refined.converged for refined in stages.values()),
        n_used=last.point.n_rows - last.point.n_trimmed,
        history=history,
        warnings=messages,
    )


def _remarks(sample_fit: SampleFit, network: Network, gains: bool) -> list[str]:
    table = sample_fit.table
    messages = []
    if is_line(network):
        messages.append(
            "The network gains nothing over a straight line on rows left out of the fit, so the result is "
            "that line, written as neurons. If y is not linear in x, add rows or try another n_neurons."
        )
    elif not gains:
        messages.append(
            "The network gains nothing over a straight line on rows left out of the fit, and may lose to it. "
            "Add rows, prune less, or use fit_bias=True, with which it can become that line."
        )
    whitening = table.geometry.whitening
    fit_bias = sample_fit.search.space.fit_bias
    if flagged_rows_need_a_line(network, table.sample, table.flagged, whitening, fit_bias):
        messages.append(
            "The rows left out for their x follow a law of their own, and with them a straight line predicts "
            "better than the network. If they are not corrupted, use robust=False."
        )
    return messages


def _is_the_papers(options: Options) -> bool:
    """Whether the options are the paper's solver in the paper's setting, which runs from the tensor start."""
    return options.solver != "newton" and not (options.whiten or options.fit_bias or options.robust)


def _refine(objective: Objective, network: Network, options: Options) -> Refined:
    return refine(objective, network, options.solver, options.tol, CLOSENESS, options.max_iter)


def _refit(sample_fit: SampleFit, point: Point, space: Space, options: Options) -> Refined:
    search = sample_fit.search
    weights = np.array([space.nearest(row, j) for j, row in enumerate(point.network.weights)])
    network = replace(point.network, weights=weights)
    tried = search.descend(network, space)
    # A gain within chance would trade the accuracy of all rows for the sample's.
    if point.n_rows <= FEWEST_ROWS or search.is_better(tried, network):
        network = tried
    return _refine(sample_fit.objective(space), network, options)
