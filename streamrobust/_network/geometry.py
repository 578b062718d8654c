"""Where x lies and how it is spread, and whether that suits the moments."""

from dataclasses import dataclass

import numpy as np

from streamrobust._core.moments import Moments
from streamrobust._core.rule import Rule
from streamrobust._core.whitener import Whitener
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._engine.steps import run
from streamrobust._errors import BadValueError
from streamrobust._fit.driver import update
from streamrobust._fit.first_part import NoPast
from streamrobust._fit.options import Options as CovarianceOptions
from streamrobust._fit.plan import Plan
from streamrobust._fit.sizes import check_size
from streamrobust._fit.weights import Weighing
from streamrobust._kernels.rows import moments
from streamrobust._network.options import StartOptions

NOISE_SIGMAS = 4.0  # added to √d in the bounds on a white sample's mean and spectrum
WHITE_SLACK = 1.1  # deviations within this factor of 1 cost the start little
KURTOSIS_SLACK = 0.3  # as does a variance of ‖x‖² within this share of the Gaussian's
TESTED_ROWS = 16_384  # enough to see either


@dataclass(frozen=True)
class Spread:
    """The mean and covariance of `n` rows of x."""

    location: np.ndarray
    covariance: np.ndarray
    n: int
    gaussian: bool = True  # False if the covariance filter found otherwise


@dataclass(frozen=True)
class Geometry:
    centre: np.ndarray
    metric: np.ndarray  # the second moment of x about the centre
    whitening: np.ndarray  # (d, rank)
    gaussian: bool
    falsely_white: bool  # x was declared white, and is not

    @property
    def is_identity(self) -> bool:
        return np.array_equal(self.whitening, np.eye(len(self.centre)))


def whitening_of(metric: np.ndarray) -> np.ndarray:
    """A (d, rank) matrix that gives x the identity as its second moment, and skips dependent columns."""
    frame = Whitener.of(np.zeros(len(metric)), metric)
    return np.ascontiguousarray(frame.whitening[:, : frame.rank])


def measure_x(
    data: Passes, options: StartOptions, rng: np.random.Generator
) -> tuple[Rule | None, Spread | None]:
    """The rule that flags rows if the fit is robust, and x's moments if the options call for a pass."""
    if not (options.robust or options.whiten):
        return None, None
    defaults = CovarianceOptions()
    check_size(data.source.n_rows, data.source.n_columns, defaults, data.memory_limit, wide=False)
    if not options.robust:
        return None, _plain(data.reduce(PlainMoments()))
    plan = Plan.of(data, defaults, rng, Weighing(), may_be_wide=False)
    state = run(update(NoPast(), data, plan)).state
    kept = state.pooled
    return state.scorer.rule, Spread(kept.location, kept.covariance, int(kept.weight), state.gaussian)


@dataclass(frozen=True)
class PlainMoments(Reduction[Moments]):
    name = "plain-moments"

    def chunk(self, block: Block) -> Moments:
        return Moments.of(block.x, block.complete())


def _plain(summed: Moments) -> Spread:
    if not np.isfinite(summed.scatter).all():
        raise BadValueError("x holds values so large that their squares overflow. Use robust=True.")
    return Spread(summed.mean, summed.scatter / max(summed.count, 1), int(summed.count))


def settle_geometry(
    rows: np.ndarray, kept: np.ndarray, spread: Spread | None, options: StartOptions
) -> Geometry:
    """`rows` is a sample with y as its last column, of which `kept` are usable and in random order."""
    d = rows.shape[1] - 1
    if spread is None:
        mean, scatter = moments(rows, kept)
        spread = _plain(Moments(len(kept), mean[:d], scatter[:d, :d]))
    noise = (np.sqrt(d) + NOISE_SIGMAS) / np.sqrt(spread.n)
    deviations = np.sqrt(np.maximum(np.linalg.eigvalsh(spread.covariance), 0))
    white = deviations[-1] <= WHITE_SLACK * (1 + noise) and deviations[0] >= (1 - noise) / WHITE_SLACK
    declared = white and not options.whiten
    covariance = np.eye(d) if declared else spread.covariance
    if not (declared or options.whiten) and spread.n < 2 * d:
        covariance = np.diag(np.diag(covariance))

    whitening = whitening_of(covariance)
    offset = float(np.linalg.norm(spread.location @ whitening))
    centred = options.fit_bias and not (declared and offset < noise)
    centre = spread.location if centred else np.zeros(d)
    metric = covariance
    if not centred and not (declared and offset < noise + WHITE_SLACK - 1):
        metric = covariance + np.outer(spread.location, spread.location)

    lengths2 = (((rows[kept[:TESTED_ROWS], :d] - spread.location) @ whitening) ** 2).sum(1)
    gaussian = spread.gaussian and _has_gaussian_lengths(lengths2, whitening.shape[1], spread.n)
    gaussian &= centred or offset < noise + WHITE_SLACK - 1
    return Geometry(centre, metric, whitening_of(metric), bool(gaussian), not (white or options.whiten))


def _has_gaussian_lengths(lengths2: np.ndarray, rank: int, n_fitted: int) -> bool:
    """Skewed, flat and heavy-tailed columns all change the variance of ‖x‖², however they are mixed."""
    if not rank:
        return True
    allowed = KURTOSIS_SLACK + NOISE_SIGMAS * np.sqrt((2 + 12 / rank) / len(lengths2)) + rank / n_fitted
    return bool(abs(lengths2.var() / (2 * rank) - 1) <= allowed)
