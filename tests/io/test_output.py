import pytest
import zarr

from streamrobust._io.output import MARK, check_target, staged


def write(path, value, overwrite=False, failure=None):
    with staged(path, "thing", overwrite) as folder:
        zarr.create_group(folder, attributes={MARK: "thing", "value": value})
        if failure:
            raise failure


def value(path):
    return zarr.open_group(path, mode="r").attrs["value"]


def test_an_earlier_output_is_replaced_only_on_request(tmp_path):
    path = tmp_path / "new" / "out"
    write(path, 1)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write(path, 2)
    assert value(path) == 1
    write(path, 3, overwrite=True)
    assert value(path) == 3
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("failure", [OSError("no space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_everything_as_it_was(failure, tmp_path):
    write(tmp_path / "old", 1)
    for name in "old", "new":
        with pytest.raises(type(failure)):
            write(tmp_path / name, 2, overwrite=True, failure=failure)
    assert value(tmp_path / "old") == 1
    assert list(tmp_path.iterdir()) == [tmp_path / "old"]


def test_what_is_not_ours_is_never_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    zarr.create_group(tmp_path / "other", attributes={MARK: "another kind"})
    for path in tmp_path, tmp_path / "notes.txt", tmp_path / "other":
        with pytest.raises(FileExistsError, match="never replaced"):
            write(path, 1, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_an_empty_folder_may_be_used(tmp_path):
    write(tmp_path, 1)
    assert value(tmp_path) == 1


def test_unusable_places_are_refused(tmp_path):
    (tmp_path / "file").touch()
    for path in tmp_path, tmp_path / "in", tmp_path / "in" / "c":
        with pytest.raises(FileExistsError, match="overlaps the input"):
            check_target(path, "thing", True, [str(tmp_path / "in")])
    with pytest.raises(OSError, match="not a folder"):
        check_target(tmp_path / "file" / "out", "thing", False)
