"""Under `batch_size`: which batches of a part are odd, and are left out of the estimates."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._engine.steps import Steps, one_pass
from streamrobust._fit.plan import Plan
from streamrobust._fit.screening import Screening
from streamrobust._fit.tally import PassSums, Summing, Tally
from streamrobust._monitor.baseline import Baseline
from streamrobust._monitor.batches import Batches, Runs


class BatchScores(NamedTuple):
    tally: Tally | None  # of a pass that left out just the batches that are to go, if one was made
    batches: Batches | None
    baseline: Baseline | None  # with the part's usual batches among its own


class Allowance(NamedTuple):
    """The rule and the odd batches share `max_contamination`. The rule's rows go first."""

    room: float  # the weight that may still be dropped
    costs: np.ndarray  # for each batch, the weight of its rows that the rule keeps


@dataclass(frozen=True)
class BatchWeights:
    """A batch that spans several blocks has an entry for each."""

    numbers: list[np.ndarray]
    weights: list[np.ndarray]


@dataclass(frozen=True)
class WeighingBatches(Reduction[BatchWeights]):
    """Sums, for each batch, the weights of the rows that the rule keeps."""

    name = "batch-weights"
    summing: Summing
    size: int

    def chunk(self, block: Block) -> BatchWeights:
        weighed = self.summing.weighing.of(block, self.summing.n_rows)
        assert weighed is not None
        weights, _ = weighed
        kept = self.summing.scorer(block.x).kept
        numbers = (block.first_row + np.arange(len(kept))) // self.size
        numbers, places = np.unique(numbers, return_inverse=True)
        return BatchWeights([numbers], [np.bincount(places, weights * kept)])


def score_batches(screening: Screening, data: Passes, plan: Plan, sums: PassSums) -> Steps[BatchScores]:
    """Compare the batches with the earlier ones; or with each other, if there are none."""
    baseline = screening.state.baseline
    if baseline is None:
        return BatchScores(sums.tally, None, None)
    if not screening.state.n_counted:
        return (yield from _among_themselves(screening, data, plan, sums.tally, sums.runs, baseline))
    batches = Batches.by_moments(sums.runs.lines, baseline, plan.n_rows)
    if data.remaining > 0:  # an update may drop a whole part
        batches = batches.without(np.flatnonzero(batches.odd))
    lines = sums.runs.ordered_lines()
    extended = baseline.extended(lines, batches.odd, sums.runs.gram, plan.past_share)
    tally = None if len(batches.left_out) else sums.tally
    return BatchScores(tally, batches.with_gaps(lines, baseline), extended)


def leave_out(summing: Summing, batches: Batches | None) -> Summing:
    if batches is None:
        return summing
    return replace(summing, batch_size=batches.size, left_out=batches.left_out)


def _among_themselves(
    screening: Screening, data: Passes, plan: Plan, tally: Tally, runs: Runs, baseline: Baseline
) -> Steps[BatchScores]:
    """The odd batches were in the sample that gave the baseline, and may have masked others."""
    batches = Batches.by_moments(runs.lines, baseline.among(runs.ordered_lines()), plan.n_rows)
    allowance = None
    if batches.odd.any():
        allowance = yield from _allowance(screening, data, plan, PassSums(tally, runs))
    batches = _choose(batches, allowance, data)
    left_out = np.empty(0, int)  # in the tally
    n_usual_rows = runs.gram[-1, -1]
    if len(batches.left_out) and data.remaining > 1 and 2 * n_usual_rows > tally.n_counted:
        baseline = replace(baseline, gram=runs.gram / n_usual_rows, weight=float(n_usual_rows))
        left_out = batches.left_out
        sums = yield from one_pass(
            data, replace(leave_out(screening.summing(plan), batches), baseline=baseline)
        )
        tally = sums.tally
        runs = sums.runs
        batches = Batches.by_moments(runs.lines, baseline.among(runs.ordered_lines()), plan.n_rows)
        batches = _choose(batches, allowance, data)
    lines = runs.ordered_lines()
    return BatchScores(
        tally if np.array_equal(batches.left_out, left_out) else None,
        batches.with_gaps(lines, baseline.among(lines)),
        baseline.for_new_rows(lines, batches.odd),
    )


def _allowance(screening: Screening, data: Passes, plan: Plan, sums: PassSums) -> Steps[Allowance]:
    """Weights take a pass to sum. If none can be spared, only batches that keep no row have a known cost."""
    summing = screening.summing(plan)
    assert summing.baseline is not None
    room = sums.tally.kept.count - (1 - screening.most_dropped) * sums.tally.scores.sum()
    counts = np.bincount(sums.runs.lines["number"], _kept_counts(sums.runs.lines))
    if not summing.weighing.is_given and summing.weighing.half_life is None:
        return Allowance(room, counts)
    if data.remaining < 2:
        return Allowance(room, np.where(counts > 0, np.inf, 0))
    found = yield from one_pass(data, WeighingBatches(summing, summing.baseline.size))
    return Allowance(room, np.bincount(np.concatenate(found.numbers), np.concatenate(found.weights)))


def _kept_counts(lines: np.ndarray) -> np.ndarray:
    """A batch's third statistic is 2·arcsin √p, for the share p of its rows that the rule drops."""
    dropped_shares = np.sin(lines["statistics"][:, 2] / 2) ** 2
    return np.round(lines["n_counted"] * (1 - dropped_shares))


def _choose(batches: Batches, allowance: Allowance | None, data: Passes) -> Batches:
    """The odd batches go, the oddest first, as far as the allowance and the passes reach."""
    if allowance is None or data.remaining < 1:
        return batches
    order = np.argsort(-batches.scores, kind="stable")[: np.count_nonzero(batches.odd)]
    within = np.cumsum(allowance.costs[order]) <= allowance.room
    return batches.without(np.sort(order[within]))
