"""The command's flags for reading, and how it behaves as a process."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from streamrobust import RobustCovariance, load
from streamrobust._engine.progress import progress_bar
from streamrobust.datasets import make_corrupted

X = make_corrupted(300, 3, corruption="shift", size=5, random_state=0).X
COMMAND = [sys.executable, "-m", "streamrobust"]


@pytest.mark.filterwarnings("default:.*hold NaN")
def test_the_flags_for_reading_are_kept_with_the_model(run):
    frame = pd.DataFrame(X, columns=["длина", "b", "c"]).astype(object)
    frame.loc[3, "b"] = -9999
    frame.loc[5, "c"] = "n.d."
    frame.to_csv("x.csv", index=False, encoding="cp1251")
    assert run("covariance x.csv --out m --encoding cp1251 --missing-values -9999,n.d.")[0] == 0
    status, _, said = run("apply m x.csv --out r.csv")
    assert status == 0 and "gaps are in the columns 'b', 'c'" in said
    result = pd.read_csv("r.csv")
    assert result.columns.tolist() == ["score", "distance", "outlier", "missing"]
    assert np.flatnonzero(result.missing).tolist() == [3, 5]
    frame.to_csv("x.csv", index=False)
    assert run("apply m x.csv --out again.csv --encoding utf-8 --columns 0,1,2")[0] == 0
    assert Path("again.csv").read_bytes() == Path("r.csv").read_bytes()
    np.save("cube.npy", X.T.reshape(3, 20, 15))
    with zarr.config.set({"default_zarr_format": 2}):
        assert run("convert cube.npy c.zarr --band-axis 0")[0] == 0
    assert_array_equal(zarr.open_array("c.zarr", zarr_format=3), X.reshape(20, 15, 3))


def test_row_groups_are_written_in_order(run, monkeypatch):
    monkeypatch.setattr("streamrobust._io.writers.CHUNK_BYTES", 56_000)
    rows = np.arange(150_000.0).reshape(-1, 3)
    pd.DataFrame(rows, columns=list("abc")).to_parquet("x.parquet", row_group_size=11_000)
    assert run("convert x.parquet c.zarr --memory-limit 1MB")[0] == 0
    copy = zarr.open_array("c.zarr")
    assert copy.nchunks > 5  # more than the row groups,
    assert 11_000 % copy.chunks[0]  # and with other bounds
    assert_array_equal(copy, rows)


def test_sigterm_leaves_no_temporary_file(tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n" + "1,2\n" * 3_000_000)
    line = [*COMMAND, "convert", "x.csv", "c.zarr"]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(line, cwd=tmp_path, env=environment) as process:
        while not list(tmp_path.glob(".c.zarr.partial-*/new")) and process.poll() is None:
            time.sleep(0.001)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert os.listdir(tmp_path) == ["x.csv"]


def test_without_the_compiler(tmp_path):
    np.save(tmp_path / "x.npy", X)
    line = [*COMMAND, "covariance", "x.npy", "--out", "m"]
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    assert not subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, check=True).stderr
    assert_allclose(load(tmp_path / "m").covariance_, RobustCovariance().fit(X).covariance_, rtol=1e-6)


def test_a_log_gets_a_line_now_and_then(capsys, monkeypatch):
    clock = [0]
    monkeypatch.setattr("streamrobust._engine.progress.monotonic", lambda: clock[0])
    with progress_bar(True) as report:
        for clock[0] in range(100):
            report("pass 1", clock[0] / 100)
    lines = capsys.readouterr().err.splitlines()
    assert lines[-3:] == ["pass 1: 61% after 61 s", "pass 1: 91% after 91 s", "done: 100% after 99 s"]
    assert len(lines) == 9
