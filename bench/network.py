"""The paper's claims about one-hidden-layer networks, and a comparison with other ways to fit one."""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from measure import measure
from plots import Plot
from sklearn.neural_network import MLPRegressor

from streamrobust import Network, ShallowNetRegressor, tensor_init
from streamrobust._engine.blas import single_threaded_blas
from streamrobust._kernels.network import SQUARES
from streamrobust._network.loss import Rows
from streamrobust._network.objective import Objective
from streamrobust._network.refinement import Refined, refine
from streamrobust._network.space import Space
from streamrobust.datasets import TeacherData, make_teacher

PAPER: dict[str, Any] = {"whiten": False, "fit_bias": False, "robust": False, "random_state": 0}
SEEDS = range(5)
NOISE = 0.1

Table = Iterator[tuple[str, ...] | Plot]


def fitted(data: TeacherData, **options: Any) -> ShallowNetRegressor:
    """The sweeps go down to too few rows on purpose, so they do not show the warnings about that."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return ShallowNetRegressor(len(data.weights), **options).fit(data.X, data.y)


def descended(data: TeacherData, start: Network, solver: str) -> Refined:
    """A solver alone, in the paper's setting: from this very start, with no trial on a sample."""
    rows, space = (
        Rows(data.X, data.y),
        Space(np.ones(data.weights.shape, bool), np.eye(data.X.shape[1]), False),
    )
    with single_threaded_blas():
        objective = Objective(rows.reduce, rows, space, SQUARES, len(rows.y))
        return refine(objective, start, solver, 1e-7, 0.05, 500)


def slope(points: dict[float, float]) -> str:
    return f"{np.polyfit(np.log(list(points)), np.log(list(points.values())), 1)[0]:.2f}"


def start(scale: float) -> Table:
    """The error of `tensor_init` by rows, in the paper's setting."""
    sizes = [int(n * scale) for n in (16_000, 64_000, 256_000, 1_024_000)]
    yield "columns, neurons", *(f"{n:,} rows" for n in sizes), "exponent"
    lines = {}
    for d, k in (20, 3), (50, 5), (100, 10):
        errors: dict[float, float] = {}
        for n in sizes:
            teachers = (make_teacher(n, d, k, random_state=seed) for seed in SEEDS)
            errors[n] = np.median([t.error(tensor_init(t.X, t.y, k, **PAPER).weights) for t in teachers])
        lines[f"d = {d}, K = {k}"] = errors
        yield f"{d}, {k}", *(f"{error:.4f}" for error in errors.values()), slope(errors)
    yield Plot("rows", "error of the start", lines)


def solvers(scale: float) -> Table:
    """The solvers from the tensor start, on 30,000 × 50 with 5 neurons and no noise."""
    yield "solver", "passes", "error", "RMSE's factor per pass, first half", "second half"
    data = make_teacher(int(30_000 * scale), 50, 5, noise=0, random_state=0)
    first, lines = tensor_init(data.X, data.y, 5, **PAPER), {}
    for solver in "newton", "heavy-ball", "gd":
        result = descended(data, first, solver)
        misfits = np.sqrt([2 * entry["loss"] for entry in result.history])
        halves = misfits[: len(misfits) // 2 + 1], misfits[len(misfits) // 2 :]
        rates = (f"{(half[-1] / half[0]) ** (1 / (len(half) - 1)):.3f}" for half in halves)
        lines[solver] = dict(enumerate(misfits, 1))
        yield solver, str(len(misfits)), f"{data.error(result.point.network.weights):.0e}", *rates
    yield Plot("passes", "training RMSE", lines, ("linear", "log"))


def noise(scale: float) -> Table:
    """The refined weights' error by the noise's deviation, on 30,000 × 50 with 5 neurons."""
    levels = 0.001, 0.01, 0.1, 1.0
    yield "options", *(f"noise {level:g}" for level in levels), "exponent"
    lines = {}
    for label, options in ("the paper's", PAPER), ("defaults", {"random_state": 0}):
        errors = {}
        for level in levels:
            teachers = (make_teacher(int(30_000 * scale), 50, 5, noise=level, random_state=s) for s in SEEDS)
            errors[level] = np.median([t.error(fitted(t, **options).network_.weights) for t in teachers])
        lines[label] = errors
        yield label, *(f"{error:.2g}" for error in errors.values()), slope(errors)
    yield Plot("noise", "error after refinement", lines)


def _rows_needed(d: int, r: int, known: bool) -> int:
    n = 3 * r if known else 3 * d
    while True:
        teachers = [make_teacher(n, d, 3, noise=0, nonzeros=r, random_state=seed) for seed in SEEDS]
        models = (fitted(t, mask=t.weights != 0 if known else None, **PAPER) for t in teachers)
        if sum(t.error(m.network_.weights) < 1e-4 for t, m in zip(teachers, models, strict=True)) >= 4:
            return n
        n = int(np.ceil(1.15 * n))


def masks(scale: float) -> Table:
    """The rows, in steps of 15%, that recover 4 of 5 exact teachers with 3 neurons of r weights each."""
    counts = 5, 10, 20, 40
    yield "mask", "columns", *(f"r = {r}" for r in counts)
    lines = {}
    for known, d in (True, 50), (True, 200), (True, 800), (False, 50), (False, 100):
        needed: dict[float, float] = {r: _rows_needed(d, r, known) for r in counts}
        label = "known" if known else "unknown"
        lines[f"{label}, d = {d}"] = needed
        yield label, str(d), *(f"{n:,}" for n in needed.values())
    yield Plot("weights per neuron, r", "rows needed", lines, ("linear", "linear"))


def pruning(scale: float) -> Table:
    """In how many of 20 teachers the whole mask is found: 50 columns, 5 neurons of 10 weights, noise 0.3."""
    sizes = [int(n * scale) for n in (1000, 2000, 4000, 8000, 16_000)]
    yield "prune", *(f"{n:,} rows" for n in sizes)
    lines: dict[str, dict[float, float]] = {}
    for prune in 10, "auto":
        exact = lines[f"prune={prune!r}"] = dict.fromkeys(sizes, 0.0)
        for n in sizes:
            for seed in range(20):
                data = make_teacher(n, 50, 5, noise=0.3, nonzeros=10, random_state=seed)
                found = data.matched(fitted(data, prune=prune, **PAPER).network_.weights)
                exact[n] += np.array_equal(found != 0, data.weights != 0)
        yield f"`{prune!r}`", *(f"{count:.0f}" for count in exact.values())
    yield Plot("rows", "exact masks of 20", lines, ("log", "linear"))


def _from_tensor(data: TeacherData) -> tuple[Any, int]:
    result = descended(data, tensor_init(data.X, data.y, len(data.weights), **PAPER), "newton")
    return result.point.network, 3 + len(result.history)


def _from_random(data: TeacherData, true_signs: bool) -> tuple[Any, int]:
    rng = np.random.default_rng(data.y.view(np.uint64)[0])
    signs = data.network.signs if true_signs else rng.choice([-1, 1], len(data.weights))
    first = replace(data.network, weights=rng.standard_normal(data.weights.shape), signs=signs)
    result = descended(data, first, "newton")
    return result.point.network, len(result.history)


def _regressor(data: TeacherData) -> tuple[Any, int]:
    model = fitted(data, random_state=0)
    return model, model.n_passes_


def _perceptron(data: TeacherData, widening: int, **options: Any) -> tuple[Any, int]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        sizes = (widening * len(data.weights),)
        model = MLPRegressor(hidden_layer_sizes=sizes, random_state=0, **options).fit(data.X, data.y)
    return model, model.n_iter_


def _misfit(model: Any, data: TeacherData) -> float:
    """The RMSE on new rows over the noise's."""
    fresh = np.random.default_rng(12345).standard_normal((20_000, data.weights.shape[1]))
    return float(np.sqrt(1 + np.mean((model.predict(fresh) - data.network.predict(fresh)) ** 2) / NOISE**2))


def rivals(scale: float) -> Table:
    """10 teachers on 50,000 × 50, with 5 neurons of mixed signs. Success is RMSE ≤ 1.02× the noise."""
    yield "bad rows", "method", "successes", "RMSE / noise", "passes", "wall s"
    methods: dict[str, Callable[[TeacherData], tuple[Any, int]]] = {
        "`ShallowNetRegressor`, defaults": _regressor,
        "`MLPRegressor`, Adam": lambda data: _perceptron(data, 1),
        "`MLPRegressor`, Adam, 4× the neurons": lambda data: _perceptron(data, 4),
        "`MLPRegressor`, L-BFGS": lambda data: _perceptron(data, 1, solver="lbfgs"),
        "Newton from the tensor start": _from_tensor,
        "Newton from a random start, true signs": lambda data: _from_random(data, True),
        "Newton from a random start, random signs": lambda data: _from_random(data, False),
    }
    for fraction, count in (0.0, len(methods)), (0.05, 2):
        for name, method in list(methods.items())[:count]:
            runs = []
            for seed in range(10):
                data = make_teacher(
                    int(50_000 * scale), 50, 5, signed=True, fraction=fraction, random_state=seed
                )
                started = time.perf_counter()
                model, passes = method(data)
                runs.append((time.perf_counter() - started, passes, _misfit(model, data)))
            seconds, passes, misfit = np.median(runs, axis=0)
            successes = sum(run[2] <= 1.02 for run in runs)
            yield f"{fraction:.0%}", name, str(successes), f"{misfit:.3f}", f"{passes:g}", f"{seconds:.2f}"


def network_store(scale: float) -> Table:
    """4 GiB float32 Zarr stores with 64 columns and 8 neurons."""
    yield "data", "method", "weights' error", "RMSE / noise", "wall s", "CPU s", "peak MiB", "passes"
    for label, method, recipe in (
        ("clean", "tensor_init, the paper's setting", {}),
        ("5% bad rows, biases", "ShallowNetRegressor, defaults", {"fraction": 0.05, "bias": 1.0}),
    ):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "data.zarr"
            data = make_teacher(
                int(2**24 * scale), 64, 8, dtype=np.float32, store=path, random_state=0, **recipe
            )
            result = measure(method, str(path / "X"), 1 if recipe else 3, str(path / "y"))
            if not recipe:
                yield label, "plain covariance of X", "", "", *measure("plain", str(path / "X"), 3).costs()
        network = result.estimate
        yield (
            label,
            method,
            f"{data.error(network.weights):.4f}",
            f"{_misfit(network, data):.4f}",
            *result.costs(),
        )


TABLES = start, solvers, noise, masks, pruning, rivals, network_store
