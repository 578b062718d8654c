"""What a fitted model says about a block of rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamrobust._core.conditional import Conditional
from streamrobust._core.extent import Extent
from streamrobust._core.imputer import GaussianImputer, Imputed
from streamrobust._core.ranking import Quantiles
from streamrobust._core.scorer import Scored, Scorer
from streamrobust._core.whitener import Whitener
from streamrobust._fit.options import Options
from streamrobust._fit.state import State
from streamrobust._io.writers import as_records
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.whitening import squared_lengths, whiten

NEARLY = 0.99  # of the way to a cut: a row this near may pass the cut once rounding differs


@dataclass(frozen=True)
class Listing:
    """An entry in a model's list of clusters."""

    group: int  # its number in the rule
    n_rows: int
    share: float
    separation: float
    columns: tuple[int, ...]
    dropped: bool


@dataclass(frozen=True)
class Transformed:
    """The estimates on the scale of a power transform."""

    location: np.ndarray
    covariance: np.ndarray


class Model:
    """The estimates, and the scorer that tells which rows belong with them.

    Its methods take and give rows in their own units, as the `extent` has them. The `whitener` and the
    `law` are of transformed rows, as are those in a `Scored`.
    """

    def __init__(
        self,
        location: np.ndarray,
        covariance: np.ndarray,
        scorer: Scorer,
        quantiles: Quantiles | None,
        clusters: tuple[Listing, ...] | None,
        extent: Extent,
        transformed: Transformed | None = None,
    ) -> None:
        """A model that was first stored in format 1 has neither quantiles nor clusters."""
        self.location = location
        self.covariance = covariance
        self.scorer = scorer
        self.rule = scorer.rule
        self.quantiles = quantiles
        self.clusters = clusters
        self.extent = extent
        self.transform = scorer.transform
        self.transformed = transformed
        self.own_whitener = self.whitener = Whitener.of(location, covariance)
        if transformed is not None:
            self.whitener = Whitener.of(transformed.location, transformed.covariance)
        self.log_volume = self.whitener.log_determinant() + self.whitener.rank * np.log(2 * np.pi)

    @classmethod
    def of(cls, state: State, covariance: np.ndarray, options: Options) -> "Model":
        """With the state's covariance, or one that was shrunk from it."""
        quantiles = Quantiles.of(state.scores, state.scorer.rule.level, state.n_ranked)
        transformed = None
        if state.transform:
            transformed = Transformed(state.pooled.location, state.transformed_covariance(options))
        return cls(
            location=(state.untransformed or state.pooled).location,
            covariance=covariance,
            scorer=replace(state.scorer, transform=state.transform),
            quantiles=quantiles,
            clusters=_clusters_of(state),
            extent=state.extent,
            transformed=transformed,
        )

    @cached_property
    def _inverse_root(self) -> np.ndarray:
        return self.whitener.inverse_root()

    @cached_property
    def law(self) -> Conditional:
        return Conditional.of(self.whitener)

    @property
    def uses_gaps(self) -> bool:
        return isinstance(self.scorer.imputer, GaussianImputer) and self.scorer.imputer.uses_gaps

    @property
    def flags_cells(self) -> bool:
        return self._cell_cuts is not None

    @property
    def _cell_cuts(self) -> np.ndarray | None:
        return self.scorer.imputer.cuts if isinstance(self.scorer.imputer, GaussianImputer) else None

    def precision(self) -> np.ndarray:
        own = self.own_whitener
        half = own.whitening if own.rank == len(self.location) else own.inverse_root()
        return half @ half.T

    def correlation(self) -> np.ndarray:
        """A constant column is correlated with no other."""
        deviations = np.sqrt(np.maximum(np.diag(self.covariance), 0))
        scales = np.where(deviations > 0, deviations, np.inf)
        correlation = np.outer(scales, scales)
        np.divide(self.covariance, correlation, out=correlation)
        np.clip(correlation, -1, 1, out=correlation)
        np.fill_diagonal(correlation, 1)
        return correlation

    def bad_cells(self, rows: np.ndarray) -> np.ndarray:
        return self.scorer.imputer.bad(self.transform(rows))

    @np.errstate(over="ignore")
    def imputed(self, rows: np.ndarray) -> np.ndarray:
        """The rows with conditional means in their gaps and bad cells, each within its column's extent."""
        gaps = ~np.isfinite(rows) | self.bad_cells(rows)
        incomplete = gaps.any(1)
        if not incomplete.any():
            return rows
        trusted = self.transform(np.where(gaps, np.nan, rows)[incomplete])
        means = self.transform.inverse(self.law.robustly_filled(trusted))
        filled = rows.copy()
        filled[gaps] = self.extent.clipped(means)[gaps[incomplete]]
        return filled

    def _imputed(self, rows: np.ndarray) -> Imputed:
        """The rows, filled in under the estimates. Their law is worked out only if there can be gaps."""
        imputer = self.scorer.imputer
        return imputer(self.transform(rows), self.law if isinstance(imputer, GaussianImputer) else None)

    def whitened(self, rows: np.ndarray) -> np.ndarray:
        return whiten(self._imputed(rows).filled, self.whitener.centre, self._inverse_root)[0]

    def distances(self, rows: np.ndarray) -> np.ndarray:
        """On the cells that count, which is the distance of the row with the others filled in."""
        return self.filled_distances(self._imputed(rows).filled)

    def filled_distances(self, rows: np.ndarray) -> np.ndarray:
        if self.whitener.rank == len(self.location):  # the whitening is triangular, which halves the work
            return self.whitener.distances(rows)
        return squared_lengths(rows, self.whitener.centre, self._inverse_root)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return -self.scorer(rows).ranked()

    def decisions(self, offset: float, rows: np.ndarray) -> np.ndarray:
        return self.scores(rows) - offset

    def on_filled(self, function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """A function of the rows, with conditional means in the cells that do not count."""
        return function(self.transform.inverse(self._imputed(rows).filled))

    def labels(self, offset: float, rows: np.ndarray) -> np.ndarray:
        """The rule's own offset needs no ranking, which only orders the rows on either side of it."""
        is_rules = offset == -self.rule.level
        scores = -self.scorer(rows).abnormality if is_rules else self.scores(rows)
        return np.where(scores >= offset, 1, -1)

    def support(self, rows: np.ndarray) -> np.ndarray:
        """Records of whether each row is kept, and of its `distances`."""
        scored = self.scorer(rows)
        return as_records({"kept": scored.kept, "distance": self.scored_distances(scored)})

    def scored_distances(self, scored: Scored) -> np.ndarray:
        prepared = scored.rows
        filled = prepared.filled if prepared.n_gaps is None else self.law.filled(prepared.trusted)[0]
        return np.where(scored.missing, np.nan, self.filled_distances(filled))

    def log_densities(self, rows: np.ndarray) -> np.ndarray:
        """Only their mean has a meaning, as the gaps' share is spread over the rows.

        The density of a row's cells is the filled row's, less that of its gaps given the cells.
        """
        prepared = self._imputed(rows)
        deviances = self.filled_distances(prepared.filled) + self.log_volume
        counted = ~np.isnan(deviances)
        if prepared.n_gaps is not None and counted.any():
            deviances -= self.law.log_volume_of_gaps(prepared.trusted[counted]) / counted.sum()
        return self.transform.log_jacobians(rows, prepared.trusted) - deviances / 2

    def p_values(self, rows: np.ndarray) -> np.ndarray:
        assert self.quantiles is not None
        return self.quantiles.p_values(-self.scores(rows))

    def members(self, scored: Scored) -> np.ndarray:
        """For each of `clusters`, the mask of its rows."""
        return scored.members()[[cluster.group for cluster in self.clusters or ()]]

    def contains(self, number: int, rows: np.ndarray) -> np.ndarray:
        """The mask of one cluster. Of wide rows, only those near or beyond its hyperplane are whitened."""
        if not self.rule.wide:
            return self.members(self.scorer(rows))[number]
        assert self.clusters is not None
        cut = self.rule.cuts[self.clusters[number].group]
        whitener = self.rule.whitener
        normal = whitener.whitening @ (cut.slope @ cut.axes)
        filled = self.scorer.imputer(self.transform(rows)).filled
        with np.errstate(over="ignore", invalid="ignore"):
            scores = np.einsum("ij,j->i", filled, normal) - whitener.centre @ normal + cut.constant
        mask = ~(scores < NEARLY)
        mask[mask] = self.members(self.scorer(as_floats(rows[mask])))[number]
        return mask

    def places(self, scored: Scored) -> np.ndarray:
        """The place in `clusters` of each row's first one, a dropped one if there is any; or −1."""
        order = np.argsort([not cluster.dropped for cluster in self.clusters or ()], kind="stable")
        members = np.vstack([self.members(scored)[order], np.ones(len(scored.distances), bool)])
        return np.append(order, -1)[members.argmax(0)]


def _clusters_of(state: State) -> tuple[Listing, ...]:
    """The groups that have rows. Those that add most to a variance come first."""
    clusters = [
        Listing(
            group=number,
            n_rows=group.n_rows,
            share=group.n_rows / state.n_counted,
            separation=group.about.separation,
            columns=group.about.columns,
            dropped=2 * group.n_lost > group.n_rows,
        )
        for number, group in enumerate(state.groups)
        if group.n_rows
    ]

    def added_variance(cluster: Listing) -> float:
        return cluster.share * (1 - cluster.share) * state.groups[cluster.group].about.influence

    return tuple(sorted(clusters, key=added_variance, reverse=True))
