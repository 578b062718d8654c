"""Fit the sample in memory, before any pass of the solver.

That fit decides which rows to use, which loss to use, and whether neurons gain anything over a line. The
passes then refine it on all rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._kernels.network import HUBER, SQUARES, TUKEY
from streamrobust._network.linear import can_be_linear, fit_line, is_line
from streamrobust._network.loss import Loss, Rows
from streamrobust._network.network import Network
from streamrobust._network.objective import Objective, residuals
from streamrobust._network.options import Options
from streamrobust._network.outliers import (
    TRAILING,
    flagged_rows_are_honest,
    gross_error,
    levels_to_try,
    trimmed_rows_are_honest,
)
from streamrobust._network.search import Search
from streamrobust._network.space import Space
from streamrobust._network.start import Start
from streamrobust._network.table import Table
from streamrobust._network.validation import even_leverages, held_out_losses, is_a_gain

ROWS_PER_PARAMETER = 128  # of the sample are used: a Newton step then leaves about a fifth of the error
FEWEST_ROWS = 32_768  # so that the fit on the sample sees faint neurons


@dataclass(frozen=True)
class SampleFit:
    """A network or a line that suits the sample, and the rows and the loss on which to refine it."""

    table: Table
    search: Search
    network: Network
    gains: bool = False  # whether the network has been shown to beat a line

    def objective(self, space: Space) -> Objective:
        """The same loss, over all rows of the source."""
        rows = rows_for(self.table.sample, space)
        return Objective(
            reduce=self.table.reduce,
            sample=rows,
            space=space,
            kind=self.search.kind,
            hessian_rows=len(rows.y),
            decay=self.search.decay,
        )


def rows_for(sample: Rows, space: Space) -> Rows:
    """As many of the sample's rows as the space's parameters need."""
    return sample.head(max(FEWEST_ROWS, ROWS_PER_PARAMETER * space.size))


def fit_on_sample(start: Start, options: Options) -> SampleFit:
    """Fit robustly, take back the honest rows, and turn to least squares if y's tail matters."""
    search = _search(start.table, TUKEY if options.robust else SQUARES, start.space, start.rng)
    found = _run_search(start, start.table, search, start.network, start.doubtful)
    if not options.robust:
        return _or_line(found, options)
    if not start.table.geometry.gaussian:
        found = _with_honest_rows(start, found)

    reach = gross_error(found.network, found.search.rows, found.table.geometry.whitening)
    best = _or_line(found, options)
    plain = _line(found.table.near(found.network, reach), SQUARES, found.search)
    trails_least_squares = _gains(best, plain, SQUARES).mean() < -TRAILING * plain.search.rows.y.var() / 2
    if trails_least_squares:
        search = _search(plain.table, SQUARES, found.search.space, start.rng)
        return _or_line(_run_search(start, plain.table, search, found.network, doubtful=False), options)
    if is_line(best.network) and not is_a_gain(_gains(best, plain, best.search.kind)):
        return plain
    return best


def beats_a_line(fit: SampleFit, space: Space, network: Network) -> bool:
    """Whether the network beats a line on rows left out. `space` is the network's own, after any pruning."""
    rows = fit.search.rows
    kind = fit.search.kind
    line = _line(fit.table, kind, fit.search)
    loss = Loss.of(kind, rows, residuals(line.network, rows))

    def losses(network: Network, space: Space) -> np.ndarray:
        if fit.table.geometry.gaussian:
            leverages = even_leverages(network, rows, kind, space.size)
        else:
            objective = Objective(rows.reduce, rows, space, kind, hessian_rows=0, decay=fit.search.decay)
            leverages = objective.leverages(network)
        return held_out_losses(network, leverages, rows, loss)

    return is_a_gain(losses(line.network, line.search.space) - losses(network, space))


def _or_line(found: SampleFit, options: Options) -> SampleFit:
    """The neurons if they beat a line or cannot form one, and the line otherwise."""
    if is_line(found.network):
        return found
    gains = beats_a_line(found, found.search.space, found.network)
    if gains or not can_be_linear(found.search.space.mask, options):
        return replace(found, gains=gains)
    line = _line(found.table, found.search.kind, found.search)
    return replace(line, network=line.search.descend(line.network, line.search.space))


def _run_search(start: Start, table: Table, search: Search, network: Network, doubtful: bool) -> SampleFit:
    if start.linear:
        return SampleFit(table, search, search.descend(network, search.space))
    return SampleFit(table, search, search.run(network, doubtful, start.most_neurons))


def _with_honest_rows(start: Start, strict: SampleFit) -> SampleFit:
    """Take back the honest ones among the rows that were flagged for x, and among those trimmed for y.

    The two kinds are tested apart, since only one of them may be corrupted.
    """
    table = strict.table
    sample = table.sample
    for level in levels_to_try(strict.network, table):
        wider = table.with_flagged(level, start.rng)
        search = _search(wider, HUBER, strict.search.space, start.rng)
        lenient = _run_search(start, wider, search, strict.network, doubtful=True)
        taken = table.flagged.where(table.abnormality <= level)
        if flagged_rows_are_honest(strict.network, lenient.network, sample, taken, search.space.size):
            table = wider
            break
    kind = HUBER if trimmed_rows_are_honest(strict.network, lenient.network, table.sample) else TUKEY
    for fit in strict, lenient:
        if fit.table is table and fit.search.kind == kind:
            return fit

    def refit(fit: SampleFit) -> SampleFit:
        search = _search(table, kind, fit.search.space, fit.search.rng)
        return SampleFit(table, search, search.descend(fit.network, search.space))

    first = refit(strict)
    second = refit(lenient)
    added = second.search.space.size - first.search.space.size
    return second if first.search.is_better(second.network, first.network, added) else first


def _gains(fit: SampleFit, plain: SampleFit, kind: int) -> np.ndarray:
    """By how much the fit's loss is below the least-squares line's, on each of the line's rows left out."""
    rows = plain.search.rows
    loss = Loss.of(kind, rows, residuals(plain.network, rows))

    def losses(fit: SampleFit) -> np.ndarray:
        leverages = even_leverages(fit.network, rows, fit.search.kind, fit.search.space.size)
        return held_out_losses(fit.network, leverages, rows, loss)

    return losses(plain) - losses(fit)


def _search(table: Table, kind: int, like: Space, rng: np.random.Generator) -> Search:
    geometry = table.geometry
    space = Space(like.mask, geometry.metric, like.fit_bias)
    return Search(
        rows_for(table.sample, space), geometry.whitening, space, kind, rng, decay=not geometry.gaussian
    )


def _line(table: Table, kind: int, like: Search) -> SampleFit:
    """The line through the table's sample, under this kind of loss."""
    one_neuron = like.space.with_mask(np.ones((1, len(like.space.metric)), bool))
    search = _search(table, kind, one_neuron, like.rng)
    line = fit_line(search.rows, table.geometry.whitening, like.space.fit_bias, robust=kind != SQUARES)
    return SampleFit(table, search, line)
