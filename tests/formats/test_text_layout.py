"""Comments, preambles, mixed separators and second tables; and a layout that the user states."""

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_array_equal
from reductions import assert_reads

from streamrobust import RobustCovariance, load, open_data

ROWS = [[1.5, 2, 3], [4.5, 5, 6], [7.5, 8, 9], [0.5, 1, 2]]
XYZ = "x", "y", "z"


def body(separator=",", start=""):
    return "".join(start + separator.join(map(str, row)) + "\n" for row in ROWS)


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "x.txt").write_text(text, encoding, newline="")
        return tmp_path / "x.txt"

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("names", [("T °C", "µ", "m²"), ("°C", "±", "€"), ("coding: latin1", "é", "ß")])
def test_names_beside_words_keep_their_characters(names, encoding, saved):
    text = "id,shop," + ",".join(names) + "\n" + body(start="A17,north shop,") * 100
    assert_reads(saved(text, encoding), ROWS * 100, names, columns=[2, 3, 4])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_character_beyond_ascii_may_come_late(encoding, saved):
    path = saved("shop,x\n" + "a shop with a long name,1\n" * 50_000 + "Zürich,2\xa0000\n", encoding)
    assert_reads(path, [[1]] * 50_000 + [[2000]], ("x",), columns=["x"])
    *_, (shops,) = open_data(path, columns=["x"]).copies.batches([0])
    assert shops[-1].as_py() == "Zürich"


def test_a_late_byte_of_another_encoding_is_never_copied_wrongly(saved):
    path = saved("café,x\n" + "a shop with a long name,1\n" * 50_000)
    path.write_bytes(path.read_bytes() + "Zürich,2\n".encode("cp1252"))
    source = open_data(path, columns=["x"])
    assert source.n_rows == 50_001
    with pytest.raises(ValueError, match="encoding='cp1252'"):
        list(source.copies.batches([0]))


@pytest.mark.parametrize(
    "options",
    [
        {"header": "x y z"},
        {"header": "x,y,z"},
        {"header": "x y z", "delimiter": ","},
        {"header": "x y z", "delimiter": "\t"},
        {"header": "x y z", "delimiter": "\t", "comments": ""},
        {"header": "x,y,z", "delimiter": ","},
        {"header": "x, y, z", "delimiter": ","},
        {"header": "x\ty\tz", "delimiter": "\t"},
        {"header": "Run number 5\nx y z", "fmt": "%10.3f"},
        {"header": "x y z\nm m m\n-----"},
        {"header": "x y z", "comments": "% "},
        {"header": "x y z", "comments": "#"},
        {"header": "x y z", "comments": ""},
        {"header": "Run 5\nx,y,z", "comments": "% ", "delimiter": ","},
    ],
)
def test_numpys_header(options, tmp_path):
    np.savetxt(tmp_path / "x.txt", ROWS, **options)
    assert_reads(tmp_path / "x.txt", ROWS, XYZ)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("# Source: the lab, room 2, bench 4\n# time, place, weather\n\nx,y,z\n" + body(), XYZ),
        ('% 1,2,3\n% a, "quote\nx,y,z\n% m,s,kg\n' + body(), XYZ),
        ("# a b c d\n" * 3000 + "x;y;z\n" + body(";"), XYZ),
        ("% first, second, third run\n%\n" + body(), None),
        ("# time, place, and weather\n" + body(), None),
        ("# Source: our lab\n" + body(" "), None),
        ("# made by the logger\n" + body(" "), None),
        ("# made by me\n" + body(), None),
        ("# Three sensor readings\n" + body(" "), None),
        ("# 1 2 3\n" + body(" "), None),
        ("% fat,y,z\n" + body(), ("% fat", "y", "z")),
        ("% moisture,temp,flow\npct,C,l/min\n" + body(), ("% moisture", "temp", "flow")),
        ("% moisture, temp, flow\npct, C, l/min\n" + body(", "), ("% moisture", "temp", "flow")),
        ("# Run 5\n#x;y;z\n[a];[b];[c]\n" + body(";"), XYZ),
        ("# x y z\nm s kg\n" + body(" "), XYZ),
        ("# x y z\n# m s kg\n" + body(" "), XYZ),
        ("Title\n% moisture,temp,flow\npct,C,l/min\n" + body(), ("% moisture", "temp", "flow")),
        ("Title\n% fat,y,z\n" + body(), ("% fat", "y", "z")),
        ("% fat\ty\tz\n%\tC\tl/min\n" + body("\t"), ("% fat", "y", "z")),
        ("#1,2,3\n" + body(), None),
        ("Results of run five\nx y z\n" + body(" "), XYZ),
        ("Daily sensor readings\nx y z\n" + body(" "), XYZ),
        ("Site A, north, raw\nx,y,z\n" + body(), XYZ),
        ("# raw sensor data\nx y z\n" + body(" "), XYZ),
        ("2019,2020,2021\n" + body(), ("2019", "2020", "2021")),
        (",2010,2015,2020\n" + body(start="north,"), ("2010", "2015", "2020")),
        ("#,x,y,z\n" + body(start="1,"), XYZ),
        ("station,724,a\nx,y,z\n" + body(), XYZ),
        ("Daily,north,raw\n\nx,y,z\n" + body(), XYZ),
        ("x y\tz\n1.5  2\t3\n4.5\t5 6\n 7.5 \t 8 9\n0.5\t1\t2\n", XYZ),
        ("x y z\n" + body(" ").replace(".", ","), XYZ),
        ("# x y z\r" + body(" ").replace("\n", "\r"), XYZ),
    ],
)
def test_what_stands_above_and_between_the_numbers(text, names, saved):
    assert_reads(saved(text), ROWS, names)


def test_comments_among_the_rows_are_skipped_and_noticed(saved):
    with pytest.warns(UserWarning, match="# off, on, off"):
        assert_reads(saved("x,y,z\n" + body() + "# off, on, off\n#1,2,3\n" + body()), ROWS * 2, XYZ)


def test_a_cell_that_begins_with_a_mark_is_no_comment(saved):
    assert_reads(saved("x,y,z\n#N/A,1,2\n" + body()), [[np.nan, 1, 2], *ROWS], XYZ)
    labelled = body(start="#12,")
    assert_reads(saved(labelled * 3 + "7,1,2,3\n"), [*ROWS * 3, [1, 2, 3]], columns=[1, 2, 3])
    for text, n_copies in (labelled, 1), (labelled + body(start="% of all,") + body(start="A,"), 3):
        assert_reads(saved("# a note\nid,x,y,z\n" + text), ROWS * n_copies, XYZ, columns=XYZ)


def test_spaces_and_a_tab_keep_quoted_text_as_it_is(saved):
    path = saved(body("   ").replace("\n", '\t"item  no\t5"\n'))
    assert_reads(path, ROWS, columns=[0, 1, 2])
    *_, (items,) = open_data(path, columns=[0]).copies.batches([3])
    assert items.to_pylist() == ["item  no\t5"] * 4


@pytest.mark.parametrize(
    "preamble", ["station,height,\n724,31,\n", "id,724,\nheight,31,\n", "a,b\n724,31\n\n", "1,2,3\n"]
)
def test_the_advice_on_a_preamble_works(preamble, saved):
    path = saved(preamble + "x,y,z\n" + body() * 3)
    n_lines = preamble.count("\n")
    with pytest.raises(ValueError, match=f"skip_rows={n_lines} "):
        open_data(path)
    assert_reads(path, ROWS * 3, XYZ, skip_rows=n_lines)


@pytest.mark.parametrize("n_copies", [1, 600])
@pytest.mark.parametrize(
    "second",
    [
        "\nYearly figures\nx,y,z\n" + body(),
        "x,y,z\n" + body(),
        "\nYearly figures\n2019,2020,2021\n" + body(),
        ",,\nYearly figures,,\nu,v,\n1,2,\n",
        "\nu,v\n1,2\n3,4\n",
        "\n2019,2020,2021\n" + body(),
        "\nregion,2019,2020\nnorth,1,2\n",
        "# u,v,w\n" + body(),
        "\n% Yearly figures\n% u v w\n" + body(),
        "\nt,u,v,w,x,y\n" + body(start="1,2,3,") * 20,
    ],
)
def test_a_second_table_is_named(second, n_copies, saved):
    with pytest.raises(ValueError, match="second table"):
        open_data(saved("x,y,z\n" + body() * n_copies + second))


@pytest.mark.parametrize("block", [1, 7, 30, 2**20])
@pytest.mark.parametrize(
    "heading",
    [
        "\nregion,2019,2020,2021\n",
        "\n\n,2021,2020,2019\n",
        ",,,\nregion,2000,2005,2010\n",
        " \ndose,10,20,50\n",
        "shop,2019,2020,2021\n",
        "#region,u,v,w\n",
        "#region,2019,2020,2021\n",
        "Yearly figures\nregion,2019,2020,2021\n",
    ],
)
def test_a_second_table_with_labels_is_named_at_any_block_size(heading, block, saved, monkeypatch):
    monkeypatch.setattr("streamrobust._formats.text.lines.BLOCK", block)
    rows = "north,1.5,2.5,0.5\n" * 4
    with pytest.raises(ValueError, match=f"line {5 + heading.count(chr(10))} is a heading.*second table"):
        open_data(saved("shop,x,y,z\n" + rows + heading + rows), columns=XYZ)


@pytest.mark.parametrize("row", [[1, 2, 3], [2019, 2020, 2021]])
def test_an_empty_line_alone_begins_no_table(row, saved):
    lines = "north,{},{},{}\n".format(*row) * 4
    text = "shop,x,y,z\n" + lines + "\n" + lines + "\n" + body(start="south,")
    assert_reads(saved(text), [row] * 8 + ROWS, XYZ, columns=XYZ)
    assert_reads(saved(text.replace("\n", "\n\n")), [row] * 8 + ROWS, XYZ, columns=XYZ)


def test_a_later_comment_with_names_begins_a_table_if_they_differ(saved):
    table = "# x y z\n" + body(" ")
    with pytest.warns(UserWarning, match="were skipped"):
        assert_reads(saved(table * 2), ROWS * 2, XYZ)
    path = saved(table + table.replace("x y z", "u v w"))
    with pytest.raises(ValueError, match=r"second table.*comment='#'"):
        open_data(path)
    assert_reads(path, ROWS * 2, None, comment="#")


def test_the_advice_on_a_comment_that_could_be_the_header_works(saved):
    path = saved("% fat,y,z\nshare,paces,stones\n" + body())
    with pytest.warns(UserWarning, match="header=True and the lines above it as skip_rows"):
        assert_reads(path, ROWS, ("share", "paces", "stones"))
    assert_reads(path, ROWS, ("% fat", "y", "z"), header=True, skip_rows=0)
    assert_reads(path, ROWS, ("share", "paces", "stones"), comment="%")


@pytest.mark.parametrize("header", ["time (s) y z", "! x y z"])
def test_names_are_never_shifted_by_a_space(header, saved):
    path = saved(header + "\n" + body(" "))
    with pytest.raises(ValueError, match=r"4 words, above 3 columns.*skip_rows= and header=False"):
        open_data(path)
    assert_reads(path, ROWS, None, skip_rows=1, header=False)


@pytest.mark.parametrize(
    ("top", "words"),
    [
        ("north,raw,daily\nx,y,z\n", "such as 'x,y,z'"),
        ("1.5,n.d.,2\n", "header=False if it is data"),
        ("x,y\n", "a name too few"),
    ],
)
def test_a_header_in_doubt_is_warned_of(top, words, saved):
    with pytest.warns(UserWarning, match=words):
        assert open_data(saved(top + body())).n_rows == len(ROWS)


@pytest.mark.parametrize("end", ["", '1,2,3,"b"\n'])
def test_a_stray_quote_loses_no_rows(end, saved):
    rows = body().replace("\n", ",a\n")
    with pytest.raises(ValueError, match="the quote before 'oops' is not closed"):
        open_data(saved("x,y,z,note\n" + rows * 3 + '1,2,3,"oops\n' + rows + end), columns=XYZ)


def test_wavelengths_are_a_header(saved):
    names = tuple(map(str, range(400, 412, 2)))
    text = "sample," + ",".join(names) + "\n" + "A,1.5,2,3,1,2,3\n" * 3
    assert_reads(saved(text), [[1.5, 2, 3, 1, 2, 3]] * 3, names, columns=[1, 2, 3, 4, 5, 6])


def test_a_row_with_another_separator_is_no_note(saved):
    with pytest.raises(ValueError, match=r"a row has 1 cells.*separator="):
        open_data(saved("x,y,z\n" + body() * 9 + "1;2;3\n"))
    with pytest.raises(ValueError, match="separator="):
        open_data(saved(body(":")))
    with pytest.raises(ValueError, match="No column holds numbers"):
        open_data(saved("".join(f'"{line}"\n' for line in ["x y z", *body(" ").splitlines()])))


@pytest.mark.parametrize(
    ("text", "layout", "names"),
    [
        ("1:2:3\n\n7:8:9\n" + body(":"), {"separator": ":", "skip_rows": 2, "header": True}, ("7", "8", "9")),
        ("Title,,\n7,8,9\n" + body(), {"header": True}, ("7", "8", "9")),
        ("# x by z\n" + body(), {"header": True}, ("x", "by", "z")),
        ("# made by me\nx,y,z\n" + body(), {"header": True, "skip_rows": 0}, XYZ),
        ("# x y z\n" + body(" "), {"header": False}, None),
        ("# x y z\n" + body(" "), {"comment": "#"}, None),
        ("x,y,z\n" + body(), {"header": False, "skip_rows": 1}, None),
        ("// a,b,c\nx,y,z\n// 1,2,3\n" + body() + '// "end', {"comment": "//"}, XYZ),
        ('a "title\n' * 200_000 + "x\ty\tz\n" + body("\t"), {"skip_rows": 200_000, "separator": "tab"}, XYZ),
    ],
    ids=range(9),
)
def test_a_stated_layout(text, layout, names, saved):
    assert_reads(saved(text), ROWS, names, **layout)


def test_without_a_header_every_row_is_data(saved):
    assert_reads(saved("0,1,2\n" + body()), [[0, 1, 2], *ROWS], header=False)
    with pytest.raises(ValueError, match="row 1 of the data has 'x'"):
        open_data(saved("x,y,z\n" + body()), header=False)


def test_a_line_within_a_quoted_cell_is_no_comment(saved, monkeypatch):
    monkeypatch.setattr("streamrobust._formats.text.lines.BLOCK", 30)
    path = saved("note,x,y,z\n" + body(start='"a\n! b\n! c",') * 5 + "! end\n")
    assert_reads(path, ROWS * 5, XYZ, columns=XYZ, comment="!")
    batches = open_data(path, columns=XYZ, comment="!").copies.batches([0])
    assert {note for (notes,) in batches for note in notes.to_pylist()} == {"a\n! b\n! c"}


def test_a_sheet_takes_a_layout_too(tmp_path):
    book = openpyxl.Workbook()
    for row in ["station", "height"], [724, 31], [], XYZ, *ROWS:
        book.active.append(row)
    book.save(tmp_path / "x.xlsx")
    assert_reads(tmp_path / "x.xlsx", ROWS, XYZ, skip_rows=3, separator=";")


@pytest.mark.parametrize(
    "option", [{"separator": "::"}, {"separator": '"'}, {"header": 0}, {"skip_rows": -1}, {"comment": ""}]
)
def test_a_bad_layout_is_refused(option, saved):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must"):
        open_data(saved(body()), **option)


def test_a_model_keeps_the_layout(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 3))
    path = tmp_path / "x.txt"
    np.savetxt(path, X, delimiter=":", header="1:2:3\n4:5:6\nx:y:z", footer="! 1:2:3", comments="")
    RobustCovariance().fit(open_data(path, separator=":", skip_rows=2, comment="!")).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert_array_equal(model.mahalanobis(path), model.mahalanobis(X))
    np.savetxt(path, X, delimiter=":", header="x:y:z", comments="")
    with pytest.raises(ValueError, match="no header below the 2 lines of skip_rows"):
        model.mahalanobis(path)
    assert_array_equal(model.mahalanobis(open_data(path, separator=":")), model.mahalanobis(X))


@pytest.mark.parametrize(("name", "save"), [("x.txt", np.savetxt), ("x.npy", np.save)])
def test_a_model_takes_its_own_columns_from_a_file_without_names(name, save, tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 4))
    path = tmp_path / name
    save(path, X)
    RobustCovariance().fit(open_data(path, columns=[3, 0])).save(tmp_path / "m")
    model = load(tmp_path / "m")
    expected = model.mahalanobis(X[:, [3, 0]])
    assert_array_equal(model.mahalanobis(path), expected)
    save(path, X[:, [3, 0]])
    assert_array_equal(model.mahalanobis(path), expected)
    save(path, X[:, :3])
    with pytest.raises(ValueError, match="X has 3 features"):
        model.mahalanobis(path)


def test_a_last_row_of_totals_is_skipped_unless_other_rows_have_its_label(saved):
    table = "shop,x,y,z\n" + body(start="north,")
    with pytest.warns(UserWarning, match="labelled as summaries"):
        assert_reads(saved(table + "Total,14,16,20\n,,,\n"), ROWS, XYZ, columns=XYZ)
    assert_reads(saved(table + body(start="total,")), ROWS * 2, XYZ, columns=XYZ)


@pytest.mark.parametrize("labels", [["Mean"], ["Average:"], ["Count", "Sum", "Std", "Min", "Max"]])
def test_summaries_below_the_rows_are_skipped(labels, saved):
    footer = "".join(f"{label},14,16,20\n" for label in labels)
    with pytest.warns(UserWarning, match=f"labelled as summaries.*{labels[-1]}"):
        assert_reads(saved("shop,x,y,z\n" + body(start="north,") + footer), ROWS, XYZ, columns=XYZ)


def test_a_table_of_summaries_alone_is_data(saved):
    assert_reads(saved("what,x\nmin,1\nmax,2\n"), [[1], [2]], ("x",), columns=["x"])


def test_unnamed_measurements_are_not_dropped(saved):
    path = saved(",y,z\n" + body())
    with pytest.raises(ValueError, match=r"no name.*columns="):
        open_data(path)
    assert_reads(path, ROWS, ("column 0", "y", "z"), columns=[0, 1, 2])
    with pytest.warns(UserWarning, match="unnamed first column"):
        assert_reads(saved(",y\n0.5,3\n1.0,1\n1.5,2\n"), [[3], [1], [2]], ("y",))


def test_one_name_beside_an_unnamed_index_is_a_header(saved):
    assert_reads(saved(",y\n0,3.5\n1,1.5\n2,2.5\n"), [[3.5], [1.5], [2.5]], ("y",))


def test_letters_below_commented_names_are_units(saved):
    assert_reads(saved("#x,y,z\nV,A,W\n" + body()), ROWS, XYZ)
