"""Each planted event is told once, with its rows, its times and its columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import holed
from series import EVENTS, alarm_share, eventful, logbook, wandering

from streamrobust import Monitor


def lines(episodes):
    return [tuple(line) for line in episodes[["start", "stop", "kind", "columns"]].values]


def test_each_kind_is_told_with_its_rows_times_and_column(monitor):
    frame = eventful()
    found = monitor.episodes(frame)
    assert len(found) == len(EVENTS)
    for line, (start, stop, kind, column) in zip(found.itertuples(), EVENTS, strict=True):
        lag = 5 if kind == "shift" else 0  # a score is smoothed over five rows
        assert (line.kind, line.columns) == (kind, [column])
        assert start <= line.start <= start + lag
        assert stop <= line.stop <= stop + lag
        assert (line.start_time, line.stop_time) == (frame["at"][line.start], frame["at"][line.stop - 1])
        assert line.peak > 1
        assert (monitor.predict(frame)[start + 10 : stop] == -1).all()


def test_healthy_rows_have_no_episodes(monitor):
    found = monitor.episodes(logbook(20_000, seed=5))
    assert found.empty
    assert list(found) == list(monitor.episodes(eventful()))


def test_no_rows_have_no_scores_and_no_episodes(monitor):
    assert monitor.predict(logbook(10)[:0]).shape == (0,)
    assert monitor.episodes(logbook(10)[:0]).empty


@pytest.mark.parametrize(("value", "kind"), [(0.25, "stuck"), (np.nan, "silent"), (np.inf, "silent")])
def test_a_sensor_may_be_dead_from_the_first_row_or_to_the_last(value, kind, monitor):
    frame = logbook(500, seed=2)
    frame.loc[:99, "a"] = frame.loc[400:, "a"] = value
    assert lines(monitor.episodes(frame)) == [(0, 100, kind, ["a"]), (400, 500, kind, ["a"])]


@pytest.mark.parametrize("columns", [["a", "c"], ["a", "b", "c", "d"]])
def test_sensors_that_fail_together_are_one_event(columns, monitor):
    frame = logbook(500, seed=2)
    frame.loc[100:299, columns] = np.nan
    assert lines(monitor.episodes(frame)) == [(100, 300, "silent", columns)]


@pytest.mark.parametrize("code", [-999, 1e300])
def test_a_sensor_that_sticks_at_an_error_code_is_one_event(code, monitor):
    frame = logbook(500, seed=2)
    frame.loc[100:299, "a"] = code
    assert lines(monitor.episodes(frame)) == [(100, 300, "stuck", ["a"])]


def test_a_stuck_sensor_hides_no_shift_of_another(monitor):
    frame = logbook(600, seed=2)
    frame.loc[100:499, "a"] = -999
    frame.loc[200:299, "b"] += 8
    stuck, shift = lines(monitor.episodes(frame))
    assert stuck == (100, 500, "stuck", ["a"])
    assert shift == (200, pytest.approx(302, abs=3), "shift", ["b"])


def test_a_single_wild_cell_is_an_episode(monitor):
    frame = logbook(500, seed=2)
    frame.loc[100, "c"] = 100
    assert lines(monitor.episodes(frame)) == [(100, pytest.approx(104, abs=3), "shift", ["c"])]


def test_a_broken_correlation_is_a_shift_of_its_columns():
    rows = wandering(4000)
    rows[:, 1] = rows[:, 0] + 0.05 * rows[:, 1]
    monitor = Monitor().fit(rows[:3000])
    rows[3500:3600, 1] += 0.5
    ((start, stop, kind, columns),) = lines(monitor.episodes(rows[3000:]))
    assert (start, stop, kind) == (pytest.approx(500, abs=20), pytest.approx(600, abs=20), "shift")
    assert set(columns) == {0, 1}


def habit(name, n, rng):
    """A column that is often constant, or often empty."""
    values = rng.standard_normal(n)
    place = np.arange(n)
    return {
        "constant": np.full(n, 3.0),
        "held": values.repeat(30)[:n],
        "rounded": wandering(n, 1, 0.95, seed=9)[:, 0].round(),
        "switch": place // 150 % 2,
        "off at night": np.where(place % 300 < 120, 0, 5 + values),
        "slow sensor": np.where(place % 30, np.nan, values),
        "empty at night": np.where(place % 300 < 120, np.nan, values),
        "holed": holed(values, 0.6),
    }[name]


@pytest.mark.filterwarnings("ignore:.*count as a healthy state")
@pytest.mark.parametrize(
    "name",
    ["constant", "held", "rounded", "switch", "off at night", "slow sensor", "empty at night", "holed"],
)
def test_a_column_that_is_often_constant_or_empty_is_no_fault(name):
    rows = np.column_stack([wandering(9000, 2, seed=1), habit(name, 9000, np.random.default_rng(3))])
    monitor = Monitor().fit(rows[:3000])
    assert set(monitor.episodes(rows[3000:])["kind"]) <= {"shift"}
    assert alarm_share(monitor, rows[3000:]) < 0.025
    rows[4000:4200, 0] += 8
    assert alarm_share(monitor, rows[4000:4200]) > 0.95


def test_a_slow_sensor_can_still_fall_silent():
    rows = np.column_stack([wandering(4000, 2), habit("slow sensor", 4000, np.random.default_rng(3))])
    rows[3301:3900, 2] = np.nan
    assert (301, 900, "silent", [2]) in lines(Monitor().fit(rows[:3000]).episodes(rows[3000:]))


def test_an_empty_column_is_not_watched_and_the_others_keep_their_names():
    with pytest.warns(UserWarning, match="'a'.* too few values"):
        monitor = Monitor(0.001, "at").fit(logbook(5000).assign(a=np.nan))
    found = monitor.episodes(eventful().assign(a=np.nan))
    assert list(zip(found["kind"], found["columns"], strict=True)) == [(k, [c]) for _, _, k, c in EVENTS]


def with_a_gap(frame, row):
    return frame.assign(at=frame["at"] + pd.Timedelta("1D") * (frame.index >= row).astype(int))


def test_rows_after_a_gap_in_time_are_scored_afresh(monitor):
    frame = with_a_gap(eventful(), 690)
    assert_allclose(monitor.score_samples(frame)[690:], monitor.score_samples(frame[690:]))
    assert monitor.score_samples(frame)[690] != pytest.approx(monitor.score_samples(eventful())[690])


@pytest.mark.parametrize("row", [600, 1300, 2100])
def test_an_episode_ends_at_a_gap_in_time(row, monitor):
    found = monitor.episodes(with_a_gap(eventful(), row))
    assert len(found) == len(EVENTS) + 1
    assert row in set(found["stop"])
    assert found["start"].between(row, row + 2).any()


def test_repeated_times_and_short_gaps_part_no_rows(monitor):
    frame = eventful()
    assert_array_equal(
        monitor.score_samples(frame.assign(at=frame["at"].dt.floor("3min"))), monitor.score_samples(frame)
    )


@pytest.mark.parametrize("method", ["fit", "predict", "episodes"])
@pytest.mark.parametrize("row", [1, 1000, 1001])
def test_times_that_run_backwards_name_their_row(row, method, monitor, tmp_path):
    frame = logbook(2000)
    frame.loc[row:, "at"] -= pd.Timedelta("1h")
    frame.to_parquet(path := tmp_path / "x.parquet", row_group_size=500)
    ask = Monitor(time="at").fit if method == "fit" else getattr(monitor, method)
    for data in frame, path:
        with pytest.raises(ValueError, match=f"backwards at row {row:,} "):
            np.asarray(ask(data))
