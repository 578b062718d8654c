"""A trace keeps each bucket's extremes, however the rows are cut."""

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from streamrobust import Monitor, open_data
from streamrobust._engine.passes import Passes
from streamrobust._report.traces import (
    EXCERPT_BUCKETS,
    SCORE_BUCKETS,
    Excerpt,
    TracingExcerpts,
    TracingScores,
)


@pytest.mark.parametrize("chunk_rows", [997, 15_000])
def test_no_spike_is_lost(chunk_rows):
    X = np.random.default_rng(0).standard_normal((10 * SCORE_BUCKETS, 2))
    monitor = Monitor().fit(X[:1000])
    X[2991, 1] = -500
    X[2992, 1] = np.nan
    data = Passes(open_data(zarr.create_array({}, data=X, chunks=(chunk_rows, 2))), 10**8)

    scores = data.reduce(TracingScores(monitor._fitted.watch, monitor._fitted.threshold(), len(X))).result
    sizes = -monitor.score_samples(X).reshape(-1, 10)
    assert_allclose(np.expm1(scores.trace.highs[:, 0]), sizes.max(1))
    assert_array_equal(scores.trace.places[:, 0], np.arange(0, len(X), 10) + sizes.argmax(1))

    stop = 2000 + 5 * EXCERPT_BUCKETS
    trace = data.reduce(TracingExcerpts((Excerpt(2000, stop, (1,)),), 2)).traces[0]
    cells = X[2000:stop, 1].reshape(-1, 5)
    assert_array_equal(trace.lows[:, 0], np.nanmin(cells, 1))
    assert_allclose(trace.means[:, 0], np.nanmean(cells, 1))
