"""A `Monitor`'s false alarms, what it finds in two plants' records, and what its scores cost."""

import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import Table, fit, pinned
from ratios import in_turn
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

from streamrobust import Monitor

RATES = 0.01, 0.001
N_COLUMNS, N_NEW = 10, 20_000
BURN_IN = 1000  # rows, after which an autoregression has forgotten its start
PERIOD = 500  # rows in a cycle
TENNESSEE_ONSET = 160  # the first faulty row of each run but the normal one
SKAB_HEALTHY = 400  # rows at the start of each run, as in SKAB's own notebooks
WIDTHS = 4, 16, 64, 200
N_FITTED, N_CELLS = 20_000, 16_000_000  # for the cost: the rows fitted, and the cells scored


def _fit(rows: Any, **options: Any) -> Monitor:
    with warnings.catch_warnings(action="ignore"):
        return Monitor(progress=False, **options).fit(rows)


def _autoregression(rho: float, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    return lfilter([1], [1, -rho], rng.standard_normal((BURN_IN + n_rows, N_COLUMNS)), axis=0)[BURN_IN:]


def _cycle(n_rows: int, rng: np.random.Generator) -> np.ndarray:
    angles = 2 * np.pi * (np.arange(n_rows)[:, None] / PERIOD + rng.random(N_COLUMNS))
    return _autoregression(0.5, n_rows, rng) + 5 * np.sin(angles)


def _two_states(n_rows: int, rng: np.random.Generator) -> np.ndarray:
    is_second = np.arange(n_rows)[:, None] % PERIOD < PERIOD / 5
    return _autoregression(0.5, n_rows, rng) + is_second * rng.normal(0, 5, N_COLUMNS)


def monitor_alarms(scale: float) -> Table:
    """The share of 20,000 new healthy rows × 10 that is flagged: the mean of ten fits, and the largest."""
    yield "rows", "fitted", *(f"at {rate:.1%}" for rate in RATES), "episodes at 1.0%, mean"
    for name, n_fitted, draw in (
        ("independent", 1000, partial(_autoregression, 0)),
        ("autocorrelation 0.8", 1000, partial(_autoregression, 0.8)),
        ("autocorrelation 0.95", 1000, partial(_autoregression, 0.95)),
        ("autocorrelation 0.99", 5000, partial(_autoregression, 0.99)),
        (f"a sine of {PERIOD} rows", 5000, _cycle),
        (f"a second state for {PERIOD // 5} rows in {PERIOD}", 5000, _two_states),
        ("a random walk", 5000, partial(_autoregression, 1)),
    ):
        shares, n_episodes = [], []
        for seed in range(max(round(10 * scale), 1)):
            fitted, new = np.split(draw(n_fitted + N_NEW, np.random.default_rng(seed)), [n_fitted])
            monitors = [_fit(fitted, false_alarm_rate=rate) for rate in RATES]
            shares.append([np.mean(monitor.predict(new) == -1) for monitor in monitors])
            n_episodes.append(len(monitors[0].episodes(new)))
        figures = (f"{column.mean():.2%}, {column.max():.2%}" for column in np.transpose(shares))
        yield name, f"{n_fitted:,}", *figures, f"{np.mean(n_episodes):.1f}"


def tennessee(scale: float, path: Path) -> Table:
    """The Tennessee Eastman process, at a `false_alarm_rate` of 1%."""
    yield "method", "faulty rows flagged", "normal rows flagged", "faults with most rows flagged"
    with np.load(path / "tennessee.npz") as plant:
        train, runs = plant["train"], plant["test"]
    for model in _fit(train), fit(train, false_alarm_rate=0.01):
        alarms = np.array([model.predict(run) == -1 for run in runs])
        found = alarms[1:, TENNESSEE_ONSET:].mean(1)
        yield (
            f"`{type(model).__name__}`",
            f"{found.mean():.1%}",
            f"{alarms[0].mean():.1%}",
            f"{np.sum(found > 0.5)} of {len(found)}",
        )


def _skab_figures(alarms: list[np.ndarray], labels: list[np.ndarray]) -> tuple[str, ...]:
    flagged, faulty = np.concatenate(alarms), np.concatenate(labels)
    f1 = 2 * np.sum(flagged & faulty) / (flagged.sum() + faulty.sum())
    return f"{f1:.2f}", f"{flagged[faulty].mean():.1%}", f"{flagged[~faulty].mean():.1%}"


def skab(scale: float, path: Path) -> Table:
    """SKAB, at a `false_alarm_rate` of 1%."""
    yield "method", "F1", "faulty rows flagged", "normal rows flagged", "episodes"
    labels, monitored, row_by_row, n_episodes = [], [], [], 0
    for _, run in pd.read_parquet(path / "skab.parquet").groupby("run"):
        rows = run.drop(columns=["anomaly", "run"]).set_index("datetime")
        healthy, new = rows[:SKAB_HEALTHY], rows[SKAB_HEALTHY:]
        labels.append(run["anomaly"].to_numpy()[SKAB_HEALTHY:] > 0)
        monitor = _fit(healthy)
        monitored.append(np.asarray(monitor.predict(new)) == -1)
        n_episodes += len(monitor.episodes(new))
        with warnings.catch_warnings(action="ignore"):
            row_by_row.append(np.asarray(fit(healthy, false_alarm_rate=0.01).predict(new)) == -1)
    yield "`Monitor`", *_skab_figures(monitored, labels), f"{n_episodes} in {len(labels)} runs"
    yield "`RobustCovariance`", *_skab_figures(row_by_row, labels), ""


def monitor_cost(scale: float) -> Table:
    """Gaussian rows in memory, on one core. Each ratio is a CPU time over `RobustCovariance.predict`'s."""
    yield "rows × columns", "`RobustCovariance.predict`, CPU s", "`Monitor.predict`", "`Monitor.episodes`"
    for d in WIDTHS:
        n_new = int(scale * N_CELLS / d)
        fitted, new = np.split(np.random.default_rng(0).standard_normal((N_FITTED + n_new, d)), [N_FITTED])
        monitor = _fit(fitted)
        works = [partial(method, new) for method in (fit(fitted).predict, monitor.predict, monitor.episodes)]
        with pinned(1), threadpool_limits(1):
            plain, *ours = in_turn(works, 5, time.process_time)
        yield f"{n_new:,} × {d}", f"{plain:.3g}", *(f"{seconds / plain:.1f}" for seconds in ours)


TABLES = monitor_alarms, tennessee, skab, monitor_cost
