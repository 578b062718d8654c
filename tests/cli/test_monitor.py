"""The commands `monitor` and `episodes`, and the others when they are given a monitor."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from streamrobust import Monitor, RobustCovariance, cli, load
from streamrobust._engine.passes import Passes
from streamrobust._fitted.monitor import FittedMonitor
from streamrobust._store.files import write_model

FORMULA = "=1+1\x1b[2J"  # a name that a spreadsheet would calculate, and that would clear a terminal


def log(seed):
    """A day's rows."""
    rows = pd.DataFrame(
        np.random.default_rng(seed + 1).standard_normal((1440, 3)), columns=["a", FORMULA, "c"]
    )
    return rows.assign(at=pd.date_range(f"2026-01-{seed + 1}", periods=1440, freq="min"))


def faulty():
    rows = log(1)
    rows.loc[200:299, "a"] += 12
    rows.loc[600:699, FORMULA] = 0.5
    rows.loc[1000:1099, "c"] = np.nan
    return rows


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitor")
    log(0).to_parquet(folder / "healthy.parquet")
    log(2).to_parquet(folder / "clean.parquet")
    faulty().to_parquet(folder / "faulty.parquet")
    options = ["--time", "at", "--false-alarm-rate", "0.005", "--out", str(folder / "m")]
    cli.app(["monitor", str(folder / "healthy.parquet"), *options], standalone_mode=False)
    return folder


@pytest.fixture(autouse=True)
def files(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)


def test_the_command_fits_what_the_class_does(run):
    log(0).assign(id=range(1440)).to_parquet("ids.parquet")
    options = "--time at --keep id --max-contamination 0.1 --random-state 3 --report r.html --json"
    code, out, _ = run(f"monitor ids.parquet --out other {options}")
    assert code == 0
    assert json.loads(out)["n_features_in"] == 3
    expected = Monitor(time="at", max_contamination=0.1, random_state=3).fit(log(0))
    assert load("other").get_params() == expected.get_params()
    assert_allclose(load("other").score_samples(faulty()), expected.score_samples(faulty()))
    assert "What was fitted" in Path("r.html").read_text()


def test_episodes_as_json_and_parquet(run):
    code, out, _ = run("episodes m faulty.parquet --json --out e.parquet")
    expected = load("m").episodes(faulty())
    assert code == 0
    assert expected["kind"].tolist() == ["shift", "stuck", "silent"]
    printed = pd.DataFrame(json.loads(out)["episodes"])
    assert printed["start_time"][1] == "2026-01-02 10:00:00"
    written = pd.read_parquet("e.parquet")
    assert written["stop_time"].tolist() == expected["stop_time"].tolist()
    for found in printed, written:
        assert list(found) == list(expected)
        assert found["start"].tolist() == expected["start"].tolist()
        assert found["columns"].map(list).tolist() == [["a"], [FORMULA], ["c"]]


def test_a_name_stays_text_in_the_terminal_and_in_a_spreadsheet(run):
    _, out, _ = run("episodes m faulty.parquet --out e.csv")
    assert "\x1b" not in out
    assert "600    700  2026-01-02 10:00:00  2026-01-02 11:39:00   stuck" in out
    written = pd.read_csv("e.csv")
    assert written["columns"].tolist() == ["a", f"'{FORMULA}", "c"]
    assert written["start_time"][1] == "2026-01-02 10:00:00"


def test_only_an_episode_gives_the_status_1(run, monkeypatch):
    assert run("episodes m faulty.parquet --fail-if-odd --out odd.csv")[0] == 1
    assert run("episodes m clean.parquet --fail-if-odd --out none.csv")[0] == 0
    assert list(pd.read_csv("none.csv")) == list(pd.read_csv("odd.csv"))
    assert run("episodes m absent.parquet --fail-if-odd")[0] == 2
    monkeypatch.setattr(FittedMonitor, "episodes", lambda *_: 1 / 0)
    code, _, err = run("episodes m faulty.parquet --fail-if-odd", may_crash=True)
    assert code == 3
    assert "ZeroDivisionError" in err


def test_a_rate_for_one_run(run):
    assert run("episodes m clean.parquet --fail-if-odd --false-alarm-rate 0.5")[0] == 1
    assert load("m").false_alarm_rate == 0.005


def test_a_column_without_a_name_is_given_by_its_position_in_the_data(run):
    np.save("healthy.npy", log(0).iloc[:, :3].to_numpy())
    np.save("faulty.npy", faulty().iloc[:, :3].to_numpy())
    run("monitor healthy.npy --columns 1,2 --false-alarm-rate 0.005 --out other")
    found = json.loads(run("episodes other faulty.npy --json")[1])["episodes"]
    assert [(one["start"], one["columns"]) for one in found] == [(600, [1]), (1000, [2])]


def test_apply_writes_the_times_and_the_alarms(run):
    rows = faulty().assign(id=range(1440))
    rows.iloc[5, :3] = np.nan
    rows.to_parquet("rows.parquet", row_group_size=101)
    code, out, _ = run("apply m rows.parquet --keep id --out r.parquet --json")
    assert code == 0
    result = pd.read_parquet("r.parquet")
    assert list(result) == ["at", "id", "score", "outlier", "missing"]
    assert_array_equal(result["at"], rows["at"])
    assert_allclose(result["score"], load("m").score_samples(rows.drop(columns="id")))
    assert_array_equal(result["outlier"], load("m").predict(rows.drop(columns="id")) == -1)
    assert np.flatnonzero(result["missing"]).tolist() == [5]
    assert json.loads(out)["n_outliers"] == result["outlier"].sum()
    run("apply m rows.parquet --out r.zarr")
    assert_allclose(zarr.open_group("r.zarr")["score"][:], result["score"])


def test_times_with_a_zone_in_an_index(run):
    for name, rows in ("healthy", log(0)), ("faulty", faulty()):
        rows.set_index("at").tz_localize("Asia/Tokyo").to_parquet(f"{name}.parquet")
    run("monitor healthy.parquet --false-alarm-rate 0.005 --out other")
    assert "2026-01-02 10:00:00+09:00" in run("episodes other faulty.parquet")[1]
    run("apply other faulty.parquet --out r.parquet")
    assert pd.read_parquet("r.parquet")["at"].tolist() == pd.read_parquet("faulty.parquet").index.tolist()


def test_update_counts_each_part_once(run):
    for name, is_repeated in ("healthy", True), ("clean", False), ("clean", True):
        assert json.loads(run(f"update m {name}.parquet --json")[1])["repeated"] == is_repeated
    assert load("m").n_samples_ == 2 * 1440
    log(2).assign(at=log(3)["at"]).to_parquet("later.parquet")
    run("update m later.parquet")
    run("update m later.parquet --again")
    assert load("m").n_samples_ == 4 * 1440


def test_monitor_and_update_read_the_rows_once(run, monkeypatch):
    passes = []
    reduce = Passes.reduce

    def counted(self, *arguments):
        passes.append(not self.source.in_memory)
        return reduce(self, *arguments)

    monkeypatch.setattr(Passes, "reduce", counted)
    for line in "monitor healthy.parquet --time at --out new", *["update new clean.parquet"] * 2:
        passes.clear()
        facts = json.loads(run(f"{line} --json")[1])
        assert sum(passes) == 1
        assert facts["reads"] == 1


@pytest.mark.filterwarnings("always")
def test_a_column_of_times_that_was_left_out_gets_a_hint(run):
    rows = log(0).assign(place="north", order="007")[["place", "order", "a", "c", "at"]]
    rows.to_csv("rows.csv", index=False)
    for data in "rows.csv", "healthy.parquet":
        assert "Pass --time at " in run(f"monitor {data} --out new --overwrite")[2]
    rows.set_index("at").to_parquet("indexed.parquet")
    for data in "rows.csv --time at", "indexed.parquet":
        assert "--time" not in run(f"monitor {data} --out new --overwrite")[2]


@pytest.mark.parametrize(
    "times",
    [pd.period_range("2026-01-01", periods=1440, freq="D"), pd.timedelta_range(0, periods=1440, freq="90s")],
    ids=["periods", "durations"],
)
def test_periods_and_durations_are_written_as_such(run, times):
    gappy = times.where(np.arange(1440) != 3)
    log(2).assign(at=times, gappy=gappy).to_parquet("rows.parquet", row_group_size=500)
    for out in "r.csv", "r.zarr", "r.parquet":
        run(f"apply m rows.parquet --keep gappy --out {out}")
    texts = list(map(str, times))
    written = pd.read_csv("r.csv", keep_default_na=False)
    assert written["at"].tolist() == zarr.open_group("r.zarr")["at"][:].tolist() == texts
    assert written["gappy"].tolist() == [*texts[:3], "", *texts[4:]]
    assert pd.read_parquet("r.parquet")["at"].tolist() == times.tolist()


@pytest.mark.parametrize("date_format", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_the_fitted_dates_tell_whether_the_day_comes_first(run, date_format):
    def write(name, rows, day):
        times = pd.date_range(day, periods=1440, freq="min").strftime(date_format)
        rows.assign(at=times).set_axis([*"abc", "at"], axis=1).to_csv(name, index=False)

    write("silent.csv", log(0), "2024-03-03")
    write("telling.csv", log(2), "2024-03-25")
    write("new.csv", faulty(), "2024-04-03")
    run("monitor silent.csv --time at --out updated")
    assert "could have the day or the month first" in run("episodes updated new.csv")[2]
    run("update updated telling.csv")
    run("monitor telling.csv --time at --out fitted")
    for model in "fitted", "updated":
        assert "2024-04-03 10:00:00" in run(f"episodes {model} new.csv")[1]


def test_two_updates_at_once_lose_nothing(run, monkeypatch):
    def save_after_another_update(*arguments):
        monkeypatch.setattr("streamrobust._store.files.write_model", write_model)
        cli.app(["update", "m", "other.parquet"], standalone_mode=False)
        write_model(*arguments)

    log(3).to_parquet("other.parquet")
    monkeypatch.setattr("streamrobust._store.files.write_model", save_after_another_update)
    assert "begins again" in run("update m clean.parquet")[2]
    assert load("m").n_samples_ == 3 * 1440


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("episodes m absent --out e.xlsx", "End the name with .csv"),
        ("episodes m absent --out e", "End the name with .csv"),
        ("episodes m absent --report r.pdf", "Name it .html"),
        ("episodes m absent --false-alarm-rate 2", "false_alarm_rate"),
        ("episodes m absent --keep id", "--report"),
        ("episodes m clean.parquet --out faulty.parquet", "overwrite"),
        ("monitor absent --out m2 --false-alarm-rate 0", "false_alarm_rate"),
        ("monitor clean.parquet --out m2 --keep at --time when", "'when'"),
        ("apply m empty.csv --out r.csv --top 3", "streamrobust episodes"),
        ("apply m empty.csv --out r.csv --explain", "streamrobust episodes"),
        ("compare m empty.csv", "streamrobust episodes"),
        ("impute m empty.csv --out r.csv", "streamrobust covariance"),
        ("update m empty.csv --sample-weight w", "Leave --sample-weight out"),
    ],
)
def test_a_mistake_gets_its_remedy_and_writes_nothing(line, remedy, run, tmp_path):
    (tmp_path / "empty.csv").touch()  # reading it would be another error
    before = set(tmp_path.iterdir())
    code, _, err = run(line)
    assert code == 2
    assert remedy in err
    assert set(tmp_path.iterdir()) == before


def test_episodes_of_another_model_name_the_command_to_use(run):
    RobustCovariance().fit(log(0).iloc[:, :3]).save("c")
    code, _, err = run("episodes c clean.parquet")
    assert code == 2
    assert "streamrobust monitor" in err
