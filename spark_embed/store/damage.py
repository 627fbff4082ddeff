"""Notices that a store's files are not what was written."""

import contextlib
from collections.abc import Iterator

import msgspec
lazy import pyarrow as pa

from spark_embed.base.errors import DamageError


@contextlib.contextmanager
def noticing_damage(url: str) -> Iterator[None]:
    """Around the reading of a file that must be there. Failures of the file system itself have an errno, and pass."""
    try:
        yield
    except FileNotFoundError:
        raise DamageError.at(url, "there is no such file") from None
    except (pa.ArrowException, msgspec.DecodeError, OSError, ValueError, IndexError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        raise DamageError.at(url, ascii(str(error))[1:-1]) from error
