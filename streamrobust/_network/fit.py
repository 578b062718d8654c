"""From the tensor start to the fitted network: rehearse, refine, prune, refit, and say what fell short."""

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
from streamrobust._network.space import Space
from streamrobust._network.start import Start
from streamrobust._network.trial import FEWEST_ROWS, Trial, beats_a_line, enough, fit_on_sample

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
    trial = fit_on_sample(start, options)
    search, network = trial.search, trial.network
    if _is_the_papers(options) and not (is_line(network) or search.moved or start.doubtful):
        network = start.network

    space = search.space
    objective = trial.objective(space)
    stages = {"refine": _refine(objective, network, options)}
    if options.prune is not None:
        if options.prune == "auto":
            mask = significant_weights(stages["refine"], objective, enough(trial.table.sample, search.space))
        else:
            mask = largest_weights(stages["refine"].point.network.weights, search.space, options.prune)
        if not np.array_equal(mask, search.space.mask):
            space = space.with_mask(mask)
            stages["refit"] = _refit(trial, stages["refine"].point, space, options)

    history: list[dict[str, Any]] = [
        {"stage": stage, **entry} for stage, refined in stages.items() for entry in refined.history
    ]
    history[0] |= {"spectrum": start.low.values.tolist(), "edge": float(start.low.edge)}
    point, converged = [*stages.values()][-1].point, all(refined.converged for refined in stages.values())
    network = point.network
    gains = beats_a_line(trial, space, network) if trial.gains and "refit" in stages else trial.gains
    messages = [] if start.linear or start.table.constant else _remarks(trial, network, gains)
    network = start.as_neurons(network, space.metric, options)
    return Fit(network, converged, point.n_rows - point.n_trimmed, history, messages)


def _remarks(trial: Trial, network: Network, gains: bool) -> list[str]:
    table, messages = trial.table, []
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
    whitening, fit_bias = table.geometry.whitening, trial.search.space.fit_bias
    if flagged_rows_need_a_line(network, table.sample, table.flagged, whitening, fit_bias):
        messages.append(
            "The rows left out for their x follow a law of their own, and with them a straight line predicts "
            "better than the network. If they are not corrupted, use robust=False."
        )
    return messages


def _is_the_papers(options: Options) -> bool:
    """The paper's solvers, in the paper's setting, run from the tensor start itself."""
    return options.solver != "newton" and not (options.whiten or options.fit_bias or options.robust)


def _refine(objective: Objective, network: Network, options: Options) -> Refined:
    return refine(objective, network, options.solver, options.tol, CLOSENESS, options.max_iter)


def _refit(trial: Trial, point: Point, space: Space, options: Options) -> Refined:
    search = trial.search
    weights = np.array([space.nearest(row, j) for j, row in enumerate(point.network.weights)])
    network = replace(point.network, weights=weights)
    tried = search.descend(network, space)
    # A gain within chance would trade the accuracy of all rows for the sample's.
    if point.n_rows <= FEWEST_ROWS or search.is_better(tried, network):
        network = tried
    return _refine(trial.objective(space), network, options)
