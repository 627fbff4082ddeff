"""Writes the parts of `embed`'s result. It runs in tasks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base import files
from spark_embed.base.arrow import strings, take
from spark_embed.base.parallel import streamed
from spark_embed.base.settings import Settings
from spark_embed.embedding.embedder import EmbedderSpec, embedder_of
from spark_embed.embedding.result_columns import OtherTypes, ResultColumns, with_more_texts
from spark_embed.embedding.result_folder import SKIPPED, part_url
from spark_embed.engine.dataframes import this_partition
from spark_embed.store import schemas
from spark_embed.store.tables import open_part, part_writer, write_part
from spark_embed.text.encoder import Encoder
from spark_embed.text.formats.carried import OWN_ID
from spark_embed.text.formats.columns import id_strings, records_of_batch
from spark_embed.text.reading import read_records
from spark_embed.text.records import Piece, Records
from spark_embed.text.segment import Segment
from spark_embed.text.tokenizer import Tokenizer

SEGMENT_BYTES = 4 << 20

Rows = tuple[dict[str, pa.Array], np.ndarray, pa.Array]  # carried columns, places and vectors


class Embedded(NamedTuple):
    documents: int
    nulls: int  # of the documents
    skipped: int  # broken records, under skip_bad_records


@dataclass(frozen=True)
class PartMaker:
    spec: EmbedderSpec
    settings: Settings
    columns: ResultColumns
    folder: str
    threads: int = 1  # for one part
    task_threads: int = 1  # for all the parts that a task writes at once

    def of_pieces(self, numbered: tuple[int, Sequence[Piece]]) -> Embedded | ResultColumns:
        """If the pieces need other types, it writes nothing and returns those."""
        number, pieces = numbered
        try:
            return self._write(number, ((each.url, self.read(each)) for each in pieces))
        except OtherTypes as found:
            return found.columns

    def of_partition(self, name: str, batches: Iterator[pa.RecordBatch]) -> Embedded:
        """The columns are the text, then the id, then the other carried ones."""
        number, url = this_partition(name)
        return self._write(number, [(url, self._partition_records(batches, url))])

    def read(self, piece: Piece) -> Iterator[Records]:
        return read_records(piece, self.settings, self.columns.carried)

    def _partition_records(self, batches: Iterator[pa.RecordBatch], url: str) -> Iterator[Records]:
        place = 1
        for batch in batches:
            records = records_of_batch(batch, batch.schema.names[0], None, place, url, self.settings)
            columns = (take(column, records.places - place) for column in batch.columns[1:])
            yield replace(records, carried=dict(zip((OWN_ID, *self.columns.carried), columns, strict=True)))
            place += len(batch)

    def _write(self, number: int, shards: Iterable[tuple[str, Iterator[Records]]]) -> Embedded:
        rows = self._by_record if self.settings.document == "record" else self._by_document
        documents = nulls = 0
        skipped: list[tuple[str, int, str]] = []
        with part_writer(self.folder, number, self.columns.schema) as append:
            for url, batches in shards:
                for carried, places, vectors in rows(url, _noting_skipped(url, batches, skipped)):
                    ids, *kept = self.columns.values(carried, len(places), url)
                    append(ids, take(strings([url]), np.zeros(len(places))), places, *kept, vectors)
                    documents, nulls = documents + len(vectors), nulls + vectors.null_count
        if skipped:
            write_part(f"{self.folder}/{SKIPPED}", number, schemas.SKIPPED, *zip(*skipped, strict=True))
        return Embedded(documents, nulls, len(skipped))

    def _by_record(self, url: str, batches: Iterator[Records]) -> Iterator[Rows]:
        def rows(records: Records) -> Rows:
            more = [records.carried[name] for name in self.columns.more_texts if name in records.carried]
            vectors = embedder_of(self.spec).of_records(with_more_texts(records, more, url), url, self.task_threads)
            return records.carried, records.places, vectors

        return streamed(rows, _slices(batches, self.spec.batch_rows), self.threads)

    def _by_document(self, url: str, batches: Iterator[Records]) -> Iterator[Rows]:
        def rows(segment: Segment) -> Rows:
            return {OWN_ID: segment.doc_names}, segment.doc_places, embedder_of(self.spec).of_documents(segment)

        return streamed(rows, self._segments(url, batches), self.threads)

    def _segments(self, url: str, batches: Iterator[Records]) -> Iterator[Segment]:
        settings = msgspec.structs.replace(embedder_of(self.spec).settings, document=self.settings.document)
        encoder = Encoder(Tokenizer(settings), SEGMENT_BYTES)
        for records in batches:
            own_ids = records.carried.get(OWN_ID) if records.ids is None else records.ids
            yield from encoder.add(url, replace(records, ids=None if own_ids is None else id_strings(own_ids)))
        encoder.end_shard()
        yield from encoder.flush()


def copy_rows(source: str, target: str, part: tuple[int, int, Sequence[str]]) -> None:
    """Of an earlier part and its skipped records, the rows of some files, under a new number."""
    number, new_number, urls = part
    for below in ("", f"/{SKIPPED}"):
        if not below or files.exists(part_url(source + below, number)):
            earlier = open_part(part_url(source + below, number))
            with part_writer(target + below, new_number, earlier.schema_arrow) as append:
                for table in map(earlier.read_row_group, range(earlier.num_row_groups)):
                    append(*table.filter(pc.is_in(table["file"], pa.array(urls, pa.string()))).columns)


def _slices(batches: Iterator[Records], size: int) -> Iterator[Records]:
    for records in batches:
        for start in range(0, len(records.places), size):
            rows = slice(start, start + size)
            carried = {name: column[rows] for name, column in records.carried.items()}
            yield Records(records.texts[rows], records.places[rows], carried=carried)


def _noting_skipped(url: str, batches: Iterator[Records], skipped: list[tuple[str, int, str]]) -> Iterator[Records]:
    for records in batches:
        skipped += ((url, *record) for record in records.skipped)
        yield records
