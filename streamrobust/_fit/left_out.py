"""The scores that fitted rows would have if each had been left out, which are those of new rows.

A row lies nearer in a frame that was fitted to it. For complete rows, a closed form tells by how much. A law
that fills many gaps follows its rows in a way that has none, and is cross-validated.
"""

from dataclasses import dataclass

import numpy as np

from streamrobust._core.ranking import grade_of, histogram
from streamrobust._core.ridge import ridge_scale
from streamrobust._core.sample import WeightedSample, observation_numbers
from streamrobust._core.scorer import Scored
from streamrobust._core.ties import HANDFUL
from streamrobust._fit.state import State
from streamrobust._missing.cell_fit import first_fit
from streamrobust._search.partition import Limits
from streamrobust._search.prune import whitened_by

AMPLE = 40  # times d^1.5 rows lie so nearly as far out as new ones that a rate of 1% is off by a tenth
MOST_LEVERAGE = 0.999  # a row that alone spans a direction would lie infinitely far out
GAPPY = 0.005  # up to this share of gaps times d/n, the closed form holds a rate within a factor of two
FOLDS = 5  # each costs a run of EM
FOLD_POWER = 0.85  # of a fold's stretch holds for the whole fit, which has more rows


def overfits(n_rows: float, d: int) -> bool:
    """Whether a frame of so many rows has them noticeably nearer than new rows."""
    return bool(n_rows < AMPLE * d**1.5)


def needs_folds(rows: np.ndarray) -> bool:
    """Whether the rows are so few and so gappy that the law which fills their gaps follows each of them."""
    n_rows, d = rows.shape
    return bool(n_rows > FOLDS * HANDFUL and np.isnan(rows).mean() * d / n_rows > GAPPY)


@dataclass(frozen=True)
class LeftOut:
    """Some rows, and the factors by which their squared distances would grow if each had been left out."""

    scored: Scored
    kept: np.ndarray  # the mask of those that were fitted
    in_frame: np.ndarray
    in_ranking: np.ndarray

    @classmethod
    def of_first_part(cls, state: State, scored: Scored) -> "LeftOut":
        """The kept rows are those to which the frame and the ranking were fitted."""
        weights = _weights(scored, 1 / np.count_nonzero(scored.kept))
        leverages = weights * (1 + frame_scale(state) * scored.distances)
        t_leverages = weights * (1 + state.scorer.rule.whitener.rank)  # a t scatter evens them out
        return cls(scored, scored.kept, stretch_of(leverages), stretch_of(t_leverages))

    @classmethod
    def of_later_part(cls, state: State, scored: Scored, kept: np.ndarray, weight: float) -> "LeftOut":
        """Each kept row has this share of the frame's weight. The ranking has moved with the frame."""
        stretches = stretch_of(_weights(scored, weight) * (1 + frame_scale(state) * scored.distances))
        return cls(scored, kept, stretches, stretches)

    @classmethod
    def of_folds(cls, state: State, scored: Scored) -> "LeftOut":
        """Each fold of the kept rows is placed under a law and a frame that are fitted to the others."""
        rows = scored.rows.trusted
        ridge = state.reference.ridge if state.scorer.rule.wide else None
        folds = observation_numbers(rows) % FOLDS
        stretches = np.ones(len(rows))
        for fold in range(FOLDS):
            held_out = scored.kept & (folds == fold)
            others = rows[scored.kept & ~held_out]
            if held_out.any() and np.isfinite(others).sum(0).min() >= HANDFUL:
                distances = _distances_under(others, ridge, rows[held_out])
                stretches[held_out] = ((1 + distances) / (1 + scored.distances[held_out])) ** FOLD_POWER
        return cls(scored, scored.kept, stretches, stretches)

    @np.errstate(over="ignore")
    def shares(self) -> np.ndarray:
        """The share of the kept rows in each bin of the `histogram`.

        A row that would be dropped if it were new is a false alarm at any rate. It counts at the level.
        """
        scored = self.scored
        scorer = scored.scorer
        radial = scored.distances / scorer.rule.radius2
        is_radial = scored.abnormality >= radial  # or else the row's group has a wider radius
        abnormality = np.maximum(scored.abnormality, np.where(is_radial, radial * self.in_frame, 0))
        if scorer.ranking is not None:
            distances = scorer.ranking.distances(scored.rows.filled, scored.rows.n_gaps)
            grades = grade_of(distances * self.in_ranking, scorer.ranking.rank)
            abnormality = np.where(abnormality <= 1, grades, abnormality)
        return histogram(np.minimum(abnormality[self.kept], scorer.rule.level)) / np.count_nonzero(self.kept)


def stretch_of(leverages: np.ndarray | float) -> np.ndarray:
    """By Sherman and Morrison, the factor by which a row's squared distance grows once it is left out."""
    return 1 / (1 - np.minimum(leverages, MOST_LEVERAGE))


def frame_scale(state: State) -> float:
    """The factor by which a wide frame was scaled back after its ridge."""
    reference = state.reference
    if not len(reference.ridge) or not reference.rescales:
        return 1.0
    ridge = reference.ridge / state.pooled.n_effective + reference.steps**2 / 4
    return ridge_scale(state.pooled.covariance.diagonal(), ridge)


def _weights(scored: Scored, weight: float) -> np.ndarray:
    """Each row's weight together with its copies'. Where some cells are gaps, the others weigh more."""
    rows = scored.rows.trusted
    observations = observation_numbers(rows)
    copies = np.bincount(observations)[observations]
    n_gaps = scored.rows.n_gaps
    present = 1.0 if n_gaps is None else 1 - n_gaps.mean() / rows.shape[1]
    return copies * weight / np.sqrt(present)


def _distances_under(fitted: np.ndarray, ridge: np.ndarray | None, new: np.ndarray) -> np.ndarray:
    """The squared distances of some `new` rows, under the law and the frame of the `fitted` ones."""
    limits = Limits(len(fitted), 0.0, None)
    imputer = first_fit(
        fitted, flag_cells=False, uses_gaps=True, limits=limits, ridged=ridge is not None
    ).imputer()
    drawn = WeightedSample.of(imputer.drawn(fitted, 0))
    frame = whitened_by(drawn, np.ones(len(drawn.rows), bool), ridge)
    filled, n_gaps = imputer.law.filled(new)
    return frame.whitener.distances(filled, n_gaps)
