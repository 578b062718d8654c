"""From the tensor start to the fitted network: rehearse, refine, prune and refit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamrobust._kernels.network import HUBER, SQUARES, TUKEY
from streamrobust._network.loss import Loss, Rows
from streamrobust._network.network import Network
from streamrobust._network.objective import Objective, Point, residuals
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

# To take dropped rows back, a fit to all rows must have an absolute error on them within these factors of
AS_A_CONSTANT = 1.05  # a constant's,
AS_THE_STRICT_FIT = 0.9  # and of that of the fit that dropped them


@dataclass(frozen=True)
class Fit:
    network: Network  # of the cleaned x and y
    converged: bool
    n_used: int  # rows that had a weight in the last pass
    history: list[dict[str, Any]]


@dataclass(frozen=True)
class Rehearsal:
    """A network that suits the sample, and the rows and the loss on which to refine it."""

    table: Table
    kind: int
    search: Search
    network: Network

    def objective(self, space: Space) -> Objective:
        rows = _enough(self.table.sample, space)
        return Objective(self.table.reduce, rows, space, self.kind, len(rows.y))


def fit_network(start: Start, options: Options, rng: np.random.Generator) -> Fit:
    rehearsal = _rehearse(start, start.table, TUKEY if options.robust else SQUARES, rng)
    if options.robust and not start.table.geometry.gaussian:
        lenient = _rehearse(start, start.table.with_flagged(rng), HUBER, rng)
        if _dropped_rows_are_honest(rehearsal, lenient):
            rehearsal = lenient
    search, network = rehearsal.search, rehearsal.network
    if _is_the_papers(options) and not (search.moved or start.doubtful):
        network = start.network

    objective = rehearsal.objective(search.space)
    stages = {"refine": _refine(objective, network, options)}
    if options.prune is not None:
        if options.prune == "auto":
            mask = significant_weights(
                stages["refine"], objective, _enough(rehearsal.table.sample, search.space)
            )
        else:
            mask = largest_weights(stages["refine"].point.network.weights, search.space, options.prune)
        if not np.array_equal(mask, search.space.mask):
            stages["refit"] = _refit(rehearsal, stages["refine"].point, mask, options)

    history: list[dict[str, Any]] = [
        {"stage": stage, **entry} for stage, refined in stages.items() for entry in refined.history
    ]
    history[0] |= {"spectrum": start.low.values.tolist(), "edge": float(start.low.edge)}
    point, converged = [*stages.values()][-1].point, all(refined.converged for refined in stages.values())
    return Fit(point.network, converged, point.n_rows - point.n_trimmed, history)


def _enough(sample: Rows, space: Space) -> Rows:
    return sample.head(max(FEWEST_ROWS, ROWS_PER_PARAMETER * space.size))


def _rehearse(start: Start, table: Table, kind: int, rng: np.random.Generator) -> Rehearsal:
    space = Space(start.space.mask, table.geometry.metric, start.space.fit_bias)
    search = Search(_enough(table.sample, space), table.geometry.whitening, space, kind, rng)
    if start.linear:
        return Rehearsal(table, kind, search, search.descend(start.network, space))
    return Rehearsal(table, kind, search, search.run(start.network, start.doubtful, start.most_neurons))


def _dropped_rows_are_honest(strict: Rehearsal, lenient: Rehearsal) -> bool:
    """Where x is not Gaussian, honest rows are dropped too, and a network can be wildly wrong on them.

    Honest ones can be fitted at little cost to the others: less than their share of the rows, as a share of
    the others' error. Corrupted ones cannot.
    """
    sample, flagged = strict.table.sample, strict.table.flagged
    left = residuals(strict.network, sample)
    kept = Loss.of(TUKEY, sample, left).weights(left) > 0
    dropped = Rows(np.vstack([sample.x[~kept], flagged.x]), np.append(sample.y[~kept], flagged.y))
    before, after = (abs(residuals(fit.network, dropped)).sum() for fit in (strict, lenient))
    explained = after < min(AS_A_CONSTANT * abs(dropped.y).sum(), AS_THE_STRICT_FIT * before)
    bearable = (1 + (len(dropped.y) + strict.search.space.size) / len(left)) * abs(left[kept]).sum()
    return explained and abs(residuals(lenient.network, sample)[kept]).sum() <= bearable


def _is_the_papers(options: Options) -> bool:
    """The paper's solvers, in the paper's setting, run from the tensor start itself."""
    return options.solver != "newton" and not (options.whiten or options.fit_bias or options.robust)


def _refine(objective: Objective, network: Network, options: Options) -> Refined:
    return refine(objective, network, options.solver, options.tol, CLOSENESS, options.max_iter)


def _refit(rehearsal: Rehearsal, point: Point, mask: np.ndarray, options: Options) -> Refined:
    search, space = rehearsal.search, rehearsal.search.space.with_mask(mask)
    weights = np.array([space.nearest(row, j) for j, row in enumerate(point.network.weights)])
    network = replace(point.network, weights=weights)
    rehearsed = search.descend(network, space)
    # A gain within chance would trade the accuracy of all rows for the sample's.
    if point.n_rows <= FEWEST_ROWS or search.is_better(rehearsed, network):
        network = rehearsed
    return _refine(rehearsal.objective(space), network, options)
