"""Finds the words in folded streams.

A kernel numbers the distinct pieces between ASCII separators. Most pieces are words already; the tokenizer sees each of
the others once, however often it occurs.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import bytes_and_offsets, index_in, strings, strings_at, take, utf8_strings
from spark_embed.base.errors import SparkEmbedError
from spark_embed.kernels.tokens import GAP, NEXT_RECORD, Numbering, expand
from spark_embed.text.tokenizer import MAX_TOKEN_BYTES, Tokenizer


class Lexicon:
    """The words met so far, each under a lasting id. After an error it cannot be used again."""

    def __init__(self, tokenizer: Tokenizer, is_ready_made: bool) -> None:
        self._tokenizer, self._is_ready_made = tokenizer, is_ready_made
        self._piece_numbers, self._word_numbers = Numbering(), Numbering()
        self.words = utf8_strings([])
        # A run of stop words may cross pieces, so then all stop words get ids and are taken out of the stream.
        self._drops_later = not is_ready_made and tokenizer.separators is not None and bool(tokenizer.stop_runs)
        # Piece p stands for the words `_word_ids[_starts[p] : _starts[p + 1]]`.
        self._starts, self._word_ids = np.zeros(1, np.int64), np.empty(0, np.int32)

    @property
    def pieces(self) -> int:
        return self._piece_numbers.size

    def encode(self, streams: list[np.ndarray], where: Callable[[int], str]) -> tuple[np.ndarray, np.ndarray]:
        """The ids and breaks, and for each document the record that it starts in. `where` names a record."""
        known = self.pieces
        piece_ids, letters, offsets = self._piece_numbers.number(streams)

        def place_of(new: int) -> str:
            before = piece_ids[: np.argmax(piece_ids == known + new)]
            return where(int(np.count_nonzero(before == GAP - NEXT_RECORD)))

        if self.pieces > known:
            self._learn(strings_at(letters, offsets), place_of)
        if self._drops_later:
            return self._expand_without_stops(piece_ids)
        return expand(piece_ids, self._starts, self._word_ids)

    def _expand_without_stops(self, piece_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # The words of the pieces, between the same control codes.
        sizes = np.where(piece_ids < 0, 1, np.diff(self._starts, append=0)[np.maximum(piece_ids, 0)])
        ids = np.repeat(piece_ids, sizes)
        within = np.arange(len(ids)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        is_word = ids >= 0
        ids[is_word] = self._word_ids[self._starts[ids[is_word]] + within[is_word]]

        runs = [*self._tokenizer.stop_runs, *zip(self._tokenizer.stop_words)]
        distinct = list({word for run in runs for word in run})
        known = {
            word: id_ for word, id_ in zip(distinct, index_in(strings(distinct), self.words), strict=True) if id_ >= 0
        }
        runs_of_ids = [[known[word] for word in run] for run in runs if known.keys() >= set(run)]
        is_dropped = np.isin(ids, [run[0] for run in runs_of_ids if len(run) == 1])
        longer = [run for run in runs_of_ids if len(run) > 1]
        candidates = np.flatnonzero(np.isin(ids, [run[0] for run in longer]))
        first_words = ids[candidates]
        for run in longer:
            starts = candidates[first_words == run[0]]
            for step, word in enumerate(run[1:], 1):  # the stream ends in a break, which matches no word
                starts = starts[ids[starts + step] == word]
            is_dropped[starts[:, None] + np.arange(len(run))] = True
        return expand(ids[~is_dropped], np.arange(len(self.words) + 1), np.arange(len(self.words), dtype=np.int32))

    def _learn(self, pieces: pa.Array, place_of: Callable[[int], str]) -> None:
        is_word = self._is_word(pieces)
        plain, others = np.flatnonzero(is_word), np.flatnonzero(~is_word)
        cut: list[list[str]] = []
        try:
            cut.extend(map(self._split, take(pieces, others).to_pylist()))
        except SparkEmbedError as error:
            raise SparkEmbedError(f"{place_of(others[len(cut)])}: {error}") from None
        sizes = np.ones(len(pieces), np.int64)
        sizes[others] = list(map(len, cut))
        made = utf8_strings([word.encode() for words in cut for word in words])
        found, ends = bytes_and_offsets(pa.concat_arrays([take(pieces, plain), made]))
        codes, letters, offsets = self._word_numbers.number([np.insert(found[: ends[-1]], ends[1:], GAP)])
        word_ids, from_plain = np.empty(len(codes), np.int32), np.repeat(is_word, sizes)
        word_ids[from_plain], word_ids[~from_plain] = codes[: len(plain)], codes[len(plain) :]
        self.words = pa.concat_arrays([self.words, strings_at(letters, offsets)])
        self._starts = np.concatenate([self._starts, self._starts[-1] + np.cumsum(sizes)])
        self._word_ids = np.concatenate([self._word_ids, word_ids])

    def _is_word(self, pieces: pa.Array) -> np.ndarray:
        """Which pieces the tokenizer would leave as they are."""
        tokenizer = self._tokenizer
        if tokenizer.separators is None and not self._is_ready_made:
            return np.ones(len(pieces), bool)
        letters, offsets = bytes_and_offsets(pieces)
        is_doubtful = (letters >= 128) | (letters <= ord(" "))
        if not tokenizer.settings.keep_case:  # ready-made tokens are not folded
            is_doubtful |= (letters >= ord("A")) & (letters <= ord("Z"))
        is_word = ~np.logical_or.reduceat(is_doubtful, offsets[:-1]) & (np.diff(offsets) <= MAX_TOKEN_BYTES)
        if stop_words := tokenizer.whole_stop_words if self._is_ready_made else tokenizer.stop_words:
            is_word &= index_in(pieces, strings(stop_words)) < 0
        return is_word

    def _split(self, piece: str) -> list[str]:
        if not self._is_ready_made:
            return self._tokenizer.all_words(piece) if self._drops_later else self._tokenizer.words(piece)
        word = self._tokenizer.ready_made(piece)
        return [] if word is None else [word]
