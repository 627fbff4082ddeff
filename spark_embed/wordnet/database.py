"""The questions that WordNet answers."""

import os
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from spark_embed.base.errors import SparkEmbedError
from spark_embed.vectors.space import WordList
from spark_embed.vectors.word_vectors import StoreLike, WordVectors, snapshot_of
from spark_embed.wordnet.reader import PARTS_OF_SPEECH, open_database

POS_OF_LETTER = {letter: pos for pos, letter in PARTS_OF_SPEECH.items()} | {"s": "adjective"}


class Sense(NamedTuple):
    synset: str
    pos: str
    gloss: str
    synonyms: list[str]  # the sense's other words
    hypernyms: list[str]  # the synsets directly above it
    examples: list[str]


class PathSimilarity(NamedTuple):
    first: str  # the two synsets that are nearest each other
    second: str
    similarity: float


class Missing(NamedTuple):
    word: str
    rank: int  # 1 for the commonest word of the corpus
    occurrences: int


class WordNet:
    """The database in a folder or a zip archive, or else in one of the usual places."""

    def __init__(self, database: str | os.PathLike[str] | None = None) -> None:
        self.reader = open_database(database)

    def counts(self) -> dict[str, int]:
        """The number of distinct strings of each part of speech."""
        found = Counter(pos for _, pos, _ in self.reader.index())
        return {pos: found[pos] for pos in PARTS_OF_SPEECH}

    def senses(self, word: str, pos: str | None = None) -> list[Sense]:
        """The senses of a word, a phrase or an inflected form; none if WordNet lacks it."""
        senses = []
        for synset in self._synsets(word, pos):
            names = synset.lemma_names()
            own = _key(word)
            if own not in map(str.lower, names):
                own = self.reader.morphy(own, PARTS_OF_SPEECH[POS_OF_LETTER[synset.pos()]])
            synonyms = [name.replace("_", " ") for name in names if name.lower() != own]
            above = sorted(other.name() for other in synset.hypernyms() + synset.instance_hypernyms())
            pos_name = POS_OF_LETTER[synset.pos()]
            senses.append(Sense(synset.name(), pos_name, synset.definition(), synonyms, above, synset.examples()))
        return senses

    def path_similarity(self, first: str, second: str, pos: str | None = None) -> PathSimilarity | None:
        """1 / (1 + the hypernym links between two words' nearest senses); None if no path joins them.

        Either word may be a synset's name, such as `bass.n.07`.
        """
        sides = [self._synsets(word, pos) for word in (first, second)]
        for word, synsets in zip((first, second), sides, strict=True):
            if not synsets:
                raise self.unknown(word, pos)
        # NLTK would otherwise join any two verbs or adjectives through a root that WordNet does not have.
        paths = (
            PathSimilarity(one.name(), other.name(), similarity)
            for one in sides[0]
            for other in sides[1]
            if (similarity := one.path_similarity(other, simulate_root=False))
        )
        return max(paths, key=lambda path: path.similarity, default=None)

    def unknown(self, word: str, pos: str | None = None) -> SparkEmbedError:
        near = WordList(self.reader.all_lemma_names(_letter(pos))).near_spellings(_key(word))
        remedy = f"did you mean {' or '.join(map(repr, near))}?" if near else "check its spelling"
        return SparkEmbedError(f"WordNet has no {pos or 'word'} {word!r}; {remedy}")

    def synonym_groups(self) -> list[list[str]]:
        """The lower-case words of each synset that has several."""
        groups = defaultdict(list)
        for word, pos, offsets in self.reader.index():
            for offset in offsets:
                groups[pos, offset].append(word)
        return [group for group in groups.values() if len(group) > 1]

    def missing(self, store: StoreLike, k: int = 50) -> list[Missing]:
        """A store's k commonest words that WordNet has in no form. Tokens without a letter are not words."""
        if k < 1:
            raise SparkEmbedError(f"cannot show {k} results; ask for at least 1")
        snapshot = snapshot_of(store)
        if "vocabulary" in snapshot.tables:
            table = snapshot.read("vocabulary", ["word", "count"])
            vocabulary = WordList(table["word"], np.asarray(table["count"]))
        else:
            vocabulary = WordVectors.of(snapshot)
        found: list[Missing] = []
        for place, cell in enumerate(vocabulary.words):
            word = cell.as_py()
            if any(map(str.isalpha, word)) and not self.reader.morphy(_key(word)):
                found.append(Missing(word, place + 1, int(vocabulary.counts[place])))
                if len(found) == k:
                    break
        return found

    def _synsets(self, word: str, pos: str | None) -> list[Any]:
        key, letter = _key(word), _letter(pos)
        stem = key.rsplit(".", 2)[0]
        found = self.reader.synsets(key, letter)
        return list(dict.fromkeys(found)) or [one for one in self.reader.synsets(stem, letter) if one.name() == key]


def _key(word: str) -> str:
    return "_".join(word.lower().replace("’", "'").split())


def _letter(pos: str | None) -> str | None:
    if pos is not None and pos not in PARTS_OF_SPEECH:
        raise SparkEmbedError(f"--pos cannot be {pos!r}: expected one of {', '.join(PARTS_OF_SPEECH)}")
    return PARTS_OF_SPEECH[pos] if pos else None
