"""No file, row or column of a folder is silently lost or added."""

import json

import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reductions import assert_reads

from streamrobust import PerCategory, RobustCovariance, open_data
from streamrobust._io.kept import Kept

X = np.random.default_rng(0).normal(size=(300, 2))
FRAME, NAMES = pd.DataFrame(X, columns=["a", "b"]), ("a", "b")


def test_every_file_is_read_or_named(tmp_path):
    FRAME[:100].to_parquet(tmp_path / "000000_0")
    FRAME[100:].to_parquet(tmp_path / "part-1.snappy.parquet")
    for name in "_SUCCESS", ".part-1.snappy.parquet.crc":
        (tmp_path / name).touch()
    assert_reads(tmp_path, X, NAMES)
    FRAME.to_csv(tmp_path / "more.csv")
    FRAME.to_parquet(tmp_path / "_late.parquet")
    with pytest.warns(UserWarning, match=r"left out: '_late\.parquet', 'more\.csv'"):
        assert_reads(tmp_path, X, NAMES)


def test_a_folder_of_other_files_lists_them(tmp_path):
    FRAME.to_csv(tmp_path / "may.csv")
    with pytest.raises(FileNotFoundError, match=r"its files: 'may\.csv'"):
        open_data(tmp_path)


def test_columns_that_are_not_in_every_file_are_named(tmp_path):
    FRAME.assign(year=np.repeat([2019, 2020], 150)).to_parquet(tmp_path / "x", partition_cols=["year"])
    with pytest.warns(UserWarning, match="folders' names were left out: 'year'"):
        assert_reads(tmp_path / "x", X, NAMES)
    (folder := tmp_path / "y").mkdir()
    pq.write_table(pa.table({"a": [1.0], "b": [None]}), folder / "0.parquet")
    pq.write_table(pa.table({"c": [5], "b": [3], "a": [2]}), folder / "1.parquet")
    with pytest.warns(UserWarning, match="only some files have were left out: 'c'"):
        assert_reads(folder, [[1, np.nan], [2, 3]], NAMES)
    pq.write_table(pa.table({"a": [2], "b": ["x"]}), folder / "2.parquet")
    with pytest.raises(ValueError, match=r"2\.parquet' has no numbers in 'b'"):
        open_data(folder)


def test_columns_of_one_name_are_not_merged(tmp_path):
    pq.write_table(pa.table([[1], [2], [3]], ["a", "a", "b"]), tmp_path / "x.parquet")
    with pytest.raises(ValueError, match="Several columns are named 'a'"):
        open_data(tmp_path / "x.parquet")
    assert_reads(tmp_path / "x.parquet", [[3]], ("b",), columns=["b"])


def test_a_delta_table_has_its_present_rows_and_all_columns(tmp_path):
    first = FRAME.assign(year=np.repeat([2019, 2020], 150), site="a b%")
    deltalake.write_deltalake(tmp_path, first, partition_by=["year", "site"])
    deltalake.DeltaTable(tmp_path).delete("a > 1")
    deltalake.write_deltalake(tmp_path, first[:5].assign(c=7.0), mode="append", schema_mode="merge")
    names = "a", "b", "year", "c"
    expected = pd.concat([first[first.a <= 1], first[:5].assign(c=7.0)])[list(names)].to_numpy()
    rows = (source := open_data(tmp_path, columns=names)).read(0, source.n_rows)
    np.testing.assert_array_equal(rows[np.lexsort(rows.T)], expected[np.lexsort(expected.T)])
    np.testing.assert_array_equal(rows[-5:], expected[-5:])
    assert_reads(tmp_path, rows[:, 2:3], ("year",), columns=["year"])
    with pytest.raises(ValueError, match="Name the folder that holds _delta_log"):
        open_data(tmp_path / "year=2019")


def test_a_delta_table_with_renamed_columns_is_refused(tmp_path):
    deltalake.write_deltalake(tmp_path, FRAME)
    log = next(tmp_path.glob("_delta_log/*.json"))
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    for action in actions:
        action.get("metaData", {}).get("configuration", {})["delta.columnMapping.mode"] = "name"
    log.write_text("\n".join(map(json.dumps, actions)))
    with pytest.raises(ValueError, match="column mapping"):
        open_data(tmp_path)


@pytest.mark.parametrize(
    ("kind", "log"), [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")]
)
def test_other_tables_with_a_log_are_refused(kind, log, tmp_path):
    for name in log, "data/0.parquet":
        (tmp_path / "t" / name).parent.mkdir(parents=True)
        FRAME.to_parquet(tmp_path / "t" / name)
    for folder in tmp_path, tmp_path / "t", tmp_path / "t" / "data":
        with pytest.raises(ValueError, match=kind):
            open_data(folder)


def test_a_delta_table_is_refused_once_it_has_a_deletion_vector(tmp_path):
    deltalake.write_deltalake(tmp_path, FRAME, configuration={"delta.enableDeletionVectors": "true"})
    assert_reads(tmp_path, X, NAMES)
    log = tmp_path / "_delta_log"
    add = next(
        a["add"] for a in map(json.loads, (log / f"{0:020}.json").read_text().splitlines()) if "add" in a
    )
    # A 64-bit Roaring bitmap of the rows 3 and 4, in Z85.
    vector = {
        "storageType": "i",
        "pathOrInlineDv": "^Bg9^0rr910000000000iXQKl0rr91000315c8Xg0@@D7",
        "sizeInBytes": 36,
        "cardinality": 2,
    }
    actions = {"remove": {"path": add["path"], "dataChange": True}}, {"add": add | {"deletionVector": vector}}
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    with pytest.raises(ValueError, match="uses deletion vectors"):
        open_data(tmp_path)


def test_links_that_are_not_followed_are_named(tmp_path):
    for name in "elsewhere", "x":
        (tmp_path / name).mkdir()
    FRAME[:100].to_parquet(tmp_path / "x" / "0.parquet")
    FRAME[100:].to_parquet(tmp_path / "elsewhere" / "1.parquet")
    (tmp_path / "x" / "more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "x" / "broken").symlink_to(tmp_path / "absent")
    with pytest.warns(UserWarning, match="left out: 'broken', 'more'"):
        assert_reads(tmp_path / "x", X[:100], NAMES)


def test_hives_default_partition_is_null(tmp_path):
    years = ["2020", None] * 20
    table = pa.table({"a": np.random.default_rng(0).standard_normal(40), "year": years})
    pq.write_to_dataset(table, tmp_path, partition_cols=["year"])
    (column,) = next(Kept.of(open_data(tmp_path, columns=["a"]), ["year"]).rows(np.arange(40)).batches())
    assert column.to_pylist() == ["2020"] * 20 + [None] * 20
    with pytest.warns(UserWarning, match="20 rows have no value in 'year'"):
        model = PerCategory(RobustCovariance(), by="year").fit(tmp_path)
    assert list(map(str, model.models_)) == ["2020"]
