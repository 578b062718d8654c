"""What every page says of its data."""

import re
from datetime import datetime
from html import unescape

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamrobust import Monitor, PerCategory, RobustCovariance, open_data
from streamrobust._io.opening import open_table
from streamrobust._io.origin import file_name
from streamrobust._report.frame import NO_NUMBERS, NOT_CHOSEN, framed
from streamrobust._report.page import Page, write_page

pytestmark = pytest.mark.filterwarnings("ignore:Columns that do not hold numbers")


@pytest.fixture
def trips():
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((400, 3)), columns=["a", "b", "c"])
    return frame.assign(**{"<i>zone": ["north", "south"] * 200, "at": pd.date_range("2026", periods=400)})


def head(path):
    """The subtitle, the sentence on the size, and the lines about the columns."""
    html = path.read_text()
    assert "<i>" not in html
    subtitle, size, items = re.search(
        r"subtitle>(.*?)</p>\s*<div class=box>(.*?)<ul>(.*?)</ul>", html
    ).groups()
    return unescape(subtitle), size, list(map(unescape, re.findall("<li>(.*?)</li>", items)))


def head_of(source, folder):
    write_page(folder / "r.html", True, framed(Page("", []), source, {}))
    return head(folder / "r.html")


@pytest.mark.parametrize(
    ("location", "name"),
    [
        ("/home/j.doe/trips.csv", "trips.csv"),
        ("/home/j.doe/trips/", "trips"),
        ("/a.zip/b/scene.h5/group/cube", "scene.h5/group/cube"),
        ("https://me:p/w?@host/key/x.parquet?token=a/b c#d", "x.parquet"),
        ("https://host/x.csv;session=1", "x.csv"),
        ("s3://key:secret@bucket/x.zarr/rows/", "x.zarr/rows"),
        ("s3://key:secret@bucket", "bucket"),
        ([[1.0]], None),
    ],
)
def test_a_files_name_has_no_folder_and_no_secret(location, name):
    assert file_name(location) == name


@pytest.mark.parametrize("kind", ["csv", "parquet", "feather", "pandas", "dask", "polars", "arrow"])
def test_left_out_columns_are_told_with_their_reason(kind, trips, tmp_path):
    objects = {"pandas": pd.DataFrame, "dask": dd.from_pandas, "polars": pl.from_pandas, "arrow": pa.table}
    data = objects[kind](trips) if kind in objects else tmp_path / f"trips.{kind}"
    if kind not in objects:
        getattr(trips, f"to_{kind}")(data)  # a CSV gets the index too
    for source in open_data(data, columns=["c", "a"]), open_table(open_data(data), ["c", "a"], by_name=True):
        subtitle, size, lines = head_of(source.measured() if kind == "dask" else source, tmp_path)
        assert subtitle.startswith("Data passed from Python" if kind in objects else f"trips.{kind} · ")
        assert size == "The table has 400 rows and 5 columns."
        assert lines == [
            "2 columns examined: c and a.",
            f"1 column {NOT_CHOSEN}: b.",
            f"2 columns {NO_NUMBERS}: <i>zone and at.",
        ]


def test_bands_and_entries_of_vectors_are_counted(tmp_path):
    _, size, lines = head_of(open_data(np.ones((4, 5, 3)), columns=[0, 2]), tmp_path)
    assert size == "The image has 20 pixels (4 high and 5 wide) and 3 bands."
    assert lines == ["2 bands examined: 0 and 2.", f"1 band {NOT_CHOSEN}: 1."]
    frame = pd.DataFrame({"v": list(np.eye(3)), "w": list(np.eye(3))})
    _, _, lines = head_of(open_data(frame, columns=["v[0]", "v[1]"]), tmp_path)
    assert lines[1] == f"2 columns {NOT_CHOSEN}: v[2] and w."
    assert head_of(open_data(np.eye(3)), tmp_path)[1].endswith("3 columns. No column was left out.")


@pytest.mark.parametrize(
    ("model", "line"),
    [
        (PerCategory(RobustCovariance(), "<i>zone"), "1 column used for the categories: <i>zone."),
        (Monitor(time="at"), "1 column used for the time: at."),
    ],
)
def test_each_kind_of_report_has_the_frame(model, line, trips, tmp_path):
    trips.assign(id="x").to_parquet(tmp_path / "trips.parquet")
    began = datetime.now().replace(second=0, microsecond=0)
    model.fit(tmp_path / "trips.parquet").report(tmp_path / "trips.parquet", tmp_path / "r.html", keep="id")
    subtitle, size, lines = head(tmp_path / "r.html")
    made = datetime.strptime(subtitle.rpartition(" ")[0], "trips.parquet · report made on %d %B %Y at %H:%M")
    assert began <= made <= datetime.now()
    assert size == "The table has 400 rows and 6 columns."
    assert {"3 columns examined: a, b and c.", line, "1 column shown only as labels: id."} <= set(lines)
