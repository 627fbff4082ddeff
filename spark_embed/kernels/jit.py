"""How every kernel is compiled and cached."""

import contextlib
import functools
import hashlib
import os
import pickle
import pkgutil
import re
import shutil
import sys
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, config, serialize

from spark_embed.base import files
from spark_embed.base.cache import cache_folder

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_INLINED: dict[str, Any] = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True}
_PACKAGE = resources.files(__package__)
_SHIPPED = "compiled"  # the folder in the package that `keep_with_package` fills


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles a function that Python calls. It releases the GIL, so plain threads run it in parallel."""
    compiled: Any = numba.njit(function, **_OPTIONS)
    compiled._cache = _PortableCache(function)

    def reduce(protocol: int) -> Any:
        """A task takes a kernel by name. Numba would send a copy without the cache, for every worker to compile."""
        is_named = getattr(sys.modules[function.__module__], function.__qualname__, None) is compiled
        return function.__qualname__ if is_named else (kernel, (function,))

    compiled.__reduce_ex__ = reduce
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """Compiles a helper into the kernels that call it. It cannot allocate, and so counts no references."""
    return numba.njit(function, **_OPTIONS, **_INLINED)


def keep_with_package() -> None:
    """Copies this machine's compiled kernels into the package, so that they travel with an image or an archive."""
    shipped = Path(str(_PACKAGE), _SHIPPED)
    current = {_digest(module.name) for module in pkgutil.iter_modules([str(_PACKAGE)])}
    for folder in shipped.glob("*"):
        if folder.name not in current:
            shutil.rmtree(folder)
    for folder in _machine_cache().glob("*"):
        if folder.name in current:
            shutil.copytree(folder, shipped / folder.name, copy_function=shutil.copyfile, dirs_exist_ok=True)


class _PortableCache(caching.NullCache):
    """One file for each kernel, signature and processor.

    Numba's own cache is tied to the package's path, is not read where it cannot be written, and has an index that two
    processes can spoil.
    """

    def __init__(self, function: Any) -> None:
        self._function = function
        self._folder = _digest(function.__module__.rpartition(".")[2])

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._file_name(signature, context.codegen())
        for cache in (_PACKAGE / _SHIPPED, _machine_cache()):
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                saved = pickle.loads((cache / self._folder / name).read_bytes())
                return compiler.CompileResult._rebuild(context, *saved)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        file = _machine_cache() / self._folder / self._file_name(signature, result.codegen)
        with contextlib.suppress(OSError):  # an executor may have nowhere to write
            files.write(os.fspath(file), serialize.dumps(result._reduce()))

    def _file_name(self, signature: Any, codegen: Any) -> str:
        enclosed = [serialize.dumps(cell.cell_contents) for cell in self._function.__closure__ or ()]
        tools = (sys.implementation.cache_tag, numba.__version__, vars(config)["BOUNDSCHECK"], codegen.magic_tuple())
        key = (self._function.__qualname__, list(map(str, signature)), enclosed, tools)
        return f"{self._function.__name__}-{_hash(repr(key))}.nbc"


def _machine_cache() -> Path:
    return Path(cache_folder(vars(config)["CACHE_DIR"]))


@functools.cache
def _digest(module: str) -> str:
    """Of a module's source and of the kernels that it imports: Numba notices only edits to a kernel's own file."""
    source = (_PACKAGE / f"{module}.py").read_text("utf-8")
    imported = re.findall(rf"^from {__package__}\.(\w+) import", source, re.MULTILINE)
    return _hash("".join([source, *map(_digest, imported)]))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
