"""The commands and `explain` tell rows that lie too far out from the rows of a dropped group."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal
from planted import far_and_grouped

from streamrobust import RobustCovariance, load

FIXTURES = Path(__file__).parent.parent / "fixtures"
X, CAUSE = far_and_grouped()
COUNTS = {"n_outliers": 304, "n_far": 4, "n_grouped": 300}


@pytest.fixture(autouse=True)
def table(tmp_path):
    np.save(tmp_path / "x.npy", X)


@pytest.fixture
def counts(run):
    """The outliers in a command's JSON summary: all, and by cause."""

    def counts(line):
        code, out, err = run(f"{line} --json")
        assert code == 0, err
        names = *COUNTS, "n_by_batch", "n_alarms"
        return {name: count for name, count in json.loads(out).items() if name in names}

    return counts


def causes_by_explain(model, rows):
    """Each row's cause, which is the same on all of its lines."""
    causes = model.explain(rows)[["row", "cause"]].drop_duplicates().set_index("row")["cause"]
    return causes.reindex(range(len(rows)), fill_value="none").tolist()


@pytest.mark.parametrize("command", ["covariance", "pca"])
def test_a_fit_and_its_saved_model_tell_the_planted_causes(command, counts):
    assert counts(f"{command} x.npy --out m") == COUNTS
    assert counts("apply m x.npy --out r.csv --explain") == COUNTS
    assert_array_equal(pd.read_csv("r.csv")["cause"], CAUSE)
    model = load("m")
    assert_array_equal(causes_by_explain(getattr(model, "detector_", model), X), CAUSE)


def test_the_printed_summaries(run):
    lines = "outliers    304\n  too far   4\n  in groups 300\nincomplete  0\n"
    assert lines in run("covariance x.npy --out m")[1]
    assert lines in run("apply m x.npy --out r")[1]


def test_a_zarr_result_names_its_codes_and_top_keeps_the_causes(run, counts):
    run("covariance x.npy --out m")
    run("apply m x.npy --out r.zarr --explain")
    stored = zarr.open_array("r.zarr/cause", mode="r")
    assert_array_equal(np.take(stored.attrs["causes"], stored[:]), CAUSE)
    assert counts("apply m x.npy --out r.parquet --explain --top 20") == {"n_outliers": 304}
    top = pd.read_parquet("r.parquet")
    assert_array_equal(top["cause"], CAUSE[top["row"]])
    assert set(top["cause"]) == {"far", "group"}


def test_an_update_adds_to_the_counts(run, counts):
    np.save("more.npy", far_and_grouped(3000, seed=1)[0])
    run("covariance x.npy --out m")
    assert counts("update m more.npy") == {"n_outliers": 458, "n_far": 8, "n_grouped": 450}


@pytest.mark.filterwarnings("ignore:.*(count as missing|have no model)")
def test_each_category_has_its_own_groups(counts):
    other, other_cause = far_and_grouped(3000, seed=1)
    frame = pd.DataFrame(np.vstack([X, 50 - other, X[:2]]), columns=list("abcdef"))
    frame["site"] = np.repeat(["north", "south", "tiny"], [len(X), len(other), 2])
    frame.to_parquet("x.parquet")
    expected = {"n_outliers": 458, "n_far": 8, "n_grouped": 450}
    cause = [*CAUSE, *other_cause, "none", "none"]
    assert counts("covariance x.parquet --by site --out m") == expected
    assert counts("apply m x.parquet --out r.parquet --explain") == expected
    assert_array_equal(pd.read_parquet("r.parquet")["cause"], cause)
    assert_array_equal(causes_by_explain(load("m"), frame), cause)


def test_a_wide_row_in_two_clusters_counts_once(counts):
    wide, cause = far_and_grouped(3000, 210)
    second = [*np.flatnonzero(cause == "group")[:30], *np.flatnonzero(cause == "none")[:120]]
    wide[second, 1] += 14
    cause[second] = "group"
    np.save("wide.npy", wide)
    expected = {"n_outliers": 274, "n_far": 4, "n_grouped": 270}
    assert counts("covariance wide.npy --out m") == expected
    assert [(c.n_rows, c.dropped) for c in load("m").clusters_] == [(150, True), (150, True)]
    assert counts("apply m wide.npy --out r.csv --explain") == expected
    assert_array_equal(pd.read_csv("r.csv")["cause"], cause)


def test_a_dropped_row_of_a_kept_cluster_lies_too_far_out():
    model = RobustCovariance(min_separation=30).fit(X[CAUSE != "far"])
    lines = model.explain(np.outer([14, 1e4], np.eye(6)[0]), top=2).sort_values("row")
    assert [cluster.dropped for cluster in model.clusters_] == [False]
    assert lines[["cluster", "cause"]].to_numpy().tolist() == [[0, "none"], [0, "far"]]


@pytest.mark.filterwarnings("ignore:1 rows hold NaN")
def test_alarms_and_missing_rows_are_neither_far_nor_grouped(counts):
    assert counts("covariance x.npy --out m --false-alarm-rate 0.01") == COUNTS
    rows = np.vstack([X, np.full(6, np.nan)])
    np.save("new.npy", rows)
    alarms = (load("m").predict(X) == -1) & (CAUSE == "none")
    cause = [*np.where(alarms, "alarm", CAUSE), "none"]
    found = counts("apply m new.npy --out r.csv --explain")
    assert found == COUNTS | {"n_outliers": 304 + alarms.sum(), "n_alarms": alarms.sum()}
    assert 40 < found["n_alarms"] < 70
    assert_array_equal(pd.read_csv("r.csv")["cause"], cause)
    assert_array_equal(causes_by_explain(load("m"), rows), cause)


@pytest.mark.filterwarnings("ignore:.*odd")
def test_the_other_rows_of_an_odd_batch_are_counted_apart(counts):
    rows = X.copy()
    rows[1000:1200, 1] += 1
    np.save("x.npy", rows)
    n_honest = (CAUSE[1000:1200] == "none").sum()
    expected = COUNTS | {"n_outliers": 304 + n_honest, "n_by_batch": n_honest}
    assert counts("covariance x.npy --out m --batch-size 200") == expected


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("covariance-v1.zarr", [[0, 0, 0, 0], [4, 0, 0, 0], [0, 9, 0, 0]]),
        ("covariance-v2.zarr", [[0, 0, 0], [30, 0, 0], [0, 90, 0]]),
    ],
)
def test_a_model_of_an_earlier_format_tells_each_rows_cause(name, rows):
    assert causes_by_explain(load(FIXTURES / name), rows) == ["none", "group", "far"]


def test_an_update_gives_no_counts_that_would_leave_out_the_earlier_rows(counts):
    shutil.copytree(FIXTURES / "covariance-v3.zarr", "m")
    np.save("more.npy", np.ones((4, 3)))
    assert list(counts("update m more.npy")) == ["n_outliers"]
