"""`explain` and `impute`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import twins
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from planted import chained, counted, holed, with_bad_cells

from streamrobust import RobustCovariance, load

CASE = chained(3000, 6)


@pytest.fixture(scope="module")
def model():
    return RobustCovariance().fit(CASE.X)


def test_a_cell_within_its_columns_range_is_named_with_what_was_expected(model):
    rows = CASE.X[abs(CASE.X[:, 2] - CASE.mean[2] - 1.5 * CASE.X[:, 2].std()) < 0.2]
    rows[:, 2] = 2 * CASE.mean[2] - rows[:, 2]
    lines = model.explain(rows)
    assert list(lines) == ["row", "column", "value", "expected", "deviations", "cluster", "cause"]
    first = lines.groupby("row").first()
    assert (first.column == 2).mean() > 0.95
    assert first.index.tolist() == list(range(len(rows)))
    alone = lines.drop_duplicates("row", keep=False)  # the rows with a single cell at fault
    assert len(alone) > len(rows) / 2
    for row, column, value, expected, deviations, *_ in alone.to_numpy():
        x = rows[int(row)]
        out = np.arange(6) == column
        mean, spread = twins.conditional(x, out, model.location_, model.covariance_)
        assert_allclose([value, expected, deviations], [*x[out], *mean, *(x[out] - mean) / spread[0] ** 0.5])


def test_ordinary_rows_have_few_lines_and_every_flagged_row_has_one(model):
    assert len(model.explain(CASE.X)) < 0.005 * CASE.X.size
    model = RobustCovariance(false_alarm_rate=0.05).fit(CASE.X)
    flagged = np.flatnonzero(model.predict(CASE.X) == -1)
    assert len(flagged) > 0.04 * len(CASE.X)
    assert set(model.explain(CASE.X).row) >= set(flagged)


def test_a_dropped_clusters_rows_name_it_and_its_columns():
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((20_000, 8)), columns=list("abcdefgh"))
    frame.iloc[:2000] *= 0.1
    frame.iloc[:2000, [1, 4, 6]] += 2.2
    model = RobustCovariance().fit(frame)
    lines = model.explain(frame[:2000])
    assert (lines.cluster == 0).mean() > 0.99
    assert set(lines.column) == set("beg")
    assert lines.row.nunique() > 1980


def test_a_store_gives_the_same_lines_and_top_the_most_abnormal_rows(model):
    X = holed(with_bad_cells(CASE, 0.02, 5)[0], 0.01)
    array, reads = counted(X, (700, 6))
    lines = model.explain(X)
    assert_frame_equal(model.explain(array), lines)
    top = model.explain(array, top=9)
    order = np.argsort(model.score_samples(X))[:9]
    assert reads() == 2
    assert_frame_equal(top, lines.set_index("row").loc[order].reset_index())
    assert lines.groupby("row").deviations.apply(lambda part: part.abs().is_monotonic_decreasing).all()
    assert np.isnan(X[lines.row]).any()
    assert model.explain(X[:4], top=10**6).row.nunique() == 4
    assert model.explain(X[:0]).shape == model.explain(X[:0], top=3).shape == (0, 7)


def test_limits_are_refused_with_their_remedy(model):
    for top in 0, 1.5, True:
        with pytest.raises(ValueError, match="top must be"):
            model.explain(CASE.X, top=top)
    small = RobustCovariance(memory_limit="4MB").fit(CASE.X)
    X = np.tile(CASE.X * 9, (4, 1))
    with pytest.raises(ValueError, match=r"cells are at fault.*top="):
        small.explain(X)
    with pytest.raises(ValueError, match="too little for top=9000"):
        small.explain(X, top=9000)


def test_a_model_of_format_1_explains_and_imputes():
    model = load(Path(__file__).parent.parent / "fixtures" / "covariance-v1-ranked.zarr")
    assert model.explain([[30, 0, 0], [0, 0, 0], [0, 90, 0]]).column.tolist() == ["a", "b"]
    assert_allclose(model.impute([[np.nan] * 3])[0], model.location_)


def test_a_frame_keeps_its_index_and_its_other_columns():
    X, wrong = with_bad_cells(CASE, np.eye(6)[1] / 20, 30)
    frame = pd.DataFrame(holed(X, np.eye(6)[0] / 10), pd.date_range("2020", periods=3000), list("abcdef"))
    frame["f"] = frame.f.round().astype(int)
    frame.insert(1, "id", "x")
    model = RobustCovariance(nan_policy="use", flag_cells=True).set_output(transform="pandas")
    with pytest.warns(UserWarning, match="left out: 'id'"):
        white = model.fit_transform(frame)
        filled = model.impute(frame)
        bad = model.bad_cells(frame)
    assert all(result.index.equals(frame.index) for result in (white, filled, bad))
    assert list(white) == list(bad) == list("abcdef")
    assert_array_equal(bad.b, wrong[:, 1])
    assert_frame_equal(filled[["id", "f"]], frame[["id", "f"]])
    assert_array_equal(filled[list("abcdef")], model.impute(frame.drop(columns="id").to_numpy()))
    assert frame.a.isna().any()
