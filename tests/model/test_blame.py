"""Reasons blame the fewest cells, and none in a row that is far out but consistent."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from planted import chained, counted, with_bad_cells
from typer.testing import CliRunner

from streamrobust import PerCategory, RobustCovariance
from streamrobust.cli import app

COLUMNS = ["passengers", "distance", "fare", "tip", "tolls", "total"]
NO_DISTANCE = [1, 0, 120, 21, 6, 150]
LONG = [2, 45, 122, 20, 6, 151]
CROWDED = [6, 45, 122, 20, 6, 151]


def trips(n=3000):
    rng = np.random.default_rng(0)
    distance = rng.lognormal(0.7, 0.7, n)
    fare = (3 + 2.6 * distance) * rng.normal(1, 0.1, n)
    tip = fare * rng.uniform(0, 0.35, n)
    tolls = np.maximum(0.15 * distance + rng.normal(-0.3, 0.3, n), 0)
    total = fare + tip + tolls + rng.uniform(1, 4, n)
    cells = rng.integers(1, 4, n), distance, fare, tip, tolls, total
    return pd.DataFrame(np.column_stack(cells), columns=COLUMNS)


def table(*rows):
    return pd.DataFrame(rows, columns=COLUMNS, dtype=float)


@pytest.fixture(scope="module")
def model():
    return RobustCovariance().fit(trips())


def test_one_ordinary_cell_is_blamed_and_not_the_far_ones_that_agree(model):
    (line,) = model.explain(table(NO_DISTANCE)).itertuples()
    assert line.column == "distance"
    assert line.expected > 15
    assert line.deviations < -3


def test_a_cell_is_at_fault_though_its_columns_range_ends_near_it(model):
    line = model.explain(table([1, 10, 320, 56, 18, 397])).iloc[0]
    assert line.column == "distance"
    assert line.deviations < -3


def test_a_far_row_whose_cells_agree_has_none_at_fault(model):
    (line,) = model.explain(table(LONG), top=1).itertuples()
    assert line.expected == pytest.approx(line.value, rel=0.1)
    assert abs(line.deviations) < 3


def test_a_far_row_excuses_no_unrelated_cell_and_is_still_told_as_far(model):
    fault, far = model.explain(table(CROWDED), top=1).itertuples()
    assert fault.column == "passengers"
    assert abs(far.deviations) < 3 < fault.deviations


def test_codes_in_tied_columns_do_not_vouch_for_each_other(model):
    assert set(model.explain(table([1, 2, 9999, 1.5, 0, 9999])).column) == {"fare", "total"}


def test_nothing_impossible_is_expected(model):
    lines = model.explain(table([1, 0.1, 3.2, 0.2, 9, 5], [1, 0.1, 3.2, 0.2, -9, 5]))
    assert lines[["column", "expected"]].values.tolist() == [["tolls", 0], ["tolls", 0]]


def test_under_a_power_transform_the_limits_are_in_the_columns_own_units():
    fitted = trips()
    model = RobustCovariance(power_transform=True).fit(fitted)
    line = model.explain(table([1, 0.3, 120, 21, 6, 150])).iloc[0]
    assert line.column == "distance"
    assert line.expected == pytest.approx(fitted.distance[model.support_].max())


def test_several_wrong_cells_of_a_row_are_all_found():
    case = chained(2000, 12)
    X, wrong = with_bad_cells(case, 0.15, 8)
    lines = RobustCovariance().fit(case.X).explain(X)
    blamed = np.zeros(X.shape, bool)
    blamed[lines.row, lines.column] = True
    assert blamed[wrong].mean() > 0.97
    assert wrong[blamed].mean() > 0.95


def test_the_command_and_the_report_give_the_same_reasons(model, tmp_path):
    rows = table(NO_DISTANCE, LONG)
    rows.to_csv(tmp_path / "x.csv", index=False)
    model.save(tmp_path / "m.zarr")
    paths = [str(tmp_path / name) for name in ("m.zarr", "x.csv", "out.csv")]
    assert CliRunner().invoke(app, ["apply", *paths[:2], "--explain", "--out", paths[2]]).exit_code == 0
    written = pd.read_csv(paths[2])
    lines = model.explain(rows, top=2)
    assert written.worst_column.tolist() == lines.column.tolist()
    assert written.expected.tolist() == pytest.approx(lines.expected.tolist())
    model.report(pd.concat([trips(200), rows]), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "distance is 0, expected" in page
    assert "far out but consistent:" in page
    assert "fare is 122, on average" in page


@pytest.mark.parametrize("by_category", [False, True])
def test_top_puts_the_rows_with_bad_cells_first(by_category):
    X = chained(2000, 6).X
    spoilt = np.arange(50, 2000, 100)
    X[spoilt, 2] += 1.3 ** np.arange(20) * 20 * X[:, 2].std()
    model = RobustCovariance(flag_cells=True)
    if by_category:
        data = pd.DataFrame(X).add_prefix("x").assign(site=np.arange(2000) // 1000)
        model = PerCategory(model, by="site")
    else:
        data = counted(X, (300, 6))[0]
    rows = model.fit(data).explain(data, top=25).row.unique()
    assert_array_equal(rows[:20], spoilt[::-1])
    assert (np.diff(np.asarray(model.decision_function(data))[rows[20:]]) >= 0).all()
