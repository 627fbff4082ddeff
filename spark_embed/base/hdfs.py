"""HDFS through hdfs-native, which needs no Java. Unlike libhdfs, it can rename without replacing."""

import contextlib
import errno
import os
from collections.abc import Iterator
from functools import cache
from typing import Any

from fsspec.spec import AbstractBufferedFile
from hdfs_native.fsspec import HdfsFileSystem


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    """hdfs-native reports what the NameNode refuses as a RuntimeError, with Java's stack."""
    try:
        yield
    except RuntimeError as error:
        code = errno.EACCES if "AccessControlException" in str(error) else errno.EIO
        raise OSError(code, f"HDFS: {str(error).splitlines()[0]}") from error


class Hdfs(HdfsFileSystem):
    cachable = False

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        """Keeps a `#` or `?`, which in HDFS is part of a name."""
        return f"/{(path.partition('://')[2] if '://' in path else path).partition('/')[2]}"

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        with _as_os_errors():
            return _with_mtime(super().info(path))

    def ls(self, path: str, detail: bool = True, **options: Any) -> list[Any]:
        with _as_os_errors():
            return [_with_mtime(entry) if detail else entry for entry in super().ls(path, detail)]

    def mkdir(self, path: str, create_parents: bool = True, **options: Any) -> None:
        with _as_os_errors():
            super().mkdir(path, create_parents, **options)

    def rm(self, path: str, recursive: bool = False, maxdepth: int | None = None) -> None:
        with _as_os_errors():
            super().rm(path, recursive)

    def mv(self, path1: str, path2: str, overwrite: bool = True, **options: Any) -> None:
        """One atomic step on the NameNode."""
        try:
            with _as_os_errors():
                super().mv(path1, path2, overwrite=overwrite)
        except OSError as error:
            if "FileAlreadyExistsException" in str(error):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path2) from error
            raise

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:  # type: ignore[override]
        with _as_os_errors():
            return _File(self, path, mode, **options)


class _File(AbstractBufferedFile):
    """hdfs-native's own files lack `readinto`, `readline` and `tell`, and take only buffers of unsigned bytes."""

    def __init__(self, fs: Hdfs, path: str, mode: str, **options: Any) -> None:
        self.closed = True  # until there is something to close
        open_file: Any = fs.client.read if mode == "rb" else fs.client.create
        self._file = open_file(path)
        super().__init__(fs, path, mode, size=len(self._file) if mode == "rb" else None, **options)

    def _fetch_range(self, start: int, end: int) -> bytes:
        length = min(end, self.size) - start
        with _as_os_errors():
            return self._file.read_range(start, length) if length > 0 else b""

    def _upload_chunk(self, final: bool = False) -> None:
        with _as_os_errors():
            self._file.write(self.buffer.getvalue())
            if final:
                self._file.close()


def locate(url: str) -> tuple[Hdfs, str]:
    return _client(url.split("/")[2], os.getpid()), Hdfs._strip_protocol(url)


@cache
def _client(authority: str, process: int) -> Hdfs:
    """Never dropped. fsspec drops its own after a fork, where that waits for ever for the client's threads."""
    # YARN may run containers under its own account. Act for whoever submitted the job, as Spark's JVM does.
    if submitter := os.environ.get("SPARK_USER"):
        os.environ.setdefault("HADOOP_USER_NAME", submitter)
    with _as_os_errors():
        return Hdfs(**Hdfs._get_kwargs_from_urls(f"hdfs://{authority}"))


def _with_mtime(entry: Any) -> dict[str, Any]:
    return entry | {"mtime": entry["modification_time"] / 1000}
