"""New healthy rows raise alarms at the rate that was asked for, despite faults among the fitted rows."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import holed
from series import alarm_share, logbook, wandering

from streamrobust import Monitor


def process(name, n, seed):
    rng = np.random.default_rng(seed)
    angles = 2 * np.pi * np.arange(n)[:, None] / 288 + [0, 0.5, 1, 2]
    return {
        "independent": lambda: wandering(n, 4, 0, seed),
        "wandering": lambda: wandering(n, 4, 0.9, seed),
        "cycle": lambda: 5 * np.sin(angles) + wandering(n, 4, 0.5, seed),
        "heavy tails": lambda: rng.standard_t(4, (n, 4)),
        "gaps": lambda: holed(wandering(n, 4, 0.8, seed), 0.1),
    }[name]()


@pytest.mark.parametrize("name", ["independent", "wandering", "cycle", "heavy tails", "gaps"])
def test_the_rate_holds_on_new_rows(name):
    shares = []
    for seed in range(3):
        rows = process(name, 24_000, seed)
        monitor = Monitor().fit(rows[:4000])
        rates = (monitor.set_params(false_alarm_rate=rate) for rate in (0.01, 0.05))
        shares.append([alarm_share(one, rows[4000:]) for one in rates])
    assert_allclose(np.mean(shares, 0), [0.01, 0.05], rtol=0.5)


@pytest.mark.parametrize(
    ("shape", "seed"),
    [((1440, 3), seed) for seed in range(4)]
    + [((1440, 1), 1), ((1440, 1), 11), ((300, 2), 2), ((300, 2), 7), ((300, 2), 8)],
)
def test_clean_rows_are_not_left_out(shape, seed):
    assert Monitor().fit(np.random.default_rng(seed).standard_normal(shape)).n_outliers_ == 0


def test_neighbours_among_many_columns_are_no_groups():
    rows = wandering(5000, 100)
    assert Monitor().fit(rows).n_outliers_ == 0
    rows[1000:1500, :10] += 6
    with pytest.warns(UserWarning, match="taken for faults"):
        assert Monitor().fit(rows).n_outliers_ == pytest.approx(500, abs=30)


@pytest.mark.parametrize(("memory", "seed"), [(0.8, 10), (0.95, 8)])
def test_the_tail_of_rows_that_wander_is_no_group(memory, seed):
    assert Monitor().fit(wandering(1440, 3, memory, seed)).n_outliers_ < 10


def spoilt(rows, fault):
    rows = rows.copy()
    if fault == "spikes":
        rows[::25, 0] += 30
    else:
        stretch = rows[1000:1600, 0]
        stretch[:] = {
            "gross shift": stretch + 30,
            "slight shift": stretch + 2.5,
            "noise": 10 * stretch,
            "stuck": -999,
            "silent": np.nan,
        }[fault]
    return rows


@pytest.mark.filterwarnings("ignore:.*taken for faults")
@pytest.mark.parametrize("fault", ["gross shift", "slight shift", "noise", "spikes", "stuck", "silent"])
def test_faults_among_the_fitted_rows_do_not_blind_it(fault):
    rows = wandering(14_000, memory=0.5)
    monitor = Monitor().fit(spoilt(rows[:4000], fault))
    new = rows[4000:]
    assert 0.003 < alarm_share(monitor, new) < 0.025
    assert alarm_share(monitor, new + np.array([4, 0, 0, 0])) > 0.9
    assert len(monitor.episodes(spoilt(new[:2000], fault)).query("start < 1600 and stop > 1000"))


@pytest.mark.parametrize("seed", [0, 2])
def test_a_noisy_stretch_is_not_taken_for_a_heavy_tail(seed):
    rows = wandering(6000, memory=0.5, seed=seed)
    rows[500:800] *= 3
    with pytest.warns(UserWarning, match="taken for faults"):
        monitor = Monitor().fit(rows[:3000])
    assert monitor.n_outliers_ == pytest.approx(300, abs=30)
    assert alarm_share(monitor, rows[3000:] + np.array([4, 0, 0, 0])) > 0.9


def test_the_user_is_told_of_the_rows_that_were_left_out():
    with pytest.warns(UserWarning, match=r"1\d% of the rows were taken for faults"):
        monitor = Monitor().fit(spoilt(wandering(4000), "gross shift"))
    assert monitor.n_outliers_ == pytest.approx(600, abs=30)


def test_a_rate_that_the_rows_cannot_tell_is_warned_of():
    with pytest.warns(UserWarning, match="too few to tell a false_alarm_rate of 0.0001.*Fit more rows"):
        Monitor(1e-4).fit(wandering(500))


@pytest.mark.parametrize("rows", [wandering(10), np.full((100, 2), np.nan), np.empty((0, 2))])
def test_too_few_rows_are_refused(rows):
    with pytest.raises(ValueError, match=r"sample\(s\)"):
        Monitor().fit(rows)


@pytest.mark.parametrize("rate", [0, 1, None, "1%"])
def test_a_bad_rate_is_refused_before_and_after_the_fit(rate, monitor):
    with pytest.raises(ValueError, match="false_alarm_rate"):
        Monitor(rate).fit(wandering(500))
    with pytest.raises(ValueError, match="false_alarm_rate"):
        copy.copy(monitor).set_params(false_alarm_rate=rate).predict(logbook(50))


def test_units_do_not_matter():
    rows = wandering(3000)
    scaled = rows * [1e-9, 1, 1e9, -3] + [0, 1e6, 0, 5]
    scores = [Monitor().fit(table[:2000]).decision_function(table[2000:]) for table in (rows, scaled)]
    assert_allclose(*scores, atol=1e-5)


def test_a_first_update_is_a_fit():
    rows = wandering(1000)
    assert_array_equal(
        Monitor().partial_fit(rows).score_samples(rows), Monitor().fit(rows).score_samples(rows)
    )


@pytest.mark.parametrize("n_parts", [1, 40])
def test_the_rate_holds_after_updates(n_parts):
    rows = wandering(25_000)
    monitor = Monitor().fit(rows[:1000])
    for part in np.split(rows[1000:5000], n_parts):
        monitor.partial_fit(part)
    assert (monitor.n_samples_, monitor.n_outliers_) == (5000, 0)
    assert 0.004 < alarm_share(monitor, rows[5000:]) < 0.02
    at_once = Monitor().fit(rows[:5000])
    assert_allclose(monitor.score_samples(rows[5000:]), at_once.score_samples(rows[5000:]), rtol=0.15)


@pytest.mark.filterwarnings("ignore:.*are faults beside the earlier ones")
@pytest.mark.parametrize("fault", ["gross shift", "slight shift", "noise", "spikes", "stuck", "silent"])
def test_faults_in_an_update_do_not_blind_it(fault):
    rows = wandering(14_000, memory=0.5)
    monitor = Monitor().fit(rows[:2000]).partial_fit(spoilt(rows[2000:4000], fault))
    new = rows[4000:]
    assert 0.003 < alarm_share(monitor, new) < 0.025
    assert alarm_share(monitor, new + np.array([4, 0, 0, 0])) > 0.9
    assert len(monitor.episodes(spoilt(new[:2000], fault)).query("start < 1600 and stop > 1000"))


@pytest.mark.parametrize(("value", "kind"), [(0.5, "stuck"), (np.nan, "silent")])
def test_a_sensor_that_fails_in_every_update_is_still_seen_to(value, kind):
    rows = wandering(4000)
    monitor = Monitor().fit(rows[:1000])
    for part in np.split(rows[1000:], 3):
        part[300:400, 0] = value
        monitor.partial_fit(part)
    assert monitor.episodes(rows[3000:])[["start", "stop", "kind"]].values.tolist() == [[300, 400, kind]]


def test_a_part_that_is_all_a_fault_changes_no_score(monitor):
    frame = logbook(1000, seed=3)
    with pytest.warns(UserWarning, match="100% of the new rows are faults"):
        updated = copy.deepcopy(monitor).partial_fit(frame.assign(a=frame["a"] + 20))
    assert updated.n_outliers_ == monitor.n_outliers_ + 1000
    assert_array_equal(updated.decision_function(frame), monitor.decision_function(frame))


@pytest.mark.parametrize("n_rows", [0, 1, 2, 3, 7])
def test_a_part_may_be_tiny(n_rows, monitor):
    updated = copy.deepcopy(monitor).partial_fit(logbook(10, seed=3)[:n_rows])
    assert updated.n_samples_ == monitor.n_samples_ + n_rows
    assert updated.offset_ == pytest.approx(monitor.offset_, rel=0.02)


def test_a_refused_update_changes_nothing(monitor):
    updated = copy.deepcopy(monitor)
    with pytest.raises(ValueError, match="backwards at row 1 "):
        updated.partial_fit(logbook(100)[::-1])
    assert (updated.n_samples_, updated.offset_) == (monitor.n_samples_, monitor.offset_)
