"""What the `words` tokenizer does beyond ASCII: normalising, and finding words in any script."""

import re
from functools import cache
from typing import Any, NamedTuple
from unicodedata import normalize

lazy import regex
lazy from icu4py.breakers import WordBreaker

# Below Thai, no letter or digit is invisible or belongs to a script that is written without spaces.
_FROM_THAI_ON = re.compile("[\u0e00-\U0010ffff]")
# NFKC takes these Thai and Lao vowels apart, but people type them whole and ICU's dictionaries list them so.
_WHOLE_VOWELS = {"\u0e4d\u0e32": "\u0e33", "\u0ecd\u0eb2": "\u0eb3"}
_GRAPHEME_JOINER = "\u034f"


class _Patterns(NamedTuple):
    invisible: Any
    many_marks: Any
    word: Any
    unspaced: Any
    syllable_or_rest: Any


@cache
def _patterns() -> _Patterns:
    in_dictionary = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    in_none = r"\p{Yi}\p{Javanese}\p{Balinese}\p{Tai_Tham}\p{Tai_Le}\p{New_Tai_Lue}\p{Tai_Viet}\p{Ahom}"
    return _Patterns(
        # Joiners, soft hyphens, direction marks and the like. The zero-width space does part words.
        invisible=regex.compile(r"[^\P{Default_Ignorable_Code_Point}\u200b]+"),
        many_marks=regex.compile(r"[\p{M}\uff9e\uff9f]{100}"),
        word=regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*"),
        unspaced=regex.compile(f"[{in_dictionary}{in_none}]"),
        syllable_or_rest=regex.compile(rf"[{in_none}]\p{{M}}*|[^{in_none}]+"),
    )


def lower(text: str) -> str:
    # str.lower turns the Turkish İ into i and a combining dot, which nobody types.
    return text.replace("İ", "i").lower()


def words_of_piece(piece: str, keep_case: bool) -> list[str]:
    """The words of a stretch of text that holds no ASCII space or punctuation."""
    if piece.isascii():
        return [piece if keep_case else piece.lower()]
    if piece.isalnum() and not _FROM_THAI_ON.search(piece):
        word = _normalised(piece, keep_case)
        if word.isalnum():
            return [word]
    patterns = _patterns()
    piece = patterns.invisible.sub("", piece)
    if len(piece) > 100:
        # Normalising sorts a run of marks in quadratic time; a grapheme joiner ends the run.
        piece = patterns.many_marks.sub(rf"\g<0>{_GRAPHEME_JOINER}", piece)
    piece = _normalised(piece, keep_case).replace(_GRAPHEME_JOINER, "")
    runs = patterns.word.findall(piece)
    if not patterns.unspaced.search(piece):
        return runs
    return [word for run in runs for word in _segmented(run)]


def _normalised(text: str, keep_case: bool) -> str:
    text = normalize("NFKC", text)
    # Some small letters compose with a mark where their capitals cannot.
    return text if keep_case else normalize("NFKC", lower(text))


def _segmented(run: str) -> list[str]:
    """The words of a run of letters: by ICU's dictionaries, or letter by letter for a script that has none."""
    patterns = _patterns()
    if not patterns.unspaced.search(run):
        return [run]
    for apart, whole in _WHOLE_VOWELS.items():
        run = run.replace(apart, whole)
    return [word for part in patterns.syllable_or_rest.findall(run) for word in WordBreaker(part, "en")]
