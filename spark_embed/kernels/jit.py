"""How every kernel is compiled and cached."""

import contextlib
import fcntl
import functools
import hashlib
import os
import re
from collections.abc import Callable
from importlib import resources
from typing import Any

import numba

from spark_embed.base.cache import cache_folder

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_INLINED: dict[str, Any] = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True}


@functools.cache
def _digest(module: str) -> str:
    """Of a module's source and of the kernels that it imports: Numba notices only edits to a kernel's own file."""
    source = resources.files(__package__).joinpath(f"{module}.py").read_text("utf-8")
    imported = re.findall(rf"^from {__package__}\.(\w+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_digest, imported)]).encode()).hexdigest()[:16]


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles a function that Python calls. It releases the GIL, so plain threads run it in parallel."""
    compiled: Any = numba.njit(function, **_OPTIONS)
    config: Any = numba.config
    folder = os.path.join(cache_folder(config.CACHE_DIR), _digest(function.__module__.rpartition(".")[2]))
    usual, config.CACHE_DIR = config.CACHE_DIR, folder
    with contextlib.suppress(RuntimeError, OSError):  # an executor may have nowhere to write
        compiled.enable_caching()
    config.CACHE_DIR = usual
    cache = compiled._cache
    cache.save_overload = functools.partial(_save_alone, cache.save_overload, f"{folder}/{function.__name__}.lock")
    return compiled


def _save_alone(save: Callable[..., None], lock_file: str, *compiled: Any) -> None:
    """Two processes that cache different signatures at once would give them the same file.

    The second gives up rather than wait: a stalled task must not hold up its own spare attempt.
    """
    with contextlib.suppress(OSError), open(lock_file, "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        save(*compiled)


def inlined(function: Callable[..., Any]) -> Any:
    """Compiles a helper into the kernels that call it. It cannot allocate, and so counts no references."""
    return numba.njit(function, **_OPTIONS, **_INLINED)
