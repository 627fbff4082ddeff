"""Files by path or URL, on any file system that fsspec knows."""

import contextlib
import errno
import io
import mmap
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import IO

import fsspec
from fsspec.implementations.local import LocalFileSystem

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import Item, Result, streamed

STORE_MARKER = "_spark_embed_store"
RESULT_MARKER = "_spark_embed_result"  # in other folders that we write
TEMPORARY_PREFIX = ".writing-"
READ_AHEAD_BYTES = 8 << 20
TAIL_BYTES = 64 << 10
REQUESTS_AT_ONCE = 16

# Settings by protocol, such as S3's endpoint and keys. They stay in memory: URLs are all that is stored.
client_settings: dict[str, dict[str, str]] = {}


def locate(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system that holds `url`, and the path within it."""
    protocol, rest = fsspec.core.split_protocol(url)
    if protocol is None:
        return LocalFileSystem(), url
    try:
        if is_s3(url):
            from spark_embed.base.s3 import client, hadoop_options

            if "s3" not in client_settings:
                client_settings["s3"] = hadoop_options.ambient_settings()
            return client.client(client_settings["s3"], rest.partition("/")[0]), rest.rstrip("/")
        # A cached listing would hide another run's manifest.
        return fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        remedy = "; install spark-embed[s3]" * (is_s3(url) and isinstance(error, ImportError))
        raise SparkEmbedError(f"cannot open {protocol}:// locations: {error}{remedy}") from error
    except OSError as error:  # as when libhdfs is missing
        raise SparkEmbedError(f"cannot open {protocol}:// locations: {error}; see docs/storage.md") from error


def absolute(location: str | os.PathLike[str]) -> str:
    """The form of a location that means the same on every machine: an absolute path, or a URL."""
    url = os.fspath(location)
    protocol, rest = fsspec.core.split_protocol(url)
    if protocol in (None, "file"):
        return os.path.abspath(os.path.expanduser(rest))
    # A secret key may hold a slash, and no bucket's name holds a colon.
    authority = rest.partition("/")[0]
    if ":" in (authority if is_s3(url) else authority.rpartition("@")[0]):
        raise SparkEmbedError(f"a location in {protocol}:// holds a password or port; set those in the environment")
    return url.rstrip("/")


def is_local(url: str) -> bool:
    return "://" not in url


def is_s3(url: str) -> bool:
    return url.startswith(("s3://", "s3a://"))


def exists(url: str) -> bool:
    fs, path = locate(url)
    return bool(fs.exists(path))


def names(folder: str) -> list[str]:
    """The sorted names in a folder; none if it is absent."""
    fs, path = locate(folder)
    try:
        found = fs.ls(path, detail=False)
    except FileNotFoundError:
        return []
    return sorted(entry.rstrip("/").rpartition("/")[2] for entry in found if entry.rstrip("/") != path)


def remove(url: str) -> None:
    """Removes a file or a whole folder, if it is there."""
    fs, path = locate(url)
    try:
        # HDFS reports a missing file as any other failure.
        if is_s3(url) or is_local(url) or fs.exists(path):
            fs.rm(path, recursive=True)
    except OSError as error:
        # A task's spare attempt may still be writing here. What it leaves goes with the store's other leftovers.
        if not isinstance(error, FileNotFoundError) and error.errno != errno.ENOTEMPTY:
            raise


def reading(url: str, *, read_ahead: bool = True) -> IO[bytes]:
    """Opens a file. Without `read_ahead`, a remote one is asked only for the bytes that are read."""
    if is_local(url):
        return open(url, "rb")
    fs, path = locate(url)
    return fs.open(path, "rb", block_size=READ_AHEAD_BYTES, cache_type="readahead" if read_ahead else "none")


def read(url: str, start: int = 0, stop: int | None = None) -> memoryview:
    """A file's bytes, or a range of them. Local files are mapped, not copied."""
    if is_s3(url):
        fs, path = locate(url)
        # An empty object has no range, not even one from 0.
        return memoryview(b"" if start == stop else fs.cat_file(path, start=start or None, end=stop))
    with reading(url, read_ahead=False) as file:
        if not is_local(url):  # on HDFS, fsspec's cat_file fails for a range from 0
            file.seek(start)
            return memoryview(file.read() if stop is None else file.read(stop - start))
        if not os.fstat(file.fileno()).st_size:
            return memoryview(b"")
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[start:stop]


def fetch_each(fetch: Callable[[Item], Result], items: Iterable[Item], source: str) -> Iterator[Result]:
    """`fetch` of each item, in order. A remote `source` gets several requests at once, since each has its latency."""
    return streamed(fetch, items, 1 if is_local(source) else REQUESTS_AT_ONCE)


class FixedFile(io.RawIOBase):
    """A remote file that never changes. Its end, which holds an Arrow file's index, is fetched once per process."""

    def __init__(self, url: str) -> None:
        self._url, self._at = url, 0
        self._size, self._tail = _size_and_tail(url)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        start, tail_start = self._at, self._size - len(self._tail)
        stop = self._at = self._size if size < 0 else min(start + size, self._size)
        if start < tail_start:
            return bytes(read(self._url, start, stop))
        return self._tail[start - tail_start : stop - tail_start]


@lru_cache(maxsize=1024)
def _size_and_tail(url: str) -> tuple[int, bytes]:
    fs, path = locate(url)
    size = fs.size(path)
    return size, bytes(read(url, max(0, size - TAIL_BYTES), size))


@contextlib.contextmanager
def writing(url: str, *, exclusive: bool = False) -> Iterator[IO[bytes]]:
    """Opens a file that appears whole or not at all. With `exclusive`, FileExistsError if it is already there."""
    fs, path = locate(url)
    if is_s3(url) and exclusive:
        yield (content := io.BytesIO())
        fs.create(path, content.getvalue())
        return
    if is_s3(url):
        with fs.open(path, "wb") as file:
            try:
                yield file
            except BaseException:
                file.discard()
                file.closed = True  # closing would upload the half-written object
                raise
        return
    folder = path.rpartition("/")[0] or "."
    temporary = f"{folder}/{TEMPORARY_PREFIX}{uuid.uuid4().hex}"
    fs.makedirs(folder, exist_ok=True)
    try:
        with open(temporary, "wb") if is_local(url) else fs.open(temporary, "wb") as file:
            yield file
            if exclusive and is_local(url):  # a manifest must not be empty after a power cut
                file.flush()
                os.fsync(file.fileno())
        if is_local(url):
            (os.link if exclusive else os.replace)(temporary, path)
        elif exclusive and fs.exists(path):
            raise FileExistsError(url)
        else:
            fs.mv(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            if is_local(url) or fs.exists(temporary):
                fs.rm_file(temporary)


def flush(url: str) -> None:
    """Puts a local file, or a folder's files, on the disk. Remote ones are safe once they are closed."""
    for path in LocalFileSystem().find(url) if is_local(url) else ():
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
            os.fsync(file.fileno())


def write(url: str, content: bytes | memoryview, *, exclusive: bool = False) -> None:
    with writing(url, exclusive=exclusive) as file:
        file.write(content)
