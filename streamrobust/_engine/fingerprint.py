"""Tell whether a source holds the same data as on an earlier run."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrobust._engine.reduction import Block, Reduction
from streamrobust._formats.stamps import stamp_of
from streamrobust._io.sources import Source


@dataclass(frozen=True)
class Hash:
    total: int  # the sum of the leaves' hashes


@dataclass(frozen=True)
class Hashing(Reduction[Hash]):
    """Leaves follow from a table's width and chunks alone, so threads and memory do not change the hash."""

    name = "hash"

    def chunk(self, block: Block) -> Hash:
        digest = hashlib.sha256(str(block.first_row).encode())
        digest.update(np.where(np.isnan(block.x), np.nan, block.x).data)  # one NaN for all
        return Hash(int.from_bytes(digest.digest()))


def fingerprint(source: Source, read_hash: Callable[[Source], Hash]) -> dict[str, Any]:
    """How the source is read, and its files' stamp. Where there is none, a hash of all its values."""
    bands = source.bands(1 if source.chunk_bytes else 2**20)
    stamp = stamp_of(source.array)
    return {
        "shape": [source.n_rows, source.n_columns],
        "type": str(source.dtype),
        "chunks": [bands, source.chunk_bytes],
        "reading": [source.columns, source.band_axis, source.packing],
        "values": read_hash(source) if stamp is None and source.n_rows else stamp,
    }
