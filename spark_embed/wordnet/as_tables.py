"""Writes WordNet as Parquet tables, for joins with a store's."""

import os

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.store import schemas
from spark_embed.store.tables import write_part
from spark_embed.wordnet.database import WordNet
from spark_embed.wordnet.reader import PARTS_OF_SPEECH

# The pointer symbols of wninput(5WN). A row reads "target is the RELATION of synset".
RELATIONS = {
    "!": "antonym",
    "@": "hypernym",
    "@i": "instance_hypernym",
    "~": "hyponym",
    "~i": "instance_hyponym",
    "#m": "member_holonym",
    "#s": "substance_holonym",
    "#p": "part_holonym",
    "%m": "member_meronym",
    "%s": "substance_meronym",
    "%p": "part_meronym",
    "=": "attribute",
    "+": "derivation",
    ";c": "topic_domain",
    "-c": "topic_member",
    ";r": "region_domain",
    "-r": "region_member",
    ";u": "usage_domain",
    "-u": "usage_member",
    "*": "entailment",
    ">": "cause",
    "^": "also_see",
    "$": "verb_group",
    "&": "similar_to",
    "<": "participle_of",
    "\\": "pertainym",
}


def write_wordnet_tables(wordnet: WordNet, to: str | os.PathLike[str]) -> dict[str, int]:
    """Writes `senses`, `synsets` and `relations` into a folder, and gives the number of rows of each."""
    folder, reader = files.absolute(to), wordnet.reader
    fs, path = files.locate(folder)
    if fs.isfile(path):
        raise SparkEmbedError(f"{folder} is in the way; give --to the name of a folder")
    senses, pos_of = [], {}
    for word, pos, offsets in reader.index():
        for number, offset in enumerate(offsets, 1):
            synset = reader.synset_from_pos_and_offset(PARTS_OF_SPEECH[pos], offset)
            senses.append((word, pos, number, synset.name()))
            pos_of[synset] = pos
    synsets = [(one.name(), pos, one.definition(), one.examples(), one.lemma_names()) for one, pos in pos_of.items()]
    relations = [
        (one.name(), RELATIONS.get(symbol, symbol), target.name(), word and word.lower(), other and other.lower())
        for one in pos_of
        for symbol, target, word, other in reader.pointers(one)
    ]
    tables: dict[str, tuple] = {
        "senses": (schemas.WORDNET_SENSES, senses),
        "synsets": (schemas.WORDNET_SYNSETS, synsets),
        "relations": (schemas.WORDNET_RELATIONS, relations),
    }
    for name, (schema, rows) in tables.items():
        write_part(f"{folder}/{name}", 0, schema, *zip(*rows, strict=True))
    return {name: len(rows) for name, (_, rows) in tables.items()}
