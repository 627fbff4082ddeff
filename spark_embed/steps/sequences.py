"""Groups the corpus's events into sequences, in a copy of the segments that all tables then count."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from spark_embed.base.arrow import strings
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.engine.operations import Block, Engine, Hop
from spark_embed.steps.event_window import SAMPLED_EVENTS, choose_window
from spark_embed.steps.step import SOURCES, Job, Step
from spark_embed.store.artifacts import SequencesArtifact
from spark_embed.store.held import Corpus, HeldSegment, load_corpus, save_corpus
from spark_embed.store.manifest import fingerprint
from spark_embed.store.segments import read_segment, write_segment
from spark_embed.text.events.grouping import Grouping, LeftOut, input_order
from spark_embed.text.segment import Segment
from spark_embed.vectors.sequence_sample import SequenceSample

# A key takes this many events: fewer of a small log, so that several cores have work.
FEWEST_EVENTS, MOST_EVENTS = 250_000, 2_000_000
BYTES_PER_EVENT, BYTES_PER_RUN = 24, 64  # in blocks


def sequences_step(settings: Settings) -> Step:
    return Step(_make, settings, [SOURCES], ("session_gap",))


def map_sequences[Result](
    function: Callable[[int, Segment], Result], engine: Engine, root: str, corpus: Corpus, settings: Settings
) -> tuple[list[Result | None], LeftOut]:
    """`function` of each numbered segment of whole sequences. None stands for one that came out empty."""
    events = min(max(corpus.tokens // 8, FEWEST_EVENTS), MOST_EVENTS)
    grouping, urls = Grouping.of(settings, -(-corpus.tokens // events)), input_order([s.url for s in corpus.shards])
    ranks = {url: rank for rank, url in enumerate(urls)}
    items = [(f"{root}/{held.name}", {url: ranks[url] for url in held.shards}) for held in corpus.segments]
    hop = Hop(max(grouping.keys, 1), partial(_join, grouping, strings(urls), function))
    size = BYTES_PER_EVENT * corpus.tokens + BYTES_PER_RUN * corpus.documents
    results, left_out = zip(*engine.exchange(items, partial(_deal, grouping), hop, size=size), strict=True)
    return list(results), LeftOut(*np.sum(left_out, axis=0).tolist())


def _deal(grouping: Grouping, item: tuple[str, Mapping[str, int]]) -> Iterator[tuple[int, Block]]:
    return grouping.deal(read_segment(item[0]), item[1])


def _join[Result](
    grouping: Grouping, urls: pa.Array, function: Callable[[int, Segment], Result], key: int, blocks: Sequence[Block]
) -> tuple[Result | None, LeftOut]:
    segment, left_out = grouping.join(blocks, urls)
    return None if segment is None else function(key, segment), left_out


def _write(root: str, folder: str, number: int, segment: Segment) -> HeldSegment:
    lengths = write_segment(f"{root}/{folder}/segments/{number}", segment)
    held = HeldSegment(f"{folder}/segments/{number}", int(lengths.sum()), len(lengths), (*segment.shards.to_pylist(),))
    return msgspec.structs.replace(held, lone_tokens=int(np.count_nonzero(lengths == 1)))


def _make(job: Job) -> SequencesArtifact:
    settings, root, read = job.settings, job.root, load_corpus(job.root, job.made.corpus)
    written, left_out = map_sequences(partial(_write, root, job.relative(job.folder)), job.engine, root, read, settings)
    corpus = Corpus(read.shards, tuple(filter(None, written)))
    if not corpus.tokens:
        raise SparkEmbedError(
            f"no event is left: {left_out.without_item:,} have no item and {left_out.without_sequence:,} no sequence; "
            "check --item-column and --sequence-column"
        )
    save_corpus(job.folder, corpus)
    window = job.engine.once(lambda: choose_window(SequenceSample.read(f"{root}/", corpus.segments, SAMPLED_EVENTS)))
    digests = {shard.url: shard.digest for shard in read.shards if shard.tokens}
    return SequencesArtifact(
        # Touching or moving a shard changes the segments, which name it, but no sequence.
        identity=fingerprint([job.step.values(settings), [digests[url] for url in input_order(list(digests))]]),
        sequences=corpus.documents,
        events=corpus.tokens,
        without_item=left_out.without_item,
        without_sequence=left_out.without_sequence,
        window=window.size,
        is_ordered=window.is_ordered,
    )
