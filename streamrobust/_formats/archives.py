"""Zip archives of a Zarr store, or of text tables."""

import re
import zipfile
from dataclasses import replace
from pathlib import PurePosixPath

import zarr
from zarr.storage import ZipStore

from streamrobust._errors import BadValueError, listed
from streamrobust._formats.contents import Chooser, Contents, check_member
from streamrobust._formats.files import File, opening
from streamrobust._formats.text.reader import open_text
from streamrobust._formats.zarr import METADATA, open_zarr


def open_zip(file: File, choice: Chooser) -> Contents:
    with opening(file, "a zip archive"), file.open() as stream, zipfile.ZipFile(stream) as archive:
        names = [info.filename for info in archive.infolist() if not info.is_dir()]
        roots = [path.parent.parts for path in map(PurePosixPath, names) if path.name in METADATA]
        if roots:
            return _open_zipped_zarr(file, roots)
        names = [name for name in names if not re.search(r"^__MACOSX/|(^|/)\.DS_Store$", name)]
        check_member(file.name, file.inner, names)
        if len(names) != 1 and not file.inner:
            raise _several(file, names)
    return open_text(replace(file, inner=file.inner or names[0]), choice)


def _open_zipped_zarr(file: File, roots: list[tuple[str, ...]]) -> Contents:
    """`roots` are the archive's folders that hold an array or a group."""
    if not file.is_local:
        raise BadValueError(f"{file.name} can be read only from a local disk. Download it first.")
    depth = min(map(len, roots))
    stores = sorted({"/".join(root) for root in roots if len(root) == depth})
    if len(stores) > 1 and not file.inner:
        raise _several(file, stores)
    only_store = stores[0] if len(stores) == 1 else ""  # whose name the user leaves out
    path = "/".join(part for part in (only_store, file.inner) if part)
    if file.inner:
        check_member(file.name, path, dict.fromkeys("/".join(root) for root in roots))
    return open_zarr(zarr.open(ZipStore(file.path, mode="r"), path=path, mode="r"))


def _several(file: File, names: list[str]) -> BadValueError:
    return BadValueError(
        f"{file.name} does not hold just one table (its members: {listed(names)}). Add a member's name to "
        "the path, as in 'data.zip/name', or join them into one file."
    )
