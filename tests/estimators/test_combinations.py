"""Categories of several columns, against the same categories spelt out in one column."""

import datetime

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from streamrobust import PerCategory, RobustCovariance, load

COLUMNS = ["a", "b"]
BY = ["site", "shift"]
KEYS = [("north", 1), ("north", 2), ("south", 1), ("south", 10)]


def table(n_rows=1200):
    """The rows of each of the `KEYS` lie 50 from the next one's."""
    rng = np.random.default_rng(0)
    codes = np.sort(np.arange(n_rows) % len(KEYS))
    frame = pd.DataFrame(50 * codes[:, None] + rng.uniform(-1, 1, (n_rows, 2)), columns=COLUMNS)
    frame.loc[::100, "a"] += 30
    return frame.assign(site=[KEYS[code][0] for code in codes], shift=[KEYS[code][1] for code in codes])


FRAME = table()
LABELS = np.where(FRAME.index % 100, 1, -1)


def fit(data, by=BY, **options):
    return PerCategory(RobustCovariance(**options), by=by).fit(data)


@pytest.fixture(scope="module")
def model():
    return fit(FRAME)


def test_each_combination_is_a_category(model):
    spelt = FRAME[COLUMNS].assign(both=FRAME["site"] + FRAME["shift"].astype(str))
    twin = fit(spelt, "both")
    assert list(model.models_) == KEYS
    for method in "predict", "score_samples", "transform":
        assert_array_equal(getattr(model, method)(FRAME), getattr(twin, method)(spelt))
    assert_array_equal(model.predict(FRAME), LABELS)
    assert model.explain(FRAME).equals(twin.explain(spelt))
    assert_array_equal(PerCategory(RobustCovariance(), BY).fit_transform(FRAME), model.transform(FRAME))
    assert model.get_feature_names_out(["site", "a", "shift", "b"]).tolist() == COLUMNS
    assert list(fit(FRAME.drop(columns="site").query("shift > 1"), ["shift"]).models_) == [(2,), (10,)]


def saved(frame, kind, folder):
    path = folder / f"x.{kind}"
    match kind:
        case "parquet":
            frame.to_parquet(path, row_group_size=250)
        case "folders":
            frame.to_parquet(path, partition_cols=BY)
        case "csv":
            frame.to_csv(path, index=False)
        case "feather":
            frame.astype({"site": "category"}).to_feather(path)
        case "dask":
            return dd.from_pandas(frame, npartitions=3)
        case "polars":
            return pl.from_pandas(frame)
        case "arrow":
            return pa.Table.from_pandas(frame)
        case "index":
            return frame.set_index(BY)
        case "xarray":
            numbers = frame.drop(columns="site")
            coordinates = {"column": list(numbers), "site": ("row", frame["site"].to_numpy(str))}
            return xr.DataArray(numbers.to_numpy(), coordinates, ("row", "column")).chunk(row=500)
    return path


@pytest.mark.parametrize(
    "kind", ["parquet", "folders", "csv", "feather", "dask", "polars", "arrow", "index", "xarray"]
)
def test_every_kind_of_table_has_the_same_keys(kind, model, tmp_path):
    data = saved(FRAME, kind, tmp_path)
    other = fit(data)
    are_text = kind == "folders"  # as the folders' names are
    assert list(other.models_) == [(site, str(shift) if are_text else shift) for site, shift in KEYS]
    for own, expected in zip(other.models_.values(), model.models_.values(), strict=True):
        assert_allclose(own.covariance_, expected.covariance_)
    assert_array_equal(other.predict(FRAME), LABELS)
    assert_array_equal(np.asarray(model.predict(data)), LABELS)


def test_a_shuffled_frames_columns_stay_in_step(model):
    lazy = dd.from_pandas(FRAME.sample(frac=1, random_state=0), npartitions=3, sort=False).shuffle("a")
    for key, own in fit(lazy).models_.items():
        assert_allclose(own.location_, model.models_[key].location_)


def test_columns_of_an_array_are_combined_and_come_back_filled():
    X = FRAME.assign(site=FRAME["site"] == "south")[["site", "a", "shift", "b"]].to_numpy("f4")
    for data in X, da.from_array(X, (500, 3)):
        model = fit(data, [2, 0])
        assert list(model.models_) == [(1, 0), (1, 1), (2, 0), (10, 1)]
        assert_array_equal(np.asarray(model.predict(data)), LABELS)
    with pytest.warns(UserWarning, match="1 rows have no value in '2' or in '0'"):
        filled = model.impute(np.array([[1, np.nan, 10, 150], [np.nan, np.nan, 10, 150]]))
    assert_allclose(filled, [[150, 150], [np.nan, 150]], atol=0.5)


@pytest.mark.parametrize("kind", ["frame", "csv", "parquet", "dask"])
def test_dates_labels_and_empty_cells_match_between_a_frame_and_its_file(kind, tmp_path):
    days = {"north": datetime.datetime(2026, 1, 2), "south": datetime.datetime(2026, 1, 3)}
    frame = FRAME.assign(
        site=FRAME["site"].map(days),
        version=FRAME["shift"].map({1: "1.1", 2: "1.10", 10: "beta"}),
        shift=FRAME["shift"].mask(FRAME.index == 7),
    )
    data = frame if kind == "frame" else saved(frame, kind, tmp_path)
    expected = np.where(FRAME.index == 7, -1, LABELS)
    for fitted, scored in (frame, data), (data, frame):
        with pytest.warns(UserWarning, match="1 rows have no value in 'site' or in 'shift' or in 'version'"):
            model = fit(fitted, [*BY, "version"])
            assert_array_equal(np.asarray(model.predict(scored)), expected)
        assert [key[1:] for key in model.models_] == [(1, "1.1"), (2, "1.10"), (1, "1.1"), (10, "beta")]


def test_a_new_combination_of_known_values_has_no_model(model):
    new = pd.DataFrame({"a": np.nan, "b": 50.0, "site": ["north", "south", "east"], "shift": 2})
    with pytest.warns(UserWarning, match=r"categories \('south', 2\), \('east', 2\) have no model"):
        filled = model.impute(new)
    assert_allclose(filled["a"], [50, np.nan, np.nan], atol=0.5)
    assert filled[BY].equals(new[BY])


def test_the_limit_is_on_the_combinations_that_occur():
    names = [f"k{j}" for j in range(30)]  # whose 5³⁰ possible combinations no integer could number
    frame = FRAME[COLUMNS][:300].assign(**{name: (np.arange(300) + j) % 5 for j, name in enumerate(names)})
    assert [own.n_samples_ for own in fit(frame, names).models_.values()] == [60] * 5
    grid = table(10_000).assign(site=np.arange(10_000) // 100, shift=np.arange(10_000) % 100)
    for data, by in (grid, BY), (grid.to_numpy(), [2, 3]):
        with pytest.raises(ValueError, match="occur in more than 4,096 combinations"):
            fit(data, by)


@pytest.mark.parametrize(
    ("by", "words"),
    [
        ([], "a list of those"),
        (["site", None], "a list of those"),
        (["site", "site"], "twice"),
        (["site", "nowhere"], "no column 'nowhere'"),
        (["site", "empty"], "No row has a value in 'site' and in 'empty'"),
    ],
)
def test_a_wrong_list_is_refused(by, words):
    with pytest.raises(ValueError, match=words):
        fit(FRAME.assign(empty=np.nan), by)


def test_a_saved_model_has_its_tuples_and_a_report(model, tmp_path):
    model.save(tmp_path / "m.zarr")
    loaded = load(tmp_path / "m.zarr")
    assert (loaded.by, list(loaded.models_)) == (BY, KEYS)
    assert_array_equal(loaded.score_samples(FRAME), model.score_samples(FRAME))
    loaded.report(FRAME, tmp_path / "r.html")
    assert "south / 10" in (tmp_path / "r.html").read_text()


def test_a_categorys_sample_does_not_depend_on_the_chunks():
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.standard_t(3, (6000, 2)), rng.integers(2, size=6000)])
    one, other = (fit(da.from_array(X, (height, 3)), 2, sample_size=1000) for height in (6000, 700))
    assert_allclose(one.score_samples(X), other.score_samples(X))
