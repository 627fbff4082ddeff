"""Embeds an event log: a vector for each session, basket or user."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from spark_embed.base import files
from spark_embed.base.arrow import take
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.embedding.embedder import EmbedderSpec, embedder_of
from spark_embed.engine.dataframes import TABLE_PREFIX, catalog_table
from spark_embed.engine.operations import Engine
from spark_embed.steps.sequences import map_sequences
from spark_embed.steps.tokenizing import Tokenizing, tokenize_files, tokenize_frame
from spark_embed.store import schemas
from spark_embed.store.held import Corpus
from spark_embed.store.tables import write_part
from spark_embed.text.listing import list_shards
from spark_embed.text.segment import Segment
from spark_embed.text.tokenizer import Tokenizer


def embed_sequences(
    engine: Engine, spec: EmbedderSpec, settings: Settings, inputs: Sequence[str], folder: str
) -> list[tuple[int, int, int]]:
    """Returns counts to be added up: of the sequences, of those without a vector, and of the skipped records."""
    work = Tokenizing(Tokenizer(settings), f"{folder}/_events", "read")
    tables = [each for each in inputs if each.startswith(TABLE_PREFIX)]
    parts = [tokenize_frame(engine, work, catalog_table(engine.session, each), each, each) for each in tables]
    shards = list_shards([each for each in inputs if each not in tables], settings)
    corpus = Corpus.joined([*parts, tokenize_files(engine, work, shards, {})])
    counts = (
        map_sequences(partial(_write, spec, folder), engine, work.root, corpus, settings)[0] if corpus.tokens else []
    )
    files.remove(work.root)
    if not any(counts):
        raise SparkEmbedError("the input has no event with an item and a sequence; check it, and --exclude")
    if skipped := [(shard.url, *record) for shard in corpus.shards for record in shard.skipped]:
        write_part(f"{folder}/_skipped", 0, schemas.SKIPPED, *zip(*skipped, strict=True))
    return [*filter(None, counts), (0, 0, len(skipped))]


def _write(spec: EmbedderSpec, folder: str, number: int, segment: Segment) -> tuple[int, int, int]:
    vectors: pa.Array = embedder_of(spec).of_documents(segment)
    columns = segment.doc_names, take(segment.shards, segment.doc_shards), segment.doc_places, vectors
    write_part(folder, number, schemas.EMBEDDED, *columns)
    return len(vectors), vectors.null_count, 0
