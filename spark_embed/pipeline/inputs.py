"""Compares the input with the corpus that a store holds."""

import contextlib
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import RunOptions, Settings
from spark_embed.engine.dataframes import catalog_table
from spark_embed.engine.operations import Engine
from spark_embed.pipeline.repair import Damage
from spark_embed.steps.corpus import SEGMENT_SETTINGS, InputDiff
from spark_embed.steps.step import values_of
from spark_embed.store.held import HeldShard, load_corpus
from spark_embed.store.store import Snapshot
from spark_embed.store.writer import is_own_name
from spark_embed.text.lakehouse.table_files import TableInput, explained, table_input
from spark_embed.text.listing import current_state, is_excluded, list_shards, list_table
from spark_embed.text.records import Shard
from spark_embed.text.tokenizer import Tokenizer

FRAME_PREFIX = "dataframe:"
_TWICE = "{} is an input twice; give it once, with OR between any filters"


def compare_input(
    inputs: Sequence[Any],
    current: Snapshot,
    damage: Damage,
    settings: Settings,
    options: RunOptions,
    engine: Engine,
    run: str,
) -> InputDiff:
    """With `options.append`, the shards that the store holds stay, unless the input repeats or replaces them."""
    previous, append = damage.without_damage(current), options.append
    if append and current.corpus and not previous.corpus:
        raise SparkEmbedError(
            f"the list of shards in {current.root}/{current.corpus.folder} is damaged; "
            "restore it from a backup, or run with the whole corpus as input and without --append"
        )
    if options.allow_empty and not append:
        raise SparkEmbedError("--allow-empty needs --append: without it, a missing input would empty the store")
    diff, paths, tables = InputDiff(load_corpus(previous.root, previous.corpus), append), [], []
    for number, each in enumerate(inputs):
        if not isinstance(each, str):
            diff.frames[f"{FRAME_PREFIX}{number}" + f"-{run}" * append] = partial(_checked_frame, each)
        elif not (table := table_input(each)):
            paths.append(each)
        elif table.kind == "table":
            # Under --append, another filter picks further rows. Otherwise its rows take the place of the earlier ones.
            if (name := each if append else str(table)) in diff.frames:
                raise SparkEmbedError(_TWICE.format(table))
            diff.frames[name] = partial(_table, engine, table)
        else:
            tables.append(table)
    matched: set[str] = set()
    in_paths = list_shards(paths, settings, matched, options.allow_empty)
    listed = {shard.url: shard for shard in in_paths if not _is_ours(shard, current.root)}
    listed |= _table_files(tables, settings, append, engine, matched)
    diff.idle_patterns = [
        pattern
        for pattern in settings.exclude
        if pattern not in (*matched, *current.settings.exclude)
        and not any(is_excluded(_address(shard), [pattern]) for shard in diff.held.shards)
    ]
    spoilers, unchanged = _spoilers(diff, previous, damage, settings, options), set()
    latest = {shard.location: shard for shard in sorted(diff.held.shards, key=lambda shard: not shard.is_archived)}
    given = set(listed)
    for shard in diff.held.shards:
        if settings.exclude and is_excluded(_address(shard), settings.exclude):
            continue
        if not (spoiler := spoilers.get(shard.url)):
            diff.reusable.add(shard.url)
        # Erasing text includes a file that was edited since it was appended.
        is_named = shard.location in listed or shard.location in diff.frames
        if append and not is_named and (spoiler or options.from_scratch) and (found := _file_of(shard)):
            listed[found.url], is_named = found, True
        now = listed.get(shard.location)
        if not is_named or (shard.is_archived and (not now or latest[shard.location] is not shard)):
            if append and spoiler:
                raise SparkEmbedError(
                    spoiler.format(f"{shard.url} to be read again, and it is gone") + ", or --exclude it"
                )
            if append:
                diff.kept.add(shard.url)
                diff.unlisted.add(shard.url)
        elif not spoiler and now and (now.size, now.stamp) == (shard.size, shard.stamp):
            diff.kept.add(shard.url)
            unchanged.add(shard.location)
        elif append and not _is_same_edition(shard, now):
            if now and now.url not in given and options.rewritten == "keep":
                raise SparkEmbedError(
                    f"{now.url} was edited after it was appended; use --rewritten replace to take only the new text, "
                    "or name the file as an input to keep both"
                )
            if not spoiler:
                diff.overwritten.add(shard.url)
            elif options.rewritten != "replace":
                raise SparkEmbedError(
                    spoiler.format(f"{shard.url} to be read again, and it has changed") + ", or add --rewritten replace"
                )
    diff.to_read = [shard for url, shard in sorted(listed.items()) if url not in unchanged]
    if not (diff.to_read or diff.frames or diff.kept):
        raise SparkEmbedError("the corpus is empty: there is no shard to read; check the input and --exclude")
    diff.folders = tuple(f"{files.absolute(path)}/" for path in paths)
    diff.vanished = _vanished(diff)
    return diff


def _table_files(
    tables: Sequence[TableInput], settings: Settings, append: bool, engine: Engine, matched: set[str]
) -> dict[str, Shard]:
    listed: dict[str, Shard] = {}
    for table in tables:
        if append:  # files that the table has replaced would stay, with their deleted rows
            raise SparkEmbedError(f"{table} cannot be appended; leave out --append, and only its new files are read")
        if table.kind == "delta" and table.is_name:
            table = replace(table, place=_delta_location(engine, table))
        if files.is_s3(table.place):
            engine.apply_storage_settings([table.place])
        for shard in list_table(table, settings, matched):
            if listed.setdefault(shard.url, shard).stamp != shard.stamp:
                raise SparkEmbedError(_TWICE.format(table))
    return listed


def _delta_location(engine: Engine, table: TableInput) -> str:
    with explained(str(table), "check the name and that Spark has Delta, or write ./ before a folder"):
        if not engine.session.catalog.tableExists(table.place):  # which also shows that it is only a name
            raise LookupError("Spark's catalog has no such table")
        detail = engine.session.sql(f"DESCRIBE DETAIL {table.place}").first()
    return files.absolute(detail.location)


def _spoilers(
    diff: InputDiff, previous: Snapshot, damage: Damage, settings: Settings, options: RunOptions
) -> dict[str, str]:
    """For each shard whose tokens cannot be used again: why it needs {}, and what else would help."""
    shards, broken = diff.held.shards, damage.segments
    changed = "the changed settings need {}; keep the settings"
    if values_of(previous.settings, SEGMENT_SETTINGS) != values_of(settings, SEGMENT_SETTINGS):
        return {shard.url: changed for shard in shards}
    spoilers = {shard.url: changed for shard in shards if shard.skipped and not settings.skip_bad_records}
    if previous.corpus and previous.corpus.tokenizer not in (None, Tokenizer(settings).fingerprint):
        edited = "the edited tokenizer needs {}; add --force if the edit changes no token"
        spoilers |= {
            shard.url: edited
            for shard in shards
            if not options.force or _file_of(shard) or shard.location in diff.frames
        }
    lost = "damage to the store's segments needs {}; restore them from a backup"
    return spoilers | {url: lost for held in diff.held.segments if held.name in broken for url in held.shards}


def _vanished(diff: InputDiff) -> set[str]:
    """A folder that was written again looks just like an inbox that was emptied, and so does the last DataFrame."""
    beside = {posixpath.dirname(shard.url) for shard in diff.to_read}
    names_in = cache(lambda folder: set(files.names(folder)))
    has_frame = any(name.startswith(FRAME_PREFIX) for name in diff.frames)

    def is_gone(shard: HeldShard) -> bool:
        if shard.is_partition:
            return has_frame and shard.location.startswith(FRAME_PREFIX)
        folder, name = posixpath.split(shard.location)
        is_listable = not folder.startswith(("http://", "https://"))
        return (folder in beside or diff.covers(shard)) and is_listable and name not in names_in(folder)

    return {
        shard.url
        for shard in diff.held.shards
        if shard.url in diff.unlisted and not shard.is_archived and is_gone(shard)
    }


def _is_same_edition(held: HeldShard, now: Shard | None) -> bool:
    """A file that has its size and modification time was redacted or had its permissions set: it is no new day's."""
    return now is not None and (now.size, now.stamp.partition("-")[0]) == (held.size, held.stamp.partition("-")[0])


def _address(shard: HeldShard) -> str:
    """What --exclude is matched against."""
    return shard.url if shard.is_partition else shard.location


def _file_of(shard: HeldShard) -> Shard | None:
    with contextlib.suppress(SparkEmbedError, OSError):
        return None if shard.is_partition or shard.is_archived or shard.table else current_state(shard.location)
    return None


def _is_ours(shard: Shard, root: str) -> bool:
    """An input folder may lie within the store, beside what runs have written."""
    return shard.url.startswith(f"{root}/") and any(map(is_own_name, shard.url.removeprefix(f"{root}/").split("/")[:2]))


def _checked_frame(frame: Any) -> Any:
    if not hasattr(frame, "mapInArrow"):
        kind = f"{type(frame).__module__.partition('.')[0]}.{type(frame).__name__}".removeprefix("builtins.")
        raise SparkEmbedError(f"an input is a path, a URL or a Spark DataFrame, not a {kind}")
    return frame


def _table(engine: Engine, table: TableInput) -> Any:
    frame = catalog_table(engine.session, str(table))  # only now: a dry run starts no Spark
    with explained(str(table), "check its filter"):
        chosen = frame.where(table.where) if table.where else frame
        chosen.schema  # noqa: B018 (Spark Connect checks the filter only now)
    return chosen
