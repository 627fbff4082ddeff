"""Pulls the vectors of synonyms together (Faruqui et al. 2015), measures the effect, and publishes the result."""

import math
import os
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.store.manifest import Artifact, Version
from spark_embed.store.store import Snapshot
from spark_embed.store.tables import parts
from spark_embed.store.vector_table import PART_VALUES, write_vector_part
from spark_embed.store.writer import Writer
from spark_embed.vectors.evaluation import score_sets
from spark_embed.vectors.evaluation_sets import Locations, read_sets
from spark_embed.vectors.space import inverse
from spark_embed.vectors.word_vectors import IMPORTED, StoreLike, WordVectors, snapshot_of
from spark_embed.wordnet.recall import recall_of_links
from spark_embed.wordnet.synonyms import Synonyms, Thesaurus

RETROFITTED = "retrofitted"
ORIGIN = "retrofitted_from"
STRENGTH, ITERATIONS = 1.0, 10  # the paper's
HELD_OUT_SHARE = 0.2


class Effect(NamedTuple):
    measure: str
    before: float | None
    after: float | None
    covered: int  # words, pairs or questions


@dataclass(frozen=True)
class Retrofitted:
    store: str
    method: str
    version: int
    words: int
    moved: int  # words that have a synonym in the vocabulary
    unknown: list[str]  # words of the thesaurus that have no vector
    effects: list[Effect]


def retrofit(
    store: StoreLike,
    out: str | os.PathLike[str],
    synonyms: Synonyms = None,
    *,
    method: str | None = None,
    strength: float = STRENGTH,
    iterations: int = ITERATIONS,
    eval_files: Locations = (),
) -> Retrofitted:
    """Publishes a method's retrofitted vectors in `out`, a store of their own, which later runs cannot outdate."""
    if not 0 < strength < math.inf:
        raise SparkEmbedError(f"--strength cannot be {strength}: expected a number above 0")
    if iterations < 1:
        raise SparkEmbedError(f"--iterations cannot be {iterations}: expected at least 1")
    source, root = snapshot_of(store), files.absolute(out)
    if root == source.root or root.startswith(f"{source.root}/"):
        raise SparkEmbedError(
            f"retrofitted vectors need a store of their own; give --out a folder outside {source.root}"
        )
    method, sets = source.method(method), read_sets(eval_files)
    before = WordVectors.of(source, method)
    thesaurus = Thesaurus(before, synonyms)
    links = thesaurus.links()
    if not links.nnz:
        raise SparkEmbedError(f"no two synonyms are both among the {len(before):,} words; is it the right thesaurus?")

    with Writer(root) as writer:
        if any(ORIGIN not in artifact.basis for artifact in writer.current.version.artifacts.values()):
            raise SparkEmbedError(f"{root} holds other tables than retrofitted vectors; give --out a new folder")
        held_out = _held_out_effect(before, thesaurus, strength, iterations)
        after = pulled_together(before, links, strength, iterations)
        effects = [_recall_effect("synonym recall, trained on", before, after, links), held_out]
        for old, new in zip(score_sets(before, sets), score_sets(after, sets), strict=True):
            effects.append(Effect(f"{old.name} ({old.measure})", old.value, new.value, old.covered))
        # The name `imported` tells a query that the words never went through the store's tokenizer.
        name = IMPORTED if method == IMPORTED else RETROFITTED
        basis = {ORIGIN: source.root, "method": method, "strength": strength, "iterations": iterations}
        version = _publish(writer, source, method, name, after, basis)
    moved = int(np.count_nonzero(np.diff(links.indptr)))
    return Retrofitted(root, name, version, len(after), moved, thesaurus.unknown, effects)


def pulled_together(vectors: WordVectors, links: sparse.csr_array, strength: float, iterations: int) -> WordVectors:
    """Each step puts a word at (its first direction + strength x its synonyms' mean) / (1 + strength).

    All words step at once, where the paper takes them in turn; both converge on the same point. Lengths are kept.
    """
    degrees = np.diff(links.indptr)
    linked = np.flatnonzero(degrees)
    pull = strength / (1 + strength)
    means = sparse.diags_array(pull / degrees[linked], dtype=np.float32) @ links[linked][:, linked]
    rows = vectors.unit_rows(linked)
    anchors = rows * np.float32(1 - pull)
    for _ in range(iterations):
        rows = anchors + means @ rows
    matrix = vectors.rows(np.arange(len(vectors)))
    matrix[linked] = rows * (vectors.norms[linked] * inverse(np.linalg.norm(rows, axis=1)))[:, None]
    return WordVectors(vectors.words, matrix, vectors.counts, vectors.tokenizer, vectors.ngrams)


def _held_out_effect(vectors: WordVectors, thesaurus: Thesaurus, strength: float, iterations: int) -> Effect:
    """A trial without some groups, scored on the pairs that only those groups hold."""
    is_taught = np.random.default_rng(0).random(thesaurus.members.shape[0]) >= HELD_OUT_SHARE
    taught = thesaurus.links(np.flatnonzero(is_taught))
    trial = pulled_together(vectors, taught, strength, iterations) if taught.nnz else vectors
    return _recall_effect("synonym recall, held out", vectors, trial, thesaurus.links() > taught, taught)


def _recall_effect(
    measure: str,
    before: WordVectors,
    after: WordVectors,
    links: sparse.csr_array,
    ignored: sparse.csr_array | None = None,
) -> Effect:
    old, new = (recall_of_links(vectors, links, ignored=ignored) for vectors in (before, after))
    return Effect(measure, old.recall, new.recall, old.words)


def _publish(writer: Writer, source: Snapshot, method: str, name: str, vectors: WordVectors, basis: dict) -> int:
    table = f"vectors/{name}"
    place = writer.new_folder(table)
    folder = f"{writer.root}/{place}"
    for number, (span, rows) in enumerate(vectors.blocks(max(1, PART_VALUES // vectors.dim))):
        write_vector_part(folder, name, number, span.start, vectors.words[span], vectors.counts[span], rows)
    # Queries need the phrases, and fastText's unknown words the n-grams.
    copies = {"phrases": "phrases", f"ngrams/{method}": f"ngrams/{name}"}
    copies = {old: new for old, new in copies.items() if old in source.tables}
    for old, new in copies.items():
        for url in parts(source.path(old)):
            files.write(f"{folder}/{new}/{url.rpartition('/')[2]}", files.read(url))
    known = source.artifact(f"vectors/{method}").facts
    facts: dict = {fact: known[fact] for fact in ("dim", "words", "ngrams") if fact in known}
    artifact = Artifact(folder=place, basis=basis, tables=(table, *copies.values()), facts=facts)
    return writer.publish(Version(settings=source.settings, artifacts={table: artifact}))
