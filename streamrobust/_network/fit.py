"""From the tensor start to the fitted network: rehearse, refine, prune and refit."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from streamrobust._kernels.network import SQUARES, TUKEY
from streamrobust._network.network import Network
from streamrobust._network.objective import Objective
from streamrobust._network.options import Options
from streamrobust._network.pruning import largest_weights, significant_weights
from streamrobust._network.refinement import Refined, refine
from streamrobust._network.search import Search
from streamrobust._network.space import Space
from streamrobust._network.start import Start
from streamrobust._network.table import Table

SAMPLE_ROWS = 131_072  # drawn before the number of parameters is known
ROWS_PER_PARAMETER = 128  # of those that are used: a Newton step then leaves about a fifth of the error
FEWEST_ROWS = 32_768  # so that the rehearsal sees faint neurons
CLOSENESS = 0.05  # of the sampling error; refining further changes nothing that matters


@dataclass(frozen=True)
class Fit:
    network: Network  # of the cleaned x and y
    converged: bool
    n_used: int  # rows that had a weight in the last pass
    history: list[dict[str, Any]]


def fit_network(start: Start, options: Options, rng: np.random.Generator) -> Fit:
    table = start.table
    rows = table.sample.head(max(FEWEST_ROWS, ROWS_PER_PARAMETER * start.space.size))
    search = Search(rows, table.geometry.whitening, start.space, options.robust, rng)
    if start.linear:
        network = search.descend(start.network, start.space)
    else:
        network = search.run(start.network, start.doubtful, start.most_neurons)
        if not (search.moved or start.doubtful) and _is_the_papers(options):
            network = start.network

    objective = over_source(table, search.space, options.robust)
    refined = _refine(objective, network, options)
    history = _entries("refine", refined)
    converged = refined.converged
    if options.prune is not None:
        network = refined.point.network
        if options.prune == "auto":
            mask = significant_weights(refined, objective, rows)
        else:
            mask = largest_weights(network.weights, search.space, options.prune)
        if not np.array_equal(mask, search.space.mask):
            space = search.space.with_mask(mask)
            network = replace(
                network, weights=np.array([*map(space.nearest, network.weights, range(len(mask)))])
            )
            if search.is_better(rehearsed := search.descend(network, space), network):
                network = rehearsed
            refined = _refine(over_source(table, space, options.robust), network, options)
            history += _entries("refit", refined)
    point = refined.point
    return Fit(point.network, converged and refined.converged, point.n_rows - point.n_trimmed, history)


def over_source(table: Table, space: Space, robust: bool) -> Objective:
    rows = table.sample.head(max(FEWEST_ROWS, ROWS_PER_PARAMETER * space.size))
    return Objective(
        partial(table.reduce, label="refining"), rows, space, TUKEY if robust else SQUARES, len(rows.y)
    )


def _is_the_papers(options: Options) -> bool:
    """The paper's solvers, in the paper's setting, run from the tensor start itself."""
    return options.solver != "newton" and not (options.whiten or options.fit_bias or options.robust)


def _refine(objective: Objective, network: Network, options: Options) -> Refined:
    return refine(objective, network, options.solver, options.tol, CLOSENESS, options.max_iter)


def _entries(stage: str, refined: Refined) -> list[dict[str, Any]]:
    return [{"stage": stage, **{name: float(x) for name, x in entry.items()}} for entry in refined.history]
