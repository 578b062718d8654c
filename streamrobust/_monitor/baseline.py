"""Score batches of rows by their first and second moments, against those of the other batches.

A batch has three statistics: how far the mean of its kept rows lies from the usual one, the same for their
second moments, and its share of dropped rows. Each is transformed to be nearly Gaussian. Long rows are
shortened to a radius first, so that no single row makes a batch odd. Beside those, each column's share
of empty cells is compared with its usual one.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.sample import LARGEST
from streamrobust._core.scorer import Scored
from streamrobust._core.whitener import Whitener
from streamrobust._kernels.floats import as_floats
from streamrobust._kernels.rows import shortened
from streamrobust._missing.cell_cuts import QUARTILE
from streamrobust._monitor.batch_gaps import gap_scores
from streamrobust._monitor.batch_wander import Wander
from streamrobust._search.decision import TELLING

ODD = 4.5  # robust deviations above the other batches, which one honest batch in 100,000 reaches
WHOLE_ROWS = 0.95  # of the kept rows are not shortened
FEW_BATCHES = 8  # the spread among so few batches is taken to be twice what it seems
FEW_ROWS = 10  # the statistics of a batch with so few rows have heavy tails, and are scaled by √½
SHARE_SPREAD = 0.1  # the least spread of the third statistic: 5% of dropped rows is odd if others have none
REMEMBERED = 256  # batches' statistics, against which new batches are measured
MOST_MEANS = 1024  # of batches, which tell how far batches wander
NAMED = 3  # columns at fault, for a batch
SLOW_REACH = 10  # times farther out count the rows of a batch that is as good as one row
WIDEST_SHARE_SPREAD = 0.6  # however slow the rows, a batch that loses 95% of them is odd if others lose none


def line_type(d: int) -> np.dtype:
    """What is recorded about each batch."""
    return np.dtype(
        [
            ("number", "i8"),
            ("n_rows", "i8"),  # that have a weight,
            ("n_counted", "i8"),  # and those of them that are not missing
            ("statistics", "f8", 3),
            ("columns", "i4", NAMED),
            ("mean", "f2", (d,)),  # of the kept rows' y
            ("gaps", "f2", (d,)),  # each column's share of empty cells
        ]
    )


@dataclass(frozen=True)
class Sums:
    """Sums over the rows of some batches, or parts of batches. ỹ = (y, 1), with y whitened and shortened."""

    numbers: np.ndarray  # of the batches
    totals: np.ndarray  # for each batch: its rows, those that count, Σ‖y‖⁴ over the kept ones,
    # the rows that have a weight, and each column's empty cells among those
    grams: np.ndarray  # Σ ỹỹᵀ over the kept rows, and over the dropped ones

    def __getitem__(self, chosen: np.ndarray) -> "Sums":
        return Sums(self.numbers[chosen], self.totals[chosen], self.grams[chosen])

    def __add__(self, other: "Sums") -> "Sums":
        """Parts of one batch are joined."""
        numbers = np.union1d(self.numbers, other.numbers)
        totals = np.zeros((len(numbers), self.totals.shape[1]))
        grams = np.zeros((len(numbers), *self.grams.shape[1:]))
        for part in self, other:
            for i, place in enumerate(numbers.searchsorted(part.numbers)):
                totals[place] += part.totals[i]
                grams[place] += part.grams[i]
        return Sums(numbers, totals, grams)


@dataclass(frozen=True)
class Baseline:
    """What a usual batch is like, in the whitened coordinates y that batches are compared in."""

    size: int  # rows in a batch
    scales: np.ndarray  # of the columns, if too few rows tell their correlations; or else empty
    radius2: float  # to which rows are shortened
    gram: np.ndarray  # E ỹỹᵀ
    fourth: float  # E ‖y‖⁴
    weight: float  # the number of rows behind `gram`
    statistics: np.ndarray  # (batches, 3): those of the usual batches
    gaps: np.ndarray  # (batches, columns): the shares of empty cells, of odd batches too
    wander: np.ndarray  # the usual batches' `Wander.shares`
    growth: float  # their `Wander.growth`

    @classmethod
    def of(cls, scored: Scored, size: int, scales: np.ndarray) -> "Baseline":
        """From a sample of the rows. The result has the statistics of no batch yet."""
        white, lengths2 = _coordinates(scored.rows.filled, scored, scales)
        kept = scored.kept
        radius2 = max(float(np.quantile(lengths2[kept], WHOLE_ROWS)), 1.0) if kept.any() else 1.0
        short = shortened(white, _scale_factors(lengths2, radius2) * kept, white.shape[1])
        count = max(int(kept.sum()), 1)
        gram = (short.T @ short).astype(float)
        fourth = (np.minimum(lengths2[kept], radius2) ** 2).sum()
        return cls(
            size=size,
            scales=scales,
            radius2=radius2,
            gram=gram / count,
            fourth=float(fourth / count),
            weight=count,
            statistics=np.empty((0, 3)),
            gaps=np.empty((0, white.shape[1])),
            wander=np.empty(0),
            growth=1.0,
        )

    @property
    def reach(self) -> float:
        """The factor that widens `radius2` and the rule's level for batches.

        A healthy batch of slow rows may lie far out as a whole. Shortened, it would look like a faulty one.
        """
        return self.growth * (1 + SLOW_REACH * float(self.wander.max(initial=0)))

    def frame(self, whitener: Whitener) -> Whitener:
        """The whitener that gives y: the rule's own, or one that only divides by `scales`."""
        if not len(self.scales):
            return whitener
        return Whitener(
            centre=whitener.centre,
            whitening=np.diag(1 / self.scales),
            root=np.diag(self.scales),
            rank=len(self.scales),
        )

    def rows(self, rows: np.ndarray, scored: Scored) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's y, the factor that shortens it, and its ‖y‖⁴ after that. The rows must have no gaps."""
        white, lengths2 = _coordinates(rows, scored, self.scales)
        radius2 = self.radius2 * self.reach
        return white, _scale_factors(lengths2, radius2), np.fmin(lengths2, radius2) ** 2

    def measure(self, totals: np.ndarray, grams: np.ndarray) -> np.ndarray:
        """The three statistics of each batch, from its `Sums.totals` and the Gram matrix of its kept rows.

        Each row's product with itself is replaced by its expectation, which is fair to a short batch.
        """
        n_kept = grams[:, -1, -1]
        second = self.gram[:-1, :-1]
        offsets = grams - n_kept[:, None, None] * self.gram
        mean_offsets = offsets[:, -1, :-1]
        second_offsets = offsets[:, :-1, :-1]

        # By how much the rows' products with themselves exceed their expectations.
        lengths2 = np.einsum("kjj->k", second_offsets)
        fourths = totals[:, 2] - n_kept * self.fourth - 2 * second.diagonal().mean() * lengths2

        means = np.einsum("kj,kj->k", mean_offsets, mean_offsets) - lengths2
        seconds = np.einsum("kij,kij->k", second_offsets, second_offsets) - fourths
        dropped = np.clip(1 - n_kept / np.maximum(totals[:, 1], 1), 0, 1)

        # Wilson and Hilferty's cube root makes a χ² nearly Gaussian, and the arcsine does so for a share.
        counts = np.maximum(n_kept, 1)
        roots = np.cbrt(np.maximum([means / counts, seconds / counts], 0))
        return np.column_stack([*roots, 2 * np.arcsin(np.sqrt(dropped))])

    def scores(self, statistics: np.ndarray, n_counted: np.ndarray) -> np.ndarray:
        """How far each batch's worst statistic lies above the usual ones, in their robust deviations."""
        usual, spreads = self._usual_statistics()
        counts = np.maximum(n_counted, 1)
        deviations = (statistics - usual) / spreads
        deviations[:, :2] *= np.sqrt(counts / (counts + FEW_ROWS))[:, None]
        deviations[:, 2] *= np.minimum(spreads[2] * np.sqrt(counts), 1)
        return np.where(n_counted > 0, deviations.max(1), np.nan)

    def emptiness(self, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each batch's score for its emptiest column, and its `NAMED` oddly empty ones, padded with −1."""
        scores = np.full((len(lines), NAMED), -np.inf)
        columns = np.full((len(lines), NAMED), -1)
        if len(self.gaps):
            for j in np.flatnonzero(lines["gaps"].any(0)):
                own = gap_scores(lines["gaps"][:, j], lines["n_rows"], self.gaps[:, j])
                lowest = scores.argmin(1)
                higher = np.flatnonzero(own > scores.min(1))
                scores[higher, lowest[higher]] = own[higher]
                columns[higher, lowest[higher]] = j
        order = np.lexsort((columns, -scores))
        return scores.max(1), np.take_along_axis(np.where(scores > ODD, columns, -1), order, 1)

    def _usual_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The three statistics' medians and spreads.

        The medians of independent rows are a floor. So are the spreads of a χ² with the degrees of freedom
        that the wander leaves: the fewer directions dominate, the heavier are the tails.
        """
        second = self.gram[:-1, :-1]
        trace = second.trace()
        norm2 = max(float(np.vdot(second, second)), 1 / LARGEST)
        independent = np.maximum([trace, self.fourth - norm2], 1 / self.size)
        usual = np.append(np.cbrt(independent), 0)
        seen = np.zeros(3)
        known = self.statistics
        if len(known):
            medians = np.median(known, axis=0)
            usual = np.maximum(usual, medians)
            seen = np.median(abs(known - medians), axis=0) / QUARTILE

        variance = trace / len(second)
        excess = self.size * variance * self.wander  # of the first statistic's mean, by direction
        freedom = max((trace + excess.sum()) ** 2 / (norm2 + excess @ (excess + 2 * variance)), 1)
        expected = independent * (1 + excess.sum() / independent[0]) * [self.growth, self.growth**2]
        levels = np.minimum(usual[:2], np.cbrt(expected))  # odd batches move `gram`, and so raise the medians
        floors = levels * np.sqrt([2 / 9 / freedom, 4 / 9 / freedom / (freedom + 1)])

        # Along the slowest direction a batch is as good as a few rows, whose mean square has a long tail.
        slowest = self.wander.max(initial=0)
        swing = ODD * variance * np.sqrt(2 * slowest)
        floors[1] = max(floors[1], (np.cbrt(usual[1] ** 3 + self.size * swing**2) - usual[1]) / ODD)
        share_floor = np.clip(np.sqrt(slowest), SHARE_SPREAD, WIDEST_SHARE_SPREAD)

        spreads = np.maximum(seen, [*floors, share_floor])
        if len(known):
            spreads[:2] *= 1 + FEW_BATCHES / len(known)
        return usual, spreads

    def at_fault(self, gram: np.ndarray, frame: Whitener) -> np.ndarray:
        """The `NAMED` columns with the largest Shapley values in a batch's distance, padded with −1."""
        offsets = (gram - gram[-1, -1] * self.gram)[:, :-1]
        offsets[:-1] /= np.sqrt(2)
        values = np.einsum("kj,kj->j", offsets @ frame.root, offsets @ frame.whitening.T)
        values -= np.sort(values)[(len(values) - 1) // 2]  # the lower median
        order = np.argsort(-values, kind="stable")[:NAMED]
        chosen = np.where(values[order] >= TELLING * values.max(), order, -1)
        return np.append(chosen, [-1] * (NAMED - len(chosen)))

    def among(self, lines: np.ndarray) -> "Baseline":
        """This baseline, with these batches as the usual ones. Lines are in order, here and below."""
        full = _full(lines, "n_counted")
        return replace(
            self,
            statistics=full["statistics"],
            gaps=_full(lines, "n_rows")["gaps"],
            wander=self._wander(full).shares,
        )

    def for_new_rows(self, lines: np.ndarray, odd: np.ndarray) -> "Baseline":
        """From the fitted batches, which lie nearer to `gram` and to the rule than new ones will."""
        usual = _full(lines[~odd], "n_counted")
        wander = self._wander(usual)
        unseen = 1 + 2 / max(len(usual), 1)
        factors = np.cbrt([unseen * wander.growth, unseen * wander.growth**2, 1])
        return replace(
            self,
            statistics=_thinned(usual["statistics"], REMEMBERED) * factors,
            gaps=_thinned(_full(lines, "n_rows")["gaps"], REMEMBERED),
            wander=wander.shares,
            growth=wander.growth,
        )

    def extended(self, lines: np.ndarray, odd: np.ndarray, gram: np.ndarray, left: float) -> "Baseline":
        """Add later batches. `gram` sums the usual ones, and `left` scales the earlier weight."""
        earlier = left * self.weight
        weight = earlier + float(gram[-1, -1])
        return replace(
            self,
            gram=(earlier * self.gram + gram) / weight if weight else self.gram,
            weight=weight,
            growth=self.growth ** (earlier / (weight or 1)),
            statistics=_latest(self.statistics, _full(lines[~odd], "n_counted")["statistics"]),
            gaps=_latest(self.gaps, _full(lines, "n_rows")["gaps"]),
        )

    def _wander(self, lines: np.ndarray) -> Wander:
        mostly_kept = lines["statistics"][:, 2] < np.pi / 2
        means = _thinned(lines["mean"][mostly_kept], MOST_MEANS)
        return Wander.of(means, self.gram[:-1, :-1], self.size)

    def moved(self, old: Whitener, new: Whitener) -> "Baseline":
        """This baseline, after the rule's whitener has changed from `old` to `new`."""
        matrix, shift = self.frame(new).from_white(self.frame(old))
        change = np.eye(len(self.gram))
        change[:-1, :-1] = matrix
        change[-1, :-1] = shift
        gram = change.T @ self.gram @ change
        old_trace = self.gram[:-1, :-1].trace() or 1
        growth = gram[:-1, :-1].trace() / old_trace or 1
        return replace(self, gram=gram, radius2=self.radius2 * growth, fourth=self.fourth * growth**2)


def _full(lines: np.ndarray, count: str) -> np.ndarray:
    """The batches that are at least half as full as the fullest, by the field `count`."""
    counts = lines[count]
    return lines[counts >= counts.max(initial=1) / 2]


def _thinned(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: max(math.ceil(len(rows) / most), 1)].astype(float)


def _latest(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    return np.vstack([earlier, later[-REMEMBERED:]])[-REMEMBERED:]


@np.errstate(over="ignore", invalid="ignore")
def _coordinates(rows: np.ndarray, scored: Scored, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' y, and ‖y‖². The scorer's own are used again where they are the same."""
    whitener = scored.scorer.rule.whitener
    if len(scales):
        white = (rows - whitener.centre) / scales
        return white, np.einsum("ij,ij->i", white, white)
    if rows is scored.rows.filled and scored.rows.n_gaps is None and scored.white.size:
        return scored.white, scored.distances
    return whitener.whiten(as_floats(rows))


def _scale_factors(lengths2: np.ndarray, radius2: float) -> np.ndarray:
    return 1 / np.sqrt(np.fmax(lengths2 / radius2, 1))
