"""The fitted rule: whether a row is kept is a function of that row alone."""

from dataclasses import dataclass, field, replace

import numpy as np

from streamrobust._core.fence import Fence
from streamrobust._core.sample import LARGEST
from streamrobust._core.whitener import Whitener
from streamrobust._kernels.whitening import Terms

FAINT = 1e-4  # a curvature below this moves no honest row by a hundredth of the way to a cut


@dataclass(frozen=True)
class QuadraticDiscriminant:
    """A quadratic score of a whitened row y, of low rank but for a multiple of ‖y‖².

    With u = axes @ y, it is constant + radial·‖y‖² + Σ_k (curvature_k·u_k² + slope_k·u_k).
    """

    axes: np.ndarray  # (k, d), orthonormal
    curvature: np.ndarray
    slope: np.ndarray
    radial: float = 0.0
    constant: float = 0.0
    reach2: float = np.inf  # the squared distance beyond which a row is too far out to be in the group

    @classmethod
    def of_fence(cls, fence: Fence, whitener: Whitener) -> "QuadraticDiscriminant":
        """The fence's score, as a function of the whitened row."""
        axes, lengths, rotation = np.linalg.svd(whitener.root @ fence.matrix, full_matrices=False)
        offsets = rotation @ ((whitener.centre - fence.centre) @ fence.matrix)
        return cls(
            axes=np.ascontiguousarray(axes.T),
            curvature=lengths**2,
            slope=2 * lengths * offsets,
            constant=float(offsets @ offsets),
        )

    @np.errstate(over="ignore", invalid="ignore")
    def scores(self, white: np.ndarray, distances: np.ndarray) -> np.ndarray:
        along = self.axes @ white.T
        terms = (self.curvature[:, None] * along + self.slope[:, None]) * along
        return self.constant + self.radial * distances + terms.sum(0)

    def rescaled(self, usual: float, cut: float) -> "QuadraticDiscriminant":
        """The same discriminant, with the score `usual` moved to 0 and `cut` to 1."""
        span = float(cut - usual)
        return QuadraticDiscriminant(
            axes=self.axes,
            curvature=self.curvature / span,
            slope=self.slope / span,
            radial=self.radial / span,
            constant=float(self.constant - usual) / span,
            reach2=self.reach2,
        )

    def moved(self, matrix: np.ndarray, shift: np.ndarray) -> "QuadraticDiscriminant":
        """The same function of the rows, in coordinates z such that y = z @ matrix + shift."""
        d = len(shift)
        along = self.axes @ shift
        constant = self.constant + self.radial * shift @ shift + (self.curvature * along + self.slope) @ along
        slope = matrix @ ((2 * self.curvature * along + self.slope) @ self.axes + 2 * self.radial * shift)

        # The new axes diagonalize the quadratic form. A faint axis is replaced by its mean score.
        curvature = np.empty(0)
        axes = np.empty((0, d))
        if self.radial or self.curvature.any():
            turned = self.axes @ matrix.T
            form = (turned.T * self.curvature) @ turned + self.radial * (matrix @ matrix.T - np.eye(d))
            values, vectors = np.linalg.eigh(form)
            faint = abs(values) < FAINT
            constant += values[faint].sum()
            curvature = values[~faint]
            axes = vectors.T[~faint]

        # The part of the slope that those axes miss gets an axis of its own, without curvature.
        rest = slope - (axes @ slope) @ axes
        length = np.linalg.norm(rest)
        shortest = FAINT if len(axes) or self.radial else 0
        if len(axes) < d and length > shortest:
            axes = np.vstack([axes, rest / length])
            curvature = np.append(curvature, 0)
        axes = np.ascontiguousarray(axes)
        return replace(self, axes=axes, curvature=curvature, slope=axes @ slope, constant=float(constant))


@dataclass(frozen=True)
class KeptGroup:
    """A group that stands apart and is kept. Its rows may have a wider radius than the others."""

    discriminant: QuadraticDiscriminant
    radius2: float


@dataclass(frozen=True)
class Placed:
    """Where some rows lie under a rule."""

    white: np.ndarray  # the whitened rows; with no columns unless they were asked for
    distances: np.ndarray  # squared Mahalanobis distances
    scores: np.ndarray  # (groups, rows): the scores under each of the rule's `cuts`
    abnormality: np.ndarray  # NaN for an incomplete row


@dataclass(frozen=True)
class Rule:
    """A row's *abnormality* is the largest of its squared distance over `radius2`, and its other scores.

    The row is kept if that is at most `level`, which is 1 unless `max_contamination` forces it higher.
    """

    whitener: Whitener
    radius2: float
    discriminants: tuple[QuadraticDiscriminant, ...] = ()  # of the dropped groups
    level: float = 1.0
    kept_groups: tuple[KeptGroup, ...] = ()
    wide: bool = False  # then the cuts are hyperplanes, and the groups may overlap
    fences: tuple[Fence, ...] = ()
    fence_cuts: list[QuadraticDiscriminant] = field(init=False)  # so that one sweep gives all scores

    def __post_init__(self) -> None:
        cuts = [QuadraticDiscriminant.of_fence(fence, self.whitener) for fence in self.fences]
        object.__setattr__(self, "fence_cuts", cuts)

    @property
    def cuts(self) -> list[QuadraticDiscriminant]:
        """The discriminants of all groups, the dropped groups first."""
        return [*self.discriminants, *(group.discriminant for group in self.kept_groups)]

    def moved(self, whitener: Whitener) -> "Rule":
        """The rule under a new whitener. The groups' cuts stay in place; the radius and fences follow it."""
        matrix, shift = self.whitener.from_white(whitener)
        dropped = tuple(cut.moved(matrix, shift) for cut in self.discriminants)
        kept = tuple(
            replace(group, discriminant=group.discriminant.moved(matrix, shift)) for group in self.kept_groups
        )
        fences = tuple(fence.following(self.whitener, whitener) for fence in self.fences)
        return replace(self, whitener=whitener, discriminants=dropped, kept_groups=kept, fences=fences)

    @np.errstate(over="ignore", invalid="ignore")
    def place(self, rows: np.ndarray, n_gaps: np.ndarray | None = None, white: bool = False) -> Placed:
        """Score the rows. `white` also asks for the whitened rows, which doubles the cost."""
        cuts = self.cuts + self.fence_cuts
        terms = _terms(cuts) if cuts else None
        whitened, distances, scores = self.whitener.swept(rows, n_gaps, white, terms)
        for cut_scores, cut in zip(scores, cuts, strict=True):
            cut_scores += cut.constant + cut.radial * distances
        group_scores = scores[: len(self.cuts)]
        fence_scores = scores[len(self.cuts) :]
        n_dropped = len(self.discriminants)

        abnormality = distances / self.radius2
        for cut_scores, group in zip(group_scores[n_dropped:], self.kept_groups, strict=True):
            if group.radius2 > self.radius2:  # the group's own rows are held to its wider radius
                np.minimum(abnormality, distances / group.radius2, out=abnormality, where=cut_scores > 1)
        for cut_scores in (*group_scores[:n_dropped], *fence_scores):
            np.fmax(abnormality, cut_scores, out=abnormality)
        return Placed(white=whitened, distances=distances, scores=group_scores, abnormality=abnormality)

    def abnormality(self, rows: np.ndarray) -> np.ndarray:
        return self.place(rows).abnormality

    def members(self, rows: np.ndarray, placed: Placed | None = None) -> np.ndarray:
        """For each group, the dropped ones first, the mask of its rows."""
        if not self.cuts:
            return np.zeros((0, len(rows)), bool)
        placed = placed or self.place(rows)
        within_reach = placed.distances <= [[cut.reach2] for cut in self.cuts]
        return self.cut_off(rows, placed) & within_reach

    @np.errstate(over="ignore", invalid="ignore")
    def cut_off(self, rows: np.ndarray, placed: Placed | None = None) -> np.ndarray:
        """For each group, the mask of the rows beyond its cut, however far out they lie.

        A row counts for the first cut that it passes. With more columns than rows, groups may overlap (a
        sentence may be on two topics), so a row counts for every cut that it passes. Such a row is shortened
        to the radius first, because a far row would pass half of the cuts.
        """
        if not self.cuts:
            return np.zeros((0, len(rows)), bool)
        placed = placed or self.place(rows)
        if self.wide:
            constants = np.array([[cut.constant] for cut in self.cuts])
            stretches = np.sqrt(np.maximum(placed.distances / self.radius2, 1))
            passed = placed.scores - constants > (1 - constants) * stretches
        else:
            passed = placed.scores > 1
            taken = passed[0].copy()
            for mask in passed[1:]:
                mask &= ~taken
                taken |= mask
        huge = np.isinf(placed.distances)
        if huge.any() and float(abs(rows[huge]).max()) > LARGEST:
            passed[:, huge] = self.cut_off(np.clip(rows[huge], -LARGEST, LARGEST))  # as in the sample
        return passed


def _terms(cuts: list[QuadraticDiscriminant]) -> Terms:
    """The cuts' axes in the form that the whitening kernel sums over."""
    return Terms(
        axes=np.concatenate([cut.axes for cut in cuts]),
        curvature=np.concatenate([cut.curvature for cut in cuts]),
        slope=np.concatenate([cut.slope for cut in cuts]),
        owners=np.arange(len(cuts)).repeat([len(cut.axes) for cut in cuts]),
        n_sums=len(cuts),
    )
