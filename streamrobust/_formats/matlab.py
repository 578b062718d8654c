"""MATLAB's files before version 7.3. From then on they are HDF5."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy  # it imports `io` on first use

from streamrobust._errors import BadValueError
from streamrobust._formats.contents import Group, Index, Stored, Variable, check_member
from streamrobust._formats.files import File, opening
from streamrobust._formats.locations import check_unchanged

TYPES = {"double": "f8", "single": "f4", "logical": "?"}
TYPES |= {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


@dataclass(frozen=True)
class Matrix(Stored):
    """It can only be loaded whole, so it is its own chunk."""

    file: File
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]
    remedy = "save it with MATLAB's -v7.3, which can be read in parts"

    def __getitem__(self, index: Index) -> np.ndarray:
        with opening(self.file, "a MATLAB file"):
            array = scipy.io.loadmat(self.file.path, variable_names=[self.name])[self.name]
        check_unchanged(self.file.name, self.shape, array.shape)
        if array.dtype.kind == "c":
            raise BadValueError(
                "Complex data not supported. Put real and imaginary parts in separate columns."
            )
        return array[index].astype(self.dtype, copy=False)

    def verify(self) -> None:
        check_unchanged(self.file.name, self.shape, self.shape if Path(self.file.path).exists() else None)


def open_matlab(file: File) -> Variable | Group:
    with opening(file, "a MATLAB file"):
        found = {name: (shape, kind) for name, shape, kind in scipy.io.whosmat(file.path)}
    check_member(file.name, file.inner, found)
    names = [file.inner] if file.inner else [name for name in found if _may_be_data(*found[name])]
    variables = {}
    for name in names:
        shape, kind = found[name]
        if len(names) == 1 and kind not in TYPES:
            raise BadValueError(f"{file.name} holds a MATLAB {kind}. Save a full numeric matrix instead.")
        variables[name] = Variable(Matrix(file, name, shape, np.dtype(TYPES.get(kind, object)), chunks=shape))
    return Group.in_file(variables, "mat")


def _may_be_data(shape: tuple[int, ...], kind: str) -> bool:
    """Notes and single numbers do not count."""
    is_single_number = kind in TYPES and shape == (1, 1)
    return kind != "char" and not is_single_number
