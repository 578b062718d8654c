"""Watch a plant's sensors: fit on a healthy week, save the monitor, and list the next day's events."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from streamrobust import Monitor, load

DAY = 1440  # rows, one a minute
rng = np.random.default_rng(0)
times = pd.date_range("2026-03-01", periods=8 * DAY, freq="min", name="at")
log = pd.DataFrame(rng.standard_normal((len(times), 3)), times, ["flow", "heat", "load"]).ewm(5).mean()
log["heat"] += np.sin(2 * np.pi * np.arange(len(log)) / DAY)  # a daily cycle, which is no fault

log.loc["2026-03-08 06:00":"2026-03-08 06:59", "flow"] += 3
log.loc["2026-03-08 12:00":"2026-03-08 12:29", "heat"] = log.loc["2026-03-08 12:00", "heat"]
log.loc["2026-03-08 18:00":"2026-03-08 19:59", "load"] = np.nan

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    log[:-DAY].to_parquet(folder / "week.parquet")
    log[-DAY:].to_parquet(folder / "today.parquet")

    Monitor(false_alarm_rate=0.01, time="at").fit(folder / "week.parquet").save(folder / "monitor.zarr")

    monitor = load(folder / "monitor.zarr")
    for event in monitor.episodes(folder / "today.parquet").itertuples():
        print(f"{event.start_time:%H:%M} to {event.stop_time:%H:%M}: {event.kind}, in {event.columns[0]}")
