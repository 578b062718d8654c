"""Candidates among wide rows: regress the membership of a guess on the rows, cut the fit, and repeat.

With about as many columns as rows, a hyperplane parts any set of them from the rest. So each row is left out
of its own fitted value, which its leverage gives in closed form.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import scipy.sparse

from streamrobust._core.principal import NEGLIGIBLE, eigenpairs, principal_axes
from streamrobust._core.rule import QuadraticDiscriminant
from streamrobust._core.ties import HANDFUL
from streamrobust._kernels.memberships import cut_memberships
from streamrobust._kernels.quadratic import fourth_moment_product
from streamrobust._search.candidates import STILL, Candidate, is_still, separation_and_margin
from streamrobust._search.lift import as_forms, lifted_sums, nonradial_spectrum
from streamrobust._search.prune import Whitened
from streamrobust._search.shapes import Score
from streamrobust._search.valley import find_valley, usual_and_spread

COMPONENTS = 256, 32  # among which skewed directions are sought: many for small groups, few for few rows
ITERATIONS = 12  # of each climb, Krylov basis or refit; the groups that are found hardly change with more
NEIGHBOURHOODS = 512  # hit a group of one row in 200 nine times in ten
BLOCK = 256  # guesses or rows at a time, which bounds the memory
SAME = 0.5  # two groups that share more of their union are one
ALIKE = 0.9  # and two guesses that share more would end the same, so one is refined
AS_CLEAR = 0.8  # of a part's separation: a whole with less is only a union of such parts


@dataclass(frozen=True, eq=False)
class Hyperplane:
    """A shape that was fitted once and for all: a row x scores x·normal + offset."""

    normal: np.ndarray
    offset: float
    values: np.ndarray  # the sample's scores, each as if its row had been left out
    dither: float

    def __call__(self, rows: Whitened, group: np.ndarray) -> Score:
        axis = rows.whitener.root @ self.normal
        length = float(np.linalg.norm(axis))
        constant = float(rows.whitener.centre @ self.normal + self.offset)
        line = QuadraticDiscriminant(axis[None] / length, np.zeros(1), np.array([length]), 0.0, constant)
        return Score(self.values.astype(float), self.dither, line.rescaled)


@dataclass(frozen=True)
class Design:
    """The rows in no dropped group, shortened to the radius, along their principal axes."""

    white: np.ndarray  # float32, such that white @ white.T + 1/n is the ridge regression's hat matrix
    leverages: np.ndarray
    sums: np.ndarray  # of squares along each axis, in units of the ridge
    centre: np.ndarray
    whitening: np.ndarray  # (axes, d)

    @classmethod
    def of(cls, rows: Whitened) -> "Design":
        assert rows.ridge is not None
        scales = np.sqrt(rows.ridge)
        offsets = rows.sample.rows.compress(rows.ungrouped, 0)
        offsets -= rows.whitener.centre
        offsets /= np.sqrt(np.maximum(rows.distances[rows.ungrouped] / rows.radius2, 1))[:, None]
        mean = offsets.mean(0)
        offsets -= mean
        offsets /= scales
        sums, axes = principal_axes(offsets)
        axes /= np.sqrt(sums + 1)[:, None]
        white = np.empty((len(offsets), len(axes)), np.float32)
        for first in range(0, len(white), BLOCK):
            white[first : first + BLOCK] = offsets[first : first + BLOCK] @ axes.T
        leverages = np.einsum("ij,ij->i", white, white, dtype=float) + 1 / len(white)
        leverages = np.minimum(leverages, 1 - 1e-5)  # a left-out fit divides by 1 − leverage, in float32
        axes /= scales
        return cls(white, leverages.astype(np.float32), sums, rows.whitener.centre + mean, axes)

    def regress(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For each mask: the coefficients, the left-out fits less the mean, a new mask, the separation."""
        coefficients = _sparse(members) @ self.white
        fits = coefficients @ self.white.T
        members = members.copy()
        separations = cut_memberships(fits, self.leverages, members)  # which also rewrites fits and members
        return coefficients, fits, members, separations

    def leading(self) -> Iterator[np.ndarray]:
        """The rows along a few and along many of the first axes, with unit variances."""
        available = min(len(self.white) // 4, len(self.sums))  # with under four rows an axis, skews are noise
        for count in sorted({min(most, available) for most in COMPONENTS}):
            yield self.white[:, :count] / self.white[:, :count].std(0)


def regressed_groups(rows: Whitened, room: float) -> list[Candidate]:
    """The groups that stand farther apart than a search of pure noise would find. They may overlap.

    Large and two-sided ones are sought only if the others leave `room`, a share of the rows: any union of
    topics is one.
    """
    if np.count_nonzero(rows.ungrouped) < 2 * HANDFUL:
        return []
    design = Design.of(rows)
    if not design.sums.size:
        return []
    found = [one for guesses in _guesses(design) for one in _refine(design, guesses)]
    pair: list[Candidate] = []
    if not found or np.any([mask for mask, _ in found], axis=0).mean() <= room:
        found += _refine(design, _sides(design))
        pairs = (_opposite_groups(rows, design, top @ _peaked_axis(top)) for top in design.leading())
        pair = max(pairs, key=lambda groups: sum(group.separation for group in groups))
    groups = _candidates(rows, design, found)
    if not pair:
        return groups
    groups = sorted(groups + pair, key=lambda group: -group.separation)
    return list(compress(groups, _first_versions(np.array([group.members for group in groups]), SAME)))


def _candidates(rows: Whitened, design: Design, found: list[tuple[np.ndarray, float]]) -> list[Candidate]:
    """From masks and their separations, the farthest version of each group."""
    if not found:
        return []
    masks = np.array([mask for mask, _ in sorted(found, key=lambda one: -one[1])])
    masks = masks[_first_versions(masks, SAME)]
    groups = []
    for first in range(0, len(masks), BLOCK):
        block = masks[first : first + BLOCK]
        coefficients, fits, _, _ = design.regress(block)
        for i, mask in enumerate(block):
            groups.append(_candidate(rows, design, mask, ~mask, coefficients[i], fits[i]))
    return list(filter(None, groups))


def _guesses(design: Design) -> Iterator[np.ndarray]:
    """Blocks of masks: the long rows along each skewed axis, and then the first rows' neighbourhoods."""
    white = design.white
    n = len(white)
    for top in design.leading():
        along = _skewed_axes(top) @ top.T
        cubes = np.maximum(along, 0) ** 2 * along
        cuts = np.einsum("ij,ij->i", cubes, along) / cubes.sum(1) / 2  # halfway to where the long rows lie
        yield along > cuts[:, None]
    size = HANDFUL + 1  # a row and its neighbours
    lengths = np.sqrt(design.leverages)
    for first in range(0, min(NEIGHBOURHOODS, n), BLOCK):
        cosines = white[first : first + BLOCK] @ white.T / lengths
        yield cosines >= np.partition(cosines, -size, axis=1)[:, -size, None]


def _sides(design: Design) -> np.ndarray:
    """The rows beyond one deviation along each leading axis. A large group leaves little skew."""
    leading = design.white[:, : min(COMPONENTS)].T
    return np.vstack([leading, -leading]) > np.tile(leading.std(1), 2)[:, None]


def _skewed_axes(white: np.ndarray) -> np.ndarray:
    """Climb the third moment along a whole orthonormal basis at once, as symmetric FastICA does."""
    axes = np.eye(white.shape[1], dtype=np.float32)
    for _ in range(ITERATIONS):
        along = axes @ white.T
        slopes = (np.square(along, out=along) @ white).astype(float)
        values, vectors = eigenpairs(slopes @ slopes.T)
        roots = np.sqrt(values + NEGLIGIBLE * (values[0] + 1))
        axes = ((vectors.T / roots) @ (vectors @ slopes)).astype(np.float32)
    return axes


def _peaked_axis(white: np.ndarray) -> np.ndarray:
    """The main axis of the fourth moments' top eigenvector. Rows count by their directions alone."""
    n, k = white.shape
    lengths = np.sqrt(np.einsum("ij,ij->i", white, white) / k)
    extended = np.zeros((n, k + 1), np.float32)  # a last 0, not 1, leaves out the lift's linear part
    np.divide(white, np.maximum(lengths, NEGLIGIBLE)[:, None], out=extended[:, :k])

    def operator(vectors: np.ndarray) -> np.ndarray:
        return lifted_sums(fourth_moment_product(extended, np.arange(n), as_forms(vectors, k))) / n

    spectrum = nonradial_spectrum(operator, k, 1, ITERATIONS, np.random.default_rng(0))
    form = as_forms(spectrum.vectors[:1], k).sum(0)[:k]
    return eigenpairs(form @ form.T)[1][0].astype(np.float32)


def _opposite_groups(rows: Whitened, design: Design, along: np.ndarray) -> list[Candidate]:
    """The two halves of a spike. Each would widen the other's rest, so the signs of both are regressed."""
    signs = np.sign(along) * (abs(along) > along.std())
    for _ in range(ITERATIONS):
        size = np.count_nonzero(signs)
        if not HANDFUL <= size <= len(signs) / 2:
            return []
        coefficients = signs @ design.white
        rest = signs == 0
        fits = design.white @ coefficients - design.leverages * (signs - signs.mean())
        fits /= 1 - design.leverages
        along = (fits - fits[rest].mean()) / max(fits[rest].std(), NEGLIGIBLE)
        gap = signs @ along / size
        if gap <= 0:
            return []
        cut = _bayes_cut(gap, odds=2 * (len(signs) / size - 1))
        signs = np.sign(along) * (abs(along) > cut)
        if is_still(signs != 0, ~rest):
            break
    sides = [sign for sign in (1, -1) if np.count_nonzero(signs == sign) >= HANDFUL]
    halves = (_candidate(rows, design, signs == s, signs == 0, s * coefficients, s * fits) for s in sides)
    pair = list(filter(None, halves))
    return pair if len(pair) == 2 else []


def _bayes_cut(gap: float, odds: float) -> float:
    """Where two unit Gaussians, `gap` apart, are equally dense, if the near one has `odds` times the rows."""
    return gap / 2 + np.log(odds) / gap


def _refine(design: Design, members: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """The mask and the separation of each guess that ends far enough out."""
    n = members.shape[1]
    for step in range(ITERATIONS):
        *_, better, separations = design.regress(members)
        sizes = np.count_nonzero(better, axis=1)
        alive = (sizes >= HANDFUL) & (2 * sizes <= n)
        ended = (np.count_nonzero(better ^ members, axis=1) <= STILL * sizes) | (step == ITERATIONS - 1)
        for i in np.flatnonzero(alive & ended):
            if separations[i] > _least_separation(sizes[i] / n):
                yield better[i], separations[i]
        members = better[alive & ~ended]
        if not len(members):
            break
        members = members[_first_versions(members, ALIKE)]


def _least_separation(share: float) -> float:
    """About twice the distance beyond which that share of Gaussian rows lie, so that few are mixed up."""
    return 2 * np.sqrt(1 - np.log(share)) + 1


def _sparse(members: np.ndarray) -> scipy.sparse.csr_array:
    places = np.flatnonzero(members)
    count, n = members.shape
    starts = np.searchsorted(places, np.arange(count + 1) * n)
    return scipy.sparse.csr_array((np.ones(len(places), np.float32), places % n, starts), members.shape)


def novelties(groups: Sequence[Candidate]) -> np.ndarray:
    """The share of each group that a reader would not have seen in a better one.

    Related topics make a loose group too, and that counts only with its rows outside them. A part of a larger
    group that is about as clear does not count at all.
    """
    if not groups:
        return np.empty(0)
    sparse = _sparse(np.array([group.members for group in groups]))
    separations = [group.separation for group in groups]
    shared = (sparse @ sparse.T).toarray()
    has_part = (shared > SAME * shared.diagonal()) & np.greater.outer(shared.diagonal(), shared.diagonal())
    is_loose = np.less.outer(separations, np.multiply(AS_CLEAR, separations))
    seen = ((_sparse(has_part & is_loose) @ sparse).multiply(sparse) > 0).sum(1)
    return (1 - seen / shared.diagonal()) * ~(has_part & ~is_loose).any(0)


def _first_versions(members: np.ndarray, overlap: float) -> np.ndarray:
    """Which masks share at most that much of their union with each earlier one that is chosen."""
    sparse = _sparse(members)
    shared = (sparse @ sparse.T).toarray()
    alike = np.triu(shared > overlap * (np.add.outer(shared.diagonal(), shared.diagonal()) - shared), 1)
    chosen = np.ones(len(members), bool)
    for i in np.flatnonzero(alike.any(1)):
        chosen &= ~(alike[i] & chosen[i])
    return chosen


def _candidate(
    rows: Whitened,
    design: Design,
    group: np.ndarray,
    others: np.ndarray,
    coefficients: np.ndarray,
    fits: np.ndarray,
) -> Candidate | None:
    """`group` is set against the `others`. Both are masks of the design's rows."""
    sample = rows.sample
    share = group.mean()
    rest = fits[others]
    normal = coefficients @ design.whitening
    dither = float(np.linalg.norm(normal * sample.marginals.steps / 2))
    unit = max(float(np.hypot(rest.std(), dither)), float(np.finfo(np.float32).eps))
    gap = float(fits[group].mean() - rest.mean()) / unit
    if gap <= _least_separation(share):
        return None
    cut = float(rest.mean()) / unit + _bayes_cut(gap, odds=1 / share - 1)
    normal = normal / unit
    dither = dither / unit

    # From here on, masks and values are of all the sample's rows.
    values = np.zeros(len(rows.ungrouped))
    values[rows.ungrouped] = fits / unit
    among = np.zeros_like(rows.ungrouped)
    among[rows.ungrouped] = group | others
    members = among & (values > cut)
    size = np.count_nonzero(members)
    if size < HANDFUL:
        return None
    shape = Hyperplane(normal, -float(design.centre @ normal), values.astype(np.float32), dither)
    usual, spread = usual_and_spread(sample, values, among & ~members, dither)
    separation, margin = separation_and_margin((values[members] - usual) / spread)
    valley = find_valley(sample, values, among, members, dither)
    evidence = valley.evidence if valley else 0.0
    discriminant = shape(rows, members).discriminant(usual, cut)
    weight = float(sample.weights @ members)
    return Candidate(shape, discriminant, members, weight, separation, margin, evidence, evidence / size)
