"""Skip-gram, CBOW and fastText: one plan, with workers whose changes are merged after each round."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import msgspec
import numpy as np

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import even_ranges
from spark_embed.base.settings import Settings
from spark_embed.engine.executors import check_memory
from spark_embed.kernels.negative_sampling import pooled_inputs
from spark_embed.kernels.simd import padded_width
from spark_embed.steps.vocabulary import Vocabulary
from spark_embed.store import schemas
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.store.artifacts import Ngrams, VectorsArtifact
from spark_embed.store.matrix import Matrix
from spark_embed.store.tables import write_part
from spark_embed.store.vector_table import NGRAMS_PER_GROUP, PART_VALUES
from spark_embed.train.trainer import Checkpoint, Origin, Plan, Trainer, VectorRows, rotated
from spark_embed.train.word2vec.layout import Layout
from spark_embed.train.word2vec.merge import Damping, Merge
from spark_embed.train.word2vec.packing import Packed, Replay, pack
from spark_embed.train.word2vec.schedule import default_rate, round_ends
from spark_embed.train.word2vec.worker import Round

BLOCK_VALUES = 1 << 22
# Without --epochs, a small corpus is read often enough to make this many tokens.
SMALL_CORPUS_TOKENS, USUAL_EPOCHS, MOST_EPOCHS = 20_000_000, 5, 10
REFRESH_EPOCHS = 0.6  # of the usual number, unless more than that share of the text is new
SMALLEST_REFRESH, FEWEST_REPLAYED = 0.01, 20_000  # of the corpus, and in tokens


class Schedule(Plan, frozen=True):
    packed: Packed
    ends: list[int]  # of the rounds, in tokens
    epochs: int


class Word2Vec(Trainer[Schedule]):
    uses: ClassVar[Sequence[str]] = (
        "dim",
        "window",
        "epochs",
        "rate",
        "negatives",
        "sample",
        "seed",
        "output",
        "merge",
    )
    when_unset: ClassVar[dict[str, Any]] = {"window": 5, "rate": 0.05, "negatives": 5, "output": "w+c"}
    unit = "words"
    plan_type = Schedule
    is_pooled = has_ngrams = False
    fewest_rounds = 3  # per epoch, for two workers
    damping: ClassVar[Damping]
    lowest_rate = 0.05  # for a long run: the default of the method's original program

    @staticmethod
    def trains_from(settings: Settings) -> str:
        return "vocabulary"

    def prepare(self, workers: int, origin: Origin | None) -> Checkpoint[Schedule]:
        settings, data = self.settings, self.job.scratch("data")
        epochs = settings.epochs or min(max(SMALL_CORPUS_TOKENS // self.vocabulary.tokens, USUAL_EPOCHS), MOST_EPOCHS)
        passes, replay = self._refresh(origin, epochs) if origin and origin.model else (epochs, None)
        replayed = replay.old_copies / replay.new_copies if replay else 1
        filled = msgspec.structs.replace(settings, **self.job.step.values(settings))
        layout = Layout(self.job.made, filled, self.has_ngrams, origin, data, replayed)
        rows = self.engine.once(layout.write_tables)
        values = rows * settings.dim
        blocks = min(rows, max(2, -(-values // BLOCK_VALUES)) + 1) // 2 * 2
        self._check_memory(rows, workers, blocks)
        packed = pack(self.job, data, replay)
        if not packed.lines:
            raise SparkEmbedError(
                "no line holds two words of the vocabulary, so no word has a context; "
                "give running text rather than one word per line, or lower --min-count"
            )
        most, threads = self.job.options.round_tokens, self.threads(workers)
        ends = round_ends(packed.size, passes, workers, threads, values, most, self.fewest_rounds)
        plan = Schedule((packed.size - packed.lines) * passes, packed, ends, epochs)
        model = self.first_model(rows, settings.dim, blocks, workers, layout.first_rows)
        return Checkpoint(workers=workers, model=model, data=data, plan=plan)

    def _check_memory(self, rows: int, workers: int, blocks: int) -> None:
        stored = 4 * rows * self.settings.dim
        # Beside its own copy, a lone worker holds a block per thread; one of several holds the round's halves.
        beside = stored // 2 if workers > 1 else stored * min(self.threads(workers), blocks) // blocks
        needed = 4 * rows * (padded_width(self.settings.dim) + 4) + beside
        to_lower = "--dim, --max-vocab or --min-count" + ", or --buckets" * self.has_ngrams
        each = check_memory(self.engine, f"{self.model} with {rows:,} rows", needed, workers, to_lower)
        self.job.stage.note(f"{workers} worker(s) x {self.threads(workers)} thread(s), about {each / 1e6:,.0f} MB each")

    def _refresh(self, origin: Origin, epochs: int) -> tuple[int, Replay]:
        """The new text is read several times, among old text that differs from one time to the next."""
        new, old = origin.new_fraction, 1 - origin.new_fraction
        epochs = math.ceil(epochs * max(REFRESH_EPOCHS, new))
        replayed = max(self.settings.replay * new, SMALLEST_REFRESH, FEWEST_REPLAYED / self.vocabulary.tokens)
        old_copies = epochs * min(1, replayed / max(old, 1e-9))
        # Copies are packed, so the more text there is, the more of them are passes over one packing instead.
        passes = min(epochs, math.ceil(old_copies * old + epochs * new))
        is_new_word, reach = partial(_is_new_word, origin, self.vocabulary), 2 * self.setting("window")
        return passes, Replay(origin.new_shards, epochs / passes, old_copies / passes, is_new_word, reach)

    def run_round(self, checkpoint: Checkpoint[Schedule], folder: str) -> Checkpoint[Schedule]:
        settings, plan, model = self.settings, checkpoint.plan, checkpoint.model
        workers = checkpoint.workers if checkpoint.rounds_done else 1
        start, stop = (0, *plan.ends)[checkpoint.rounds_done : checkpoint.rounds_done + 2]
        text = self.vocabulary.tokens * plan.epochs
        work = Round(
            model=model,
            data=checkpoint.data,
            packed=plan.packed,
            shape=(settings.dim, self.setting("window"), self.setting("negatives"), self.is_pooled),
            first_rate=settings.rate or default_rate(self.setting("rate"), self.lowest_rate, text),
            seed=settings.seed,
            start=start,
            stop=stop,
            total=plan.ends[-1],
            workers=workers,
            threads=self.threads(workers),
            folder=folder if workers == 1 else f"{folder}-changes",
            is_next_shared=checkpoint.workers > 1 and stop < plan.ends[-1],
        )
        outcomes = self.engine.map_batches(work.train_workers, range(workers))
        untrained = (1 + self.setting("negatives")) * math.log(2)
        sums, predictions = np.sum([outcome.losses for outcome in outcomes], axis=0).T
        losses = np.divide(sums, predictions, out=np.full(len(sums), untrained), where=predictions > 0)
        self.check_loss(losses.max(), 3 * untrained, work.first_rate)
        blocks = outcomes[0].files
        if workers > 1:
            changes = [outcome.files for outcome in outcomes]
            curvatures = outcomes[0].curvatures if settings.merge == "curvature" else None
            threads, rate, words = self.engine.task_cores, work.rate(0.5), self.vocabulary.size
            merge = Merge(model, changes, folder, threads, rate, self.damping, words, curvatures, work.is_next_shared)
            blocks = tuple(self.engine.map_batches(merge.blocks, range(len(model.blocks))))
            files.remove(work.folder)
        epochs = np.linspace(start, stop, len(losses) + 1)[1:] * plan.epochs / work.total
        curve = list(zip(epochs, losses, strict=True))
        return checkpoint.after_round(Matrix(model.rows, model.width, blocks), stop / work.total, curve)

    def vector_rows(self, checkpoint: Checkpoint[Schedule]) -> VectorRows:
        adds_contexts = self.setting("output") == "w+c"
        return partial(_vectors, checkpoint.model, checkpoint.data, self.vocabulary.size, adds_contexts)


class SkipGram(Word2Vec):
    damping = Damping(0.28, 0.28)
    lowest_rate = 0.025


class Cbow(Word2Vec):
    when_unset = Word2Vec.when_unset | {"rate": 0.1}
    fewest_rounds = 6
    damping = Damping(0.18, 1.0)
    is_pooled = True


class FastText(Word2Vec):
    uses = (*Word2Vec.uses, "min_ngram", "max_ngram", "buckets")
    # An unknown word has no context row, so known words go without theirs.
    when_unset = Word2Vec.when_unset | {"output": "w", "min_ngram": 3, "max_ngram": 6}
    has_ngrams = True
    fewest_rounds = 4
    # A shared n-gram counts the scores of all its words, though it is only a small part of each.
    damping = Damping(1.1, 0.1)

    def write_other_tables(
        self, checkpoint: Checkpoint[Schedule], rotation: np.ndarray | None, artifact: VectorsArtifact
    ) -> VectorsArtifact:
        settings, model, first = self.settings, checkpoint.model, 2 * self.vocabulary.size
        ranges = even_ranges(model.rows - first, 1 + (model.rows - first) * model.width // (PART_VALUES // 2))
        write = partial(_write_ngrams, self.job.folder, self.model, checkpoint, first, rotation)
        self.engine.map(write, enumerate(ranges))
        shape = Ngrams(self.setting("min_ngram"), self.setting("max_ngram"), settings.buckets)
        return msgspec.structs.replace(artifact, tables=(*artifact.tables, f"ngrams/{self.model}"), ngrams=shape)


def _is_new_word(origin: Origin, vocabulary: Vocabulary) -> np.ndarray:
    return origin.ids_of(vocabulary) < 0


def _vectors(
    model: Matrix, data: str, words: int, adds_contexts: bool, ranges: Sequence[tuple[int, int]]
) -> Iterator[np.ndarray]:
    tables = read_part(f"{data}/objective.arrow")
    whole = model.read() if len(tables["ngram_starts"]) else None
    for start, stop in ranges:
        if whole is None:
            vectors = model.read(words + start, words + stop)
        else:
            vectors = pooled_inputs(whole, tables["ngram_starts"], tables["ngram_rows"], words, np.arange(start, stop))
        yield vectors + model.read(start, stop) if adds_contexts else vectors


def _write_ngrams(
    folder: str,
    method: str,
    checkpoint: Checkpoint[Schedule],
    first: int,
    rotation: np.ndarray | None,
    numbered: tuple[int, Any],
) -> None:
    number, (start, stop) = numbered
    buckets = read_part(f"{checkpoint.data}/rows.arrow")["buckets"]
    if number == 0:
        write_parts(f"{folder}/buckets.arrow", [{"buckets": buckets}])
    vectors = rotated(checkpoint.model.read(first + start, first + stop), rotation)
    write_part(
        f"{folder}/ngrams/{method}", number, schemas.NGRAMS, buckets[start:stop], vectors, group_rows=NGRAMS_PER_GROUP
    )
