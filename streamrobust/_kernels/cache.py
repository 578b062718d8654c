"""Keep compiled kernels on disk. The cache saves time, and never changes or stops a computation.

Numba checks a cached kernel against its own file only, though the kernel holds code and constants from
others, such as `lanes`. So the names of the cache's files carry a hash of this whole folder and of the
processor. Numba also lets the error of a damaged file or a full disk through, which `CachedKernel` catches.
"""

import hashlib
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.core.registry import CPUDispatcher
from numba.core.sigutils import normalize_signature


def processor_features() -> str:
    """The instruction sets that kernels are compiled for, as in '+avx,-avx512f'."""
    if numba.config.CPU_FEATURES is not None:
        return numba.config.CPU_FEATURES
    return binding.get_host_cpu_features().flatten()


def _build_hash() -> str:
    processor = numba.config.CPU_NAME or binding.get_host_cpu_name(), processor_features()
    digest = hashlib.sha256(repr(processor).encode())
    for file in sorted(files(__package__).iterdir(), key=lambda file: file.name):
        if file.name.endswith(".py") and file.is_file():
            digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


BUILD_HASH = _build_hash()


class CachedKernel(CPUDispatcher):
    def enable_caching(self) -> None:
        """Numba names the cache's files by the function's qualified name at this moment."""
        name = self.py_func.__qualname__
        self.py_func.__qualname__ = f"{name}-{BUILD_HASH}"
        try:
            super().enable_caching()
        finally:
            self.py_func.__qualname__ = name

    def compile(self, sig: Any) -> Any:
        """Load or compile the kernel for one signature, and return its entry point."""
        arguments = tuple(normalize_signature(sig)[0])
        with global_compiler_lock:
            try:
                super().compile(sig)
            except NumbaError:  # a fault in the kernel itself
                raise
            except Exception:  # a damaged file can raise anything as it is unpickled
                self._delete_files()
            if arguments not in self.overloads:
                self._compile_without_cache(arguments)
            return self.overloads[arguments].entry_point

    def _delete_files(self) -> None:
        """So that the next process fills the cache again."""
        if self.stats.cache_path is None:
            return
        with suppress(OSError):
            for path in Path(self.stats.cache_path).glob(f"*.{self.py_func.__qualname__}-{BUILD_HASH}-*"):
                path.unlink()

    def _compile_without_cache(self, arguments: tuple) -> None:
        uncached = CPUDispatcher(self.py_func, targetoptions=self.targetoptions)
        uncached.compile(arguments)
        self.add_overload(uncached.overloads[arguments])
        _UNCACHED.append(uncached)


_UNCACHED: list[CPUDispatcher] = []  # Numba unloads a dispatcher's code when the dispatcher is collected
