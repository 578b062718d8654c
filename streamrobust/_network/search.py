"""Rehearse refinement on the sample, where steps take no pass, and leave a wrong basin if there is one.

The moments can put a neuron on the wrong side of its kink, or miss a faint one. On x that is far from
Gaussian they can be wrong altogether. No local solver mends that.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamrobust._kernels.network import HUBER, SQUARES, TUKEY, second_moments
from streamrobust._network.linear import fit_outputs, rescaled
from streamrobust._network.loss import Loss, Rows
from streamrobust._network.moments import LowMoments, summarize
from streamrobust._network.network import Network, activation_of, inputs
from streamrobust._network.objective import Objective, residuals
from streamrobust._network.refinement import refine
from streamrobust._network.space import Space

HESSIAN_ROWS = 32  # for each parameter: rough, but rehearsed steps are cheap
STEPS = 60  # of one descent
CLOSENESS = 0.1  # of the sample's sampling error
EXACT = 1e-6  # of y's spread: a fit this close cannot be bettered
CHANCE = 10.0, 0.05  # the χ² by which two descents into one basin may differ: a constant, and per parameter
NEW_PARAMETER = 3.0  # the χ² that each parameter of a further neuron must earn
MIRRORED = 0.25  # a neuron is turned round if its mirror image fits with this share of its own amplitude
TRIED_ROWS = 8192  # on which new neurons are tried out,
TRIED_BIASES = np.linspace(-1.5, 1.5, 7)  # with these biases,
TRIED_AXES = 4  # along this many axes of the residuals' M2, and as many random ones
PATIENCE = 6  # attempts in a row that may fail
ATTEMPTS = 40  # in all
BUDGET = 2e12  # arithmetic for Hessians, about half a minute's, after which no attempt is begun


class Search:
    """Holds the best network so far, and its space."""

    def __init__(
        self,
        rows: Rows,
        whitening: np.ndarray,
        space: Space,
        kind: int,
        rng: np.random.Generator,
        decay: bool = False,
    ) -> None:
        self.space, self.moved = space, False
        self.rows, self._whitening, self._robust, self.rng = rows, whitening, kind != SQUARES, rng
        self.kind, self.decay, self._work = kind, decay, 0.0

    def run(self, start: Network, doubtful: bool, most_neurons: int) -> Network:
        """Add neurons, up to `most_neurons`, and try others while the residuals or `doubtful` call for it."""
        best, failures, turned = self.descend(start, self.space), 0, False
        for _ in range(ATTEMPTS):
            if self._loss(best).scale < EXACT or failures == PATIENCE or self._work > BUDGET:
                break
            left = self._left(best)
            if turned and not (doubtful or left.n_standing):
                break
            for network, space in self._attempts(best, left, failures if turned else None, most_neurons):
                network = self.descend(network, space)
                if self.is_better(network, best, space.size - self.space.size):
                    best, self.space, self.moved, failures, turned = network, space, True, 0, False
                    break
            else:
                failures, turned = failures + turned, True
        return best

    def descend(self, network: Network, space: Space) -> Network:
        """Huber's loss goes first, since Tukey's ignores the rows that are still far off."""
        rows = self.rows
        network = rescaled(network, rows, space.fit_bias, self._robust)
        for kind in (HUBER, TUKEY) if self.kind == TUKEY else (self.kind,):
            objective = Objective(rows.reduce, rows, space, kind, HESSIAN_ROWS * space.size, self.decay)
            network = refine(objective, network, "newton", EXACT / 10, CLOSENESS, STEPS).point.network
            self._work += objective.work
        return network

    def is_better(self, new: Network, old: Network, added: int = 0) -> bool:
        """Whether `new`, with `added` more parameters, fits the sample better than chance explains."""
        loss, rows = min(self._loss(new), self._loss(old), key=lambda loss: loss.scale), self.rows
        fall = loss.mean(residuals(old, rows)) - loss.mean(residuals(new, rows))
        chance = CHANCE[0] + CHANCE[1] * self.space.size + NEW_PARAMETER * added
        return bool(2 * len(rows.y) * fall > chance * max(loss.scale, EXACT) ** 2)

    def _attempts(
        self, best: Network, left: LowMoments, failures: int | None, most_neurons: int
    ) -> Iterator[tuple[Network, Space]]:
        """First turn neurons round. Then add one, replace the weakest ones in turn, and start afresh."""
        k, space = len(best.signs), self.space
        if failures is None:
            t = inputs(best, self.rows.x)
            amplitudes = abs(self._fit(np.hstack([t, -t]), best)[0])
            with np.errstate(over="ignore"):
                ratios = amplitudes[k : 2 * k] / (amplitudes[:k] + np.finfo(float).tiny)
            for wrong in np.unique(
                [ratios > 1, ratios > MIRRORED, ratios >= max(ratios.max(), MIRRORED)], axis=0
            ):
                if wrong.any():
                    yield _turned(best, wrong), space
            return
        if not failures and left.n_standing and k < most_neurons:
            wider = space.with_mask(space.mask[[0] * (k + 1)])
            yield self._reseeded(_with_idle_neuron(best), k, wider), wider
        if failures % 2 == 0:
            amplitudes, gram = self._fit(inputs(best, self.rows.x), best)
            weakest = int(np.argsort((amplitudes**2 / np.diag(np.linalg.inv(gram)))[:k])[failures // 2 % k])
            yield self._reseeded(best, weakest, space), space
            yield _turned(best, np.arange(k) == weakest), space
        else:
            yield self._greedy(best) if failures == 1 else self._random(best), space

    def _loss(self, network: Network) -> Loss:
        return Loss.of(self.kind, self.rows, residuals(network, self.rows))

    def _left(self, network: Network) -> LowMoments:
        """The moments of what the network leaves unexplained."""
        rows, left = self.rows, residuals(network, self.rows)
        left *= Loss.of(HUBER if self._robust else SQUARES, rows, left).weights(left)
        return summarize(*second_moments(rows.x @ self._whitening, left), len(left))

    def _fit(self, t: np.ndarray, like: Network) -> tuple[np.ndarray, np.ndarray]:
        return fit_outputs(activation_of(like)(t), self.rows.head(len(t)), self.space.fit_bias, self._robust)

    def _reseeded(self, network: Network, neuron: int, space: Space) -> Network:
        """Replace a neuron by the one, of those tried, that best explains what the others leave."""
        rows, basis, activation = self.rows.head(TRIED_ROWS), space.bases[neuron], activation_of(network)
        if not basis.shape[1]:
            return network
        t = np.delete(inputs(network, rows.x), neuron, axis=1)
        others = np.column_stack([activation(t), np.full(len(t), float(space.fit_bias))])
        left = rows.y - others @ self._fit(t, network)[0]
        left *= Loss.of(HUBER if self._robust else SQUARES, rows, left).weights(left)
        white = rows.x @ basis
        low = summarize(*second_moments(white, left), len(left))
        random = self.rng.standard_normal((basis.shape[1], TRIED_AXES))
        axes = np.column_stack([low.vectors[:, :TRIED_AXES], low.first, random])
        axes = np.hstack([axes, -axes]) / np.tile(np.linalg.norm(axes, axis=0) + np.finfo(float).tiny, 2)
        biases = TRIED_BIASES if space.fit_bias else np.zeros(1)
        tried = activation((white @ axes)[:, :, None] + biases).reshape(len(t), -1)
        tried -= others @ (np.linalg.pinv(others, 1e-8) @ tried)
        axis, bias = divmod(int(((left @ tried) ** 2 / ((tried**2).sum(0) + 1e-6)).argmax()), len(biases))
        network = replace(network)
        network.weights[neuron], network.biases[neuron] = basis @ axes[:, axis], biases[bias]
        return network

    def _greedy(self, like: Network) -> Network:
        network = replace(like, weights=0 * like.weights, biases=0 * like.biases)
        for neuron in range(len(like.signs)):
            network = self._reseeded(network, neuron, self.space)
        return network

    def _random(self, like: Network) -> Network:
        weights = [basis @ self.rng.standard_normal(basis.shape[1]) for basis in self.space.bases]
        return replace(like, weights=np.array(weights), biases=0 * like.biases)


def _turned(network: Network, which: np.ndarray) -> Network:
    sides = np.where(which, -1.0, 1.0)
    return replace(network, weights=network.weights * sides[:, None], biases=network.biases * sides)


def _with_idle_neuron(network: Network) -> Network:
    weights, biases = np.pad(network.weights, ((0, 1), (0, 0))), np.append(network.biases, 0)
    return replace(network, weights=weights, biases=biases, signs=np.append(network.signs, 1))
