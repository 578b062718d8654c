"""One answer from every kind of source, through the command, and after saving."""

import json
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.metrics import r2_score

from streamrobust import RobustCovariance, RobustLinearRegression, cli, load, open_data
from streamrobust._regression import fit

N = 3000
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "a": RNG.standard_normal(N),
        "site": RNG.choice(["east", "north", "<b>west"], N, p=[0.6, 0.39, 0.01]),
        "w": RNG.uniform(0.5, 2, N),
        "b": RNG.standard_normal(N),
        "shift": RNG.integers(1, 4, N),
    }
)
FRAME.insert(
    1, "y", 2 * FRAME["a"] + 4 * (FRAME["site"] == "north") + FRAME["shift"] + RNG.standard_normal(N)
)
FRAME.loc[:199, "a"] += 50
INPUTS = ["a", "b", "site", "shift"]
CATEGORIES = ["site", "shift"]


@pytest.fixture(scope="module", autouse=True)
def small_sample():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fit, "SAMPLE_ROWS", 600)
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    FRAME.to_parquet(folder / "t.parquet", row_group_size=700)
    FRAME.to_csv(folder / "t.csv", index=False)
    zarr.create_array(folder / "y.zarr", data=FRAME["y"].to_numpy(), chunks=(450,))
    return folder


@pytest.fixture(scope="module")
def model(small_sample):
    return RobustLinearRegression(categorical=CATEGORIES).fit(FRAME, "y", "w")


def lazy(name):
    return da.from_array(FRAME[name].to_numpy(), 1100)


PARTED = dd.from_pandas(FRAME, 3)
SOURCES = {
    "series": lambda folder: (FRAME[INPUTS], FRAME["y"], FRAME["w"]),
    "csv": lambda folder: (folder / "t.csv", "y", "w"),
    "parquet": lambda folder: (folder / "t.parquet", "y", "w"),
    "opened": lambda folder: (open_data(folder / "t.parquet", columns=INPUTS), folder / "y.zarr", lazy("w")),
    "dask frame": lambda folder: (PARTED, "y", "w"),
    "dask series": lambda folder: (PARTED[INPUTS], f"{folder}/y.zarr", PARTED["w"]),
    "lazy y": lambda folder: (FRAME.drop(columns="y"), lazy("y"), "w"),
}


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_gives_one_answer_in_four_passes(name, folder, model):
    X, y, weights = SOURCES[name](folder)
    other = RobustLinearRegression(categorical=CATEGORIES).fit(X, y, weights)
    assert_frame_equal(
        other.summary(), model.summary(), rtol=0.05 if "dask" in name else 1e-9
    )  # which leaves one step
    assert other.n_outliers_ == 200
    assert other.n_passes_ <= 4
    predictions = model.predict(FRAME)
    assert_allclose(np.asarray(other.predict(X)), predictions)
    assert other.score(X, y, weights) == pytest.approx(
        r2_score(FRAME["y"], predictions, sample_weight=FRAME["w"])
    )


def test_an_array_with_its_categories_and_target_is_read_four_times_at_most(tmp_path):
    rows = FRAME[["shift", "y", "a", "b"]].assign(site=FRAME["site"] == "north").to_numpy(float)
    reads = []

    class Counted(zarr.storage.LocalStore):
        async def get(self, key, prototype, byte_range=None):
            reads.append(key)
            return await super().get(key, prototype, byte_range)

    stored = zarr.create_array(Counted(tmp_path), data=rows, chunks=(500, 5))
    model = RobustLinearRegression(categorical=[4, 0]).fit(stored, "1")
    assert reads.count("c/3/0") == model.n_passes_ <= 4
    assert list(model.summary().index) == ["intercept", "2", "3", "4[1]", "0[2]", "0[3]"]
    assert_allclose(model.coef_, [2, 0, 4, 1, 2], atol=0.15)
    assert np.std((rows[:, 1] - model.predict(rows))[200:]) == pytest.approx(1, abs=0.05)


def test_a_series_does_not_name_the_target_as_it_may_be_a_function_of_that_column(folder, tmp_path):
    model = RobustLinearRegression().fit(FRAME[["a", "b"]], FRAME["y"] / 100)
    model.report(folder / "t.parquet", tmp_path / "r.html")
    assert "no residuals are shown" in (tmp_path / "r.html").read_text()


def test_other_models_refuse_a_chosen_column_of_text(folder):
    with pytest.raises(ValueError, match="do not hold numbers: 'site'"):
        RobustCovariance().fit(open_data(folder / "t.parquet", columns=INPUTS))


def test_a_saved_model_answers_as_it_did(model, tmp_path):
    model.save(tmp_path)
    loaded = load(tmp_path)
    assert loaded.get_params() == model.get_params()
    assert loaded.feature_names_in_.tolist() == INPUTS
    assert_frame_equal(loaded.summary(), model.summary(), check_exact=True)
    assert_allclose(loaded.predict(FRAME[INPUTS[::-1]]), model.predict(FRAME), rtol=0)


@pytest.fixture
def run(capsys, monkeypatch, folder):
    monkeypatch.chdir(folder)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["streamrobust", *line.split(" ")])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.mark.filterwarnings("default::UserWarning")
def test_the_commands_fit_report_apply_and_refuse_an_update(run, folder, model):
    line = "regression t.csv --target y --categorical site,shift --sample-weight w --out m.zarr --overwrite"
    status, out, _ = run(f"{line} --columns a,b,site --report m.html")
    assert status == 0
    assert out.splitlines()[-1].split() == ["shift[3]", *(f"{v:.6g}" for v in model.summary().iloc[-1])]
    page = (folder / "m.html").read_text()
    assert "site[&lt;b&gt;west]" in page and "<b>west" not in page
    assert page.count("<img") == 2 and "200 are outliers" in page
    told = pd.DataFrame(json.loads(run(f"{line} --json")[1])["coefficients"]).set_index("term")
    assert_allclose(told, model.summary())

    assert json.loads(run("apply m.zarr t.parquet --out r.parquet --json")[1])["n_outliers"] == 200
    result = pd.read_parquet(folder / "r.parquet")
    assert_allclose(result["prediction"] + result["residual"], FRAME["y"])
    assert result["outlier"].tolist() == [True] * 200 + [False] * (N - 200)
    run("apply m.zarr t.csv --out top.csv --top 5")
    assert (
        pd.read_csv(folder / "top.csv")["row"].tolist() == result["residual"].abs().nlargest(5).index.tolist()
    )

    FRAME[INPUTS][:4].assign(site=["east", "south", "north", None]).to_csv(folder / "new.csv", index=False)
    status, _, err = run("apply m.zarr new.csv --out new-result.csv")
    assert status == 0 and "no row with the levels 'south'" in err, err
    result = pd.read_csv(folder / "new-result.csv")
    assert list(result) == ["prediction", "missing"]
    assert result["missing"].tolist() == [False, True, False, True]
    assert "lacks the target" in run("apply m.zarr new.csv --out no.csv --top 2")[2]
    assert "A regression cannot be updated" in run("update m.zarr t.csv")[2]
    assert "does not support --explain" in run("apply m.zarr t.csv --out why.csv --explain")[2]
