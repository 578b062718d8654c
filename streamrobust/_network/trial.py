"""Decide on the sample which rows to fit, by which loss, and whether neurons gain anything over a line."""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._kernels.network import HUBER, SQUARES, TUKEY
from streamrobust._network.linear import can_be_linear, fitted_line, is_line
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
FEWEST_ROWS = 32_768  # so that the rehearsal sees faint neurons


@dataclass(frozen=True)
class Trial:
    """A network or a line that suits the sample, and the rows and the loss on which to refine it."""

    table: Table
    search: Search
    network: Network
    gains: bool = False  # whether it has been shown to beat a line

    def objective(self, space: Space) -> Objective:
        rows = enough(self.table.sample, space)
        return Objective(self.table.reduce, rows, space, self.search.kind, len(rows.y), self.search.decay)


def enough(sample: Rows, space: Space) -> Rows:
    return sample.head(max(FEWEST_ROWS, ROWS_PER_PARAMETER * space.size))


def fit_on_sample(start: Start, options: Options) -> Trial:
    """Fit robustly, take back the honest rows, and turn to least squares if y's tail matters."""
    search = _search(start.table, TUKEY if options.robust else SQUARES, start.space, start.rng)
    found = _searched(start, start.table, search, start.network, start.doubtful)
    if not options.robust:
        return _or_line(found, options)
    if not start.table.geometry.gaussian:
        found = _with_honest_rows(start, found)

    reach = gross_error(found.network, found.search.rows, found.table.geometry.whitening)
    best = _or_line(found, options)
    plain = _line(found.table.near(found.network, reach), SQUARES, found.search)
    if _gains(best, plain, SQUARES).mean() < -TRAILING * plain.search.rows.y.var() / 2:
        search = _search(plain.table, SQUARES, found.search.space, start.rng)
        return _or_line(_searched(start, plain.table, search, found.network, False), options)
    return best if not is_line(best.network) or is_a_gain(_gains(best, plain, best.search.kind)) else plain


def beats_a_line(fit: Trial, space: Space, network: Network) -> bool:
    """On rows left out, by the fit's loss. `space` is the network's own, which pruning may have narrowed."""
    rows, kind, line = fit.search.rows, fit.search.kind, _line(fit.table, fit.search.kind, fit.search)
    loss = Loss.of(kind, rows, residuals(line.network, rows))

    def losses(network: Network, space: Space) -> np.ndarray:
        if fit.table.geometry.gaussian:
            leverages = even_leverages(network, rows, kind, space.size)
        else:
            leverages = Objective(rows.reduce, rows, space, kind, 0, fit.search.decay).leverages(network)
        return held_out_losses(network, leverages, rows, loss)

    return is_a_gain(losses(line.network, line.search.space) - losses(network, space))


def _or_line(found: Trial, options: Options) -> Trial:
    """The neurons if they beat a line or cannot form one, and the line otherwise."""
    if is_line(found.network):
        return found
    gains = beats_a_line(found, found.search.space, found.network)
    if gains or not can_be_linear(found.search.space.mask, options):
        return replace(found, gains=gains)
    line = _line(found.table, found.search.kind, found.search)
    return replace(line, network=line.search.descend(line.network, line.search.space))


def _searched(start: Start, table: Table, search: Search, network: Network, doubtful: bool) -> Trial:
    if start.linear:
        return Trial(table, search, search.descend(network, search.space))
    return Trial(table, search, search.run(network, doubtful, start.most_neurons))


def _with_honest_rows(start: Start, strict: Trial) -> Trial:
    """Rows flagged for x and rows trimmed for y are judged apart, since only one kind may be corrupted."""
    table, sample = strict.table, strict.table.sample
    for level in levels_to_try(strict.network, table):
        wider = table.with_flagged(level, start.rng)
        search = _search(wider, HUBER, strict.search.space, start.rng)
        lenient = _searched(start, wider, search, strict.network, True)
        taken = table.flagged.where(table.abnormality <= level)
        if flagged_rows_are_honest(strict.network, lenient.network, sample, taken, search.space.size):
            table = wider
            break
    kind = HUBER if trimmed_rows_are_honest(strict.network, lenient.network, table.sample) else TUKEY
    for fit in strict, lenient:
        if fit.table is table and fit.search.kind == kind:
            return fit

    def refitted(fit: Trial) -> Trial:
        search = _search(table, kind, fit.search.space, fit.search.rng)
        return Trial(table, search, search.descend(fit.network, search.space))

    first, second = refitted(strict), refitted(lenient)
    added = second.search.space.size - first.search.space.size
    return second if first.search.is_better(second.network, first.network, added) else first


def _gains(fit: Trial, plain: Trial, kind: int) -> np.ndarray:
    """By how much the fit's loss is below the least-squares line's, on each of the line's rows left out."""
    rows = plain.search.rows
    loss = Loss.of(kind, rows, residuals(plain.network, rows))

    def losses(one: Trial) -> np.ndarray:
        leverages = even_leverages(one.network, rows, one.search.kind, one.search.space.size)
        return held_out_losses(one.network, leverages, rows, loss)

    return losses(plain) - losses(fit)


def _search(table: Table, kind: int, like: Space, rng: np.random.Generator) -> Search:
    geometry = table.geometry
    space = Space(like.mask, geometry.metric, like.fit_bias)
    return Search(enough(table.sample, space), geometry.whitening, space, kind, rng, not geometry.gaussian)


def _line(table: Table, kind: int, like: Search) -> Trial:
    search = _search(table, kind, like.space.with_mask(np.ones((1, len(like.space.metric)), bool)), like.rng)
    line = fitted_line(search.rows, table.geometry.whitening, like.space.fit_bias, kind != SQUARES)
    return Trial(table, search, line)
