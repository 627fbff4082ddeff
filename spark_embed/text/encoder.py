"""Tokenizes in bulk, with the same result as `Tokenizer.words` on each line.

A kernel cuts the text at ASCII separators and numbers the distinct pieces. Most pieces are words already; the
tokenizer sees each of the others once, however often it occurs.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from spark_embed.arrow import bytes_and_offsets, index_in, strings, strings_at, take, to_numpy, utf8_strings
from spark_embed.errors import SparkEmbedError
from spark_embed.kernels.streams import DOCUMENT, LINE, PARAGRAPH
from spark_embed.kernels.tokens import GAP, NEXT_RECORD, PADDING, expand, fold, number_pieces
from spark_embed.text.records import Records
from spark_embed.text.segment import Segment
from spark_embed.text.tokenizer import MAX_TOKEN_BYTES, Tokenizer

SEGMENT_BYTES = 32 << 20
MAX_DOCUMENT_BYTES = 2 << 30
_FULL_STOP = GAP | LINE | PARAGRAPH | DOCUMENT
_GAP = bytes([GAP])


@dataclass(frozen=True)
class _Folded:
    """Consecutive records of one shard, as a folded stream."""

    url: str
    stream: np.ndarray
    places: np.ndarray
    names: pa.Array


class Encoder:
    """Takes the records of one shard after another, and hands out segments of bounded size."""

    def __init__(self, tokenizer: Tokenizer, segment_bytes: int = SEGMENT_BYTES) -> None:
        self._tokenizer, self._segment_bytes = tokenizer, segment_bytes
        self._pending: list[_Folded] = []
        self._pending_bytes = 0
        self._is_ready_made = False
        self._documents: Counter[str] = Counter()
        self._digest = xxhash.xxh3_64()
        self._text_table = _byte_table(tokenizer.separators or b"", b"\r\n", not tokenizer.settings.keep_case)
        self._token_table = _byte_table(b"", b"", False)

    def add(self, url: str, records: Records) -> Iterator[Segment]:
        if not len(records.texts):
            return
        is_ready_made = pa.types.is_large_list(records.texts.type)
        if is_ready_made != self._is_ready_made:
            yield from self.flush()
            self._is_ready_made = is_ready_made
        stream = self._fold(records, url)
        self._digest.update(stream.data)
        names = pa.nulls(len(records.places), pa.large_string()) if records.ids is None else records.ids
        self._pending.append(_Folded(url, stream, records.places, names))
        self._pending_bytes += len(stream)
        if self._pending_bytes >= self._segment_bytes:
            yield from self._flush_whole_documents()

    def end_shard(self) -> int:
        """Returns a digest of the shard's text."""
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
            self._pending = [_Folded(last.url, last.stream[cut:], last.places[done:], last.names[done:])]

    def _encode(self, pending: list[_Folded]) -> Segment:
        urls = list(dict.fromkeys(folded.url for folded in pending))
        number_of = {url: number for number, url in enumerate(urls)}
        shards = np.repeat([number_of[folded.url] for folded in pending], [len(folded.places) for folded in pending])
        places = np.concatenate([folded.places for folded in pending])
        stream = np.concatenate([*(folded.stream for folded in pending), np.full(PADDING, GAP, np.uint8)])
        piece_ids, letters, offsets = number_pieces(stream)

        def where(piece: int) -> str:
            record = np.count_nonzero(piece_ids[: np.argmax(piece_ids == piece)] == GAP - NEXT_RECORD)
            return f"{urls[shards[record]]}, line {places[record]}"

        words, starts, word_ids = self._words_of(strings_at(letters.tobytes(), offsets), where)
        ids, first_records = expand(piece_ids, starts, word_ids)
        doc_shards = shards[first_records]
        return Segment(
            words,
            ids,
            utf8_strings([url.encode() for url in urls]),
            self._doc_ids(urls, np.bincount(doc_shards, minlength=len(urls))),
            doc_shards,
            places[first_records],
            take(pa.concat_arrays([folded.names for folded in pending]), first_records),
        )

    def _words_of(self, pieces: pa.Array, where: Callable[[int], str]) -> tuple[pa.Array, np.ndarray, np.ndarray]:
        """The distinct words, and for each piece the range of its words' ids."""
        is_word = self._is_word(pieces)
        plain, others = np.flatnonzero(is_word), np.flatnonzero(~is_word)
        split = self._split_ready_made if self._is_ready_made else self._tokenizer.words
        cut: list[list[str]] = []
        try:
            cut.extend(map(split, take(pieces, others).to_pylist()))
        except SparkEmbedError as error:
            raise SparkEmbedError(f"{where(others[len(cut)])}: {error}") from None
        sizes = np.ones(len(pieces), np.int64)
        sizes[others] = list(map(len, cut))
        made = utf8_strings([word.encode() for words in cut for word in words])
        coded = pa.concat_arrays([take(pieces, plain), made]).dictionary_encode()
        codes, from_plain = to_numpy(coded.indices), np.repeat(is_word, sizes)
        word_ids = np.empty(len(codes), np.int32)
        word_ids[from_plain], word_ids[~from_plain] = codes[: len(plain)], codes[len(plain) :]
        return coded.dictionary, np.concatenate([[0], np.cumsum(sizes)]), word_ids

    def _is_word(self, pieces: pa.Array) -> np.ndarray:
        """Which pieces the tokenizer would leave as they are."""
        tokenizer = self._tokenizer
        if not len(pieces) or (tokenizer.separators is None and not self._is_ready_made):
            return np.ones(len(pieces), bool)
        letters, offsets = bytes_and_offsets(pieces)
        is_doubtful = (letters >= 128) | (letters <= ord(" "))
        if not tokenizer.settings.keep_case:  # ready-made tokens are not folded
            is_doubtful |= (letters >= ord("A")) & (letters <= ord("Z"))
        is_word = ~np.logical_or.reduceat(is_doubtful, offsets[:-1]) & (np.diff(offsets) <= MAX_TOKEN_BYTES)
        if stop_words := tokenizer.whole_stop_words if self._is_ready_made else tokenizer.stop_words:
            is_word &= index_in(pieces, strings(stop_words)) < 0
        return is_word

    def _split_ready_made(self, token: str) -> list[str]:
        word = self._tokenizer.ready_made(token)
        return [] if word is None else [word]

    def _doc_ids(self, urls: list[str], sizes: np.ndarray) -> np.ndarray:
        """A shard's documents count up from a hash of its URL, so that other shards cannot shift them."""
        ranges = []
        for url, size in zip(urls, sizes.tolist(), strict=True):
            first = (xxhash.xxh3_64_intdigest(url.encode()) >> 2) + self._documents[url]
            ranges.append(np.arange(first, first + size))
            self._documents[url] += size
        return np.concatenate(ranges)


def _byte_table(separators: bytes, line_ends: bytes, lower: bool) -> np.ndarray:
    table = np.frombuffer(bytes(range(256)).lower() if lower else bytes(range(256)), np.uint8).copy()
    table[list(separators)] = GAP
    table[list(line_ends)] = GAP | LINE
    return table
