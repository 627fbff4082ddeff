"""Tokenizes in bulk, with the same result as `Tokenizer.words` on each line."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from spark_embed.base.arrow import bytes_and_offsets, take, utf8_strings
from spark_embed.base.errors import SparkEmbedError
from spark_embed.kernels.streams import DOCUMENT, LINE, PARAGRAPH
from spark_embed.kernels.tokens import GAP, NEXT_RECORD, fold
from spark_embed.text.lexicon import Lexicon
from spark_embed.text.records import Records
from spark_embed.text.segment import Segment
from spark_embed.text.tokenizer import Tokenizer

SEGMENT_BYTES = 32 << 20
MAX_DOCUMENT_BYTES = 2 << 30
_FULL_STOP = GAP | LINE | PARAGRAPH | DOCUMENT
_GAP = bytes([GAP])


@dataclass(frozen=True)
class _Folded:
    """Consecutive records of one shard, as a folded stream."""

    url: str
    piece: int
    stream: np.ndarray
    places: np.ndarray
    names: pa.Array


class Encoder:
    """Takes the records of one shard after another, and hands out segments of bounded size.

    Each segment has a word list of its own, unless they are to share a `lexicon`.
    """

    def __init__(
        self, tokenizer: Tokenizer, segment_bytes: int = SEGMENT_BYTES, lexicon: Lexicon | None = None
    ) -> None:
        self._tokenizer, self._segment_bytes, self._lexicon = tokenizer, segment_bytes, lexicon
        self._pending: list[_Folded] = []
        self._pending_bytes = 0
        self._is_ready_made = False
        self._documents: Counter[tuple[str, int]] = Counter()
        self._digest = xxhash.xxh3_64()
        self._text_table = _byte_table(tokenizer.separators or b"", b"\r\n", not tokenizer.settings.keep_case)
        self._token_table = _byte_table(b"", b"", False)

    def add(self, url: str, records: Records) -> Iterator[Segment]:
        if not len(records.texts):
            return
        if records.are_tokens != self._is_ready_made:
            yield from self.flush()
            self._is_ready_made = records.are_tokens
        stream = self._fold(records, url)
        self._digest.update(stream.data)
        names = pa.nulls(len(records.places), pa.large_string()) if records.ids is None else records.ids
        self._pending.append(_Folded(url, records.piece, stream, records.places, names))
        self._pending_bytes += len(stream)
        if self._pending_bytes >= self._segment_bytes:
            yield from self._flush_whole_documents()

    def end_shard(self) -> int:
        """Returns a digest of the text of the shard, or of its piece."""
        if self._pending:
            self._pending[-1].stream[-1] = _FULL_STOP
        digest, self._digest = self._digest.intdigest(), xxhash.xxh3_64()
        return digest

    def flush(self) -> Iterator[Segment]:
        pending, self._pending, self._pending_bytes = self._pending, [], 0
        if pending:
            pending[-1].stream[-1] |= DOCUMENT
            segment = self._encode(pending)
            if len(segment.doc_ids):
                yield segment

    def _fold(self, records: Records, url: str) -> np.ndarray:
        unit, texts = self._tokenizer.settings.document, records.texts
        line = LINE | DOCUMENT * (unit == "line" or (unit == "record" and records.are_lines))
        paragraph = line | PARAGRAPH | DOCUMENT * (unit == "paragraph")
        record = 0 if records.are_lines else LINE | PARAGRAPH | DOCUMENT * (unit != "file")
        table = self._text_table
        if self._is_ready_made:
            gap = utf8_strings([_GAP]).view(pa.large_binary())[0]
            texts, table = pc.binary_join(texts.view(pa.large_list(pa.large_binary())), gap), self._token_table
        elif self._tokenizer.separators is None:
            placed = zip(texts.to_pylist(), records.places, strict=True)
            texts = utf8_strings([self._cut_by_user(text, f"{url}, line {place}") for text, place in placed])
        return fold(*bytes_and_offsets(texts), table, line, paragraph, record)

    def _cut_by_user(self, text: str, where: str) -> bytes:
        try:
            lines = re.split(r"\r\n?|\n", text)
            cut = (
                _GAP + _GAP.join(map(str.encode, self._tokenizer.words(line))) if line.strip() else b""
                for line in lines
            )
            return b"\n".join(cut)
        except SparkEmbedError as error:
            raise SparkEmbedError(f"{where}: {error}") from error

    def _flush_whole_documents(self) -> Iterator[Segment]:
        """Cuts after the last paragraph that ends a document; failing that for long, after the last document."""
        last = self._pending[-1]
        ends = np.flatnonzero(last.stream == _FULL_STOP)
        if not len(ends) and self._pending_bytes >= 2 * self._segment_bytes:
            ends = np.flatnonzero(last.stream >= GAP | DOCUMENT)
        if not len(ends):
            if self._pending_bytes > MAX_DOCUMENT_BYTES:
                raise SparkEmbedError(
                    f"{last.url}, line {last.places[-1]}: a document is over the limit of "
                    f"{MAX_DOCUMENT_BYTES >> 30} GiB; choose a smaller unit with --document"
                )
            return
        cut = ends[-1] + 1
        done = np.count_nonzero(last.stream[:cut] == NEXT_RECORD)
        self._pending[-1] = replace(last, stream=last.stream[:cut])
        yield from self.flush()
        if cut < len(last.stream):
            self._pending = [
                replace(last, stream=last.stream[cut:], places=last.places[done:], names=last.names[done:])
            ]

    def _encode(self, pending: list[_Folded]) -> Segment:
        urls = list(dict.fromkeys(folded.url for folded in pending))
        number_of = {url: number for number, url in enumerate(urls)}
        shards = np.repeat([number_of[folded.url] for folded in pending], [len(folded.places) for folded in pending])
        places = np.concatenate([folded.places for folded in pending])
        lexicon = self._lexicon or Lexicon(self._tokenizer, self._is_ready_made)
        ids, first_records = lexicon.encode(
            [folded.stream for folded in pending], lambda record: f"{urls[shards[record]]}, line {places[record]}"
        )
        doc_shards = shards[first_records]
        return Segment(
            lexicon.words,
            ids,
            utf8_strings([url.encode() for url in urls]),
            self._doc_ids(pending, first_records),
            doc_shards,
            places[first_records],
            take(pa.concat_arrays([folded.names for folded in pending]), first_records),
        )

    def _doc_ids(self, pending: list[_Folded], first_records: np.ndarray) -> np.ndarray:
        """A piece's documents count up from its number and a hash of its URL, so that no other can shift them."""
        ends = np.searchsorted(first_records, np.cumsum([len(folded.places) for folded in pending]))
        ranges = []
        for folded, size in zip(pending, np.diff(ends, prepend=0).tolist(), strict=True):
            first = (xxhash.xxh3_64_intdigest(folded.url.encode()) >> 2) + (folded.piece << 32)
            first += self._documents[folded.url, folded.piece]
            ranges.append(np.arange(first, first + size))
            self._documents[folded.url, folded.piece] += size
        return np.concatenate(ranges)


def _byte_table(separators: bytes, line_ends: bytes, lower: bool) -> np.ndarray:
    table = np.frombuffer(bytes(range(256)).lower() if lower else bytes(range(256)), np.uint8).copy()
    table[list(separators)] = GAP
    table[list(line_ends)] = GAP | LINE
    return table
