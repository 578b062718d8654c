import pytest

from streamrobust import open_data
from streamrobust._io.kept import Kept


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["7", "-12"], "int64"),
        (["1", "2.5", "1e-05"], "float64"),
        (["1.0", "2.25"], "float64"),
        (["1.10", "2.50", "3.25"], "float64"),
        (["1.1", "1.10"], "string"),
        (["1", "1.0"], "string"),
        (["007", "8"], "string"),
    ],
)
def test_a_kept_column_becomes_numbers_only_if_no_two_spellings_can_merge(cells, kind, tmp_path):
    (tmp_path / "x.csv").write_text("kept,a\n" + "".join(f"{cell},0.5\n" for cell in cells))
    source = open_data(tmp_path / "x.csv", columns=["a"])
    assert Kept.of(source, ["kept"]).plain_types() == [kind]
