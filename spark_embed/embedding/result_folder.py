"""The folder that `embed` writes: what it holds, what an update does to it, and how new parts appear in it."""

import os
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.text.listing import current_state, is_excluded
from spark_embed.text.records import Shard

STAGING_PREFIX = ".embedding-"
CONTENTS, SKIPPED = "_contents.json", "_skipped"
GONE_FILES = ("keep", "drop")

_PART = re.compile(r"part-(\d+)\.parquet")


class Contents(msgspec.Struct, frozen=True):
    recipe: str = ""  # stands for the vectors, and for the options that change a row
    types: bytes = b""  # an Arrow schema of the id and the kept columns
    shards: tuple[Shard, ...] = ()  # as they were when read
    parts: dict[int, tuple[str, ...]] = {}  # the files that each has rows of
    leftovers: tuple[int, ...] = ()  # parts that an unfinished job may have left, and the next removes


class Update(NamedTuple):
    to_read: list[Shard]
    kept: list[Shard]  # whose rows stay


def part_url(folder: str, number: int) -> str:
    return f"{folder}/part-{number:05d}.parquet"


def contents_of(folder: str, is_update: bool) -> Contents | None:
    """None for a folder that is new or empty. Any other must be an earlier result, and is there to be updated."""
    fs, path = files.locate(folder)
    is_file = fs.isfile(path)
    names = [] if is_file else [name for name in files.names(folder) if not name.startswith(STAGING_PREFIX)]
    if not (is_file or names):
        return None
    if not (is_update and CONTENTS in names):
        remedy = "add --update, or give --out a new one" if CONTENTS in names else "remove it, or give --out a new one"
        raise SparkEmbedError(f"{folder} exists and is not an empty folder; {remedy}")
    try:
        return msgspec.json.decode(files.read(f"{folder}/{CONTENTS}"), type=Contents)
    except msgspec.DecodeError as error:
        raise SparkEmbedError(f"{folder}/{CONTENTS} is damaged ({error}); give --out a new folder") from None


def shards_in(contents: Contents, folder: str) -> list[Shard]:
    """A file that had rows in a part that is lost counts as changed."""
    present = _part_numbers(folder)
    lost = {url for number, urls in contents.parts.items() if number not in present for url in urls}
    return [Shard(shard.url, -1, "") if shard.url in lost else shard for shard in contents.shards]


def planned(
    earlier: Sequence[Shard], listed: Sequence[Shard], still_fit: bool, exclude: Sequence[str], gone_files: str | None
) -> Update:
    """Earlier files stay in the result though the input does not name them. `still_fit` says whether their rows can."""
    now, gone = {shard.url: shard for shard in listed}, []
    for shard in earlier:
        if shard.url not in now and not is_excluded(shard.url, exclude):
            if files.exists(shard.url):
                now[shard.url] = current_state(shard.url)
            else:
                gone.append(shard)
    if gone and gone_files != "drop" and not (gone_files and still_fit and all(shard.size >= 0 for shard in gone)):
        choices = "keep to keep the rows of such files, or --gone-files drop to remove them"
        if gone_files or not still_fit:
            choices = "drop to remove its rows, which would have to be made again; or give --out a new folder"
        raise SparkEmbedError(
            f"{shlex.quote(gone[0].url)} was embedded earlier and is gone; add --gone-files {choices}"
        )
    unchanged = set(earlier).intersection(now.values()) if still_fit else set()
    kept = [shard for shard in earlier if shard in unchanged] + (gone if gone_files == "keep" else [])
    return Update([shard for shard in now.values() if shard not in unchanged], kept)


def next_part(folder: str, earlier: Contents) -> int:
    return max([-1, *_part_numbers(folder), *earlier.parts, *earlier.leftovers]) + 1


def publish(staging: str, folder: str, contents: Contents, earlier: Contents | None) -> None:
    """One rename where that can be done. Elsewhere `_SUCCESS` comes last, and marks a whole table."""
    if contents_of(folder, earlier is not None) != earlier:
        raise SparkEmbedError(f"another job has written to {folder} meanwhile; run one at a time")
    if not staging.startswith(f"{folder}/"):
        files.write(f"{staging}/{files.RESULT_MARKER}", b"")
        _finish(staging, contents)
        os.rename(staging, os.path.realpath(folder))
        return
    before, new = earlier or Contents(), sorted(_part_numbers(staging))
    files.remove(f"{folder}/_SUCCESS")
    _save(folder, before, [*before.leftovers, *new])
    try:
        files.write(f"{folder}/{files.RESULT_MARKER}", b"")
        for below in ("", f"/{SKIPPED}"):
            for number in sorted(_part_numbers(staging + below)):
                if files.is_local(folder):
                    os.makedirs(folder + below, exist_ok=True)
                files.move(part_url(staging + below, number), part_url(folder + below, number))
    except BaseException:
        _remove_parts(folder, new)
        if earlier is None:
            files.remove_all(f"{folder}/{name}" for name in (SKIPPED, files.RESULT_MARKER, CONTENTS))
        raise
    _save(folder, contents, replaced := [*before.leftovers, *(before.parts.keys() - contents.parts.keys())])
    _remove_parts(folder, replaced)
    _finish(folder, contents)


def _save(folder: str, contents: Contents, leftovers: Sequence[int] = ()) -> None:
    files.write(
        f"{folder}/{CONTENTS}", msgspec.json.encode(msgspec.structs.replace(contents, leftovers=tuple(leftovers)))
    )


def _finish(folder: str, contents: Contents) -> None:
    _save(folder, contents)
    files.write(f"{folder}/_SUCCESS", b"")


def _remove_parts(folder: str, numbers: Sequence[int]) -> None:
    for place in (folder, f"{folder}/{SKIPPED}"):
        files.remove_all(part_url(place, number) for number in _part_numbers(place).intersection(numbers))


def _part_numbers(folder: str) -> set[int]:
    return {int(named[1]) for named in map(_PART.fullmatch, files.names(folder)) if named}
