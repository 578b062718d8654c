"""Keep each pass's result on disk, so that a fit that was stopped goes on after its last whole pass.

A fit is a function of its seed and of what its passes return. A resumed fit runs again, and is handed the
kept results. Each is filed under its reduction's name and parameters, and is used for no others. A checkpoint
of another version is not read: the fit begins anew.
"""

import hashlib
import json
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass
from pathlib import Path
from typing import IO, Any, get_args, get_type_hints

import numpy as np

from streamrobust._engine.reduction import Pair, Reduction
from streamrobust._errors import BadValueError, PathTakenError, StorageError
from streamrobust._formats.locations import is_url, shown
from streamrobust._options import plain_options
from streamrobust._version import __version__

FORMAT_VERSION = 5  # raise it when a reduction comes to give another result for the same parameters
MANIFEST = "checkpoint.json"
PARTIAL = ".partial"  # ends the name of a file until it is whole
PASS_FILE = re.compile(r"pass-\d+-.*[0-9a-f]{16}\.npz(\.partial)?")
# These may change between the runs of one fit.
FREE_OPTIONS = "memory_limit", "progress", "checkpoint", "false_alarm_rate"


class Checkpoint:
    def __init__(
        self, path: Any, params: Mapping[str, Any], fingerprints: Iterable[Any], seed: int, memory_limit: int
    ) -> None:
        """`seed` and `memory_limit`, from which the sample's size follows, stay those of the first run."""
        if is_url(path) or not isinstance(path, str | os.PathLike):
            raise BadValueError(f"checkpoint must be None or a local folder, but is {shown(path)}.")
        self._folder = Path(path).expanduser()
        self._name = shown(path)
        options = {name: value for name, value in plain_options(params).items() if name not in FREE_OPTIONS}
        this_run = {
            "format_version": FORMAT_VERSION,
            "package_version": __version__,
            "seed": seed,
            "memory_limit": memory_limit,
            "options": json.loads(json.dumps(options)),  # as they are read back
            "data": [_digest(fingerprint) for fingerprint in fingerprints],
        }
        first_run = self._read_manifest()
        if first_run is None:
            self._begin(this_run)
            first_run = this_run
        self._check_same_fit(first_run, this_run)
        self.seed = first_run["seed"]
        self.memory_limit = first_run["memory_limit"]

    def result(self, number: int, reduction: Reduction, compute: Callable[[], Any]) -> Any:
        """The result of the pass `number`: the kept one if it is whole, or else a new one."""
        name = f"pass-{number:03}-{reduction.name}-{_digest(reduction)[:16]}.npz"
        try:
            with np.load(self._folder / name) as stored:
                return _decode(reduction.result_type(), "result", stored)
        except (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile):
            pass
        value = compute()
        self._write(name, lambda file: np.savez(file, **_encode(value, "result")))
        return value

    def _read_manifest(self) -> dict[str, Any] | None:
        """What the first run noted; or None if there was no run, or one of another version."""
        path = self._folder / MANIFEST
        if not path.exists():
            self._check_empty()
            return None
        damaged = BadValueError(
            f"The checkpoint at {self._name} is damaged. Delete the folder to start anew."
        )
        try:
            manifest = json.loads(path.read_bytes())
            checksum = manifest.pop("checksum")
            if manifest["format_version"] != FORMAT_VERSION:
                return None
            if manifest["package_version"] != __version__:
                return None
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise damaged from None
        if checksum != _digest(manifest):
            raise damaged
        return manifest

    def _check_empty(self) -> None:
        if self._folder.is_file() or any(not path.name.endswith(PARTIAL) for path in self._folder.glob("*")):
            raise PathTakenError(
                f"{self._name} exists and is not a checkpoint. Choose a new or empty folder."
            )

    def _check_same_fit(self, first_run: Mapping[str, Any], this_run: Mapping[str, Any]) -> None:
        changed = [
            name for name, value in this_run["options"].items() if first_run["options"].get(name) != value
        ]
        if changed:
            raise BadValueError(
                f"The checkpoint at {self._name} is from a fit with other {', '.join(changed)}. "
                "Repeat that call to resume it; or delete the folder, or choose another."
            )
        if first_run["data"] != this_run["data"]:
            raise BadValueError(
                f"The checkpoint at {self._name} is from a fit with other data, or the data's files have "
                "changed since. Delete the folder to start anew, or choose another."
            )

    def _begin(self, manifest: dict[str, Any]) -> None:
        """Another version's passes go first, so that a stop in between leaves none under the new manifest."""
        with self._writing():
            for path in self._folder.glob("*"):
                if PASS_FILE.fullmatch(path.name):
                    path.unlink()
        text = json.dumps({**manifest, "checksum": _digest(manifest)}, indent=1)
        self._write(MANIFEST, lambda file: file.write(text.encode()))

    def _write(self, name: str, write: Callable[[IO[bytes]], object]) -> None:
        partial_file = self._folder / (name + PARTIAL)
        with self._writing():
            self._folder.mkdir(parents=True, exist_ok=True)
            with open(partial_file, "wb", opener=_open_private) as file:
                write(file)
            partial_file.replace(self._folder / name)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"The checkpoint at {self._name} could not be written ({error}). Free some space, and run "
                "again."
            ) from error


def _open_private(path: str, flags: int) -> int:
    """Only the owner may read a checkpoint, since it holds rows of the data."""
    return os.open(path, flags, 0o600)


def _digest(value: Any) -> str:
    """A hash of arrays and numbers, within containers and dataclasses."""
    if isinstance(value, np.ndarray):
        return hashlib.sha256(f"{value.dtype}{value.shape}".encode() + value.tobytes()).hexdigest()
    if isinstance(value, Reduction):
        return _digest([value.name, vars(value)])
    if is_dataclass(value):
        return _digest(dict(vars(value)))
    if isinstance(value, dict):
        return _digest(sorted(value.items()))
    text = " ".join(map(_digest, value)) if isinstance(value, tuple | list) else str(value)
    return hashlib.sha256(text.encode()).hexdigest()


def _encode(value: Any, name: str) -> dict[str, Any]:
    """An array for each field of a result, under its dotted name. A list's pieces are joined."""
    if isinstance(value, list):
        return {name: np.concatenate(value)}
    if not is_dataclass(value):
        return {name: np.asarray(value)}
    arrays = {}
    for field, part in vars(value).items():
        arrays.update(_encode(part, f"{name}.{field}"))
    return arrays


def _decode(kind: Any, name: str, arrays: Any) -> Any:
    """The reverse of `_encode`, for a result of the type `kind`."""
    if isinstance(kind, tuple):
        return Pair(_decode(kind[0], f"{name}.first", arrays), _decode(kind[1], f"{name}.second", arrays))
    if isinstance(kind, type) and is_dataclass(kind):
        fields = get_type_hints(kind).items()
        return kind(**{field: _decode(part, f"{name}.{field}", arrays) for field, part in fields})
    if kind is np.ndarray:
        return arrays[name]
    if get_args(kind):  # a list of arrays
        return [arrays[name]]
    return arrays[name].item()
