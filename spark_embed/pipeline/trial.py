"""One trial of `tune`: a task trains a model on the store's tokens, in a store of its own, and scores it."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spark_embed.base.arrow import take, to_arrow
from spark_embed.base.errors import SparkEmbedError
from spark_embed.engine.in_process import InProcessEngine
from spark_embed.pipeline.update import update_store
from spark_embed.store.held import HeldSegment
from spark_embed.store.store import Snapshot, Store
from spark_embed.vectors.evaluation import quality, score_sets
from spark_embed.vectors.evaluation_sets import Analogies, Pairs
from spark_embed.vectors.next_item import scores_on
from spark_embed.vectors.sequence_sample import SequenceSample
from spark_embed.vectors.word_vectors import WordVectors


class Trial(NamedTuple):
    options: dict[str, Any]  # those that differ from the store's
    score: float | None  # None if training failed
    seconds: float
    epochs: int | None = None  # as many as it took


@dataclass(frozen=True)
class Trials:
    """What all trials share. Events are scored on their latest tenth, which is not trained on; text on `sets`."""

    snapshot: Snapshot
    segments: Sequence[HeldSegment]  # enough of them for `size` tokens
    size: int
    method: str
    options: Mapping[str, Any]
    sets: Sequence[Pairs | Analogies]

    def run(self, options: dict[str, Any]) -> Trial:
        began, column = time.perf_counter(), self.snapshot.settings.item_column
        sample = SequenceSample.read("", self.segments, self.size).cut(self.size).at_most(self.size)
        sample, latest = sample.earlier_and_latest() if column else (sample, None)
        reading = {"item_column": column} if column else {"text_column": "tokens", "keep_case": True}
        given = {**self.options, **options, **reading, "method": self.method, "models": {}, "quiet": True}
        with tempfile.TemporaryDirectory(prefix="spark-embed-trial-") as folder:
            _write_lists(f"{folder}/lists.parquet", column or "tokens", sample)
            try:
                update_store("run", f"{folder}/lists.parquet", f"{folder}/store", given, InProcessEngine())
            except SparkEmbedError:
                if not options:  # the store's own settings
                    raise
                return Trial(options, None, time.perf_counter() - began)
            store = Store(f"{folder}/store")
            score = scores_on(store, latest, with_baselines=False)[0].hit_rate if latest else self._quality(store)
            epochs = round(store.read(f"loss/{self.method}")["epoch"][-1].as_py())
        return Trial(options, score, time.perf_counter() - began, epochs)

    def _quality(self, store: Store) -> float:
        vectors = WordVectors.of(store)
        vectors.tokenizer = self.snapshot.tokenizer
        if (score := quality(score_sets(vectors, self.sets))) is None:
            raise SparkEmbedError("the evaluation files have too few of the store's words; give others")
        return score


def _write_lists(path: str, column: str, sample: SequenceSample) -> None:
    offsets, words = to_arrow(np.append(0, np.cumsum(sample.sizes))), take(sample.words, sample.ids[sample.ids >= 0])
    pq.write_table(pa.table({column: pa.LargeListArray.from_arrays(offsets, words)}), path, compression="none")
