"""The one tokenizer, for training and for every later look-up."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import msgspec

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.text.custom import custom_tokenizer, load_tokenizer, source_digest
from spark_embed.text.decoding import read_text
from spark_embed.text.scripts import lower, words_of_piece
lazy from spark_embed.text.phrase_book import PhraseBook

type _Phrases = PhraseBook | None  # a dataclass would look the name up, and so import it

__all__ = ["MAX_TOKEN_BYTES", "PHRASE_JOINER", "Tokenizer", "custom_tokenizer", "with_stop_word_files"]

PHRASE_JOINER = "_"
MAX_TOKEN_BYTES = 1 << 20

_SEPARATORS = {
    "words": bytes(byte for byte in range(128) if not chr(byte).isalnum()),
    "whitespace": bytes(byte for byte in range(128) if chr(byte).isspace()),
}
# Typographic dashes and quotes, U+2010 to U+201F, cut pieces too: they are most of what is not ASCII in English.
_PIECE = re.compile("[0-9A-Za-z\x80-\u200f\u2020-\U0010ffff]+")
_LINE = re.compile(r"[^\r\n]+")
# A hashtag is no comment, unless other words follow it. Snowball's lists use `|`.
_COMMENT = re.compile(r"(^|(?<=\s))[#|]+( .*|\t.*|$)|^#\S+ +[^#\s].*", re.MULTILINE)
# No character takes more than 33 bytes once normalised, so a shorter text cannot hold too long a token.
_SAFE_LENGTH = MAX_TOKEN_BYTES // 33


@dataclass(frozen=True)
class Tokenizer:
    settings: Settings
    phrases: _Phrases = None

    def __call__(self, text: str) -> list[str]:
        """The tokens of a text, phrases joined."""
        if not self.phrases:
            return self.words(text)
        return [token for line in _LINE.findall(text) for token in self.phrases.join(self.words(line))]

    def words(self, text: str) -> list[str]:
        """The tokens of a text before phrases are joined."""
        if self.stop_runs:
            return [word for line in _LINE.findall(text) for word in self._without_stop_runs(self.all_words(line))]
        words, stop_words = self.all_words(text), self.stop_words
        return [word for word in words if word not in stop_words] if stop_words else words

    def all_words(self, text: str) -> list[str]:
        """Stop words included."""
        words = self._split(text)
        if len(text) > _SAFE_LENGTH:
            for word in words:
                _check_length(word)
        return words

    def ready_made(self, token: str) -> str | None:
        """A token of already tokenized input: kept whole, but lower-cased. None if it is blank or a stop word."""
        token = self._cased(token)
        _check_length(token)
        return None if not token.strip() or token in self.whole_stop_words else token

    def spellings(self, query: str) -> list[str]:
        """The forms under which a look-up should try one word or phrase, best first."""
        if self.settings.item_column:
            return [query, re.sub(r"^(-?\d+)\.0+$", r"\1", query.strip())]
        joined = PHRASE_JOINER.join(query.split())
        # As typed comes first: imported vectors and ready-made tokens never went through this tokenizer.
        forms = [query, self._cased(query.strip()), joined, self._cased(joined)]
        # A store can be queried where its own tokenizer is not installed.
        with contextlib.suppress(SparkEmbedError):
            forms.append(PHRASE_JOINER.join(self.words(query)))
        return [form for form in dict.fromkeys(forms) if form.strip()]

    @property
    def separators(self) -> bytes | None:
        """The ASCII characters at which a text can be cut without changing its words. None for a user's tokenizer."""
        return _SEPARATORS.get(self.settings.tokenizer)

    @cached_property
    def fingerprint(self) -> str:
        """Changes when a user's tokenizer is edited. Empty for the built-in ones."""
        return "" if self.separators is not None else source_digest(self.settings.tokenizer)

    @cached_property
    def stop_words(self) -> frozenset[str]:
        """The given stop words that are one word to this tokenizer."""
        return frozenset(words[0] for words in map(self._split, self.settings.stop_words) if len(words) == 1)

    @cached_property
    def stop_runs(self) -> frozenset[tuple[str, ...]]:
        """Those that it cuts up, such as `new_york`. Their words are dropped only where they stand together."""
        given = self.settings.stop_words
        unjoined = [word.replace(PHRASE_JOINER, " ") for word in given if self.settings.has_phrases]
        runs = (tuple(words) for words in map(self._split, (*given, *unjoined)) if len(words) > 1)
        return frozenset(run for run in runs if not self.stop_words.issuperset(run))

    def _without_stop_runs(self, words: list[str]) -> list[str]:
        dropped = {
            place
            for size in self._stop_run_sizes
            for start in range(len(words) - size + 1)
            if tuple(words[start : start + size]) in self.stop_runs
            for place in range(start, start + size)
        }
        return [word for place, word in enumerate(words) if place not in dropped and word not in self.stop_words]

    @cached_property
    def _stop_run_sizes(self) -> set[int]:
        return set(map(len, self.stop_runs))

    @cached_property
    def whole_stop_words(self) -> frozenset[str]:
        return frozenset(map(self._cased, self.settings.stop_words))

    def _cased(self, text: str) -> str:
        return text if self.settings.keep_case else lower(text)

    def _split(self, text: str) -> list[str]:
        name, keep_case = self.settings.tokenizer, self.settings.keep_case
        if name == "whitespace":
            return self._cased(text).split()
        if name != "words":
            split = self._custom
            return [self._cased(word) for line in _LINE.findall(text) for word in split(line) if word.strip()]
        if text.isascii():
            return _PIECE.findall(text if keep_case else text.lower())
        if text.isalnum():
            return words_of_piece(text, keep_case)
        # Piece by piece, since normalising and lower-casing both look across punctuation.
        return [word for piece in _PIECE.findall(text) for word in words_of_piece(piece, keep_case)]

    @cached_property
    def _custom(self) -> Callable[[str], list[str]]:
        return load_tokenizer(self.settings.tokenizer)

    def __reduce__(self) -> tuple[type, tuple[Settings, PhraseBook | None]]:
        return Tokenizer, (self.settings, self.phrases)


def with_stop_word_files(settings: Settings) -> Settings:
    """The settings with each @FILE among the stop words replaced by its words, so that a store holds them itself."""
    stop_words = _with_files("--stop-words", settings.stop_words, lambda text: text.replace(",", " ").split())
    return msgspec.structs.replace(settings, stop_words=stop_words)


def with_term_files(settings: Settings) -> Settings:
    """Likewise for the terms, of which a file has one on each line."""
    terms = _with_files("--terms", settings.terms, lambda text: filter(None, map(str.strip, _LINE.findall(text))))
    return msgspec.structs.replace(settings, terms=terms)


def _with_files(option: str, entries: Iterable[str], split: Callable[[str], Iterable[str]]) -> tuple[str, ...]:
    found: set[str] = set()
    for given in entries:
        if given.startswith("@") and len(given) > 1:
            found.update(split(_COMMENT.sub("", read_text(given[1:]))))
        elif given.lower().endswith((".txt", ".csv")) and os.path.isfile(given):
            raise SparkEmbedError(f"{option} {given} names a file; write @{given} to read the words in it")
        else:
            found.add(given)
    return tuple(sorted(found))


def _check_length(token: str) -> None:
    if len(token) > MAX_TOKEN_BYTES // 4 and (size := len(token.encode(errors="replace"))) > MAX_TOKEN_BYTES:
        raise SparkEmbedError(
            f"a token of {size:,} bytes is over the limit of {MAX_TOKEN_BYTES:,}; remove it, or --exclude the file"
        )
