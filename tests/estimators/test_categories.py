import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import counted, holed, sites
from sklearn.base import clone

from streamrobust import PerCategory, RobustCovariance, RobustPCA, load

FRAME, BAD = sites()
COLUMNS = list("abcd")


def per_site(**options):
    return PerCategory(RobustCovariance(**options), by="site")


@pytest.fixture(scope="module")
def model():
    return per_site(false_alarm_rate=0.002).fit(FRAME)


def test_each_category_is_fitted_and_scored_as_by_itself(model):
    assert list(model.models_) == ["north", "south", "west"]
    assert (model.n_passes_, model.n_outliers_) == (1, pytest.approx(BAD.sum(), abs=3))
    lines = model.explain(FRAME)
    for site, rows in FRAME.groupby("site"):
        alone = clone(model.estimator).fit(rows[COLUMNS])
        assert_array_equal(model.models_[site].covariance_, alone.covariance_)
        for method in "predict", "score_samples", "decision_function", "p_values", "mahalanobis", "transform":
            assert_allclose(getattr(model, method)(FRAME)[rows.index], getattr(alone, method)(rows[COLUMNS]))
        own = alone.explain(rows[COLUMNS])
        assert lines[lines["row"].isin(rows.index)]["row"].tolist() == rows.index[own["row"]].tolist()
    worst = np.argsort(model.decision_function(FRAME), kind="stable")[:5]
    assert model.explain(FRAME, top=5)["row"].unique().tolist() == worst.tolist()


def _saved(frame, kind, folder):
    path = folder / f"x.{kind}"
    match kind:
        case "parquet":
            frame.to_parquet(path, row_group_size=1300)
        case "folders":
            frame.to_parquet(path, partition_cols=["site"])
        case "csv":
            frame.to_csv(path, index=False)
        case "feather":
            frame.astype({"site": "category"}).to_feather(path)
        case "dask":
            return dd.from_pandas(frame, npartitions=3, sort=False)
    return path


@pytest.mark.parametrize("kind", ["parquet", "folders", "csv", "feather", "dask"])
def test_files_give_the_frames_models(kind, model, tmp_path):
    data = _saved(frame := FRAME.sort_values("site"), kind, tmp_path)
    other = clone(model).fit(data)
    for site, own in model.models_.items():
        assert_allclose(other.models_[site].covariance_, own.covariance_)
    assert_array_equal(model.predict(data).compute(), model.predict(frame))


def test_numbers_are_categories_in_any_kind_of_table(tmp_path):
    frame, bad = sites(30_000, names=(7, 8, 30))
    X = frame[["a", "site", "b", "c", "d"]].to_numpy()
    array, reads = counted(X, (7000, 2))
    model = PerCategory(RobustCovariance(sample_size=2000), by=1).fit(array)
    assert (list(model.models_), reads(), model.n_passes_) == ([7, 8, 30], 3, 3)
    assert_allclose(
        model.models_[8].covariance_, np.cov(frame[~bad].query("site == 8")[COLUMNS].T), atol=0.005
    )
    for data in X, array, da.from_array(X, (9000, 3)):
        assert ((np.asarray(model.predict(data)) == -1) != bad).sum() < 8
    named = per_site().fit(_saved(frame, "csv", tmp_path))
    assert list(named.models_) == [7, 8, 30]
    assert_array_equal(
        named.predict(frame.astype({"site": float})), named.predict(frame.astype({"site": str}))
    )


def test_rows_without_a_model_are_named_and_count_as_missing():
    frame = FRAME.copy()
    frame.loc[:3, "site"], frame.loc[4:5, "site"] = "tiny", None
    frame.loc[frame["site"] == "west", "b"] = np.nan
    with pytest.warns(UserWarning) as caught:
        model = per_site().fit(frame)
    text = " ".join(str(one.message) for one in caught)
    assert "'tiny' have fewer than 10 rows that count, so their 4 rows" in text
    assert "2 rows have no value in 'site'" in text
    assert "In the category 'west': Only 0 of" in text
    lost = ~frame["site"].isin(["north", "south"])
    assert (list(model.models_), model.n_missing_) == (["north", "south"], lost.sum())
    with pytest.warns(UserWarning, match="'tiny', 'west' have no model|have no value in"):
        scores, labels, filled = model.score_samples(frame), model.predict(frame), model.impute(frame)
    assert_array_equal(np.isnan(scores), lost)
    assert (labels[lost] == -1).all()
    assert filled.equals(frame)


def test_gaps_bad_cells_and_shrinkage_work_in_each():
    frame = FRAME[~BAD].reset_index(drop=True)
    frame[COLUMNS] = holed(frame[COLUMNS].to_numpy(), 0.05)
    frame.loc[3, "c"] = 1e4
    model = per_site(nan_policy="use", flag_cells=True, shrinkage=0.1).fit(frame)
    assert {one.shrinkage_ for one in model.models_.values()} == {0.1}
    assert model.bad_cells(frame).loc[3].tolist() == [False, False, True, False]
    filled = model.impute(frame)
    assert abs(filled[COLUMNS] - FRAME[~BAD][COLUMNS].to_numpy()).max(axis=None) < 5
    assert filled["site"].equals(frame["site"])


def test_a_loaded_or_pickled_model_is_the_saved_one(model, tmp_path):
    model.save(tmp_path)
    for other in load(tmp_path), pickle.loads(pickle.dumps(model)):
        assert (other.by, other.estimator.false_alarm_rate, other.n_samples_) == ("site", 0.002, 6000)
        assert_array_equal(other.decision_function(FRAME), model.decision_function(FRAME))
        assert other.models_["west"].clusters_ == model.models_["west"].clusters_


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (PerCategory(RobustCovariance(), by="id"), "more than 4,096 distinct values, so it may be an id"),
        (PerCategory(RobustCovariance(), by="pair"), "3,000 distinct values, so it may be an id"),
        (PerCategory(RobustCovariance(), by="place"), "no column 'place'"),
        (PerCategory(RobustCovariance(), by=-1), "by must be a column's name"),
        (PerCategory(RobustPCA(), by="site"), "takes a RobustCovariance"),
        (PerCategory(RobustCovariance(memory_limit="20MB"), by="many"), "too little for 300 categories"),
        (per_site(batch_size=100), "does not support batch_size"),
        (per_site(half_life=100), "does not support half_life"),
    ],
)
@pytest.mark.filterwarnings("ignore:Columns that do not hold")
def test_what_is_not_supported_is_refused(estimator, words):
    numbers = np.arange(6000)
    with pytest.raises((ValueError, TypeError), match=words):
        estimator.fit(FRAME.assign(id=[f"n{i}" for i in numbers], pair=numbers // 2, many=numbers % 300))


def test_an_error_names_its_category():
    frame = FRAME.copy()
    frame.loc[frame["site"] == "south", "a"] = np.nan
    with pytest.raises(ValueError, match=r"In the category 'south'.*hold NaN"):
        per_site(nan_policy="raise", sample_size=500).fit(frame)


def test_categories_with_gaps_share_the_passes_of_em():
    frame = sites(30_000)[0]
    frame[COLUMNS] = holed(frame[COLUMNS].to_numpy(), 0.3)
    frame = frame.dropna(how="all", subset=COLUMNS)
    model = per_site(nan_policy="use", sample_size=1000).fit(frame)
    assert model.n_passes_ == max(one.n_passes_ for one in model.models_.values()) > 2
    assert_allclose(model.models_["west"].covariance_, np.eye(4), atol=0.1)
