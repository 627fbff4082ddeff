"""How every kernel is compiled and cached."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from importlib import resources
from typing import Any

import numba


def _cache_folder() -> str:
    # Numba notices an edit to a kernel's own file but not to what it calls, so the folder is named after all sources.
    sources = sorted(
        (file.name, file.read_bytes()) for file in resources.files(__package__).iterdir() if file.is_file()
    )
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    digest = hashlib.sha256(b"".join(content for _, content in sources)).hexdigest()[:16]
    return os.path.join(os.environ.get("NUMBA_CACHE_DIR") or home, "spark_embed", digest)


_CACHE_FOLDER = _cache_folder()
_OPTIONS = {"nogil": True, "error_model": "numpy"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles a function that Python calls. It releases the GIL, so plain threads run it in parallel."""
    compiled = numba.njit(function, **_OPTIONS)
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER  # type: ignore[attr-defined]
    with contextlib.suppress(RuntimeError, OSError):  # an executor may have nowhere to write
        compiled.enable_caching()
    numba.config.CACHE_DIR = usual  # type: ignore[attr-defined]
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """Compiles a helper into the kernels that call it. It cannot allocate, and so counts no references."""
    return numba.njit(function, forceinline=True, _nrt=False, no_cpython_wrapper=True, **_OPTIONS)
