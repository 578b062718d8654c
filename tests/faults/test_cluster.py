"""Fits on a real scheduler and worker processes, on loopback."""

import io
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from unittest.mock import patch

import dask
import dask.array as da
import numpy as np
import pandas as pd
import psutil
import pytest
import zarr
from batches import BETWEEN, batches
from children import in_child, start_method
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from planted import factor, holed, low_rank, of_all_sizes, planted, sites
from reductions import Summed
from series import eventful, logbook
from teachers import teacher
from threadpoolctl import threadpool_info, threadpool_limits

import streamrobust
from streamrobust import (
    Monitor,
    PerCategory,
    RobustCovariance,
    RobustLinearRegression,
    RobustPCA,
    ShallowNetRegressor,
    cli,
    load,
    open_data,
    scan,
)
from streamrobust._engine.passes import Passes

X = planted("spike 4", n=60_000, d=12).X


@pytest.fixture(scope="module")
def cluster():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    # The scheduler shares this process, and its log of recent messages would count as the client's memory.
    settings = {
        "distributed.admin.low-level-log-length": 0,
        "distributed.worker.multiprocessing-method": start_method(),
    }
    with (
        patch.dict(os.environ),  # Dask sets variables here that would slow all later processes
        dask.config.set(settings),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
    ):
        yield cluster


@pytest.fixture
def store(tmp_path):
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(5000, 12))
    return tmp_path / "x.zarr"


def fit(data, **options):
    return RobustCovariance(sample_size=10_000, random_state=3, **options).fit(data)


def test_workers_apply_the_fences_as_threads_do(cluster, tmp_path):
    rows, bad = of_all_sizes(40_000, 4)
    zarr.create_array(tmp_path / "x.zarr", data=rows, chunks=(5000, 4))
    local = fit(tmp_path / "x.zarr", model="heavy-tailed")
    with Client(cluster):
        remote = fit(tmp_path / "x.zarr", model="heavy-tailed")
    assert_array_equal(remote.covariance_, local.covariance_)
    assert factor(remote.covariance_, rows[~bad]) < 2


def test_workers_transform_skewed_columns_as_threads_do(cluster, tmp_path):
    rows = np.exp(np.random.default_rng(0).standard_normal((20_000, 3)))
    zarr.create_array(tmp_path / "x.zarr", data=rows, chunks=(5000, 3))
    local = fit(tmp_path / "x.zarr", power_transform=True)
    with Client(cluster):
        remote = fit(tmp_path / "x.zarr", power_transform=True)
    assert_array_equal(remote.covariance_, local.covariance_)
    assert_allclose(remote.covariance_, np.cov(rows[remote.predict(rows) == 1].T))
    assert not remote.powers_.any()


def test_workers_see_to_cells_as_threads_do(cluster, tmp_path):
    path, options = tmp_path / "x.parquet", {"nan_policy": "use", "flag_cells": True}
    frame = pd.DataFrame(holed(np.where(np.eye(60_000, 12, dtype=bool), 1e4, X), 0.05)).add_prefix("c")
    frame.assign(id=frame.index.astype(str)).to_parquet(path, row_group_size=9000)
    data = open_data(path, columns=list(frame))
    (local := fit(data, **options)).save(tmp_path / "m")
    lines, filled = local.explain(data, top=50), local.impute(data).compute()
    with Client(cluster), get_task_stream() as tasks:
        remote = fit(data, **options)
        assert remote.explain(data, top=50).equals(lines)
    assert tasks.data
    assert_array_equal(remote.covariance_, local.covariance_)
    line = ["impute", str(tmp_path / "m"), str(path), "--out", str(out := tmp_path / "f.parquet")]
    cli.app([*line, "--scheduler", cluster.scheduler_address], standalone_mode=False)
    assert_allclose(pd.read_parquet(out, columns=list(frame)), filled)
    assert pd.read_parquet(out).id.tolist() == list(frame.index.astype(str))


def test_workers_watch_rows_in_time_order_as_threads_do(cluster, tmp_path):
    healthy, new = tmp_path / "healthy.parquet", tmp_path / "new.parquet"
    logbook(3000).to_parquet(healthy, row_group_size=700)
    eventful().to_parquet(new, row_group_size=601)
    local = Monitor(time="at").fit(logbook(3000))
    scores, episodes = local.decision_function(eventful()), local.episodes(eventful())
    with Client(cluster), get_task_stream() as tasks:
        remote = Monitor(time="at").fit(healthy)
        assert_allclose(remote.decision_function(new).compute(), scores, atol=1e-9)
        pd.testing.assert_frame_equal(remote.episodes(new), episodes)
    assert tasks.data
    assert len(episodes) >= 3


def test_workers_serve_streams_categories_and_wide_rows_as_threads_do(cluster, store, tmp_path):
    frame, path = sites(20_000)[0], tmp_path / "sites.parquet"
    frame.to_parquet(path, row_group_size=3000)
    shifts = tmp_path / "shifts.parquet"
    frame[:3000].assign(shift=np.arange(3000) % 2).to_parquet(shifts, row_group_size=700)
    wide = zarr.create_array(
        tmp_path / "wide.zarr", data=low_rank(2100, 520, "cluster")[0], chunks=(700, 520)
    )
    weights = zarr.create_array(tmp_path / "w.zarr", data=np.arange(60_000) % 3, chunks=(7000,))

    def results():
        stream = RobustCovariance(batch_size=700, sample_size=5000).fit(store, sample_weight=weights)
        by_site = PerCategory(RobustCovariance(sample_size=2000), by="site").fit(path)
        yield stream.compare(store)["score"]
        yield stream.partial_fit(store).covariance_
        yield by_site.mahalanobis(path).compute()
        yield PerCategory(RobustCovariance(), by=["site", "shift"]).fit(shifts).mahalanobis(shifts).compute()
        yield RobustPCA(3, sample_size=400).fit(wide).components_
        yield scan(store, reference=store, memory_limit="10MB").scores.compute()

    local = list(results())
    with Client(cluster):
        for remote, expected in zip(results(), local, strict=True):
            assert_array_equal(remote, expected)


def test_workers_fit_a_regression_as_threads_do(cluster, tmp_path):
    site = np.where(np.arange(len(X)) < 20, "rare", "usual")
    frame = pd.DataFrame({"a": X[:, 0], "site": site, "w": np.arange(len(X)) % 3 + 1})
    frame.to_parquet(path := tmp_path / "t.parquet", row_group_size=9000)
    y = da.from_array(X[:, 0] + X[:, 1] + 30 * (site == "rare"), 7000)

    def results():
        model = RobustLinearRegression(categorical=["site"]).fit(path, y, "w")
        return model.summary(), model.predict(path).compute()

    expected = results()
    with Client(cluster), get_task_stream() as stream:
        found = results()
    assert len({task["worker"] for task in stream.data}) == 2
    for pair in zip(found, expected, strict=True):
        assert_allclose(*pair, rtol=1e-9)


def test_workers_give_the_threads_results(cluster, store, tmp_path):
    case = teacher(50_000)
    pd.DataFrame(case.X).add_prefix("c").to_parquet(tmp_path / "x.parquet", row_group_size=9000)

    def results():
        network = ShallowNetRegressor(random_state=0).fit(tmp_path / "x.parquet", da.from_array(case.y, 7000))
        model = fit(store)
        return model.covariance_, model.predict(store).compute(), network.network_.weights

    expected = results()
    with Client(cluster), get_task_stream() as stream:
        found = results()
    assert len({task["worker"] for task in stream.data}) == 2
    for pair in zip(found, expected, strict=True):
        assert_array_equal(*pair)


def test_workers_find_the_clusters_and_alarms_that_memory_does(cluster, tmp_path):
    rows = batches("t", 30_000)[0].to_numpy()
    zarr.create_array(path := tmp_path / "batches.zarr", data=rows, chunks=(2500, 6))

    def results(data):
        model = fit(data, min_separation=BETWEEN, false_alarm_rate=0.01)
        members = [one.contains(data) for one in model.clusters_]
        answers = dask.compute(model.p_values(data), model.predict(data), members)
        return model.clusters_, model.correlation_, *answers

    expected = results(rows)
    with Client(cluster), get_task_stream() as stream:
        found = results(path)
    assert len({task["worker"] for task in stream.data}) == 2
    assert [one.dropped for one in found[0]] == [True, False, True]
    assert found[0] == expected[0]
    for pair in zip(found[1:], expected[1:], strict=True):
        assert_allclose(*pair, atol=1e-12)


def test_the_commands_take_a_scheduler(cluster, store, tmp_path, monkeypatch):
    def printed(line):
        assert "distributed" not in sys.modules
        with redirect_stdout(io.StringIO()) as out:
            cli.app(line, standalone_mode=False)
        return out.getvalue()

    def run(*words):
        line = [*words, "--json", "--scheduler", cluster.scheduler_address]
        return json.loads(in_child(partial(printed, line)))

    monkeypatch.chdir(tmp_path)
    before = cluster.scheduler.n_tasks
    fitted = run("covariance", "x.zarr", "--out", "m", "--sample-size", "10000", "--random-state", "3")
    assert_array_equal(load(tmp_path / "m").covariance_, fit(store).covariance_)
    applied = run("apply", "m", "x.zarr", "--out", "r", "--p-values", "--clusters")
    result = zarr.open_group(tmp_path / "r", mode="r")
    assert applied["n_outliers"] == fitted["n_outliers"] == (result["p_value"][:] == 0).sum()
    assert np.bincount(result["cluster"][:] + 1)[1:].tolist() == [one["n_rows"] for one in fitted["clusters"]]
    assert cluster.scheduler.n_tasks > before


@pytest.mark.parametrize("estimator", [RobustCovariance, Monitor])
def test_workers_send_a_table_its_rows_in_order(estimator, cluster, tmp_path):
    estimator().fit(X[:1000, :2]).save(tmp_path / "m")
    zarr.create_array(tmp_path / "x.zarr", data=X[:, :2], chunks=(4000, 2))
    line = ["apply", str(tmp_path / "m"), str(tmp_path / "x.zarr"), "--memory-limit", "2MB", "--out"]
    cli.app([*line, str(tmp_path / "local.csv")], standalone_mode=False)
    with Client(cluster), get_task_stream() as stream:
        cli.app([*line, str(tmp_path / "remote.csv")], standalone_mode=False)
    assert len({task["key"][0] for task in stream.data if isinstance(task["key"], tuple)}) > 1  # waves
    assert (tmp_path / "remote.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()


def test_a_worker_killed_in_mid_pass_changes_nothing(cluster, store, tmp_path):
    def deadly(block, block_id=None):
        if block_id == (5, 0) and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    expected = fit(da.from_zarr(store))
    with Client(cluster) as client:
        found = fit(da.from_zarr(store).map_blocks(deadly, meta=X[:0]))
        client.wait_for_workers(2)
    assert (tmp_path / "killed").exists()
    assert_array_equal(found.covariance_, expected.covariance_)


def test_a_path_that_workers_cannot_see_is_not_read_as_zeros(cluster, store):
    source = open_data(store)
    store.rename(store.with_name("elsewhere"))
    with Client(cluster), pytest.raises(FileNotFoundError, match="workers read it"):
        (data := Passes(source, 10**8))._reduce(data._layout, Summed(lambda batch: 1), None)


def test_blas_is_held_and_restored_on_workers_and_for_two_fits_at_once(cluster, store):
    def threads(*_):
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    with Client(cluster) as client:
        fit(store)
        client.run(lambda: threadpool_limits(2, "blas") and None)
        before = client.run(threads)
        assert set(Passes(open_data(store), 10**8).reduce(Summed(threads))) == {1}
        assert client.run(threads) == before
        assert all(max(counts) == 2 for counts in before.values())
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as pool:
        before = threads()
        assert_array_equal(*(model.covariance_ for model in pool.map(fit, [store, store])))
        assert threads() == before


def test_memory_is_flat_from_pass_to_pass(cluster, tmp_path):
    """One copy of the parameters left by each pass would come to 43 MB."""

    def resident():
        return psutil.Process().memory_info().rss

    zarr.create_array(tmp_path / "x.zarr", data=X[:, :1], chunks=(30_000, 1))
    with Client(cluster) as client:
        data, sizes = Passes(open_data(tmp_path / "x.zarr"), 10**8), []
        assert len(data._layout.tasks) == 2
        for number in range(1, 81):
            data.reduce(Summed(partial(lambda matrix, batch: matrix * batch.x[0, 0], np.ones((300, 300)))))
            if number in (20, 80):
                sizes.append([resident(), *client.run(resident).values()])
    assert (np.subtract(*sizes[::-1]) < 10e6).all()


def test_a_pass_over_10_tb_has_few_tasks(monkeypatch):
    sizes = []
    monkeypatch.setattr(
        "streamrobust._engine.passes.run_graph", lambda graph, *_: sizes.append(len(graph)) or []
    )
    array = zarr.create_array({}, shape=(4 * 10**10, 64), chunks=(2**15, 64), dtype="f4")
    (data := Passes(open_data(array), 10**9))._run(data._layout, len, None, slice(0, 10**6), "")
    assert 8000 < sizes[0] <= 20_000


@pytest.mark.parametrize("writable", [True, False])
def test_several_processes_start_on_a_cold_or_unwritable_cache(writable, tmp_path):
    package = shutil.copytree(
        os.path.dirname(streamrobust.__file__),
        tmp_path / "streamrobust",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    if not writable:  # a file in each cache folder's place stops root too
        (package / "_kernels" / "__pycache__").touch()
        (tmp_path / "home").touch()
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home")}
    code = (
        "from streamrobust._kernels import rows as k; print(k.__file__, k.complete_rows(k.np.eye(2)).sum())"
    )
    options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "text": True}
    for process in [
        subprocess.Popen([sys.executable, "-c", code], **options) for _ in range(1 + 2 * writable)
    ]:
        assert process.communicate()[0] == f"{package / '_kernels' / 'rows.py'} 2\n"
    assert any(tmp_path.rglob("*.nbi")) == writable
