"""Rows in time order, with planted faults."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

SETTLED = 1000  # rows, after which a series has forgotten its start
EVENTS = [(500, 700, "shift", "b"), (1200, 1400, "stuck", "c"), (2000, 2300, "silent", "d")]


def wandering(n, d=4, memory=0.8, seed=0):
    """Each column has variance 1, and the autocorrelation `memory`."""
    noise = np.random.default_rng(seed).standard_normal((SETTLED + n, d))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[SETTLED:]


def logbook(n, seed=0):
    """Four sensors, with a time in "at" for each minute."""
    frame = pd.DataFrame(wandering(n, seed=seed), columns=list("abcd"))
    return frame.assign(at=pd.date_range("2026-01-01", periods=n, freq="min"))


def eventful(n=3000, seed=1):
    """A logbook with the `EVENTS`."""
    frame = logbook(n, seed)
    frame.loc[500:699, "b"] += 8
    frame.loc[1200:1399, "c"] = frame.loc[1200, "c"]
    frame.loc[2000:2299, "d"] = np.nan
    return frame


def alarm_share(monitor, rows):
    return float((monitor.predict(rows) == -1).mean())
