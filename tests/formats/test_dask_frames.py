"""A Dask frame's rows keep their categories, weights and targets, in whatever order they are computed."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reductions import Summed

from streamrobust import Monitor, PerCategory, RobustCovariance, RobustPCA, open_data, scan
from streamrobust._engine.passes import Passes
from streamrobust._engine.targets import aligned

rng = np.random.default_rng(0)
SITE = rng.integers(2, size=2000)
FRAME = pd.DataFrame(
    {
        "a": rng.standard_normal(2000) + 50 * SITE,
        "b": rng.standard_normal(2000),
        "key": rng.integers(99, size=2000),
        "site": np.array(["north", "south"])[SITE],
        "weight": SITE,
    }
).assign(y=lambda frame: 2 * frame.a)


def reordered(frame):
    """Each computation gives another order, as a shuffle's does when its threads' timing differs."""
    return frame.map_partitions(lambda part: part.sample(frac=1), meta=frame.head(0))


FORMS = {
    "reordered": reordered,
    "shuffled": lambda frame: reordered(frame).shuffle("key", npartitions=3),
    "merged": lambda frame: reordered(frame).merge(
        dd.from_pandas(pd.DataFrame({"key": range(99)}), 2), on="key", broadcast=False
    ),
}


@pytest.fixture(params=FORMS)
def lazy(request):
    return FORMS[request.param](dd.from_pandas(FRAME, 4))


def test_rows_keep_their_weights(lazy):
    expected = FRAME[SITE == 1][["a", "b"]].mean()
    for X, weights in (lazy[["a", "b", "weight"]], "weight"), (lazy[["a", "b"]], lazy.weight):
        model = RobustCovariance().fit(X, sample_weight=weights)
        assert_allclose(model.location_, expected, atol=0.02)


def test_rows_keep_their_targets(lazy):
    array = lazy[["a", "y"]].to_dask_array(lengths=True)
    for X, y in (lazy[["a", "b"]], lazy.y), (array[:, :1], array[:, 1]):
        targets = aligned(open_data(y), len(FRAME), 10**8)
        pairs = Summed(lambda block: [np.column_stack([block.x[:, 0], block.y])])
        found = np.vstack(Passes(open_data(X), 10**8).reduce(pairs, targets))
        assert_array_equal(found[:, 1], 2 * found[:, 0])
        assert_array_equal(np.sort(found[:, 0]), np.sort(FRAME.a))


def test_weights_that_are_computed_apart_from_a_shuffle_are_refused():
    shuffled = dd.from_pandas(FRAME, 4).shuffle("key")
    for weights in shuffled.weight.compute(), shuffled.weight.to_dask_array():
        with pytest.raises(ValueError, match="order its rows differently"):
            RobustCovariance().fit(shuffled[["a", "b"]], sample_weight=weights)
    assert RobustCovariance().fit(shuffled[["b"]], sample_weight=2).n_samples_ == 2000
    persisted = shuffled.persist()
    model = RobustCovariance().fit(persisted[["a", "b"]], sample_weight=persisted.weight.compute())
    assert_allclose(model.location_[0], 50, atol=0.2)


def test_rows_keep_their_categories(lazy):
    table = lazy[["a", "b", "site"]]
    model = PerCategory(RobustCovariance(), by="site").fit(table)
    assert_allclose([one.location_[0] for one in model.models_.values()], [0, 50], atol=0.2)
    assert model.mahalanobis(table.persist()).max().compute() < 50


def test_categories_fit_rows_that_are_read_in_other_partitions(tmp_path):
    dd.from_pandas(FRAME.assign(note=[f"{i:0200}" for i in range(2000)]), 12).to_parquet(tmp_path)
    source = open_data(dd.read_parquet(tmp_path), columns=["a", "b"])
    model = PerCategory(RobustCovariance(), by="site").fit(source)
    assert_allclose([one.location_[0] for one in model.models_.values()], [0, 50], atol=0.2)


def test_kept_columns_need_a_fixed_order(tmp_path):
    model = RobustCovariance().fit(FRAME[["b"]])
    frame = FRAME[["b"]].assign(label=[f"row-{i}." for i in range(2000)])
    frame.loc[77, "b"] = 99
    shuffled = dd.from_pandas(frame, 4).shuffle("label")
    with pytest.raises(ValueError, match="order its rows differently"):
        model.report(shuffled, tmp_path / "report.html", keep="label")
    assert not list(tmp_path.iterdir())
    model.report(shuffled.persist(), tmp_path / "report.html", keep="label")
    assert "row-77." in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("form", ["shuffled", "merged"])
def test_results_by_position_need_a_fixed_order(form, tmp_path):
    rows = FRAME[["b", "key"]]
    lazy = FORMS[form](dd.from_pandas(rows, 4))
    model = RobustCovariance(batch_size=100).fit(rows)
    calls = [
        model.predict,
        model.score_samples,
        model.transform,
        model.explain,
        model.compare,
        RobustCovariance(batch_size=100).fit,
        RobustPCA(1).fit(rows).transform,
        lambda X: model.report(X, tmp_path / "report.html"),
        lambda X: model.impute(X.to_dask_array()),
        lambda X: scan(X, reference=rows),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=r"order its rows differently.*persist\(\)"):
            call(lazy)


def test_the_remedies_give_each_row_its_own_result():
    rows = FRAME[["b", "key"]]
    model = RobustCovariance().fit(rows)
    shuffled = reordered(dd.from_pandas(rows, 4)).shuffle("key")
    persisted = shuffled.persist()
    assert_allclose(model.score_samples(persisted).compute(), model.score_samples(persisted.compute()))
    scored = shuffled.map_partitions(lambda part: part.assign(score=model.score_samples(part))).compute()
    assert_allclose(scored["score"].sort_index(), model.score_samples(rows))
    pd.testing.assert_frame_equal(model.impute(shuffled).compute().sort_index(), rows)


def test_a_monitor_takes_a_shuffled_frame_only_in_the_order_of_its_times():
    rows = FRAME[["b"]].assign(at=pd.date_range("2026-01-01", periods=2000, freq="min"))
    mixed = dd.from_pandas(rows.sample(frac=1, random_state=0).reset_index(drop=True), 4)
    untimed = Monitor().fit(rows[["b"]])
    for call in Monitor().fit, untimed.partial_fit, untimed.predict, untimed.episodes:
        with pytest.raises(ValueError, match="without times"):
            call(mixed.shuffle("at")[["b"]])
    with pytest.raises(ValueError, match="run backwards"):
        Monitor(time="at").fit(mixed.shuffle("at"))
    expected = Monitor(time="at").fit(rows).score_samples(rows)
    for monitor, lazy in (Monitor(time="at"), mixed.sort_values("at")), (Monitor(), mixed.set_index("at")):
        assert_allclose(monitor.fit(lazy).score_samples(lazy).compute(), expected)
