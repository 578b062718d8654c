"""The means and deviations that `covariance` and `update` show, against pandas and planted truth."""

import json
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from streamrobust import RobustCovariance, cli, load
from streamrobust._fit.plain import Plain
from streamrobust._kernels.spreads import column_spreads

pytestmark = pytest.mark.filterwarnings("always")
ESCAPE = "b\x1b[2J\n"  # a name that would clear a terminal


def table(seed=0, n_rows=1000):
    """A twentieth of the column `a` is 100 too high."""
    rows = pd.DataFrame(np.random.default_rng(seed).normal([10, 20], [1, 2], (n_rows, 2)), columns=["a", "b"])
    rows.loc[::20, "a"] += 100
    return rows


def fitted(run, rows, flags=""):
    rows.to_parquet("x.parquet", row_group_size=300)
    code, out, err = run(f"covariance x.parquet --out m --overwrite {flags}".strip())
    assert code == 0, err
    return json.loads(out, parse_constant=pytest.fail) if "--json" in flags else out


def assert_plain(facts, rows):
    assert_allclose(facts["plain_location"], rows.mean())
    assert_allclose(facts["plain_deviation"], rows.std())


def test_robust_stands_beside_plain(run):
    rows = table()
    facts = fitted(run, rows, "--json")
    assert (facts["columns"], facts["reads"]) == (["a", "b"], 1)
    assert_plain(facts, rows)
    assert_allclose([facts["location"], facts["deviation"]], [[10, 20], [1, 2]], atol=0.15)
    assert facts["covariance"] == load("m").covariance_.tolist()

    lines = fitted(run, rows.rename(columns={"b": ESCAPE})).split("\n\n")[1].splitlines()
    assert [line.split()[0] for line in lines] == ["column", "a", r"b\x1b[2J\n"]
    expected = [facts[name][0] for name in ("location", "plain_location", "deviation", "plain_deviation")]
    assert_allclose(list(map(float, lines[1].split()[1:])), expected, rtol=1e-3)


def test_plain_is_of_the_rows_that_count(run):
    rows = table()
    rows.loc[::3, "b"] = np.nan
    assert_plain(fitted(run, rows, "--json"), rows.dropna())
    assert_plain(fitted(run, rows, "--json --nan-policy use"), rows)
    rows = table()
    counts = np.arange(1000) % 3
    facts = fitted(run, rows.assign(n=counts), "--json --sample-weight n")
    assert_plain(facts, rows.loc[rows.index.repeat(counts)])


def test_a_huge_value_overflows_nothing(run):
    rows = table()
    rows.loc[[5, 700], "b"] = 1.7e308, -1.6e308
    facts = fitted(run, rows, "--json")
    assert facts["deviation"][1] == pytest.approx(2, abs=0.15)
    assert facts["plain_deviation"][1] == pytest.approx((rows["b"] / 1e300).std() * 1e300)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_sums_of_blocks_are_those_of_all_rows(dtype):
    rng = np.random.default_rng(0)
    largest = np.finfo(dtype).max
    rows = rng.normal([1e6, 0.1, 0, 0, largest], [1, 0, 1e-30, 1, 0], (100, 5)).astype(dtype)
    rows[:60, 3] = np.nan
    weights = rng.random(100) * (np.arange(100) >= 20)
    total = Plain.empty(5)
    for block in np.split(np.arange(100), 5):
        total += Plain(*column_spreads(rows[block], weights[block], weights[block] ** 2))
    for j, cells in enumerate(rows.T.astype(float)[[0, 2, 3]]):
        own = weights * ~np.isnan(cells)
        cells = np.nan_to_num(cells)
        expected = np.average(cells, weights=own), np.sqrt(np.cov(cells, aweights=own))
        assert_allclose(np.array([total.mean, total.deviation])[:, [0, 2, 3][j]], expected)
    assert np.array(astuple(total))[2:, [1, 4]].tolist() == [rows[0, [1, 4]].tolist(), [0, 0]]


@pytest.mark.parametrize("half_life", [None, 700])
def test_an_update_shows_all_rows_so_far(half_life, run):
    fitted(run, table(), f"--half-life {half_life}" if half_life else "")
    table(1).to_parquet("y.parquet")
    both = pd.concat([table(), table(1)])
    aged = both.ewm(halflife=half_life or 1e15)
    for is_repeated in False, True:
        facts = json.loads(run("update m y.parquet --json")[1])
        assert (facts["repeated"], facts["reads"]) == (is_repeated, 1 if is_repeated else 2)
        assert_allclose(facts["plain_location"], aged.mean().iloc[-1])
        assert_allclose(facts["plain_deviation"], aged.std().iloc[-1])


def test_a_model_from_python_shows_no_plain_figures(run):
    RobustCovariance().fit(table()).save("m")
    table(1).to_parquet("y.parquet")
    out = run("update m y.parquet")[1]
    assert "robust mean  robust deviation" in out
    assert "plain" not in out


def test_a_wide_table_shows_the_columns_that_differ_most(run):
    rows = pd.DataFrame(np.random.default_rng(0).standard_normal((60, 201))).add_prefix("c")
    rows.loc[0, "c150"] = 1000
    facts = fitted(run, rows, "--json")
    assert len(facts["location"]) == 201
    assert "covariance" not in facts
    lines = fitted(run, rows).split("\n\n")[1].splitlines()
    assert "c150" in [line.split()[0] for line in lines]
    assert (len(lines), lines[-1][:12]) == (42, "and 161 more")


def test_categories_of_several_columns_are_shown_applied_and_filled(run):
    rows = table().assign(site=np.repeat(["north", ESCAPE], 500), shift=np.arange(1000) // 250 % 2)
    facts = fitted(run, rows, "--by site,shift --json")
    assert facts["by"] == ["site", "shift"]
    for own, (key, group) in zip(facts["models"], rows.groupby(["site", "shift"]), strict=True):
        assert own["key"] == list(key)
        assert_plain(own, group[["a", "b"]])
    out = fitted(run, rows, "--by site --by shift --report r.html")
    assert "north / 1" in out
    assert "\x1b" not in out

    rows.assign(b=rows["b"].mask(rows.index == 1)).replace(ESCAPE, "south").to_csv("y.csv", index=False)
    run("apply m y.csv --out flags.parquet --explain")
    flags = pd.read_parquet("flags.parquet")
    assert flags["outlier"][:500:20].all()
    assert flags["missing"].tolist() == [row == 1 or row >= 500 for row in range(1000)]
    run("impute m y.csv --out filled.csv")
    filled = pd.read_csv("filled.csv")
    assert filled["b"][1] == pytest.approx(20, abs=1)
    assert filled["shift"].equals(rows["shift"])


def test_each_command_has_its_help_under_h(run):
    for name in "", *(command.callback.__name__ for command in cli.app.registered_commands):
        code, out, _ = run(f"{name} -h".strip())
        assert (code, "Usage" in out) == (0, True)
