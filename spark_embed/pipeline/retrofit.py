"""Retrofits a model to synonyms, and publishes the result in a store of its own."""

import math
import os
from dataclasses import dataclass

import numpy as np

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import RunOptions
from spark_embed.engine.in_process import InProcessEngine
from spark_embed.pipeline.publisher import Plan, Publisher
from spark_embed.pipeline.repair import Damage
from spark_embed.steps.copied import settings_of_copy
from spark_embed.steps.retrofitted import retrofitted_step
from spark_embed.store.manifest import Version
from spark_embed.store.store import Snapshot
from spark_embed.vectors.evaluation import compare_on
from spark_embed.vectors.evaluation_sets import Locations, read_sets
from spark_embed.vectors.word_vectors import IMPORTED, RETROFITTED, StoreLike, WordVectors, snapshot_of
from spark_embed.wordnet.retrofitting import (
    ITERATIONS,
    STRENGTH,
    Effect,
    held_out_effect,
    pulled_together,
    recall_effect,
)
from spark_embed.wordnet.synonyms import Synonyms, Thesaurus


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

    after = pulled_together(before, links, strength, iterations)
    effects = [
        recall_effect("synonym recall, trained on", before, after, links),
        held_out_effect(before, thesaurus, strength, iterations),
    ]
    for old, new in zip(*compare_on([before, after], sets), strict=True):
        effects.append(Effect(f"{old.name} ({old.measure})", old.value, new.value, old.covered))
    name = IMPORTED if method == IMPORTED else RETROFITTED

    def plan(current: Snapshot, _: Damage) -> Plan:
        if current.corpus or not all(model.is_retrofitted for model in current.models.values()):
            raise SparkEmbedError(f"{root} holds other tables than retrofitted vectors; give --out a new folder")
        return Plan(
            Version(settings=settings_of_copy(source)),
            {f"vectors/{name}": retrofitted_step(source, method, name, after)},
        )

    with Publisher(root, InProcessEngine()) as publisher:
        # Retrofitting trades one score for another on purpose, and the effects show how.
        version = publisher.publish(plan, RunOptions(quiet=True, force=True))
    moved = int(np.count_nonzero(np.diff(links.indptr)))
    return Retrofitted(root, name, version, len(after), moved, thesaurus.unknown, effects)
