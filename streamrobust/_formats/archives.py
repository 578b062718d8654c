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
        if roots and not file.is_local:
            raise BadValueError(f"{file.name} can be read only from a local disk. Download it first.")
        if roots:
            top = min(map(len, roots))
            stores = sorted({"/".join(root) for root in roots if len(root) == top})
            if len(stores) > 1 and not file.inner:
                raise _several(file, stores)
            path = "/".join(filter(None, [stores[0] * (len(stores) == 1), file.inner]))
            check_member(file.name, file.inner and path, {"/".join(root): None for root in roots})
            return open_zarr(zarr.open(ZipStore(file.path, mode="r"), path=path, mode="r"))
        names = [name for name in names if not re.search(r"^__MACOSX/|(^|/)\.DS_Store$", name)]
        check_member(file.name, file.inner, names)
        if len(names) != 1 and not file.inner:
            raise _several(file, names)
    return open_text(replace(file, inner=file.inner or names[0]), choice)


def _several(file: File, names: list[str]) -> BadValueError:
    return BadValueError(
        f"{file.name} does not hold just one table (its members: {listed(names)}). Add a member's name to "
        "the path, as in 'data.zip/name', or join them into one file."
    )
