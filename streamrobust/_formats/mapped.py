"""Arrays whose bytes lie in a file as they would in memory."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from streamrobust._formats.contents import Index, Stored
from streamrobust._formats.files import Scratch
from streamrobust._formats.locations import check_unchanged, shown
from streamrobust._formats.stamps import joined_stamp, local_stamp


@dataclass(frozen=True)
class Mapped(Stored):
    """The file is mapped anew for each read, so that it travels to workers as a path, and holds no pages."""

    place: Path | Scratch
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int = 0
    order: Literal["C", "F"] = "C"

    @property
    def portable(self) -> bool:
        return isinstance(self.place, Path)

    def __getitem__(self, index: Index) -> np.ndarray:
        if 0 in self.shape:  # which cannot be mapped
            return np.empty(self.shape, self.dtype)[index]
        file = self.place if isinstance(self.place, Path) else self.place.file
        return np.array(np.memmap(file, self.dtype, "r", self.offset, self.shape, self.order)[index])

    def verify(self) -> None:
        if isinstance(self.place, Path):
            needed = self.offset + int(np.prod(self.shape)) * self.dtype.itemsize
            size = min(self.place.stat().st_size, needed) if self.place.exists() else None
            check_unchanged(shown(self.place), f"{needed:,} bytes", size and f"{size:,} bytes")

    def stamp(self) -> str | None:
        if not isinstance(self.place, Path):
            return None
        return joined_stamp([local_stamp(self.place), self.offset, self.order])

    def extended(self, rows: np.ndarray) -> "Mapped":
        """Append rows to a temporary table."""
        assert isinstance(self.place, Scratch)
        self.place.append(rows.astype(self.dtype, copy=False).tobytes())
        return replace(self, shape=(self.shape[0] + len(rows), *self.shape[1:]))
