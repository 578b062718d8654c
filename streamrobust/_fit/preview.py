"""Read a large store only once: learn the rule on a few of its chunks, and check it against a fair sample.

The pass that applies the rule also draws that sample. The rule stands if the one that the sample teaches
would give much the same estimates.
"""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.rule import KeptGroup
from streamrobust._core.sample import GROSS
from streamrobust._core.scorer import Scorer
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._fit.estimate import Tally
from streamrobust._fit.lesson import Lesson, learn
from streamrobust._fit.plan import Plan
from streamrobust._fit.sizes import FEWEST_ROWS, ROWS_PER_COLUMN, shows_spectrum

ONE_IN = 24  # bands are read first,
BANDS = 8, 256  # but within these bounds: so many evenly spaced ones meet any run of bad rows that matters
MOST_SHARE = 1 / 6  # of the rows; a store with fewer bands is simply read twice
SAMPLE_SHARE = 1 / 2  # of the fair sample's size is enough to place the cuts
FIT_ERRORS = 0.5  # two rules agree within so many of the whole fit's sampling errors,
SAMPLE_ERRORS = 0.1  # or of the sample's, which bounds how well any rule is known
SAME = 0.5  # two groups that share more of their union are one


def glimpsed(data: Passes, plan: Plan) -> Lesson | None:
    """The lesson of some bands, if the source is large and they hold enough."""
    bounds, size, d = data.bounds, SAMPLE_SHARE * plan.size, len(plan.labels)
    if bounds is None or plan.options.sample_size == 0 or plan.is_wide(plan.n_rows) or data.remaining < 3:
        return None
    n_bands = len(bounds) - 1
    count = int(max(np.clip(n_bands // ONE_IN, *BANDS), np.ceil(size / plan.n_rows * n_bands)))
    bands = ((np.arange(count) + 0.5) * n_bands / count).astype(int)
    if (n_read := np.diff(bounds)[bands].sum()) > MOST_SHARE * plan.n_rows or not shows_spectrum(size, d):
        return None
    sample = data.preview(plan.sampling(size, n_read), bands).sample()
    if len(sample.rows) < size / 2 or not shows_spectrum(len(sample.rows), d):
        return None
    if sample.together is not None and sample.together.min() < ROWS_PER_COLUMN * d + FEWEST_ROWS:
        return None
    n_counted, has_gaps = round(sample.n_counted / n_read * plan.n_rows), plan.has_gaps(sample, n_read)
    return learn(data, plan, [sample.rows], n_counted, has_gaps, fair=False)


@dataclass(frozen=True)
class Difference:
    sums: np.ndarray  # of ±(ỹỹᵀ − I) over the rows that only one rule keeps
    squares: float  # of those terms' norms
    fourths: float  # Σ‖y‖⁴ over the rows that the later rule keeps
    shared: np.ndarray  # the rows in each pair of groups; the last line is of those that are in no early one
    sizes: np.ndarray  # of the early groups
    n_loose: int  # the rows in no early group that the early rule drops,
    loose: np.ndarray  # and those of them in each later group


@dataclass(frozen=True)
class Comparing(Reduction[Difference]):
    name = "check"
    early: Scorer
    late: Scorer

    def chunk(self, block: Block) -> Difference:
        early, late = self.early(block.x), self.late(block.x)
        differ = np.flatnonzero(early.kept != late.kept)
        white = np.clip(np.nan_to_num(self.late(block.x[differ], white=True).white, nan=GROSS), -GROSS, GROSS)
        white, signs = np.column_stack([white, np.ones(len(white))]), np.where(early.kept[differ], 1, -1)
        lengths2 = np.einsum("ij,ij->i", white, white)
        sums = (white.T * signs) @ white - signs.sum() * np.eye(white.shape[1])
        squares = float((lengths2**2 - 2 * lengths2 + white.shape[1]).sum())
        before, after = early.members(), late.members()
        ungrouped = ~before.any(0)
        shared = np.vstack([before, ungrouped]).astype(np.float32) @ after.T.astype(np.float32)
        loose, fourths = ungrouped & ~early.kept, float(np.square(late.distances[late.kept]).sum())
        counts = shared.astype(int), before.sum(1), int(loose.sum()), after[:, loose].sum(1)
        return Difference(sums, squares, fourths, *counts)


def confirmed(
    sample: Passes, early: Lesson, tally: Tally, late: Lesson, bound: float
) -> tuple[Lesson, Tally] | None:
    """The early lesson and its tally, if they stand. `bound` is `max_contamination`.

    A group that only the fair sample shows is listed too, if its rows were dropped anyway as far ones. Its
    size is then its share of those in the sample.
    """
    if (early.start is None) != (late.start is None) or max(
        early.decision.apart, late.decision.apart
    ) > bound:
        return None
    found, n = sample.reduce(Comparing(early.scorer, late.scorer)), sample.source.n_rows
    # Each row's product with itself is left out: single rows of a heavy tail change sides from fit to fit.
    bias2, error2 = (np.vdot(found.sums, found.sums) - found.squares) / n**2, found.fourths / n**2
    sizes, shared = found.shared.sum(0), found.shared[:-1]
    same = shared > SAME * (np.add.outer(found.sizes, sizes) - shared)
    # One rule may see two groups where the other sees one, or one where the other sees far rows.
    is_new = ~same.any(0) & (found.shared[-1] > SAME * sizes)
    is_made_up = found.shared[:-1].sum(1) < SAME * found.sizes
    is_made_up[: len(early.scorer.rule.discriminants)] = False
    if bias2 > error2 * max(FIT_ERRORS**2 * late.share, SAMPLE_ERRORS**2) or is_made_up.any():
        return None
    if (found.loose[is_new] < (1 - SAMPLE_ERRORS) * sizes[is_new]).any():
        return None
    rule, new = early.scorer.rule, np.flatnonzero(is_new).tolist()
    cuts = late.scorer.rule.moved(rule.whitener).cuts
    listed = tuple(KeptGroup(cuts[i], rule.radius2) for i in new)
    counts = np.rint(found.loose[new] / max(found.n_loose, 1) * (tally.n_dropped - tally.group_losses.sum()))
    sizes, losses = (np.append(old, counts).astype(int) for old in (tally.group_sizes, tally.group_losses))
    descriptions = early.decision.descriptions + tuple(late.decision.descriptions[i] for i in new)
    lesson = replace(
        early,
        scorer=replace(early.scorer, rule=replace(rule, kept_groups=rule.kept_groups + listed)),
        decision=replace(early.decision, descriptions=descriptions),
        settled=late.settled,
        remarks=late.remarks,
    )
    return lesson, replace(tally, group_sizes=sizes, group_losses=losses)
