"""Files by path or URL, on any file system that fsspec knows."""

import contextlib
import errno
import io
import mmap
import os
import shutil
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import IO

import fsspec
from fsspec.implementations.local import LocalFileSystem

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.locations import absolute as absolute
from spark_embed.base.locations import client_settings as client_settings
from spark_embed.base.locations import is_local, is_native_hdfs, is_object_store, is_s3, locate
from spark_embed.base.parallel import in_threads, streamed
from spark_embed.base.redaction import without_secrets

STORE_MARKER = "_spark_embed_store"
RESULT_MARKER = "_spark_embed_result"  # in other folders that we write
TEMPORARY_PREFIX = ".writing-"
READ_AHEAD_BYTES = 8 << 20
TAIL_BYTES = 64 << 10
REQUESTS_AT_ONCE = 16

_memory_lock = threading.Lock()


@contextlib.contextmanager
def _as_os_errors(url: str) -> Iterator[None]:
    """The clients of Azure, Google and HTTP raise errors of their own, some of many lines."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("azure.", "google.", "gcsfs.", "aiohttp.")):
            raise
        cause = str(error).partition("\n")[0].rstrip(".")
        raise OSError(without_secrets(f"cannot use {url}: {cause}; see docs/storage.md")) from error


def exists(url: str) -> bool:
    fs, path = locate(url)
    with _as_os_errors(url):
        return bool(fs.exists(path))


def names(folder: str) -> list[str]:
    """The sorted names in a folder; none if it is absent."""
    fs, path = locate(folder)
    try:
        with _as_os_errors(folder):
            found = fs.ls(path, detail=False)
    except FileNotFoundError:
        return []
    return sorted(entry.rstrip("/").rpartition("/")[2] for entry in found if entry.rstrip("/") != path)


def sizes(folder: str) -> dict[str, int]:
    """The size of every file below a folder, by its relative path; none if the folder is absent."""
    if is_local(folder):
        return dict(_local_sizes(folder, ""))
    fs, path = locate(folder)
    below = f"{path.rstrip('/')}/"
    found = fs.find(path, detail=True)
    return {name[len(below) :]: found[name]["size"] for name in found if name.startswith(below) and name[-1] != "/"}


def _local_sizes(folder: str, prefix: str) -> Iterator[tuple[str, int]]:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                yield from _local_sizes(entry.path, f"{prefix}{entry.name}/")
                continue
            try:
                yield prefix + entry.name, entry.stat().st_size
            except FileNotFoundError:  # a broken link, or a file that has just gone
                continue


def remove(url: str) -> None:
    """Removes a file or a whole folder, if it is there."""
    remove_all([url])


def remove_all(urls: Iterable[str]) -> None:
    """Removes those of the files and whole folders that are there."""
    by_parent: dict[str, list[str]] = {}
    for url in urls:
        by_parent.setdefault(url.rpartition("/")[0], []).append(url)
    keys: dict[str, list[str]] = {}  # by bucket
    for parent, group in by_parent.items():
        if is_local(parent):
            for path in group:
                _remove_local(path)
        elif is_object_store(parent):
            keys.setdefault("/".join(group[0].split("/")[:3]), []).extend(_keys_of(parent, group))
        else:
            in_threads(_remove_remote, group, REQUESTS_AT_ONCE)
    for bucket, paths in keys.items():
        fs = locate(bucket)[0]
        if is_s3(bucket):
            fs.remove_keys(paths)
        else:
            in_threads(partial(_remove_key, fs), paths, REQUESTS_AT_ONCE)


def _remove_local(path: str) -> None:
    try:
        (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
    except OSError as error:
        # A task's spare attempt may still be writing here. What it leaves goes with the store's other leftovers.
        if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
            raise


def _remove_remote(url: str) -> None:
    fs, path = locate(url)
    if fs.exists(path):  # libhdfs reports a missing file as any other failure
        fs.rm(path, recursive=True)


def _remove_key(fs: fsspec.AbstractFileSystem, path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        fs.rm_file(path)


def _keys_of(parent: str, urls: list[str]) -> list[str]:
    """The objects at and below URLs that share a parent. fsspec's `rm` would take `*` and `[` for wildcards."""
    fs, folder = locate(parent)
    paths = {f"{folder}/{url.rpartition('/')[2]}" for url in urls}
    plain: set[str] = set()
    if len(paths) > REQUESTS_AT_ONCE:  # one listing spares a request for each file
        with contextlib.suppress(FileNotFoundError):
            plain = paths & {entry["name"] for entry in fs.ls(folder, detail=True) if entry["type"] == "file"}
    return [*plain, *(key for found in in_threads(fs.find, paths - plain, REQUESTS_AT_ONCE) for key in found)]


def move(source: str, target: str) -> None:
    """Moves a file or a folder within its file system. Object stores copy each file, so there it is not atomic."""
    (fs, old), new = locate(source), locate(target)[1]
    if not is_object_store(source):
        (os.rename if is_local(source) else partial(fs.mv, recursive=True))(old, new)
        return
    in_threads(lambda key: fs.cp_file(key, new + key.removeprefix(old)), fs.find(old), REQUESTS_AT_ONCE)
    remove(source)


def reading(url: str, *, read_ahead: bool = True) -> IO[bytes]:
    """Opens a file. Without `read_ahead`, a remote one is asked only for the bytes that are read."""
    if is_local(url):
        return open(url, "rb")
    fs, path = locate(url)
    with _as_os_errors(url):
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


def fetch_each[Item, Result](fetch: Callable[[Item], Result], items: Iterable[Item], source: str) -> Iterator[Result]:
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
def writing(url: str) -> Iterator[IO[bytes]]:
    """Opens a file that appears whole or not at all."""
    fs, path = locate(url)
    if is_object_store(url):
        with _as_os_errors(url), fs.open(path, "wb") as file:
            try:
                yield file
            except BaseException:
                file.discard()
                file.closed = True  # closing would upload the half-written object
                raise
        return
    with _temporary_beside(url) as temporary:
        with open(temporary, "wb") if is_local(url) else fs.open(temporary, "wb") as file:
            yield file
        (os.replace if is_local(url) else fs.mv)(temporary, path)


@contextlib.contextmanager
def _temporary_beside(url: str) -> Iterator[str]:
    fs, path = locate(url)
    folder = path.rpartition("/")[0] or "."
    temporary = f"{folder}/{TEMPORARY_PREFIX}{uuid.uuid4().hex}"
    fs.makedirs(folder, exist_ok=True)
    try:
        yield temporary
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
    """Writes a whole file. With `exclusive`, one of any number of rivals does, and the rest get FileExistsError."""
    if exclusive:
        _create(url, bytes(content))
        return
    with writing(url) as file:
        file.write(content)


def _create(url: str, content: bytes) -> None:
    fs, path = locate(url)
    if is_local(url):
        with _temporary_beside(url) as temporary:
            with open(temporary, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())  # a manifest must not be empty after a power cut
            try:
                os.link(temporary, path)
            except OSError as error:
                if error.errno in (errno.EPERM, errno.EIO, errno.ENOSYS, errno.ENOTSUP):
                    raise _NoStoreError("its file system has no hard links") from error
                raise
    elif is_s3(url):
        fs.create_if_absent(path, content)
    elif is_native_hdfs(url):
        with _temporary_beside(url) as temporary:
            fs.pipe_file(temporary, content)
            fs.mv(temporary, path, overwrite=False)
    elif url.startswith("hdfs://"):
        raise _NoStoreError("spark-embed[hdfs] is not installed, and libhdfs cannot create a file only if it is absent")
    elif is_object_store(url):
        with _as_os_errors(url):
            fs.pipe_file(path, content, mode="create")
    elif url.startswith("memory://"):
        with _memory_lock:
            fs.pipe_file(path, content, mode="create")
    else:
        raise _NoStoreError(f"{url.partition(':')[0]}:// cannot create a file only if it is absent")


class _NoStoreError(SparkEmbedError):
    """Says why a location cannot let exactly one writer create a file."""


def check_can_hold_store(root: str) -> None:
    """Refuses a location where two runs could both create the same manifest."""
    probe = f"{root}/{TEMPORARY_PREFIX}{uuid.uuid4().hex}"
    try:
        _create(probe, b"")
        try:
            with contextlib.suppress(FileExistsError):
                _create(probe, b"")
                raise _NoStoreError("its server ignores If-None-Match")
        finally:
            remove(probe)
    except _NoStoreError as error:
        raise SparkEmbedError(
            f"{root} cannot hold a store: {error}, so two runs could damage it. Put the store on a disk, or name it by "
            "its s3://, abfss://, gs:// or hdfs:// URL; input may stay here"
        ) from error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # `prune` must work on a full disk
            raise
