import os
import stat

import numpy as np
import pytest
import zarr

from streamrobust._io.output import FILE, MARK, check_target, staged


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


def write_arrays(path, names, size, **attributes):
    with staged(path, "thing", True) as folder:
        group = zarr.create_group(folder, attributes={MARK: "thing", **attributes})
        for name in names:
            group.create_array(name, data=np.ones(size), chunks=(1,))


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_users_files_outlast_the_output_that_they_lie_in(tmp_path):
    out = tmp_path / "out"
    write_arrays(out, ["a", "b"], 3)
    notes = {"NOTES.txt", ".git/HEAD", "a/why.txt", "b/c/why.txt"}
    for name in notes:
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text(name)
    write_arrays(out / "backup", ["a"], 1)
    (out / "empty").mkdir()
    (out / "link").symlink_to("absent")
    write_arrays(out, ["a"], 1)
    store = {"zarr.json", "a/zarr.json", "a/c/0"}
    assert files_in(out) == notes | store | {f"backup/{key}" for key in store}
    assert all((out / name).read_text() == name for name in notes)
    assert (out / "empty").is_dir()
    assert os.readlink(out / "link") == "absent"


def test_an_array_that_the_store_does_not_list_is_the_users(tmp_path):
    write_arrays(tmp_path, ["a"], 1, arrays=["a"])
    zarr.create_array(tmp_path / "mine", data=np.arange(3))
    write_arrays(tmp_path, ["a"], 1, arrays=["a"])
    with pytest.raises(FileExistsError, match="your own 'mine/"):
        write_arrays(tmp_path, ["mine"], 1, arrays=["mine"])
    assert zarr.open_array(tmp_path / "mine")[:].tolist() == [0, 1, 2]


def test_a_replaced_store_keeps_its_permissions(tmp_path):
    write_arrays(tmp_path, ["a"], 1)
    for path in tmp_path, *tmp_path.rglob("*"):
        path.chmod(0o2750 if path.is_dir() else 0o640)
    (tmp_path / "a/c/0").chmod(0o600)
    write_arrays(tmp_path, ["a", "b"], 2)
    assert {mode_of(tmp_path / name) for name in ("", "a", "b", "b/c")} == {0o2750}
    assert {mode_of(tmp_path / name) for name in ("zarr.json", "a/c/1", "b/zarr.json")} == {0o640}
    assert mode_of(tmp_path / "a/c/0") == 0o600


def test_a_replaced_file_keeps_its_permissions_and_not_its_time(tmp_path):
    path = tmp_path / "flags.csv"
    path.touch(0o600)
    os.utime(path, (0, 0))
    with staged(path, FILE, True) as place:
        place.write_text("new")
    assert mode_of(path) == 0o600
    assert path.stat().st_mtime > 0


def test_a_pipe_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FileExistsError, match="never replaced"):
        check_target(tmp_path / "pipe", FILE, True)


@pytest.mark.parametrize("name", ["cov.csv", "m.XLSX", "m.pkl", "m.csv.gz", "m.zarr.zip", "m.json/"])
def test_a_store_gets_no_suffix_of_another_format(name, tmp_path):
    with pytest.raises(ValueError, match=r"only as a Zarr store.*suffix \.zarr"):
        write(f"{tmp_path}/{name}", 1)
    assert not list(tmp_path.iterdir())


def test_other_suffixes_and_a_store_that_exists_are_accepted(tmp_path):
    write(tmp_path / "model.v2", 1)
    (tmp_path / "model.v2").rename(tmp_path / "model.csv")
    write(tmp_path / "model.csv", 2, overwrite=True)
    assert value(tmp_path / "model.csv") == 2
