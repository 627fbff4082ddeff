"""The model before training: random, or from earlier vectors, whose rows then move at a lower pace."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from spark_embed.engine.operations import Block, Emit, Engine, Hop
from spark_embed.kernels.random import fill_uniform, stream
from spark_embed.steps.word_join import NumbersByWord
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.store.matrix import Matrix
from spark_embed.train.trainer import Origin
from spark_embed.train.word2vec.layout import Layout, dealt, to_blocks
from spark_embed.train.word2vec.merge import BlockWriter

# Factors on the rate, where training starts from earlier vectors.
CARRIED_PACE, FRESH_GAIN, SETTLED_COUNT, SETTLING = 0.45, 2.0, 60, 0.45


def refresh_paces(counts: np.ndarray, new_counts: np.ndarray) -> np.ndarray:
    """A row moves by how much of its text is new. A common word's many steps add up, so each is shorter."""
    return np.minimum(1, FRESH_GAIN * np.sqrt(new_counts / counts)) * np.minimum(1, SETTLED_COUNT / counts) ** SETTLING


@dataclass(frozen=True)
class FirstModel:
    """Random inputs, and outputs of zero."""

    layout: Layout
    rows: int
    dim: int
    blocks: int
    seed: int

    def write(self, engine: Engine, writer: BlockWriter) -> Matrix:
        def write(numbers: list[int]) -> list[str]:
            return [self._write_block(writer, number, []) for number in numbers]

        return Matrix(self.rows, self.dim, tuple(engine.map_batches(write, range(self.blocks))))

    def _write_block(self, writer: BlockWriter, number: int, given: list[Block]) -> str:
        rows = self._usual_rows(np.arange(number, self.rows, self.blocks))
        while given:
            block = given.pop()
            rows[block["places"]] = block["rows"].reshape(-1, self.dim)
        return writer.write(number, rows)

    def _usual_rows(self, ids: np.ndarray) -> np.ndarray:
        rows, inputs = np.zeros((len(ids), self.dim), np.float32), np.searchsorted(ids, self.layout.words)
        fill_uniform(rows[inputs:], ids[inputs:], 1 / self.dim, stream(self.seed))
        return rows


@dataclass(frozen=True)
class CarriedModel(FirstModel):
    """One that takes what rows it can from an origin."""

    origin: Origin

    def earlier_ids(self, start: int, stop: int) -> np.ndarray:
        return self.origin.ids_of(self.layout.vocabulary.words(start, stop))

    def write_paces(self, engine: Engine, folder: str) -> None:
        write = Hop(self.blocks, partial(self._write_paces, folder))
        engine.exchange(self.layout.ranges, self._count_by_row, write, size=self.rows * 100)

    def _count_by_row(self, span: tuple[int, int]) -> Iterator[tuple[int, Block]]:
        """For each row, the counts of the words that use it, and how much of them is new to the model."""
        layout, ids = self.layout, np.arange(*span)
        known = layout.vocabulary.read(*span)
        counts, new = known["counts"], np.where(self.earlier_ids(*span) < 0, known["counts"], self._added(*span))
        for first in (0, layout.words):
            yield from to_blocks(first + ids, self.blocks, counts=counts, new=new)
        if layout.buckets:
            owners, rows = layout.extra_rows(known["words"], layout.used_buckets()).without_repeats()
            rows, places = np.unique(rows, return_inverse=True)
            sums = {name: np.bincount(places, each[owners]) for name, each in {"counts": counts, "new": new}.items()}
            yield from to_blocks(rows, self.blocks, **sums)

    def _write_paces(self, folder: str, number: int, blocks: list[Block]) -> None:
        counts, new = np.zeros((2, len(range(number, self.rows, self.blocks))))
        for block in blocks:
            counts[block["places"]] += block["counts"]
            new[block["places"]] += block["new"]
        write_parts(f"{folder}/{number}.arrow", [{"paces": self._paces(np.maximum(counts, 1), new).astype(np.float32)}])

    def _added(self, start: int, stop: int) -> np.ndarray:
        """The counts of the origin's words in text that is new."""
        return np.zeros(stop - start, np.int64)

    def _paces(self, counts: np.ndarray, new: np.ndarray) -> np.ndarray:
        return CARRIED_PACE + (1 - CARRIED_PACE) * new / counts

    def _gathered(self, engine: Engine, writer: BlockWriter, items: list, emit: Emit, *hops: Hop) -> Matrix:
        write = Hop(self.blocks, partial(self._write_block, writer))
        urls = engine.exchange(items, emit, *hops, write, size=8 * self.rows * self.dim)
        return Matrix(self.rows, self.dim, tuple(urls))


@dataclass(frozen=True)
class RefreshedModel(CarriedModel):
    """The previous version's model, with its rows in their new places."""

    earlier: NumbersByWord  # each word's id in the origin
    added: NumbersByWord

    def earlier_ids(self, start: int, stop: int) -> np.ndarray:
        return self.earlier.read(start, stop)

    def write(self, engine: Engine, writer: BlockWriter) -> Matrix:
        assert self.origin.model
        earlier, items = self.origin.model, [*self.layout.ranges, *[None] * bool(self.layout.buckets)]
        hand_over = Hop(len(earlier.blocks), partial(self._hand_over, earlier))
        return self._gathered(engine, writer, items, partial(self._ask, len(earlier.blocks)), hand_over)

    def write_new_words(self, engine: Engine, url: str) -> None:
        """A bit per word, as a Replay takes them."""

        def emit(span: tuple[int, int]) -> list[tuple[int, Block]]:
            return [(0, {"marks": np.packbits(self.earlier_ids(*span) < 0, bitorder="little")})]

        def write(_: int, blocks: list[Block]) -> None:
            write_parts(url, [{"marks": np.concatenate([block["marks"] for block in blocks])}])

        engine.exchange(self.layout.ranges, emit, Hop(1, write), size=100 * self.layout.words)

    def _ask(self, earlier_blocks: int, span: tuple[int, int] | None) -> Iterator[tuple[int, Block]]:
        """Tells the earlier blocks where the rows of some words go, or else those of the buckets."""
        words, earlier_words = self.layout.words, self.origin.artifact.words
        if span:
            earlier = self.earlier_ids(*span)
            kept = np.flatnonzero(earlier >= 0)
            for first, earlier_first in ((0, 0), (words, earlier_words)):
                yield from to_blocks(earlier_first + earlier[kept], earlier_blocks, ids=first + span[0] + kept)
        else:
            used, known = self.layout.bucket_table(), read_part(f"{self.origin.folder}/buckets.arrow")
            _, now, before = np.intersect1d(used["buckets"], known["buckets"], assume_unique=True, return_indices=True)
            yield from to_blocks(2 * earlier_words + before, earlier_blocks, ids=2 * words + now)

    def _hand_over(self, earlier: Matrix, number: int, asked: list[Block]) -> Iterator[tuple[int, Block]]:
        if asked:
            rows = earlier.block(number)
            places, ids = (np.concatenate([block[name] for block in asked]) for name in ("places", "ids"))
            for key, inside in enumerate(dealt(ids, self.blocks)):
                yield key, {"places": ids[inside] // self.blocks, "rows": rows[places[inside]]}

    def _added(self, start: int, stop: int) -> np.ndarray:
        return self.added.read(start, stop)

    def _paces(self, counts: np.ndarray, new: np.ndarray) -> np.ndarray:
        return super()._paces(counts, new) if self.origin.is_behind else refresh_paces(counts, new)


@dataclass(frozen=True)
class PretrainedModel(CarriedModel):
    """Each word's input is the origin's vector for it. If both have n-grams, their rows are the origin's too."""

    def write(self, engine: Engine, writer: BlockWriter) -> Matrix:
        items = [*self.layout.ranges, *[None] * self._takes_ngrams]
        return self._gathered(engine, writer, items, self._send)

    @property
    def _takes_ngrams(self) -> bool:
        return bool(self.layout.ngrams and self.origin.artifact.ngrams)

    def _usual_rows(self, ids: np.ndarray) -> np.ndarray:
        rows = super()._usual_rows(ids)
        rows[ids >= 2 * self.layout.words] = 0  # so that they add nothing to what is given
        return rows

    def _send(self, span: tuple[int, int] | None) -> Iterator[tuple[int, Block]]:
        layout, vectors, scale = self.layout, self.origin.vectors(), self.origin.scale
        if span is None:
            assert vectors.ngrams
            used = layout.bucket_table()["buckets"]
            for buckets, rows in vectors.ngrams.groups():
                yield from to_blocks(2 * layout.words + np.searchsorted(used, buckets), self.blocks, rows=scale * rows)
            return
        words, earlier = layout.vocabulary.words(*span), self.earlier_ids(*span)
        inputs, is_given = np.zeros((len(words), self.dim), np.float32), earlier >= 0
        inputs[is_given] = vectors.rows(earlier[is_given])
        sums: np.ndarray | float = 0.0
        if self._takes_ngrams and vectors.ngrams:
            sums, sizes, is_spelt = vectors.ngrams.sums(words)
            inputs[~is_given] = (sums / np.maximum(sizes, 1)[:, None])[~is_given]
            is_given |= is_spelt
        if layout.buckets:
            inputs = inputs * (1 + np.diff(layout.buckets_of(words).starts)[:, None]).astype(np.float32) - sums
        given = np.flatnonzero(is_given)
        yield from to_blocks(layout.words + span[0] + given, self.blocks, rows=scale * inputs[given])
