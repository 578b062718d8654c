"""The clusters in the summary of `covariance`, and the further fields of `apply`."""

import io
import json
import re
import sys

import numpy as np
import pandas as pd
import pytest
import zarr
from batches import BETWEEN, batches
from numpy.testing import assert_allclose, assert_array_equal

from streamrobust import RobustCovariance, load

HOSTILE = "\x1b[2J[red]\n\u202e, débit"
FIELDS = ["score", "distance", "outlier", "missing"]
FRAME, NUMBERS = batches(names=["a", "b", "c", HOSTILE, "e", "f"])
FIT = f"covariance x.parquet --out m --min-separation {BETWEEN}"


@pytest.fixture(autouse=True)
def table(tmp_path):
    FRAME.to_parquet(tmp_path / "x.parquet")


@pytest.fixture(scope="module")
def model():
    return RobustCovariance(min_separation=BETWEEN, false_alarm_rate=0.01).fit(FRAME)


def test_the_json_summary_lists_the_models_clusters(run):
    clusters = json.loads(run(f"{FIT} --json")[1])["clusters"]
    assert [(c["columns"], c["dropped"]) for c in clusters] == [
        ([HOSTILE], True),
        (["f"], False),
        (["a"], True),
    ]
    names = "n_rows", "share", "separation", "columns", "dropped"
    assert clusters == [{name: getattr(c, name) for name in names} for c in load("m").clusters_]


def test_the_text_summary_has_a_line_for_each_and_names_stay_text(run):
    code, out, _ = run(FIT)
    assert code == 0
    assert "clusters    3\n" in out
    assert out.replace("\n", "").isprintable()
    lines = [line.split(maxsplit=5) for line in out.splitlines()[-3:]]
    assert [line[4:] for line in lines] == [["yes", repr(HOSTILE)], ["no", "'f'"], ["yes", "'a'"]]
    for number, (line, cluster) in enumerate(zip(lines, load("m").clusters_, strict=True)):
        assert line[:3] == [str(number), f"{cluster.n_rows:,}", f"{cluster.share:.2%}"]
        assert float(line[3]) == pytest.approx(cluster.separation, rel=1e-3)


def test_a_name_beyond_the_terminals_encoding_is_escaped(run, monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        assert run(FIT)[0] == 0
    assert rb"d\xe9bit" in terminal.buffer.getvalue()


def test_columns_without_names_keep_their_positions_in_the_file(run):
    np.save("x.npy", FRAME.to_numpy())
    clusters = json.loads(run("covariance x.npy --out m --columns 5,1,3 --json")[1])["clusters"]
    assert [cluster["columns"] for cluster in clusters] == [[3], [5]]


def test_a_summary_without_clusters_says_so(run):
    np.save("x.npy", FRAME[NUMBERS < 0])
    assert re.search(
        r"clusters +0\n.*\nwritten to +m\n\ncolumn.*\n(\d.*\n){6}$", run("covariance x.npy --out m")[1]
    )


@pytest.mark.filterwarnings("ignore:1 rows hold NaN")
@pytest.mark.parametrize(
    ("out", "flags", "more"),
    [
        ("r.csv", "--p-values", ["p_value"]),
        ("r.parquet", "--clusters", ["cluster"]),
        ("r.zarr", "--clusters --p-values", ["p_value", "cluster"]),
        ("r.csv", "--no-progress", []),
    ],
)
def test_apply_writes_the_further_fields_on_request(out, flags, more, run, model):
    model.save("m")
    X = FRAME.to_numpy(copy=True)
    gap = np.argmax(NUMBERS == 0)
    X[gap, 1] = np.nan
    np.save("x.npy", X)
    summary = json.loads(run(f"apply m x.npy --out {out} --json {flags}")[1])
    if out == "r.zarr":
        result = {name: array[:] for name, array in zarr.open_group(out, mode="r").arrays()}
        assert set(result) == {*FIELDS, *more}
    else:
        result = pd.read_csv(out) if out == "r.csv" else pd.read_parquet(out)
        assert list(result) == FIELDS + more
    members = np.array([cluster.contains(X) for cluster in model.clusters_])
    expected = {
        "score": model.score_samples(X),
        "outlier": model.p_values(X) <= 0.01,
        "p_value": model.p_values(X),
        "cluster": np.where(members.any(0), members.argmax(0), -1),
    }
    for name in "score", "outlier", *more:
        assert_allclose(result[name], expected[name])
    assert_array_equal(np.flatnonzero(result["missing"]), [gap])
    assert summary["n_outliers"] == expected["outlier"].sum() > model.n_outliers_
