"""ENVI images: a text header, beside a file of raw values."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from streamrobust._errors import BadValueError, MissingPathError, listed, require
from streamrobust._formats.contents import Variable
from streamrobust._formats.files import File, opening
from streamrobust._formats.geotiff import GRID_MAPPING, coordinates_of
from streamrobust._formats.mapped import Mapped

SUFFIXES = "", ".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip", ".sli", ".hyspex"  # of the values
AXES: dict[str, tuple[str, ...]] = {
    "bsq": ("bands", "lines", "samples"),
    "bil": ("lines", "bands", "samples"),
    "bip": ("lines", "samples", "bands"),
}
ATTRIBUTES = {
    "data ignore value": "missing_value",
    "data gain values": "scale_factor",
    "data offset values": "add_offset",
}


def header_of(values: Path) -> Path | None:
    """The header beside a file of values, if it has one."""
    if values.suffix.lower() not in SUFFIXES:
        return None
    names = (stem + suffix for stem in (values.name, values.stem) for suffix in (".hdr", ".HDR"))
    return _first_beside(values, names)


def _first_beside(path: Path, names: Iterable[str]) -> Path | None:
    """The first of the files with these names that lies in the same folder."""
    return next((file for file in map(path.with_name, names) if file.is_file()), None)


def open_envi(file: File) -> Variable:
    """Either file may be named."""
    envi = require("spectral.io.envi", "images", "Reading ENVI")
    path = Path(file.path)
    with opening(file, "ENVI"), warnings.catch_warnings(action="ignore"):  # of keys in capitals
        header = envi.read_envi_header(header_of(path) or path)
        envi.check_compatibility(header)
        axes = AXES[header["interleave"].lower()]
        layout = envi.gen_params(header)
        attributes = {ours: np.array(header[key], float) for key, ours in ATTRIBUTES.items() if key in header}
        bad = [j for j, good in enumerate(header.get("bbl", ())) if not float(good)]
    if header.get("file type") == "ENVI Spectral Library":
        axes = "lines", "samples"
    shape = tuple(int(header[axis]) for axis in axes)
    dtype = np.dtype(layout.dtype)
    values = _values_of(file)
    needed = layout.offset + int(np.prod(shape)) * dtype.itemsize
    if values.stat().st_size != needed:
        raise BadValueError(
            f"{values.name!r} has {values.stat().st_size:,} bytes, and its header describes {needed:,}. "
            "Restore the file, or mend the header."
        )
    if bad:
        warnings.warn(
            f"The header of {file.name} marks the bands {listed(bad)} as bad, counting from 0. They are read "
            "unless you choose other columns.",
            stacklevel=2,
        )
    coordinates = {}
    if "map info" in header and len(axes) == 3:
        with opening(file, "ENVI"):
            coordinates = coordinates_of(str(values), "ENVI", ("y", "x"))
    dimensions = tuple({"lines": "y", "samples": "x"}.get(axis, axis) for axis in axes)
    array = Mapped(values, shape, dtype, layout.offset)
    return Variable(array, dimensions, attributes | GRID_MAPPING, coordinates, header.get("band names"))


def _values_of(file: File) -> Path:
    path = Path(file.path)
    if header_of(path):
        return path
    names = (path.stem + suffix for plain in SUFFIXES for suffix in (plain, plain.upper()))
    values = _first_beside(path, names)
    if values is None:
        raise MissingPathError(f"{file.name} is an ENVI header without its image. Put that file beside it.")
    return values
