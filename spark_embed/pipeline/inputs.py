"""Compares the input with the corpus that a store holds."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import RunOptions, Settings
from spark_embed.engine.dataframes import TABLE_PREFIX, catalog_table
from spark_embed.engine.operations import Engine
from spark_embed.pipeline.repair import Damage
from spark_embed.steps.corpus import CORPUS_SETTINGS, SEGMENT_SETTINGS, InputDiff, make_corpus
from spark_embed.steps.step import Step, values_of
from spark_embed.store.held import Corpus, HeldShard, load_corpus
from spark_embed.store.manifest import fingerprint
from spark_embed.store.store import Snapshot
from spark_embed.text.listing import current_state, is_excluded, list_shards
from spark_embed.text.records import Shard


def compare_input(
    inputs: Sequence[Any],
    previous: Snapshot,
    damage: Damage,
    settings: Settings,
    append: bool,
    options: RunOptions,
    engine: Engine,
    run: str,
) -> InputDiff:
    """With `append`, shards that the store holds stay unless the input replaces them."""
    paths = [each for each in inputs if isinstance(each, str) and not each.startswith(TABLE_PREFIX)]
    frames: dict[str, Callable[[], Any]] = {}
    for number, each in enumerate(inputs):
        if not isinstance(each, str):
            frames[f"dataframe:{number}" + f"-{run}" * append] = partial(_checked_frame, each)
        elif each.startswith(TABLE_PREFIX):
            frames[each] = partial(_table, engine, each)
    listed = {shard.url: shard for shard in list_shards(paths, settings)}
    held = load_corpus(previous.root, previous.corpus)
    reads_alike = values_of(previous.settings, SEGMENT_SETTINGS) == values_of(settings, SEGMENT_SETTINGS)
    kept = set()
    for shard in held.shards:
        is_reusable = reads_alike and (settings.skip_bad_records or not shard.skipped)
        if shard.url in listed:
            if is_reusable and listed[shard.url] == Shard(shard.url, shard.size, shard.stamp):
                kept.add(shard.url)
        elif append and shard.source not in frames and not is_excluded(shard.url, settings.exclude):
            if is_reusable:
                kept.add(shard.url)
            else:
                listed[shard.url] = _to_read_again(shard)
    if not (listed or frames or kept):
        raise SparkEmbedError("the corpus is empty: there is no shard to read; check the input and --exclude")
    return InputDiff(
        held, frozenset(kept), tuple(shard for url, shard in sorted(listed.items()) if url not in kept), frames
    )


def _checked_frame(frame: Any) -> Any:
    if not hasattr(frame, "mapInArrow"):
        kind = f"{type(frame).__module__.partition('.')[0]}.{type(frame).__name__}".removeprefix("builtins.")
        raise SparkEmbedError(f"an input is a path, a URL or a Spark DataFrame, not a {kind}")
    return frame


def _table(engine: Engine, source: str) -> Any:
    return catalog_table(engine.session, source)  # only now: a dry run starts no Spark


def _to_read_again(shard: HeldShard) -> Shard:
    try:
        if not shard.is_partition:
            return current_state(shard.url)
    except (SparkEmbedError, OSError):
        pass
    raise SparkEmbedError(
        f"the changed settings need {shard.url} to be read again, and it is gone; keep the settings, or --exclude it"
    )


def corpus_step(diff: InputDiff, settings: Settings, previous: Snapshot, run: str) -> Step:
    why = describe(diff)
    if previous.corpus and not why:
        outside = previous.corpus.recipe.inputs
    else:  # only reading a DataFrame shows whether it has changed
        shards = [previous.corpus and previous.corpus.folder, sorted(diff.kept), diff.to_read]
        outside = {"shards": run if diff.frames else fingerprint(shards)}
    return Step(partial(make_corpus, diff=diff), settings, uses=CORPUS_SETTINGS, outside=outside, why=why)


def changed_shards(diff: InputDiff) -> dict[str, list[str]]:
    held, reading = {shard.url for shard in diff.held.shards}, {shard.url for shard in diff.to_read}
    gone = {shard.source for shard in diff.held.shards if shard.url not in diff.kept}
    kinds = {"added": reading - held, "changed": reading & held, "removed": gone - reading - {*diff.frames}}
    return {kind: sorted(urls) for kind, urls in kinds.items() if urls}


def describe(diff: InputDiff) -> str | None:
    counts = [f"{len(urls):,} shard(s) {kind}" for kind, urls in changed_shards(diff).items()]
    return ", ".join(counts + [f"{len(diff.frames):,} table(s) to read"] * bool(diff.frames)) or None


def removed_tokens(before: Corpus, after: Corpus, counts_compare: bool) -> int:
    """Tokens of `before` that are gone, whatever other shards gained. A moved shard is not gone."""
    urls = {shard.url for shard in before.shards}
    arrived = Counter(shard.digest for shard in after.shards if shard.url not in urls and not shard.is_partition)
    present: Counter[str] = Counter()
    for shard in after.shards:
        present[shard.source] += shard.tokens
    lost: Counter[str] = Counter()
    for shard in before.shards:
        if shard.source not in present and arrived[shard.digest]:
            arrived[shard.digest] -= 1
        elif counts_compare or shard.source not in present:
            lost[shard.source] += shard.tokens
    return (lost - present).total()
