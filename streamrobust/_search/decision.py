"""From what the search found to the final rule, and to what can be said about its groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.rule import KeptGroup, Rule
from streamrobust._core.sample import LARGEST
from streamrobust._core.whitener import Whitener
from streamrobust._search.candidates import Candidate, add_candidates, distinct, refit, union
from streamrobust._search.gaussian import cut_finely
from streamrobust._search.normality import looks_gaussian
from streamrobust._search.partition import Limits, Partition
from streamrobust._search.proposals import far_cells
from streamrobust._search.prune import Whitened, tail_radius2
from streamrobust._search.ranking import ranking_whitener
from streamrobust._search.shapes import Column
from streamrobust._search.valley import CLEAR, FAR

FEW_ROWS = 500  # so few may pass as Gaussian though odd ones among them mask each other
TELLING = 0.2  # a column with less than this share of the largest contribution is not named


@dataclass(frozen=True)
class Description:
    separation: float
    columns: tuple[int, ...]  # the most telling first
    # Of each of its rows: on a variance; or among wide rows on the mean, as far as the group is new.
    influence: float


@dataclass(frozen=True)
class Decision:
    rule: Rule
    descriptions: tuple[Description, ...]  # of the rule's dropped groups, and then of its kept ones
    ranking: Whitener | None
    gaussian: bool  # whether the cuts assume Gaussian rows,
    plausible: bool  # and if so, whether the kept rows agree
    apart: float  # the share of the rows that would be dropped but for max_contamination, as far as is known
    wild_columns: tuple[int, ...]  # whose far values, in too many rows to drop, are the cause of that


def decide(found: Partition, limits: Limits, model: str) -> Decision:
    """If the rows in no group are Gaussian, each group is dropped at a fine cut. Otherwise `found` stands."""
    least = limits.min_separation or 0.0
    apart = [group for group in found.groups if group.separation >= least]
    chosen = apart if _share(apart) < 0.5 else [group for group in apart if group.dropped]

    if model == "gaussian":
        rows, fine = cut_finely(found.rows, chosen, found.suspects, least, limits.n_rows)
        others = [group for group in found.groups if not any(group is one for one in chosen)]
        groups = distinct([*fine, *(refit(rows, group) for group in others)])
        plausible = looks_gaussian(rows, fine, limits.n_rows)
        return _decision(rows, groups, [], limits, gaussian=True, plausible=plausible)

    if (
        model == "auto"
        and len(chosen) == len(found.groups)
        and looks_gaussian(found.rows, chosen, limits.n_rows)
    ):
        rows, fine = cut_finely(found.rows, chosen, None, least, limits.n_rows)
        if not limits.exceeded_by(fine) or all(group.dropped for group in chosen):
            return _decision(rows, distinct(fine), [], limits, gaussian=True)
    else:
        apart = [group for group in apart if group.dropped or group.margin >= FAR]
    return _decision(found.rows, found.groups, apart, limits, gaussian=False)


def _decision(
    rows: Whitened,
    groups: Sequence[Candidate],
    apart: list[Candidate],
    limits: Limits,
    gaussian: bool,
    plausible: bool = True,
) -> Decision:
    """`apart` are the groups that would be dropped but for max_contamination."""
    dropped = [group for group in groups if group.dropped]
    kept = [group for group in groups if not group.dropped]
    listed = [group for group in kept if not group.is_tail]

    discriminants = tuple(replace(group.discriminant, reach2=_reach2(rows, group)) for group in dropped)
    kept_groups = tuple(KeptGroup(group.discriminant, _own_radius2(rows, group, limits)) for group in listed)
    rule = Rule(rows.whitener, rows.radius2, discriminants, kept_groups=kept_groups, fences=rows.fences)
    descriptions = tuple(
        Description(group.separation, _telling_columns(rows, group.members), group.separation**2)
        for group in dropped + listed
    )

    ranking = None
    if not gaussian or limits.n_rows <= FEW_ROWS:
        room = limits.max_contamination - float(rows.sample.weights @ ~rows.kept)
        ranking = ranking_whitener(rows, kept, room)

    # Groups that outnumber the other rows are the table's classes, unless single cells make them.
    share = _share(apart) if _share(apart) < 0.5 else 0.0
    cells = _wild_cells(rows, limits)
    if cells:
        share = max(share, float(rows.sample.weights @ union(cells + dropped, rows.sample)))
    columns = tuple(sorted({group.shape.number for group in cells if isinstance(group.shape, Column)}))
    return Decision(rule, descriptions, ranking, gaussian, plausible, share, columns)


def _share(groups: list[Candidate]) -> float:
    return sum(group.share for group in groups)


def _wild_cells(rows: Whitened, limits: Limits) -> list[Candidate]:
    """The columns' far values that were kept, if they are in more rows than could be dropped."""

    def too_many(masks: list[np.ndarray]) -> bool:
        return bool(masks and rows.sample.weights @ np.any(masks, axis=0) > limits.max_contamination)

    guesses = list(far_cells(rows))
    if limits.min_separation is not None or not too_many([far for far, _ in guesses]):
        return []
    cells = [g for g in add_candidates(rows, [], guesses) if g.margin >= FAR and g.clarity >= CLEAR]
    return cells if too_many([group.members for group in cells]) else []


def _reach2(rows: Whitened, group: Candidate) -> float:
    """The radius of a dropped group's own rows. One that is drawn out is no cluster, and has no rows."""
    if group.is_drawn_out:
        return 0.0
    reach2 = tail_radius2(rows.distances[rows.sample.typical(group.members)], rows.radius2)
    return reach2 if reach2 < LARGEST else np.inf  # the sample's largest values were cut short


def _own_radius2(rows: Whitened, group: Candidate, limits: Limits) -> float:
    """A group that is too large to drop, or nearer than the user's bound, is not lost to the radius."""
    if limits.min_separation is None and group.share <= limits.max_contamination:
        return rows.radius2
    return tail_radius2(rows.distances[rows.sample.typical(group.members)], rows.radius2)


def _telling_columns(rows: Whitened, members: np.ndarray) -> tuple[int, ...]:
    """By their Shapley values in the members' mean squared distance, less those of an ordinary row."""
    short = rows.short[rows.sample.typical(members)]
    whitener = rows.whitener
    values = ((short @ whitener.root) * (short @ whitener.whitening.T)).mean(0)
    usual = np.einsum("kj,jk->j", whitener.root[: whitener.rank], whitener.whitening[:, : whitener.rank])
    return largest(abs(values - usual))


def largest(sizes: np.ndarray) -> tuple[int, ...]:
    """The numbers of the sizes that are worth naming, the largest first."""
    order = np.argsort(-sizes, kind="stable")
    return tuple(order[sizes[order] >= TELLING * sizes.max()].tolist())
