"""Keep each pass's result on disk, so that a fit that was stopped goes on after its last whole pass.

A fit is a function of its seed and of what its passes return. A resumed fit runs again, and is handed the
kept results. Each is filed under its reduction's name, version and parameters, and is used for no others.
"""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np

from streamrobust._engine.layout import leaf_rows
from streamrobust._engine.reduction import Pair, Reduction
from streamrobust._errors import BadValueError, PathTakenError, StorageError
from streamrobust._formats.locations import is_url, shown
from streamrobust._io.sources import Source
from streamrobust._kernels.floats import as_floats
from streamrobust._options import plain_options

FORMAT_VERSION = 2
MANIFEST, PARTIAL = "checkpoint.json", ".partial"
# These may change between the runs of one fit.
FREE_OPTIONS = "memory_limit", "progress", "checkpoint", "false_alarm_rate"
# What a manifest without them stands for.
LATER_OPTIONS = {"min_separation": "auto", "flag_cells": False}
HASHED_VALUES = 2**20  # the most that are hashed at the start, in the middle and at the end of the data


class Checkpoint:
    def __init__(
        self, path: Any, params: Mapping[str, Any], sources: list[Source], seed: int, memory_limit: int
    ) -> None:
        """`seed` and `memory_limit`, from which the sample's size follows, stay those of the first run."""
        if is_url(path) or not isinstance(path, str | os.PathLike):
            raise BadValueError(f"checkpoint must be None or a local folder, but is {shown(path)}.")
        self._folder, self._name = Path(path).expanduser(), shown(path)
        options = {name: value for name, value in plain_options(params).items() if name not in FREE_OPTIONS}
        now = {"options": json.loads(json.dumps(options)), "data": [_describe(source) for source in sources]}
        if not (self._folder / MANIFEST).exists():
            self._begin({"format_version": FORMAT_VERSION, "seed": seed, "memory_limit": memory_limit, **now})
        then = self._manifest()
        self.seed, self.memory_limit = then["seed"], then["memory_limit"]
        earlier = LATER_OPTIONS | then["options"]
        changed = [name for name, value in now["options"].items() if earlier.get(name) != value]
        if changed or then["data"] != now["data"]:
            raise BadValueError(
                f"The checkpoint at {self._name} is from a fit with other {', '.join(changed) or 'data'}. "
                "Repeat that call to resume it; or delete the folder, or choose another."
            )

    def _begin(self, manifest: dict[str, Any]) -> None:
        folder = self._folder
        if folder.is_file() or any(not path.name.endswith(PARTIAL) for path in folder.glob("*")):
            raise PathTakenError(
                f"{self._name} exists and is not a checkpoint. Choose a new or empty folder."
            )
        text = json.dumps({**manifest, "checksum": _digest(manifest)}, indent=1)
        self._write(MANIFEST, lambda file: file.write(text.encode()))

    def _manifest(self) -> dict[str, Any]:
        try:
            manifest = json.loads((self._folder / MANIFEST).read_bytes())
            version = manifest["format_version"]
            whole = version > FORMAT_VERSION or manifest.pop("checksum") == _digest(manifest)
        except (OSError, ValueError, KeyError, TypeError):
            whole = False
        if not whole:
            raise BadValueError(
                f"The checkpoint at {self._name} is damaged. Delete the folder to start anew."
            )
        if version > FORMAT_VERSION:
            raise BadValueError(
                f"The checkpoint at {self._name} has format version {version}. Upgrade streamrobust."
            )
        return manifest

    def result(self, number: int, reduction: Reduction, compute: Callable[[], Any]) -> Any:
        """The result of the pass `number`: the kept one if it is whole, or else a new one."""
        name = f"pass-{number:03}-{reduction.name}-v{reduction.version}-{_digest(reduction)[:16]}.npz"
        try:
            with np.load(self._folder / name) as stored:
                return _decode(reduction.result_type(), "result", stored)
        except (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile):
            pass
        value = compute()
        self._write(name, lambda file: np.savez(file, **_encode(value, "result")))
        return value

    def _write(self, name: str, write: Callable[[Any], object]) -> None:
        partial_file = self._folder / (name + PARTIAL)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with partial_file.open("wb") as file:
                write(file)
            partial_file.replace(self._folder / name)
        except OSError as error:
            raise StorageError(
                f"The checkpoint at {self._name} could not be written ({error}). Free some space, and run "
                "again."
            ) from error


def _describe(source: Source) -> dict[str, Any]:
    n = source.n_rows
    size = min(max(HASHED_VALUES // source.width, 1), max(source.chunk_rows, leaf_rows(source.width)), n)
    blocks = [
        as_floats(source.read(start, start + size))
        for start in sorted({0, (n - size) // 2, n - size})
        if size
    ]
    return {
        "shape": [n, source.n_columns],
        "type": str(source.dtype),
        "chunks": _digest(
            [source.bands(1 if source.chunk_bytes else 2**20), source.chunk_bytes, source.columns]
        ),
        "values": _digest([np.where(np.isnan(block), np.nan, block) for block in blocks]),
    }


def _digest(value: Any) -> str:
    """A hash of arrays and numbers, within containers and dataclasses."""
    if isinstance(value, np.ndarray):
        return hashlib.sha256(f"{value.dtype}{value.shape}".encode() + value.tobytes()).hexdigest()
    if isinstance(value, Reduction):
        value = value.name, value.version, vars(value)
    elif isinstance(value, dict) or is_dataclass(value):
        value = sorted((value if isinstance(value, dict) else vars(value)).items())
    text = " ".join(map(_digest, value)) if isinstance(value, tuple | list) else str(value)
    return hashlib.sha256(text.encode()).hexdigest()


def _encode(value: Any, name: str) -> dict[str, Any]:
    """An array for each field of a result, under its dotted name. A list's pieces are joined."""
    if is_dataclass(value):
        parts = (_encode(part, f"{name}.{field}") for field, part in vars(value).items())
        return {key: array for part in parts for key, array in part.items()}
    return {name: np.concatenate(value) if isinstance(value, list) else np.asarray(value)}


def _decode(kind: Any, name: str, arrays: Any) -> Any:
    if isinstance(kind, tuple):
        return Pair(_decode(kind[0], f"{name}.first", arrays), _decode(kind[1], f"{name}.second", arrays))
    if isinstance(kind, type) and is_dataclass(kind):
        fields = get_type_hints(kind).items()
        return kind(**{field: _decode(part, f"{name}.{field}", arrays) for field, part in fields})
    return arrays[name] if kind is np.ndarray else [arrays[name]] if get_args(kind) else arrays[name].item()
