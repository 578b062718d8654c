"""`.npy` files and memory maps."""

import mmap
from pathlib import Path

import numpy as np

from streamrobust._errors import BadValueError
from streamrobust._formats.contents import Index, Stored, Variable
from streamrobust._formats.locations import check_unchanged, shown


class NpyFile(Stored):
    """It is mapped anew for each read, so that it travels to workers as a path."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.path, self.shape, self.dtype = path, shape, dtype

    def __getitem__(self, index: Index) -> np.ndarray:
        return np.array(np.load(self.path, mmap_mode="r")[index])

    def verify(self) -> None:
        now = np.load(self.path, mmap_mode="r").shape if self.path.exists() else None
        check_unchanged(shown(self.path), self.shape, now)


class MemoryMap(Stored):
    """Pages are handed back once read, or the process would grow to the file's size."""

    portable = False

    def __init__(self, array: np.memmap) -> None:
        self._array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, index: Index) -> np.ndarray:
        rows, mapping = np.array(self._array[index]), self._array.base
        while isinstance(mapping, np.ndarray):
            mapping = mapping.base
        # A copy-on-write map would lose the caller's changes along with its pages.
        if isinstance(mapping, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED") and self._array.mode != "c":
            mapping.madvise(mmap.MADV_DONTNEED)
        return rows


def open_npy(path: Path) -> Variable:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OSError) as error:
        raise BadValueError(
            f"{shown(path)} is not a whole .npy file of numbers ({error}). Save it again with numpy.save."
        ) from error
    return Variable(NpyFile(path, array.shape, array.dtype))
