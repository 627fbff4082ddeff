"""Tells which files of a table its writer has committed. The others hold deleted or repeated rows."""

import os
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import NoReturn
from urllib.parse import unquote

import msgspec

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError

_SIGN = re.compile(
    r"_delta_log|\.hoodie(_partition_metadata.*)?|metadata|data|_spark_metadata|_(started|committed)_.*|(delete_)?delta_0\d{6}_\d{7}(_\w+)?"
)
# Files that a table or its log may consist of. A text file that merely lies below a table's folder is no part of it.
_TABLE_FILE = re.compile(
    r"/(part-[^/]*|[^/]*\.(parquet|orc|avro)|bucket_\d+[^/]*|_delta_log/.*|\.hoodie/.*|[^/]*\.metadata\.json)$"
)
_TRANSACTION = re.compile(r"-tid-(\d+)-")
_REMEDY = "pass it as the input table:NAME, or as a DataFrame in the Python API"


class _SinkEntry(msgspec.Struct):
    path: str
    action: str = "add"


class _Commit(msgspec.Struct):
    added: list[str] = []
    removed: list[str] = []


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


class Commits:
    """Looks at each folder once, however many files lie in or below it."""

    def __init__(self) -> None:
        self._signs: dict[str, set[str]] = {}
        self._sink_at, self._rule_of = cache(self._find_sink), cache(self._find_rule)

    def visit(self, folder: str, names: Iterable[str]) -> None:
        """Takes note of a folder's names. Refuses a table whose log only its own library can read."""
        signs = self._signs[folder] = set(filter(_SIGN.fullmatch, names))
        if "_delta_log" in signs:
            kind = "a Delta"
        elif any(sign.startswith(".hoodie") for sign in signs):
            kind = "a Hudi"
        elif any(sign.startswith(("delta_", "delete_delta_")) for sign in signs):
            kind = "a transactional Hive"
        elif {"metadata", "data"} <= signs and any(".metadata.json" in name for name in _names(f"{folder}/metadata")):
            kind = "an Iceberg"
        else:
            return
        own = {
            "a Delta": f"; run and count also take delta:{folder}",
            "an Iceberg": "; run and count also take iceberg:NAME",
        }
        raise SparkEmbedError(
            f"{folder} belongs to {kind} table, whose files also hold deleted rows; {_REMEDY}{own.get(kind, '')}"
        )

    def holds(self, url: str) -> bool:
        """Whether a file counts. It may have been named directly, so the folders above it are looked at too."""
        if is_web(url) or not _TABLE_FILE.search(url):
            return True
        folder, _, name = url.rpartition("/")
        return self._rule_of(folder)(name)

    def _find_rule(self, folder: str) -> Callable[[str], bool]:
        sink = self._sink_at(os.path.realpath(folder or "/") if files.is_local(folder) else folder)
        if sink is not None:
            return lambda name: name in sink or (not name.startswith("part-") and _refuse_stray(f"{folder}/{name}"))
        return _transaction_rule(folder, self._signs_in(folder))

    def _find_sink(self, folder: str) -> set[str] | None:
        """The files of the Structured Streaming sink that a folder is in, if it is in one."""
        if "_spark_metadata" in self._signs_in(folder):
            return _sink_files(f"{folder}/_spark_metadata")
        parent = folder.rpartition("/")[0]
        return self._sink_at(parent) if parent.strip("/") and not parent.endswith("/") else None

    def _signs_in(self, folder: str) -> set[str]:
        if folder not in self._signs:
            self.visit(folder, _names(folder))
        return self._signs[folder]


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder or "/") if files.is_local(folder) else files.names(folder)
    except PermissionError, NotADirectoryError:  # a user may be allowed to read only part of a bucket
        return []


def _sink_files(log: str) -> set[str]:
    """Each batch's log is a version and a line for each file. A compacted one stands for all the earlier ones."""
    logs = {(int(name.partition(".")[0]), name) for name in _names(log) if re.fullmatch(r"\d+(\.compact)?", name)}
    first = max((batch for batch, name in logs if name.endswith(".compact")), default=0)
    wanted = [f"{log}/{name}" for batch, name in sorted(logs) if batch >= first]
    try:
        if {batch for batch, _ in logs if batch >= first} != set(range(first, first + len(wanted))):
            raise ValueError("a batch is missing")
        contents = files.fetch_each(lambda url: bytes(files.read(url)), wanted, log)
        entries = [msgspec.json.decode(line, type=_SinkEntry) for each in contents for line in _versioned(each)]
    except (msgspec.DecodeError, ValueError) as error:
        raise SparkEmbedError(f"{log} does not tell which files are committed ({error}); {_REMEDY}") from error
    return {unquote(entry.path.rpartition("/")[2]) for entry in entries if entry.action == "add"}


def _versioned(content: bytes) -> list[bytes]:
    if (lines := content.splitlines())[:1] != [b"v1"]:
        raise ValueError("its version is not v1")
    return lines[1:]


def _transaction_rule(folder: str, signs: set[str]) -> Callable[[str], bool]:
    """Databricks puts a transaction's number into its files' names, and lists them in `_committed_NUMBER`."""
    markers = [f"{folder}/{sign}" for sign in signs if re.fullmatch(r"_committed_\d+", sign)]
    known = {sign.rpartition("_")[2] for sign in signs}
    try:
        commits = list(
            files.fetch_each(lambda url: msgspec.json.decode(files.read(url), type=_Commit), markers, folder)
        )
    except (msgspec.DecodeError, ValueError) as error:
        raise SparkEmbedError(f"a _committed_ file in {folder} is damaged ({error}); {_REMEDY}") from error
    added = {name for commit in commits for name in commit.added}
    removed = {name for commit in commits for name in commit.removed}

    def holds(name: str) -> bool:
        if name in removed or name in added:
            return name not in removed
        if transaction := _TRANSACTION.search(name):
            return transaction[1] not in known  # old markers are cleaned away
        if commits:
            _refuse_stray(f"{folder}/{name}")
        return True

    return holds


def _refuse_stray(url: str) -> NoReturn:
    raise SparkEmbedError(
        f"{url} is not among its table's committed files; --exclude it, or move it elsewhere to use it"
    )
