import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from operator import add

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from planted import counted
from reductions import Summed
from threadpoolctl import threadpool_info, threadpool_limits

from streamrobust import open_data
from streamrobust._engine import tree
from streamrobust._engine.layout import MAX_TASKS, plan
from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.rowwise import map_rows
from streamrobust._fit.sample import draw_sample
from streamrobust._formats.zarr_loops import read_slice

X = np.random.default_rng(0).standard_normal((30_011, 5))
MB = 10**6


collect = Summed(lambda batch: [np.column_stack([batch.first_row + np.arange(len(batch.x)), batch.x])])


class Bracketed(str):
    def __add__(self, other):
        return Bracketed(f"({self} {other})")


@given(st.integers(1, 70), st.sets(st.integers(1, 69)))
def test_the_tree_has_one_shape_for_any_division_into_tasks(n, cuts):
    leaves = [tree.Subtree(i, 1, Bracketed(i)) for i in range(n)]
    parts = [tree.merge(leaves[i:j], add) for i, j in pairwise([0, *sorted(cuts), 70])]
    whole = tree.total(tree.merge(leaves, add), add)
    assert tree.total(tree.merge((subtree for part in parts for subtree in part), add), add) == whole
    assert whole.replace("(", "").replace(")", "").split() == list(map(str, range(n)))


@given(st.integers(200, 40_000), st.integers(1, 5), st.sampled_from(["zarr", "dask"]))
def test_every_row_is_seen_once_in_order_for_any_chunking(height, width, kind):
    array, passes = (
        counted(X, (height, width)) if kind == "zarr" else (da.from_array(X, (height, width)), None)
    )
    pieces = Passes(open_data(array), 64 * MB).reduce(collect)
    assert_array_equal(np.vstack(pieces), np.column_stack([np.arange(len(X)), X]))
    assert passes is None or passes() == 1


def test_sums_are_the_same_to_the_bit_for_any_threads_and_memory():
    array, _ = counted(X, (1100, 5))
    sums = set()
    for threads, limit in (1, 512 * MB), (2, 512 * MB), (7, 512 * MB), (2, 2 * MB):
        with dask.config.set(num_workers=threads):
            sums.add(Passes(open_data(array), limit).reduce(Summed(lambda batch: batch.x.sum(0))).tobytes())
    assert len(sums) == 1


def test_tall_column_chunks_are_read_in_parts_with_a_warning():
    wide = np.tile(X, (1, 8))
    array, passes = counted(wide, (len(X), 1))
    with pytest.warns(UserWarning, match="decodes each chunk 5 times"):
        data = Passes(open_data(array), 16 * MB)
    assert_array_equal(np.vstack(data.reduce(collect))[:, 1:], wide)
    assert passes() == 5


def test_a_chunk_too_large_names_a_limit_that_does():
    array, passes = counted(X, X.shape)
    with pytest.raises(ValueError, match="Set it to '4MB' or more, or use smaller chunks"):
        Passes(open_data(array), 3 * MB)
    assert passes() == 0
    Passes(open_data(array), 4 * MB).reduce(collect)
    assert passes() == 1


def test_threads_and_tasks_are_bounded_for_a_huge_store():
    source = open_data(zarr.create_array({}, shape=(10**10, 64), chunks=(2**17, 64), dtype="f4"))
    layout = plan(source, 512 * MB, threads=64)
    assert layout.threads == 2
    assert len(layout.tasks) == MAX_TASKS
    assert all(a.stop == b.starts[0] for a, b in pairwise(layout.tasks))


def test_unknown_chunk_sizes_cost_one_pass_and_leave_the_array_alone():
    lazy = da.from_array(X, (1000, 2))
    lazy = lazy[lazy[:, 0] > 2.9]  # leaves some blocks empty
    data = Passes(open_data(lazy), 64 * MB)
    assert_array_equal(np.vstack(data.reduce(collect))[:, 1:], X[X[:, 0] > 2.9])
    assert data.n_passes == 2
    assert np.isnan(lazy.shape[0])


def test_wrongly_declared_chunks_are_refused():
    lazy = da.from_array(X, (1000, 5)).map_blocks(lambda block: block[1:], dtype=float)
    with pytest.raises(ValueError, match="not the number that its chunks declare"):
        Passes(open_data(lazy), 64 * MB).reduce(collect)


def test_blas_has_one_thread_in_a_pass_and_is_restored_after_a_failure():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def failing(batch):
        both.wait(10)
        time.sleep(0.2 if batch.first_row else 0)  # the other task is still at work when the first one fails
        raise ZeroDivisionError(threads())

    both = threading.Barrier(2)
    with threadpool_limits(2, "blas"), dask.config.set(num_workers=2):
        before = threads()
        with pytest.raises(ZeroDivisionError, match=r"^\{1\}"):
            Passes(open_data(da.from_array(X, (16_384, 5))), 64 * MB).reduce(Summed(failing))
        assert threads() == before


@pytest.mark.parametrize("options", [{}, {"shards": (6000, 5)}, {"zarr_format": 2}])
def test_a_store_reads_alike_on_any_thread_and_within_an_event_loop(options, tmp_path):
    array = zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(3000, 5), **options)

    def read():
        return read_slice(array, np.s_[2999:20_000, 1:4])

    async def within_a_loop():
        return read()

    with ThreadPoolExecutor(1) as pool:
        for rows in read(), pool.submit(read).result(), pool.submit(asyncio.run, within_a_loop()).result():
            assert_array_equal(rows, X[2999:20_000, 1:4])


def test_progress_rises_to_the_end_of_a_pass():
    told = []
    Passes(open_data(X), 64 * MB, report=lambda *args: told.append(args)).reduce(collect)
    assert told == [("pass 1: test", share) for share in (0, 0.25, 0.5, 0.75, 1)]


def test_the_sample_is_uniform_complete_and_free_of_the_chunking():
    rows = np.column_stack([np.arange(len(X)), X])
    rows[::3, 2] = np.nan
    first, second = (
        draw_sample(Passes(open_data(a), 64 * MB), 0.2, 5) for a in (rows, da.from_array(rows, 777))
    )
    assert_array_equal(first.rows, second.rows)
    assert first.n_counted == 20_007
    assert not np.isnan(first.rows).any()
    assert abs(np.histogram(first.rows[:, 0], 4)[0] - 1000).max() < 100


@pytest.mark.parametrize("function", [np.negative, lambda rows: rows[:, 0]])
def test_row_results_are_lazy_but_for_data_in_memory(function):
    array, passes = counted(X, (999, 2))
    unknown = da.from_array(X, (999, 2))[da.ones(len(X), dtype=bool, chunks=999)]
    results = [map_rows(open_data(data), function, 64 * MB) for data in (X, array, unknown)]
    assert [type(result) for result in results] == [np.ndarray, da.Array, da.Array]
    assert passes() == 0
    for result in results:
        assert_array_equal(np.asarray(result), function(X))
    assert passes() == 1


def test_memory_limits_are_sizes_or_byte_counts():
    assert [parse_memory(limit) for limit in ("512MB", "2 GiB", 1000, "1000")] == [
        512 * MB,
        2**31,
        1000,
        1000,
    ]
    for limit in "lots", "", 0, -5, None, True, np.nan, np.inf:
        with pytest.raises(ValueError, match="memory_limit must be"):
            parse_memory(limit)
