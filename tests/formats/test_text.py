"""Text tables as people and spreadsheets save them."""

import gzip
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reductions import assert_reads, read

from streamrobust import open_data

NAMES = "a", "b c", "é"
CLEAN = [[1234.5, -2, 0.25], [0.5, np.nan, 1e-3], [7, 8, 9]]


@pytest.mark.parametrize(
    "content",
    [
        "a,b c,é\n1234.5,-2,0.25\n.5,,1e-3\n7,8,9".encode(),
        "\ufeffa;b c;é\r\n1.234,5;-2;0,25\r\n0,5;NA;1E-3\r\n7;8;9\r\n;;\r\n".encode(),
        "Report, 2024\n\na\tb c\té\n\n1234.5\t−2\t0.25\n0.5\t#N/A\t0.001\n7\t8\t9\n".encode("utf-16"),
        'Title,,\n,,\na, b c, é\nm,s,kg\n"1,234.5", -2, 0.25\n0.5, n/a, 0.001\n+7, 8, 9\n'.encode("cp1252"),
        'sep=;\n"a";"b c";"é";\n"1 234,5";-2;0,25;\n0,5;;0,001;\n7;8;9;\n'.encode(),
        '"a" "b c" "é"\n"r1" 1234.5 -2 0.25\n"r2" 0.5 NA 0.001\n"r3" 7 8 9\n'.encode(),
    ],
)
def test_a_csv_as_people_save_it(content, tmp_path):
    (tmp_path / "x.csv").write_bytes(content)
    rows, names = read(tmp_path / "x.csv")
    assert names == NAMES
    assert_array_equal(rows, CLEAN)


@pytest.mark.parametrize(
    ("text", "expected", "names"),
    [
        ("1,2\n3,4\n", [[1, 2], [3, 4]], None),
        (",0,1\n0,5,6\n1,7,8\n", [[5, 6], [7, 8]], None),
        ("0,1\n5.5,6\n7,8\n", [[5.5, 6], [7, 8]], None),
        ("0,1\n1,0\n0,1\n", [[0, 1], [1, 0], [0, 1]], None),
        ("y\n1,5\n2\n-3,25\n", [[1.5], [2], [-3.25]], ("y",)),
        ('y\n""\n2\n', [[np.nan], [2]], ("y",)),
        ("id,2019\n1,2\n3,4\n", [[1, 2], [3, 4]], ("id", "2019")),
        ("1.0e+00  -2.0\n 3.5   4.0\n", [[1, -2], [3.5, 4]], None),
    ],
)
def test_headers_and_single_columns(text, expected, names, tmp_path):
    (tmp_path / "x.txt").write_text(text)
    rows, found = read(tmp_path / "x.txt")
    assert found == names
    assert_array_equal(rows, expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a;b\n1,234;5\n2,345;6\n", "'1,234' could have a decimal mark or a thousands separator"),
        ("a,b\n1,2\n3,4\n5,x6\n7,8\n", "'b' holds numbers, but row 3 of the data has 'x6'"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8\n", "a row has 2 cells"),
        ("a,b\nx,y\nz,w\n", "No column holds numbers"),
        ("", "has no rows"),
    ],
)
def test_a_file_that_cannot_be_read_surely_says_why(text, words, tmp_path):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(ValueError, match=words):
        open_data(tmp_path / "x.csv")


def test_skipped_rows_are_noticed_and_text_is_parsed_once(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(b"a,b\n1,2\n,\n3,4\nSource: us\n"))
    with (
        pytest.warns(UserWarning, match="1 rows of empty cells"),
        pytest.warns(UserWarning, match="Source: us"),
    ):
        source = open_data(tmp_path / "x.csv.gz")
    (tmp_path / "x.csv.gz").unlink()
    assert_array_equal(source.read(0, 2), [[1, 2], [3, 4]])
    del source
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (
            'a,b\n(3.5),1\n3.5-,1\n"(1,234.5)",1\n1.5D+02,1\n"1,23,456",1\n',
            [-3.5, -3.5, -1234.5, 150, 123456],
        ),
        ("a;b\n(3,5);1\n1.234,5-;1\n(2);1\n", [-3.5, -1234.5, -2]),
    ],
)
def test_other_spellings_of_numbers(text, values, tmp_path):
    (tmp_path / "x.csv").write_text(text)
    assert_reads(tmp_path / "x.csv", [[value, 1] for value in values], ("a", "b"))


@pytest.mark.parametrize("spelling", ["${}", "{} kg", "{}%", "{}.5 €", "USD {}", "{}°C", "<{}", "{}km/h"])
def test_a_column_of_quantities_is_quoted_and_not_left_out(spelling, tmp_path):
    (tmp_path / "x.csv").write_text(
        "a,b\n" + "".join(f"{i},{spelling.format(i)}\n" for i in range(12, 20)), "utf-8"
    )
    with pytest.raises(ValueError, match="'b' holds numbers, but row 1") as caught:
        open_data(tmp_path / "x.csv")
    assert repr(spelling.format(12)) in str(caught.value)
    assert open_data(tmp_path / "x.csv", columns=["a"]).n_rows == 8


@pytest.mark.parametrize(
    "spelling", ["N{}", "2020-01-{}", "{} days", "{} Main Street", "10:{} PM", "{}.1.2020"]
)
def test_labels_and_dates_are_no_quantities(spelling, tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n" + "".join(f"{i},{spelling.format(i)}\n" for i in range(12, 20)))
    with pytest.warns(UserWarning, match="left out: 'b'"):
        assert open_data(tmp_path / "x.csv").names == ("a",)


@pytest.mark.parametrize("encoding", ["utf_8", "utf_8_sig", "utf_16", "cp1252"])
@pytest.mark.parametrize("n_rows", [1, 30, 90_000])
def test_the_usual_encodings_are_found(encoding, n_rows, tmp_path):
    (tmp_path / "x.csv").write_text("größe;°C;µ\n" + "-1,5;+2e-3;éééé\n" * n_rows, encoding)
    assert_reads(tmp_path / "x.csv", [[-1.5, 0.002]] * n_rows, ("größe", "°C"), columns=[0, 1])


@pytest.mark.parametrize("encoding", ["cp1251", "shift_jis", "utf_16_le", "utf_32"])
def test_a_stated_encoding(encoding, tmp_path):
    (tmp_path / "x.csv").write_text("длина,b\n1,2\n", encoding)
    assert_reads(tmp_path / "x.csv", [[1, 2]], ("длина", "b"), encoding=encoding)


def test_a_users_words_for_no_data(tmp_path):
    (tmp_path / "x.csv").write_text("n.d.;-99,9\n1,5;2\nN.D.;3\n")
    assert_reads(
        tmp_path / "x.csv", [[np.nan, np.nan], [1.5, 2], [np.nan, 3]], missing_values=["n.d.", -99.9]
    )


def test_the_members_of_an_archive_are_listed_and_addressed(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr("in/1.csv", "a,b\n1,2\n")
        archive.writestr("__MACOSX/in/._1.csv", "\0")
    assert_reads(tmp_path / "x.zip", [[1, 2]], ("a", "b"))
    with zipfile.ZipFile(tmp_path / "x.zip", "a") as archive:
        archive.writestr("2.csv.gz", gzip.compress(b"a,b\n3,4\n"))
    with pytest.raises(ValueError, match=r"its members: 'in/1\.csv', '2\.csv\.gz'"):
        open_data(tmp_path / "x.zip")
    assert_reads(tmp_path / "x.zip" / "2.csv.gz", [[3, 4]], ("a", "b"))


def test_the_limits_on_columns_and_lines(tmp_path):
    path = tmp_path / "x.csv"
    path.write_text("".join(",".join([f"{i}.123456789"] * 100_000) + "\n" for i in range(3)))
    assert_reads(path, [[0.123456789], [1.123456789], [2.123456789]], columns=[99_999])
    with pytest.raises(ValueError, match="100,000 columns, and 16,384 at most"):
        open_data(path)
    path.write_text(("1," * 100_000 + "1\n") * 2)
    with pytest.raises(ValueError, match="100,001 columns, and the limit is 100,000"):
        open_data(path, columns=[0])
    rows = "1.23456789012345,2.3456789012345\n" * 40_000  # more than the head, which is read first
    for start in "", rows.replace(",", " "), rows:
        path.write_text(start + "1" * 40_000_000)
        with pytest.raises(ValueError, match="a line of more than 4,194,304 characters"):
            open_data(path)


def test_a_parsed_table_has_no_file_until_another_process_needs_one(tmp_path, monkeypatch):
    (tmp_path / "x.csv").write_text("a,b\n1,2\n")
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    source = open_data(tmp_path / "x.csv")
    assert_array_equal(read(source)[0], [[1, 2]])
    assert not list(folder.iterdir())
    assert_array_equal(pickle.loads(pickle.dumps(source)).read(0, 1), [[1, 2]])
    del source
    assert not list(folder.iterdir())


def test_quantities_in_two_units_are_quoted_too(tmp_path):
    (tmp_path / "x.csv").write_text("a,b,seat\n1,12 kg,1A\n2,500 g,1B\n")
    with pytest.warns(UserWarning, match="left out: 'seat'"), pytest.raises(ValueError, match="'12 kg'"):
        open_data(tmp_path / "x.csv")
