"""A store's phrases, and the one way to join them: in the corpus, in `embed` and in look-ups."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_embed.base.arrow import index_in, strings, take, to_arrow, to_numpy
from spark_embed.kernels.longest_match import join_longest
from spark_embed.text.tokenizer import PHRASE_JOINER


@dataclass(frozen=True, eq=False)
class PhraseBook:
    words: pa.Array  # a list of words for each phrase
    is_term: np.ndarray  # the user's own, which are joined before the others

    @classmethod
    def of(cls, table: pa.Table) -> PhraseBook:
        """From the table `phrases`. In format 1 it has only pairs, and no column `words`."""
        if "words" in table.column_names:
            words = table["words"].combine_chunks().cast(pa.large_list(pa.large_string()))
            return cls(words, to_numpy(table["score"].is_null().cast(pa.uint8())) > 0)
        halves = pa.concat_arrays([strings(table["first"]), strings(table["second"])])
        in_turn = take(halves, np.arange(len(halves)).reshape(2, -1).T.ravel())
        return cls(lists_of(in_turn, np.full(len(table), 2)), np.zeros(len(table), bool))

    def join(self, words: list[str]) -> list[str]:
        """The tokens of one line."""
        tokens, ids_of, tries = self._own
        ids = [ids_of.get(word, -1 - place) for place, word in enumerate(words)]
        for trie in tries:
            del ids[join_longest(ids, *trie) :]
        return [words[-1 - each] if each < 0 else tokens[each] for each in ids]

    def join_ids(self, words: pa.Array, ids: np.ndarray, join: Callable[..., int]) -> tuple[pa.Array, np.ndarray]:
        """Joins a stream of ids into `words`, by the compiled `join_longest`. Returns the new words and stream."""
        tokens, tries = self._tries(words)
        ids = ids.copy()
        for trie in tries:
            ids = ids[: join(ids, *trie)]
        return tokens, ids

    def _tries(self, words: pa.Array) -> tuple[pa.Array, list[tuple[np.ndarray, ...]]]:
        """For the phrases whose words are all among `words`: `words` with their tokens appended, and the tries."""
        lengths = to_numpy(pc.list_value_length(self.words))
        starts, ids = np.cumsum(lengths) - lengths, index_in(self.words.flatten(), words)
        present = np.flatnonzero(np.minimum.reduceat(ids, starts) >= 0)
        coded = pa.concat_arrays([words, joined_words(take(self.words, present))]).dictionary_encode()
        tokens, joined = coded.dictionary, to_numpy(coded.indices)[len(words) :]  # the text may have new_york already
        kinds = [kind for kind in (self.is_term[present], ~self.is_term[present]) if kind.any()]
        return tokens, [_trie(ids, starts[present[k]], lengths[present[k]], joined[k], len(tokens)) for k in kinds]

    @cached_property
    def _own(self) -> tuple[list[str], dict[str, int], list[list[memoryview]]]:
        """A memoryview gives Python's numbers, which are quicker here than NumPy's."""
        tokens, tries = self._tries(self.words.flatten().unique())
        listed = tokens.to_pylist()
        return (
            listed,
            {token: id_ for id_, token in enumerate(listed)},
            [[each.data for each in trie] for trie in tries],
        )

    def __reduce__(self) -> tuple[type, tuple[pa.Array, np.ndarray]]:
        return PhraseBook, (self.words, self.is_term)


def lists_of(words: pa.Array, lengths: np.ndarray) -> pa.Array:
    return pa.LargeListArray.from_arrays(to_arrow(np.concatenate([[0], np.cumsum(lengths)])), words)


def joined_words(lists: pa.Array) -> pa.Array:
    return pc.binary_join(lists, strings([PHRASE_JOINER])[0])


def _trie(
    ids: np.ndarray, starts: np.ndarray, lengths: np.ndarray, joined: np.ndarray, words: int
) -> tuple[np.ndarray, ...]:
    """As `join_longest` takes it. Each level's nodes follow those of the last, in the order of their edges."""
    nodes, levels, size = ids[starts].astype(np.int64), [], words
    for place in range(1, lengths.max()):
        longer = np.flatnonzero(lengths > place)
        level, targets = np.unique(nodes[longer] * words + ids[starts[longer] + place], return_inverse=True)
        nodes[longer], size = size + targets, size + len(level)
        levels.append(level)
    sources, edge_words = np.divmod(np.concatenate(levels), words)
    ends = np.full(size, -1, np.int32)
    ends[nodes] = joined
    return np.searchsorted(sources, np.arange(size + 1)).astype(np.int32), edge_words.astype(np.int32), ends
