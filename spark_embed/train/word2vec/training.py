"""Skip-gram, CBOW and fastText: one plan, in rounds whose shares are trained apart and then merged."""

import bisect
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import msgspec
import numpy as np
import pyarrow as pa

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.parallel import even_ranges
from spark_embed.base.settings import Settings, flag
from spark_embed.engine.executors import IDLE_WORKER_BYTES, MEGABYTE
from spark_embed.kernels.negative_sampling import LONGEST_LINE
from spark_embed.steps.attributes import Attributes
from spark_embed.steps.segment_words import counts_in_shards
from spark_embed.steps.word_join import WordSource, ids_in
from spark_embed.store.artifacts import Ngrams, VectorsArtifact
from spark_embed.store.matrix import Matrix
from spark_embed.store.vector_table import PART_VALUES
from spark_embed.train.finishing import Finish
from spark_embed.train.trainer import Checkpoint, Origin, Plan, Trainer, VectorRows
from spark_embed.train.word2vec.first_model import CarriedModel, FirstModel, PretrainedModel, RefreshedModel
from spark_embed.train.word2vec.layout import Census, Layout
from spark_embed.train.word2vec.merge import BlockWriter, Merge
from spark_embed.train.word2vec.packing import Packed, Replay, pack
from spark_embed.train.word2vec.schedule import (
    FEWEST_ROUNDS,
    Round,
    busy_workers,
    checkpoint_tokens,
    default_rate,
    plan_rounds,
)
from spark_embed.train.word2vec.trained import Blend, TrainedModel
from spark_embed.train.word2vec.worker import RoundWork, Trained
from spark_embed.train.word2vec.working_set import WorkingSets, expected_bytes, route_of

LARGEST_BLOCK, SMALLEST_PIECE = 256 * MEGABYTE, MEGABYTE  # a piece is what a share has of a block
WORKING_FRACTION = 0.85  # of a worker's memory; the rest is for its text, its threads' hot rows and its deltas
USEFUL_SHARE = 1_000_000  # tokens per thread: training fewer takes no longer than a round's own costs
# Without --epochs, a small corpus is read often enough to make this many tokens.
SMALL_CORPUS_TOKENS, MOST_EPOCHS = 20_000_000, 10
REFRESH_EPOCHS, CATCH_UP_EPOCHS = 0.6, 0.4  # of the usual number: over the changes, and over all the text
SMALLEST_REFRESH, FEWEST_REPLAYED = 0.01, 20_000  # of the corpus, and in tokens


class Schedule(Plan, frozen=True):
    packed: Packed
    rounds: list[Round]
    epochs: int
    ngrams: Ngrams | None
    has_paces: bool


class Word2Vec(Trainer[Schedule]):
    uses: ClassVar[Sequence[str]] = (
        "dim",
        "window",
        "direction",
        "epochs",
        "rate",
        "negatives",
        "noise_exponent",
        "sample",
        "seed",
        "output",
        "merge",
    )
    when_unset: ClassVar[dict[str, Any]] = {
        "window": 5,
        "rate": 0.05,
        "negatives": 5,
        "noise_exponent": 0.75,  # Mikolov et al. 2013
        "direction": "both",
        "output": "w+c",
    }
    unit = "words"
    plan_type = Schedule
    is_pooled = False
    usual_epochs = 5
    lowest_rate = 0.05  # for a long run: the default of the method's original program

    @staticmethod
    def trains_from(settings: Settings) -> str:
        return "vocabulary"

    def useful_workers(self) -> int:
        return self.vocabulary.tokens // (FEWEST_ROUNDS * USEFUL_SHARE * self.engine.task_cores)

    @property
    def start(self) -> Origin | None:
        """What --init-from names, also in a refresh."""
        start = self.job.made.version.artifacts.get(self.job.step.needs[-1])
        return Origin(self.job.root, start) if isinstance(start, VectorsArtifact) else None

    def ngrams(self, origin: Origin | None) -> Ngrams | None:
        return None

    def prepare(self, workers: int, origin: Origin | None) -> Checkpoint[Schedule]:
        settings, engine = self.settings, self.engine
        layout = Layout(self.vocabulary, self.ngrams(origin), self.job.scratch("data"), Attributes.of(self.job.made))
        start = self.start
        inherits = start and layout.ngrams and start.artifact.ngrams == layout.ngrams
        census = layout.write_tables(engine, start if inherits else None)
        limit = int(WORKING_FRACTION * self.worker_bytes(workers))
        first = self._first_model(layout, census, workers, limit, origin)

        epochs = settings.epochs or min(
            max(SMALL_CORPUS_TOKENS // self.vocabulary.tokens, self.usual_epochs), MOST_EPOCHS
        )
        passes, replay = self._refresh(first, epochs) if isinstance(first, RefreshedModel) else (epochs, None)
        packed = pack(self.job, layout.data, replay)
        if not packed.lines:
            raise SparkEmbedError(
                "no line holds two words of the vocabulary, so no word has a context; "
                "give running text rather than one word per line, or lower --min-count"
            )
        workers = busy_workers(workers, packed.lines)
        rounds = self._rounds(first, census, packed, passes, workers, limit)
        plan = Schedule((packed.size - packed.lines) * passes, packed, rounds, epochs, layout.ngrams, bool(origin))
        if isinstance(first, CarriedModel):
            first.write_paces(engine, f"{layout.data}/paces")
        model = first.write(engine, _writer(plan, layout.data, 0, self.job.scratch("round-0")))
        return Checkpoint(workers=workers, model=model, data=layout.data, plan=plan)

    def _first_model(
        self, layout: Layout, census: Census, workers: int, limit: int, origin: Origin | None
    ) -> FirstModel:
        dim, rows = self.settings.dim, 2 * layout.words + int(census.buckets.sum())
        # A task that makes or merges a block holds a few copies of it. Beyond that, there is a block for each worker
        # to merge, unless requests would then be small: their number grows with the bytes, not with workers squared.
        fewest = math.ceil(4 * rows * dim / min(LARGEST_BLOCK, max(MEGABYTE, limit / 4 / self.engine.task_cores)))
        pieces = int(expected_bytes(census, 1 / (FEWEST_ROUNDS * workers), dim, 1) / 3 / SMALLEST_PIECE)
        slots = self.engine.local_slots or workers
        blocks = min(rows, max(fewest, min(slots, pieces), 2))
        common = layout, rows, dim, blocks, self.settings.seed
        if origin and origin.model:
            words = WordSource(layout.words, self.vocabulary.words)
            earlier = ids_in(self.job, words, WordSource(origin.artifact.words, partial(_words_of, origin)))
            return RefreshedModel(*common, origin, earlier, counts_in_shards(self.job, origin.new_shards))
        return PretrainedModel(*common, origin) if origin else FirstModel(*common)

    def _refresh(self, first: RefreshedModel, epochs: int) -> tuple[int, Replay | None]:
        """The passes of a refresh, and the text that they cover, unless that is all."""
        new, old = first.origin.new_fraction, 1 - first.origin.new_fraction
        if first.origin.is_behind:
            return max(1, round(epochs * (CATCH_UP_EPOCHS * old + new))), None
        # The new text is read several times, among old text that differs from one time to the next.
        epochs = math.ceil(epochs * REFRESH_EPOCHS)
        replayed = max(self.settings.replay * new, SMALLEST_REFRESH, FEWEST_REPLAYED / self.vocabulary.tokens)
        old_copies = epochs * min(1, replayed / old)
        # Copies are packed, so the more text there is, the more of them are passes over one packing instead.
        passes = min(epochs, math.ceil(old_copies * old + epochs * new))
        first.write_new_words(self.engine, new_words := f"{first.layout.data}/new-words.arrow")
        copies = epochs / passes, old_copies / passes
        return passes, Replay(first.origin.new_shards, *copies, new_words, 2 * self.setting("window"))

    def _rounds(
        self, first: FirstModel, census: Census, packed: Packed, passes: int, workers: int, limit: int
    ) -> list[Round]:
        """Writes their shares' working sets, each of which fits the limit."""
        dim, tokens, threads = first.dim, self.vocabulary.tokens, self.threads(workers)
        most = self.job.options.round_tokens or checkpoint_tokens(first.rows * dim, threads)
        sets = WorkingSets(
            first.layout, packed, first.blocks, dim, threads, self.settings.sample, self.setting("noise_exponent")
        )
        longest: float = math.inf
        if expected_bytes(census, math.inf, dim, threads) > limit:
            longest = bisect.bisect(
                range(tokens), limit, key=lambda size: int(expected_bytes(census, size / tokens, dim, threads))
            )
        while longest >= LONGEST_LINE:
            rounds = plan_rounds(packed.size, passes, workers, most, longest, not isinstance(first, RefreshedModel))
            shares = sorted({share for each in rounds for share in each.in_text(packed.size)})
            largest = max(self.engine.map_batches(lambda some: list(map(sets.write, some)), shares))
            if largest <= limit:
                each, count = (largest + IDLE_WORKER_BYTES) / 1e6, rounds[-1].shares
                in_turn = f", taking {count} shares of each round in turn" * (count > workers)
                self.job.stage.note(f"{workers} worker(s) x {threads} thread(s), about {each:,.0f} MB each{in_turn}")
                return rounds
            # The text is not the one that the census counted, as in a refresh. Words grow as the root of tokens.
            longest = max(stop - start for start, stop in shares) * min(0.9, (limit / largest) ** 2)
        raise SparkEmbedError(
            f"a worker's memory does not hold {self.model}'s rows for {LONGEST_LINE:,} tokens of text; "
            "raise --worker-memory, or lower --dim"
        )

    def run_round(self, checkpoint: Checkpoint[Schedule], folder: str) -> Checkpoint[Schedule]:
        settings, plan, model, engine = self.settings, checkpoint.plan, checkpoint.model, self.engine
        current, total = plan.rounds[checkpoint.rounds_done], plan.rounds[-1].stop
        workers, negatives = min(checkpoint.workers, current.shares), self.setting("negatives")
        is_two_sided = self.setting("direction") == "both"
        text = self.vocabulary.tokens * plan.epochs
        work = RoundWork(
            round=current,
            total=total,
            model=model,
            words=self.vocabulary.size,
            data=checkpoint.data,
            packed=plan.packed,
            shape=(settings.dim, self.setting("window"), negatives, self.is_pooled, is_two_sided),
            first_rate=settings.rate or default_rate(self.setting("rate"), self.lowest_rate, text),
            seed=settings.seed,
            threads=self.threads(workers),
            folder=f"{folder}-deltas",
        )
        turns = engine.map_batches(partial(_take_turns, work), even_ranges(current.shares, workers))
        results = [result for turn in turns for result in turn]
        untrained = (1 + negatives) * math.log(2)
        sums, predictions = np.sum([result.losses for result in results], axis=0).T
        losses = np.divide(sums, predictions, out=np.full(len(sums), untrained), where=predictions > 0)
        self.check_loss(losses.max(), 3 * untrained, work.first_rate)

        merge = Merge(
            model=model,
            deltas=[result.deltas for result in results],
            rate=work.rate(0.5),
            output_rows=self.vocabulary.size,
            curvatures=results[0].curvatures if settings.merge == "curvature" else None,
            writer=_writer(
                plan, checkpoint.data, checkpoint.rounds_done + 1, folder, engine.threads_per_worker(len(model.blocks))
            ),
        )
        blocks = tuple(engine.map_batches(merge.blocks, range(len(model.blocks))))
        files.remove(work.folder)
        epochs = np.linspace(current.start, current.stop, len(losses) + 1)[1:] * plan.epochs / total
        curve = list(zip(epochs, losses, strict=True))
        return checkpoint.after_round(Matrix(model.rows, model.width, blocks), current.stop / total, curve)

    def trained(self, checkpoint: Checkpoint[Schedule]) -> TrainedModel:
        layout = Layout(self.vocabulary, checkpoint.plan.ngrams, checkpoint.data, Attributes.of(self.job.made))
        return TrainedModel(checkpoint.model, layout)

    def vector_rows(self, checkpoint: Checkpoint[Schedule]) -> VectorRows:
        trained = self.trained(checkpoint)
        return partial(trained.vectors, self.blend(trained) if self.setting("output") == "w+c" else None)

    def blend(self, trained: TrainedModel) -> Blend:
        return Blend()

    def write_other_tables(
        self, checkpoint: Checkpoint[Schedule], finish: Finish, artifact: VectorsArtifact
    ) -> VectorsArtifact:
        trained, table = self.trained(checkpoint), f"ngrams/{self.model}"
        if trained.layout.buckets:
            self.engine.once(trained.write_buckets, self.job.folder)
        if not trained.layout.ngrams:
            return artifact
        rows = trained.matrix.rows - 2 * self.vocabulary.size
        ranges = even_ranges(rows, 1 + rows * self.settings.dim // (PART_VALUES // 2))
        self.engine.map(partial(trained.write_ngrams, f"{self.job.folder}/{table}", finish), enumerate(ranges))
        return msgspec.structs.replace(artifact, tables=(*artifact.tables, table), ngrams=trained.layout.ngrams)


class SkipGram(Word2Vec):
    lowest_rate = 0.025


class Cbow(Word2Vec):
    when_unset = Word2Vec.when_unset | {"rate": 0.1}
    is_pooled = True


class FastText(Word2Vec):
    uses = (*Word2Vec.uses, "min_ngram", "max_ngram", "buckets")
    # An unknown word has no context row, so known words go without theirs.
    when_unset = Word2Vec.when_unset | {"output": "w", "min_ngram": 3, "max_ngram": 6}
    evening = 0.0
    most_refreshed = 0.15  # catching up does not keep it level with a rebuild, as it does the others

    def ngrams(self, origin: Origin | None) -> Ngrams:
        """Those of the origin, if it has any: its rows mean nothing under another hash."""
        settings, given = self.settings, origin and origin.artifact.ngrams
        if not given:
            shortest, longest = self.setting("min_ngram"), self.setting("max_ngram")
            if shortest > longest:
                raise SparkEmbedError(
                    f"{self.model}'s n-grams cannot run from {shortest} to {longest} characters; "
                    "give both --min-ngram and --max-ngram"
                )
            return Ngrams(shortest, longest, settings.buckets)
        for name, value in {"min_ngram": given.shortest, "max_ngram": given.longest}.items():
            if getattr(settings, name) not in (None, value):
                raise SparkEmbedError(
                    f"{self.model} starts from {settings.init_from}, whose n-grams have {given.shortest} to "
                    f"{given.longest} characters; add {flag(name)} {value}, or --init-from none"
                )
        return given


class FastTextCbow(FastText):
    when_unset = FastText.when_unset | {
        "window": 10,
        "negatives": 11,
        "rate": 0.1,
        "min_ngram": 4,
        "max_ngram": 5,
        "output": "w+c",
    }
    is_pooled = True
    usual_epochs = 9

    def blend(self, trained: TrainedModel) -> Blend:
        # Under a start, outputs are still young: weighing them up would take words away from their given vectors.
        return Blend() if self.start else self.engine.once(trained.even_blend)


def _words_of(origin: Origin, start: int, stop: int) -> pa.Array:
    return origin.vectors().take_words(np.arange(start, stop))


def _take_turns(work: RoundWork, turns: list[tuple[int, int]]) -> list[list[Trained]]:
    return [list(map(work.train_share, range(*turn))) for turn in turns]


def _writer(plan: Schedule, data: str, next_round: int, folder: str, threads: int = 1) -> BlockWriter:
    shares = plan.rounds[next_round].in_text(plan.packed.size) if next_round < len(plan.rounds) else []
    paces = f"{data}/paces" if plan.has_paces else None
    return BlockWriter(folder, [route_of(data, share) for share in shares], paces, threads)
