"""Refine the network on the sample, where steps take no pass, and leave a wrong basin if there is one.

The moments can put a neuron on the wrong side of its kink, or miss a faint one. On x that is far from
Gaussian they can be wrong altogether. No local solver mends that.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamrobust._kernels.network import HUBER, SQUARES, TUKEY, second_moments
from streamrobust._network.linear import fit_outputs, refit_amplitudes
from streamrobust._network.loss import Loss, Rows
from streamrobust._network.moments import LowMoments, summarize
from streamrobust._network.network import Network, activation_of, inputs
from streamrobust._network.objective import Objective, residuals
from streamrobust._network.refinement import refine
from streamrobust._network.space import Space

HESSIAN_ROWS = 32  # for each parameter: rough, but steps on the sample are cheap
STEPS = 60  # of one descent
CLOSENESS = 0.1  # of the sample's sampling error
EXACT = 1e-6  # of y's spread: a fit this close cannot be bettered
CHANCE = 10.0, 0.05  # the χ² by which two descents into one basin may differ: a constant, and per parameter
NEW_PARAMETER = 3.0  # the χ² that each parameter of a further neuron must earn
MIRRORED = 0.25  # a neuron is turned round if its mirror image fits with this share of its own amplitude
TRIED_ROWS = 8192  # on which new neurons are tried out
TRIED_BIASES = np.linspace(-1.5, 1.5, 7)  # of a new neuron
TRIED_AXES = 4  # a new neuron is tried along so many axes of the residuals' M2, and as many random ones
PATIENCE = 6  # attempts in a row that may fail
ATTEMPTS = 40  # in all
BUDGET = 2e12  # arithmetic for Hessians, about half a minute's, after which no attempt is begun


Attempt = tuple[Network, Space]


class Search:
    """A search for the network that best fits the sample `rows`. `space` is that of the best one so far."""

    def __init__(
        self,
        rows: Rows,
        whitening: np.ndarray,
        space: Space,
        kind: int,
        rng: np.random.Generator,
        decay: bool = False,
    ) -> None:
        self.rows = rows
        self.space = space
        self.kind = kind
        self.rng = rng
        self.decay = decay
        self.moved = False  # whether an attempt has beaten the descent from the start
        self._whitening = whitening
        self._robust = kind != SQUARES
        self._work = 0.0

    def run(self, start: Network, doubtful: bool, most_neurons: int) -> Network:
        """Add neurons, up to `most_neurons`, and try others while the residuals or `doubtful` call for it."""
        best = self.descend(start, self.space)
        mirrors_tried = False  # on the best network
        failures = 0  # rounds of other attempts on the best network
        for _ in range(ATTEMPTS):
            if self._loss(best).scale < EXACT or failures == PATIENCE or self._work > BUDGET:
                break
            left = self._residual_moments(best)
            if not mirrors_tried:
                attempts = self._mirror_attempts(best)
            elif doubtful or left.n_standing:
                attempts = self._other_attempts(best, left, failures, most_neurons)
            else:
                break
            better = self._first_better(attempts, best)
            if better is not None:
                best, self.space = better
                self.moved = True
                mirrors_tried = False
                failures = 0
            elif mirrors_tried:
                failures += 1
            else:
                mirrors_tried = True
        return best

    def descend(self, network: Network, space: Space) -> Network:
        """Huber's loss goes first, since Tukey's ignores the rows that are still far off."""
        rows = self.rows
        network = refit_amplitudes(network, rows, space.fit_bias, self._robust)
        for kind in (HUBER, TUKEY) if self.kind == TUKEY else (self.kind,):
            objective = Objective(rows.reduce, rows, space, kind, HESSIAN_ROWS * space.size, self.decay)
            network = refine(objective, network, "newton", EXACT / 10, CLOSENESS, STEPS).point.network
            self._work += objective.work
        return network

    def is_better(self, new: Network, old: Network, added: int = 0) -> bool:
        """Whether `new`, with `added` more parameters, fits the sample better than chance explains."""
        rows = self.rows
        loss = min(self._loss(new), self._loss(old), key=lambda loss: loss.scale)
        fall = loss.mean(residuals(old, rows)) - loss.mean(residuals(new, rows))
        chance = CHANCE[0] + CHANCE[1] * self.space.size + NEW_PARAMETER * added
        return bool(2 * len(rows.y) * fall > chance * max(loss.scale, EXACT) ** 2)

    def _first_better(self, attempts: Iterator[Attempt], best: Network) -> Attempt | None:
        """The first attempt that beats the best network after a descent."""
        for start, space in attempts:
            network = self.descend(start, space)
            if self.is_better(network, best, added=space.size - self.space.size):
                return network, space
        return None

    def _mirror_attempts(self, best: Network) -> Iterator[Attempt]:
        """Turn round the neurons whose mirror images get a large amplitude in a fit beside them."""
        k = len(best.signs)
        t = inputs(best, self.rows.x)
        amplitudes, _ = self._fit(np.hstack([t, -t]), best)
        with np.errstate(over="ignore"):
            ratios = abs(amplitudes[k : 2 * k]) / (abs(amplitudes[:k]) + np.finfo(float).tiny)
        choices = [ratios > 1, ratios > MIRRORED, ratios >= max(ratios.max(), MIRRORED)]
        for wrong in np.unique(choices, axis=0):
            if wrong.any():
                yield _mirror(best, wrong), self.space

    def _other_attempts(
        self, best: Network, left: LowMoments, failures: int, most_neurons: int
    ) -> Iterator[Attempt]:
        """Add a neuron. Then alternate between replacing the next weakest neuron and starting afresh."""
        k = len(best.signs)
        space = self.space
        if not failures and left.n_standing and k < most_neurons:
            wider = space.with_mask(np.tile(space.mask[0], (k + 1, 1)))
            yield self._reseed(_with_idle_neuron(best), k, wider), wider
        if failures % 2 == 0:
            amplitudes, gram = self._fit(inputs(best, self.rows.x), best)
            importances = amplitudes**2 / np.diag(np.linalg.inv(gram))
            weakest = int(np.argsort(importances[:k])[failures // 2 % k])
            yield self._reseed(best, weakest, space), space
            yield _mirror(best, np.arange(k) == weakest), space
        elif failures == 1:
            yield self._greedy(best), space
        else:
            yield self._random(best), space

    def _loss(self, network: Network) -> Loss:
        return Loss.of(self.kind, self.rows, residuals(network, self.rows))

    def _residual_moments(self, network: Network) -> LowMoments:
        """The moments of what the network leaves unexplained."""
        left = self._downweight(self.rows, residuals(network, self.rows))
        sums, noise = second_moments(self.rows.x @ self._whitening, left)
        return summarize(sums, noise, len(left))

    def _downweight(self, rows: Rows, left: np.ndarray) -> np.ndarray:
        """The residuals times their weights under Huber's loss, if the fit is robust."""
        return left * Loss.of(HUBER if self._robust else SQUARES, rows, left).weights(left)

    def _fit(self, t: np.ndarray, like: Network) -> tuple[np.ndarray, np.ndarray]:
        """The output layer on neurons with the inputs `t`, and its features' Gram matrix."""
        return fit_outputs(activation_of(like)(t), self.rows.head(len(t)), self.space.fit_bias, self._robust)

    def _reseed(self, network: Network, neuron: int, space: Space) -> Network:
        """Replace a neuron by the one, of those tried, that best explains what the others leave."""
        basis = space.bases[neuron]
        if not basis.shape[1]:
            return network
        rows = self.rows.head(TRIED_ROWS)
        activation = activation_of(network)
        t = np.delete(inputs(network, rows.x), neuron, axis=1)
        others = np.column_stack([activation(t), np.full(len(t), float(space.fit_bias))])
        amplitudes, _ = self._fit(t, network)
        left = self._downweight(rows, rows.y - others @ amplitudes)

        white = rows.x @ basis
        sums, noise = second_moments(white, left)
        low = summarize(sums, noise, len(left))
        random = self.rng.standard_normal((basis.shape[1], TRIED_AXES))
        axes = np.column_stack([low.vectors[:, :TRIED_AXES], low.first, random])
        axes = np.hstack([axes, -axes]) / np.tile(np.linalg.norm(axes, axis=0) + np.finfo(float).tiny, 2)
        biases = TRIED_BIASES if space.fit_bias else np.zeros(1)

        # Each candidate's outputs, less what the other neurons explain of them.
        tried = activation((white @ axes)[:, :, None] + biases).reshape(len(t), -1)
        tried -= others @ (np.linalg.pinv(others, 1e-8) @ tried)
        explained = (left @ tried) ** 2 / ((tried**2).sum(0) + 1e-6)
        axis, bias = divmod(int(explained.argmax()), len(biases))
        network = replace(network)  # with copies of the arrays
        network.weights[neuron] = basis @ axes[:, axis]
        network.biases[neuron] = biases[bias]
        return network

    def _greedy(self, like: Network) -> Network:
        network = replace(like, weights=0 * like.weights, biases=0 * like.biases)
        for neuron in range(len(like.signs)):
            network = self._reseed(network, neuron, self.space)
        return network

    def _random(self, like: Network) -> Network:
        weights = [basis @ self.rng.standard_normal(basis.shape[1]) for basis in self.space.bases]
        return replace(like, weights=np.array(weights), biases=0 * like.biases)


def _mirror(network: Network, which: np.ndarray) -> Network:
    sides = np.where(which, -1.0, 1.0)
    return replace(network, weights=network.weights * sides[:, None], biases=network.biases * sides)


def _with_idle_neuron(network: Network) -> Network:
    return replace(
        network,
        weights=np.pad(network.weights, ((0, 1), (0, 0))),
        biases=np.append(network.biases, 0),
        signs=np.append(network.signs, 1),
    )
