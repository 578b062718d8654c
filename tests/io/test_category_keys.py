"""Which cells are one category, within a table and between a frame and its files."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from streamrobust._engine.passes import Passes
from streamrobust._io.categories import By
from streamrobust._io.opening import open_table
from streamrobust._model.categories import census


def frame(cells):
    return pd.DataFrame({"x": np.arange(len(cells)) + 0.5, "by": cells})


def keys_of(data):
    found, _ = census(By.of(open_table(data, kept=["by"]), "by"), lambda source: Passes(source, 10**8))
    return list(found)


def assert_matches(data, keys, expected):
    """`expected` has each row's position among the `keys`, or NaN. The rows' categories all differ."""
    by = By.of(open_table(data, kept=["by"]), "by")
    assert_array_equal(by.labelled(keys).read(0, len(expected))[:, -1], expected)
    assert len(by.unknown(keys_of(data), keys)) == np.isnan(expected).sum()


@pytest.fixture
def csv(tmp_path):
    def save(cells):
        frame(cells).to_csv(tmp_path / "x.csv", index=False)
        return tmp_path / "x.csv"

    return save


@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        (["1.1", "1.10", " 1.2"], ["1.1", "1.10", "1.2"]),
        (["1", "1.0", "1.00", "01"], ["1", "1.0", "1.00", "01"]),
        (["1.10", "1.2"], ["1.10", 1.2]),
        (["1.0", "2.5", "0", "0.00001", "north"], [1, 2.5, 0, 1e-5, "north"]),
        (["0.12345678901234567891", "0.12345678901234567892"],) * 2,
    ],
)
def test_cells_that_differ_are_categories_that_differ(cells, keys, csv):
    assert keys_of(csv(cells)) == keys
    assert_matches(csv(cells), keys, np.arange(len(keys)))


@pytest.mark.parametrize(
    "cells",
    [
        pd.to_datetime(["2026-01-01", "2026-01-02"]),
        pd.to_datetime(["2026-01-01 00:00:00.0", "2026-01-01 08:30:00.5"]),
        pd.to_datetime(["2026-01-01", "2026-07-01"]).tz_localize("Europe/Oslo"),
        [datetime.date(2026, 1, 1), datetime.date(2026, 1, 2)],
        [True, False],
        [1.0, 2.5],
        ["1.0", "1.1"],
        ["1.0", "1.1", "1.10"],
    ],
)
def test_a_frame_and_its_files_have_the_same_categories(cells, csv, tmp_path):
    frame(cells).to_parquet(tmp_path / "x.parquet")
    forms = frame(cells), csv(cells), tmp_path / "x.parquet"
    for fitted in forms:
        for new in forms:
            assert_matches(new, keys_of(fitted), np.arange(len(cells)))


@pytest.mark.parametrize(
    ("cells", "keys", "expected"),
    [
        (["1.10"], [1.1, 1.2], [np.nan]),
        (["1.10", "1.11"], [1.1, 1.2], [np.nan, np.nan]),
        (["1.1", "1.10"], [1.1, 1.2], [0, np.nan]),
        (["1.1"], ["1.10", 1.2], [np.nan]),
        (["1.10"], ["1.1", "1.10"], [1]),
        (["1.0"], ["1", "1.0"], [1]),
        (["2.50", "3.00"], [2.5, 3], [0, 1]),
        (["2026-01-01T09:00:00Z", "TRUE"], ["2026-01-01 10:00:00+01:00", True], [0, 1]),
    ],
)
def test_a_new_files_cells_find_only_their_own_models(cells, keys, expected, csv):
    assert_matches(csv(cells), keys, expected)


def test_a_stored_number_matches_its_only_spelling():
    assert_matches(frame([2.5, 1.1]), ["2.50", "1.10", "1.100"], [0, np.nan])
