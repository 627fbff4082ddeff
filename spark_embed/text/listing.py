"""Finds the shards that files, folders and globs stand for."""

import os
import re
import shlex
import stat
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.text.commits import Commits, is_web
from spark_embed.text.lakehouse.table_files import TableInput, explained
from spark_embed.text.records import Shard
lazy from spark_embed.text.lakehouse.delta_log import delta_files
lazy from spark_embed.text.lakehouse.iceberg_scan import iceberg_files

# What writers keep their unfinished files and their logs in, and the markers that they leave.
_SCRATCH = re.compile(
    r"(?<![^/])(_temporary|_spark_metadata|_(task_)?tmp\.[^/]*|_impala_insert_staging|__magic[^/]*|\.(hive|spark)-staging[^/]*)(?![^/])"
)
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|_(started|committed)_.*")
# With what desktops leave beside data. Any other name that starts with `_` is data.
_HOUSEKEEPING = re.compile(
    rf"\..*|{_SCRATCH.pattern}|{_MARKER.pattern}|__MACOSX|Thumbs\.db|desktop\.ini|.*(\.crc|\._COPYING_|_\$folder\$)",
    re.DOTALL,
)
_MEDIA = re.compile(r"\.(png|jpe?g|gif|ico|webp|tiff?|mp[34]|wav|pdf|docx?|xlsx?|pptx?|woff2?|ttf|pyc)(\.gz)?$", re.I)
_STAMP_KEYS = ("ETag", "etag", "mtime", "updated", "Last-Modified", "created")
_WILDCARD = re.compile(r"[*?\[]")


class _NoSuchInput(SparkEmbedError):
    pass


def list_shards(
    inputs: Sequence[str], settings: Settings, matched: set[str] | None = None, allow_empty: bool = False
) -> list[Shard]:
    """The shards of the inputs that --exclude leaves, each once, sorted by URL.

    `matched` gains each pattern of --exclude that left something out.
    """
    search = _Search(settings.exclude, set() if matched is None else matched)
    shards: dict[str, Shard] = {}
    for given in inputs:
        try:
            shards.update((shard.url, shard) for shard in search.shards(given) if search.commits.holds(shard.url))
        except _NoSuchInput:
            if not allow_empty:
                raise
        except OSError as error:
            raise SparkEmbedError(
                f"cannot list {error.filename or files.absolute(given)}: {error.strerror or error}"
            ) from error
    if inputs and not (shards or search.excluded_any or allow_empty):
        raise SparkEmbedError(
            f"there are no data files in {', '.join(map(files.absolute, inputs))}; "
            "hidden files, markers, uncommitted files and our own results do not count"
        )
    _refuse_media(sorted(shards))
    return sorted(_each_file_once(shards.values()), key=lambda shard: shard.url)


def list_table(given: TableInput, settings: Settings, matched: set[str]) -> list[Shard]:
    """The data files of a Delta or Iceberg table that its filter and --exclude leave."""
    with explained(str(given)):
        shards = list((delta_files if given.kind == "delta" else iceberg_files)(given, settings))
    search = _Search(settings.exclude, matched)
    return [shard for shard in shards if not search.excludes(shard.url)]


def _each_file_once(shards: Collection[Shard]) -> Iterator[Shard]:
    """Of a local file's several names, the one that leads through the fewest links."""
    alike = Counter((shard.size, shard.stamp) for shard in shards)
    names = defaultdict(list)
    for shard in shards:
        # Some mounts give every file the same number, so the size and times must agree too.
        if alike[shard.size, shard.stamp] > 1 and files.is_local(shard.url) and (status := os.stat(shard.url)).st_ino:
            names[status.st_dev, status.st_ino, shard.size, shard.stamp].append(shard)
        else:
            yield shard
    for same in names.values():
        yield same[0] if len(same) == 1 else min(same, key=lambda shard: (_links_to(shard.url), shard.url))


def _links_to(path: str) -> int:
    return sum(part.is_symlink() for part in (Path(path), *Path(path).parents))


def _refuse_media(urls: Sequence[str]) -> None:
    """A reader would refuse these too, but only one in each run."""
    if found := [match for match in map(_MEDIA.search, urls) if match]:
        patterns = sorted({f"--exclude {shlex.quote('*' + match[0])}" for match in found})
        raise SparkEmbedError(
            f"{found[0].string} is a binary file, not text, and the input has {len(found):,} such; "
            f"leave them out with {' '.join(patterns)}"
        )


def is_excluded(url: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern matches consecutive names on the path: the file, a folder, or several such as `2023/*.gz`."""
    names = url.split("/")
    for pattern in patterns:
        parts = [part for part in pattern.rstrip("/").split("/") if part != "."]
        if any(parts) and any(_begins_with(names[start:], parts) for start in range(len(names))):
            return True
    return False


def current_state(url: str) -> Shard:
    """A shard's size and stamp as they are now."""
    try:
        shard = _look_up(url)
    except OSError as error:
        raise SparkEmbedError(f"cannot read {url}: {error.strerror or error}; run again to list anew") from error
    if shard is None:
        raise SparkEmbedError(f"{url} has become a folder; run again to list anew")
    return shard


class _Search:
    """One walk over the inputs."""

    def __init__(self, exclude: Sequence[str], matched: set[str]) -> None:
        self.exclude, self.matched = exclude, matched
        self.excluded_any = False
        self.commits = Commits()

    def shards(self, given: str) -> Iterator[Shard]:
        if not str(given):
            raise SparkEmbedError("an input is the empty string; name a file, a folder or a glob")
        url = files.absolute(given)
        # A shell that expands `table/*` names these too.
        if self.excludes(url) or _SCRATCH.search(url):
            return
        try:
            shard = _look_up(url)
        except FileNotFoundError, NotADirectoryError:
            yield from self._glob(given, url)
            return
        if shard is None:
            yield from self._walk(url, ["**"])
        elif not _MARKER.fullmatch(url.rpartition("/")[2]):
            yield shard

    def _glob(self, given: str, url: str) -> Iterator[Shard]:
        wildcard = None if is_web(url) else _WILDCARD.search(url)
        if not wildcard:
            raise _NoSuchInput(f"the input {given if files.is_local(url) else url} does not exist; check the path")
        base = url[: wildcard.start()].rpartition("/")[0]
        excluded_before, self.excluded_any = self.excluded_any, False
        found = []
        if files.exists(base or "/"):
            found = list(self._walk(base, url[len(base) + 1 :].split("/")))
        if not found and not self.excluded_any:
            raise _NoSuchInput(f"no file matches {given}; check the pattern")
        self.excluded_any |= excluded_before
        yield from found

    def _walk(self, folder: str, pattern: list[str], above: tuple[str, ...] = ()) -> Iterator[Shard]:
        """The files below `folder` that match the pattern or lie in a folder that does."""
        real = os.path.realpath(folder) if files.is_local(folder) else folder
        if real in above:  # a link back to a folder that is being read
            return
        entries = _entries(folder)
        if files.STORE_MARKER in entries or files.RESULT_MARKER in entries:
            return
        self.commits.visit(folder, entries)
        for name, info in entries.items():
            url = f"{folder}/{name}"
            remainders = _after(name, pattern)
            is_folder = info["type"] == "directory"
            if not (remainders if is_folder else [] in remainders) or self.excludes(url):
                continue
            if not is_folder:
                yield _shard(url, info) if info["type"] == "file" else _local_shard(url)
                continue
            for remainder in [["**"]] if [] in remainders else remainders:
                yield from self._walk(url, remainder, (*above, real))

    def excludes(self, url: str) -> bool:
        if not self.exclude:
            return False
        # A link must not bring back what was left out.
        names = [url, os.path.realpath(url)] if files.is_local(url) and os.path.islink(url) else [url]
        found = {pattern for pattern in self.exclude for name in names if is_excluded(name, [pattern])}
        self.matched |= found
        self.excluded_any |= bool(found)
        return bool(found)


def _after(name: str, pattern: list[str]) -> list[list[str]]:
    """What may be left of a glob's parts once `name` is matched."""
    part, rest = pattern[0], pattern[1:]
    is_housekeeping = _HOUSEKEEPING.fullmatch(name)
    if part == "**":
        return ([] if is_housekeeping else [pattern]) + (
            _after(name, rest) if rest else [] if is_housekeeping else [[]]
        )
    is_asked_for = name == part or (part.startswith(".") and not name.endswith(".crc"))
    return [rest] if _matches(name, part) and (is_asked_for or not is_housekeeping) else []


def _matches(name: str, part: str) -> bool:
    return name == part or fnmatchcase(name, part)


def _begins_with(names: list[str], parts: list[str]) -> bool:
    if not parts:
        return True
    if parts[0] == "**":
        return any(_begins_with(names[start:], parts[1:]) for start in range(len(names)))
    return bool(names) and _matches(names[0], parts[0]) and _begins_with(names[1:], parts[1:])


def _entries(folder: str) -> dict[str, dict[str, Any]]:
    """What a folder holds, by name, as fsspec describes it. Local files are looked at only if they are wanted."""
    if files.is_local(folder):
        # fsspec's local listing passes over broken links.
        with os.scandir(folder or "/") as found:
            return {entry.name: {"type": "directory" if entry.is_dir() else "local"} for entry in found}
    fs, path = files.locate(folder)
    listed = ((info["name"].rstrip("/"), info) for info in fs.ls(path, detail=True))
    return {name.rpartition("/")[2]: info for name, info in listed if name != path.rstrip("/")}


def _look_up(url: str) -> Shard | None:
    """The shard at `url`, or None for a folder."""
    if files.is_local(url):
        return None if stat.S_ISDIR(os.stat(url).st_mode) else _local_shard(url)
    fs, path = files.locate(url)
    info = fs.info(path)
    return None if info["type"] == "directory" else _shard(url, info)


def _local_shard(url: str) -> Shard:
    try:
        url.encode()
        status = os.stat(url)
    except UnicodeEncodeError:
        raise SparkEmbedError(f"the name {url!a} is not valid UTF-8; rename the file") from None
    except FileNotFoundError:
        raise SparkEmbedError(f"{url} is a broken link or has just gone; mend it, or use --exclude") from None
    if not stat.S_ISREG(status.st_mode):
        raise SparkEmbedError(f"{url} is a pipe or a device, which tasks cannot share; save its content to a file")
    # An editor can put the modification time back, but not the time of the last change.
    return Shard(url, status.st_size, f"{status.st_mtime_ns}-{status.st_ctime_ns}")


def _shard(url: str, info: dict[str, Any]) -> Shard:
    stamp = next((info[key] for key in _STAMP_KEYS if info.get(key)), "none")
    return Shard(url, info["size"] or 0, str(stamp.timestamp() if hasattr(stamp, "timestamp") else stamp).strip('"'))


def as_list(inputs: Any) -> list[Any]:
    """Locations as strings, and DataFrames."""
    given = inputs if isinstance(inputs, list | tuple) else [inputs]
    return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in given]
