"""Files by path or URL, on any file system that fsspec knows."""

import contextlib
import mmap
import os
import uuid
from collections.abc import Iterator
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from spark_embed.errors import SparkEmbedError

TEMPORARY_PREFIX = ".writing-"

# Client options by protocol, such as S3's endpoint and keys. They stay in memory: URLs are all that is stored.
client_options: dict[str, dict[str, Any]] = {}


def locate(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system that holds `url`, and the path within it."""
    protocol = fsspec.core.split_protocol(url)[0]
    if protocol is None:
        return LocalFileSystem(), url
    try:
        # A cached listing would hide another run's manifest.
        return fsspec.url_to_fs(url, use_listings_cache=False, **client_options.get(protocol, {}))
    except (ImportError, ValueError) as error:
        raise SparkEmbedError(f"cannot open {protocol}:// locations: {error}") from error


def absolute(location: str | os.PathLike[str]) -> str:
    """The form of a location that means the same on every machine: an absolute path, or a URL."""
    url = os.fspath(location)
    protocol, rest = fsspec.core.split_protocol(url)
    if protocol in (None, "file"):
        return os.path.abspath(os.path.expanduser(rest))
    if ":" in rest.partition("/")[0].rpartition("@")[0]:
        raise SparkEmbedError(f"a {protocol}:// location holds a password; give credentials in the environment instead")
    return url.rstrip("/")


def is_local(url: str) -> bool:
    return "://" not in url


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
    with contextlib.suppress(FileNotFoundError):
        fs.rm(path, recursive=True)


def reading(url: str) -> IO[bytes]:
    fs, path = locate(url)
    return open(path, "rb") if is_local(url) else fs.open(path, "rb")


def read(url: str, start: int = 0, stop: int | None = None) -> memoryview:
    """A file's bytes, or a range of them. Local files are mapped, not copied."""
    if not is_local(url):
        fs, path = locate(url)
        return memoryview(b"" if start == stop else fs.cat_file(path, start, stop))
    with open(url, "rb") as file:
        if not os.fstat(file.fileno()).st_size:
            return memoryview(b"")
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[start:stop]


@contextlib.contextmanager
def writing(url: str, *, exclusive: bool = False) -> Iterator[IO[bytes]]:
    """Opens a file that appears whole or not at all. With `exclusive`, FileExistsError if it is already there."""
    fs, path = locate(url)
    if "s3" in fs.protocol:
        with fs.open(path, "xb" if exclusive else "wb") as file:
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
        if is_local(url):
            (os.link if exclusive else os.replace)(temporary, path)
        elif exclusive and fs.exists(path):
            raise FileExistsError(url)
        else:
            fs.mv(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            fs.rm_file(temporary)


def write(url: str, content: bytes | memoryview, *, exclusive: bool = False) -> None:
    with writing(url, exclusive=exclusive) as file:
        file.write(content)
