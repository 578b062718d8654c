import inspect
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from teachers import teacher

from streamrobust import RobustCovariance, ShallowNetRegressor, cli, load


@pytest.fixture
def files(spike, fitted, tmp_path):
    zarr.create_array(tmp_path / "data.zarr", data=spike.X, chunks=(999, 20))
    np.save(tmp_path / "narrow.npy", spike.X[:, :3])
    fitted.save(tmp_path / "saved.zarr")


def test_covariance_saves_the_librarys_fit(run, files, fitted):
    code, out, err = run("covariance data.zarr --out model.zarr --random-state 0 --json")
    assert (code, err) == (0, "")
    assert_array_equal(load("model.zarr").covariance_, fitted.covariance_)
    expected = {"n_samples": 10_000, "n_outliers": fitted.n_outliers_, "model": "gaussian", "converged": True}
    assert expected.items() <= json.loads(out).items()


@pytest.mark.filterwarnings("default::UserWarning")
def test_every_option_is_a_flag_and_limits_are_warned_about(run, files):
    flags = "--max-contamination 0.3 --model gaussian --assume-centered --sample-size 0 --max-passes 3"
    flags += " --nan-policy raise --memory-limit 1GB --random-state 5 --no-progress"
    flags += " --min-separation 2.5 --false-alarm-rate 1e-3 --flag-cells"
    flags += " --shrinkage 0.1 --batch-size 500 --half-life 1e5"
    code, out, err = run(f"covariance data.zarr --out saved.zarr --overwrite {flags}")
    assert code == 0
    assert re.search(r"rows +10,000\n.*converged +no\n", out, re.DOTALL)
    assert err.startswith("warning: The filter had not finished within max_passes=3")
    params = load("saved.zarr").get_params()
    defaults = RobustCovariance().get_params()
    elsewhere = "checkpoint", "power_transform"  # the second does not go with --assume-centered
    assert all(params[name] != default for name, default in defaults.items() if name not in elsewhere)
    numbers = {
        "max_contamination": 0.3,
        "sample_size": 0,
        "max_passes": 3,
        "random_state": 5,
        "min_separation": 2.5,
        "false_alarm_rate": 1e-3,
        "shrinkage": 0.1,
        "batch_size": 500,
        "half_life": 1e5,
    }
    assert {name: params[name] for name in numbers} == numbers
    flags = inspect.signature(cli.covariance.covariance).parameters
    assert all(flags[name].default == default for name, default in defaults.items() if name != "progress")


@pytest.mark.filterwarnings("default::UserWarning")
@pytest.mark.parametrize("n_rows", [0, 7, 600_000])
def test_apply_writes_one_result_for_each_row(n_rows, run, files, spike, fitted):
    X = np.resize(spike.X.astype(np.float32), (n_rows, 20))
    X[5::1001, 2] = np.nan
    zarr.create_array("new.zarr", data=X, chunks=(33_333, 20))
    code, out, err = run("apply saved.zarr new.zarr --out result.zarr --json")
    result = zarr.open_group("result.zarr", mode="r")
    missing = np.isnan(X).any(1)
    assert code == 0
    assert ("hold NaN" in err) == (n_rows > 0)
    assert (result["score"].nchunks > 1) == (n_rows == 600_000)
    assert_allclose(result["score"][:], fitted.score_samples(X), atol=1e-9)
    assert_allclose(result["distance"][:], fitted.mahalanobis(X))
    assert_array_equal(result["missing"][:], missing)
    assert_array_equal(result["outlier"][:], (fitted.predict(X) == -1) & ~missing)
    counts = {"n_samples": n_rows, "n_outliers": result["outlier"][:].sum(), "n_missing": missing.sum()}
    assert counts.items() <= json.loads(out).items()


@pytest.mark.filterwarnings("default::UserWarning")
def test_a_network_is_fitted_and_applied(run):
    case = teacher(nonzeros=4)
    case.X[7, 0] = np.nan
    zarr.create_array("x.zarr", data=case.X, chunks=(3000, 12))
    np.save("y.npy", case.y)
    code, out, err = run("network x.zarr y.npy --out net.zarr --prune auto --random-state 0 --json")
    assert code == 0
    assert err.startswith("warning: 1 of 20,000 rows")
    assert {"n_neurons": 3, "n_weights": 12, "n_missing": 1, "converged": True}.items() <= json.loads(
        out
    ).items()
    assert run("apply net.zarr x.zarr --out result.zarr")[0] == 0
    result = zarr.open_group("result.zarr", mode="r")
    assert_allclose(result["prediction"][8:], case(case.X[8:]), atol=0.03)
    assert np.flatnonzero(result["missing"][:]).tolist() == [7]
    assert np.isnan(result["prediction"][7])


def test_every_option_of_the_network_is_a_flag(run):
    case = teacher(nonzeros=4)
    for name, array in ("x", case.X), ("y", case.y), ("mask", case.weights != 0):
        np.save(name, array)
    flags = "--neurons 3 --activation leaky_relu --negative-slope 0.001 --mask mask.npy --no-whiten --prune 4"
    flags += " --no-fit-bias --no-robust --solver gd --tol 1e-3 --max-iter 99 --memory-limit 1GB"
    assert run(f"network x.npy y.npy --out net.zarr {flags} --random-state 1 --no-progress")[0] == 0
    model = load("net.zarr")
    defaults = ShallowNetRegressor().get_params()
    assert_allclose(model.network_.weights, case.weights, atol=0.05)
    assert all(model.get_params()[name] != v for name, v in defaults.items() if name != "checkpoint")
    flags = inspect.signature(cli.network.network).parameters
    assert all(
        flags[name.removeprefix("n_")].default == v for name, v in defaults.items() if name != "progress"
    )


def test_a_csv_is_converted_fitted_reported_and_applied(run, spike, tmp_path):
    frame = pd.DataFrame(spike.X).add_prefix("c")
    frame.assign(note="text").to_csv("x.csv", sep=";", decimal=",", index=False)
    assert run("convert x.csv x.zarr --columns c3,1,c0")[0] == 0
    assert run("covariance x.zarr --out m --columns c0,c3 --report r.html")[0] == 0
    assert "c3 is " in (tmp_path / "r.html").read_text()
    for out, read in ("r.csv", pd.read_csv), ("r.parquet", pd.read_parquet):
        assert run(f"apply m x.csv --out {out}")[::2] == (0, "")
        result = read(out)
        assert list(result) == ["score", "distance", "outlier", "missing"]
        assert_allclose(result.distance, load("m").mahalanobis(frame[["c0", "c3"]]))
        assert "--overwrite" in run(f"apply m x.csv --out {out}")[2]
    assert "overlaps the input" in run("apply m x.csv --out x.csv --overwrite")[2]


def test_a_cubes_results_have_its_shape(run, files, spike, fitted):
    np.save("cube.npy", spike.X.reshape(80, 125, 20))
    assert [run(f"apply saved.zarr cube.npy --out {out}")[0] for out in ("r.zarr", "r.csv")] == [0, 0]
    assert_array_equal(zarr.open_group("r.zarr")["outlier"], ~fitted.support_.reshape(80, 125))
    assert pd.read_csv("r.csv").iloc[126, :2].tolist() == [1, 1]


def test_a_target_is_taken_from_the_same_file(run):
    case = teacher(5000)
    pd.DataFrame(case.X).add_prefix("c").assign(y=case.y).to_parquet("t.parquet")
    assert run("network t.parquet t.parquet --target y --out m --report r.html")[0] == 0
    assert case.error(load("m").network_.weights) < 0.03


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("covariance absent.zarr --out m", "does not exist"),
        ("covariance [red]\x1b[2J --out m", r"'[red]\x1b[2J' does not exist"),
        ("covariance saved.zarr --out m", "is a group"),
        ("covariance data.zarr --out saved.zarr", "--overwrite"),
        ("covariance data.zarr --out data.zarr --overwrite", "overlaps the input"),
        ("covariance data.zarr --out narrow.npy --overwrite", "never replaced"),
        ("covariance data.zarr --out m --max-contamination 0.6", "below 0.5"),
        ("covariance data.zarr --out m --sample-size some", "sample_size must be"),
        ("covariance data.zarr --out m --min-separation far", "min_separation must be 'auto' or a finite"),
        ("covariance data.zarr --out m --min-separation nan", "min_separation must be"),
        ("covariance data.zarr --out m --min-separation -3", "min_separation must be"),
        ("covariance data.zarr --out m --false-alarm-rate 5", "above 0 and below 1"),
        ("network data.zarr narrow.npy --out m", "has 3 columns"),
        ("network data.zarr absent --out m", "does not exist"),
        ("network data.zarr narrow.npy --out m --neurons few", "n_neurons must be"),
        ("network data.zarr narrow.npy --out m --mask data.zarr", "a row for each neuron"),
        ("network data.zarr narrow.npy --out saved.zarr --overwrite", "never replaced"),
        ("apply data.zarr saved.zarr --out r", "not a saved model"),
        ("apply saved.zarr narrow.npy --out r", "expecting 20 features"),
        ("apply saved.zarr data.zarr --out saved.zarr --overwrite", "overlaps the input"),
        ("apply saved.zarr data.zarr --out r --memory-limit 1kB", "too little"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(line, words, run, files, tmp_path):
    def contents():
        return {path: path.read_bytes() if path.is_file() else None for path in tmp_path.rglob("*")}

    before = contents()
    code, out, err = run(line)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert words in err
    assert contents() == before


def command(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True, **options)


def test_help_does_not_import_the_numerical_stack():
    result = command("-X", "importtime", "-m", "streamrobust", "--help")
    assert "covariance" in result.stdout
    assert "typer" in result.stderr  # the imports were listed
    assert not re.search(r"\b(numpy|numba|dask|zarr|sklearn)\b", result.stderr)


def test_the_demo_matches_the_oracle(run, tmp_path):
    status, out, err = run("demo")
    assert status == 0
    plain, robust, _ = map(float, re.findall(r"([\d.]+) x oracle", out))
    assert robust < 1.05 < 30 < plain
    assert re.search(r"rows flagged +200,\d+.*reads +1\.\d+\ntime .*peak memory", out, re.DOTALL)
    clusters = re.findall(r"^ +\d+ +([\d,]+) +[\d.]+% +[\d.]+ +yes ", out, re.MULTILINE)
    assert sum(int(size.replace(",", "")) for size in clusters) == pytest.approx(200_000, rel=0.01)
    assert "100%" in err
    assert not list(tmp_path.iterdir())
