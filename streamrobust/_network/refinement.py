"""The solvers: Newton's, and the paper's heavy-ball and plain descent. Each step takes one pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from streamrobust._network.network import Network
from streamrobust._network.objective import Objective, Point, damped_solve

# Each solver yields its best point after each pass, and by how much its output may still change.
Steps = Iterator[tuple[Point, float]]

FIRST_DAMPING = 1e-5  # Levenberg and Marquardt's, as a share of the Hessian's mean eigenvalue
REFUSED_DAMPING = 1e-3  # the least after a step that failed
MARGINS = 0.8, 1.2  # on the Hessian's extreme eigenvalues, which move with the network
WORST_CONDITION = 1e4  # flatter directions, as of an idle neuron, must not set the momentum
OVERSHOOT = 10.0  # momentum lets the loss rise for a while, but by this factor only if the step is too long
ROUGHEST = 0.3  # of the sampling error: the most that the loss's kinks may excuse


@dataclass(frozen=True)
class Refined:
    point: Point
    converged: bool
    history: list[dict[str, float]]  # an entry for each pass


def refine(
    objective: Objective, start: Network, solver: str, tol: float, closeness: float, max_iter: int
) -> Refined:
    """Step until the output has under `tol` left to move, or under `closeness` times its sampling error."""
    history = []
    size = objective.space.size
    for point, remaining in SOLVERS[solver](objective, objective.at(start)):
        history.append({"loss": float(point.value), "remaining": float(remaining)})
        # The gradient jumps whenever a row crosses a kink, so with few rows it never gets very small.
        roughness = min(np.sqrt(size / len(start.signs) / point.n_rows), ROUGHEST)
        sampling_error = point.loss.scale * np.sqrt(min(size / point.n_rows, 1))
        converged = remaining <= max(tol, max(closeness, roughness) * sampling_error)
        if converged or len(history) == max_iter:
            break
    return Refined(point=point, converged=bool(converged), history=history)


def newton(objective: Objective, here: Point) -> Steps:
    """Levenberg and Marquardt's method. At a kink the damping grows until the step is negligible."""
    damping = FIRST_DAMPING
    while True:
        hessian = objective.hessian(here)
        step = -damped_solve(hessian, here.gradient, damping)
        promised = -float(here.gradient @ step)
        yield here, np.sqrt(max(promised, 0))
        there = objective.at(objective.space.moved(here.network, step), here)
        quality = there.fall / (promised - step @ hessian @ step / 2)
        if not quality > 0.25:
            damping = max(4 * damping if there.fall > 0 else 10 * damping, REFUSED_DAMPING)
        elif quality > 0.6:
            damping /= 5
        if there.fall > 0:
            here = there


def heavy_ball(objective: Objective, here: Point, accelerated: bool = True) -> Steps:
    """Polyak's step and momentum, from the Hessian's extreme eigenvalues; or the best plain step."""
    best = here
    first_value = here.value
    excess = 0.0  # of the value here over the best one
    caution = 1.0  # shortens the steps; it doubles after each overshoot
    step = np.zeros(objective.space.size)
    decomposed = None  # the Hessian that `values` and `vectors` are of
    remaining = np.inf
    while True:
        hessian = objective.hessian(here)
        if hessian is not decomposed:
            decomposed = hessian
            values, vectors = np.linalg.eigh(hessian)
            top = values.max(initial=0) or 1.0
            values = np.maximum(values, top / WORST_CONDITION)
        if here is best:
            remaining = float(np.sqrt((here.gradient @ vectors) ** 2 @ (1 / values))) / caution
        yield best, remaining
        low = MARGINS[0] * values.min()
        high = MARGINS[1] * top * caution
        if accelerated:
            rate = 4 / (np.sqrt(high) + np.sqrt(low)) ** 2
            momentum = ((np.sqrt(high) - np.sqrt(low)) / (np.sqrt(high) + np.sqrt(low))) ** 2
        else:
            rate = 2 / (high + low)
            momentum = 0.0
        step = momentum * step - rate * here.gradient
        here = objective.at(objective.space.moved(here.network, step), here)
        excess -= here.fall
        if excess <= 0:
            best = here
            excess = 0.0
        elif not excess < (OVERSHOOT * first_value if accelerated else 0):  # NaN is an overshoot too
            here = best
            excess = 0.0
            step = 0 * step
            caution *= 2


SOLVERS: dict[str, Callable[[Objective, Point], Steps]] = {
    "newton": newton,
    "heavy-ball": heavy_ball,
    "gd": partial(heavy_ball, accelerated=False),
}
