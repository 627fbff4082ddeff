"""Decides which rows of a file are imported, and counts the others."""

from collections.abc import Iterable, Iterator

import numpy as np

from spark_embed.base.errors import SparkEmbedError
from spark_embed.vectors.exchange.rows import FileRows
from spark_embed.vectors.exchange.seen_words import SeenWords

NAME_ENCODING = "name the file's encoding with --encoding, such as latin-1 or gbk"


class Screen:
    """Lets the sound rows pass, a word's first one only, up to `max_words`."""

    def __init__(self, url: str, unit: str, encoding: str | None, max_words: int | None, skip: bool) -> None:
        self._url, self._unit, self._encoding, self._max_words, self._skip = url, unit, encoding, max_words, skip
        self._seen = SeenWords()
        self._beyond_ascii = 0  # words that are not ASCII, and decode
        self.words = self.repeated = self.skipped = self.undecodable = 0

    def passed(self, blocks: Iterable[FileRows]) -> Iterator[FileRows]:
        for rows in blocks:
            while len(rows.words) and self.words != self._max_words:
                # No row after the last wanted word is judged.
                room = len(rows.words) if self._max_words is None else self._max_words - self.words
                first, rows = rows.cut(room)
                if len(kept := self._kept(first)):
                    yield first.at(kept)
            if self.words == self._max_words:
                break
        # In a file of another encoding, some words are valid UTF-8 by chance, and would arrive garbled.
        if self._encoding is None and 0 < self._beyond_ascii <= self.undecodable:
            raise SparkEmbedError(
                f"{self._url} does not seem to be UTF-8: {self.undecodable:,} words are not valid, and only "
                f"{self._beyond_ascii:,} beyond ASCII are; {NAME_ENCODING}, or utf-8 to skip them"
            )

    def _kept(self, rows: FileRows) -> np.ndarray:
        with np.errstate(all="ignore"):
            infinite = np.flatnonzero(~np.isfinite(np.einsum("ij,ij->i", rows.vectors, rows.vectors)))
        problems = dict.fromkeys(infinite.tolist(), "has a value that is not finite, or too large") | rows.problems
        problems = {row: f"{problem}; fix it" for row, problem in problems.items()} | self._undecodable(rows.words)
        if problems and not self._skip:
            row = min(problems)
            raise SparkEmbedError(
                f"{self._url} {self._unit} {rows.places[row]} {problems[row]}, or use --skip-bad-records"
            )
        sound = np.delete(np.arange(len(rows.words)), list(problems))
        kept = sound[self._seen.add([rows.words[row] for row in sound] if problems else rows.words)]
        self.words += len(kept)
        self.skipped += len(problems)
        self.repeated += len(sound) - len(kept)
        return kept

    def _undecodable(self, words: list[bytes]) -> dict[int, str]:
        problems = {}
        for row, word in enumerate(words):
            if word.isascii():
                continue
            try:
                word.decode()
                self._beyond_ascii += 1
            except UnicodeDecodeError:
                shown = word[:40].decode(errors="replace")
                problems[row] = f"has a word that is not {self._encoding or 'UTF-8'}, {shown!r}; {NAME_ENCODING}"
        self.undecodable += len(problems)
        return problems
