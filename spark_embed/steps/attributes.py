"""Reads the table of --attributes. Each attribute is hashed to a bucket, as fastText does with an n-gram."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from spark_embed.base.arrow import bytes_and_offsets, index_in, strings, take, to_numpy
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings, overridden
from spark_embed.kernels.event_order import hash_strings, members
from spark_embed.steps.step import Job, Step
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.store.artifacts import Artifact
from spark_embed.store.manifest import fingerprint
from spark_embed.store.store import Snapshot
from spark_embed.text.events.event_rows import ids_and_sizes
from spark_embed.text.events.event_values import exact_ids
from spark_embed.text.events.named_columns import ROUNDED_ID, Columns, Wanted, read_columns
from spark_embed.text.formats.columns import is_list, plain_name
from spark_embed.text.formats.source import opened
from spark_embed.text.listing import list_shards


class Attributes(NamedTuple):
    """A file in which item i of `items` has the buckets[starts[i] : starts[i + 1]]."""

    url: str
    buckets: int  # how many there are, in use or not

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self | None:
        if (artifact := snapshot.version.artifacts.get("attributes")) is None:
            return None
        return cls(f"{snapshot.root}/{artifact.folder}/attributes.arrow", artifact.recipe.settings.buckets)

    def items(self) -> pa.Array:
        return read_part(self.url)["items"]

    def coverage(self, vocabulary: Vocabulary) -> str:
        items = self.items()
        if not (found := np.count_nonzero(index_in(items, vocabulary.words()) >= 0)):
            raise SparkEmbedError(
                f"none of the {len(items):,} items of --attributes, such as {items[0].as_py()!r}, is among those "
                "of the events; check that both spell their ids alike"
            )
        return f"{found:,} of {vocabulary.size:,} items have attributes"

    def buckets_of(self, words: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """(starts, buckets) for some items. One that the table lacks has none."""
        items, starts, buckets = read_part(self.url).values()
        rows = index_in(words, items).astype(np.int64)
        places, own_starts = members(np.append(starts, starts[-1]), np.where(rows < 0, len(items), rows))
        return own_starts, buckets[places]


def attributes_step(settings: Settings) -> Step:
    # The table's format is not the log's, and no row of it is skipped.
    reading = overridden(settings, {"input_format": None, "exclude": (), "skip_bad_records": False})
    shards = list_shards([str(settings.attributes)], reading)
    make = partial(_make, [shard.url for shard in shards], reading)
    return Step(make, settings, uses=("item_column", "buckets"), outside={"files": fingerprint(shards)})


def _make(urls: Sequence[str], reading: Settings, job: Job) -> Artifact:
    return Artifact(identity=job.engine.once(_write, urls, reading, f"{job.folder}/attributes.arrow"))


def _write(urls: Sequence[str], settings: Settings, to: str) -> str:
    items, pairs, count = [strings([])], [np.empty((0, 2), np.int64)], 0
    for url in urls:
        with opened(url, settings) as source:
            wanted = Wanted({"item_column": str(settings.item_column)}, with_others=True)
            for rows in read_columns(source, wanted) if source.first_bytes else ():
                ids, rounded = exact_ids(rows.values.pop("item_column"), rows.is_typed)
                if len(rounded):
                    raise rows.problems.error(rows.places[rounded[0]], f"{ROUNDED_ID}; save the ids as text")
                pairs += (np.column_stack([count + at, hashes % settings.buckets]) for at, hashes in _hashed(rows))
                items.append(ids)
                count += len(ids)
    names, (owners, buckets) = pa.concat_arrays(items), np.concatenate(pairs).T
    distinct = pc.unique(names)
    distinct = distinct.take(pc.sort_indices(distinct))
    is_named = to_numpy(pc.binary_length(names))[owners] > 0
    cells = np.unique((index_in(names, distinct).astype(np.int64)[owners] * settings.buckets + buckets)[is_named])
    owners, buckets = np.divmod(cells, settings.buckets)
    is_shared = np.bincount(buckets)[buckets] > 1  # what only one item has tells nothing about another
    if not is_shared.any():
        raise SparkEmbedError(f"no two items of {settings.attributes} share an attribute; check its other columns")
    used, firsts = np.unique(owners[is_shared], return_index=True)
    names, starts = take(distinct, used), np.append(firsts, is_shared.sum())
    write_parts(to, [{"items": names, "starts": starts, "buckets": buckets[is_shared].astype(np.int32)}])
    arrays = hash_strings(*bytes_and_offsets(names)), starts, buckets[is_shared]
    return xxhash.xxh3_128_hexdigest(b"".join(array.tobytes() for array in arrays))


def _hashed(rows: Columns) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(rows, hashes) of each column's whole values, and of the words in those that have a space."""
    for name, column in rows.values.items():
        if pa.types.is_nested(column.type.value_type if is_list(column.type) else column.type):
            continue
        (values, _), sizes = ids_and_sizes(column, rows.is_typed)
        values, owners = pc.utf8_lower(values), np.repeat(np.arange(len(column)), 1 if sizes is None else sizes)
        spaced = np.flatnonzero(to_numpy(pc.count_substring(values, " ")))
        words = pc.split_pattern_regex(take(values, spaced), r"[^\pL\pN\pM]+")
        salt = xxhash.xxh3_64_intdigest(plain_name(name).encode()) >> 2
        for texts, at in (values, owners), (words.flatten(), owners[spaced][to_numpy(pc.list_parent_indices(words))]):
            is_filled = to_numpy(pc.binary_length(texts)) > 0
            yield at[is_filled], hash_strings(*bytes_and_offsets(texts))[is_filled] ^ salt
