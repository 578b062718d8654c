"""Read a large store only once: learn the rule on a few of its chunks, and check it against a fair sample.

The pass that applies the rule also draws that sample. The rule stands if the fair sample's own rule
would give much the same estimates. If not, the fit reads the store a second time.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.rule import KeptGroup
from streamrobust._core.sample import GROSS
from streamrobust._core.scorer import Scorer
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._fit.plan import Plan
from streamrobust._fit.sample import Sample
from streamrobust._fit.screening import Screening
from streamrobust._fit.sizes import FEWEST_ROWS, ROWS_PER_COLUMN, shows_spectrum
from streamrobust._fit.tally import PassSums, Tally

ONE_IN = 24  # bands are read first,
BANDS = 8, 256  # but within these bounds: so many evenly spaced ones meet any run of bad rows that matters
MOST_SHARE = 1 / 6  # of the rows; of fewer bands only the first rows are read, or else all twice
SAMPLE_SHARE = 1 / 2  # of the fair sample's size is enough to place the cuts
FIT_ERRORS = 0.5  # two rules agree within so many of the whole fit's sampling errors,
SAMPLE_ERRORS = 0.1  # or of the sample's, which bounds how well any rule is known
SAME = 0.5  # two groups that share more of their union are one


def draw_preview(data: Passes, plan: Plan) -> Sample | None:
    """A sample of some evenly spaced bands of rows, if the source is large and they hold enough.

    Of a few tall bands, such as the row groups that pandas writes, it is the first rows of each.
    """
    bounds = data.bounds
    if bounds is None or plan.options.sample_size == 0 or plan.is_wide(plan.n_rows) or data.remaining < 3:
        return None
    if plan.options.power_transform:  # a few chunks must not choose it
        return None
    size = SAMPLE_SHARE * plan.size
    d = len(plan.labels)
    if not shows_spectrum(size, d):
        return None
    heights = np.diff(bounds)
    count = int(max(np.clip(len(heights) // ONE_IN, *BANDS), np.ceil(size / plan.n_rows * len(heights))))
    bands = np.unique(((np.arange(count) + 0.5) * len(heights) / count).astype(int))
    n_read = heights[bands].sum()
    head = None
    if n_read > MOST_SHARE * plan.n_rows:
        if not data.source.has_cheap_heads or plan.n_rows < ONE_IN * size:
            return None
        head = math.ceil(size / len(bands))
        n_read = np.minimum(heights[bands], head).sum()
    sample = data.preview(plan.sampling(size, n_read), bands, head).sample()
    if len(sample.rows) < size / 2 or not shows_spectrum(len(sample.rows), d):
        return None
    if sample.together is not None:
        least = ROWS_PER_COLUMN * d + FEWEST_ROWS
        if sample.together.min() < least or np.isfinite(sample.rows).sum(0).min() <= d:
            return None
    return sample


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
        early = self.early(block.x)
        late = self.late(block.x)
        differ = np.flatnonzero(early.kept != late.kept)
        white = np.clip(np.nan_to_num(self.late(block.x[differ], white=True).white, nan=GROSS), -GROSS, GROSS)
        white = np.column_stack([white, np.ones(len(white))])
        signs = np.where(early.kept[differ], 1, -1)
        lengths2 = np.einsum("ij,ij->i", white, white)
        before = early.members()
        after = late.members()
        ungrouped = ~before.any(0)
        shared = np.vstack([before, ungrouped]).astype(np.float32) @ after.T.astype(np.float32)
        loose = ungrouped & ~early.kept
        return Difference(
            sums=(white.T * signs) @ white - signs.sum() * np.eye(white.shape[1]),
            squares=float((lengths2**2 - 2 * lengths2 + white.shape[1]).sum()),
            fourths=float(np.square(late.distances[late.kept]).sum()),
            shared=shared.astype(int),
            sizes=before.sum(1),
            n_loose=int(loose.sum()),
            loose=after[:, loose].sum(1),
        )


def confirm(
    early: Screening, sums: PassSums, late: Screening, sample: Passes
) -> tuple[Screening, PassSums | None]:
    """The preview's screening and its sums, if the fair sample agrees. Otherwise the fair sample's own."""
    most_apart = max(early.findings.apart, late.findings.apart)
    if (early.start is None) != (late.start is None) or most_apart > late.most_dropped:
        return late, None
    difference = sample.reduce(Comparing(early.scorer, late.scorer))
    if _moves_estimates(difference, sample.source.n_rows, sums.tally.n_counted):
        return late, None
    new = _new_groups(difference, len(early.scorer.rule.discriminants))
    if new is None:
        return late, None
    return _list_too(early, late, new), replace(sums, tally=_count_too(sums.tally, difference, new))


def _moves_estimates(difference: Difference, n_sampled: int, n_counted: int) -> bool:
    """Each row's product with itself is left out: single rows of a tail change sides from fit to fit."""
    bias2 = np.vdot(difference.sums, difference.sums) - difference.squares
    return bool(bias2 > difference.fourths * max(FIT_ERRORS**2 * n_sampled / n_counted, SAMPLE_ERRORS**2))


def _new_groups(difference: Difference, n_dropped_groups: int) -> list[int] | None:
    """The groups that only the fair sample shows, if their rows were dropped anyway as far ones.

    None if they were not, or if the preview made a group up. One rule may see two groups where the other
    sees one.
    """
    sizes = difference.shared.sum(0)
    shared = difference.shared[:-1]
    same = shared > SAME * (np.add.outer(difference.sizes, sizes) - shared)
    is_new = ~same.any(0) & (difference.shared[-1] > SAME * sizes)
    is_made_up = (shared.sum(1) < SAME * difference.sizes)[n_dropped_groups:]
    if is_made_up.any() or (difference.loose[is_new] < (1 - SAMPLE_ERRORS) * sizes[is_new]).any():
        return None
    return np.flatnonzero(is_new).tolist()


def _list_too(early: Screening, late: Screening, new: list[int]) -> Screening:
    """With those groups of the late rule, which change no row's fate."""
    scorer = early.state.scorer
    cuts = late.scorer.rule.moved(scorer.rule.whitener).cuts
    listed = tuple(KeptGroup(cuts[i], scorer.rule.radius2) for i in new)
    rule = replace(scorer.rule, kept_groups=scorer.rule.kept_groups + listed)
    groups = early.state.groups + tuple(late.state.groups[i] for i in new)
    return replace(
        early,
        state=replace(early.state, scorer=replace(scorer, rule=rule), groups=groups),
        findings=replace(early.findings, settled=late.findings.settled, remarks=late.findings.remarks),
    )


def _count_too(tally: Tally, difference: Difference, new: list[int]) -> Tally:
    """A new group's size is its share of the sample's far rows."""
    n_far = tally.n_dropped - tally.group_losses.sum()
    counts = np.rint(difference.loose[new] / max(difference.n_loose, 1) * n_far).astype(int)
    return replace(
        tally,
        group_sizes=np.append(tally.group_sizes, counts),
        group_losses=np.append(tally.group_losses, counts),
        group_repeats=np.append(tally.group_repeats, 0 * counts),
    )
