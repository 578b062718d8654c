"""`update` counts each row once, with its weight, whatever else happens to the model."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose

from streamrobust import RobustCovariance, cli, load, open_data
from streamrobust._engine.passes import Passes
from streamrobust._fit.parts import fingerprint
from streamrobust._store import files


def part(seed):
    """Rows without tails, none of which is dropped."""
    return pd.DataFrame(np.random.default_rng(seed).uniform(size=(300, 3)), columns=list("abc"))


@pytest.fixture
def model(run):
    RobustCovariance().fit(part(0)).save("m")
    for seed in 1, 2, 3:
        part(seed).to_parquet(f"{seed}.parquet")


def test_a_repeated_part_is_counted_once(run, model):
    assert not json.loads(run("update m 1.parquet --json")[1])["repeated"]
    run("update m 2.parquet")
    load("m").partial_fit(part(3)).save("m", overwrite=True)
    part(1)[::-1].to_csv("copy.csv", index=False)
    stored = Path("m/zarr.json").read_bytes()
    for name in "1.parquet", "copy.csv":
        code, out, err = run(f"update m {name} --json")
        assert code == 0
        assert "already counted" in err
        assert json.loads(out)["repeated"]
    assert Path("m/zarr.json").read_bytes() == stored
    run("update m 1.parquet --again")
    assert load("m").n_samples_ == 1500
    assert load("m").partial_fit(part(1)).n_samples_ == 1800


@pytest.mark.parametrize(
    "options",
    ["--json", "--sample-weight w", "--half-life 100", "--sample-size 0 --checkpoint c", "--nan-policy use"],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_rows_of_the_first_fit_are_counted_once(options, run):
    rows = part(0).assign(w=part(1).a + 1)
    rows.loc[5, "b"] = np.nan
    rows.to_parquet("0.parquet")
    for _ in range(2):  # the second fit resumes any checkpoint
        assert run(f"covariance 0.parquet --out m --columns a,b,c --overwrite {options}")[0] == 0
    assert json.loads(run("update m 0.parquet --json")[1])["repeated"]
    assert load("m").n_samples_ == 300


def test_other_rows_under_the_same_name_are_counted(run, model):
    run("update m 1.parquet")
    edited = part(1)
    edited.loc[117, "b"] += 1e-9
    edited.to_parquet("1.parquet")
    run("update m 1.parquet")
    assert load("m").n_samples_ == 900


def test_only_the_latest_parts_are_recorded(run, model, monkeypatch):
    monkeypatch.setattr("streamrobust._fit.parts.RECORDED_PARTS", 2)
    for seed in 1, 2, 3, 2, 3:
        run(f"update m {seed}.parquet")
    assert load("m").n_samples_ == 1200
    assert len(zarr.open_group("m", mode="r").attrs["parts"]) == 2


@pytest.mark.parametrize(("dtype", "chunk_rows", "gap"), [("f8", 5000, np.nan), ("f4", 700, -np.nan)])
def test_a_fingerprint_never_changes(dtype, chunk_rows, gap):
    """Saved models hold fingerprints."""
    rows = np.arange(15_000, dtype=dtype).reshape(-1, 3)
    rows[7, 1] = gap
    store = zarr.create_array({}, data=rows, chunks=(chunk_rows, 3))
    assert fingerprint(Passes(open_data(store), 10**8)) == "5000:3f08e5e20a508c87"


@pytest.mark.parametrize(("other", "n_rows"), [(2, 900), (1, 600)])
def test_an_update_goes_on_from_one_that_overtook_it(other, n_rows, run, model, monkeypatch):
    save = files.write_model

    def save_after_another_update(*arguments):
        monkeypatch.setattr(files, "write_model", save)
        cli.app(["update", "m", f"{other}.parquet"], standalone_mode=False)
        save(*arguments)

    monkeypatch.setattr(files, "write_model", save_after_another_update)
    code, _, err = run("update m 1.parquet")
    assert code == 0
    assert "begins again" in err
    assert load("m").n_samples_ == n_rows


@pytest.mark.parametrize("way", ["command", "Python", "position"])
def test_the_column_of_weights_is_remembered(way, run):
    parts = [(part(seed) + seed / 50).assign(w=0.5**seed) for seed in range(3)]
    suffix = "npy" if way == "position" else "parquet"
    for seed, rows in enumerate(parts):
        rows.to_parquet(f"{seed}.parquet")
        np.save(f"{seed}.npy", rows.to_numpy())
    columns = " --columns 0,1,2" if way == "position" else ""
    if way == "Python":
        RobustCovariance().fit(parts[0], sample_weight="w").save("m")
    else:
        run(f"covariance 0.{suffix} --out m --sample-weight {3 if columns else 'w'}{columns}")
    for seed in 1, 2:
        assert run(f"update m {seed}.{suffix}{columns}")[0] == 0
    whole = pd.concat(parts)
    assert_allclose(load("m").location_, np.average(whole[list("abc")], 0, whole["w"]))


def test_a_part_without_the_weights_is_refused_unless_that_is_meant(run):
    part(0).assign(w=2).to_parquet("0.parquet")
    part(1).to_parquet("1.parquet")
    run("covariance 0.parquet --out m --sample-weight w")
    code, _, err = run("update m 1.parquet")
    assert code == 2
    assert "fitted with the weights in 'w'" in err
    assert run("update m 1.parquet --sample-weight=")[0] == 0
    assert_allclose(load("m").location_, (2 * part(0).mean() + part(1).mean()) / 3)


@pytest.mark.parametrize(
    ("weights", "half_life"), [("w", None), ([1, 2] * 150, None), ([0.2, 0.5] * 150, 99), ([1, 2] * 150, 99)]
)
def test_weights_of_an_unknown_column_are_asked_for_once(weights, half_life, run):
    """The last release stored no name, and neither does a fit that is given a vector."""
    rows = part(0).assign(w=2) if weights == "w" else part(0)
    fitted = RobustCovariance(half_life=half_life).fit(rows, sample_weight=weights)
    fitted._last_fit = replace(fitted._last_fit, weight_column=None)
    fitted.save("m")
    for seed in 1, 2:
        part(seed).assign(w=2).to_parquet(f"{seed}.parquet")
    code, _, err = run("update m 1.parquet")
    assert code == 2
    assert "Name it with --sample-weight" in err
    assert run("update m 1.parquet --sample-weight w")[0] == 0
    assert run("update m 2.parquet")[0] == 0
    assert load("m").n_samples_ == 900


@pytest.mark.parametrize(
    "line", ["covariance absent --out cov.csv", "pca absent --out m.XLSX", "convert absent x.parquet"]
)
def test_a_store_with_the_suffix_of_another_format_is_refused_before_any_work(line, run, tmp_path):
    code, _, err = run(line)
    assert code == 2
    assert "Give it the suffix .zarr" in err
    assert not list(tmp_path.iterdir())
