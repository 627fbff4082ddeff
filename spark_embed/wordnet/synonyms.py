"""Groups of synonyms, from WordNet or a user's list, and the links that they make between a vocabulary's words."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from spark_embed.base.arrow import index_in, strings
from spark_embed.base.errors import SparkEmbedError
from spark_embed.text.decoding import read_text
from spark_embed.text.separated import small_table
from spark_embed.vectors.space import WordList
lazy from spark_embed.wordnet.database import WordNet

# None stands for the WordNet in the usual places.
type Synonyms = WordNet | str | os.PathLike[str] | Iterable[Sequence[str]] | None

MAX_GROUP = 1000  # a group's links grow with the square of its size
WITHIN_CELL = re.compile(r"[\t\n,;|]|=>|->|:\s")
HEADING = re.compile(r"((head|key)?word|term|lemma|synonym|alias|variant|canonical)(e?s)?[ _]?\d*", re.IGNORECASE)


def synonym_groups(synonyms: Synonyms) -> list[Sequence[str]]:
    if isinstance(synonyms, str | os.PathLike):
        return list(read_synonyms(os.fspath(synonyms)))
    if isinstance(synonyms, Iterable):
        groups = list(synonyms)
        if any(isinstance(group, str) or len(group) > MAX_GROUP for group in groups):
            raise SparkEmbedError(f"give synonyms as lists of at most {MAX_GROUP:,} words, such as [['car', 'auto']]")
        return groups
    return list((synonyms or WordNet()).synonym_groups())


def read_synonyms(url: str) -> list[list[str]]:
    """A group a line. Spaces separate its words only in a file that mostly has no other separator."""
    text = unicodedata.normalize("NFC", read_text(url))
    # A cell may hold a list of its own, as in `car<TAB>auto, motor car`.
    lines = [
        (row.line, [part for cell in row.cells for part in WITHIN_CELL.split(cell)])
        for row in small_table(text, "\t;,|")
        if not row.cells[0].startswith("#")
    ]
    separated = sum(len(cells) > 1 for _, cells in lines)
    by_spaces = not separated or (len(lines) > 3 and 2 * separated < len(lines))
    groups: list[list[str]] = []
    for number, cells in lines:
        cells = " ".join(cells).split() if by_spaces else cells
        words = [word for cell in cells if (word := " ".join(cell.strip().strip('"“”').split()))]
        if len(words) > MAX_GROUP:
            raise SparkEmbedError(f"{url} line {number} has over {MAX_GROUP:,} words; put each group on its own line")
        others = [word for word in words if not HEADING.fullmatch(word)]
        is_header = not groups and len(words) - len(others) > 1
        if is_header and others:
            raise SparkEmbedError(
                f"{url} line {number} heads a column {others[0][:60]!r}, whose cells would count as synonyms; "
                "remove that column, or this line"
            )
        if len(words) > 1 and not is_header:
            groups.append(words)
        elif len(words) == 1 and groups:  # above the first group, it is a title
            raise SparkEmbedError(
                f"{url} line {number}: {words[0][:60]!r} stands alone; add its synonyms after commas, "
                "or start the line with #"
            )
    if not groups:
        raise SparkEmbedError(f"{url} has no line with two words; put each group on a line, as in `car, auto`")
    return groups


class Thesaurus:
    """Groups of synonyms among a vocabulary's words. A word stands for its commonest casing there."""

    def __init__(self, vocabulary: WordList, synonyms: Synonyms) -> None:
        groups = synonym_groups(synonyms)
        words = [word for group in groups for word in group]
        ids = index_in(pc.utf8_lower(strings(words)), vocabulary.lower_words)
        joined = pc.utf8_lower(strings("_".join(word.split()) for word in words))
        ids = np.where(ids >= 0, ids, index_in(joined, vocabulary.lower_words))
        known = ids >= 0
        owners = np.repeat(np.arange(len(groups)), list(map(len, groups)))
        self.members = sparse.csr_array((known[known], (owners[known], ids[known])), (len(groups), len(vocabulary)))
        self.unknown = list(dict.fromkeys(words[place] for place in np.flatnonzero(~known)))

    def links(self, groups: np.ndarray | None = None) -> sparse.csr_array:
        """Words by words, True where two share a group: any, or one of those given."""
        members = self.members if groups is None else self.members[groups]
        shared = sparse.triu(members.T @ members, k=1)
        return sparse.csr_array(shared + shared.T)
