"""The corpus of a version: the shards that the store keeps, and those that it reads now. The same text counts once."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.steps.overlap import repeated_tokens
from spark_embed.steps.step import Job, Step, values_of
from spark_embed.steps.tokenizing import Tokenizing, check_skipped, tokenize_files, tokenize_frame, without_other_shards
from spark_embed.store import schemas
from spark_embed.store.artifacts import CorpusArtifact
from spark_embed.store.held import Corpus, HeldSegment, HeldShard, save_corpus
from spark_embed.store.manifest import fingerprint
from spark_embed.store.tables import write_part
from spark_embed.text.records import Shard
from spark_embed.text.tokenizer import Tokenizer

# The settings that decide a shard's tokens; those that decide its segments; and all that the step depends on.
TEXT_SETTINGS = ("text_column", "document", "tokenizer", "keep_case", "stop_words")
EVENT_SETTINGS = ("item_column", "sequence_column", "time_column", "time_format")
TOKEN_SETTINGS = ("input_format", "encoding", *TEXT_SETTINGS, *EVENT_SETTINGS)
SEGMENT_SETTINGS = (*TOKEN_SETTINGS, "id_column")
CORPUS_SETTINGS = (*SEGMENT_SETTINGS, "skip_bad_records")
# Two days' texts share greetings and boilerplate. If they share more than this, one may be a new edition of the other.
CHANCE_OVERLAP = 0.05


@dataclass
class InputDiff:
    """How the input differs from the corpus that a store holds. The sets hold the names of shards."""

    held: Corpus
    is_append: bool
    kept: set[str] = field(default_factory=set)
    to_read: list[Shard] = field(default_factory=list)
    frames: dict[str, Callable[[], Any]] = field(default_factory=dict)  # they have no stamp, so every run reads them
    reusable: set[str] = field(default_factory=set)  # sound, and tokenized as they would be now
    # Under --append, what the input may or may not be meant to replace:
    unlisted: set[str] = field(default_factory=set)  # they are kept, though the input does not name them
    overwritten: set[str] = field(default_factory=set)  # their file or table is read again
    vanished: set[str] = field(default_factory=set)  # they are unlisted, and gone from a folder that has new files
    folders: tuple[str, ...] = ()  # the input's paths, each with a closing slash
    idle_patterns: list[str] = field(default_factory=list)  # new ones of --exclude that leave nothing out

    def covers(self, shard: HeldShard) -> bool:
        return shard.is_partition or shard.location.startswith(self.folders)

    def changed_shards(self) -> dict[str, list[str]]:
        held, reading = {shard.location for shard in self.held.shards}, {shard.url for shard in self.to_read}
        gone = {shard.location for shard in self.held.shards if shard.url not in self.kept}
        kinds = {"added": reading - held, "changed": reading & held, "removed": gone - reading - {*self.frames}}
        return {kind: sorted(urls) for kind, urls in kinds.items() if urls}


def corpus_step(
    diff: InputDiff, settings: Settings, earlier: CorpusArtifact | None, rewritten: str | None, run: str
) -> Step:
    counts = [f"{len(urls):,} shard(s) {kind}" for kind, urls in diff.changed_shards().items()]
    why = ", ".join(counts + [f"{len(diff.frames):,} table(s) to read"] * bool(diff.frames)) or None
    if earlier and not why:
        outside = earlier.recipe.inputs
    else:  # only reading a DataFrame shows whether it has changed
        stamps = [(shard.url, shard.size, shard.stamp) for shard in diff.to_read]
        text = [earlier and earlier.folder, sorted(diff.kept), stamps, rewritten, Tokenizer(settings).fingerprint]
        outside = {"shards": run if diff.frames else fingerprint(text)}
    return Step(partial(make_corpus, diff=diff), settings, uses=CORPUS_SETTINGS, outside=outside, why=why)


def make_corpus(job: Job, diff: InputDiff) -> CorpusArtifact:
    settings, earlier = job.settings, job.previous.corpus
    fresh, kept = _read(job, diff)
    replaced, archived = _settle(job, diff, fresh, kept) if diff.is_append else (set(), set())
    kept = (kept | archived) - replaced
    fresh = _without_copies(job, diff, fresh) if diff.is_append else fresh
    if (
        earlier
        and not fresh.shards
        and len(kept) == len(diff.held.shards)
        and not job.step.changed_settings(earlier.recipe)
    ):
        return earlier  # a DataFrame was read, and has the same rows
    shards = (
        msgspec.structs.replace(shard, is_archived=True) if shard.url in archived else shard
        for shard in diff.held.shards
        if shard.url in kept
    )
    corpus = Corpus.joined(
        [Corpus(tuple(shards), tuple(without_other_shards(job, diff.held.segments, frozenset(kept)))), fresh]
    )
    skipped = [(shard.url, *record) for shard in corpus.shards for record in shard.skipped]
    check_skipped(len(skipped), "the input")
    if not corpus.tokens:
        raise SparkEmbedError(
            f"the corpus is empty: no words in its {len(corpus.shards)} shard(s); check the input and --text-column"
        )
    save_corpus(job.folder, Corpus(corpus.shards, _with_sizes(job.root, corpus.segments)))
    if settings.skip_bad_records:
        write_part(f"{job.folder}/skipped", 0, schemas.SKIPPED, *(zip(*skipped, strict=True) if skipped else [[]] * 3))
    before = [shard for shard in diff.held.shards if shard.url not in replaced]
    counts_compare = values_of(job.previous.settings, TOKEN_SETTINGS) == values_of(settings, TOKEN_SETTINGS)
    is_same = counts_compare and _digests(corpus) == _digests(diff.held)
    identity = fingerprint([values_of(settings, TOKEN_SETTINGS), _digests(corpus)])
    return CorpusArtifact(
        tables=("skipped",) * settings.skip_bad_records,
        identity=earlier.identity if earlier and is_same else identity,  # which outlasts a new setting in a release
        sources=fingerprint([values_of(settings, CORPUS_SETTINGS), corpus.shards]),
        shards=len(corpus.shards),
        documents=corpus.documents,
        tokens=corpus.tokens,
        skipped=len(skipped),
        removed=_removed_tokens(before, corpus.shards, counts_compare),
        tokenizer=Tokenizer(settings).fingerprint,
        columns=tuple(sorted({shard.column for shard in corpus.shards if shard.column})),
    )


def _digests(corpus: Corpus) -> list[int]:
    return sorted(shard.digest for shard in corpus.shards if shard.tokens)


def _read(job: Job, diff: InputDiff) -> tuple[Corpus, set[str]]:
    """The new shards, and the names of those that stay for certain."""
    held, kept = diff.held.shards, set(diff.kept)
    # If both texts may stay, the new one needs a name of its own.
    in_doubt = {shard.location for shard in held if shard.url in diff.overwritten and job.options.rewritten == "keep"}
    in_doubt |= {shard.source for shard in held if shard.is_archived and shard.url in kept}
    names = {location: f"{location}~{job.writer.run}" for location in in_doubt}
    work = Tokenizing.of(job)
    parts = [tokenize_files(job.engine, work, diff.to_read, names)]
    known = _frame_digests(shard for shard in held if shard.url in diff.reusable)
    for location, frame in diff.frames.items():
        part = tokenize_frame(job.engine, work, frame(), location, names.get(location, location))
        digests = _frame_digests(part.shards).values()
        same = [
            source for source, digest in known.items() if digest in digests and (diff.is_append or source == location)
        ]
        if same:  # a retry, or the same rows in other partitions
            kept |= {shard.url for shard in held if shard.source == same[0]}
        else:
            parts.append(part)
    return Corpus.joined(parts), kept


def _frame_digests(shards: Iterable[HeldShard]) -> dict[str, int]:
    """One per DataFrame, whatever the order and the partitions of its rows."""
    sums = Counter[str]()
    for shard in shards:
        if shard.is_partition:
            sums[shard.source] += shard.rows_digest
    return {source: total % 2**63 for source, total in sums.items()}


def _settle(job: Job, diff: InputDiff, fresh: Corpus, kept: set[str]) -> tuple[set[str], set[str]]:
    """Of the shards that an append may be meant to replace: those that it does, and those that stay beside it."""
    digests, choice = {shard.digest for shard in fresh.shards}, job.options.rewritten
    overwritten = diff.overwritten - kept
    in_doubt = overwritten | (diff.vanished if fresh.tokens else set())
    # A renamed or copied file has its old digest, wherever it went.
    twins = {shard.url for shard in diff.held.shards if shard.digest in digests and shard.url in diff.unlisted}
    shards = [shard for shard in diff.held.shards if shard.url in in_doubt or shard.url in twins]
    if not shards:
        return set(), set()
    repeated = repeated_tokens(job, [shard.url for shard in shards], diff.held.segments, fresh.segments)
    replaced = {shard.url for shard, found in zip(shards, repeated, strict=True) if found == shard.tokens}
    others = in_doubt - replaced
    rest = [(shard, found) for shard, found in zip(shards, repeated, strict=True) if shard.url in others]
    if choice == "replace":  # a file that has merely expired beside the input is not meant
        meant = {
            shard.url
            for shard, found in rest
            if shard.url in overwritten or diff.covers(shard) or found > CHANCE_OVERLAP * shard.tokens
        }
        return replaced | meant, others - meant
    tokens, found = sum(shard.tokens for shard, _ in rest), sum(found for _, found in rest)
    is_doubtful = bool(overwritten - replaced) or found > CHANCE_OVERLAP * tokens
    if rest and not (choice or is_doubtful):  # a job that generates ids gives other ones when it is retried
        found = sum(repeated_tokens(job, sorted(others), diff.held.segments, fresh.segments, by_ids=False))
        is_doubtful = found > (1 - CHANCE_OVERLAP) * tokens
    if is_doubtful and not choice:
        example = max(rest, key=lambda each: (each[0].url in overwritten, each[1]))[0]
        fate = "now holds other text" if example.url in overwritten else "is gone"
        raise SparkEmbedError(
            f"{example.location} {fate}, and the input repeats {found:,} of the {tokens:,} tokens that were there; add "
            "--rewritten keep if the input is further text, or --rewritten replace if it takes their place"
        )
    return replaced, others


def _without_copies(job: Job, diff: InputDiff, fresh: Corpus) -> Corpus:
    """A copy beside its original is held as an empty shard, so that it is not read again."""
    digests, staying = set(_digests(fresh)), diff.kept - diff.unlisted
    originals = [shard for shard in diff.held.shards if shard.url in staying and shard.digest in digests]
    if not originals:
        return fresh
    repeated = repeated_tokens(job, [shard.url for shard in originals], diff.held.segments, fresh.segments)
    copied = {shard.digest for shard, found in zip(originals, repeated, strict=True) if found == shard.tokens}
    others = frozenset(shard.url for shard in fresh.shards if shard.digest not in copied)
    shards = (
        shard if shard.url in others else msgspec.structs.replace(shard, tokens=0, documents=0)
        for shard in fresh.shards
    )
    return Corpus(tuple(shards), tuple(without_other_shards(job, fresh.segments, others)))


def _with_sizes(root: str, segments: Sequence[HeldSegment]) -> tuple[HeldSegment, ...]:
    sizes = Counter[str]()
    for path, size in files.sizes(f"{root}/segments").items():
        sizes[f"segments/{path.rpartition('.')[0]}"] += size
    return tuple(held if held.size else msgspec.structs.replace(held, size=sizes[held.name]) for held in segments)


def _whole(shard: HeldShard) -> str:
    """A table counts as one, since a delete or a compaction writes whole files again."""
    return shard.table or shard.location


def _removed_tokens(before: Sequence[HeldShard], after: Sequence[HeldShard], counts_compare: bool) -> int:
    """Tokens of `before` that are gone, whatever other shards gained. A moved shard is not gone."""
    urls = {shard.url for shard in before}
    arrived = Counter(shard.digest for shard in after if shard.url not in urls and not shard.is_partition)
    present: Counter[str] = Counter()
    for shard in after:
        present[_whole(shard)] += shard.tokens
    lost: Counter[str] = Counter()
    for shard in before:
        if _whole(shard) not in present and arrived[shard.digest]:
            arrived[shard.digest] -= 1
        elif counts_compare or _whole(shard) not in present:
            lost[_whole(shard)] += shard.tokens
    return (lost - present).total()
