"""Every leaf gets its own targets, however X and y are stored."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from dask.callbacks import Callback
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from planted import counted
from reductions import Summed

from streamrobust import open_data
from streamrobust._engine.passes import Passes
from streamrobust._engine.targets import aligned
from streamrobust._io.opening import open_targets

TABLE = np.random.default_rng(0).standard_normal((20_011, 4))
X, Y = TABLE[:, :3], TABLE[:, 3]
FORMS = {
    "numpy": lambda array, height: array,
    "zarr": lambda array, height: zarr.create_array({}, data=array, chunks=(height, *array.shape[1:])),
    "dask": lambda array, height: da.from_array(array, (height, 2)[: array.ndim]),
}


def joined(X, y):
    data = Passes(open_data(X), 10**8)
    targets = aligned(open_targets(y), data.source.n_rows, 10**8)
    return np.vstack(data.reduce(Summed(lambda batch: [np.column_stack([batch.x, batch.y])]), targets))


@pytest.mark.parametrize("x_form", FORMS)
@pytest.mark.parametrize("y_form", FORMS)
@settings(max_examples=6)
@given(heights=st.tuples(st.integers(2000, 25_000), st.integers(2000, 25_000)))
def test_any_two_chunkings(x_form, y_form, heights):
    assert_array_equal(joined(FORMS[x_form](X, heights[0]), FORMS[y_form](Y, heights[1])), TABLE)


def test_other_forms_of_y(tmp_path):
    np.save(tmp_path / "y.npy", Y)
    lazy = da.from_array(TABLE, (3000, 3))
    for y in (
        tmp_path / "y.npy",
        np.load(tmp_path / "y.npy", mmap_mode="r"),
        Y.tolist(),
        pd.Series(Y, index=-np.arange(len(Y)) / 2),
        lazy[:, 3:],
        lazy[:, 3][lazy[:, 0] < 99],
        open_data(lazy, columns=[3]),
        open_data(FORMS["zarr"](TABLE, 999), columns=[-1]),
    ):
        assert_array_equal(joined(X, y), TABLE)
    assert_array_equal(np.isnan(joined(X, np.ma.masked_less(Y, 0))[:, 3]), Y < 0)
    assert_array_equal(joined(X.astype("f4"), Y + 1e9)[:, 3], Y + 1e9)


def test_a_chunk_of_y_is_decoded_once_a_task_and_not_once_a_leaf():
    y, passes = counted(np.arange(10.0**6), (10**6,))
    assert_array_equal(joined(np.zeros((10**6, 1)), y)[:, 1], np.arange(10**6))
    assert passes() == len(Passes(open_data(np.zeros((10**6, 1))), 10**8)._layout.tasks)


@pytest.mark.parametrize("shared", [False, True])
def test_a_long_dask_array_runs_in_batches_unless_that_repeats_work(shared, monkeypatch):
    monkeypatch.setattr("streamrobust._engine.passes.GRAPH_BANDS", 3)
    made, graphs = [], []
    lazy = da.from_array(X, (2000, 3)).map_blocks(lambda block: made.append(1) or block, meta=X[:0])
    with Callback(start=graphs.append):
        assert_array_equal(joined(lazy + 0 * lazy.max() if shared else lazy, Y), TABLE)
    assert (len(made), len(graphs)) == (11, 1 if shared else 4)
