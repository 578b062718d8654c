"""The commands and flags for wide tables and for streams."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from planted import low_rank, sites, topics

from streamrobust import RobustCovariance, load, scan


def test_a_stream_is_fitted_compared_and_updated(run):
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((12_000, 3)), columns=list("abc"))
    frame.loc[11_200:11_399, "b"] += 1
    for name, rows in {"old": frame[:10_000], "good": frame[10_000:11_000], "bad": frame[11_000:]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    assert "odd batches 0" in run("covariance old.csv --out m --batch-size 200")[1]
    assert run("compare m good.csv --fail-if-odd")[0] == run("compare m bad.csv")[0] == 0
    code, out, _ = run("compare m bad.csv --fail-if-odd")
    assert code == 1
    assert re.search(r"\n +200 +400 +[\d.]+ +'b'\n$", out)
    (odd,) = json.loads(run("compare m bad.csv --json")[1])["odd_batches"]
    assert odd["start"] == 200
    assert odd["stop"] == 400
    assert odd["columns"] == ["b"]
    expected = load("m").partial_fit("bad.csv")
    facts = json.loads(run("update m bad.csv --json --memory-limit 100MB")[1])
    assert (facts["n_samples"], len(facts["odd_batches"]), load("m").memory_limit) == (11_000, 1, "512MB")
    assert_array_equal(load("m").covariance_, expected.covariance_)
    assert "too little" in run("update m bad.csv --memory-limit 1kB")[2]
    frame[["a", "b"]].to_csv("short.csv", index=False)
    assert run("update m short.csv")[0] == 2
    assert load("m").n_samples_ == 11_000


def test_a_column_holds_the_weights(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(size=(500, 2)), columns=["a", "b"]).assign(
        **{"n,kg": rng.integers(5, size=500)}
    )
    frame.to_parquet("x.parquet")
    assert run("covariance x.parquet --out m --sample-weight n,kg --model heavy-tailed")[::2] == (0, "")
    assert run("update m x.parquet --sample-weight n,kg --again")[::2] == (0, "")
    assert_allclose(load("m").covariance_, np.cov(frame[["a", "b"]].T, fweights=2 * frame["n,kg"]))


@pytest.mark.filterwarnings("default::UserWarning")
def test_a_model_for_each_site(run):
    frame, bad = sites()
    frame.assign(id=frame.index).to_parquet("x.parquet")
    code, out, err = run("covariance x.parquet --out m --by site --keep id --columns a,b,c,d")
    assert code == 0
    assert err == ""
    assert "categories  3" in out
    frame.loc[0, "site"] = "east"
    frame.loc[1, "a"] = np.nan
    frame.to_csv("new.csv", index=False)
    code, _, err = run("apply m new.csv --out r.parquet --keep site --explain")
    assert "'east' have no model" in err
    result = pd.read_parquet("r.parquet")
    assert result["missing"].sum() == 2
    assert result["site"].tolist() == frame["site"].tolist()
    assert (result["outlier"] != bad).sum() < 5
    assert run("apply m new.csv --out top.csv --top 9")[0] == run("impute m new.csv --out f.csv")[0] == 0
    assert bad[pd.read_csv("top.csv")["row"]].all()
    filled = pd.read_csv("f.csv")
    assert filled.columns.tolist() == list(frame)
    assert filled["site"][0] == "east"
    assert filled["a"].notna().all()
    for line in (
        "update m new.csv",
        "compare m new.csv",
        "covariance x.parquet --out n --by site --sample-weight id",
    ):
        code, _, err = run(line)
        assert code == 2
        assert re.search("each category cannot|does not support sample_weight", err)


def test_principal_components_are_fitted_and_applied(run):
    X, bad, _ = low_rank(100, 150, "off the subspace")
    np.save("x.npy", X)
    facts = json.loads(run("pca x.npy --out m --components 5 --json")[1])
    assert facts["components"] == 5
    assert facts["n_outliers"] == pytest.approx(bad.sum(), abs=2)
    assert run("apply m x.npy --out r.zarr")[0] == 0
    model = load("m")
    result = zarr.open_group("r.zarr", mode="r")
    assert_allclose(result["pc2"], model.transform(X)[:, 1])
    assert_allclose(result["orthogonal_distance"], model.orthogonal_distances(X))
    assert_array_equal(result["outlier"], model.predict(X) == -1)
    assert "n_components must be" in run("pca x.npy --out n --components many")[2]
    assert json.loads(run("covariance x.npy --out c --json")[1])["shrinkage"] == pytest.approx(
        RobustCovariance().fit(X).shrinkage_, rel=1e-3
    )


def test_a_scan_writes_the_most_suspect_texts(run):
    X = topics(2000, 40)[0]
    X[:30, 0] += 1
    frame = pd.DataFrame({"vector": list(X), "text": [f"=text {i}" for i in range(2000)]})
    frame[:500].to_parquet("new.parquet")
    frame[500:].to_parquet("old.parquet")
    code, out, err = run("scan new.parquet --reference old.parquet --out top.csv --top 20 --keep text --json")
    expected = scan(X[:500], reference=X[500:])
    top = pd.read_csv("top.csv")
    assert code == 0
    assert err == ""
    assert json.loads(out)["p_value"] == expected.p_value
    assert_allclose(top["entropy_score"], -np.sort(-expected.scores)[:20])
    assert top["text"].tolist() == [f"'=text {i}" for i in top["row"] if i < 30]
    assert "Name that with --out" in run("scan new.parquet --reference old.parquet --top 5")[2]
