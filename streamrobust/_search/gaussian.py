"""Where the kept rows are Gaussian, their law is known, and each cut can be placed finely."""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.fence import within
from streamrobust._core.moments import weighted_moments
from streamrobust._core.rule import QuadraticDiscriminant
from streamrobust._core.sample import effective_count, median_of
from streamrobust._core.tails import gaussian_tail
from streamrobust._core.ties import HANDFUL
from streamrobust._search.candidates import Candidate, is_still, refit, union
from streamrobust._search.prune import (
    FALSE_ALARMS,
    FEW_STEPS,
    GAP,
    STEPS,
    Whitened,
    gaussian_radius2,
    whitened_by,
)
from streamrobust._search.shapes import scatter
from streamrobust._search.valley import EVIDENCE

EDGE_MARGIN = 3.0  # added to √d in the Marchenko–Pastur edges, which noise then crosses about once in 1,000
MINOR = 0.1  # an axis with less than this share of the largest divergence reflects the last cut's own errors,
MAJOR = 1.0  # unless it has this much, as where gaps draw a tight group out
THINNEST = 1e-3  # a floor under a group's variances, which duplicate rows would make zero
ODDS = 1.45  # at a cut, rows are this many times as dense as honest ones, whose loss can be made up for


@dataclass(frozen=True)
class Cut:
    discriminant: QuadraticDiscriminant  # with its cut at 1
    members: np.ndarray
    honest: np.ndarray  # the mask of its nearest members, as many as it costs Gaussian rows
    evident: bool  # whether more rows lie beyond it than fitting it could put there by chance


@dataclass(frozen=True)
class CutGroup:
    group: Candidate
    cut: Cut | None = None  # the fine one, if the group has left its valley's


def cut_finely(
    rows: Whitened, groups: list[Candidate], suspects: np.ndarray | None, least: float, n_rows: int
) -> tuple[Whitened, list[Candidate]]:
    """Prune at the Gaussian radius, and drop each group at a fine cut.

    `suspects` are a licence to cut into a smooth excess too: among them, or among the farthest rows. The
    excess's separation must be `least` or more.

    The frame still counts the honest rows that the cuts cost. Without them it would shrink, more rows would
    seem to be in excess, and each cut would go deeper than the last.
    """
    placed = [CutGroup(replace(group, dropped=True)) for group in groups]
    smooth: list[CutGroup] = []
    guesses = []
    if suspects is not None:
        farthest = rows.distances > rows.radius2 / GAP**4  # two clear steps within the radius
        guesses = [suspects, farthest]
    for _ in range(FEW_STEPS):
        grouped = _members(placed + smooth, rows)
        honest = np.any([one.cut.honest for one in placed + smooth if one.cut], axis=0)
        before = rows.whitener
        rows = _reweight(rows, ~grouped | honest, n_rows)
        has_moved = rows.whitener is not before
        placed = list(filter(None, (_place(rows, one, has_moved, n_rows) for one in placed)))
        smooth = []
        for guess in guesses:
            taken = _members(placed + smooth, rows)
            cut = fine_cut(replace(rows, kept=rows.kept & ~taken), guess & ~taken)
            if cut is None or not cut.evident:
                continue
            group = _smooth_excess(rows, cut)
            if group.separation >= least:
                smooth.append(CutGroup(group, cut))
        guesses = [one.group.members for one in smooth]
        if is_still(grouped, _members(placed + smooth, rows)):
            break
    rows = replace(rows, ungrouped=~grouped, kept=rows.kept & ~honest)
    return rows, [one.group for one in placed + smooth]


def _members(placed: list[CutGroup], rows: Whitened) -> np.ndarray:
    return union((one.group for one in placed), rows.sample)


def _place(rows: Whitened, old: CutGroup, has_moved: bool, n_rows: int) -> CutGroup | None:
    """A group in a frame that may have moved. A valley's cut stands if it costs no Gaussian row."""
    cut = old.cut and fine_cut(rows, old.group.members)
    if cut:
        return _at_cut(rows, old.group, cut)
    group = refit(rows, old.group) if has_moved else old.group
    if group is None:
        return None
    is_costly = gaussian_tail(group.discriminant, rows.whitener.rank).quantile(FALSE_ALARMS / n_rows) > 1
    cut = fine_cut(rows, group.members) if is_costly else None
    return _at_cut(rows, group, cut) if cut else CutGroup(group)


def _at_cut(rows: Whitened, group: Candidate, cut: Cut) -> CutGroup:
    share = float(rows.sample.weights @ cut.members)
    return CutGroup(replace(group, discriminant=cut.discriminant, members=cut.members, share=share), cut)


def _smooth_excess(rows: Whitened, cut: Cut) -> Candidate:
    separation = float(np.sqrt(abs(np.median(rows.distances[cut.members]) - rows.usual_distance2)))
    share = float(rows.sample.weights @ cut.members)
    return Candidate(
        scatter,
        cut.discriminant,
        cut.members,
        share,
        separation,
        margin=separation,
        evidence=0.0,
        clarity=0.0,
        dropped=True,
    )


def likelihood_ratio(white: np.ndarray, weights: np.ndarray) -> QuadraticDiscriminant:
    """Twice the log-likelihood ratio of these rows' Gaussian to N(0, I).

    Their Gaussian has a mean and variances along the axes on which those stand out from their own noise,
    and one *bulk* variance in all other directions.
    """
    d = white.shape[1]
    count = effective_count(weights)
    mean, covariance = weighted_moments(white, weights)
    variances, directions = np.linalg.eigh(covariance)
    noise = (np.sqrt(d) + EDGE_MARGIN) / np.sqrt(count)
    # With few rows the variances are skewed, and their median is too low.
    bulk = float(np.median(variances) if count > 2 * d else variances.mean())
    distinct = variances > bulk * (1 + noise) ** 2
    if noise < 1:  # or else the lower edge is at zero
        distinct |= variances < bulk * (1 - noise) ** 2
    bulk = max(float(variances[~distinct].mean()), THINNEST) if not distinct.all() else 1.0
    axes = directions[:, distinct].T
    rest = mean - (axes @ mean) @ axes
    if len(axes) < d and rest @ rest > bulk * noise**2:
        axes = np.vstack([axes, rest / np.linalg.norm(rest)])
    variances, rotation = np.linalg.eigh(axes @ covariance @ axes.T)
    axes = rotation.T @ axes
    variances = np.maximum(variances, THINNEST)
    divergences = variances / bulk - 1 - np.log(variances / bulk) + (axes @ mean) ** 2 / bulk
    strong = divergences >= min(MINOR * divergences.max(initial=0), MAJOR)
    axes = axes[strong]
    variances = variances[strong]
    radial = 1 - 1 / bulk
    return QuadraticDiscriminant(axes, 1 - 1 / variances - radial, 2 * (axes @ mean) / variances, radial)


def fine_cut(rows: Whitened, group: np.ndarray) -> Cut | None:
    """Fit a discriminant to a group, cut where rows are far commoner than Gaussian ones, and repeat."""
    among = rows.kept | group
    weights = rows.sample.weights
    rank = rows.whitener.rank
    d = rows.white.shape[1]
    cut = None
    for _ in range(STEPS):
        if group.sum() < HANDFUL or not rank:
            return None
        fitted = likelihood_ratio(_shortened(rows, group)[:, :rank], weights[group])
        fitted = replace(fitted, axes=np.ascontiguousarray(np.pad(fitted.axes, ((0, 0), (0, d - rank)))))
        cut = _cut(rows, fitted, among)
        if cut is None:
            return None
        if is_still(group, cut.members):
            break
        group = cut.members
    return cut


def _shortened(rows: Whitened, group: np.ndarray) -> np.ndarray:
    """A group's white rows. The longest are shortened, so that they do not outweigh the rest.

    Shortened to the radius, a group beyond it would seem a thin shell, and its cut would reach far inward.
    """
    white = rows.white[group]
    lengths2 = np.einsum("ij,ij->i", white, white)
    longest2 = max(rows.radius2, GAP**4 * median_of(lengths2))
    return white / np.sqrt(np.maximum(lengths2 / longest2, 1))[:, None]


def _cut(rows: Whitened, discriminant: QuadraticDiscriminant, among: np.ndarray) -> Cut | None:
    if not len(discriminant.axes) and not discriminant.radial:
        return None
    weights = rows.sample.weights
    tail = gaussian_tail(discriminant, rows.whitener.rank)
    scores = discriminant.scores(rows.white, rows.distances)
    order = np.flatnonzero(among & (scores > tail.points[0]))
    order = order[np.argsort(-scores[order])]
    falling = np.append(scores[order], tail.points[0])
    observed = np.cumsum(weights[order])
    expected = tail.beyond(falling[:-1]) * weights[rows.kept].sum()
    noise = np.sqrt(expected / effective_count(weights[rows.kept]))  # among few rows, it would place the cut
    gains = observed - ODDS * expected - noise
    gains[falling[:-1] == falling[1:]] = 0  # no cut parts a tie
    if gains.max(initial=0) <= 0:
        return None
    last = int(gains.argmax())
    if observed[last] > 0.5:  # a group is a minority
        return None
    cut = (falling[last] + falling[last + 1]) / 2
    ratio = max(expected[last] / observed[last], np.finfo(float).tiny)
    evidence = effective_count(weights[order[: last + 1]]) * (ratio - 1 - np.log(ratio))
    n_parameters = len(discriminant.axes) * rows.whitener.rank
    chance = 2 * (EVIDENCE + n_parameters)
    honest = np.zeros(len(scores), bool)
    rising = order[last::-1]
    honest[rising] = np.cumsum(weights[rising]) <= expected[last]
    return Cut(discriminant.rescaled(tail.mean, cut), among & (scores > cut), honest, evidence > chance)


def _reweight(rows: Whitened, ungrouped: np.ndarray, n_rows: int) -> Whitened:
    """Whiten by those of the rows that lie within the Gaussian radius, until they stay the same."""
    sample = rows.sample
    rank = rows.whitener.rank
    inside = ungrouped & within(rows.fences, sample.rows)
    for _ in range(STEPS):
        radius2 = gaussian_radius2(rank, effective_count(sample.weights[rows.kept]), n_rows)
        kept = inside & (rows.distances <= radius2)
        rows = replace(rows, radius2=radius2, ungrouped=ungrouped)
        if np.array_equal(kept, rows.kept) or kept.sum() <= rank + 1:
            break
        rows = Whitened(sample, ungrouped, kept, *whitened_by(sample, kept), radius2, rows.fences)
    return rows
