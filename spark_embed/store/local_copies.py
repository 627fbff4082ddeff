"""Keeps remote files on this machine's disk, so that each is fetched once however often it is mapped."""

import os
import tempfile
import threading
from collections.abc import Callable
from functools import cached_property

from spark_embed.base import files
from spark_embed.base.errors import DamageError
from spark_embed.store.damage import noticing_damage


class LocalCopies:
    """Of files with different names, which never change. The copies are deleted with this object."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def read[Result](self, url: str, read: Callable[[str], Result]) -> Result:
        """`read` of the file's copy, or of the file itself if it is local."""
        if files.is_local(url):
            return read(url)
        with self._lock, noticing_damage(url):
            if not os.path.exists(path := f"{self._folder.name}/{url.rpartition('/')[2]}"):
                files.write(path, files.read(url))
        try:
            return read(path)
        except DamageError as error:
            raise DamageError(str(error).replace(path, url)) from error

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        # An executor kills its Python workers, and then clears these folders.
        scratch = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0]
        return tempfile.TemporaryDirectory(prefix="spark-embed-", dir=scratch if os.path.isdir(scratch) else None)
