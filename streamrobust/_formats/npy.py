"""NumPy's `.npy` and `.npz` files, and memory maps."""

import mmap
import struct
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from streamrobust._errors import BadValueError
from streamrobust._formats.contents import Group, Index, Stored, Variable, check_member
from streamrobust._formats.files import File, Scratch, opening
from streamrobust._formats.locations import check_unchanged, shown
from streamrobust._formats.mapped import Mapped

LOCAL_HEADER = struct.Struct("<26xHH")  # of a zip member: it ends with the lengths of two further fields


class NpyFile(Mapped):
    def verify(self) -> None:
        assert isinstance(self.place, Path)
        now = np.load(self.place, mmap_mode="r").shape if self.place.exists() else None
        check_unchanged(shown(self.place), self.shape, now)


class MemoryMap(Stored):
    """Pages are handed back once read, or the process would grow to the file's size."""

    portable = False

    def __init__(self, array: np.memmap) -> None:
        self._array = array
        self.shape = array.shape
        self.dtype = array.dtype

    def __getitem__(self, index: Index) -> np.ndarray:
        rows = np.array(self._array[index])
        mapping = self._array.base
        while isinstance(mapping, np.ndarray):
            mapping = mapping.base
        # A copy-on-write map would lose the caller's changes along with its pages.
        if isinstance(mapping, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED") and self._array.mode != "c":
            mapping.madvise(mmap.MADV_DONTNEED)
        return rows


def open_npy(file: File) -> Variable:
    try:
        array = np.lib.format.open_memmap(file.path, mode="r")
    except (ValueError, OSError) as error:
        raise BadValueError(
            f"{file.name} is not a whole .npy file of numbers ({error}). Save it again with numpy.save."
        ) from error
    order = "C" if array.flags.c_contiguous else "F"
    return Variable(NpyFile(Path(file.path), array.shape, array.dtype, array.offset, order))  # type: ignore[arg-type]


def open_npz(file: File) -> Variable | Group:
    """An uncompressed array is read where it lies. A compressed one is first unpacked to a temporary file."""
    with opening(file, "a .npz file"), zipfile.ZipFile(file.path) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        check_member(file.name, file.inner, members)
        arrays = {name: _member_array(file, archive.open(members[name])) for name in members}
        data = [file.inner] if file.inner else [name for name, array in arrays.items() if array.shape]
        if len(data) != 1:
            variables = {name: Variable(array) for name, array in arrays.items()}
            return Group.in_file(variables, "npz")
        array = arrays[data[0]]
        info = members[data[0]]
        if info.compress_type != zipfile.ZIP_STORED:
            return Variable(replace(array, place=Scratch.of(archive.open(info))))
        with file.open() as stream:
            stream.seek(info.header_offset)
            name_bytes, extra_bytes = LOCAL_HEADER.unpack(stream.read(LOCAL_HEADER.size))
            start = stream.tell() + name_bytes + extra_bytes
        return Variable(replace(array, offset=start + array.offset))


def _member_array(file: File, member: IO[bytes]) -> Mapped:
    """The array that a member's header describes, with the offset of its values within the member."""
    if np.lib.format.read_magic(member) == (1, 0):
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(member)
    else:
        shape, by_column, dtype = np.lib.format.read_array_header_2_0(member)
    return Mapped(Path(file.path), shape, dtype, member.tell(), "F" if by_column else "C")
